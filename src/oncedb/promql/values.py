"""What PromQL's expressions are lowered to. Each covers all the steps of a grid at once."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from oncedb import functions
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BIGINT, DOUBLE, INTEGER, VARCHAR, SqlType
from oncedb.functions.promql.labels import NAME
from oncedb.plan.expressions import AggregateCall, Column, Expr, SortKey, new_column, substitute
from oncedb.plan.nodes import (
    Aggregate,
    AnyGrid,
    Compute,
    Filter,
    GivenGrid,
    Join,
    JoinKind,
    Plan,
    Series,
    Values,
)
from oncedb.promql.expressions import NO_LABELS, Operand, expr, only_labels, op, sql, without_labels
from oncedb.promql.syntax import Grouping

STEP = new_column("step", INTEGER)  # in a scalar, stands for the step of the row that it is read in


@dataclass(frozen=True)
class Scalar:
    """`value` reads `STEP` and the columns of `sources`: plans with at most one row for each step."""

    value: Expr
    sources: tuple[tuple[Plan, Column], ...] = ()


@dataclass(frozen=True)
class Known:
    """What is certain of a vector's labels. It spares checks for duplicates, and work on labels."""

    within: frozenset[str] | None = None  # it has no labels but these
    lacks: frozenset[str] = frozenset()
    one_name: bool = False  # all its series have the same metric name

    def may_have(self, name: str) -> bool:
        return name not in self.lacks and (self.within is None or name in self.within)

    def tells_apart(self, grouping: Grouping) -> bool:
        """Whether each series is alone in its group."""
        if grouping.keeps and self.within is None:
            return False
        lost = (self.within or frozenset()) - grouping.labels if grouping.keeps else grouping.labels | {NAME}
        return not any(self.may_have(name) for name in lost if name != NAME or not self.one_name)

    def keeping(self, names: frozenset[str]) -> Known:
        return replace(self, within=frozenset(filter(self.may_have, names)))

    def dropping(self, names: frozenset[str]) -> Known:
        return replace(self, lacks=self.lacks | names)

    def setting(self, name: str) -> Known:
        within = None if self.within is None else self.within | {name}
        return Known(within, self.lacks - {name}, self.one_name and name != NAME)


@dataclass(frozen=True)
class Vector:
    """An instant vector: a row of `plan` for each series at each step where it has a value."""

    plan: Plan
    labels: Expr
    step: Column
    value: Expr
    known: Known = Known()
    order: tuple[SortKey, ...] = ()  # of an instant query's result, if this is the whole query

    def define(self, label: str, value: Operand) -> tuple[Vector, Column]:
        if isinstance(value := expr(value), Column):
            return self, value
        column = new_column(label, value.type)
        return replace(self, plan=Compute(self.plan, ((column, value),))), column

    def with_value(self, value: Operand) -> Vector:
        vector, column = self.define("value", value)
        return replace(vector, value=column)

    def where(self, *conjuncts: Expr) -> Vector:
        return replace(self, plan=Filter(self.plan, conjuncts))

    def reading(self, *scalars: Scalar) -> tuple[Vector, list[Expr]]:
        """The same vector, and the scalars' values as expressions over its rows."""
        plan = self.plan
        for source, step in (source for scalar in scalars for source in scalar.sources):
            plan = Join(JoinKind.LEFT, plan, source, (sql("=", self.step, step),))
        return replace(self, plan=plan), [substitute(scalar.value, {STEP: self.step}) for scalar in scalars]

    def keeping(self, names: frozenset[str]) -> Vector:
        """As with the other changes of labels, series may then be alike: see `distinct`."""
        known = self.known.keeping(names)
        whole = self.known.within is not None and not any(map(self.known.may_have, self.known.within - names))
        return (
            self if whole else replace(self, labels=only_labels(self.labels, known.within or ()), known=known)
        )

    def dropping(self, names: frozenset[str]) -> Vector:
        labels = without_labels(self.labels, filter(self.known.may_have, names))
        return replace(self, labels=labels, known=self.known.dropping(names))

    def setting(self, name: str, value: Expr) -> Vector:
        vector, labels = self.define("labels", op("with_label", self.labels, name, value))
        return replace(vector, labels=labels, known=self.known.setting(name))

    def grouped(self, grouping: Grouping) -> Vector:
        """Each series under the labels of its group."""
        return self.keeping(grouping.labels) if grouping.keeps else self.dropping(grouping.labels | {NAME})

    def distinct(self, message: str = "vector cannot contain metrics with the same labelset: {}") -> Vector:
        """Fails if two series have the same labels at one step."""
        groups = Groups(self)
        value, count = groups.any(self.value), groups.count()
        vector = groups.vector(value)
        return vector.where(op("check", sql("=", count, 1), message, vector.labels))

    def nameless(self) -> Vector:
        """What most functions and operators leave."""
        vector = self.dropping(frozenset({NAME}))
        return vector if self.known.one_name or not self.known.may_have(NAME) else vector.distinct()


