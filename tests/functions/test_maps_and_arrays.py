"""Maps and arrays of a fixed size, against DuckDB."""

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import oncedb

MAPS = [
    "MAP {'a b': 'x=y', '': NULL, 'c': 'd,e'}::VARCHAR, MAP {[1]: 2}, MAP {}, map(), map(NULL, [1])",
    "MAP {1: 2}[NULL], MAP {1: 2}['1'], MAP {1: 2}[1.2], MAP {-1: 'a', 1 + 1: 'b',}[2], (MAP {'a': 1}).a",
    "map_extract(MAP {1: 2}, NULL), element_at(MAP {1: 2}, 1), map_extract(MAP {1: 2}, 3), 1 IN MAP {1: 2}",
    "map_contains(MAP {1: 2}, NULL), map_contains_value(MAP {1: 2}, 2), map_contains_entry(MAP {1: 2}, 1, 3)",
    "map_concat(MAP {1: 2, 3: 4}, NULL, MAP {5: 1, 1: 7})::TEXT, map_concat(NULL::MAP(INT, INT), NULL)",
    "map_keys(NULL), cardinality(MAP {1: 2}), map_from_entries([(1, 'a')]), map_entries(MAP {1: 'a'})",
    "try_cast(MAP {'a': 1} AS MAP(INT, INT)), MAP {1: 2}::MAP(TEXT, DOUBLE), {'a': 1}::MAP(TEXT, BIGINT)",
    "'{a=1, ''b=''=NULL}'::MAP(TEXT, INT), '{[1, 2]={a=b}}'::MAP(INT[], MAP(TEXT, TEXT))",
    "try_cast('{a=1, a=2}' AS MAP(TEXT, INT)), try_cast('{a=x}' AS MAP(TEXT, INT))",
    "'{a,b=1,c,d = 2=3}'::MAP(TEXT, TEXT), try_cast('{a=1,}' AS MAP(TEXT, TEXT))",
    "'{}'::MAP(INT, INT), ' { 1 = 2 , 3=4 } '::MAP(INT, INT)",
    "try_cast('{a}' AS MAP(TEXT, INT)), try_cast('[1]' AS MAP(INT, INT)), concat(MAP {1: 2}, 'x')",
    """to_json(MAP {[1]: 2}), '{"1": [2]}'::JSON::MAP(INT, INT[1]), [MAP {1: 2}, MAP {1.5: NULL}]""",
    "[MAP {x: i}[x] + map_keys(MAP {i: x})[1] for x, i in [5, 6]], MAP {1: 2} < MAP {1: 3}",
    "list_histogram(['b', NULL, 'a', 'b'])::TEXT, list_histogram([]::INT[])",
    "map_from_entries([]), cardinality([1, NULL]), '{a}=1}'::MAP(TEXT, INT)",
    "'{a=1}'::ENUM('{a=1}')::MAP(TEXT, INT), try_cast('{}=1}' AS MAP(TEXT, INT))",
    "cardinality(map_concat(MAP {INTERVAL 1 MONTH: 1}, MAP {INTERVAL 30 DAYS: 2}))",
]
ARRAYS = [
    "array_value(1, 2.5), try_cast([1, 2] AS INT[3]), '[1, 2]'::INT[2], [[1], [2]]::INT[1][2], NULL::INT[2]",
    "array_value(1, 2)[1:1], array_value(1, 2)[-1], array_value(1, 2) || [1], array_value(1, 2) = [1, 2]",
    "list_sort(array_value(2, 1)), len(array_value(1)), flatten([array_value(1, 2), array_value(3, 4)])",
    "[x + 1 for x in array_value(1, 2)], unnest(array_value(1, 2)), array_value('a')::TEXT",
    "array_distance([1, 2]::FLOAT[2], [1, 3]::DOUBLE[2]), array_distance([1]::FLOAT[1], NULL::FLOAT[1])",
    "array_cosine_similarity([0, 0]::FLOAT[2], [1, 3]::FLOAT[2]), to_json(array_value(1, 2))",
    "array_distance([1]::FLOAT[1], array_value(3)), array_cosine_distance([1]::FLOAT[1], NULL)",
    """array_value('"a"'::JSON)::TEXT, [1, 2] <-> [4, 6], [1, 0] <=> [0, 1], [1] <-> [2] < 2""",
]
ERRORS = {
    "map([1], [1, 2])": "as many values as keys",
    "MAP {NULL: 1}": "cannot be NULL",
    "map_from_entries([(1, 2), NULL])": "cannot be NULL",
    "MAP {1: 1, 1: 2}": "must be unique",
    "MAP {1.1: 1, 1.2: 2}::MAP(INT, INT)": "must be unique",
    "MAP {INTERVAL 1 MONTH: 1, INTERVAL 30 DAYS: 2}": "must be unique",
    "'{a: 1, a: 2}'::STRUCT(a INT)": "cannot cast",
    "'{a'::MAP(INT, INT)": "key=value",
    "len(MAP {1: 2})": "no function matches",
    "unnest(MAP {1: 2})": "UNNEST takes",
    "[1, 2]::INT[3]": "length 2",
    "[[1], [1, 2]]::INT[1][]": "length 2",
    "'[1]'::JSON::INT[2]": "cannot cast",
    "[1]::INT[0]": "from 1 to",
    "array_distance([1], [1])": "no function matches",
    "array_distance([1]::INT[1], [1]::INT[1])": "FLOAT or DOUBLE",
    "array_distance([1]::FLOAT[1], [1, 2]::FLOAT[2])": "of one size",
    "array_distance([1, 2]::FLOAT[2], [1, NULL]::FLOAT[2])": "cannot hold NULL",
    "array_cross_product([1]::FLOAT[1], [1]::FLOAT[1])": "three numbers",
}
ROWS = """
    SELECT i,
        CASE WHEN i % 7 > 0 THEN map(range(i % 4), ['v' || x * i for x in range(i % 4)]) END AS m,
        MAP {{'k' || i % 3: [i], 'z': NULL}} AS n,
        CASE WHEN i % 5 > 0 THEN [i, i % 3, 0.375]::FLOAT[3] END AS a,
        {{'m': MAP {{i: 0.5::DOUBLE}}, 'a': array_value('x', NULL)}} AS s
    FROM range({}) r(i)
"""
READINGS = """
    m[1], m[i % 3], m[1.0], n['k1'], n.k2[1], s.m[i], 2 IN m, element_at(m, 0), map_keys(n), map_values(m),
    cardinality(m), map_concat(m, MAP {i: 'x'}), m::TEXT, to_json(n), to_json(m), to_json(a),
    a[2], a::DOUBLE[3],
    array_distance(a, [1, 2, 3]::FLOAT[3]), array_cosine_distance(a, array_value(1, i, 2)::DOUBLE[3]),
    array_negative_dot_product(a, a), array_cross_product(a, [1, 2, 4]::FLOAT[3]), list_sum(a)
"""


