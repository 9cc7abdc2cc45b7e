"""Parquet and frames, read in place."""

import datetime as dt
import time
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import read, type_names

from oncedb.columns.datum import to_datums
from oncedb.columns.tables import Restriction
from oncedb.errors import FileError, InvalidInputError, UnsupportedError
from oncedb.sources import FrameSource, read_file, read_parquet, write_file


def saved(path, columns, **options):
    pq.write_table(pa.table(columns), path, **options)
    return path


NUMBERS = [None] * 100 + list(range(100, 400))


@pytest.mark.parametrize(
    ("arrow", "make"),
    [
        (pa.int16(), lambda n: n - 250),
        (pa.uint32(), lambda n: 2**31 - 250 + n),
        (pa.uint64(), lambda n: 2**63 - 250 + n),
        (pa.decimal128(9, 2), lambda n: Decimal(n - 250) / 100),
        (pa.decimal128(38, 0), lambda n: Decimal((n - 250) * 10**30)),
        (pa.date32(), lambda n: dt.date(1969, 6, 1) + dt.timedelta(n)),
        (pa.time32("s"), lambda n: dt.time(n // 60, n % 60)),
        *((pa.timestamp(u), lambda n: dt.datetime(1969, 6, 1) + dt.timedelta(n)) for u in ("s", "us", "ns")),
        *((t, lambda n: f"é{n // 50}") for t in (pa.string(), pa.dictionary(pa.int32(), pa.string()))),
    ],
    ids=lambda value: str(value) if isinstance(value, pa.DataType) else "",
)
def test_row_groups_are_ruled_out_by_their_statistics(tmp_path, arrow, make):
    given = [n and make(n) for n in NUMBERS]
    source = read_parquet(saved(tmp_path / "t.parquet", {"x": pa.array(given, arrow)}, row_group_size=100))
    assert read(source) == {"x": given}
    datums = [datum for morsel in source.morsels([0], []) for datum in to_datums(morsel().vectors[0])]

    def kept(**restriction):
        return [i for i, morsel in enumerate(source.morsels([0], [Restriction(0, **restriction)])) if morsel]

    assert kept() == [1, 2, 3]
    assert (kept(low=datums[299]), kept(low=datums[300]), kept(high=datums[200])) == ([2, 3], [3], [1, 2])
    assert (kept(values=[datums[199], datums[300]]), kept(values=[])) == ([1, 3], [])
    if source.fields[0].type.is_ordinal:
        assert source.statistics(0).bounds == (datums[100], datums[-1])


def test_a_file_without_statistics_claims_nothing(tmp_path):
    source = read_parquet(saved(tmp_path / "t.parquet", {"x": [1, 2]}, write_statistics=False))
    assert source.statistics(0).nullable and source.statistics(0).bounds is None
    assert all(source.morsels([0], [Restriction(0, values=np.array([9]))]))


def test_a_false_footer_is_an_error(tmp_path):
    path = saved(tmp_path / "t.parquet", {"x": [1, 123456789]})
    data = path.read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    path.write_bytes(
        data[:start] + data[start:].replace(np.int64(123456789).tobytes(), np.int64(5).tobytes())
    )
    with pytest.raises(FileError, match=r't\.parquet.*"x" is not as its footer says'):
        read(read_parquet(path))


def test_files_are_matched_by_name_and_changes_are_noticed(tmp_path):
    saved(tmp_path / "a.parquet", {"x": [1], "y": ["p"]})
    saved(tmp_path / "b.parquet", {"Y": ["q"], "z": [0], "x": pa.array([2], pa.int8())})
    time.sleep(0.03)  # within one tick of the clock, another write could go unnoticed
    source = read_file(tmp_path / "*.parquet")
    assert read(source) == {"x": [1, 2], "y": ["p", "q"]} and source.is_current()
    saved(tmp_path / "c.parquet", {"x": [3]})
    assert not source.is_current()
    with pytest.raises(FileError, match=r'c\.parquet" has no column "y"'):
        read_file(tmp_path / "*.parquet")
    saved(tmp_path / "a.parquet", {"other": [1.5]})
    with pytest.raises(FileError, match=r'a\.parquet" changed'):
        read(source)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        *((name, None) for name in ("absent.parquet", "absent.csv", "none*.csv", "t.xyz")),
        ("junk.parquet", b"not parquet"),
        ("empty.csv", b""),
        ("ragged.csv", b"a,b\n1,2\n3\n"),
        ("quote.csv", b'a,b\n1,"open\n2,x\n'),
        ("cut.csv.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03K\xd4"),
        ("cut.csv.zip", b"PK\x03\x04"),
        ("cut.json.xz", b"\xfd7zXZ\0"),
    ],
)
def test_an_unreadable_file_is_named(tmp_path, name, data):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(FileError) as caught:
        read(read_file(tmp_path / name))
    assert name in str(caught.value)


