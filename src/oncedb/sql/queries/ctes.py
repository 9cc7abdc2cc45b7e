"""WITH clauses, recursive ones too."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from sqlglot import exp

from oncedb import functions
from oncedb.errors import BindError, Error, ParseError
from oncedb.functions.text.collations import folding, pass_on
from oncedb.loading import deferred
from oncedb.plan.expressions import Column, fresh, new_column
from oncedb.plan.nodes import PreviousRound, Query, Recursive, new_recursion_id
from oncedb.plan.traversal import nodes
from oncedb.sql.building import SharedPlan, project
from oncedb.sql.context import Cte, Environment
from oncedb.sql.syntax import identifier, is_query, only, span_of, unsupported

if TYPE_CHECKING:
    from oncedb.sql.queries import keyed_recursion
else:
    keyed_recursion = deferred("oncedb.sql.queries.keyed_recursion")

RECURRING = "recurring"


def recurring_key(name: str) -> str:
    """Among an environment's CTEs, that of `recurring.name`. No name in lower case is the same."""
    return f"{RECURRING.upper()}.{name.lower()}"


def with_ctes(node: exp.Expr, environment: Environment) -> Environment:
    """`environment` with the CTEs of `node`, each of which sees those before it."""
    if not (with_ := node.args.get("with_")):
        return environment
    only(with_, "expressions", "recursive")
    seen = set()
    for cte in with_.expressions:
        only(cte, "this", "alias", "materialized", "key_expressions")  # it is evaluated at most once anyway
        if not is_query(cte.this):  # at once: it would take effect even if nothing read it
            raise unsupported(cte.this, f"{cte.this.key.upper()} inside WITH")
        key = cte.alias.lower()
        if key in seen:
            raise BindError(f'two CTEs are named "{cte.alias}"', span=span_of(cte.args["alias"]))
        seen.add(key)
        environment = _with(environment, key, _bind_cte(cte, bool(with_.args.get("recursive")), environment))
    return environment


def _with(environment: Environment, key: str, cte: Cte | Error) -> Environment:
    return replace(environment, ctes={**environment.ctes, key: cte})


def _bind_cte(node: exp.CTE, may_recur: bool, environment: Environment) -> Cte | Error:
    try:
        query = _bind_recursive(node, environment) if may_recur else None
        if not query and node.args.get("key_expressions"):
            raise unsupported(node.args["alias"], "USING KEY in a CTE that does not read itself")
        query = query or environment.bind_query(node.this)
    except Error as error:
        return error
    return Cte(SharedPlan(query.plan, query.outputs, node.alias).read, query.outputs, _names(node, query))


def _names(node: exp.CTE, query: Query) -> tuple[str, ...]:
    given = [identifier(name) for name in node.args["alias"].columns][: len(query.names)]
    return (*given, *query.names[len(given) :])


def _position(key: exp.Expr, names: tuple[str, ...]) -> int:
    if key.name.lower() not in (known := [name.lower() for name in names]):
        raise BindError(f'column "{key.name}" in USING KEY does not exist', span=span_of(key))
    return known.index(key.name.lower())


def _bind_recursive(node: exp.CTE, environment: Environment) -> Query | None:
    """None unless the CTE is a UNION whose last branch reads it."""
    union, name = node.this, node.alias
    while isinstance(union, exp.Subquery) and union.is_wrapper:
        union = union.this
    if not isinstance(union, exp.Union):
        return None
    if not any(table.name.lower() == name.lower() for table in union.find_all(exp.Table)):
        return None
    id, inner = new_recursion_id(), with_ctes(union, environment)
    start = inner.bind_query(union.this)
    names = _names(node, start)

    def previous_round() -> tuple[PreviousRound, dict[Column, Column]]:
        copies = {column: pass_on(fresh(column), [column]) for column in start.outputs}
        return PreviousRound(id, tuple((copy, k) for k, copy in enumerate(copies.values())), name), copies

    last_round, history = Cte(previous_round, start.outputs, names), None
    keys = [_position(key, names) for key in node.args.get("key_expressions") or ()]
    if keys or any(table.db.lower() == RECURRING for table in union.expression.find_all(exp.Table)):
        history = keyed_recursion.History(id, replace(start, names=names), name, keys)
        last_round, inner = history.last_round(), _with(inner, recurring_key(name), history.so_far())
    step = _with(inner, name.lower(), last_round).bind_query(union.expression)
    if not any(isinstance(part, PreviousRound) and part.id == id for part in nodes(step.plan)):
        return None
    if any(map(union.args.get, ("order", "limit", "offset"))):
        raise ParseError(
            "a recursive CTE cannot have ORDER BY, LIMIT or OFFSET", span=span_of(node.args["alias"])
        )
    if union.args.get("by_name"):
        raise unsupported(node.args["alias"], "UNION BY NAME in a recursive CTE")
    if len(step.outputs) != len(start.outputs):
        counts = f"{len(start.outputs)} and {len(step.outputs)}"
        raise BindError(f"the two sides of UNION have {counts} columns", span=span_of(union.expression))
    exprs = [
        ours if ours.type == theirs.type else functions.cast(ours, theirs.type)
        for ours, theirs in zip(step.outputs, start.outputs, strict=True)
    ]
    step = project(step.plan, exprs, names)
    outputs = tuple(
        new_column(label, column.type) for label, column in zip(names, start.outputs, strict=True)
    )
    sources, distinct = (start.outputs, step.outputs), bool(union.args.get("distinct"))
    if (distinct or history) and any(folding([column]) for column in start.outputs):
        raise unsupported(node.args["alias"], "a recursive UNION of texts with a collation")
    if history:
        return history.recursion(step, distinct)
    return Query(Recursive(id, (start.plan, step.plan), sources, outputs, distinct, name), outputs, names)
