"""How each column of a pipeline gets its value. Only row numbers move from step to step."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from oncedb import functions
from oncedb.execution.readers import AnyVector, Reading
from oncedb.execution.run import Late, Run
from oncedb.plan.expressions import Call, Column, Expr, new_column
from oncedb.plan.patterns import unwidened
from oncedb.plan.types import INTEGER, Form, SqlType
from oncedb.plan.vectors import INT128, Flat, Layout, Packed, Relation

if TYPE_CHECKING:
    from oncedb.execution.rows import Row

Bounds = tuple[int, int]

_BOUNDED_AT_ONCE = 1 << 18  # rows, which keeps NumPy's temporaries small

# Evaluated by `Row`, since they need not look at all their operands.
LAZY_FORMS = frozenset(("and", "or", "case", "coalesce", "in"))
_NEVER_FAIL = LAZY_FORMS | {
    "=",
    "<>",
    "<",
    "<=",
    ">",
    ">=",
    "not",
    "is_null",
    "is_not_null",
    "is_not_distinct",
}


@dataclass(frozen=True)
class Carried:
    """A row number below `count` that batches carry; -1 stands for NULL."""

    count: Callable[[Run], int] | None = None


@dataclass(frozen=True)
class Gathered:
    """The element of a vector at a row number; NULL if that is."""

    vector: Late[AnyVector]
    row: Column
    stored: bool = False  # its bounds are exact
    packed: bool = False  # it is a link


@dataclass(frozen=True)
class Streamed:
    """A column of the current piece of a streamed table."""

    position: int
    layout: Layout
    row: Column


@dataclass(frozen=True)
class Derived:
    expr: Expr


@dataclass(frozen=True)
class Applied:
    """What an operator computes from `args`, such as whether a key is in a set."""

    args: tuple[Expr, ...]
    emit: Callable[[Row], Reading]
    cost: float = 1.0  # about as many comparisons
    safe: bool = True  # it cannot raise
    closed: bool = True  # it reads no columns but `args`
    bounds: Late[Bounds | None] | None = None


Binding = Carried | Gathered | Streamed | Derived | Applied
Tabulator = Callable[["Row", Expr], Reading | None]


class Scope:
    def __init__(self, tabulate: Tabulator | None = None) -> None:
        self.bindings: dict[Column, Binding] = {}
        self.parent_rows: dict[Column, Callable[[Run], int]] = {}  # row numbers into a join's other side
        self.known_bounds: dict[Column, Late[Bounds | None]] = {}
        self.tabulate = tabulate
        self.tables: dict[Expr, list[Any]] = {}  # kept for `tabulate`
        self.leaves: dict[Expr, frozenset[Column] | None] = {}  # likewise

    def define(self, label: str, type: SqlType, binding: Binding) -> Column:
        self.bindings[column := new_column(label, type)] = binding
        return column

    def derive(self, column: Column, expr: Expr) -> None:
        """A rename of a rename reads the original, so that a chain of CTEs is not walked at every use."""
        earlier = (
            self.bindings.get(expr) if isinstance(expr, Column) and expr not in self.parent_rows else None
        )
        is_rename = isinstance(earlier, Derived) and isinstance(earlier.expr, Column)
        self.bindings[column] = earlier if earlier and is_rename else Derived(expr)

    def include(self, other: Scope) -> None:
        self.bindings.update(other.bindings)
        self.parent_rows.update(other.parent_rows)

    def copy(self) -> Scope:
        scope = Scope(self.tabulate)
        scope.include(self)
        scope.known_bounds = self.known_bounds
        return scope

    def carry(self, count: Callable[[Run], int] | None = None) -> Column:
        return self.define("row", INTEGER, Carried(count))

    def gather(self, relation: Late[Relation], columns: Sequence[Column], row: Column) -> None:
        for position, column in enumerate(columns):
            self.bindings[column] = Gathered(vector_of(relation, position), row)

    def resolve(self, expr: Expr) -> Expr:
        """`expr` without renames."""
        while isinstance(expr, Column) and isinstance(binding := self.bindings[expr], Derived):
            expr = binding.expr
        return expr

    def operands(self, expr: Expr) -> tuple[Expr, ...]:
        if isinstance(expr, Column):
            binding = self.bindings[expr]
            return (binding.expr,) if isinstance(binding, Derived) else getattr(binding, "args", ())
        return expr.args if isinstance(expr, Call) else ()

    def parts(self, expr: Expr) -> Iterator[Expr]:
        """`expr` and all it is computed from, down to the columns that are read; each once."""
        seen, pending = {expr}, [expr]
        while pending:
            yield (part := pending.pop())
            for operand in self.operands(part):
                if operand not in seen:
                    seen.add(operand)
                    pending.append(operand)

    def applied(self, expr: Expr) -> Applied | None:
        binding = self.bindings[expr] if isinstance(expr, Column) else None
        return binding if isinstance(binding, Applied) else None

    def gathered(self, expr: Expr) -> Gathered | None:
        binding = self.bindings[expr] if isinstance(expr, Column) else None
        return binding if isinstance(binding, Gathered) else None

    def is_at_hand(self, expr: Expr) -> bool:
        """Whether it takes one load to read."""
        gathered = self.gathered(self.resolve(expr))
        return gathered is not None and isinstance(self.bindings[gathered.row], Carried)

    def never_raises(self, expr: Expr) -> bool:
        """Whether no row can make it raise, not even by overflow."""
        for part in self.parts(expr):
            if isinstance(part, Call) and not (part.name in _NEVER_FAIL or _is_harmless(part)):
                return False
            if (applied := self.applied(part)) and not applied.safe:
                return False
        return True

    def cost(self, expr: Expr, enough: float = math.inf) -> float:
        """It stops counting at `enough`."""
        total = 0.0
        for part in self.parts(expr):
            if total >= enough:
                break
            if applied := self.applied(part):
                total += applied.cost
            elif isinstance(part, Call):
                total += 100 if is_batch_call(part) else 10 if is_costly(part) else 1
        return total

    def bounds(self, expr: Expr) -> Late[Bounds | None] | None:
        """The least and greatest value of an ordinal column, where the run can tell."""
        expr = unwidened(self.resolve(expr))
        if not isinstance(expr, Column) or not expr.type.is_ordinal:
            return None
        match self.bindings[expr]:
            case Derived():
                return self.bounds(expr)
            case Carried(count) if count:
                return Late(lambda run: (0, max(count(run) - 1, 0)))
            case Gathered(vector, _, stored):
                return vector.map(lambda vector: exact_bounds(vector, trusted=stored))
            case Applied(bounds=bounds):
                return bounds
        return self.known_bounds.get(expr)


def vector_of(relation: Late[Relation], position: int) -> Late[AnyVector]:
    return Late(lambda run: relation(run).vectors[position])


def exact_bounds(vector: AnyVector, *, trusted: bool = False) -> Bounds | None:
    """None if the values pass 64 bits, or are not ordinal."""
    if isinstance(vector, Packed):
        return 0, max(vector.limit - 1, 0)
    if not isinstance(vector, Flat) or not vector.type.is_ordinal:
        return None
    if trusted and vector.bounds and vector.data.dtype != INT128:
        return vector.bounds
    found: list[int] = []
    for first in range(0, len(vector), _BOUNDED_AT_ONCE):
        span = slice(first, first + _BOUNDED_AT_ONCE)
        data = vector.data[span] if vector.valid is None else vector.data[span][vector.valid[span].view(bool)]
        if data.dtype == INT128:
            low = data["low"].view("i8")
            if (data["high"] != low >> 63).any():
                return None
            data = low
        found += (int(data.min()), int(data.max())) if len(data) else ()
    return (min(found), max(found)) if found else (0, 0)


def _is_harmless(call: Call) -> bool:
    if call.name == "cast":
        return unwidened(call) is not call or (
            call.type.form is Form.FLOAT and call.args[0].type.form is Form.INT
        )
    return call.name == "like" and len(call.args) == 2


def is_batch_call(expr: Expr) -> bool:
    return (
        isinstance(expr, Call) and expr.name not in LAZY_FORMS and functions.implementation(expr).emit is None
    )


def is_costly(call: Call) -> bool:
    if call.name in LAZY_FORMS:
        return call.name == "in" and call.args[0].type.form is Form.TEXT
    return functions.implementation(call).costly
