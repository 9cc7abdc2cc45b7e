"""`write_file`, checked by reading what it wrote with DuckDB."""

import gzip
import json
import os
import random
import struct
import threading

import pyarrow.parquet as pq
import pytest

from oncedb.columns.arrow import from_arrow, sql_type
from oncedb.columns.datum import from_datums, show
from oncedb.columns.vectors import Relation
from oncedb.datatypes import types
from oncedb.errors import BindError, FileError, InterruptError, InvalidInputError, UnsupportedError
from oncedb.machine import cores
from oncedb.sources import write_file
from oncedb.sources.writing import partitions
from oncedb.sources.writing.cells import shown

EVERY_TYPE = r"""
    SELECT 1 AS i, true AS b, 2.5::DOUBLE AS d, 0.25::FLOAT AS f, -1.50 AS n, 0.5::DECIMAL(2,2) AS small,
        e'a,"b"\n\\ \u00e9\t' AS s, 'a\x00'::BLOB AS bytes, DATE '2024-02-29' AS day, TIME '01:02:00' AS t,
        TIMESTAMP '2020-01-10 01:02:30.5' AS ts, TIMESTAMPTZ '2020-01-10 00:00:00+00' AS tz,
        [1, NULL] AS l, {'x': 'a b', 'y': [DATE '2020-01-01']} AS st
    UNION ALL BY NAME SELECT 2 AS i
"""


@pytest.fixture
def copy(duck):
    duck.execute("SET TimeZone = 'UTC'")

    def run(query, path, **options):
        table = duck.sql(query).to_arrow_table()
        column_types = list(map(sql_type, table.schema.types))
        batches = [
            Relation(tuple(map(from_arrow, batch.columns, column_types)), len(batch))
            for batch in table.to_batches(1000)
        ]
        return write_file(path, table.column_names, column_types, batches, options)

    return run


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("t.csv", {}),
        ("t.csv", {"delimiter": "|", "header": False, "null": "NA", "force_quote": ["i", "day"]}),
        ("t.csv", {"quote": "'", "escape": "\\", "dateformat": "%d.%m.%Y", "timestampformat": "%H:%M"}),
        ("t.csv", {"delimiter": ":"}),
    ],
)
def test_csv_is_what_duckdb_writes(tmp_path, duck, copy, name, options):
    query = EVERY_TYPE if "dateformat" not in options else f"SELECT * EXCLUDE (st) FROM ({EVERY_TYPE})"
    assert copy(query, tmp_path / name, **options) == 2
    clause = "".join(
        f", {key} " + (f"({', '.join(value)})" if isinstance(value, list) else f"$${value}$$")
        for key, value in options.items()
    )
    duck.execute(f"COPY ({query}) TO '{tmp_path}/duck.csv' (FORMAT csv{clause})")
    assert (tmp_path / name).read_text() == (tmp_path / "duck.csv").read_text()


@pytest.mark.parametrize("array", [False, True])
def test_json_holds_what_duckdb_writes(tmp_path, duck, copy, array):
    def records(path):
        text = path.read_text()
        return json.loads(text) if array else list(map(json.loads, text.splitlines()))

    query = f"SELECT t.* FROM ({EVERY_TYPE}) t, range(600) ORDER BY i"
    copy(query, tmp_path / "t.json", array=array)
    duck.execute(f"COPY ({query}) TO '{tmp_path}/duck.json' (ARRAY {array})")
    assert records(tmp_path / "t.json") == records(tmp_path / "duck.json")
    copy("SELECT 1 WHERE false", tmp_path / "t.json", array=array)
    assert records(tmp_path / "t.json") == []


def test_parquet_takes_columns_of_only_nulls(tmp_path, copy):
    copy("SELECT NULL::HUGEINT AS h, NULL::DECIMAL(38, 2) AS m", path := tmp_path / "t.parquet")
    assert pq.read_table(path).to_pylist() == [{"h": None, "m": None}]


