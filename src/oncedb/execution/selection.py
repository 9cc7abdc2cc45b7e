"""Applying conditions: in SIMD over consecutive rows where they can be, then one narrowing loop each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from oncedb.codegen import Bool, Int, ScalarOnly, Word, simd
from oncedb.execution.batch import MOST_ROWS, Batch, Downstream, Flow
from oncedb.execution.kernel import BLOCK, Getter, Kernel
from oncedb.execution.readers import Lanes
from oncedb.execution.rows import Row
from oncedb.execution.scope import Scope
from oncedb.plan.expressions import Expr
from oncedb.plan.vectors import MAX_ROWS

if TYPE_CHECKING:
    from oncedb.execution.joins.filters import KeyFilter

_GATHER_FROM = 0.15  # below this share of surviving rows, a SIMD gather for all of them does not pay
_SIMD_FROM = 0.002


@dataclass(frozen=True, eq=False)
class Condition:
    expr: Expr
    passing: float | Getter[float | None] = 0.5  # the share of rows; None if this run need not test it
    owner: object = None  # who is credited, in a profile, with the rows that it drops
    keys: KeyFilter | None = None  # if it tests a join's keys, which a source may use to skip rows


@dataclass(frozen=True, eq=False)
class Test:
    """A condition that this kernel applies."""

    expr: Expr
    passing: float
    owner: object


def plan_tests(kernel: Kernel, scope: Scope, conditions: Sequence[Condition]) -> list[Test]:
    """Those that cannot raise come first, the cheap and selective ahead; the rest keep their order."""
    tests = []
    for condition in conditions:
        share = condition.passing
        if callable(share):
            if kernel.assume(lambda run, share=share: share(run) is None):  # type: ignore[misc]
                continue
            share = kernel.magnitude(share)  # type: ignore[arg-type]
        tests.append(Test(condition.expr, min(share, 1.0), condition.owner))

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
    if test.owner:
        batch.kernel.tally(test.owner, "rows saved", lambda: batch.count - kept.count)
    return kept


@dataclass(eq=False)
class Select:
    conditions: list[Condition]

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
                    if test.owner:
                        dropped = mask & ~passes
                        kernel.tally(test.owner, "rows saved", dropped.count_ones)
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
    selected, table = kernel.buffer(0, MAX_ROWS), kernel.pointer(lambda _: simd.bit_positions())
    position = kernel.counter(first & -simd.LANES, 0, MAX_ROWS + simd.LANES)
    head = kernel.variable(~kernel.low_bits(first & simd.LANES - 1))
    with kernel.once():
        listing = kernel.variable(kernel.bool(True))

    def divert(take: Callable[[Int, Word], None]) -> None:
        with kernel.once():
            listing.value = kernel.bool(False)
        with here():
            take(start, mask)
            kernel.tally(kernel, "rows", mask.count_ones)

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
        kernel.spend(count.value + ((position.value - began) >> 3))
        downstream(
            Batch(kernel, scope, count.value, flow, lambda _, at: selected[at], position.value >= end, divert)
        )
