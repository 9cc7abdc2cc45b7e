"""Applying conditions: in SIMD over consecutive rows where they can be, then one narrowing loop each."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from oncedb.codegen import Bool, Int, ScalarOnly, Word, simd
from oncedb.columns.vectors import MAX_ROWS
from oncedb.data_classes import dataclass
from oncedb.execution.arrays.key_sets import KeySet
from oncedb.execution.kernels.batch import MOST_ROWS, Batch, Downstream, Flow
from oncedb.execution.kernels.expressions import Row
from oncedb.execution.kernels.kernel import BLOCK, OUTPUT, Kernel
from oncedb.execution.kernels.readers import Lanes
from oncedb.execution.kernels.scope import Scope
from oncedb.physical.tasks import needed_if
from oncedb.physical.values import Value, is_present
from oncedb.plan.expressions import Expr

_GATHER_FROM = 0.15  # below this share of surviving rows, a SIMD gather for all of them does not pay
_SIMD_FROM = 0.002


@dataclass(frozen=True, eq=False)
class JoinKeys:
    """The keys that a condition tests for, by which a source may skip rows."""

    keys: Value[KeySet]
    most_listed: int  # beyond so many, only their range is used
    varies: bool  # from one batch of partitions to the next


@dataclass(frozen=True, eq=False)
class Condition:
    expr: Expr
    passing: float | Value[float | None] = 0.5  # the share of rows; None if this run need not test it
    origin: object = None  # the join that it comes from; a profile counts the rows that it drops
    keys: JoinKeys | None = None


@dataclass(frozen=True, eq=False)
class Test:
    """A condition that this kernel applies."""

    expr: Expr
    passing: float
    origin: object


def needs_of(scope: Scope, conditions: Sequence[Condition]) -> list[Value[Any]]:
    needs = scope.needs(each.expr for each in conditions if not isinstance(each.passing, Value))
    for condition in conditions:
        if isinstance(condition.passing, Value):
            needs += needed_if(condition.passing.map(is_present), scope.needs([condition.expr]))
    return needs


def plan_tests(kernel: Kernel, scope: Scope, conditions: Sequence[Condition]) -> list[Test]:
    """Those that cannot raise come first, the cheap and selective ahead; the rest keep their order."""
    tests = []
    for condition in conditions:
        share = condition.passing
        if isinstance(share, Value):
            if not kernel.assume(share.map(is_present)):
                continue
            share = kernel.magnitude(share)
        tests.append(Test(condition.expr, min(share, 1.0), condition.origin))

    def rank(test: Test) -> float:
        return (
            scope.cost(test.expr) / (1.01 - test.passing) if scope.never_raises(test.expr) else float("inf")
        )

    return sorted(tests, key=rank) if len(tests) > 1 else tests


def narrow(batch: Batch, tests: Sequence[Test]) -> Batch:
    for test in tests:
        batch = _narrow(batch, test)
    return batch


def _narrow(batch: Batch, test: Test) -> Batch:
    kept = batch.narrowed([test.expr], lambda row: row.test(test.expr), batch.flow.scaled(test.passing))
    if test.origin:
        batch.kernel.count_for_profile(test.origin, lambda: batch.count - kept.count)
    return kept


@dataclass(eq=False)
class Select:
    conditions: list[Condition]
    label = "filter"

    def needs(self, scope: Scope) -> Iterable[Value[Any]]:
        return needs_of(scope, self.conditions)

    def emit(self, batch: Batch, downstream: Downstream) -> None:
        downstream(narrow(batch, plan_tests(batch.kernel, batch.scope, self.conditions)))


def scan_rows(
    kernel: Kernel,
    scope: Scope,
    span: tuple[Int, Int],
    flow: Flow,
    tests: Sequence[Test],
    downstream: Downstream,
) -> None:
    """Batches of the row numbers within `span` that pass the tests."""
    first, end = (number.within(0, MAX_ROWS) for number in span)
    kernel.work = max(kernel.work, flow.expected)
    remaining = list(tests)

    def passing(start: Int, mask: Word) -> Word:
        row = Row(kernel, scope, lambda _: Lanes(start), flow.expected, simd=True)
        share = 1.0
        for gathers in (False, True):
            for test in list(remaining):
                worthwhile = share >= _GATHER_FROM and test.passing < 0.7 if gathers else share >= _SIMD_FROM
                if worthwhile and (passes := _in_simd(row, test.expr, gathers=gathers)) is not None:
                    if test.origin:
                        dropped = mask & ~passes
                        kernel.count_for_profile(test.origin, dropped.count_ones)
                    mask, share = mask & passes, share * test.passing
                    remaining.remove(test)
        if len(remaining) == len(tests):
            raise ScalarOnly
        return mask

    def onward(batch: Batch) -> None:
        for test in tests:
            batch = batch if test in remaining else replace(batch, flow=batch.flow.scaled(test.passing))
        downstream(narrow(batch, remaining))

    if tests:
        try:
            with kernel.attempt():
                return select_rows(kernel, scope, (first, end), flow, passing, onward)
        except ScalarOnly:
            assert len(remaining) == len(tests)
    with kernel.count(first, end, BLOCK) as start:
        count = (end - start).least(BLOCK).within(0, BLOCK)
        kernel.spend(count)
        last = start + BLOCK >= end
        rows = Batch(kernel, scope, count, flow, lambda _, at: (start + at).within(0, MAX_ROWS), last)
        onward(replace(rows, first=start))


def _in_simd(row: Row, expr: Expr, *, gathers: bool) -> Word | None:
    kernel, known = row.kernel, dict(row.known)
    before = kernel.gathers
    try:
        with kernel.attempt():
            passes: Bool = row.test(expr)
            if kernel.gathers > before and not gathers:
                raise ScalarOnly
            return (
                passes.mask() if passes.lanes > 1 else kernel.select(passes, kernel.word(-1), kernel.word(0))
            )
    except ScalarOnly:
        row.known = known
        return None


def select_rows(
    kernel: Kernel,
    scope: Scope,
    span: tuple[Int, Int],
    flow: Flow,
    passing: Callable[[Int, Word], Word],
    downstream: Downstream,
) -> None:
    """Full batches of the rows whose bit survives `passing(start, mask)`, asked 64 rows at a time."""
    first, end = span
    selected, table = kernel.buffer(0, MAX_ROWS), kernel.pointer(simd.bit_positions())
    position = kernel.counter(first & -simd.LANES, 0, MAX_ROWS + simd.LANES)
    head = kernel.variable(~kernel.low_bits(first & simd.LANES - 1))
    with kernel.once():
        listing = kernel.variable(kernel.bool(True))

    def divert(take: Callable[[Int, Word], None]) -> None:
        with kernel.once():
            listing.value = kernel.bool(False)
        with here():
            take(start, mask)
            kernel.count_for_profile(OUTPUT, mask.count_ones)

    with kernel.loop() as batches:
        began, count = position.value, kernel.counter(0, 0, MOST_ROWS)
        batches.exit_if(began >= end)
        with kernel.loop() as filling:
            start = position.value.within(0, MAX_ROWS)
            mask = passing(start, head.value & kernel.low_bits(end - start))
            here = kernel.bookmark()
            with kernel.when(listing.value):
                count.value = simd.append_rows(kernel, selected, count.value, mask, start, table)
            head.value, position.value = kernel.word(-1), start + simd.LANES
            filling.exit_if((count.value >= BLOCK) | (start + simd.LANES >= end))
        kernel.scans_in_simd = True
        kernel.spend(count.value + ((position.value - began) >> 3))
        downstream(
            Batch(kernel, scope, count.value, flow, lambda _, at: selected[at], position.value >= end, divert)
        )
