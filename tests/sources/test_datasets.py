"""A `pyarrow.dataset.Dataset` as a table."""

import uuid
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import oncedb

NUMBERS = [-2, -1, 0, 1, 2, None]


def column(make, type):
    return pa.array([None if n is None else make(n) for n in NUMBERS], type)


TABLE = pa.table(
    {
        "n": column(int, pa.int8()),
        "a.b": column(lambda n: 2**64 - 3 + n, pa.uint64()),
        "text": column(lambda n: "azé€😀"[n], pa.string()),
        "coded": column(str, pa.string()).dictionary_encode(),
        "flag": column(lambda n: n > 0, pa.bool_()),
        "price": column(lambda n: Decimal(n) / 4, pa.decimal128(30, 2)),
        "day": column(lambda n: date(2024, 1, 5 + n), pa.date32()),
        "nanos": column(lambda n: n * 700, pa.timestamp("ns")),
        "millis": column(int, pa.timestamp("ms", "UTC")),
        "id": column(lambda n: uuid.UUID(int=n + 2).bytes, pa.uuid()),
        "part": column(lambda n: f"p{n % 2}", pa.string()),
    }
)


@pytest.fixture
def data(tmp_path):
    options = {"format": "parquet", "partitioning": ["part"], "partitioning_flavor": "hive"}
    ds.write_dataset(TABLE, tmp_path, max_rows_per_group=1, **options)
    return ds.dataset(tmp_path, partitioning="hive")


@pytest.mark.parametrize(
    "condition",
    [
        "true",
        "n IN (-2, 1, 1000)",
        "n > -1000 AND n < 1",
        '"a.b" >= 18446744073709551614',
        "text > 'z' AND text <= '😀'",
        "coded IN ('1', '-2')",
        "flag",
        "price IN (-0.25, 0.5)",
        "day BETWEEN '2024-01-04' AND '2024-01-05'",
        "nanos = '1970-01-01'",
        "nanos <= '1969-12-31 23:59:59.999999'",
        "millis > '1969-12-31 23:59:59.9985+00' AND millis < '1970-01-01 00:00:00.0015+00'",
        "id = '00000000-0000-0000-0000-000000000001'",
        "part IS NULL",
        "n IN (SELECT i FROM range(2) r(i))",
    ],
)
def test_filters_give_what_they_do_on_the_table(db, data, condition):
    db.register("whole", TABLE)
    query = 'SELECT n, "a.b", id, part FROM {} WHERE ' + condition + " ORDER BY n"
    assert db.sql(query.format("data")).fetchall() == db.sql(query.format("whole")).fetchall() != []


def test_a_filter_skips_files_and_a_bad_one_is_an_error(db, data, tmp_path):
    db.register("t", data)
    assert db.sql("SELECT count(*) FROM t").fetchall() == [(6,)]
    (tmp_path / "part=p1/part-0.parquet").write_text("damaged")
    assert db.sql("SELECT count(*) FROM t WHERE part = 'p0'").fetchall() == [(3,)]
    with pytest.raises(oncedb.FileError, match='cannot read "t"'):
        db.sql("SELECT sum(n) FROM t")


def test_only_the_needed_columns_are_read(db, tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,not a number\n")
    db.register("t", ds.dataset(tmp_path, pa.schema({"a": pa.int64(), "b": pa.int64()}), format="csv"))
    assert db.sql("SELECT a FROM t").fetchall() == [(1,)]


def test_filtered_and_empty_datasets(db, data):
    db.register("few", data.filter(ds.field("n") > 0))
    db.register("nothing", ds.dataset([], TABLE.schema))
    db.sql("CREATE TABLE copied AS FROM few WHERE n < 2 UNION ALL FROM nothing")
    assert db.sql("SELECT n, text FROM copied").fetchall() == [(1, "z")]