def test_parquet_keeps_types_and_fills_its_row_groups(tmp_path, duck, copy):
    path = tmp_path / "t.parquet"
    copy(EVERY_TYPE, path, compression="zstd", compression_level=3)
    assert (
        duck.read_parquet(str(path)).to_arrow_table().to_pylist()
        == duck.sql(EVERY_TYPE).to_arrow_table().to_pylist()
    )
    copy("FROM range(5500)", path, row_group_size=2500)
    footer = pq.read_metadata(path)
    assert [footer.row_group(group).num_rows for group in range(footer.num_row_groups)] == [2500, 2500, 500]


def test_partitions_of_parquet_share_their_threads(tmp_path):
    def batches():
        yield Relation((from_datums(list(range(120)), types.BIGINT), keys), 120)
        threads.extend(each for each in threading.enumerate() if each.name.startswith("oncedb-parquet"))

    keys, threads = from_datums([n % 30 for n in range(120)], types.BIGINT), []
    options = {"format": "parquet", "partition_by": ["k"], "row_group_size": 3}
    write_file(tmp_path / "t", ["n", "k"], [types.BIGINT] * 2, batches(), options)
    assert 0 < len(threads) <= cores() and not any(each.is_alive() for each in threads)
    assert sorted(pq.read_table(tmp_path / "t")["n"].to_pylist()) == list(range(120))


@pytest.mark.parametrize(
    "type",
    [
        types.DOUBLE,
        types.FLOAT,
        types.DATE,
        types.TIMESTAMP,
        types.TIMESTAMPTZ,
        types.TIME,
        types.decimal(18, 12),
    ],
    ids=str,
)
def test_values_are_spelled_as_a_cast_spells_them(type):
    rng = random.Random(4)
    if type.form is types.Form.FLOAT:
        datums = [round(rng.random(), rng.randrange(9)) * 10.0 ** rng.randrange(-9, 20) for _ in range(3000)]
        datums += [0.0, -0.0, -1.0, 1e-4, 1e10, 1e16, float("nan"), float("inf")]
        if type == types.FLOAT:
            datums = [struct.unpack("f", struct.pack("f", value))[0] for value in datums]
    elif type == types.TIME:
        datums = [0, 10_000_000, 86_400_000_000, 1]
    else:
        bits = type.bounds[1].bit_length()
        datums = [rng.getrandbits(rng.randrange(bits)) * rng.choice((1, -1)) for _ in range(3000)]
        datums += [type.bounds[1], -type.bounds[1]]
    expected = [show(datum, type) for datum in datums]
    assert shown(from_datums([*datums, None], type), {}).to_pylist() == [*expected, None]


def test_csv_quotes_what_a_reader_would_drop(tmp_path, copy):
    copy(
        "FROM (VALUES (' a', 1.5), ('NA', 2), ('', 3), (NULL, NULL), ('=1', -1)) t(s, n)", tmp_path / "t.tsv"
    )
    assert (tmp_path / "t.tsv").read_text() == 's\tn\n" a"\t1.5\n"NA"\t2.0\n""\t3.0\n\t""\n\'=1\t-1.0\n'
    options = {"escape_formulas": True, "decimal_separator": ",", "new_line": "\\r\\n"}
    copy("SELECT '=1+1' AS s, -1.5 AS s", tmp_path / "t.csv.gz", **options)
    assert gzip.decompress((tmp_path / "t.csv.gz").read_bytes()) == b's,s_1\r\n\'=1+1,"-1,5"\r\n'


def test_zstd_is_chosen_by_the_name(tmp_path, duck, copy):
    copy("FROM range(3000)", tmp_path / "t.jsonl.zst")
    assert duck.sql(f"SELECT sum(range) FROM read_json('{tmp_path}/t.jsonl.zst')").fetchall() == [(4498500,)]


@pytest.mark.parametrize("name", ["t.csv", "t.json.gz", "t.parquet", "folder"])
def test_a_failed_write_leaves_what_was_there(tmp_path, name):
    def batches():
        yield Relation((from_datums([1], types.BIGINT),) * 2, 1)
        raise InterruptError("stop")

    old = tmp_path / name / "a=5" / "old" if name == "folder" else tmp_path / name
    old.parent.mkdir(parents=True, exist_ok=True)
    old.write_text("old")
    before = sorted(tmp_path.rglob("*"))
    options = {"partition_by": "a", "overwrite": True} if name == "folder" else {}
    with pytest.raises(InterruptError):
        write_file(tmp_path / name, ["a", "b"], [types.BIGINT] * 2, batches(), options)
    assert old.read_text() == "old" and sorted(tmp_path.rglob("*")) == before


