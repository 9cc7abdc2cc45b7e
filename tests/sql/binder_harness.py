"""Checks the binder by itself: a bound plan is written back as plain SQL, and DuckDB runs that.

So these tests see plans as bound, dependent joins included, whatever the optimizer would make of them.
"""

from collections import Counter

from oncedb.columns import datum
from oncedb.columns.arrow import sql_type
from oncedb.columns.tables import Field, Table, TableRef
from oncedb.datatypes import types
from oncedb.errors import CatalogError
from oncedb.plan import nodes
from oncedb.plan.expressions import Column, Literal, Parameter, columns_of
from oncedb.plan.literals import literal
from oncedb.plan.nodes import JoinKind
from oncedb.plan.traversal import expressions, inputs
from oncedb.sql import bind, parse
from plain_names import PlainNames

INFIX = {name: name for name in ("+", "-", "*", "/", "//", "%", "||", "=", "<>", "<", "<=", ">", ">=")}
INFIX |= {"and": "AND", "or": "OR", "is_not_distinct": "IS NOT DISTINCT FROM"}
FORMS = {"not": "NOT {}", "negate": "-{}", "is_null": "{} IS NULL", "is_not_null": "{} IS NOT NULL"}
FORMS |= {"mean_of": "{} / {}", "position": "strpos({}, {})"}


class DuckNames(PlainNames):
    """The tables of a DuckDB connection, as the binder's `Names`."""

    def __init__(self, duck):
        self.duck = duck
        self.calls = []
        self.tables = {}
        for (name,) in duck.execute("SHOW TABLES").fetchall():
            table = self.tables[name] = Table()
            schema = duck.sql(f'FROM "{name}" LIMIT 0').to_arrow_table().schema
            table.fields = tuple(Field(field.name, sql_type(field.type)) for field in schema)

    def table_names(self):
        return list(self.tables)

    def variable(self, name):
        return None

    def table(self, ref):
        return self.tables[ref.name]

    def function(self, name, args, options):
        if not name.startswith("read_"):
            raise CatalogError(f"no table function {name}")
        self.calls.append((name, args, options))
        return TableRef(name, next(iter(self.tables)))

    def evaluate(self, expr):
        return literal(self.duck.execute(f"SELECT {write_expr(expr)}").fetchone()[0]).value

    def bind(self, sql, *parameters):
        [parsed] = parse(sql)
        return bind(parsed, self, [literal(value) for value in parameters])

    def run(self, query):
        verify(query.plan, frozenset(), set(), set())
        assert len(set(query.outputs)) == len(query.outputs) and set(query.outputs) <= query.plan.columns
        outputs = ", ".join(map(write_expr, query.outputs))
        return self.duck.execute(f"SELECT {outputs} FROM ({self.write(query.plan)})").fetchall()

    def check_header(self, sql, query):
        expected = self.duck.sql(sql)
        assert list(query.names) == expected.columns
        assert [str(c.type) for c in query.outputs] == [str(type).strip('"') for type in expected.types]

    def check(self, sql):
        """The names, types and rows are DuckDB's; and so is the order, if the query ends in a Sort."""
        query = self.bind(sql).query
        self.check_header(sql, query)
        top = query.plan.input if isinstance(query.plan, nodes.Limit) else query.plan
        compared = list if isinstance(top, nodes.Sort) else Counter
        assert compared(self.run(query)) == compared(self.duck.execute(sql).fetchall())

    def write(self, plan):
        below = [f"({self.write(child)})" for child in inputs(plan)]
        match plan:
            case nodes.Scan():
                fields = self.table(plan.table).fields
                items = (f'"{fields[slot].name}" AS c{column.id}' for column, slot in plan.slots)
                return f'SELECT {", ".join(items)} FROM "{plan.table.name}"'
            case nodes.Values():
                rows = (
                    ((c, Literal(v, c.type)) for c, v in zip(plan.outputs, r, strict=True)) for r in plan.rows
                )
                return " UNION ALL ".join(f"SELECT {define(row)}" for row in rows)
            case nodes.Series():
                return (
                    f"SELECT {plan.start} + {plan.step} * range AS c{plan.output.id} FROM range({plan.count})"
                )
            case nodes.Filter():
                return f"FROM {below[0]} WHERE {conjunction(plan.conjuncts)}"
            case nodes.Compute():
                return f"SELECT *, {define(plan.definitions)} FROM {below[0]}"
            case nodes.Join():
                return write_join(plan, *below)
            case nodes.Aggregate():
                calls = "".join(f", {write_aggregate(call)} AS c{c.id}" for c, call in plan.aggregates)
                keys = ", ".join(f"c{column.id}" for column, _ in plan.keys) or "()"
                return f"SELECT {define(plan.keys)}{calls} FROM {below[0]} GROUP BY {keys}"
            case nodes.Sort():
                keys = (
                    write_expr(k.expr) + " DESC" * k.descending + " NULLS FIRST" * k.nulls_first
                    for k in plan.keys
                )
                return f"FROM {below[0]} ORDER BY {', '.join(keys)}"
            case nodes.Limit():
                count = "ALL" if plan.count is None else plan.count
                return f"FROM {below[0]} LIMIT {count} OFFSET {plan.offset}"
            case nodes.UnionAll():
                pairs = (zip(plan.outputs, source, strict=True) for source in plan.sources)
                return " UNION ALL ".join(
                    f"SELECT {define(p)} FROM {b}" for p, b in zip(pairs, below, strict=True)
                )
            case nodes.Shared():
                return f"SELECT {define(plan.outputs)} FROM {below[0]}"


