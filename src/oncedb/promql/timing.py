"""When a query's parts are evaluated. Each grid starts at a parameter, so that one plan serves every time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from oncedb.errors import OutOfRangeError
from oncedb.plan.expressions import Expr, Literal, Parameter
from oncedb.plan.nodes import Grid
from oncedb.plan.types import BIGINT
from oncedb.promql.syntax import Aggregation, Binary, Function, Node, Shift, Subquery
from oncedb.promql.times import LATEST, SECOND, Period, checked_grid

SUBQUERY_STEP = 60 * SECOND

Nesting = tuple[tuple[Shift, int, int], ...]  # the shift, width and step of subqueries, from the outermost in


@dataclass(frozen=True)
class Span:
    """A window for each step of `steps`. It closes at that step of `ends`, or at its only one under `@`."""

    steps: Grid
    ends: Grid
    width: int

    def __post_init__(self) -> None:
        if max(abs(self.opens), abs(self.ends.end)) > 2 * LATEST:
            raise OutOfRangeError("the query's offsets and ranges reach too far from the present")

    @property
    def opens(self) -> int:
        """Like a grid's instants, it counts from the origin of `ends`."""
        return self.ends.start - self.width


@dataclass(frozen=True)
class Timing:
    """All that a plan assumes about time."""

    grid: Grid
    end: Grid  # the one instant that `@ end()` means
    is_instant: bool
    subqueries: tuple[tuple[Nesting, Grid], ...] = ()  # one may have no steps at all

    def span(self, grid: Grid, shift: Shift, width: int) -> Span:
        offset = shift.offset
        if shift.is_open:  # samples lie on whole milliseconds
            offset, width = offset + 1000, width - 1000
        if shift.at is None:
            return Span(grid, replace(grid, start=grid.start - offset), width)
        at = (
            {"start": self.grid, "end": self.end}[shift.at]
            if isinstance(shift.at, str)
            else Grid(shift.at, 1, 1)
        )
        return Span(grid, Grid(at.start - offset, SECOND, 1, at.origin), width)


def nested(outer: Nesting, subquery: Subquery) -> Nesting:
    return (*outer, (subquery.shift, subquery.width, subquery.step or SUBQUERY_STEP))


def nestings(node: Node | None, outer: Nesting = ()) -> Iterator[Nesting]:
    """Those of a query's subqueries, each after the one around it."""
    parts: Sequence[Node | None] = ()
    match node:
        case Subquery():
            yield (outer := nested(outer, node))
            parts = (node.body,)
        case Binary():
            parts = node.left, node.right
        case Aggregation():
            parts = node.parameter, node.operand
        case Function():
            parts = node.args
    for part in parts:
        yield from nestings(part, outer)


def timing(period: Period, subqueries: Sequence[Nesting]) -> tuple[Timing, list[Literal]]:
    """And the values of its parameters. A subquery's steps are multiples of their length."""
    values: list[Literal] = []

    def parameter(time: int) -> Expr:
        values.append(Literal(time, BIGINT))
        return Parameter(len(values) - 1, BIGINT)

    grid = period.grid
    whole = Grid(0, grid.step, grid.count, parameter(grid.start), grid.every)
    end = Grid(0, SECOND, 1, whole.origin if period.is_instant else parameter(period.end))
    inner: dict[Nesting, Grid] = {}
    if subqueries:
        actual, grids = Timing(grid, Grid(period.end, SECOND, 1), period.is_instant), {Nesting(): grid}
        for nesting in dict.fromkeys(subqueries):
            shift, width, step = nesting[-1]
            span = actual.span(grids[nesting[:-1]], shift, width)
            first, last = span.opens // step + 1, span.ends.end // step
            grids[nesting] = checked_grid(first * step, step, max(last - first + 1, 1))
            inner[nesting] = Grid(0, step, max(last - first + 1, 0), parameter(first * step))
    return Timing(whole, end, period.is_instant, tuple(inner.items())), values
