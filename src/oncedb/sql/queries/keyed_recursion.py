"""A recursive CTE that has USING KEY, or that reads all its rows so far as `recurring.name`.

Each round sees every row of the earlier ones, with two more columns: its round, and its position in that.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from oncedb import functions
from oncedb.datatypes.types import BIGINT
from oncedb.plan.expressions import (
    AggregateCall,
    Column,
    Expr,
    Literal,
    SortKey,
    WindowCall,
    fresh,
    new_column,
)
from oncedb.plan.nodes import Aggregate, Filter, Join, JoinKind, Plan, PreviousRound, Query, Recursive, Window
from oncedb.sql.building import project
from oncedb.sql.context import Cte
from oncedb.sql.expressions.windows import numbered

_ONE = Literal(1, BIGINT)


class History:
    """`keys` are positions among the columns. Without any, no row takes the place of another."""

    def __init__(self, id: int, start: Query, name: str, keys: Sequence[int]) -> None:
        self._id, self._start, self._name, self._keys = id, start, name, keys

    def _read(self) -> tuple[Plan, list[Column]]:
        columns = [*map(fresh, self._start.outputs), new_column("round", BIGINT), new_column("row", BIGINT)]
        return PreviousRound(self._id, tuple((c, at) for at, c in enumerate(columns)), self._name), columns

    def _cte(self, choose: Callable[[Plan, Sequence[Column]], Plan]) -> Cte:
        def read() -> tuple[Plan, dict[Column, Column]]:
            plan, columns = self._read()
            return choose(plan, columns), dict(zip(self._start.outputs, columns, strict=False))

        return Cte(read, self._start.outputs, self._start.names)

    def last_round(self) -> Cte:
        def choose(plan: Plan, columns: Sequence[Column]) -> Plan:
            round, last = columns[-2], fresh(columns[-2])
            plan = Window(plan, (), (), ((last, WindowCall("max", (round,), BIGINT)),))
            return Filter(plan, (functions.call("=", [round, last]),))

        return self._cte(choose)

    def so_far(self) -> Cte:
        return self._cte(self._current)

    def _current(self, plan: Plan, columns: Sequence[Column]) -> Plan:
        return _last_of_each(plan, [columns[at] for at in self._keys], columns[-2:]) if self._keys else plan

    def recursion(self, step: Query, distinct: bool) -> Query:
        """If `distinct`, a row is new only if it changes what there is."""
        start = self._numbered(self._start, _ONE, distinct)
        plan, columns = self._read()
        last = fresh(columns[-2])
        rounds = Aggregate(plan, (), ((last, AggregateCall("max", (columns[-2],), BIGINT)),))
        step = replace(step, plan=Join(JoinKind.INNER, step.plan, rounds))
        step = self._numbered(step, functions.call("+", [last, _ONE]), distinct)
        if distinct:
            plan, columns = self._read()
            pairs = zip(step.outputs[:-2], columns, strict=False)
            same = tuple(functions.call("is_not_distinct", pair) for pair in pairs)
            step = replace(step, plan=Join(JoinKind.ANTI, step.plan, self._current(plan, columns), same))
        outputs, sources = tuple(map(fresh, start.outputs)), (start.outputs, step.outputs)
        whole = Recursive(
            self._id, (start.plan, step.plan), sources, outputs, name=self._name, shows_all=True
        )
        return Query(self._current(whole, outputs), outputs[:-2], self._start.names)

    def _numbered(self, rows: Query, round: Expr, distinct: bool) -> Query:
        plan, row = numbered(rows.plan)
        if distinct:
            plan = _last_of_each(plan, [rows.outputs[at] for at in self._keys] or rows.outputs, [row])
        return project(plan, [*rows.outputs, round, row], [*rows.names, "round", "row"])


def _last_of_each(plan: Plan, keys: Sequence[Column], order: Sequence[Column]) -> Plan:
    plan, rank = numbered(plan, keys, [SortKey(column, descending=True) for column in order])
    return Filter(plan, (functions.call("=", [rank, _ONE]),))
