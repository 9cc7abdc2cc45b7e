"""`hash`, paths, named arguments, the types UNION, BIT and TIMETZ, and rarer aggregates."""

import datetime as dt

import pytest

import oncedb

slow = pytest.mark.slow

QUICK = [
    "SELECT hash(i), hash(repeat('x', i), nullif(i % 3, 0)), hash(range(i % 4)) FROM range(-2, 20) r(i)",
    "SELECT round(1.25, precision := 1), split_part(string := 'a b', position := 2, delimiter => ' ')",
]
OTHERS = [
    "SELECT hash(-1), hash((-1)::TINYINT), hash(NULL), hash(true), hash(18446744073709551615::UBIGINT)",
    "SELECT hash(1.5::DOUBLE), hash(1.5::FLOAT), hash('nan'::DOUBLE), hash(-0.0::DOUBLE), hash(-7::INT128)",
    "SELECT hash(-1.5), hash((-1.5)::DECIMAL(15, 2)), hash((-1.5)::DECIMAL(25, 2)), hash('a'::BLOB)",
    "SELECT hash(1, [1, NULL]), hash([[1], [2, 3], []]), hash([{a: 'x'}], {b: [1]}), hash(MAP {1: 2})",
    "SELECT hash(DATE '1960-01-01'), hash('2020-01-01'::TIMESTAMP_MS), hash('b'::ENUM('a', 'b'))",
    "SELECT hash(INTERVAL '1 month 40 days -3 hours'), hash('550e8400-e29b-41d4-a716-446655440000'::UUID)",
    r"""SELECT parse_path(p), parse_dirname(p), parse_dirpath(p), parse_filename(p, true),
        parse_filename(p, 'backslash')
        FROM unnest(['/a/b.c.d', 'a', '', '/', 'a/', 'a\b/c', '//a//b']) t(p)""",
    "SELECT path_join('a//b', '../c'), path_join('/a', '../..'), path_join('a/', 'b/'), path_join('')",
    "SELECT struct_insert({a: 1}, b := 2), struct_update({a: 1, b: 2}, A := 'x', c := 3)",
    "SELECT generate_subscripts([4, 5], 1), regexp_split_to_table('a b c', ' ')",
    "SELECT alias(COLUMNS(*)), alias(a + 1), current_user, version() FROM (SELECT 1 AS a, 2 AS b)",
    "SELECT overlay('hello' PLACING 'XX' FROM 2 FOR 1), uuid_extract_version(uuidv7())",
    "SELECT mad(i * i), entropy(i % 3), geomean(i + 1), weighted_avg(i, i % 3) FROM range(10) r(i)",
    "SELECT decimal_average(x) FROM (VALUES (1, 0.2), (1, 0.3), (2, -0.3), (2, -0.4)) t(k, x) GROUP BY k",
    """SELECT list_median(l), list_median(l::VARCHAR[]), list_mad(l), list_entropy(l), list_sem(l)
        FROM (VALUES ([1, 5, 2, NULL, 9]), ([]), (NULL), ([3])) t(l)""",
    "SELECT '101'::BIT, (-2)::TINYINT::BIT, '11111110'::BIT::TINYINT, 'x1F'::BIT, TRY_CAST('2' AS BIT)",
    "SELECT bitstring('01', 5), get_bit('01'::BIT, 1), set_bit('00'::BIT, 0, 1), bit_position('1', '01')",
    """SELECT t, t::VARCHAR, t::TIME, rank() OVER (ORDER BY t) FROM unnest(['10:00:00+02', '09:00:00.5+01',
        '08:00:00', '23:00:00-05:30', '2020-01-01 11:30:00-02', NULL]) u(s), (SELECT s::TIMETZ AS t)""",
    """SELECT list_grade_up(l), array_grade_up(l, 'DESC', 'NULLS FIRST'), list_mode(l)
        FROM (VALUES (['b', NULL, 'a', NULL, 'b']), ([]), (NULL), ([NULL]), (['x', 'y', 'y'])) t(l)""",
    "SELECT approx_top_k(nullif(least(i % 10, 3), 0) * (i < 35)::INT, 2) FROM range(40) r(i)",
    "SELECT list_negative_inner_product([1.0, 2], [3.0, 4]), array_to_string_comma_default([1, 2])",
    "SELECT {o: {a: 1, b: 2}} AS c UNION ALL SELECT {o: {b: 'x', c: 'y'}}",
]


