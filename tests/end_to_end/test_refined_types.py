"""UUID, ENUM and the timestamps of other precisions: in queries, storage, files and frames."""

import uuid

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import oncedb
from oncedb.cli import main
from oracle import Pair

KEY = uuid.UUID("550e8400-e29b-41d4-a716-446655440000")
SETUP = """
CREATE TYPE mood AS ENUM ('sad', 'ok', 'it''s, great');
CREATE TABLE t (i INT, u UUID PRIMARY KEY, m mood, j JSON, s TIMESTAMP_S, ms TIMESTAMP_MS, ns TIMESTAMP_NS);
INSERT INTO t SELECT i, md5(i::VARCHAR), ['ok', 'it''s, great', 'sad', NULL][i % 4 + 1], {'i': i}, x, x, x
FROM (SELECT i, CASE WHEN i > 0 THEN '2024-01-31 10:00:00.12345678' || i % 10 END AS x FROM range(40) r(i));
"""
EXACTLY = "SELECT *, ns::VARCHAR FROM {} ORDER BY i"


@pytest.fixture
def filled(both):
    both.execute(SETUP)
    return both


def test_queries(filled):
    for query in (
        "SELECT m, count(DISTINCT ns), min(u), max(j), median(s) FROM t GROUP BY m ORDER BY m",
        "SELECT i, upper(m), m < 'ok', m < 'ok'::mood, m IN ('ok', 'no'), {'m': m}::JSON FROM t",
        "SELECT i FROM t WHERE m = 'sad' AND ns > '2024-01-31 10:00:00.123456784' AND ms > s",
        "SELECT i FROM t WHERE m = 'no' AND ns > '2024-01-31 10:00:00.123456784' AND ms > s",
        "SELECT i FROM t WHERE u = 'C4CA4238A0B923820DCC509A6F75849B'",
        "SELECT i FROM t JOIN (VALUES ('ok', md5('4'))) v(word, digest) ON m = word AND u = digest",
        "SELECT i, count(*) OVER (ORDER BY ns RANGE INTERVAL 1 DAY PRECEDING), coalesce(s, ns) FROM t",
    ):
        filled.check(query)
    filled.check("SELECT ?, ?::VARCHAR, ? = ?", [KEY, KEY, KEY, KEY.hex])
    for wrong in ("m = 'angry'", "u = 'abc'", "ns = '2300-01-01'", "ns = TIMESTAMP '2300-01-01'"):
        with pytest.raises(oncedb.ConversionError):
            filled.db.sql(f"UPDATE t SET {wrong} WHERE i = 1")


def test_they_are_stored(tmp_path, duck):
    with oncedb.connect(tmp_path / "db") as db:
        Pair(db, duck).execute(SETUP + "CREATE SCHEMA s; CREATE TYPE s.moods AS mood[]")
    with oncedb.connect(tmp_path / "db") as db:
        both = Pair(db, duck)
        both.execute("UPDATE t SET m = 'sad' WHERE i = 3; ALTER TABLE t ADD COLUMN l s.moods DEFAULT ['ok']")
        both.check(EXACTLY.format("t"))
        with pytest.raises(oncedb.CatalogError, match="still holds"):
            db.sql("DROP SCHEMA s")


def test_a_type_that_is_dropped_or_replaced_is_not_used_again(filled):
    query = "SELECT 'ok'::mood < 'sad'::mood, enum_range(NULL::mood)"
    filled.check(query)
    with pytest.raises(oncedb.CatalogError, match="already exists"):
        filled.db.sql("CREATE TYPE MOOD AS ENUM ('a')")
    filled.duck.execute("CREATE OR REPLACE TABLE t AS FROM t")  # or it would refuse
    filled.execute("BEGIN; DROP TYPE mood; ROLLBACK; DROP TYPE mood; DROP TYPE IF EXISTS mood")
    with pytest.raises(oncedb.CatalogError, match="does not exist"):
        filled.db.sql(query)
    filled.execute("CREATE TEMP TYPE mood AS ENUM ('ok', 'sad')")
    filled.check(query)
    filled.check("SELECT m FROM t ORDER BY m")
    for labels in ("'b', 'a'", "'a', 'b'"):
        filled.check(f"SELECT 'a'::ENUM({labels}) < 'b'::ENUM({labels})")


