"""The joins that go by order: ASOF, POSITIONAL and NEAREST.

For ASOF, the rows of both sides are sorted together by key and time. A left row's match is then the last
right row before it, which a window finds. So the work is that of one sort, whatever the keys and their types.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field

from oncedb import functions
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BIGINT, BOOLEAN
from oncedb.errors import BindError, UnsupportedError
from oncedb.plan.expressions import (
    FALSE,
    TRUE,
    Call,
    Column,
    Expr,
    Frame,
    FrameUnit,
    Literal,
    SortKey,
    all_of,
    any_of,
    is_equality,
    is_null_safe,
    operands,
)
from oncedb.plan.nodes import Filter, Join, JoinKind, Plan, Sort
from oncedb.plan.patterns import MIRRORED
from oncedb.sql.building import project, union_all
from oncedb.sql.context import Subqueries, Windows
from oncedb.sql.expressions.windows import numbered, windowed
from oncedb.sql.scope import Scope

_INEQUALITIES = "<", "<=", ">", ">="


def positional_join(left: Plan, right: Plan) -> Plan:
    """The shorter side is padded with NULL."""
    (left, ours), (right, theirs) = numbered(left), numbered(right)
    joined = Join(JoinKind.FULL, left, right, (functions.call("=", [ours, theirs]),))
    return Sort(joined, (SortKey(functions.call("coalesce", [ours, theirs])),))


def nearest_join(left: Plan, right: Plan, key: SortKey, count: int, keeps_left: bool) -> Plan:
    """For each left row, the right rows that come first by a key that is not NULL. It ranks every pair."""
    left, row = numbered(left)
    kind = JoinKind.LEFT if keeps_left else JoinKind.INNER
    plan, rank = numbered(Join(kind, left, right, (functions.call("is_not_null", [key.expr]),)), [row], [key])
    return Filter(plan, (functions.call("<=", [rank, Literal(count, BIGINT)]),))


@dataclass
class _Side:
    """What the condition asks of one side."""

    plan: Plan
    columns: Sequence[Column]
    keys: list[Expr] = field(default_factory=list)
    times: list[Expr] = field(default_factory=list)
    tests: list[Expr] = field(default_factory=list)  # a row that fails one has no match

    @staticmethod
    def of(scope: Scope) -> _Side:
        return _Side(scope.plan, list(dict.fromkeys(b.column for b in (*scope.star, *scope.qualified))))


def asof_join(
    left: Scope, right: Scope, conjuncts: Sequence[Expr], kind: JoinKind, keeps_right: bool
) -> tuple[Plan, Mapping[Column, Column]]:
    """The plan, and its column for each of the two sides'. A RIGHT join is INNER with `keeps_right`."""
    ours, theirs = _Side.of(left), _Side.of(right)
    operator = _share_out(conjuncts, ours, theirs)
    columns = [*ours.columns, *theirs.columns]

    def branch(side: _Side, is_right: Literal) -> list[Expr]:
        padded = [c if c in side.plan.columns else Literal(None, c.type) for c in columns]
        may_match = functions.call("coalesce", [all_of(side.tests), FALSE])
        return [*padded, is_right, *side.times, may_match, *side.keys]

    names = [
        *(column.label for column in columns),
        "is_right",
        "time",
        "may_match",
        *("key" for _ in ours.keys),
    ]
    both = union_all([project(s.plan, branch(s, flag), names) for s, flag in ((ours, FALSE), (theirs, TRUE))])
    values = dict[Column, Expr](zip(columns, both.outputs, strict=False))
    is_right, time, may_match, *keys = both.outputs[len(columns) :]
    is_left = functions.call("not", [is_right])

    # Of equal times, a right row comes first if it may match.
    order = SortKey(time, descending=operator[0] == "<"), SortKey(is_right, descending=operator[-1] == "=")
    windows = Windows()

    def over(name: str, value: Expr, ignore_nulls: bool) -> Expr:
        return functions.window(
            name,
            [value],
            lambda call: windows.define((may_match, *keys), order, call),
            window_order=order,
            frame=Frame(FrameUnit.ROWS),
            ignore_nulls=ignore_nulls,
        )

    def when(condition: Expr, value: Expr) -> Expr:
        return Call("case", (condition, value, Literal(None, value.type)), value.type)

    def of_last_right(value: Expr) -> Expr:
        return over("last_value", when(is_right, value), ignore_nulls=True)

    def holds(test: Expr) -> Expr:
        return functions.call("coalesce", [test, FALSE])

    for column in theirs.columns:
        own = values[column]
        is_there = all_of(
            [any_of([may_match, is_right]), of_last_right(functions.call("is_not_null", [own]))]
        )
        values[column] = when(is_there, over("last_value", own, ignore_nulls=True))
    has_match = all_of([may_match, holds(of_last_right(TRUE))])
    tests = {JoinKind.INNER: has_match, JoinKind.SEMI: has_match, JoinKind.ANTI: _not(has_match)}
    kept = all_of([is_left, *([tests[kind]] if kind in tests else [])])
    if keeps_right:
        is_taken = all_of([may_match, holds(over("lead", is_left, ignore_nulls=False))])
        kept = any_of([kept, all_of([is_right, _not(is_taken)])])
    plan = Filter(windowed(both.plan, windows, Subqueries(), lambda expr: expr), operands("and", kept))
    joined = project(plan, list(values.values()), [column.label for column in values])
    return joined.plan, dict(zip(values, joined.outputs, strict=True))


def _not(test: Expr) -> Expr:
    return Call("not", (test,), BOOLEAN)


def _share_out(conjuncts: Sequence[Expr], left: _Side, right: _Side) -> str:
    """Gives each side its part of the condition. Returns how the left's time compares with the right's."""
    operator = ""
    for conjunct in conjuncts:
        reading = [side for side in (left, right) if conjunct.columns & side.plan.columns]
        if len(reading) < 2:
            (reading[0] if reading else left).tests.append(conjunct)
            continue
        name, args = (conjunct.name, conjunct.args) if isinstance(conjunct, Call) else ("", ())
        if is_equality(conjunct) or name in _INEQUALITIES:
            if args[0].columns & right.plan.columns:
                name, args = MIRRORED.get(name, name), args[::-1]
            if not args[0].columns & right.plan.columns and not args[1].columns & left.plan.columns:
                for side, value in zip((left, right), args, strict=True):
                    (side.times if name in _INEQUALITIES else side.keys).append(value)
                    if not (is_equality(conjunct) and is_null_safe(conjunct)):
                        side.tests.append(functions.call("is_not_null", [value]))
                operator = name if name in _INEQUALITIES else operator
                continue
        raise UnsupportedError(
            "a condition that reads both sides of an ASOF JOIN, other than a comparison, is not supported"
        )
    if len(left.times) != 1:
        raise BindError(f"an ASOF JOIN needs one inequality between its sides, but has {len(left.times)}")
    return operator