@pytest.mark.parametrize("sql", [*QUICK, *(pytest.param(sql, marks=slow) for sql in OTHERS)])
def test_as_duckdb(both, sql):
    both.check(sql)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT round(1.5, precison := 1)", 'Did you mean "precision"'),
        ("SELECT round(1.5, x := 1)", "given twice"),
        ("SELECT round(precision := 1)", 'needs its argument "x"'),
        ("SELECT round(precision := 1, 1.5)", "cannot follow"),
        ("SELECT path_join('a', '/b')", "cannot join"),
        ("SELECT 1::UNION(a INT, b INT)", "several members"),
        ("SELECT to_json(union_value(a := 1))", "to_json of UNION"),
        ("SELECT '1'::BIT & '1'::BIT", "of BIT is not supported"),
        ("SELECT [union_value(a := 1)]::VARCHAR", "is not supported"),
    ],
)
def test_errors(db, sql, message):
    with pytest.raises(oncedb.Error, match=message):
        db.sql(sql).fetchall()


@slow
def test_a_union_whose_member_is_null_compares_as_null(both):
    both.execute("""CREATE TABLE t (i INT, u UNION(n INTEGER, s VARCHAR));
        INSERT INTO t VALUES (1, 1), (2, 'a'), (3, NULL), (4, NULL::INT), (5, NULL::VARCHAR), (6, 2)""")
    tests = ", ".join(f"x.u {each} y.u" for each in ("=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM"))
    assert (1, 4, *[None] * 6, True) in both.check(f"SELECT x.i, y.i, {tests} FROM t x, t y")
    both.check("SELECT x.i, y.i FROM t x JOIN t y USING (u)")
    both.check("SELECT i, u IN (1, 2), u NOT IN (1, 'a') FROM t")


@slow
def test_a_comprehension_takes_any_expression(both):
    both.check(
        "SELECT [x > 1 AND x <> 3 FOR x IN [1, 2, 3] IF x > 0], [[NOT y FOR y IN x] FOR x IN [[true]]]"
    )


@slow
def test_a_time_with_an_offset_is_a_parameter(both):
    time = dt.time(1, 2, 3, 4, dt.timezone(dt.timedelta(hours=5, minutes=30)))
    assert both.check("SELECT ?, ?::VARCHAR", [time, time]) == [(time, "01:02:03.000004+05:30")]
    both.db.sql("CREATE TABLE t (z TIMETZ)")
    both.db.executemany("INSERT INTO t VALUES (?)", [[time]] * 100)
    assert both.db.sql("SELECT DISTINCT z::VARCHAR FROM t").fetchall() == [("01:02:03.000004+05:30",)]


@slow
def test_unions_are_stored_compared_and_cast(both, tmp_path):
    statements = """CREATE TABLE t (i INT, u UNION(n INTEGER, s VARCHAR));
        INSERT INTO t VALUES (1, 7), (2, 'two'), (3, union_value(s := 'x')), (4, NULL), (5, 7::TINYINT)"""
    both.execute(statements)
    both.check("SELECT i, u, u.s, union_extract(u, 'n'), union_tag(u), u::VARCHAR, u = 7 FROM t")
    both.check("SELECT u, count(*), rank() OVER (ORDER BY u) FROM t GROUP BY u")
    both.check("SELECT i, u::UNION(d DATE, s VARCHAR, n BIGINT) FROM t")
    with oncedb.connect(tmp_path) as db:
        db.sql(statements)
    with oncedb.connect(tmp_path) as db:
        assert db.sql("SELECT u FROM t").types == ["UNION(n INTEGER, s VARCHAR)"]
        assert db.sql("SELECT u FROM t").df()["u"].tolist() == [7, "two", "x", None, 7]
