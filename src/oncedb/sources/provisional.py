"""Whether a table's types may be taken from the start of its files, by a caller that can start again."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_ALLOWED = ContextVar("provisional", default=False)

is_provisional = _ALLOWED.get


@contextmanager
def provisionally(allowed: bool = True) -> Iterator[None]:
    """Sources that are opened in the body need not be `is_certain`."""
    token = _ALLOWED.set(allowed)
    try:
        yield
    finally:
        _ALLOWED.reset(token)
