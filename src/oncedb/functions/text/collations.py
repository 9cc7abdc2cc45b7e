"""Collations, which exist only while a statement is bound: its plan compares folded texts by their bytes.

A collation belongs to an expression, and passes to whatever text is computed from that.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import field, replace
from typing import TypeVar

from oncedb.data_classes import dataclass
from oncedb.datatypes.types import VARCHAR, Kind, SqlType
from oncedb.errors import BindError, UnsupportedError
from oncedb.functions.registry import generated
from oncedb.plan.expressions import Call, Column, Expr, Literal
from oncedb.plan.nodes import Aggregate, Compute, Plan, Recursive, Shared, UnionAll, Unnest, Window
from oncedb.plan.traversal import inputs

E = TypeVar("E", bound=Expr)

BINARY = "binary"
_MIXED = "mixed"  # of a struct or a map whose texts differ in theirs, and of whatever is taken from it
FOLDS = {
    "nfc": "nfc_normalize",
    "noaccent": "strip_accents",
    "nocase": "lower",
}  # in the order that they apply
# The functions that compare their arguments. Those of the second kind also give one of them back.
_COMPARING = """= <> < <= > >= in is_not_distinct like ilike not_like_escape not_ilike_escape glob contains
    position starts_with hash list_contains list_position list_has_all list_has_any map_contains"""
_CHOOSING = "greatest least list_sort list_distinct list_unique list_intersect list_mode list_grade_up"
COMPARING, CHOOSING = frozenset(_COMPARING.split()), frozenset(_CHOOSING.split())
# A collation passes into a list or a struct only with a text that is put there whole, and likewise out.
_PACKING = "list_value", "array_value", "row", "struct_pack"
_PRINTING = "cast", "try_cast", "array_to_string", "list_string_agg"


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
            if _count_texts(expr.type) < 2:
                pending += _passing(expr)
            else:
                each = {own_collation([arg]) for arg in _passing(expr)}
                found |= {_MIXED} if len({it or state.default or BINARY for it in each}) > 1 else each
    found.discard("")
    if _MIXED in found:
        return _MIXED
    if len(found) > 1:
        raise BindError(
            f"cannot combine the collations {' and '.join(sorted(found))}", hint="Choose with COLLATE."
        )
    return "".join(found)


def _count_texts(type: SqlType) -> int:
    return (type.kind is Kind.VARCHAR) + sum(_count_texts(member) for _, member in type.members)


def _passing(call: Call) -> list[Expr]:
    """The arguments whose collations its result takes."""
    texts = [arg for arg in call.args if arg.type.includes(Kind.VARCHAR)]
    takes_nested = any(arg.type.is_nested for arg in texts)
    if takes_nested == call.type.is_nested:
        return texts
    if takes_nested:
        return [] if call.name in _PRINTING else texts[:1]
    return texts if call.name in _PACKING else []


def certain(collation: str) -> str:
    if collation == _MIXED:
        raise UnsupportedError(
            "a struct or a map whose texts have different collations is not supported here",
            hint="Take out the text, and give it one with COLLATE.",
        )
    return collation


def folding(exprs: Sequence[Expr]) -> str:
    """The collation by which they compare, or an empty text if that is by their bytes."""
    if not (state := _COLLATED.get()) or not (state.known or state.default):
        return ""
    texts = [expr for expr in exprs if expr.type.includes(Kind.VARCHAR)]
    collation = certain(own_collation(texts)) or (state.default if texts else "")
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


def pass_on(expr: E, source: Iterable[Expr]) -> E:
    """`expr` gets the collation of `source`, whatever its arguments have."""
    if (state := _COLLATED.get()) and state.known and expr.type.includes(Kind.VARCHAR):
        state.known[expr] = own_collation(source) or state.known.get(expr, "")
    return expr


def last_collated(branches: Sequence[Expr]) -> Sequence[Expr]:
    """Of one column of a set operation, the branch that decides its collation, if any."""
    return [expr for expr in branches if own_collation([expr])][-1:]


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
        case UnionAll():
            yield from zip(plan.outputs, map(last_collated, zip(*plan.sources, strict=True)), strict=True)
        case Recursive():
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
