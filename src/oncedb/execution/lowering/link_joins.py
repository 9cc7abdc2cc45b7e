"""Joins whose left side holds the number of its match: links, and a right side of at most one row."""

from __future__ import annotations

from collections.abc import Sequence

from oncedb.codegen import SqlValue
from oncedb.datatypes.types import BOOLEAN, INTEGER
from oncedb.execution.arrays.key_sets import keys_in
from oncedb.execution.kernels.expressions import Row
from oncedb.execution.kernels.pipeline import FusedPipeline, Stream
from oncedb.execution.kernels.readers import AnyVector, Reading
from oncedb.execution.kernels.scope import Applied, Derived, Gathered, Scope
from oncedb.execution.kernels.selection import Condition, JoinKeys
from oncedb.execution.lowering.addressable import base_scan
from oncedb.execution.lowering.context import Lowering
from oncedb.execution.lowering.pushdown import PushedFilter
from oncedb.execution.operators.join.build import BuildSide
from oncedb.execution.operators.join.filters import KeyFilter, share_of_children
from oncedb.execution.operators.join.probe import Assign, only_where
from oncedb.execution.operators.scan.table import TableScan
from oncedb.execution.structures.bitmaps import BuildBitmap
from oncedb.execution.structures.key_tables import contains
from oncedb.physical.methods import LinkJoinMethod, NamedMethod
from oncedb.physical.tasks import Forward
from oncedb.physical.values import NOTHING, Constant, Fact, Value, each_of, exceeds
from oncedb.plan.expressions import FALSE, Call, Column, Expr, Literal, all_of, columns_of, predicate
from oncedb.plan.nodes import Join, JoinKey, JoinKind
from oncedb.plan.traversal import expressions

# With this many parents to a child, testing each child's parent is less work than a bitmap of them all.
_PARENTS_PER_CHILD = 20
_DROPPING = JoinKind.INNER, JoinKind.SEMI  # the kinds that drop a left row without a match


def link_join(lowering: Lowering, join: Join, key: JoinKey, needed: frozenset[Column]) -> Stream:
    rest = [conjunct for conjunct in join.conjuncts if join.key_of(conjunct) != key]
    wanted, link, drops = needed | columns_of(expressions(join)), key.left, join.kind in _DROPPING
    right, base = lowering.addressed(join.right, wanted), base_scan(join.right)
    assert base and isinstance(right.source, TableScan) and not right.steps
    parents, row = right.source.rows, right.source.row
    few_children = drops and lowering.advice.rows(join.left) * _PARENTS_PER_CHILD < lowering.advice.rows(base)
    passing, pushed = None, False
    if right.conditions and not few_children:
        passing = _PassingParents(right, key.right, parents, lowering.varies(join.right))
        if pushed := drops and lowering.join_filter_limit > 0:
            lowering.push(join.left, PushedFilter(passing.filter, link))

    stream = lowering.stream(join.left, wanted)
    scope = stream.scope
    scope.include(right.scope)
    scope.parent_rows[row] = parents
    if passing:
        stored = scope.gathered(scope.resolve(link))
        passing.link.define(stored.vector if stored and stored.packed else NOTHING)
    lowering.methods[join].append(
        LinkJoinMethod(
            passing.bitmap if passing else NOTHING,
            lowering.catalog.table(base.table).rows,
            filters_allowed=lowering.join_filter_limit > 0,
            filters_parents=bool(right.conditions),
            few_children=few_children,
            is_read=bool(rest) or not needed.isdisjoint(join.right.columns),
        )
    )
    if not drops:
        passes = passing.filter.contains(scope, link) if passing else None
        attach(lowering, stream, join, row, link, passes, rest, needed)
        return stream
    scope.bindings[row] = Derived(link)
    if lowering.advice.nullable(join.left, link):
        stream.require(Condition(predicate("is_not_null", link), 0.95))
    if passing and not pushed:
        stream.require(Condition(passing.filter.contains(scope, link), passing.filter.passing))
    for condition in () if passing else right.conditions:
        stream.require(condition)
    lowering.require(stream, Join(JoinKind.INNER, join.left, join.right), rest)
    return stream


class _PassingParents:
    """The bitmap of the parents that meet their side's conditions, as a filter on their children."""

    def __init__(self, parents: Stream, number: Expr, count: Value[int], varies: bool) -> None:
        self.bitmap = bitmap = FusedPipeline(parents, BuildBitmap(number, Fact(each_of, Constant(0), count)))
        self.link = Forward[AnyVector | None]()  # the children's stored link, by which their share is sampled
        keys, share = JoinKeys(bitmap.map(keys_in), 0, varies), Fact(share_of_children, bitmap, self.link)
        share.named(f"share that passes {parents.source.label}")
        self.filter = KeyFilter(lambda scope, expr: contains(scope, bitmap, expr), share, bitmap, keys)


def single_row_join(lowering: Lowering, join: Join, needed: frozenset[Column]) -> Stream:
    """A join without keys whose right side has at most one row, which all left rows read in place."""
    wanted = needed | columns_of(expressions(join))
    side = BuildSide(lowering.stream(join.right, wanted), (), wanted & join.right.columns)
    stream = lowering.stream(join.left, wanted)
    scope = stream.scope

    def only_row(row: Row) -> SqlValue:
        kernel = row.kernel
        return SqlValue(INTEGER, kernel.int(0), kernel.bool(kernel.assume(side.rows.map(exceeds, limit=0))))

    number, row = scope.define("row", INTEGER, Applied((), only_row, 0, needs=(side.rows,))), side.bind(scope)
    if join.kind in _DROPPING:
        scope.bindings[row] = Derived(number)
        stream.require(Condition(predicate("is_not_null", number), side.rows.map(none_pass_if_empty)))
        lowering.require(stream, Join(JoinKind.INNER, join.left, join.right), join.conjuncts)
    else:
        attach(lowering, stream, join, row, number, None, join.conjuncts, frozenset())
    lowering.methods[join].append(NamedMethod("single_row"))
    return stream


def none_pass_if_empty(rows: int) -> float | None:
    return None if rows else 0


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