@pytest.mark.parametrize("values", MAPS + ARRAYS)
def test_expressions(both, values):
    both.check(f"SELECT {values}")


@pytest.mark.parametrize(("value", "message"), ERRORS.items())
def test_errors(db, duck, value, message):
    with pytest.raises(duckdb.Error):
        duck.execute(f"SELECT {value}").fetchall()
    with pytest.raises(oncedb.Error, match=message):
        db.sql(f"SELECT {value}").fetchall()


@pytest.mark.slow
@pytest.mark.parametrize("rows", [30, 12_000])
def test_stored_and_computed_values(both, rows):
    both.execute(f"CREATE TABLE t AS {ROWS.format(rows)}")
    for source in ("t", f"({ROWS.format(rows)})"):
        both.execute(f"CREATE OR REPLACE TABLE r AS SELECT *, {READINGS} FROM {source}")
        both.check("FROM r WHERE i % 1000 < 15")
    both.execute("DELETE FROM t WHERE i > 50")
    both.check("SELECT m, s.a, count(*), min(a) FROM t GROUP BY ALL ORDER BY m")


def test_reading_child_columns(both):
    both.execute(f"CREATE TABLE t AS {ROWS.format(12)}")
    both.check("SELECT m[i % 3], n.k1, 2 IN m, a[2], array_distance(a, [1, 2, 3]::FLOAT[3]) FROM t")


