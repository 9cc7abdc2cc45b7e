"""Joins whose left side holds the number of its match: links, and a right side of at most one row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from oncedb.codegen import SqlValue
from oncedb.execution.bitmaps import Mark
from oncedb.execution.joins.filters import KeyFilter, Pending
from oncedb.execution.joins.sides import Side
from oncedb.execution.joins.steps import Assign, only_where
from oncedb.execution.joins.verdicts import Decision, Fact, Verdict, verdict_facts
from oncedb.execution.pipeline import Pipeline, Stream
from oncedb.execution.readers import AnyVector, Reading
from oncedb.execution.rows import Row
from oncedb.execution.run import Late, Run
from oncedb.execution.scope import Applied, Derived, Gathered, Scope
from oncedb.execution.selection import Condition
from oncedb.execution.table_scan import TableScan
from oncedb.plan.expressions import FALSE, Call, Column, Expr, Literal, all_of, columns_of, predicate
from oncedb.plan.nodes import Join, JoinKey, JoinKind
from oncedb.plan.traversal import expressions
from oncedb.plan.types import BOOLEAN, INTEGER
from oncedb.plan.vectors import Packed

if TYPE_CHECKING:
    from oncedb.execution.lowering import Lowering

# With this many parents to a child, testing each child's parent is less work than a bitmap of them all.
_PARENTS_PER_CHILD = 20


class LinkJoin:
    def __init__(self, lowering: Lowering, join: Join, key: JoinKey, needed: frozenset[Column]) -> None:
        self._lowering, self._join, self._key, self._needed = lowering, join, key, needed
        self._rest = [conjunct for conjunct in join.conjuncts if join.key_of(conjunct) != key]
        self._wanted = needed | columns_of(expressions(join))
        self._arm = arm = lowering.arm(join.right, self._wanted)
        assert isinstance(arm.source, TableScan) and not arm.steps
        self._parents, self._conditions = arm.source.count, arm.conditions
        bitmap = Pipeline(arm, Mark(key.right, Late(lambda run: (0, self._parents(run))))).result
        self._passing = Side(arm, [key.right], ()).table([key], bitmap)
        self._link: Late[AnyVector] | None = None
        self._drops = join.kind in (JoinKind.INNER, JoinKind.SEMI)
        self._few_children = self._drops and lowering.advice.rows(
            join.left
        ) * _PARENTS_PER_CHILD < lowering.rows_scanned(join.right)
        lowering.describe(join, self._facts)

    def lower(self) -> Stream:
        lowering, join, link = self._lowering, self._join, self._key.left
        tested = bool(self._conditions) and not self._few_children
        pushed = tested and self._drops and lowering.join_filter_limit > 0
        if pushed:
            lowering.push(
                join.left,
                Pending(
                    KeyFilter(self._passing, self._share, self, 0, varies=lowering.varies(join.right)), link
                ),
            )
        stream = lowering.stream(join.left, self._wanted)
        scope, row = stream.scope, self._arm.source.row
        scope.include(self._arm.scope)
        scope.parent_rows[row] = self._parents
        column = scope.resolve(link)
        stored = scope.bindings[column] if isinstance(column, Column) else None
        if isinstance(stored, Gathered):
            self._link = stored.vector if stored.packed else None
        if not self._drops:
            passes = self._passing.contains(scope, [link]) if tested else None
            attach(lowering, stream, join, row, link, passes, self._rest, self._needed)
            return stream
        scope.bindings[row] = Derived(link)
        if lowering.advice.nullable(join.left, link):
            stream.require(Condition(predicate("is_not_null", link), 0.95))
        if tested and not pushed:
            stream.require(Condition(self._passing.contains(scope, [link]), self._share))
        for condition in () if tested else self._conditions:
            stream.require(condition)
        lowering.require(stream, Join(JoinKind.INNER, join.left, join.right), self._rest)
        return stream

    def _share(self, run: Run) -> float | None:
        bitmap, parents = self._passing.bitmap(run), self._parents(run)
        if bitmap is None or bitmap.count == parents:
            return None
        link = self._link(run) if self._link else None
        return bitmap.share_of(link) if isinstance(link, Packed) else bitmap.count / parents

    def _facts(self, run: Run | None) -> Iterator[Fact]:
        yield "method", "link"
        if run is None:
            return
        verdict, marked = Verdict.KEPT, self._passing.bitmap in run.known
        if not self._drops:
            reason = f"a {self._join.kind.value} join needs the rows without a match"
        elif not self._lowering.join_filter_limit:
            reason = "join_filter_limit is 0"
        elif not self._conditions:
            reason = "every parent passes"
        elif self._few_children:
            reason = "few children reach it, so each tests its own parent"
        elif self._rest or not self._needed.isdisjoint(self._join.right.columns):
            verdict, reason = Verdict.PARTIAL, "its columns are read"
        else:
            verdict, reason = Verdict.FULL, "nothing reads its columns"
        keys = self._passing.count(run) if marked else self._parents(run)
        yield from verdict_facts(run, self, Decision(verdict, keys, reason))


def single_row_join(lowering: Lowering, join: Join, needed: frozenset[Column]) -> Stream:
    """A join without keys whose right side has at most one row, which all left rows read in place."""
    wanted = needed | columns_of(expressions(join))
    side = Side(lowering.stream(join.right, wanted), (), wanted & join.right.columns)
    stream = lowering.stream(join.left, wanted)
    scope = stream.scope

    def only_row(row: Row) -> SqlValue:
        kernel = row.kernel
        return SqlValue(INTEGER, kernel.int(0), kernel.bool(kernel.assume(lambda run: side.rows(run) > 0)))

    number, row = scope.define("row", INTEGER, Applied((), only_row, 0)), side.bind(scope)
    if join.kind in (JoinKind.INNER, JoinKind.SEMI):
        scope.bindings[row] = Derived(number)
        stream.require(Condition(predicate("is_not_null", number), lambda run: None if side.rows(run) else 0))
        lowering.require(stream, Join(JoinKind.INNER, join.left, join.right), join.conjuncts)
    else:
        attach(lowering, stream, join, row, number, None, join.conjuncts, frozenset())
    lowering.describe(join, lambda _: [("method", "single_row")])
    return stream


def attach(
    lowering: Lowering,
    stream: Stream,
    join: Join,
    row: Column,
    candidate: Expr,
    passes: Expr | None,
    rest: Sequence[Expr],
    needed: frozenset[Column],
) -> None:
    """Finishes a LEFT, SINGLE, ANTI or MARK join. `row` becomes `candidate` where that is a match."""
    scope = stream.scope
    if not join.kind.keeps_right_columns:
        scope.bindings[row] = Derived(candidate)
        exists = all_of((passes or predicate("is_not_null", candidate), *rest))
        if rest or join.test:
            exists = Call("case", (exists, join.test or Literal(True, BOOLEAN), FALSE), BOOLEAN)
        lowering.conclude(stream, join, exists)
        return
    number = candidate if passes is None else _only_if(scope, candidate, passes)
    if rest:
        stream.steps += (Assign(row, number), only_where(row, rest))
    else:
        scope.bindings[row] = Derived(number)
    for column in sorted(needed & join.right.columns):
        if not _is_null_without(scope, column, row):
            unguarded = scope.define(column.label, column.type, scope.bindings[column])
            scope.bindings[column] = Derived(_only_if(scope, unguarded, predicate("is_not_null", row)))


def _only_if(scope: Scope, value: Expr, condition: Expr) -> Expr:
    if not scope.never_raises(value):
        return Call("case", (condition, value, Literal(None, value.type)), value.type)

    def emit(row: Row) -> Reading:
        return row.read(value).only_if(row.test(condition))

    return scope.define("matched", value.type, Applied((value, condition), emit, bounds=scope.bounds(value)))


def _is_null_without(scope: Scope, column: Expr, row: Column) -> bool:
    while isinstance(column, Column) and column != row:
        binding = scope.bindings[column]
        if not isinstance(binding, Gathered | Derived):
            return False
        column = binding.row if isinstance(binding, Gathered) else binding.expr
    return column == row
