"""The part of a group's record that holds its aggregates."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext

from oncedb.codegen import Bool, Pointer, SqlValue
from oncedb.codegen.records import Member, Record
from oncedb.datatypes.types import Form
from oncedb.execution.kernels.expressions import Row
from oncedb.execution.kernels.kernel import Arena
from oncedb.execution.kernels.readers import Reference
from oncedb.functions.accumulators import Accumulator, accumulator
from oncedb.plan.expressions import AggregateCall, Expr

_Counted = tuple[Expr | None, Expr | None]  # a filter, and an argument that may be NULL


class States:
    """Aggregates that see the same rows share one count."""

    def __init__(
        self,
        calls: Sequence[AggregateCall],
        sample: Row,
        record: Record,
        at_most: int,
        *,
        mark_groups: bool = False,
    ) -> None:
        """With `mark_groups` rows are counted in any case, to tell an empty record from a group."""
        self._calls, self._counted = calls, list[_Counted]()
        self._counts: dict[_Counted, Member] = {}
        if calls or mark_groups:
            self._counts[None, None] = record.integer(0, at_most)
        self._accumulators: list[Accumulator | None] = []
        for call in calls:
            nullable = bool(call.args) and sample.read(call.args[0]).valid.constant is not True
            self._counted.append(counted := (call.filter, call.args[0] if nullable else None))
            if counted not in self._counts:
                self._counts[counted] = record.integer(0, at_most)
            if call.name == "count":
                self._accumulators.append(None)
            else:
                first, *others = (sample.value(arg).data for arg in call.args)
                self._accumulators.append(accumulator(record, call, first, at_most, *others))

    def has_rows(self, state: Pointer) -> Bool:
        return self._counts[None, None].load_int(state) > 0

    def update(self, state: Pointer, row: Row, arena: Arena) -> None:
        always = row.kernel.bool(True)
        counts = {
            (filter, arg): (row.test(filter) if filter else always) & (row.read(arg).valid if arg else always)
            for filter, arg in self._counts
        }
        before = {counted: count.load_int(state) for counted, count in self._counts.items()}
        for call, folded, counted in zip(self._calls, self._accumulators, self._counted, strict=True):
            if not folded:
                continue
            empty = before[counted].equals(0) if folded.needs_count else ~always
            # The bytes of a stored value may take long to make, and most rows' are not wanted.
            is_lazy = call.name == "any_value" and isinstance(row.read(call.args[0]), Reference)
            with row.kernel.when(empty) if is_lazy else nullcontext():
                first, *others = map(row.value, call.args)
                folded.add(
                    state, SqlValue(first.type, first.data, counts[counted]), empty, arena.keep, *others
                )
        for counted, count in self._counts.items():
            count.store(state, before[counted] + counts[counted].to_int())

    def merge(self, state: Pointer, other: Pointer) -> None:
        ours, theirs = (
            {key: count.load_int(at) for key, count in self._counts.items()} for at in (state, other)
        )
        for folded, counted in zip(self._accumulators, self._counted, strict=True):
            if folded:
                folded.merge(state, other, ours[counted].equals(0), theirs[counted].equals(0))
        for counted, count in self._counts.items():
            count.store(state, ours[counted] + theirs[counted])

    def result(self, position: int, state: Pointer, *, never_empty: bool) -> SqlValue:
        call, counted, folded = self._calls[position], self._counted[position], self._accumulators[position]
        count = self._counts[counted].load_int(state)
        if folded is None:
            return SqlValue.of(call.type, count)
        valid = state.code.bool(True) if never_empty and counted == (None, None) else count > 0
        with state.code.failing_only_if(valid):
            value = SqlValue(call.type, folded.result(state), valid)
        return SqlValue(call.type, value.or_zero(), valid) if call.type.form is Form.TEXT else value
