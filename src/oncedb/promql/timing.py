"""When a query's parts are evaluated. Each grid starts at a parameter, so that one plan serves every time."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from oncedb.data_classes import dataclass
from oncedb.datatypes.moments import SECOND
from oncedb.datatypes.types import BIGINT
from oncedb.errors import OutOfRangeError
from oncedb.metrics.times import LATEST, Period, checked_grid
from oncedb.plan.expressions import Literal, Parameter
from oncedb.plan.nodes import AnyGrid, GivenGrid, Grid
from oncedb.promql.syntax import Node, Shift, Subquery, parts_of

LOOKBACK = 300 * SECOND
SUBQUERY_STEP = 60 * SECOND

Nesting = tuple[tuple[Shift, int, int], ...]  # the shift, width and step of subqueries, from the outermost in


@dataclass(frozen=True, kw_only=True)
class GivenWindow(Shift):
    """Stands for a shift and a range in a query's shape. It closes so much `later` than a step or `at`."""

    later: Parameter
    width: Parameter


@dataclass(frozen=True)
class Span:
    """A window for each step of `steps`. It closes at that step of `ends`, or at its only one under `@`."""

    steps: AnyGrid
    ends: AnyGrid
    width: int | Parameter


@dataclass(frozen=True)
class Timing:
    """All that a plan assumes about time."""

    grid: AnyGrid
    end: Grid  # the one instant that `@ end()` means
    is_instant: bool
    subqueries: tuple[tuple[Nesting, AnyGrid], ...] = ()  # one may have no steps at all

    def span(self, grid: AnyGrid, shift: Shift, width: int) -> Span:
        if not isinstance(shift, GivenWindow):
            return Span(grid, *self.ends(grid, shift, width))
        assert isinstance(grid, GivenGrid)
        if shift.at is None:
            return Span(grid, replace(grid, start=shift.later), shift.width)
        return Span(grid, GivenGrid(shift.later, SECOND, 1, 1, self._at(shift.at).origin), shift.width)

    def ends(self, grid: AnyGrid, shift: Shift, width: int) -> tuple[Grid, int]:
        """Of windows whose numbers are known, with their width."""
        offset, at = shift.offset, grid if shift.at is None else self._at(shift.at)
        assert isinstance(at, Grid)
        if shift.is_open:  # samples lie on whole milliseconds
            offset, width = offset + 1000, width - 1000
        start = at.start - offset
        ends = replace(at, start=start) if shift.at is None else Grid(start, SECOND, 1, at.origin)
        if max(abs(start - width), abs(ends.end)) > 2 * LATEST:
            raise OutOfRangeError("the query's offsets and ranges reach too far from the present")
        return ends, width

    def _at(self, at: int | str) -> AnyGrid:
        """It starts at the time after an `@`."""
        return Grid(at, 1, 1) if isinstance(at, int) else self.grid if at == "start" else self.end


@dataclass(frozen=True, eq=False)
class Outline:
    """What a plan needs to know of time when its ranges, offsets and steps are parameters."""

    limits: Sequence[int]  # it knows of a number of steps only the least of these that is not below it
    names: Mapping[Nesting, Nesting]  # each subquery's, in the query's shape


def nested(outer: Nesting, subquery: Subquery) -> Nesting:
    return (*outer, (subquery.shift, subquery.width, subquery.step or SUBQUERY_STEP))


def nestings(node: Node, outer: Nesting = ()) -> Iterator[Nesting]:
    """Those of a query's subqueries, each after the one around it."""
    if isinstance(node, Subquery):
        yield (outer := nested(outer, node))
    for part in parts_of(node):
        yield from nestings(part, outer)


def timing(
    period: Period,
    subqueries: Sequence[Nesting],
    given: Sequence[Literal] = (),
    outline: Outline | None = None,
) -> tuple[Timing, list[Literal]]:
    """And the values of its parameters, which follow those `given`.

    A subquery's steps are multiples of their length.
    """
    values = list(given)

    def parameter(number: int) -> Parameter:
        values.append(Literal(number, BIGINT))
        return Parameter(len(values) - 1, BIGINT)

    def assumed(start: int, step: int, count: int, every: int = 0) -> AnyGrid:
        if not outline:
            return Grid(0, step, count, parameter(start), every)
        most = outline.limits[bisect_left(outline.limits, count)]
        if most <= 1:
            return GivenGrid(0, SECOND, 1, most, parameter(start))
        return GivenGrid(0, parameter(step), parameter(count), most, parameter(start))

    grid = period.grid
    whole = assumed(grid.start, grid.step, grid.count, grid.every)
    end = Grid(0, SECOND, 1, whole.origin if period.is_instant else parameter(period.end))
    inner: dict[Nesting, AnyGrid] = {}
    if subqueries:
        actual, grids = Timing(grid, Grid(period.end, SECOND, 1), period.is_instant), {Nesting(): grid}
        for nesting in dict.fromkeys(subqueries):
            shift, width, step = nesting[-1]
            ends, width = actual.ends(grids[nesting[:-1]], shift, width)
            first, last = (ends.start - width) // step + 1, ends.end // step
            grids[nesting] = checked_grid(first * step, step, max(last - first + 1, 1))
            name = outline.names[nesting] if outline else nesting
            inner[name] = assumed(first * step, step, max(last - first + 1, 0))
    return Timing(whole, end, period.is_instant, tuple(inner.items())), values
