"""SEMI, ANTI and MARK joins. They add no rows and no columns, so each is just an expression."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from oncedb.codegen import Int, ScalarOnly, SqlValue
from oncedb.columns.tables import Children
from oncedb.columns.vectors import MAX_ROWS
from oncedb.datatypes.types import BOOLEAN
from oncedb.execution.kernels.expressions import Row
from oncedb.execution.kernels.pipeline import Stream
from oncedb.execution.kernels.scope import Applied, Scope
from oncedb.execution.kernels.selection import needs_of, plan_tests
from oncedb.execution.operators.join.build import BuildSide
from oncedb.execution.operators.join.ranges import JoinTable
from oncedb.execution.structures.key_tables import KeyTable
from oncedb.physical.values import Value, is_present
from oncedb.plan.expressions import FALSE, TRUE, Call, Column, Expr, Literal, all_of, columns_of, predicate
from oncedb.plan.nodes import Join, JoinKey

_LOOP_COST = 25
_UNKNOWN = Literal(None, BOOLEAN)

Matches = Callable[[Row], AbstractContextManager[Int]]  # a loop over a row's candidates


def _any(
    scope: Scope,
    reads: Sequence[Expr],
    matches: Matches,
    match: Column,
    conjuncts: Callable[[Row], Sequence[Expr]],
    test: Expr | None,
    safe: bool,
    needs: Sequence[Value[Any]],
) -> Column:
    """The OR of `test`, or else of TRUE, over the candidates that meet the conjuncts."""
    early = [expr for expr in reads if scope.never_raises(expr) and scope.cost(expr) < _LOOP_COST]

    def emit(row: Row) -> SqlValue:
        kernel = row.kernel
        if row.simd:
            raise ScalarOnly
        for expr in early:
            row.read(expr)
        done, known = kernel.junction(), kernel.variable(kernel.bool(True))
        with matches(row) as number:
            pair = row.joined(match, number)
            with kernel.when(pair.test(all_of(conjuncts(row)))):
                value = pair.value(test or TRUE)
                with kernel.when(value.is_true()):
                    done.arrive(kernel.bool(True), kernel.bool(True))
                known.value &= value.valid
        return SqlValue(
            BOOLEAN, *done.finish_all(kernel.bool(False), known.value if test else kernel.bool(True))
        )

    return scope.define(
        "exists", BOOLEAN, Applied(tuple(reads), emit, _LOOP_COST, safe, closed=False, needs=needs)
    )


def in_table(
    scope: Scope,
    side: BuildSide,
    table: JoinTable,
    keys: Sequence[JoinKey],
    residual: Sequence[Expr],
    test: Expr | None,
) -> Column:
    probes, others = [key.left for key in keys], [*residual, *filter(None, [test])]
    if not others:
        assert isinstance(table, KeyTable)
        return table.contains(scope, probes)
    first, match = table.first(scope, probes), side.bind(scope)

    @contextmanager
    def matches(row: Row) -> Iterator[Int]:
        kernel = row.kernel
        cursor = kernel.counter(row.number(first)[0], -1, MAX_ROWS)
        with kernel.loop() as loop:
            loop.exit_if(cursor.value < 0)
            number = cursor.value.within(0, MAX_ROWS)
            yield number
            cursor.value = table.following(row, number)
            kernel.spend(1)

    reads = [first, *sorted(columns_of(others) - side.columns)]
    safe, needs = all(map(scope.never_raises, others)), [table.is_unique, *scope.needs(others)]
    return _any(scope, reads, matches, match, lambda _: residual, test, safe, needs)


def null_aware(scope: Scope, side: BuildSide, join: Join, compared: JoinKey) -> Expr:
    """`x IN (SELECT y ...)` by three lookups: for x itself, for any y at all, and for a y that is NULL."""

    def exists(*more: JoinKey) -> Expr:
        keys = (*join.keys, *more)
        return in_table(scope, side, side.table(keys), keys, join.residual, None)

    def unknown_if(condition: Expr) -> Expr:
        return Call("case", (condition, _UNKNOWN, FALSE), BOOLEAN)

    no_value = predicate("is_null", compared.left), unknown_if(exists())
    otherwise = unknown_if(exists(JoinKey(TRUE, predicate("is_null", compared.right))))
    return Call("case", (exists(compared), TRUE, *no_value, otherwise), BOOLEAN)


def among_children(
    scope: Scope, join: Join, key: JoinKey, right: Stream, children: Value[Children]
) -> Column:
    """Tests, one by one, the children of the parent that `key.left` names. `right` never runs by itself."""
    scope.include(right.scope)
    rest = [conjunct for conjunct in join.conjuncts if join.key_of(conjunct) != key]
    conditions, others = right.conditions, [*rest, *filter(None, [join.test])]

    def conjuncts(row: Row) -> Sequence[Expr]:
        return [*(test.expr for test in plan_tests(row.kernel, scope, conditions)), *rest]

    @contextmanager
    def matches(row: Row) -> Iterator[Int]:
        kernel = row.kernel
        parent, valid = row.number(key.left)
        parent = kernel.select(valid, parent, kernel.int(0))
        offsets = kernel.row_numbers(children.attr("offsets"))
        start = offsets[parent]
        with kernel.count(start, kernel.select(valid, offsets[parent + 1], start)) as place:
            scattered = kernel.assume(children.attr("rows").map(is_present))
            yield kernel.row_numbers(children.attr("rows"))[place] if scattered else place
            kernel.spend(1)

    reads = [key.left, *sorted(columns_of(others) & join.left.columns)]
    safe = all(map(scope.never_raises, [*others, *(condition.expr for condition in conditions)]))
    needs = [*needs_of(scope, conditions), *scope.needs(others)]
    return _any(scope, reads, matches, right.source.row, conjuncts, join.test, safe, needs)
