"""Which panes a range function's windows can be merged from."""

from __future__ import annotations

import math
from collections.abc import Sequence

from oncedb.data_classes import dataclass
from oncedb.functions.promql.ranges import RANGE_FUNCTIONS
from oncedb.plan.expressions import Expr
from oncedb.plan.nodes import Grid, Panes, Plan, Resample, StoredSamples

_FINEST = 16  # panes for each step


@dataclass(frozen=True)
class PaneNeed:
    """Panes of `width` from `opens` to `closes`, which count from an origin. `every` is as in a Grid."""

    opens: int
    closes: int
    width: int
    parts: frozenset[str]
    every: int


@dataclass(frozen=True)
class PaneSource:
    """What windows must have equal to read the same panes."""

    series: Plan
    sample: tuple[Expr, ...]
    stored: StoredSamples
    origin: Expr
    recurs: bool

    def panes(self, need: PaneNeed) -> Panes:
        count = -((need.opens - need.closes) // need.width)
        grid = Grid(need.opens, need.width, count, self.origin, need.every)
        return Panes(self.series, self.sample, self.stored, grid, need.parts)


def panes_needed(node: Resample) -> tuple[PaneSource, PaneNeed] | None:
    """Every window opens at an edge. It closes at one too, unless that takes many panes for each step."""
    parts = [RANGE_FUNCTIONS[call.name].parts for _, call in node.calls]
    if not isinstance(grid := node.grid, Grid) or not isinstance(node.width, int):
        return None
    if not node.stored or None in parts or node.width <= 0:
        return None
    held = frozenset[str]().union(*filter(None, parts))
    step = grid.step if grid.count > 1 else grid.every or node.width
    width = common if (common := math.gcd(step, node.width)) * _FINEST >= min(step, node.width) else step
    source = PaneSource(node.input, node.sample, node.stored, grid.origin, bool(grid.every))
    return source, PaneNeed(grid.start - node.width, grid.end, width, held, grid.every)


def covering(needs: Sequence[PaneNeed]) -> PaneNeed:
    """On the grid that has all their edges."""
    opens, closes = min(need.opens for need in needs), max(need.closes for need in needs)
    width = math.gcd(*(need.width for need in needs), *(need.opens - opens for need in needs))
    parts = frozenset[str]().union(*(need.parts for need in needs))
    return PaneNeed(opens, closes, width, parts, min(need.every for need in needs))
