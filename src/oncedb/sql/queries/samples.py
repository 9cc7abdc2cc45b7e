"""SAMPLE: each row draws a number from 0 to 1, and those with the lowest are kept."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from oncedb import functions
from oncedb.datatypes.types import BIGINT, DOUBLE
from oncedb.errors import BindError
from oncedb.plan.expressions import Expr, Literal, SortKey, WindowCall, new_column
from oncedb.plan.nodes import Compute, Filter, Limit, Plan, Sort, Window
from oncedb.sql.context import Environment
from oncedb.sql.expressions.scalars import bind_constant
from oncedb.sql.expressions.windows import numbered
from oncedb.sql.scope import Scope
from oncedb.sql.syntax import span_of


def sampled(scope: Scope, owner: exp.Expr, environment: Environment) -> Scope:
    """`owner` is a table or a SELECT, which may have no sample."""
    if not (node := owner.args.get("sample")):
        return scope
    percent = node.args["percent"]
    amount = bind_constant(node.this, "SAMPLE", environment, DOUBLE if percent else BIGINT).value
    if not isinstance(amount, int | float) or not 0 <= amount <= (100 if percent else amount):
        problem = "must be from 0 to 100 %" if percent else "must be a number of rows from 0 up"
        raise BindError(f"the size of a SAMPLE {problem}", span=span_of(node))
    plan, value = _drawn(scope.plan, node.args["seed"], environment)
    draw = new_column("draw", DOUBLE)
    plan, share = Compute(plan, ((draw, value),)), Literal(amount / 100, DOUBLE)
    if not percent:
        return replace(scope, plan=Limit(Sort(plan, (SortKey(draw),)), int(amount)))
    if node.args["method"] != "reservoir":
        return replace(scope, plan=Filter(plan, (functions.call("<", [draw, share]),)))
    total = new_column("count", BIGINT)
    plan = Window(plan, (), (), ((total, WindowCall("count", (), BIGINT)),))
    plan, rank = numbered(plan, (), [SortKey(draw)])
    wanted = functions.call("round", [functions.call("*", [total, share])])
    return replace(scope, plan=Filter(plan, (functions.call("<=", [rank, wanted]),)))


def _drawn(plan: Plan, seed: exp.Expr | None, environment: Environment) -> tuple[Plan, Expr]:
    """With a seed, the number follows from the row's position."""
    if seed is None:
        return plan, functions.call("random", [])
    plan, number = numbered(plan)
    mixed = functions.call("hash", [number, bind_constant(seed, "SAMPLE", environment, BIGINT)])
    bits = functions.call(">>", [functions.call("hash", [mixed]), Literal(11, mixed.type)])
    return plan, functions.call("/", [functions.cast(bits, DOUBLE), Literal(2.0**53, DOUBLE)])
