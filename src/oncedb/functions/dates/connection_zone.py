"""The time zone of the statement that is being bound. Its plan names the zone, so nothing later asks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ZONE = ContextVar("zone", default="")  # empty for UTC


@contextmanager
def binding_in(zone: str) -> Iterator[None]:
    token = ZONE.set("" if zone == "UTC" else zone)
    try:
        yield
    finally:
        ZONE.reset(token)
