"""What windows over stored samples cost, in the units of `costs`: read as they are, or merged from panes."""

from __future__ import annotations

import math

from oncedb.columns.tables import Catalog
from oncedb.functions.promql.panes import panes_needed
from oncedb.plan.nodes import Grid, Panes, Resample
from oncedb.plan.traversal import panes_of

_FETCH = 60.0  # finding a series' samples
_SAMPLE, _PANE, _WINDOW, _MERGE = 4.0, 8.0, 10.0, 2.0
_HELD = 0.001  # a kept pane's memory, at each evaluation
_USUAL_INTERVAL = 15e6  # microseconds between a series' samples
_USUAL_STEP = 60e6


def for_each_series(node: Resample | Panes, catalog: Catalog) -> float:
    """For one evaluation. A query that recurs keeps its panes, whether or not it shares them."""
    if not isinstance(grid := node.grid, Grid):
        return _reading(node, grid.count * _USUAL_STEP, catalog) + grid.count * _WINDOW
    if isinstance(node, Panes):
        new = min(grid.every or math.inf, grid.step * grid.count)
        return _reading(node, new, catalog) + new / grid.step * _PANE + grid.count * _HELD
    assert isinstance(node.width, int)
    own = needed[0].panes(needed[1]) if grid.every and (needed := panes_needed(node)) else None
    if not (panes := (shared := panes_of(node)) or own):
        return _reading(node, grid.end - grid.start + node.width, catalog) + grid.count * _WINDOW
    merging = grid.count * (_WINDOW + _MERGE * math.log2(max(node.width / panes.grid.step, 1)))
    return merging + (0.0 if shared else for_each_series(panes, catalog))


def _reading(node: Resample | Panes, micros: float, catalog: Catalog) -> float:
    """Each series is taken to have samples from the table's first instant to its last."""
    assert node.stored
    table = catalog.table(node.stored.table)
    series, (earliest, latest) = table.statistics(0).bounds or (0, 0), table.statistics(1).bounds or (0, 0)
    each = table.rows / (series[1] - series[0] + 1)
    interval = (latest - earliest) / (each - 1) if each > 1 and latest > earliest else _USUAL_INTERVAL
    return _FETCH + min(micros / interval, each) * _SAMPLE
