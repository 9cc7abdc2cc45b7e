"""Lets whoever opens a source follow, and stop, the reading of its files for their types."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Report = Callable[[str, float], None]  # what is being done, and how much of it; it may raise

_REPORT: ContextVar[Report | None] = ContextVar("report", default=None)


@contextmanager
def reporting_to(report: Report) -> Iterator[None]:
    token = _REPORT.set(report)
    try:
        yield
    finally:
        _REPORT.reset(token)


def report(label: str, fraction: float) -> None:
    if listener := _REPORT.get():
        listener(label, fraction)
