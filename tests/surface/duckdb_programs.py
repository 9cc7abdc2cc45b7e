"""Small programs written for DuckDB. Each takes the module, and yields what it has found."""

import csv
import datetime as dt
import io
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

PROGRAMS = []
TABLES = """
CREATE TABLE t (a BIGINT, b BIGINT, s VARCHAR, d DECIMAL(5, 1), day DATE, f BOOLEAN, n INTEGER);
INSERT INTO t VALUES (0, 0, 'x0', 0, '2020-01-01', false, NULL), (1, 1, 'x1', 1.5, '2020-01-02', NULL, 1),
    (2, 0, NULL, 3, NULL, true, 2);
CREATE TABLE u AS FROM (VALUES (0, 'u0'), (5, 'u5')) v(b, s)
"""


def program(function):
    PROGRAMS.append(function)
    return function


def shop(duckdb):
    con = duckdb.connect(database=":memory:", config={"threads": "1"})
    con.execute(TABLES)
    return con, con.table("t"), con.table("u")


def unordered(relation):
    return relation.columns, list(map(str, relation.types)), sorted(relation.fetchall(), key=repr)


def listed(con):
    """Without the view that DuckDB's `append` leaves behind."""
    return sorted(name for (name,) in con.sql("SHOW TABLES").fetchall() if name != "__append_df")


def raises(kind, call):
    try:
        call()
    except kind:
        return True
    return False


@program
def the_default_connection(duckdb):
    frame = pd.DataFrame({"k": [1, 2, 3]})
    yield duckdb.sql("SELECT sum(k) FROM frame").fetchall()
    yield duckdb.query("SELECT k + ? AS v FROM frame", params=[1]).to_df()
    duckdb.execute("CREATE TABLE kept AS FROM frame")
    duckdb.executemany(query="INSERT INTO kept VALUES (?)", parameters=[[4], [5]])
    duckdb.execute("FROM kept")
    yield duckdb.fetchone(), duckdb.description()[0][0], duckdb.df()
    yield duckdb.table("kept").shape, duckdb.cursor().execute("SELECT max(k) FROM kept").fetchone()
    yield duckdb.connect(":default:") is duckdb.default_connection()
    yield duckdb.query_df(frame, "x", "SELECT max(k) FROM x;").fetchall(), duckdb.df(frame).columns
    yield raises(duckdb.CatalogException, lambda: duckdb.sql("FROM kept", connection=duckdb.connect()))
    duckdb.close()
    yield raises(duckdb.CatalogException, lambda: duckdb.table("kept"))


@program
def fetching_after_execute(duckdb):
    con, _, _ = shop(duckdb)
    yield raises(duckdb.InvalidInputException, duckdb.connect().fetchall)
    for runner in (con, con.cursor()):
        yield isinstance(runner, duckdb.DuckDBPyConnection)
        yield runner.execute("SELECT a, s FROM t WHERE a < $n", {"n": 9}).fetchone()
        yield [(name, str(type)) for name, type, *_ in runner.description]
        yield runner.fetchmany(1), runner.fetchall(), runner.fetchall(), runner.fetchone()
        runner.execute(query="SELECT a FROM t").fetchone()
        yield runner.fetchdf()
        yield runner.execute("SELECT a FROM t").fetchall(), runner.fetchall()
        runner.execute("FROM range(5000)")
        yield [len(runner.fetch_df_chunk()) for _ in range(4)]
        yield runner.execute("UPDATE u SET b = b").fetchall(), runner.rowcount
    chained = con.execute("SELECT 1")
    chained.execute("SELECT 2")
    yield chained.fetchall(), con.execute("SELECT 3").execute("SELECT 4").description[0][0]
    con.execute("BEGIN").execute("DELETE FROM u").commit()
    yield con.sql("FROM u").shape