@pytest.mark.slow
def test_histogram(both):
    both.execute("CREATE TABLE t AS SELECT i % 4 AS g, nullif(i * i % 7, 1) AS x FROM range(40) r(i)")
    both.check("SELECT g, histogram(x)::TEXT, histogram(DISTINCT 'a' || x) FILTER (g > 0) FROM t GROUP BY g")
    both.check("SELECT histogram(x) OVER (PARTITION BY g) FROM t")
    both.check("SELECT histogram(x) FROM t WHERE x IS NULL")


def test_a_table_keeps_its_types_and_checks_what_is_inserted(tmp_path):
    with oncedb.connect(tmp_path / "db") as db:
        db.sql("CREATE TABLE t (m MAP(INT, TEXT), a FLOAT[2])")
        db.sql("INSERT INTO t VALUES (?, ?), ('{2=b}', NULL)", [{1: "a"}, [1, 2]])
    with oncedb.connect(tmp_path / "db") as db:
        with pytest.raises(oncedb.ConversionError, match="length 1"):
            db.sql("INSERT INTO t (a) VALUES ([1])")
        result = db.sql("FROM t")
        assert result.types == ["MAP(INTEGER, VARCHAR)", "FLOAT[2]"]
        assert result.fetchall() == [({1: "a"}, (1.0, 2.0)), ({2: "b"}, None)]


@pytest.mark.slow
def test_arrow(both):
    ours = both.db.sql(ROWS.format(12)).to_arrow()
    ours.validate(full=True)
    assert ours.schema.field("m").type == pa.map_(pa.int64(), pa.string())
    assert ours.schema.field("a").type == pa.list_(pa.float32(), 3)
    assert ours.to_pylist() == pa.table(both.duck.sql(ROWS.format(12))).to_pylist()
    both.register("sliced", ours.slice(3))
    both.check("FROM sliced")
    assert both.db.sql("SELECT MAP {} AS m").to_arrow().to_pylist() == [{"m": []}]


def test_null_arrays_go_to_arrow(db):
    for element in ("MAP {[1]: {'a': 1.5}}", "'x'", "[1]", "array_value(1)", "'a'::ENUM('a')"):
        for least in (1, 9):
            query = f"SELECT CASE WHEN i >= {least} THEN array_value({element}, NULL) END FROM range(3) r(i)"
            (column,) = db.sql(query).to_arrow().columns
            column.validate(full=True)
            whole = db.sql(f"SELECT [{element}, NULL]").to_arrow()[0][0].as_py()
            assert column.to_pylist() == [whole if i >= least else None for i in range(3)]


def test_a_repeated_key_is_refused_in_arrow_and_kept_in_parquet(both, tmp_path):
    maps = pa.array([[("a", 0)], [("a", 1), ("a", 2)]], pa.map_(pa.string(), pa.int64()))
    inner = pa.StructArray.from_arrays([pa.ListArray.from_arrays([0, 1, 2], maps)], ["l"])
    both.register("repeats", table := pa.table({"m": maps, "s": inner}))
    for column in ("m", "s"):
        with pytest.raises(oncedb.InvalidInputError, match=f'"{column}": the keys of a map must be unique'):
            both.db.sql(f"SELECT {column} FROM repeats").fetchall()
    pq.write_table(table, tmp_path / "t.parquet")
    both.execute(f"CREATE TABLE t AS FROM '{tmp_path}/t.parquet'")
    for source in ("t", f"'{tmp_path}/t.parquet'"):
        both.check(f"SELECT m::TEXT, m['a'], s.l[1]['a'] FROM {source}")