COLUMNS = {"n": [1.5, None], "s": ["a", "b"]}


@pytest.mark.parametrize(
    "data",
    [
        pa.table(COLUMNS),
        pa.table(COLUMNS).to_reader(),
        pd.DataFrame(COLUMNS, index=[7, 3]),
        pd.DataFrame(COLUMNS).astype({"s": "category"}),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"s": pl.Categorical}),
    ],
)
def test_frames_can_be_read_again(data):
    source = FrameSource(data)
    assert read(source) == read(source) == COLUMNS
    assert [source.statistics(field).nullable for field in (0, 1)] == [True, False]


def test_a_frame_is_cut_into_morsels_across_its_chunks():
    source = FrameSource(pa.table({"x": pa.chunked_array(np.arange(200_000).reshape(4, -1))}))
    morsels = [morsel().vectors[0].data for morsel in source.morsels([0], [])]
    assert len(morsels) == 2 and np.array_equal(np.concatenate(morsels), np.arange(200_000))


def test_what_is_not_a_table_is_refused():
    with pytest.raises(InvalidInputError, match="cannot read df"):
        FrameSource([1, 2], "df")


NESTED = {
    "l": [[1, None], None, []],
    "s": [{"a": "x", "b": [0.5]}, None, {"a": None, "b": None}],
    "n": [1, 2, 3],
}


def test_nested_columns_are_read_and_leave_the_others_their_statistics(tmp_path):
    source = read_parquet(saved(tmp_path / "t.parquet", NESTED, row_group_size=2))
    assert read(source) == read(FrameSource(pl.DataFrame(NESTED))) == NESTED
    assert read(FrameSource(pd.DataFrame(NESTED))) == NESTED
    assert source.statistics(2).bounds == (1, 3)


def test_a_type_that_we_lack_fails_only_what_reads_it(tmp_path):
    columns = {"m": pa.array([1], pa.decimal256(50, 0)), "x": [7]}
    path, mixed = saved(tmp_path / "t.parquet", columns), pd.DataFrame({"m": [1, "a"], "x": [7, 8]})
    for source in (read_parquet(path), FrameSource(pa.table(columns)), FrameSource(mixed)):
        assert to_datums(next(source.morsels([1], []))().vectors[0])[0] == 7
        with pytest.raises(UnsupportedError, match=r'(?s)column "m".*EXCLUDE'):
            source.morsels([0, 1], [])


def test_uuids_and_intervals_are_not_left_as_bytes(tmp_path, duck):
    key, path = uuid.UUID(int=2**100 + 5), tmp_path / "t.parquet"
    row = f"SELECT '{key}'::UUID AS u, INTERVAL '2 days 3 seconds' AS i, '[1]'::JSON AS j"
    duck.execute(f"COPY ({row} UNION ALL SELECT NULL, NULL, NULL) TO '{path}'")
    expected = {"u": [key, None], "i": [dt.timedelta(2, 3), None], "j": ["[1]", None]}
    source = read_parquet(path)
    assert read(source) == expected
    rows = [morsel() for morsel in source.morsels([0, 1, 2], [])]
    write_file(tmp_path / "ours.parquet", list(expected), [field.type for field in source.fields], rows)
    assert read(read_parquet(tmp_path / "ours.parquet")) == expected
    saved(path, frame := {"u": pa.array([key.bytes, None], pa.uuid())})
    assert read(read_parquet(path)) == read(FrameSource(pa.table(frame))) == {"u": expected["u"]}