class Groups:
    """An Aggregate in the making, over the rows of a vector that share their labels and step."""

    def __init__(self, rows: Vector) -> None:
        self._rows = rows
        self._keys: dict[Expr, Column] = {}
        self._calls: dict[AggregateCall, Column] = {}
        self._filter: Expr | None = None
        self.labels = self.key(rows.labels) if rows.labels.columns else rows.labels
        self.step = self.key(rows.step)

    def key(self, value: Expr) -> Column:
        return self._keys.setdefault(value, new_column(getattr(value, "label", "labels"), value.type))

    def only(self, condition: Expr) -> Groups:
        """The same Aggregate, whose primitives see just the rows that meet the condition."""
        view = copy(self)
        view._filter = condition
        return view

    def _define(self, call: AggregateCall) -> Column:
        return self._calls.setdefault(call, new_column(call.name, call.type))

    def primitive(
        self, name: str, *args: Expr, type: SqlType = DOUBLE, order: tuple[SortKey, ...] = ()
    ) -> Column:
        return self._define(AggregateCall(name, args, type, filter=self._filter, order=order))

    def aggregate(self, name: str, *args: Expr, where: Expr | None = None) -> Expr:
        """An aggregate function of SQL's."""
        return functions.aggregate(name, args, self._define, filter=where)

    def count(self) -> Column:
        return self.primitive("count", type=BIGINT)

    def any(self, value: Expr) -> Expr:
        return self.primitive("any_value", value, type=value.type) if value.columns else value

    def vector(self, value: Operand) -> Vector:
        keys = tuple((column, key) for key, column in self._keys.items())
        plan = Aggregate(self._rows.plan, keys, tuple((column, call) for call, column in self._calls.items()))
        return Vector(plan, self.labels, self.step, expr(value), self._rows.known).with_value(value)


def every_step(grid: AnyGrid) -> Vector:
    """A series without labels that is always 1."""
    number, step = new_column("step", BIGINT), new_column("step", INTEGER)
    numbers: Plan = Series(number, 0, 1, grid.count)
    if isinstance(grid, GivenGrid) and grid.count > 1:
        numbers = Filter(numbers, (sql("<", number, grid.instants),))
    plan = Compute(numbers, ((step, functions.cast(number, INTEGER)),))
    return Vector(plan, NO_LABELS, step, expr(1.0), Known(within=frozenset()))


def as_vector(scalar: Scalar, grid: AnyGrid) -> Vector:
    vector, (value,) = every_step(grid).reading(scalar)
    return vector.with_value(value)


def no_series() -> Vector:
    columns = new_column("labels", VARCHAR), new_column("step", INTEGER), new_column("value", DOUBLE)
    return Vector(Values(columns, ()), *columns, Known(within=frozenset()))


def combined(value: Expr, operands: Sequence[Scalar]) -> Scalar:
    """The scalar that is `value`, an expression over the values of `operands`."""
    return Scalar(value, tuple(source for operand in operands for source in operand.sources))