@pytest.mark.parametrize("ending", ["csv", "json", "parquet"])
@pytest.mark.slow
def test_files_keep_every_value(filled, tmp_path, ending):
    filled.db.sql(f"COPY t TO '{tmp_path}/t.{ending}'")
    filled.execute(f"CREATE TABLE back AS FROM t LIMIT 0; COPY back FROM '{tmp_path}/t.{ending}'")
    assert filled.check(EXACTLY.format("back")) == filled.check(EXACTLY.format("t"))


@pytest.mark.parametrize(("type", "good", "stored"), [("JSON", "[1]", "[1]"), ("UUID", KEY.hex.upper(), KEY)])
@pytest.mark.slow
def test_appending_a_file_checks_its_text(tmp_path, type, good, stored):
    with oncedb.connect(path := tmp_path / "db") as db:
        db.sql(f"CREATE TABLE t (x {type})")
    for text, status in ((good, 0), ("oops{", 1)):
        pq.write_table(pa.table({"x": [text]}), tmp_path / "t.parquet")
        assert main(["load", "--db", str(path), "--append", str(tmp_path / "t.parquet")]) == status
    with oncedb.connect(path) as db:
        assert db.sql("FROM t").fetchall() == [(stored,)]


@pytest.mark.slow
def test_partitions_of_a_folder(filled, tmp_path):
    filled.db.sql(f"COPY (FROM t WHERE i < 5) TO '{tmp_path}/t' (FORMAT parquet, PARTITION_BY (m, u, ns))")
    values = "SELECT i, m, u, ns::VARCHAR FROM {} WHERE i < 5 ORDER BY i"
    assert filled.db.sql(values.format(f"'{tmp_path}/t'")).fetchall() == filled.check(values.format("t"))


@pytest.mark.slow
def test_many_values_of_an_enum_as_text(filled):
    moods = "SELECT enum_range(NULL::mood)[i % 4 + 1]::mood AS m, i FROM range(20000) r(i)"
    filled.check(f"SELECT m || i % 2, to_json({{'m': m, 'i': i % 2}}), count(*) FROM ({moods}) GROUP BY ALL")


def test_parquet_to_parquet_keeps_types_and_nanoseconds(filled, tmp_path):
    filled.duck.sql(f"COPY (SELECT *, [u, NULL] AS us, {{'j': j}} AS js FROM t) TO '{tmp_path}/a.parquet'")
    filled.db.sql(f"COPY (FROM '{tmp_path}/a.parquet') TO '{tmp_path}/b.parquet'")
    assert filled.check(EXACTLY.format(f"'{tmp_path}/b.parquet'")) == filled.check(
        EXACTLY.format(f"'{tmp_path}/a.parquet'")
    )
    pq.write_table(pq.read_table(tmp_path / "b.parquet", columns=["i", "ns"]), tmp_path / "c.parquet")
    filled.register("lazy", ds.dataset(tmp_path / "c.parquet"))
    for source in (f"'{tmp_path}/b.parquet'", "lazy"):
        assert len(filled.check(f"SELECT i FROM {source} WHERE ns = '2024-01-31 10:00:00.123456787'")) == 4
    filled.check(f"SELECT i FROM '{tmp_path}/b.parquet' WHERE u > '{KEY}'")


def test_an_ordered_categorical_sorts_in_its_order(both):
    sizes = pd.Categorical(["large", "small", None, "medium"], ["small", "medium", "large"], ordered=True)
    times = {unit: pd.to_datetime([1, 2, None, 4], unit=unit).as_unit(unit) for unit in ("s", "ms", "ns")}
    both.register("f", frame := pd.DataFrame({"size": sizes, **times}))
    assert both.check("SELECT size FROM f ORDER BY size")[:3] == [("small",), ("medium",), ("large",)]
    both.check("SELECT *, ns::VARCHAR FROM f")
    pd.testing.assert_frame_equal(both.db.sql("FROM f").to_pandas(), frame)


@pytest.mark.slow
def test_results_as_frames(filled):
    result = filled.db.sql("SELECT u, m, j, ns FROM t WHERE i IN (1, 3) ORDER BY i")
    table = result.to_arrow()
    table.validate(full=True)
    assert table["m"].to_pylist() == result.to_polars()["m"].to_list() == ["it's, great", None]
    assert table["ns"].cast(pa.int64())[0].as_py() % 1000 == 781
    assert result.to_pandas()["u"][0] == uuid.UUID(table["u"][0].as_py())
    filled.db.register("p", pl.DataFrame({"e": pl.Series(["a", "b"], dtype=pl.Enum(["b", "a"]))}))
    assert filled.db.sql("SELECT min(e) FROM p").fetchall() == [("b",)]
