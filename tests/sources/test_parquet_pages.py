"""Compiled code decodes Parquet's usual pages as Arrow does, and takes no damaged one on trust."""

import datetime as dt
import os
import random
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import values

import oncedb
from oncedb.columns.tables import Restriction
from oncedb.sources import read_parquet
from oncedb.sources.parquet_file import ParquetFile

ROUNDS = int(os.environ.get("ONCEDB_TEST_ROUNDS", "40"))
START = dt.datetime(1969, 12, 1)
MAKERS = {
    pa.int8(): lambda n: n % 256 - 128,
    pa.uint16(): lambda n: n % 65536,
    pa.int32(): lambda n: n - 500,
    pa.uint32(): lambda n: 2**32 - 1 - n,
    pa.int64(): lambda n: (n - 3) * 10**12,
    pa.uint64(): lambda n: 2**64 - 1 - n,
    pa.float32(): lambda n: n / 4,
    pa.float64(): lambda n: n / 7,
    pa.bool_(): lambda n: n % 2 == 0,
    pa.decimal128(7, 2): lambda n: Decimal(n - 50) / 100,
    pa.decimal128(17, 1): lambda n: Decimal(n - 50) * 10**9,
    pa.decimal128(30, 1): lambda n: Decimal(n) * 10**20,
    pa.date32(): lambda n: START.date() + dt.timedelta(n),
    pa.timestamp("ms"): lambda n: START + dt.timedelta(hours=n),
    pa.timestamp("us", "UTC"): lambda n: START + dt.timedelta(hours=n),
    pa.timestamp("ns"): lambda n: START + dt.timedelta(hours=n),
    pa.time64("us"): lambda n: dt.time(n % 24, n % 60),
    pa.duration("us"): lambda n: dt.timedelta(n),
    pa.string(): lambda n: "aé"[n % 2] * (n % 90) + str(n) * (n % 3),
    pa.binary(): lambda n: bytes([n % 256]) * (n % 5),
    pa.list_(pa.int32()): lambda n: [n] * (n % 3),
}


def random_file(r, path):
    rows, columns = r.choice([1, 9, 700, 3000]), {}
    for at, type in enumerate([pa.int32(), pa.string(), *r.sample(list(MAKERS), 3)]):
        distinct, nulls, run = (
            r.choice([1, 3, 300, 20000]),
            r.choice([0, 0, 0.1, 0.9, 1]),
            r.choice([1, 1, 40]),
        )
        picks = [None if r.random() < nulls else MAKERS[type](r.randrange(distinct)) for _ in range(rows)]
        columns[f"c{at}"] = pa.array([picks[row // run] for row in range(rows)], type)
    table = pa.table(columns)
    table = table.cast(
        pa.schema(f.with_nullable(table[f.name].null_count > 0 or r.random() < 0.5) for f in table.schema)
    )
    codec = r.choice(["snappy", "snappy", "zstd", "uncompressed"])
    if r.random() < 0.25 and pa.duration("us") not in table.schema.types:
        duckdb.from_arrow(table).write_parquet(str(path), compression=codec)
        return
    pq.write_table(
        table,
        path,
        compression=codec.replace("uncompressed", "none"),
        row_group_size=r.choice([500, 5000]),
        data_page_size=r.choice([100, 1 << 20]),
        write_batch_size=r.choice([50, 1024]),
        dictionary_pagesize_limit=r.choice([200, 1 << 20]),
        use_dictionary=r.random() < 0.7,
        data_page_version=r.choice(["1.0", "2.0"]),
        store_decimal_as_integer=r.random() < 0.5,
        write_page_checksum=r.random() < 0.3,
    )


def rows_of(path, restrictions=()):
    source, rows = read_parquet(path), []
    for read in filter(None, source.morsels(range(len(source.fields)), restrictions)):
        vectors = read().vectors
        assert [v.valid is not None for v in vectors] == [
            source.statistics(n).nullable for n in range(len(vectors))
        ]
        rows += zip(*map(values, vectors), strict=True)
    return rows


def meeting(rows, restrictions):
    def meets(value, it):
        is_within = (it.low is None or value >= it.low) and (it.high is None or value <= it.high)
        return is_within and (it.values is None or value in it.values)

    return [
        row for row in rows if all(row[r.field] is not None and meets(row[r.field], r) for r in restrictions)
    ]


@pytest.mark.slow
def test_random_files_read_as_by_arrow(tmp_path, as_large):
    dropped = 0
    for seed in range(ROUNDS):
        random_file(r := random.Random(seed), path := tmp_path / f"{seed}.parquet")
        as_large(False)
        expected = rows_of(path)
        as_large(True)
        assert rows_of(path) == expected, seed
        number, text = r.choice(expected)[:2]
        listed = [(number or 0) + n for n in (0, 2, 90)]
        for restrictions in [
            [Restriction(0, high=listed[0])],
            [Restriction(0, listed[0], listed[-1], listed)],
            [Restriction(1, text or "", text or "", [text or ""]), Restriction(0, low=listed[0])],
        ]:
            found = rows_of(path, restrictions)
            assert meeting(found, restrictions) == meeting(expected, restrictions), seed
            dropped += 0 < len(found) < len(expected)
    assert dropped > ROUNDS // 2


def test_damaged_pages_give_an_error_or_what_arrow_reads(tmp_path, as_large):
    def outcome(path):
        try:
            return repr(rows_of(path))
        except (oncedb.Error, OverflowError) as error:
            assert not isinstance(error, oncedb.InternalError)
            return None

    refused = 0
    for seed in range(ROUNDS):
        random_file(r := random.Random(seed), path := tmp_path / "t.parquet")
        data = bytearray(path.read_bytes())
        end = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
        for _ in range(r.choice([1, 3, 20])):
            data[r.randrange(4, r.choice([end, min(end, 60)]))] = r.choice([0, 255, r.randrange(256)])
        (path := tmp_path / f"{seed}.parquet").write_bytes(data)
        as_large(False)
        expected = outcome(path)
        as_large(True)
        found = outcome(path)
        assert found == expected or expected is None, seed
        refused += found is None
    assert refused > ROUNDS // 4


def test_usual_columns_need_no_arrow_and_a_count_reads_only_footers(tmp_path, as_large, monkeypatch):
    as_large(True)
    with oncedb.connect() as db:
        rows = "SELECT i, i / 2 AS f, (i / 4)::DECIMAL(15,2) AS d, 'v' || i % 5 AS s FROM range(9000) r(i)"
        db.sql(f"SET keep_files = false; COPY ({rows}) TO '{(path := tmp_path / 't.parquet')}'")
        monkeypatch.setattr(ParquetFile, "read", lambda *_: pytest.fail("Arrow read a column"))
        assert db.sql(f"FROM '{path}' WHERE s = 'v2' AND i < 9").fetchall() == [
            (2, 1.0, Decimal("0.50"), "v2"),
            (7, 3.5, Decimal("1.75"), "v2"),
        ]
        monkeypatch.setattr(ParquetFile, "open", lambda *_: pytest.fail("a row group was opened"))
        assert db.sql(f"SELECT count(*) FROM '{path}'").fetchall() == [(9000,)]
