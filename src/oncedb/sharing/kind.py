"""What the rule asks of a kind of sharing."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Protocol, TypeVar

from oncedb.optimizer.estimates import Estimates
from oncedb.plan.nodes import Plan

Key = TypeVar("Key", bound=Hashable)
Need = TypeVar("Need", bound=Hashable)


class Kind(Protocol[Key, Need]):
    """Its nodes are in normal form: equal subplans are one object, and nothing in them is volatile."""

    name: str

    def read(self, node: Plan) -> tuple[Key, Need] | None:
        """If the node is a reader: what others must have equal, and what it needs."""

    def cover(self, needs: Sequence[Need]) -> Need | None:
        """The least need that satisfies them all, if any does. A need that satisfies the rest is itself."""

    def produce(self, key: Key, cover: Need, estimates: Estimates) -> Plan:
        """A plan that meets the need."""

    def derive(self, reader: Plan, producer: Plan) -> Plan:
        """The reader's rows and columns, from a plan that `produce` made for a need that covers its own."""

    def describe(self, need: Need) -> str:
        """For EXPLAIN."""