def test_a_column_holds_every_file_s_values(tmp_path):
    a = saved(tmp_path / "a.parquet", {"x": [1], "s": [{"p": 1}], "b": [b"a"]})
    b = saved(tmp_path / "b.parquet", {"x": [2.5, None], "y": ["q", "r"], "s": [{"q": "z"}, None]})
    options = {"union_by_name": True, "filename": True, "file_row_number": True, "binary_as_string": True}
    source = read_parquet([a, b], options)
    assert type_names(source)[:3] == ["DOUBLE", "STRUCT(p BIGINT, q VARCHAR)", "VARCHAR"]
    assert read(source) == {
        "x": [1.0, 2.5, None],
        "s": [{"p": 1, "q": None}, {"p": None, "q": "z"}, None],
        "b": ["a", None, None],
        "y": [None, "q", "r"],
        "file_row_number": [0, 0, 1],
        "filename": [str(a), str(b), str(b)],
    }
    with pytest.raises(FileError, match=r'"x" is BIGINT in .*a.parquet", but VARCHAR in'):
        read_parquet([a, saved(b, {"x": ["1"]})], options)


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "PLAIN"])
def test_compact_text_is_read_in_any_encoding(tmp_path, encoding):
    columns = {"id": [f"order-{n:06}" for n in range(1000)], "flag": ["a", None] * 500, "raw": [b""] * 1000}
    path = saved(tmp_path / "t.parquet", columns, use_dictionary=False, column_encoding=encoding)
    assert read(read_parquet(path)) == columns


def test_duckdb_s_second_version_is_read(both, tmp_path):
    rows = "SELECT chr(65 + (i % 3000)::INT) AS s, i, i / 7 AS x FROM range(5000) t(i)"
    both.duck.execute(f"COPY ({rows}) TO '{tmp_path}/t.parquet' (PARQUET_VERSION v2)")
    both.check(f"FROM '{tmp_path}/t.parquet'")
    assert read_parquet(tmp_path / "t.parquet").statistics(1).bounds == (0, 4999)


@pytest.mark.parametrize("writer", [b"parquet-mr version 1.8.1", b"parquet-cpp version 1.5.1", b"homemade"])
def test_bounds_that_were_compared_as_signed_bytes_are_not_trusted(db, tmp_path, writer):
    prices = [Decimal("0.50"), Decimal("1.50"), Decimal("2.00"), Decimal("3.00")]
    path = saved(tmp_path / "t.parquet", {"price": pa.array(prices, pa.decimal128(9, 2))}, compression=None)
    data, created_by = path.read_bytes(), pq.read_metadata(path).created_by.encode()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    footer = data[start:].replace(created_by, writer.ljust(len(created_by)))
    assert (50).to_bytes(4) in footer
    path.write_bytes(data[:start] + footer.replace((50).to_bytes(4), (150).to_bytes(4)))  # 0x96 is negative
    assert db.sql(f"FROM '{path}' WHERE price < 1").fetchall() == [(prices[0],)]
    assert db.sql(f"SELECT min(price), sum(price) FROM '{path}'").fetchall() == [(prices[0], sum(prices))]


NOON = dt.datetime(2024, 1, 2, 12, 30)


