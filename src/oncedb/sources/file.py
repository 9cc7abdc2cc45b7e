"""A file as it was when it was found, which notices when it changes."""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import field
from functools import cache
from typing import IO

import pyarrow as pa

from oncedb.data_classes import dataclass
from oncedb.errors import FileError

STANDARD_INPUT = "/dev/stdin"

CLOCK_TICK, _COARSE_CLOCK_TICK = 20 * 10**6, 2 * 10**9  # ns; some file systems keep only whole seconds


@dataclass(frozen=True)
class File:
    """On a disk of this machine. `RemoteFile` is one behind a URL."""

    path: str
    size: int
    stamp: tuple[int, ...]  # whatever else changes when it is rewritten or replaced
    root: str = field(default="", compare=False)  # the start of the path, which the user spelled out
    base: str = field(default="", compare=False)  # where a relative path starts, if not the current folder

    @property
    def is_remote(self) -> bool:
        return False

    @contextmanager
    def open(self, ranges: Iterable[range] = ()) -> Iterator[pa.NativeFile]:
        """Any failure inside names the file. It closes with its last user, such as a thread of Arrow's.

        `ranges` are bytes that are going to be read, which a remote file fetches all at once.
        """
        with reading(self.path):
            stream = pa.OSFile(os.fsencode(_location(self.path, self.base)))
            self.require_unchanged()
            yield stream

    def was_settled_by(self, time_ns: int) -> bool:
        """Whether a later write would get another stamp. Within one tick of the clock it may get the same."""
        changed = self.stamp[-1]
        return abs(time_ns - changed) > (CLOCK_TICK if changed % 10**9 else _COARSE_CLOCK_TICK)

    def require_unchanged(self) -> None:
        """Raises unless all that has been read of it so far was as it was found."""
        if local_file(self.path, self.root, self.base) != self:
            raise self.changed()

    def seen_from_here(self, base: str) -> File:
        """For another process, maybe on another machine, where only sizes and times are sure to agree."""
        ours = local_file(self.path, self.root, base)
        if (self.size, self.stamp[-2:]) != (ours.size, ours.stamp[-2:]):
            raise FileError(f'"{ours.path}" has changed since the query began, or is another file here')
        return ours

    def changed(self) -> FileError:
        return FileError(f'"{self.path}" changed while it was being read')


def local_file(path: str, root: str, base: str = "") -> File:
    with reading(path):
        status = os.stat(_location(path, base))
    if not stat.S_ISREG(status.st_mode):
        raise FileError(f'cannot read "{path}": it is not a regular file')
    stamp = status.st_dev, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
    return File(path, status.st_size, stamp, root, base)


@contextmanager
def reading(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, pa.ArrowException, UnicodeError) as error:
        raise FileError(f'cannot read "{path}": {getattr(error, "strerror", None) or error}') from None


def _location(path: str, base: str) -> str:
    return _saved_input().name if path == STANDARD_INPUT else os.path.join(base, path)


@cache
def _saved_input() -> IO[bytes]:
    """A source is read more than once, and a pipe cannot be. The copy goes when the process ends."""
    saved = tempfile.NamedTemporaryFile(prefix="oncedb-stdin-")  # noqa: SIM115
    with open(0, "rb", closefd=False) as stream:
        shutil.copyfileobj(stream, saved)
    saved.flush()
    return saved