@program
def arrays_and_batches(duckdb):
    con, t, _ = shop(duckdb)
    for source in (lambda: t, lambda: con.sql("FROM t"), lambda: con.execute("FROM t")):
        yield {k: (type(v), str(v.dtype), v.tolist()) for k, v in source().fetchnumpy().items()}
        yield source().to_arrow_table().to_pylist()
        yield [batch.to_pydict() for batch in source().to_arrow_reader(2)]
    yield t.filter("false").to_arrow_reader().read_all().shape, pa.table(t).shape, t.arrow().read_all().shape
    yield t.project("day").df(date_as_object=True)["day"].tolist()[:2]
    yield t.project("a").pl(lazy=True).collect().rows()


@program
def chains(duckdb):
    con, t, u = shop(duckdb)
    for base in (t, con.sql("FROM t")):
        yield isinstance(base, duckdb.DuckDBPyRelation), base.shape, len(base.filter("a > 0")), "a" in base
        yield base.filter("a = 0 OR a = 2").filter("f -- a comment").project("a + 1, d AS z").df()
        yield base.order("a DESC").project("b AS a, a AS b").filter("b > 0").fetchall()
        yield base.order("a DESC").limit(2).order("a").limit(1).fetchall()
        yield base.limit(2, offset=1).filter("a < 2").select("a", "s").fetchall()
        yield base.project("a * 2 AS a").filter("a = 2").a.fetchall(), base["s"].fetchall()
        yield unordered(base.aggregate("b, sum(a) AS total").filter("total > 1"))
        yield unordered(base.aggregate("count(*)", "b")), unordered(base.project("b").distinct())
    b = t.project("b")
    yield unordered(b.union(b).union(u.project("b")).limit(99))
    yield unordered(b.except_(u.project("b"))), unordered(b.intersect(b).filter("b = 0"))
    yield unordered(b.union(b.except_(b))), t.sort("b", "a").fetchall()
    yield t.filter("a > 0").query("t", "SELECT count(*) FROM t").fetchall()
    yield unordered(con.values([1, "it's", None, 1.5, Decimal("2.50"), dt.date(2020, 1, 2), b"\0'", [1]]))[2]
    yield con.values((1, 2), (3, 4)).df(), con.table_function("range", [3]).fetchall()


@program
def joins(duckdb):
    con, t, u = shop(duckdb)
    for how in ("inner", "left", "right", "outer", "semi", "anti"):
        yield unordered(t.join(u, "b", how=how))
    yield unordered(t.join(u, "t.b = u.b").filter("t.a > 0").project("t.s, u.s"))
    yield unordered(t.filter("a > 0").join(u.limit(5), "t.b = u.b").aggregate("u.s, count(*)"))
    yield unordered(t.set_alias("x").join(t.set_alias("y"), "x.a = y.a + 1").project("x.a, y.s"))
    yield raises(duckdb.InvalidInputException, lambda: t.join(t, "a")), t.cross(u).shape
    one, other = con.sql("SELECT 1 AS k, 2 AS v"), con.from_df(pd.DataFrame({"k": [1, 3], "w": [4, 5]}))
    yield unordered(one.join(other, "k")), unordered(one.join(other, f"{one.alias}.k < {other.alias}.k"))
    yield unordered(one.join(other, "k").join(t, "k = a").project("v, w, s"))


@program
def figures(duckdb):
    _, t, _ = shop(duckdb)
    yield t.describe().df().round(9)
    yield unordered(t.sum("a, b")), unordered(t.mean("a + 1")), unordered(t.count("*"))
    yield unordered(t.max("coalesce(n, 7)", "b", projected_columns="b")), unordered(t.value_counts("b"))
    yield unordered(t.unique("b")), t.filter("a = 0").string_agg("s", "'").fetchall()
    yield unordered(t.sum("a", window_spec="OVER (ORDER BY a)", projected_columns="a"))
    yield unordered(t.row_number("OVER (ORDER BY a DESC)", "a"))
    yield t.quantile("a").fetchall(), t.quantile_cont("a", [0.25, 0.5]).fetchall()
    yield unordered(t.arg_min("day", "a")), unordered(t.list("a")), unordered(t.histogram("b"))
    yield unordered(t.apply("max", "a", "b", "2", "b")), unordered(t.lead("a", "OVER (ORDER BY a)", 2, "9"))
    yield t.lag("s", "OVER (ORDER BY a DESC)", ignore_nulls=True, projected_columns="a").order("a").fetchall()


