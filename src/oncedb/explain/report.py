"""A plan and what its run measured, as plain data to be drawn."""

from __future__ import annotations

from dataclasses import field

from oncedb.data_classes import dataclass
from oncedb.sharing.report import SharingReport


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
class PlanReport:
    """`times` are the statement's phases, in milliseconds. Only a run has those, and pipelines."""

    root: ReportNode
    pipelines: tuple[PipelineReport, ...] = ()
    times: tuple[tuple[str, float], ...] = ()
    sharing: SharingReport = field(default_factory=SharingReport)
