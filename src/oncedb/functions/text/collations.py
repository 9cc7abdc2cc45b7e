"""Collations, which exist only while a statement is bound: its plan compares folded texts by their bytes.

A collation belongs to an expression, and passes to whatever text is computed from that.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import field, replace

from oncedb.data_classes import dataclass
from oncedb.datatypes.types import VARCHAR, Kind
from oncedb.errors import BindError, UnsupportedError
from oncedb.functions.registry import generated
from oncedb.plan.expressions import Call, Column, Expr, Literal
from oncedb.plan.nodes import Aggregate, Compute, Plan, Recursive, Shared, UnionAll, Unnest, Window
from oncedb.plan.traversal import inputs

BINARY = "binary"
FOLDS = {
    "nfc": "nfc_normalize",
    "noaccent": "strip_accents",
    "nocase": "lower",
}  # in the order that they apply
# The functions that compare their arguments. Those of the second kind also give one of them back.
_COMPARING = """= <> < <= > >= in is_not_distinct like ilike not_like_escape not_ilike_escape glob contains
    position starts_with hash list_contains list_position list_has_all list_has_any"""
_CHOOSING = "greatest least list_sort list_distinct list_unique list_intersect list_mode list_grade_up"
COMPARING, CHOOSING = frozenset(_COMPARING.split()), frozenset(_CHOOSING.split())


@dataclass
class _Collated:
    default: str
    known: dict[Expr, str] = field(default_factory=dict)
    plans: set[Plan] = field(default_factory=set)  # whose columns are among those


_COLLATED = ContextVar[_Collated | None]("collated", default=None)


@contextmanager
def collating(default: str | None) -> Iterator[None]:
    """For binding a statement, or a part by another default; with None, for work that is not binding."""
    outer = _COLLATED.get() or _Collated("")
    token = _COLLATED.set(None if default is None else replace(outer, default=default))
    try:
        yield
    finally:
        _COLLATED.reset(token)


def collation_named(name: str) -> str:
    """The usual spelling of one such as `NOCASE.NOACCENT`."""
    parts = name.lower().split(".")
    if parts in ([BINARY], ["c"], ["posix"], [""]):
        return BINARY
    for part in parts:
        if part not in FOLDS:
            hint = "There are NOCASE, NOACCENT and NFC, which a dot combines."
            raise UnsupportedError(f'the collation "{part}" is not supported', hint=hint)
    return ".".join(part for part in FOLDS if part in parts)


generated("collate", "VARCHAR, VARCHAR -> VARCHAR")(lambda code, call, text, name: text)


def collated(text: Expr, collation: str) -> Expr:
    """The same value, as an expression of its own."""
    marked = Call("collate", (text, Literal(collation, VARCHAR)), VARCHAR)
    declare_collation(marked, collation)
    return marked


def declare_collation(expr: Expr, collation: str) -> None:
    if collation and (state := _COLLATED.get()):
        state.known[expr] = collation


def declare_collations(columns: Sequence[Column], by_position: Iterable[tuple[int, str]]) -> None:
    """Those that a table's definition gives."""
    for position, collation in by_position:
        declare_collation(columns[position], collation)


def own_collation(exprs: Iterable[Expr]) -> str:
    """The one that any of them has been given, or else an empty text."""
    if not (state := _COLLATED.get()) or not state.known:
        return ""
    found, pending = set[str](), list(exprs)
    while pending:
        if (expr := pending.pop()) in state.known:
            found.add(state.known[expr])
        elif isinstance(expr, Call) and expr.type.includes(Kind.VARCHAR):
            pending += expr.args
    if len(found) > 1:
        raise BindError(
            f"cannot combine the collations {' and '.join(sorted(found))}", hint="Choose with COLLATE."
        )
    return "".join(found)


def folding(exprs: Sequence[Expr]) -> str:
    """The collation by which they compare, or an empty text if that is by their bytes."""
    if not (state := _COLLATED.get()) or not (state.known or state.default):
        return ""
    texts = [expr for expr in exprs if expr.type.includes(Kind.VARCHAR)]
    collation = own_collation(texts) or (state.default if texts else "")
    return "" if collation == BINARY else collation


def folded(expr: Expr, collation: str) -> Expr:
    """A text whose bytes compare as `expr` does under the collation."""
    if not collation or not expr.type.includes(Kind.VARCHAR):
        return expr
    if expr.type != VARCHAR:
        raise UnsupportedError(f"comparing the texts within {expr.type} by a collation is not supported")
    for part in collation.split("."):
        expr = Call(FOLDS[part], (expr,), VARCHAR)
    return collated(expr, BINARY)


def pass_on(column: Column, source: Iterable[Expr]) -> Column:
    if column.type.includes(Kind.VARCHAR):
        declare_collation(column, own_collation(source))
    return column


def carry_through(plan: Plan) -> None:
    """Gives each of the plan's columns the collation of what it is computed from."""
    if not (state := _COLLATED.get()) or not state.known or plan in state.plans:
        return
    state.plans.add(plan)
    for below in inputs(plan):
        carry_through(below)
    for column, source in _sources(plan):
        pass_on(column, source)


def _sources(plan: Plan) -> Iterator[tuple[Column, Sequence[Expr]]]:
    match plan:
        case Compute(definitions=pairs) | Shared(outputs=pairs) | Unnest(lists=pairs):
            yield from ((column, [expr]) for column, expr in pairs)
        case UnionAll() | Recursive():
            yield from (
                (column, [first]) for column, first in zip(plan.outputs, plan.sources[0], strict=True)
            )
        case Aggregate():
            yield from ((column, [expr]) for column, expr in plan.keys)
            yield from ((column, values_of(call.name, call.args)) for column, call in plan.aggregates)
        case Window():
            yield from ((column, values_of(call.name, call.args)) for column, call in plan.calls)


def values_of(name: str, args: Sequence[Expr]) -> Sequence[Expr]:
    """The argument whose values an aggregate or a window function gives back, if any."""
    return () if name == "string_agg" else args[1:2] if name in ("arg_min", "arg_max") else args[:1]
