"""How each column of a pipeline gets its value. Only row numbers move from step to step."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from oncedb import functions
from oncedb.columns.vectors import Layout, Relation
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import INTEGER, Form, SqlType
from oncedb.execution.arrays.numbers import Bounds, exact_bounds
from oncedb.execution.kernels.readers import AnyVector, Reading
from oncedb.physical.values import Value
from oncedb.plan.expressions import Call, Column, Expr, new_column
from oncedb.plan.patterns import unwidened

if TYPE_CHECKING:
    from oncedb.execution.kernels.expressions import Row


@dataclass(frozen=True)
class Carried:
    """A row number below `count` that batches carry; -1 stands for NULL."""

    count: Value[int] | None = None


@dataclass(frozen=True)
class Gathered:
    """The element of a vector at a row number; NULL if that is."""

    vector: Value[AnyVector]
    row: Column
    stored: bool = False  # its bounds are exact
    packed: bool = False  # it is a link


@dataclass(frozen=True)
class Streamed:
    """A column of the current piece of a streamed table."""

    position: int
    layout: Value[Layout]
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
    bounds: Value[Bounds | None] | None = None
    needs: Sequence[Value[Any]] = ()  # what `emit` reads, besides `args`
    likely_range: Bounds | None = (
        None  # of what `emit` gives, if that is never NULL; only a guess rests on it
    )


Binding = Carried | Gathered | Streamed | Derived | Applied
Tabulator = Callable[["Row", Expr], Reading | None]


class Scope:
    def __init__(self, tabulate: Tabulator | None = None) -> None:
        self.bindings: dict[Column, Binding] = {}
        self.parent_rows: dict[Column, Value[int]] = {}  # row numbers into a join's other side
        self.known_bounds: dict[Column, Value[Bounds | None]] = {}
        self.tabulate = tabulate
        self.original: Scope | None = None  # of a copy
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
        """For one kernel to rebind columns in. Its tables are the original's, and outlast it."""
        scope = Scope(self.tabulate)
        scope.original = self.original or self
        scope.include(self)
        scope.known_bounds = self.known_bounds
        return scope

    def carry(self, count: Value[int] | None = None) -> Column:
        return self.define("row", INTEGER, Carried(count))

    def gather(self, relation: Value[Relation], columns: Sequence[Column], row: Column) -> None:
        for position, column in enumerate(columns):
            self.bindings[column] = Gathered(vector_of(relation, position).named(column.label), row)

    def resolve(self, expr: Expr) -> Expr:
        """`expr` without renames."""
        while isinstance(expr, Column) and isinstance(binding := self.bindings[expr], Derived):
            expr = binding.expr
        return expr

    def operands(self, expr: Expr) -> tuple[Expr, ...]:
        if isinstance(expr, Column):
            binding = self.bindings[expr]
            if isinstance(binding, Derived):
                return (binding.expr,)
            return binding.args if isinstance(binding, Applied) else ()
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

    def needs(self, exprs: Iterable[Expr]) -> list[Value[Any]]:
        """What must be finished before a kernel that evaluates `exprs` can be written."""
        pending = list(dict.fromkeys(exprs))[::-1]
        seen, found = set(pending), list[Value[Any]]()
        while pending:
            part = pending.pop()
            operands = self.operands(part)
            match self.bindings[part] if isinstance(part, Column) else None:
                case Gathered(vector=vector, row=row):
                    found.append(vector)
                    operands = (row,)
                case Applied(needs=needs):
                    found += needs
            for operand in reversed(operands):
                if isinstance(operand, Column | Call) and operand not in seen:
                    seen.add(operand)
                    pending.append(operand)
        return found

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
            if isinstance(part, Call) and not functions.never_fails(part):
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

    def bounds(self, expr: Expr) -> Value[Bounds | None] | None:
        """The least and greatest value of an ordinal column, where the run can tell."""
        expr = unwidened(self.resolve(expr))
        if not isinstance(expr, Column) or not expr.type.is_ordinal:
            return None
        match self.bindings[expr]:
            case Derived():
                return self.bounds(expr)
            case Carried(count) if count:
                return count.map(row_bounds)
            case Gathered(vector, _, stored):
                return vector.map(exact_bounds, trusted=stored)
            case Applied(bounds=bounds):
                return bounds
        return self.known_bounds.get(expr)


def vector_of(relation: Value[Relation], position: int) -> Value[AnyVector]:
    return relation.map(vector_at, position=position)


def vector_at(relation: Relation, position: int) -> AnyVector:
    return relation.vectors[position]


def row_bounds(count: int) -> Bounds:
    return 0, max(count - 1, 0)


def is_batch_call(expr: Expr) -> bool:
    return (
        isinstance(expr, Call)
        and not functions.traits_of(expr).lazy
        and functions.implementation(expr).emit is None
    )


def is_costly(call: Call) -> bool:
    if functions.traits_of(call).lazy:
        return call.name == "in" and call.args[0].type.form is Form.TEXT
    return functions.implementation(call).costly