@pytest.mark.parametrize(
    ("first", "second", "type", "expected"),
    [
        (pa.array([2**60 + 1]), pa.array([0.5]), "DOUBLE", [2.0**60, 0.5]),
        (pa.array([2**64 - 1], pa.uint64()), pa.array([0.5]), "DOUBLE", [2.0**64, 0.5]),
        (pa.array([2**24 + 1], pa.int32()), pa.array([0.5], pa.float32()), "DOUBLE", [2**24 + 1, 0.5]),
        (pa.array([Decimal("0.07")]), pa.array([0.5], pa.float32()), "DOUBLE", [0.07, 0.5]),
        (pa.array([[2**60 + 1]]), pa.array([[0.5]]), "DOUBLE[]", [[2.0**60], [0.5]]),
        (pa.array([7]), pa.array([Decimal("0.5")], pa.decimal128(38, 30)), "DECIMAL(38,30)", [7, 0.5]),
        (
            pa.array([7], pa.decimal128(38, 0)),
            pa.array([Decimal("0.5")], pa.decimal128(9, 2)),
            "DECIMAL(38,2)",
            [7, 0.5],
        ),
        (pa.array([NOON.date()]), pa.array([NOON]), "TIMESTAMP", [dt.datetime(2024, 1, 2), NOON]),
    ],
)
def test_files_whose_types_differ_get_the_wider(db, tmp_path, first, second, type, expected):
    saved(tmp_path / "a.parquet", {"x": first})
    saved(tmp_path / "b.parquet", {"x": second})
    db.sql(f"CREATE TABLE t AS FROM '{tmp_path}'")
    for result in (db.sql(f"FROM '{tmp_path}'"), db.sql("FROM t")):
        assert (result.types, [x for (x,) in result]) == ([type], expected)


def object_frames(values):
    yield pd.DataFrame({"x": pd.Series(values, dtype=object), "n": 1})
    yield (frame := pl.DataFrame({"x": pl.Series(values, dtype=pl.Object), "n": 1}))
    yield frame.lazy()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([NOON.date(), NOON, pd.NaT, np.nan], [dt.datetime(2024, 1, 2), NOON, None, None]),
        ([np.datetime64("2024-01-02"), pd.Timestamp(NOON)], [dt.datetime(2024, 1, 2), NOON]),
        ([NOON.date(), pd.NaT, pd.NA], [NOON.date(), None, None]),
        ([[NOON.date()], None, [NOON, None]], [[dt.datetime(2024, 1, 2)], None, [NOON, None]]),
        ([{"at": NOON.date()}, {"at": NOON}, np.nan], [{"at": dt.datetime(2024, 1, 2)}, {"at": NOON}, None]),
        ([np.float32(0.5), 0.1, np.int8(3), 300], [0.5, 0.1, 3.0, 300.0]),
        ([np.array([1, 2]), np.array([0.5])], [[1.0, 2.0], [0.5]]),
        ([Decimal("1.5"), 2, np.nan], [Decimal("1.5"), 2, None]),
        ([2**60 + 1, np.nan], [2**60 + 1, None]),
        (["a", None, np.nan], ["a", None, None]),
        ([uuid.UUID(int=1), None], [uuid.UUID(int=1), None]),
    ],
)
def test_objects_get_the_type_that_fits_them_all(values, expected):
    for frame in object_frames(values):
        assert read(FrameSource(frame))["x"] == expected


@pytest.mark.parametrize(
    "values",
    [
        [NOON.date(), 45000],
        [NOON, 45000],
        [NOON.time(), 5],
        [dt.timedelta(1), 5],
        [1.5, True],
        ["a", b"b"],
        [NOON, NOON.replace(tzinfo=dt.UTC)],
        [dt.time(1, tzinfo=dt.UTC)],
        [[NOON.date()], [45000]],
        [{"at": NOON.date()}, {"at": 45000}],
        [0.5, 2**60 + 1],
        [object()],
    ],
)
def test_objects_that_no_type_fits_fail_only_what_reads_them(db, values):
    for frame in object_frames(values):
        db.register("t", frame)
        assert db.sql("SELECT sum(n) FROM t").fetchall() == [(len(values),)]
        with pytest.raises(UnsupportedError, match=r'column "x" .* no one SQL type'):
            db.sql("SELECT x FROM t")
