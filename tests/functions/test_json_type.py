"""JSON as a type, against DuckDB. Its functions and casts, value by value, are in cases.txt."""

import json
import random
import time

import pyarrow as pa
import pytest

import oncedb
from oncedb.execution.kernels import batch_calls
from oncedb.functions.nested.json_text import DEEPEST

EVENT = """(SELECT '{"items":[10,20],"n":"5","l":[1,2,3],"u":{"id":null,"x y":[true]}}'::JSON AS p)"""


@pytest.mark.parametrize(
    "values",
    [
        "(p->'items')[1], try_cast(p->'n' AS INT), {'plan': 'pro'}::JSON",
        "json_array_length(p->'l'), coalesce(p->'u'->>'id', 'none')",
        """p.u.id, p['u']['x y'][0], p.u."x y", p.U, p['$.n'], p.items['0'], p.items[-1]""",
        "p->>'n' || 'x', p->'item' || 's', p->'items'->0 + 1, p->>'n' = '5', p->'n'::VARCHAR",
        "json_type('-0'), json_type('[-0,]', '/0'), json_structure('[-0]'), json_contains('0', '-0')",
        "p.n = 5, p.items[0] > 9, p.n = '\"5\"', coalesce(p.z, 1), p.l::JSON[]::VARCHAR, {'a': 1}->>'a'",
        "p->'$.**', p->'$.u..*', p->'$..*.id', p->'$..[0]', p->'$.**.**', p->'$..id'",
        """'["1", null]'::JSON[], '{l: ["a", [1, 2]]}'::STRUCT(l JSON[]), try_cast('null' AS JSON[])""",
        "try_cast('1e39'::JSON AS FLOAT), try_cast('NaN'::JSON AS BOOLEAN), json(repeat('1', 5000))",
    ],
)
def test_expressions(both, values):
    both.check(f"SELECT {values} FROM {EVENT}")


def test_a_plan_is_not_reused_for_another_path_or_structure(both):
    for key, type in (("items", "INT"), ("l", "TEXT"), ("0", "DOUBLE")):
        values = f"""p['{key}'], p->'{key}'->>1, json_transform(p.l, '["{type}"]')"""
        both.check(f"SELECT {values} FROM {EVENT}")


def test_table_functions_and_aggregates(both):
    both.check(f"SELECT e.* FROM {EVENT}, json_each(p) e")
    both.check(f"SELECT e.* FROM {EVENT}, json_tree(p, '$.u') e")
    both.check("FROM json_each('3') UNION ALL FROM json_each('{}', '$.a') UNION ALL FROM json_each(NULL)")
    groups = "json_group_array(v), json_group_object(k, v), json_group_structure({'v': v}::JSON)"
    both.check(f"SELECT {groups} FROM (VALUES ('a', [1]), ('b\"', NULL)) t(k, v)")
    both.check(f"SELECT {groups} FROM (SELECT 'a' AS k, 1 AS v) WHERE false")


def test_a_filter_spares_json_group_object_a_null_key(db):
    query = "SELECT json_group_object(k, 1) FILTER (WHERE k IS NOT NULL) FROM (VALUES ('a'), (NULL)) t(k)"
    assert db.sql(query).fetchall() == [('{"a":1}',)]


def test_only_json_gets_into_a_column(both, tmp_path):
    both.execute("""CREATE TABLE t (j JSON); INSERT INTO t VALUES ({'plan': 'pro'}), (' [1, 2]'), (3)""")
    (tmp_path / "bad.csv").write_text("j\n1\noops{\n")
    both.db.register("bad", pa.table({"j": ["1", "oops{"]}))
    for write in (
        lambda: both.db.sql("SELECT 'oops{'::JSON"),
        lambda: both.db.sql("INSERT INTO t VALUES ('oops{')"),
        lambda: both.db.sql("INSERT INTO t FROM bad"),
        lambda: both.db.sql("UPDATE t SET j = j || '{'"),
        lambda: both.db.executemany("INSERT INTO t VALUES (?)", [["1"], ["oops{"]]),
        lambda: both.db.sql(f"COPY t FROM '{tmp_path}/bad.csv'"),
    ):
        with pytest.raises(oncedb.ConversionError):
            write()
    both.check("FROM t")


