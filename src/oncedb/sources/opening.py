"""What a statement lets the opening of a table's files rely on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from oncedb.sources.source import Source


class Terms(NamedTuple):
    may_restart: bool = False  # so that the start of the files may give the types; see `Source.is_certain`
    earlier: Source | None = None  # the same table. What it learned of unchanged files is not learned again


_TERMS = ContextVar[Terms]("terms")


def terms() -> Terms:
    return _TERMS.get(Terms())


@contextmanager
def opening(may_restart: bool, earlier: Source | None) -> Iterator[None]:
    token = _TERMS.set(Terms(may_restart, earlier))
    try:
        yield
    finally:
        _TERMS.reset(token)
