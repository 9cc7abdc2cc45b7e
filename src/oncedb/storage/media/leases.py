"""How a reader tells writers which files it may yet open, and nobody waits.

Commits are numbered by *generation*. A reader takes a shared lock on the bytes of the folder that have its
generations' numbers. Nobody takes any other lock there: a writer only asks whether some bytes are locked.
The locks belong to an open file, so they end with their process, and a forked child has them too.
"""

from __future__ import annotations

import fcntl
import os
import struct
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress

_FLOCK = struct.Struct("hhqqi0q")  # Linux's: the type, whence, the start, the length and a process


class Lease:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._release: Callable[[], object] = lambda: None
        self._descriptor: int | None = None

    def cover(self, first: int, last: int | None) -> bool:
        """In place of what it did. Without a `last`, all later ones. False where there are no such locks."""
        if sys.platform != "linux":
            return False
        with suppress(OSError):
            descriptor = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
            try:
                length = 0 if last is None else last - first + 1
                fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _FLOCK.pack(fcntl.F_RDLCK, 0, first, length, 0))
            except OSError:
                os.close(descriptor)
                raise
            finalizer = weakref.finalize(self, os.close, descriptor)
            finalizer.atexit = False
            release, self._release, self._descriptor = self._release, finalizer, descriptor
            release()
            return True
        return False

    def is_on_folder(self) -> bool:
        """False if another folder has taken that one's place."""
        with suppress(OSError):
            return self._descriptor is None or os.path.samestat(
                os.fstat(self._descriptor), os.stat(self._folder)
            )
        return False


def is_leased(folder: int, first: int, end: int) -> bool:
    """Whether anyone reads a generation from `first` up to `end`. The `folder` is a descriptor."""
    if sys.platform == "linux" and first < end:
        with suppress(OSError):
            question = _FLOCK.pack(fcntl.F_WRLCK, 0, first, end - first, 0)
            return bool(_FLOCK.unpack(fcntl.fcntl(folder, fcntl.F_OFD_GETLK, question))[0] != fcntl.F_UNLCK)
    return False