@program
def frames_and_open_files(duckdb):
    con, frame = duckdb.connect(), pd.DataFrame({"k": ["é", "b", "é"], "v": [1, 2, 3]})
    yield con.register("f", frame).execute("SELECT sum(v) FROM f").fetchall()
    con.sql("SELECT 1 AS hidden").create_view("f")
    yield con.table("f").columns
    yield duckdb.filter(frame, "v > 1").fetchall(), duckdb.aggregate(frame, "sum(v)").fetchall()
    yield duckdb.order(frame, "v DESC", connection=con).df(), duckdb.limit(frame, 1).fetchall()
    yield len(duckdb.distinct(frame)), duckdb.project(frame, "k").fetchall()
    duckdb.write_csv(frame, "f.csv", sep=";")
    with open("f.csv", "rb") as file:
        yield con.read_csv(file, sep=";").filter("v < 3").fetchall()
    yield con.read_csv(io.StringIO(frame.to_csv(index=False))).df()
    yield con.read_json(io.StringIO(frame.to_json(orient="records"))).fetchall()
    yield con.read_parquet(io.BytesIO(frame.to_parquet())).fetchall()


@program
def a_connection_from_execute(duckdb):
    con = duckdb.connect("chained.db").execute("CREATE TABLE t (a INT)")
    con.append("t", pd.DataFrame({"a": [1]}))
    con.checkpoint()
    con.begin()
    con.execute("INSERT INTO t VALUES (2)")
    yield con.query("FROM t").fetchall()
    con.close()
    yield duckdb.connect("chained.db").execute("BEGIN").execute("INSERT INTO t VALUES (3); FROM t").fetchall()


@program
def relations_by_name(duckdb):
    con, t, _ = shop(duckdb)
    wanted = pd.DataFrame({"a": [1, 2, 7]})
    chosen = t.filter("a IN (FROM wanted)")
    typed = con.sql("SELECT sum(a) AS total, 'x'::ENUM('y', 'x') AS e, INTERVAL 1 MONTH AS i FROM chosen")
    frames = con.from_df(wanted).join(con.from_arrow(pa.table({"a": [7]})), "a")
    yield unordered(con.sql("FROM typed")), unordered(con.sql("FROM frames, chosen s WHERE s.a = 1"))
    con.execute("INSERT INTO t (a) VALUES (7)")
    yield con.execute("SELECT count(*) FROM chosen").fetchall(), len(chosen)
    chosen = chosen.filter("a = 7")
    yield con.cursor().sql("SELECT a FROM chosen").fetchall()
    everything = t.project("a")
    yield t.limit(1).query("t", "SELECT count(*) FROM t, everything").fetchall()
    del typed, frames, everything


@program
def tables_and_views(duckdb):
    con, t, u = shop(duckdb)
    frame = pd.DataFrame({"s": ["new"], "b": [1]})
    con.execute("CREATE SCHEMA other")
    t.filter("a > 0").create("other.copy")
    con.sql("SELECT b FROM u -- all").filter("b < 5").create_view("small")
    con.from_df(frame).join(u, "b").project("b").create_view("mixed")
    con.register("live", u.project("s"))
    con.append("u", frame, by_name=True)
    con.append("u", pd.DataFrame({"x": [2], "y": ["by position"]}))
    u.insert([3, "it's"])
    t.project("a + 10, s").insert_into("u")
    yield [unordered(con.table(name)) for name in ("other.copy", "u", "small", "mixed", "live")]
    yield listed(con), con.view("small").shape
    yield raises(duckdb.CatalogException, lambda: u.create_view("small", replace=False))
    con.execute("DROP VIEW mixed")
    con.unregister("live")
    con.unregister("never")
    con.from_df(frame).create_view("small")
    yield con.table("small").fetchall()
    u.limit(1).create_view("small")
    yield con.table("small").fetchall(), listed(con)


