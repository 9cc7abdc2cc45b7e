"""Steps that give each row of a batch its match, or a row for each of its matches."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import not_
from typing import Any

from oncedb.codegen import Buffer, Int
from oncedb.codegen.code import MAX_COUNT
from oncedb.columns.vectors import MAX_ROWS
from oncedb.data_classes import dataclass
from oncedb.errors import InvalidInputError
from oncedb.execution.arrays.key_sets import KeySet
from oncedb.execution.kernels.batch import MOST_ROWS, Batch, Downstream, Flow
from oncedb.execution.kernels.kernel import BLOCK
from oncedb.execution.kernels.scope import Scope
from oncedb.execution.structures.key_tables import KeyTable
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
        kernel, numbers = batch.kernel, batch.kernel.buffer(-1, MAX_ROWS)
        with batch.rows([self.expr]) as (position, row):
            number, valid = row.number(self.expr)
            numbers[position] = kernel.select(valid, number, kernel.int(-1))
        downstream(batch.with_columns({self.column: numbers}))


def only_where(match: Column, conjuncts: Sequence[Expr]) -> Assign:
    """Takes back each match that fails the conjuncts."""
    passes = all_of((predicate("is_not_null", match), *conjuncts))
    return Assign(match, Call("case", (passes, match, Literal(None, match.type)), match.type))


@dataclass(frozen=True, eq=False)
class Probe:
    """An INNER, LEFT or SINGLE join. An inner join's residual is left to the steps that follow."""

    kind: JoinKind
    table: KeyTable
    keys: Sequence[Expr]
    first: Column
    match: Column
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
        position, cursor = kernel.counter(0, 0, MOST_ROWS), kernel.counter(firsts[0], -1, MAX_ROWS)
        matched, matches = kernel.variable(kernel.bool(False)), kernel.buffer(-1, MAX_ROWS)
        with kernel.loop() as batches:
            count = kernel.counter(0, 0, MOST_ROWS)
            with kernel.loop() as filling:
                at, match, target = position.value, cursor.value, count.value
                filling.exit_if((at >= batch.count) | (target >= BLOCK))
                decided = kernel.junction()
                with kernel.when(match < 0):
                    unmatched = ~matched.value if outer else kernel.bool(False)
                    position.value, cursor.value, matched.value = at + 1, firsts[at + 1], kernel.bool(False)
                    decided.arrive(unmatched)
                number = match.within(0, MAX_ROWS)
                cursor.value, keep = self.table.following(kernel, number), kernel.bool(True)
                if outer and self.residual:
                    keep = batch.row(at).joined(self.match, number).test(all_of(self.residual))
                    kernel.free_scratch()
                    kernel.spend(1)
                if self.kind is JoinKind.SINGLE:
                    message = "a subquery that is used as an expression returned more than one row"
                    kernel.fail_if(keep & matched.value, InvalidInputError, message)
                matched.value |= keep
                keep = decided.finish(keep)
                matches[target], read = match, batch.follower(at, target)
                count.value = target + keep.to_int()
            done = position.value >= batch.count
            kernel.spend(count.value)
            pairs = Batch(kernel, batch.scope, count.value, flow, read, batch.last & done)
            pairs = pairs.with_columns({self.match: matches})
            downstream(pairs if outer else self._matched(pairs))
            batches.exit_if(done)


def fanout(matching: float, rows: int, keys: KeySet, kind: JoinKind) -> float:
    """About how many rows come out for each that goes in."""
    matches = matching * rows / max(keys.count, 1)
    return matches if kind is JoinKind.INNER else 1 if kind is JoinKind.SINGLE else max(matches, 1)
