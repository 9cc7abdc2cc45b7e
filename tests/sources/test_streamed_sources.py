"""Parquet, CSV and frames, read in place."""

import datetime as dt
import gzip
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from oncedb.errors import ConversionError, FileError, InvalidInputError, UnsupportedError
from oncedb.plan.datum import to_datums, to_python
from oncedb.plan.tables import Restriction
from oncedb.sources import FrameSource, csv, read_csv, read_file, read_parquet
from oncedb.storage import Database, TableSchema


def values(vector):
    return [to_python(datum, vector.type) for datum in to_datums(vector)]


def read(source):
    """The columns by name, which must be the same through morsels and through the loader."""
    fields = range(len(source.fields))[::-1]
    columns = {field.name: [] for field in source.fields}
    for morsel in source.morsels(fields, []):
        for field, vector in zip(fields, morsel().vectors, strict=True):
            assert (vector.valid is not None) == source.statistics(field).nullable
            columns[source.fields[field].name] += values(vector)
    with Database().begin() as transaction:
        transaction.create_table("t", TableSchema(source.fields))
        transaction.append("t", source.batches())
        table = transaction.snapshot().table("t")
        assert [values(table.vector(field)) for field in reversed(fields)] == list(columns.values())
    assert sum(morsel().rows for morsel in source.morsels([], [])) == table.rows
    return columns


def type_names(source):
    return [str(field.type) for field in source.fields]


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
        ("latin.csv", b"a,b\n1,\xe9\n"),
        ("quote.csv", b'a,b\n1,"open\n2,x\n'),
        ("junk.csv.gz", b"a,b\n"),
    ],
)
def test_an_unreadable_file_is_named(tmp_path, name, data):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(FileError) as caught:
        read(read_file(tmp_path / name))
    assert name in str(caught.value)


def test_what_is_not_supported_is_named(tmp_path):
    with pytest.raises(UnsupportedError, match=r'column "x" of .*map<'):
        read_parquet(
            saved(tmp_path / "t.parquet", {"x": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int64()))})
        )
    with pytest.raises(UnsupportedError, match="skip"):
        read_csv(tmp_path / "t.csv", {"skip": 1})


@pytest.mark.parametrize(
    ("texts", "type", "expected"),
    [
        (["1", " -2", "+3", "NA", "", "0"], "BIGINT", [1, -2, 3, None, None, 0]),
        (["1", "0.5", "+1e3"], "DOUBLE", [1.0, 0.5, 1000.0]),
        (["true", "FALSE"], "BOOLEAN", [True, False]),
        (["2020-02-29", "N/A"], "DATE", [dt.date(2020, 2, 29), None]),
        (["01:02:03.5", "23:59"], "TIME", [dt.time(1, 2, 3, 500000), dt.time(23, 59)]),
        (
            ["2020-01-01", "2020-01-01 05:00:00.000000001"],
            "TIMESTAMP",
            [dt.datetime(2020, 1, 1, h) for h in (0, 5)],
        ),
        (
            ["2020-01-01T05:00:00+02:00"],
            "TIMESTAMP WITH TIME ZONE",
            [dt.datetime(2020, 1, 1, 3, tzinfo=dt.UTC)],
        ),
        (['"a,""b""\nc"', "NA", ""], "VARCHAR", ['a,"b"\nc', "NA", None]),
        *((texts, "VARCHAR", texts) for texts in (["1", "007"], ["0x1F"], ["1" * 25], ["true", "1"], ["NA"])),
    ],
)
def test_csv_types_are_guessed_without_misreading(tmp_path, texts, type, expected):
    (tmp_path / "t.csv").write_text("id,x\n" + "".join(f"1,{text}\n" for text in texts))
    source = read_csv(tmp_path / "t.csv")
    assert (type_names(source)[1], read(source)["x"]) == (type, expected)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("\ufeffa;A;\r\n1;x,y;2\r\n", {}, {"a": [1], "A_1": ["x,y"], "column2": [2]}),
        ("1\tx\n2\ty", {}, {"column0": [1, 2], "column1": ["x", "y"]}),
        ("a\n1\n\n2\n", {}, {"a": [1, None, 2]}),
        ("a,b\n", {}, {"a": [], "b": []}),
        ("a,b", {}, {"a": [], "b": []}),
        ('a,b\n5",x\n6,"y\n"\n', {}, {"a": ['5"', "6"], "b": ["x", "y\n"]}),
        ("a:b\n1:2\n", {"sep": ":", "header": False}, {"column0": ["a", "1"], "column1": ["b", "2"]}),
        ("a\n1\n", {"all_varchar": True}, {"a": ["1"]}),
    ],
)
def test_csv_layouts(tmp_path, text, options, expected):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(text.encode()))
    assert read(read_file(tmp_path / "t.csv.gz", options)) == expected


@pytest.mark.parametrize(("late", "type"), [("2.5", "DOUBLE"), ("007", "VARCHAR"), ("true", "VARCHAR")])
def test_a_late_value_widens_its_column_or_is_reported(tmp_path, monkeypatch, late, type):
    monkeypatch.setattr(csv, "BLOCK_BYTES", 256)
    (tmp_path / "t.csv").write_text("a,b\n" + "1,2\n" * 500 + f"1,{late}\n1,2\n")
    source = read_csv(tmp_path / "t.csv")
    assert type_names(source) == ["BIGINT", type] and str(read(source)["b"][500]) == late
    with pytest.raises(ConversionError, match=f"row 501: '{late}' does not fit column \"b\""):
        read(read_csv(tmp_path / "t.csv", {"sample_size": 10}))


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


@pytest.mark.parametrize("data", [[1, 2], pd.DataFrame({"x": [1, "a"]})])
def test_what_is_not_a_table_is_refused(data):
    with pytest.raises(InvalidInputError, match="cannot read df"):
        FrameSource(data, "df")
