"""What a plan shares and why, as plain data for EXPLAIN."""

from __future__ import annotations

from oncedb.data_classes import dataclass


@dataclass(frozen=True)
class ReaderReport:
    name: str  # of its query, or of the producer that it is part of
    need: str
    derivation: str


@dataclass(frozen=True)
class ProducerReport:
    """The costs are estimates for the producer and its readers together."""

    name: str
    kind: str
    cover: str
    cost_with: float
    cost_without: float
    readers: tuple[ReaderReport, ...]
    sources: tuple[str, ...] = ()  # the tables and selectors that it reads


@dataclass(frozen=True)
class LoneReport:
    name: str
    reason: str


@dataclass(frozen=True)
class SharingReport:
    producers: tuple[ProducerReport, ...] = ()
    alone: tuple[LoneReport, ...] = ()
    queries: tuple[str, ...] = ()  # their names, in the order of the plan