@pytest.mark.parametrize("value", ["j", "{'l': [j]}"])
def test_json_in_a_parquet_file_is_checked(both, tmp_path, value):
    both.register("bad", pa.table({"i": [1, 2], "j": pa.json_().wrap_array(pa.array(["1", "oops{"]))}))
    both.check("FROM bad")  # DuckDB too trusts Arrow
    rows, good, bad = f"SELECT i, {value} AS v FROM bad", tmp_path / "good.parquet", tmp_path / "bad.parquet"
    both.db.sql(f"COPY ({rows} WHERE i = 1) TO '{good}'; COPY ({rows}) TO '{bad}'")
    both.execute(f"CREATE TABLE t AS FROM '{good}'")
    for sql in (f"FROM '{bad}'", f"INSERT INTO t FROM read_parquet('{bad}')", f"COPY t FROM '{bad}'"):
        with pytest.raises(oncedb.ConversionError, match="oops"):
            both.db.sql(sql).fetchall()
    both.check(f"SELECT i FROM '{bad}'")
    both.check("FROM t")


def test_copy_writes_objects_and_reads_them_back(both, tmp_path):
    values = """('{"a":\n {"b": "x y"}}'::JSON), ('"s"'), (NULL)"""
    rows = f"SELECT j->'a' AS a, [j] AS l, j FROM (VALUES {values}) t(j)"
    ours, theirs = tmp_path / "ours.json", tmp_path / "theirs.json"
    both.db.sql(f"COPY ({rows}) TO '{ours}'")
    both.duck.sql(f"COPY ({rows}) TO '{theirs}'")
    assert ours.read_text() == theirs.read_text()
    both.execute(f"CREATE TABLE t (a JSON, l JSON[], j JSON); COPY t FROM '{ours}'")
    both.check("SELECT a, l::VARCHAR, j FROM t")
    ours.write_text('{"a": 1}\n[1, 2]\n"s"\n')
    both.check(f"FROM read_json_objects('{ours}')")


def test_json_comes_back_from_csv(db, tmp_path):
    db.sql("""CREATE TABLE t AS SELECT j, [j, NULL] AS l, {'l': [j], 'a': array_value(j)} AS s
        FROM (VALUES ('"1"'::JSON), ('null'), ('{"a":"b"}')) t(j)""")
    rows = db.sql("FROM t").fetchall()
    db.sql(f"COPY t TO '{tmp_path}/t.csv'; DELETE FROM t; COPY t FROM '{tmp_path}/t.csv'")
    assert db.sql("FROM t").fetchall() == rows


@pytest.mark.parametrize("odd", [{}, {"n": 2**70}], ids=["read by Arrow", "read by Python"])
def test_dates_and_times_nested_in_a_file(both, tmp_path, odd):
    both.execute("SET TimeZone = 'UTC'")
    first = {"at": "2024-01-01T23:00:00-05:00", "naive": "2024-01-02 03:04:05.5", "days": ["2024-01-31"]}
    second = {"at": "2024-01-02T01:00:00Z", "clock": "10:00:00", "word": "2024-01-31"}
    records = [{"u": first, **odd}, {"u": second}, {"u": {"word": "soon"}}, {"u": None}]
    (path := tmp_path / "t.json").write_text("\n".join(map(json.dumps, records)))
    both.check(f"SELECT max(u.at)::VARCHAR FROM '{path}'")
    both.check(f"SELECT u.naive, u.days, u.clock, u.word FROM '{path}'")


def test_deep_nesting_is_refused_quickly(db):
    deepest = "[" * DEEPEST + "]" * DEEPEST
    assert db.sql("SELECT json(?)", [deepest]).fetchall() == [(deepest,)]
    started = time.perf_counter()
    for text in (f"[{deepest}]", '{"a":' * 1_000_000):
        with pytest.raises(oncedb.ConversionError, match=f"nested more than {DEEPEST} deep"):
            db.sql("SELECT ?::JSON", [text])
    assert db.sql("SELECT json_valid(?)", ['"' + '\\"' * 100_000]).fetchall() == [(False,)]
    assert time.perf_counter() - started < 5


def test_deep_nesting_comes_from_no_file_or_path(db, tmp_path):
    (path := tmp_path / "t.json").write_text(f'{{"a": {"[" * (DEEPEST + 1)}{"]" * (DEEPEST + 1)}}}')
    for query in (
        f"FROM read_json_objects('{path}')",
        f"FROM read_json('{path}', columns = {{a: 'JSON'}})",
        "SELECT json_set('{}', '$' || repeat('.a', 1000), '1')",
    ):
        with pytest.raises(oncedb.Error, match=f"nested more than {DEEPEST} deep"):
            db.sql(query).fetchall()