def write_join(join, left, right):
    condition = conjunction(join.conjuncts)
    matches = f"FROM {right} WHERE {condition}"
    match join.kind:
        case JoinKind.SINGLE:
            items = (f"(SELECT c{c.id} {matches}) AS c{c.id}" for c in join.right.columns)
            return f"SELECT *, {', '.join(items)} FROM {left}"
        case JoinKind.MARK:
            mark = (
                f"true IN (SELECT {write_expr(join.test)} {matches})" if join.test else f"EXISTS ({matches})"
            )
            return f"SELECT *, {mark} AS c{join.mark.id} FROM {left}"
        case JoinKind.SEMI | JoinKind.ANTI:
            return f"FROM {left} WHERE {'NOT' * (join.kind is JoinKind.ANTI)} EXISTS ({matches})"
        case JoinKind.FULL:
            return f"FROM {left} FULL JOIN {right} ON {condition}"
    return f"FROM {left} {join.kind.name} JOIN LATERAL ({matches}) ON true"


def define(pairs):
    return ", ".join(f"{write_expr(expr)} AS c{column.id}" for column, expr in pairs) or "1 AS nothing"


def conjunction(conjuncts):
    return " AND ".join(map(write_expr, conjuncts)) or "true"


def write_aggregate(call):
    text = f"{call.name}({'DISTINCT ' * call.distinct}{', '.join(map(write_expr, call.args))})"
    return f"{text} FILTER ({write_expr(call.filter)})" if call.filter else text


def write_expr(expr):
    assert not isinstance(expr, Parameter)
    if isinstance(expr, Column):
        return f"c{expr.id}"
    if isinstance(expr, Literal):
        text = (
            "NULL" if expr.value is None else "'" + datum.show(expr.value, expr.type).replace("'", "''") + "'"
        )
        return "NULL" if expr.type == types.NULL else f"CAST({text} AS {expr.type})"
    args = [write_expr(arg) for arg in expr.args]
    if expr.name in ("cast", "try_cast"):
        return f"{expr.name}({args[0]} AS {expr.type})"
    if expr.name in INFIX:
        text = f" {INFIX[expr.name]} ".join(args)
    elif expr.name in FORMS:
        text = FORMS[expr.name].format(*args)
    elif expr.name in ("like", "ilike"):
        text = f"{args[0]} {expr.name} {' ESCAPE '.join(args[1:])}"
    elif expr.name == "in":
        text = f"{args[0]} IN ({', '.join(args[1:])})"
    elif expr.name == "case":
        branches = (f"WHEN {a} THEN {b}" for a, b in zip(args[:-1:2], args[1::2], strict=True))
        text = f"CASE {' '.join(branches)} ELSE {args[-1]} END"
    else:
        text = f"{expr.name}({', '.join(args)})"
    return f"({text})" if expr.type == types.NULL else f"CAST({text} AS {expr.type})"


def verify(plan, outer, defined, seen):
    """Each column is defined once, and read only where it is in reach. Only Shared nodes share an input."""
    assert plan not in seen
    seen.add(plan)
    reach = frozenset()
    for child in inputs(plan):
        if not isinstance(plan, nodes.Shared):
            verify(child, outer | reach if isinstance(plan, nodes.Join) else outer, defined, seen)
        elif child not in seen:
            verify(child, frozenset(), defined, seen)
        reach |= child.columns
    assert columns_of(expressions(plan)) <= reach | outer
    assert not (plan.columns - reach) & defined
    defined |= plan.columns - reach
