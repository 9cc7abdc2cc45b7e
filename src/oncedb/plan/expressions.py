"""Typed expressions. They are values: equal expressions compare and hash equal."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field, replace
from enum import Enum
from typing import Any, TypeGuard

from oncedb.caching import cached_property
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BOOLEAN, Datum, SqlType

_column_ids = itertools.count(1)


@dataclasses.dataclass(frozen=True, order=True)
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


def identity_of(value: object) -> object:
    """Tells 0.0 from -0.0, and is the same for every NaN."""
    return value.hex() if isinstance(value, float) else value


@dataclass(frozen=True, eq=False)
class Literal:
    value: Datum
    type: SqlType
    columns: frozenset[Column] = field(default=frozenset(), init=False, repr=False)
    is_cast = False

    @cached_property
    def is_null(self) -> bool:
        return self.value is None

    @cached_property
    def _identity(self) -> tuple[SqlType, object]:
        return self.type, identity_of(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)


class CastLiteral(Literal):
    """What a cast of a literal folds to. Unlike a bare `1` or `'a'`, it keeps its type beside another."""

    is_cast = True


@dataclass(frozen=True)
class Parameter:
    """A constant that is given anew to each run, as a `Datum` of this type; never NULL."""

    index: int
    type: SqlType
    likely: Datum = field(default=None, compare=False, repr=False)  # for estimates
    columns: frozenset[Column] = field(default=frozenset(), init=False, repr=False, compare=False)


class _Compound:
    """An expression with operands. Its hash and the columns it reads are worked out once."""

    args: tuple[Expr, ...]

    @cached_property
    def columns(self) -> frozenset[Column]:
        return columns_of(self.args)

    @cached_property
    def memo(self) -> dict[str, Any]:
        """For what `functions` has worked out about it."""
        return {}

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


class FrameUnit(Enum):
    ROWS = "ROWS"
    RANGE = "RANGE"
    GROUPS = "GROUPS"


class Edge(Enum):
    """Where a frame starts or ends. They are listed in the order of the rows."""

    UNBOUNDED_PRECEDING = "UNBOUNDED PRECEDING"
    PRECEDING = "PRECEDING"
    CURRENT_ROW = "CURRENT ROW"
    FOLLOWING = "FOLLOWING"
    UNBOUNDED_FOLLOWING = "UNBOUNDED FOLLOWING"


class Exclusion(Enum):
    NO_OTHERS = "NO OTHERS"
    CURRENT_ROW = "CURRENT ROW"
    GROUP = "GROUP"
    TIES = "TIES"


@dataclass(frozen=True)
class Bound:
    edge: Edge
    offset: Expr | None = None  # of PRECEDING and FOLLOWING


@dataclass(frozen=True)
class Frame:
    """The rows of its partition that a window function sees; by default, up to the last peer.

    In a plan, the offsets of ROWS and GROUPS are BIGINTs. That of a RANGE is the value at which the frame
    starts or ends, and `key` is the window's one sort key, cast to the same type.
    """

    unit: FrameUnit = FrameUnit.RANGE
    start: Bound = Bound(Edge.UNBOUNDED_PRECEDING)
    end: Bound = Bound(Edge.CURRENT_ROW)
    exclusion: Exclusion = Exclusion.NO_OTHERS
    key: Expr | None = None

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return tuple(expr for expr in (self.start.offset, self.end.offset, self.key) if expr)

    def map(self, visit: Callable[[Expr], Expr]) -> Frame:
        start, end = (Bound(b.edge, b.offset and visit(b.offset)) for b in (self.start, self.end))
        return replace(self, start=start, end=end, key=self.key and visit(self.key))


WHOLE_PARTITION = Frame(FrameUnit.ROWS, end=Bound(Edge.UNBOUNDED_FOLLOWING))


@dataclass(frozen=True)
class WindowCall:
    """A window function, or an aggregate over each row's frame.

    `order` is the ORDER BY among the function's own arguments, not that of the window.
    """

    name: str
    args: tuple[Expr, ...]
    type: SqlType
    frame: Frame = WHOLE_PARTITION
    distinct: bool = False
    filter: Expr | None = None
    order: tuple[SortKey, ...] = ()
    ignore_nulls: bool = False

    @cached_property
    def aggregate(self) -> AggregateCall:
        """The same call without its frame."""
        return AggregateCall(self.name, self.args, self.type, self.distinct, self.filter, self.order)

    @cached_property
    def expressions(self) -> tuple[Expr, ...]:
        return (*self.aggregate.expressions, *self.frame.expressions)

    def map(self, visit: Callable[[Expr], Expr]) -> WindowCall:
        call = self.aggregate.map(visit)
        return replace(
            self, args=call.args, filter=call.filter, order=call.order, frame=self.frame.map(visit)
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


def is_equality(expr: Expr) -> TypeGuard[Call]:
    """Whether it is `=` or IS NOT DISTINCT FROM, which can be the key of a join."""
    return isinstance(expr, Call) and expr.name in ("=", "is_not_distinct")


def is_null_safe(equality: Call) -> bool:
    """Whether NULL equals NULL under it."""
    return equality.name == "is_not_distinct"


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


def fresh(column: Column) -> Column:
    return new_column(column.label, column.type)