@program
def cursors(duckdb):
    con, _, _ = shop(duckdb)
    first, second = con.cursor(), con.cursor()
    first.register("mine", pl.DataFrame({"v": [1]}))
    second.register(view_name="mine", python_object=pa.table({"v": [2]}))
    yield first.sql("FROM mine").fetchall(), second.table("mine").fetchall()
    first.close()
    yield raises(duckdb.CatalogException, lambda: con.cursor().execute("FROM mine"))
    for end in (second.rollback, second.commit):
        second.begin()
        second.table("u").insert([9, "nine"])
        yield len(con.table("u")), len(second.table("u"))
        end()
    yield con.cursor().table("u").filter("b = 9").fetchall()


@program
def files(duckdb):
    con, t, _ = shop(duckdb)
    t.write_csv("it's.csv")
    t.project("a, s").to_csv("odd.csv", sep="|", header=False, na_rep="-", quoting=csv.QUOTE_ALL)
    t.write_parquet("t.parquet", compression="zstd")
    t.project("a, b").to_parquet("parts", partition_by=["b"])
    yield Path("it's.csv").read_text(), Path("odd.csv").read_text(), pq.read_table("t.parquet").to_pylist()
    yield unordered(con.read_csv("it's.csv", header=True, dtype={"a": "DOUBLE"}).project("a, s, day"))
    yield unordered(
        con.read_csv("odd.csv", sep="|", header=False, names=["p", "q"], na_values=["-"], skiprows=1)
    )
    yield unordered(duckdb.read_parquet(["t.parquet", "t.parquet"]).aggregate("b, sum(d)"))
    yield unordered(con.read_parquet("parts/*/*.parquet", hive_partitioning=True))
    Path("t.json").write_text('{"k": 1}\n{"k": 2}\n')
    yield unordered(duckdb.read_json("t.json"))
    with duckdb.connect("file.duckdb") as stored:
        stored.read_parquet("t.parquet").to_table("t")
        stored.sql("SELECT a FROM t").to_view("v")
    for options in ({"read_only": True}, {"config": {"access_mode": "READ_ONLY"}}):
        with duckdb.connect(database="file.duckdb", **options) as stored:
            yield stored.view("v").fetchall(), raises(duckdb.Error, lambda: stored.execute("DROP VIEW v"))


@program
def functions_and_types(duckdb):
    con, t, _ = shop(duckdb)
    types = duckdb.sqltypes
    con.load_extension("json")
    con.checkpoint()
    con.create_function("stars", lambda n: "*" * n, [types.BIGINT], types.VARCHAR)
    yield t.project("stars(a)").fetchall(), t.types[:3] == [types.BIGINT, types.BIGINT, types.VARCHAR]
    yield con.sql("SELECT now()").types[0] == types.TIMESTAMP_TZ
    yield con.sql("SELECT 1 AS a", alias="one").join(t, "one.a = t.a").project("one.a, t.s").fetchall()


@program
def errors(duckdb):
    con, t, _ = shop(duckdb)
    con.execute("CREATE TABLE k (id INT PRIMARY KEY); INSERT INTO k VALUES (1)")
    yield raises(duckdb.BinderException, lambda: t.filter("nope > 1"))
    yield raises(duckdb.BinderException, lambda: t.project("a").order("b"))
    yield raises(duckdb.CatalogException, lambda: con.table("t; DROP TABLE k"))
    yield raises(duckdb.ParserException, lambda: con.sql("SELEC 1"))
    yield raises(duckdb.Error, lambda: t.order("a; DROP TABLE k"))
    yield raises(duckdb.ConversionException, t.project("s::INT").fetchall)
    yield raises(duckdb.ConstraintException, lambda: con.table("k").insert([1]))
    yield raises(duckdb.IOException, lambda: con.read_csv("missing.csv"))
    yield raises(duckdb.TransactionException, lambda: con.execute("COMMIT"))
    yield raises(AttributeError, lambda: t.nope), len(con.table("k"))
    con.close()
    yield raises(duckdb.ConnectionException, lambda: con.execute("SELECT 1"))
    yield raises(duckdb.ConnectionException, t.fetchall)