@pytest.mark.slow
@pytest.mark.parametrize("key", ["'k' || i", "i", "[i]", "repeat('k', i % 2)"])
def test_maps_come_back_from_pandas_and_parameters(db, key):
    maps = f"CASE WHEN i > 1 THEN MAP {{{key}: i}} WHEN i = 1 THEN MAP {{}} END"
    db.sql(f"CREATE TABLE t AS SELECT {maps} AS m FROM range(4) r(i)")
    rows = db.sql("FROM t").fetchall()
    db.register("frame", db.sql("FROM t").df())
    assert db.sql("FROM frame").fetchall() == rows
    db.sql("DELETE FROM t")
    db.executemany("INSERT INTO t VALUES (?)", rows)
    assert db.sql("FROM t").fetchall() == rows


def test_which_dicts_are_maps(db):
    columns = {
        "STRUCT(a BIGINT, b BIGINT)": [{"a": 1, "b": 2}, {"b": 3, "a": None}],
        "STRUCT(a BIGINT, b VARCHAR)": [{"a": 1}, {"b": "x"}],
        "MAP(VARCHAR, BIGINT)": [{"a": 1}, {"b": 2}],
    }
    db.register("frame", pd.DataFrame(columns))
    assert db.sql("FROM frame").types == list(columns)
    with pytest.raises(oncedb.InvalidInputError, match="must be unique"):
        db.sql("SELECT ?", [{"key": [1, 1], "value": [2, 3]}])


@pytest.mark.slow
def test_frames(both):
    ours, theirs = (engine.sql(f"SELECT m, a FROM ({ROWS.format(12)})") for engine in (both.db, both.duck))
    assert ours.pl().equals(theirs.pl())
    assert ours.df()["m"].dropna().tolist() == theirs.df()["m"].dropna().tolist()
    both.register("frame", ours.pl())
    both.check("SELECT a FROM frame")


@pytest.mark.slow
@pytest.mark.parametrize("format", ["parquet", "csv", "json"])
def test_files(both, tmp_path, format):
    ours, theirs = (f"'{tmp_path}/{name}.{format}'" for name in ("ours", "theirs"))
    both.db.sql(f"COPY ({ROWS.format(12)}) TO {ours}")
    # Arrow cannot read the Parquet that DuckDB writes for a NULL array.
    both.duck.execute(f"COPY (SELECT * REPLACE (a::FLOAT[] AS a) FROM ({ROWS.format(12)})) TO {theirs}")
    assert both.duck.sql(f"FROM {ours}").fetchall() == both.duck.sql(f"FROM {theirs}").fetchall()
    both.execute(f"CREATE TABLE t AS {ROWS.format(0)}")
    both.db.sql(f"COPY t FROM {theirs}")
    both.duck.execute(f"INSERT INTO t {ROWS.format(12)}")
    both.check("FROM t")
    if format == "parquet":
        both.check(f"FROM {ours} UNION ALL FROM {theirs}")
        both.check(f"SELECT m[1], s.m, s.a FROM {theirs}")


def test_parquet_has_only_lists_for_arrays(both, tmp_path):
    pq.write_table(pa.table({"a": pa.array([[1, 2]], pa.list_(pa.int8(), 2))}), tmp_path / "t.parquet")
    both.check(f"FROM '{tmp_path}/t.parquet'")


@pytest.mark.slow
@pytest.mark.parametrize("key", ["[i % 3]", "{'a': i % 3}", "MAP {i % 3: 1}", "array_value(i % 3 / 2)"])
def test_a_table_is_partitioned_by_a_nested_value(both, key):
    rows = f"SELECT i, CASE WHEN i > 1 THEN {key} END AS k FROM range(12) r(i)"
    both.db.sql(f"CREATE TABLE t PARTITIONED BY (k) AS {rows}")
    both.duck.execute(f"CREATE TABLE t AS {rows}")
    both.check("SELECT k, sum(a.i) FROM t a JOIN t b USING (k) GROUP BY k")
    both.check("SELECT count(*) FROM t WHERE k = (SELECT max(k) FROM t)")
    with pytest.raises(oncedb.Error, match="INTERVAL"):
        both.db.sql("CREATE TABLE u (k INTERVAL[]) PARTITIONED BY (k)")