@pytest.mark.slow
@pytest.mark.parametrize("query", ["SELECT len(s->'$.**') FROM t", "SELECT count(*) FROM t, json_tree(s)"])
def test_parts_within_each_other_keep_to_the_memory_limit(db, query):
    db.sql(
        "CREATE TABLE t AS SELECT repeat('[', 200) || to_json(repeat('x', 500_000)) || repeat(']', 200) AS s"
    )
    db.sql("SET memory_limit = '50MB'")
    with pytest.raises(oncedb.OutOfMemoryError):
        db.sql(query).fetchall()


@pytest.mark.slow
def test_a_huge_text_keeps_to_the_memory_limit(db):
    db.sql("CREATE TABLE t AS SELECT '[' || repeat('{},', 500_000) || i || ']' AS s FROM range(3) r(i)")
    db.sql("SET memory_limit = '50MB'")
    with pytest.raises(oncedb.OutOfMemoryError):
        db.sql("SELECT json_array_length(s) FROM t")


PIECES = (
    *'[]{},:" \\\n\t\f-+.eE019a',
    "true",
    "null",
    "nan",
    "Inf",
    "\\u00e9",
    "\\ud83d",
    "é",
    '"a":',
    "\x01",
)
SCALARS = (0, -7, 300, 2**63, 2.5, 1e-7, 1e22, True, None, "", "5", "2024-01-31", 'é"\n', "x" * 70)


def fuzzed(rng):
    """A document, as often as not with a few characters changed. No object repeats a key."""

    def value(depth):
        kind, count = rng.randrange(4 if depth else 2), rng.randrange(4)
        if kind < 2:
            return rng.choice(SCALARS)
        members = [value(depth - 1) for _ in range(count)]
        return (
            members if kind == 2 else dict(zip(rng.sample(("a", "bb", "c c"), count), members, strict=True))
        )

    text = json.dumps(value(3), ensure_ascii=rng.random() < 0.3, indent=rng.choice((None, None, 1)))
    for _ in range(rng.choice((0, 0, 1, 1, 2))):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(("", rng.choice(PIECES))) + text[at + rng.randrange(2) :]
    return text


READINGS = (
    "json(j), j->'a', j->>'$.bb[0]', j->>-1, json_type(j), json_keys(j), to_json([j])",
    "j->'$[*]', j->>'$.*', j->'$.*[*].a', json_value(j, '$[*][0]'), json_extract_string(j, ['a', '$.bb[0]'])",
    "try_cast(j AS BIGINT), try_cast(j AS DOUBLE), try_cast(j AS DATE), try_cast(j AS VARCHAR[])",
    """try_cast(j AS INT[]), json_transform(j, '{"a": "BOOLEAN", "bb": ["JSON"], "c c": {"a": "TEXT"}}')""",
    "try_cast(j::TEXT AS JSON[]), try_cast('[' || j::TEXT || ']' AS JSON[][]), j->'$..*', j->'$..a'",
)


@pytest.mark.parametrize(
    ("seed", "shortcuts"), [(0, True), *(pytest.param(n, n > 1, marks=pytest.mark.slow) for n in (1, 2))]
)
def test_fuzzed_texts_are_read_as_duckdb_reads_them(both, monkeypatch, seed, shortcuts):
    monkeypatch.setattr(batch_calls, "SHORTCUT_ROWS", 0 if shortcuts else 10**9)
    rng, count = random.Random(seed), 8000 if seed else 1500
    both.register("texts", pa.table({"i": range(count), "s": [fuzzed(rng) for _ in range(count)]}))
    both.execute("CREATE TABLE t AS SELECT i, try_cast(s AS JSON) AS j FROM texts")
    assert count / 3 < len(both.check("SELECT i FROM t WHERE j IS NOT NULL ORDER BY i")) < count * 0.9
    for values in READINGS if seed else READINGS[:1]:
        both.check(f"SELECT i, j, {values} FROM t ORDER BY i")
    if seed:
        both.check("SELECT i, e.* FROM t, json_each(j) e ORDER BY i, id")
