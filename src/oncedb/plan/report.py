"""A plan and what its run measured, as plain data to be drawn."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class ReportNode:
    """`text` is the node's line as `display` prints it.

    `facts` are pairs such as ("method", "link"), ("filter", "full") and ("rows", "12"). Those three
    names have their own place in the drawing; any other is listed as it is.
    """

    text: str
    facts: tuple[tuple[str, str], ...] = ()
    inputs: tuple[ReportNode, ...] = ()


@dataclass(frozen=True)
class PipelineReport:
    text: str
    rows: int
    run_ms: float
    compile_ms: float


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


@dataclass(frozen=True)
class PlanReport:
    """`times` are the statement's phases, in milliseconds. Only a run has those, and pipelines."""

    root: ReportNode
    pipelines: tuple[PipelineReport, ...] = ()
    times: tuple[tuple[str, float], ...] = ()
    sharing: SharingReport = SharingReport()