def test_a_replaced_file_keeps_its_permissions_and_links(tmp_path, copy):
    (tmp_path / "t.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("t.csv")
    copy("SELECT 1 AS a", tmp_path / "link.csv")
    assert (tmp_path / "t.csv").read_text() == "a\n1\n" and (
        tmp_path / "t.csv"
    ).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("absent/t.csv", {}, FileError, "absent/t.csv"),
        (".", {}, FileError, "directory"),
        ("t.xlsx", {}, UnsupportedError, "t.xlsx"),
        ("t.csv", {"format": "avro"}, UnsupportedError, "avro"),
        ("t.csv", {"heder": True}, UnsupportedError, 'Did you mean "header"'),
        ("t.parquet", {"header": True}, UnsupportedError, "header"),
        ("t.parquet", {"compression": "rar"}, InvalidInputError, "snappy"),
        ("t.csv", {"null": "a,b"}, InvalidInputError, "NULL"),
        ("t.csv", {"dateformat": "%Q"}, InvalidInputError, "%Q"),
        ("t", {"partition_by": "c"}, BindError, '"c"'),
        ("t", {"partition_by": ["a", "b"]}, InvalidInputError, "WRITE_PARTITION_COLUMNS"),
        ("t", {"partition_by": "a", "filename_pattern": "../x"}, InvalidInputError, "filename_pattern"),
    ],
)
def test_bad_requests_write_nothing(tmp_path, copy, name, options, error, message):
    with pytest.raises(error, match=message):
        copy("SELECT 1 AS a, 2 AS b", tmp_path / name, **options)
    assert not os.listdir(tmp_path)


def test_partition_values_stay_inside_the_folder(tmp_path, duck, copy):
    keys = ["..", "../../x", "/x", "a/b c", "é=%41", "", "NULL", "__HIVE_DEFAULT_PARTITION__", "a\\b", None]
    duck.execute("CREATE TABLE t AS SELECT unnest(range(10)) AS x, unnest($1) AS k", [keys])
    copy("FROM t", tmp_path / "out", format="parquet", partition_by=["k"])
    assert os.listdir(tmp_path) == ["out"] and len(list(tmp_path.glob("out/k=*/data_0.parquet"))) == len(keys)
    assert duck.sql(f"FROM '{tmp_path}/out/*/*.parquet' ORDER BY x").fetchall() == list(enumerate(keys))


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_interleaved_partitions_get_one_file_each(tmp_path, duck, copy, monkeypatch, format):
    monkeypatch.setattr(partitions, "HELD_BYTES", 40_000)
    query = "SELECT range AS x, range % 7 AS a, range % 3 AS b FROM range(5000)"
    assert copy(query, tmp_path / "out", format=format, partition_by=["a", "b"]) == 5000
    assert len(list(tmp_path.glob("out/a=*/b=*/*"))) == 21
    assert (
        duck.sql(f"FROM '{tmp_path}/out/*/*/*.{format}' ORDER BY x").fetchall() == duck.sql(query).fetchall()
    )


def test_a_folder_with_files_needs_a_mode(tmp_path, duck, copy):
    def written(key, **options):
        copy(f"SELECT 0 AS x, {key} AS k", tmp_path / "out", format="parquet", partition_by="k", **options)
        return duck.sql(f"SELECT list(k ORDER BY k) FROM '{tmp_path}/out/*/*.parquet'").fetchall()[0][0]

    assert written(1) == [1]
    with pytest.raises(FileError, match="OVERWRITE"):
        written(2)
    assert written(2, overwrite_or_ignore=True) == written(2, overwrite_or_ignore=True) == [1, 2]
    assert written(2, append=True) == [1, 2, 2]
    assert written(3, overwrite=True) == [3]
    (tmp_path / "out" / "notes.txt").touch()
    with pytest.raises(FileError, match=r"notes\.txt"):
        written(4, overwrite=True)
    assert os.listdir(tmp_path) == ["out"]
