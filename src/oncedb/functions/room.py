"""Lets a function whose result may dwarf its arguments ask for the memory first."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar

_BYTES_PER_ELEMENT = 40  # of a list, with NumPy's temporaries

_claim: ContextVar[Callable[[int], object]] = ContextVar("claim", default=lambda _: None)
_largest = ContextVar("largest", default=0)


@contextmanager
def provided_by(working: Callable[[int], AbstractContextManager[None]]) -> Iterator[None]:
    """What is claimed in the body is held until its end."""
    with ExitStack() as held:
        held.callback(_largest.reset, _largest.set(0))
        held.callback(_claim.reset, _claim.set(lambda size: held.enter_context(working(size))))
        yield


def claim(size: int) -> None:
    """Raises `OutOfMemoryError` if the query may not have so many bytes."""
    _claim.get()(size)


def claim_elements(count: float) -> None:
    claim(int(count) * _BYTES_PER_ELEMENT)


def claim_for_one_row(size: int) -> None:
    """Bytes that are freed before the next row, so that only the largest such claim counts."""
    if size > _largest.get():
        claim(size - _largest.get())
        _largest.set(size)
