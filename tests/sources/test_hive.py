"""Hive's folders as partitioned tables."""

import datetime as dt

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import read, type_names

from oncedb.columns.tables import Partition, Restriction
from oncedb.errors import BindError, ConversionError, FileError, UnsupportedError
from oncedb.sources import FrameSource, read_file, read_parquet, write_file

ROWS = {
    "x": [1, 2, 3, 4, 5],
    "city": ["a/b =é%", "Oslo", "Oslo", "../..", None],
    "day": [dt.date(2024, 1, 31), None, dt.date(2024, 1, 31), dt.date(2020, 2, 2), dt.date(2020, 2, 2)],
}


def ordered(source):
    columns = read(source)
    order = sorted(range(source.rows), key=columns["x"].__getitem__)
    return {name: [values[row] for row in order] for name, values in columns.items()}


def write(path, columns, keys, **options):
    frame = FrameSource(pa.table(columns))
    rows = [morsel() for morsel in frame.morsels(range(len(columns)), [])]
    options = {"format": "parquet", "partition_by": keys, **options}
    write_file(path, list(columns), [field.type for field in frame.fields], rows, options)
    return path


@pytest.mark.parametrize("writer", ["ours", "csv", "duckdb", "arrow", "polars"])
def test_every_writer_s_folders_are_read(tmp_path, duck, writer):
    folder, table, keys = tmp_path / "t", pa.table(ROWS), ["day", "city"]
    if writer == "duckdb":
        duck.register("rows", table)
        duck.execute(f"COPY rows TO '{folder}' (FORMAT parquet, PARTITION_BY (day, city))")
    elif writer == "arrow":
        pq.write_to_dataset(table, folder, keys)
    elif writer == "polars":
        pl.DataFrame(table).write_parquet(folder, partition_by=keys)
    else:
        write(folder, ROWS, keys, format="csv" if writer == "csv" else "parquet")
    (folder / "_SUCCESS").touch()
    for source in (read_file(folder), read_file(folder / "**")):
        assert ordered(source) == ROWS and source.partitioned_by == (1, 2)


def test_keys_that_we_wrote_keep_their_types(tmp_path):
    columns = {"x": [1, 2], "_a/b": ["1", "NULL"], "code": ["1", "2"], "f": [0.5, -1e30], "ok": [True, None]}
    assert ordered(read_file(write(tmp_path / "t", columns, list(columns)[1:]))) == columns


@pytest.fixture
def folders(tmp_path):
    def make(*names):
        for number, name in enumerate(names):
            (tmp_path / name).mkdir(parents=True, exist_ok=True)
            pq.write_table(pa.table({"x": [number] * (number + 1)}), tmp_path / name / f"{number}.parquet")
        return tmp_path / "**" / "*.parquet"

    return make


@pytest.mark.parametrize(
    ("values", "options", "type"),
    [
        (["1", "-20", "NULL"], {}, "BIGINT"),
        (["1", "02"], {}, "VARCHAR"),
        (["2024-01-31", "2024-01-31 10%3A00%3A00"], {}, "TIMESTAMP"),
        (["1", "02"], {"hive_types": {"K": "TINYINT"}}, "TINYINT"),
        (["1"], {"hive_types_autocast": False}, "VARCHAR"),
    ],
)
def test_keys_are_typed(folders, values, options, type):
    assert type_names(read_parquet(folders(*(f"k={value}" for value in values)), options)) == ["BIGINT", type]


def test_partitions_can_be_listed_chosen_and_ruled_out(folders):
    source = read_parquet(folders("k=1", "k=01", "k=2", "k=NULL"), {"hive_types": {"k": "INT"}})
    assert source.partitions() == [Partition((1,), 3), Partition((2,), 3), Partition((None,), 4)]
    assert (source.statistics(1).bounds, source.statistics(1).nullable) == ((1, 2), True)
    part = source.only([1, 2]).only([0])
    assert (read(part), part.rows, part.partitions()) == (
        {"x": [2] * 3, "k": [2] * 3},
        3,
        [Partition((2,), 3)],
    )
    for restriction in (Restriction(1, low=2), Restriction(1, values=[0, 2])):
        assert list(map(bool, source.morsels([0], [restriction]))) == [False, False, True, False]


def test_folders_that_disagree_are_no_partitions(folders):
    paths = folders("a=1", "b=x")
    assert type_names(read_parquet(paths)) == ["BIGINT"]
    with pytest.raises(FileError, match="same keys"):
        read_parquet(paths, {"hive_partitioning": True})
    with pytest.raises(BindError, match='"c"'):
        read_parquet(paths.parents[1] / "b=x", {"hive_types": {"c": "INT"}})
    with pytest.raises(ConversionError, match="'x' does not fit the key \"b\""):
        read_parquet(paths.parents[1] / "b=x", {"hive_types": {"b": "INT"}})


def test_a_folder_above_the_files_replaces_none_of_their_columns(folders, tmp_path):
    folders("x=9/k=1")
    assert (
        read(read_parquet(tmp_path / "x=9"))
        == read(read_parquet(tmp_path / "x=9/*/*"))
        == {"x": [0], "k": [1]}
    )
    assert read(read_parquet(tmp_path, {"hive_partitioning": False})) == {"x": [0]}


PARTS = ["000000_0", "000001_0_copy_1", "part-00000-1f2e.c000", "part-00001-1f2e.c000.snappy", "part-r-00002"]


def test_files_without_an_extension_are_not_passed_over(db, tmp_path):
    (folder := tmp_path / "k=1").mkdir()
    names = [*PARTS, "data", "a.parq", "b.parquet"]
    for name in (*names, "b.parquet.bak", "_metadata"):
        db.sql(f"COPY (SELECT '{name}' AS name) TO '{folder / name}' (FORMAT parquet)")
    for name, text in {"README": "words", "notes1.md": "words", "000009_0": ""}.items():
        (folder / name).write_text(text)
    for source in (f"'{tmp_path}'", f"read_parquet('{tmp_path}')"):
        assert sorted(db.sql(f"FROM {source}")) == sorted((name, 1) for name in names)
    assert db.sql(f"FROM '{folder / PARTS[0]}'").fetchall() == [(PARTS[0], 1)]
    (folder / "000010_0").write_text("a,b\n1,2\n")
    with pytest.raises(FileError, match="000010_0"):
        db.sql(f"FROM '{tmp_path}'")


def test_text_without_an_extension_is_read_once_its_format_is_named(db, tmp_path):
    for name in ("a.csv", *PARTS[:3]):
        (tmp_path / name).write_text("x,y\n1,2\n")
    assert db.sql(f"SELECT sum(x) FROM read_csv('{tmp_path}')").fetchall() == [(4,)]
    with pytest.raises(FileError, match="Use read_csv"):
        db.sql(f"FROM '{tmp_path}'")


def test_a_table_whose_log_says_which_files_count_is_refused(db, tmp_path):
    (tmp_path / "_delta_log").mkdir()
    db.sql(f"COPY (SELECT 1 AS x) TO '{tmp_path}/part-0.parquet'")
    with pytest.raises(UnsupportedError, match="Delta Lake"):
        db.sql(f"FROM '{tmp_path}'")
    assert db.sql(f"FROM '{tmp_path}/**/*.parquet'").fetchall() == [(1,)]
