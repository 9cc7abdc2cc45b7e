"""Typed expressions. They are values: equal expressions compare and hash equal."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from oncedb.plan.types import BOOLEAN, Datum, SqlType

_column_ids = itertools.count(1)


@dataclass(frozen=True, order=True)
class Column:
    """A column is its id; the label is for display. As an expression it reads that column."""

    id: int
    label: str = field(compare=False)
    type: SqlType = field(compare=False)

    def __hash__(self) -> int:
        return self.id

    @cached_property
    def columns(self) -> frozenset[Column]:
        return frozenset((self,))


def new_column(label: str, type: SqlType) -> Column:
    return Column(next(_column_ids), label, type)


@dataclass(frozen=True, eq=False)
class Literal:
    value: Datum
    type: SqlType
    columns: frozenset[Column] = field(default=frozenset(), init=False, repr=False)

    @cached_property
    def _identity(self) -> tuple[SqlType, object]:
        return self.type, self.value.hex() if isinstance(self.value, float) else self.value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)


@dataclass(frozen=True)
class Parameter:
    """A constant that is given anew to each run, as a `Datum` of this type; never NULL."""

    index: int
    type: SqlType
    columns: frozenset[Column] = field(default=frozenset(), init=False, repr=False, compare=False)


class _Compound:
    """An expression with operands. Its hash and the columns it reads are worked out once."""

    args: tuple[Expr, ...]

    @cached_property
    def columns(self) -> frozenset[Column]:
        return columns_of(self.args)

    @cached_property
    def _hash(self) -> int:
        return hash((getattr(self, "name", None), self.args))


@dataclass(frozen=True)
class Call(_Compound):
    """A scalar function or operator, whose arguments already have the types that it takes.

    Rules and the executor know these names; `functions` declares the rest.

    - `and`, `or`: flat, two or more operands. `not`, `is_null`, `is_not_null`.
    - `=`, `<>`, `<`, `<=`, `>`, `>=`, `is_not_distinct`: two operands of one type.
    - `in`: a value, then one or more candidates of its type.
    - `case`: condition, result, condition, result, ..., and always an ELSE result. `coalesce`.
    - `cast`, `try_cast`: one operand, to the call's type.
    - `like`: text, pattern and, optionally, the escape character.
    """

    name: str
    args: tuple[Expr, ...]
    type: SqlType

    def __hash__(self) -> int:
        return self._hash


Expr = Column | Literal | Parameter | Call

TRUE = Literal(True, BOOLEAN)
FALSE = Literal(False, BOOLEAN)


@dataclass(frozen=True)
class SortKey:
    expr: Expr
    descending: bool = False
    nulls_first: bool = False


@dataclass(frozen=True)
class AggregateCall:
    """An aggregate function over the rows for which `filter` is TRUE. `count` may have no argument."""

    name: str
    args: tuple[Expr, ...]
    type: SqlType
    distinct: bool = False
    filter: Expr | None = None
    order: tuple[SortKey, ...] = ()

    @cached_property
    def expressions(self) -> tuple[Expr, ...]:
        return (*self.args, *([self.filter] if self.filter else []), *(key.expr for key in self.order))

    def map(self, visit: Callable[[Expr], Expr]) -> AggregateCall:
        return replace(
            self,
            args=tuple(map(visit, self.args)),
            filter=self.filter and visit(self.filter),
            order=tuple(replace(key, expr=visit(key.expr)) for key in self.order),
        )


def columns_of(expressions: Iterable[Expr]) -> frozenset[Column]:
    return frozenset[Column]().union(*(expr.columns for expr in expressions))


def walk(expr: Expr) -> Iterator[Expr]:
    """The expression and all its subexpressions, parents first."""
    pending = [expr]
    while pending:
        yield (expr := pending.pop())
        if isinstance(expr, Call):
            pending.extend(reversed(expr.args))


def map_args(expr: Expr, visit: Callable[[Expr], Expr]) -> Expr:
    """`expr` with each operand visited; the same object if none changed."""
    if not isinstance(expr, Call):
        return expr
    args = tuple(map(visit, expr.args))
    unchanged = all(new is old for new, old in zip(args, expr.args, strict=True))
    return expr if unchanged else Call(expr.name, args, expr.type)


def substitute(expr: Expr, replacements: Mapping[Column, Expr]) -> Expr:
    if isinstance(expr, Column):
        return replacements.get(expr, expr)
    if not any(column in replacements for column in expr.columns):
        return expr
    return map_args(expr, lambda arg: substitute(arg, replacements))


def predicate(name: str, *args: Expr) -> Call:
    return Call(name, args, BOOLEAN)


def operands(name: str, expr: Expr) -> tuple[Expr, ...]:
    """The operands of an `and` or `or`; anything else is its own only operand."""
    return expr.args if isinstance(expr, Call) and expr.name == name else (expr,)


def _connect(name: str, terms: Iterable[Expr], empty: Literal) -> Expr:
    flat = tuple(operand for term in terms for operand in operands(name, term))
    return predicate(name, *flat) if len(flat) > 1 else flat[0] if flat else empty


def all_of(terms: Iterable[Expr]) -> Expr:
    return _connect("and", terms, TRUE)


def any_of(terms: Iterable[Expr]) -> Expr:
    return _connect("or", terms, FALSE)
