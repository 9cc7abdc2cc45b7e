"""Windows over one selector are merged from one chain of panes, on the grid that has all their edges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from oncedb.functions.promql.panes import PaneNeed, PaneSource, covering, panes_needed
from oncedb.optimizer.estimates import Estimates
from oncedb.plan.nodes import Plan, Resample
from oncedb.plan.traversal import panes_of


class Windows:
    name = "window composition"

    def read(self, node: Plan) -> tuple[PaneSource, PaneNeed] | None:
        return panes_needed(node) if isinstance(node, Resample) and not panes_of(node) else None

    def cover(self, needs: Sequence[PaneNeed]) -> PaneNeed:
        return covering(needs)

    def produce(self, key: PaneSource, cover: PaneNeed, estimates: Estimates) -> Plan:
        return key.panes(cover)

    def derive(self, reader: Plan, producer: Plan) -> Plan:
        assert isinstance(reader, Resample)
        return replace(reader, input=producer)

    def describe(self, need: PaneNeed) -> str:
        held = ", ".join(("count", *sorted(need.parts)))
        return f"panes of {need.width / 1e6:g} s over {(need.closes - need.opens) / 1e6:g} s, with {held}"
