"""Steps that give each row of a batch its match, or a row for each of its matches."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import not_
from typing import Any

from oncedb.codegen import Bool, Buffer, Int, Variable
from oncedb.codegen.code import MAX_COUNT
from oncedb.columns.vectors import MAX_ROWS
from oncedb.data_classes import dataclass
from oncedb.errors import InvalidInputError
from oncedb.execution.arrays.key_sets import KeySet
from oncedb.execution.kernels.batch import MOST_ROWS, Batch, Downstream, Flow
from oncedb.execution.kernels.expressions import Row
from oncedb.execution.kernels.kernel import BLOCK
from oncedb.execution.kernels.scope import Scope, is_batch_call
from oncedb.execution.operators.join.ranges import JoinTable
from oncedb.physical.tasks import needed_if
from oncedb.physical.values import Constant, Fact, Value
from oncedb.plan.expressions import Call, Column, Expr, Literal, all_of, predicate
from oncedb.plan.nodes import JoinKind


@dataclass(frozen=True, eq=False)
class Assign:
    """Carries the row number `expr` as `column`."""

    column: Column
    expr: Expr
    label = "match"

    def needs(self, scope: Scope) -> Iterable[Value[Any]]:
        return scope.needs([self.expr])

    def emit(self, batch: Batch, downstream: Downstream) -> None:
        downstream(self.applied(batch))

    def applied(self, batch: Batch) -> Batch:
        kernel, numbers = batch.kernel, batch.kernel.buffer(-1, MAX_ROWS)
        with batch.rows([self.expr]) as (position, row):
            number, valid = row.number(self.expr)
            numbers[position] = kernel.select(valid, number, kernel.int(-1))
        return batch.with_columns({self.column: numbers})


def only_where(match: Column, conjuncts: Sequence[Expr]) -> Assign:
    """Takes back each match that fails the conjuncts."""
    passes = all_of((predicate("is_not_null", match), *conjuncts))
    return Assign(match, Call("case", (passes, match, Literal(None, match.type)), match.type))


@dataclass(frozen=True, eq=False)
class Probe:
    """An inner join's residual is left to the steps that follow.

    A SEMI, ANTI or MARK join gives each row once, with any one of its matches.
    """

    kind: JoinKind
    table: JoinTable
    keys: Sequence[Expr]
    first: Column
    match: Column
    candidate: Column  # a match that has yet to meet the residual
    residual: Sequence[Expr]
    matching: Value[float]  # the share of the rows that get here which have a match
    converted: Value[bool]  # a filter has done the whole job

    @property
    def label(self) -> str:
        return f"probe {self.table.label}"

    def needs(self, scope: Scope) -> Iterable[Value[Any]]:
        residual = () if self.kind is JoinKind.INNER else self.residual
        needs = [self.matching, self.table.is_unique, *scope.needs([self.first, *residual])]
        return needs if isinstance(self.converted, Constant) else needed_if(self.converted.map(not_), needs)

    def emit(self, batch: Batch, downstream: Downstream) -> None:
        kernel = batch.kernel
        if kernel.assume(self.converted):
            return downstream(batch)
        self.table.prefetch(batch, self.keys)
        firsts = kernel.buffer(-1, MAX_ROWS)
        with batch.rows([self.first]) as (position, row):
            firsts[position] = row.number(self.first)[0]
        matches = Fact(fanout, self.matching, self.table.rows, self.table.keys, kind=self.kind)
        flow = batch.flow.scaled(kernel.magnitude(matches.named(f"matches per row in {self.table.label}")))
        if not kernel.assume(self.table.is_unique):
            return self._expand(batch, firsts, replace(flow, at_most=MAX_COUNT), downstream)
        batch = batch.with_columns({self.match: firsts})
        if self.kind is not JoinKind.INNER:
            return (
                only_where(self.match, self.residual).emit(batch, downstream)
                if self.residual
                else downstream(batch)
            )
        kept = batch.narrowed([], lambda row: row.value(self.match).valid, flow)
        return downstream(self._matched(kept))

    def _matched(self, batch: Batch) -> Batch:
        def read(column: Column, position: Int) -> Int:
            number = batch.read(column, position)
            return number.within(0, MAX_ROWS) if column == self.match else number

        return replace(batch, read=read, first=None)

    def _expand(self, batch: Batch, firsts: Buffer, flow: Flow, downstream: Downstream) -> None:
        """Fills batches with pairs, picking up after each where it left off."""
        kernel, outer = batch.kernel, self.kind is not JoinKind.INNER
        is_tested_later = outer and calls_batches(batch.scope, self.residual)
        position, cursor = kernel.counter(0, 0, MOST_ROWS), kernel.counter(firsts[0], -1, MAX_ROWS)
        matched, matches = kernel.variable(kernel.bool(False)), kernel.buffer(-1, MAX_ROWS)
        with kernel.loop() as batches:
            count = kernel.counter(0, 0, MOST_ROWS)
            with kernel.loop() as filling:
                at, match, target = position.value, cursor.value, count.value
                filling.exit_if((at >= batch.count) | (target >= BLOCK))
                decided = kernel.junction()
                with kernel.when(match < 0):  # which ends the row's pairs
                    position.value, cursor.value = at + 1, firsts[at + 1]
                    is_kept = kernel.bool(is_tested_later)
                    decided.arrive(self._keeps(matched, None) if outer and not is_tested_later else is_kept)
                number, row, keep = match.within(0, MAX_ROWS), batch.row(at), kernel.bool(True)
                cursor.value = self.table.following(row, number)
                if outer and not is_tested_later:
                    keep = self._keeps(matched, row.joined(self.match, number).test(all_of(self.residual)))
                    kernel.spend(1)
                kernel.free_scratch()
                keep = decided.finish(keep)
                matches[target], read = match, batch.follower(at, target)
                count.value = target + keep.to_int()
            done = position.value >= batch.count
            kernel.spend(count.value)
            pairs = Batch(kernel, batch.scope, count.value, flow, read, batch.last & done)
            pairs = pairs.with_columns({self.match: matches})
            if is_tested_later:
                pairs = self._tested(pairs.with_columns({self.candidate: matches}), matched)
                if not self.kind.keeps_right_columns:
                    cursor.value = kernel.select(matched.value, kernel.int(-1), cursor.value)
            downstream(pairs if outer else self._matched(pairs))
            batches.exit_if(done)

    def _keeps(self, matched: Variable[Bool], passes: Bool | None) -> Bool:
        """Whether to give a pair, or for None the end of a row's pairs. `matched` is that row's."""
        before = matched.value
        matched.value = before.code.bool(False) if passes is None else before | passes
        if passes is None:
            return ~before
        if self.kind is JoinKind.SINGLE:
            message = "a subquery that is used as an expression returned more than one row"
            before.code.fail_if(passes & before, InvalidInputError, message)
        return passes if self.kind.keeps_right_columns else passes & ~before

    def _tested(self, pairs: Batch, matched: Variable[Bool]) -> Batch:
        """The residual is evaluated for a batch of pairs at once, and then those are sifted in order."""

        def keeps(row: Row) -> Bool:
            decided = row.kernel.junction()
            with row.branch(), row.kernel.when(~row.value(self.candidate).valid):
                decided.arrive(self._keeps(matched, None))
            return decided.finish(self._keeps(matched, row.value(self.match).valid))

        return only_where(self.match, self.residual).applied(pairs).narrowed([], keeps, pairs.flow)


def calls_batches(scope: Scope, exprs: Sequence[Expr]) -> bool:
    """Whether to evaluate them for one pair of rows would take a call to Python."""
    return any(is_batch_call(part) for expr in exprs for part in scope.parts(expr))


def fanout(matching: float, rows: int, keys: KeySet, kind: JoinKind) -> float:
    """About how many rows come out for each that goes in."""
    matches = matching * rows / max(keys.count, 1)
    return matches if kind is JoinKind.INNER else max(matches, 1) if kind is JoinKind.LEFT else 1
