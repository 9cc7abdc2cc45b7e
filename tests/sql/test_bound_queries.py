from pathlib import Path

import duckdb
import pytest
from binder_harness import DuckNames, verify

from oncedb.datatypes import types
from oncedb.errors import UnsupportedError
from oncedb.plan import nodes
from oncedb.plan.expressions import Literal, Parameter, walk
from oncedb.plan.nodes import JoinKind
from oncedb.plan.traversal import expressions
from oncedb.plan.traversal import nodes as all_nodes
from oncedb.sql import bind, parse
from oracle import shared

HERE = Path(__file__).parent
QUERIES = [q for q in (HERE / "queries.sql").read_text().splitlines() if q and not q.startswith("--")]


def find(statement, kind):
    return [node for node in all_nodes(statement.query.plan) if isinstance(node, kind)]


def leaves(statement, kind):
    exprs = (expr for node in all_nodes(statement.query.plan) for expr in expressions(node))
    return [part for expr in exprs for part in walk(expr) if isinstance(part, kind)]


@pytest.mark.parametrize("sql", QUERIES)
def test_query_means_what_it_means_in_duckdb(names, sql):
    names.check(sql)


def test_subquery_that_reads_both_sides_of_a_left_join(names):
    with_subquery = "FROM u LEFT JOIN v ON EXISTS (FROM t WHERE t.a = u.a AND b = v.c)"
    with_join = "SELECT u.*, w.c, e FROM u LEFT JOIN (FROM v JOIN t ON b = c) w ON w.a = u.a"
    rows = names.run(names.bind(with_subquery).query)
    assert sorted(rows, key=repr) == sorted(names.duck.sql(with_join).fetchall(), key=repr)


def test_readings_of_a_cte_share_one_input(names):
    first, second = find(names.bind("WITH x AS (FROM u) FROM x p, x q"), nodes.Shared)
    assert first.input is second.input


def test_plain_conjuncts_go_below_a_subquery_unless_it_may_guard_them(names):
    statement = names.bind("FROM t WHERE EXISTS (FROM v) AND s::INT > 0 AND b > 1")
    [join] = find(statement, nodes.Join)
    assert join.kind is JoinKind.MARK
    assert [conjunct.args[0].label for conjunct in join.left.conjuncts] == ["b"]


def test_long_lists_stay_flat(names):
    [where] = find(names.bind("FROM u WHERE " + " OR ".join(f"c = {k}" for k in range(1100))), nodes.Filter)
    assert len(where.conjuncts[0].args) == 1100
    [union] = find(names.bind(" UNION ALL ".join(f"SELECT {k}" for k in range(1100))), nodes.UnionAll)
    assert len(union.inputs) == 1100
    values = names.bind("VALUES " + ", ".join(f"({k}, 'v', -0.5)" for k in range(2000))).query.plan
    assert len(values.rows) == 2000 and values.rows[-1] == (1999, "v", -5)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT " + "(" * 2000 + "1" + ")" * 2000,
        "SELECT 1" + " + a" * 2000 + " FROM t",
        "FROM (" * 2000 + "FROM t" + ")" * 2000,
    ],
    ids=["parentheses", "operators", "subqueries"],
)
def test_deep_nesting_is_an_error(names, sql):
    with pytest.raises(UnsupportedError, match="nested too deeply"):
        names.bind(sql)


def test_parameters_are_numbered_in_order_of_appearance():
    assert parse("SELECT ?, ?::INT FROM t LIMIT ?")[0].parameters == (0, 1, 2)
    assert parse("SELECT $2, $1, $2, ?, '?'")[0].parameters == (1, 0, 2)
    assert parse("SELECT $low, $high, $low")[0].parameters == ("low", "high")


def test_parameters_stay_parameters_unless_their_value_is_needed(names):
    statement = names.bind("FROM range(?), t WHERE a = ? AND b = ? LIMIT ?", 3, 7, None, 2)
    assert statement.assumed_parameters == {0, 3}
    assert leaves(statement, Parameter) == [Parameter(1, types.INTEGER)]
    assert [literal.value for literal in leaves(statement, Literal)] == [None]
    assert statement.query.plan.count == 2 and find(statement, nodes.Series)[0].count == 3
    assert names.bind("SELECT $2, $1", 1, 2).query.names == ("$2", "$1")


def test_a_parsed_statement_binds_again_with_other_types(names):
    [parsed] = parse("SELECT a + ? FROM t")
    for type in (types.BIGINT, types.DOUBLE):
        assert bind(parsed, names, [Literal(1, type)]).query.outputs[0].type == type


def test_files_and_table_functions_get_python_values(names):
    names.calls.clear()
    names.bind("SELECT trips.a FROM 'data/trips.csv.gz'")
    names.bind("FROM READ_CSV(['a', ?], Header = true, sep := ';', skip => 1 + 1, types = {'a': 'INT'})", "b")
    assert names.calls == [
        ("read_file", ["data/trips.csv.gz"], {}),
        ("read_csv", [["a", "b"]], {"header": True, "sep": ";", "skip": 2, "types": {"a": "INT"}}),
    ]


def test_tpch_queries_have_duckdbs_names_and_types():
    folder = shared("corpora/tpch")
    with duckdb.connect() as duck:
        names = DuckNames(duck.execute((HERE / "tpch_schema.sql").read_text()))
        paths = sorted(folder.glob("q*.sql"))
        assert len(paths) == 22
        for path in paths:
            query = names.bind(path.read_text()).query
            verify(query.plan, frozenset(), set(), set())
            names.check_header(path.read_text(), query)
