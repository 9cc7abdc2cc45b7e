"""The same subplan in several places is worked out once, and read."""

from __future__ import annotations

from collections.abc import Sequence

from oncedb.optimizer.estimates import Estimates
from oncedb.plan.nodes import Plan, Scan, Series, Shared, Values


class Identical:
    name = "identical expression"

    def read(self, node: Plan) -> tuple[Plan, tuple[()]] | None:
        return None if isinstance(node, Scan | Values | Series | Shared) else (node, ())

    def cover(self, needs: Sequence[tuple[()]]) -> tuple[()]:
        return ()

    def produce(self, key: Plan, cover: tuple[()], estimates: Estimates) -> Plan:
        return key

    def derive(self, reader: Plan, producer: Plan) -> Plan:
        return producer

    def describe(self, need: tuple[()]) -> str:
        return "the whole result"
