"""What a service that holds files offers."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple, Protocol, TypeVar

T = TypeVar("T")

ATTEMPTS = 4  # of a request that the service, or the state of the connection, says to try again
CONNECT_SECONDS, SILENT_SECONDS = 5, 30
CONNECTIONS = 32  # that are kept open to one host


class Version(NamedTuple):
    """One state of an object."""

    size: int
    tag: str  # its ETag, or whatever else is likely to change with it
    is_certain: bool  # whether equal tags mean equal bytes
    copy: IO[bytes] | None = None  # a temporary file with all of it, if it cannot be read in ranges


class ChangedError(OSError):
    """The object is no longer the version that was asked for."""


class CutError(OSError):
    """An answer ended early."""

    def __init__(self) -> None:
        super().__init__("the connection was cut")


class Store(Protocol):
    """Its methods take whole URLs, can be called from any thread, and fail with OSError."""

    @property
    def identity(self) -> str:
        """Another for any other endpoint or credentials, which it does not give away."""

    def version(self, url: str) -> Version:
        """Raises FileNotFoundError if there is no such object."""

    def read(self, url: str, version: Version, start: int, stop: int) -> bytes: ...


class Bucket(Store, Protocol):
    """A store that can be listed and written."""

    def listing(self, prefix: str, *, deep: bool) -> Iterator[tuple[str, Version]]:
        """The objects whose URLs start so. Unless `deep`, only those with no further slash."""

    def upload(self, path: str, url: str) -> None:
        """The object appears whole or not at all."""

    def delete(self, url: str) -> None: ...


def despite_cuts(request: Callable[[], T]) -> T:
    """The libraries repeat a request that fails before its answer begins, but not one that fails later."""
    for attempt in range(ATTEMPTS - 1):
        try:
            return request()
        except CutError:
            time.sleep(0.05 * 2**attempt)
    return request()


def digest(*parts: object) -> str:
    """Of plain data. It is the same in every process."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
