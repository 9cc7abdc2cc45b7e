"""The lock that a folder's one writer holds."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from oncedb.file_system import Access
from oncedb.forking import hold_across_fork
from oncedb.storage.media.system import create_file, open_file, release, try_lock

LOCK = "oncedb.lock"

_descriptors: set[int] = set()  # all that may hold a lock
_opening = threading.RLock()  # so that a fork copies none that is not in the set


def try_writer_lock(folder: str, access: Callable[[], Access | None]) -> ExitStack | None:
    """Held until the stack is closed. None if another writer has it.

    The folder is locked as well as the file, where it can be, so that removing the file lets nobody in.
    The file is what other machines see locked, on a network's file system.
    """
    path = os.path.join(folder, LOCK)
    while True:
        with ExitStack() as held:
            directory = held.enter_context(_lockable(partial(os.open, folder, os.O_RDONLY | os.O_DIRECTORY)))
            if not try_lock(directory, required=False):
                return None
            file = held.enter_context(_lockable(partial(_open_or_create, path, access)))
            is_ours, status = try_lock(file), os.fstat(file)
            identity, named = b"%20d\n" % os.fstat(directory).st_ino, os.pread(file, 32, 0)
            with suppress(FileNotFoundError):  # another writer has just replaced it
                if not os.path.samestat(status, os.lstat(path)):
                    continue
                if status.st_nlink > 1 and (is_ours or named not in (identity, b"")):
                    os.unlink(path)  # it is also the lock of a copy made of hard links
                    continue
                if not is_ours:
                    return None
                if named != identity:
                    with suppress(OSError):
                        os.write(file, identity)  # tells such a copy's writer that the holder is no rival
                return held.pop_all()


def _open_or_create(path: str, access: Callable[[], Access | None]) -> int:
    while True:
        with suppress(FileNotFoundError):
            return open_file(path, os.O_RDWR)
        with suppress(FileExistsError):
            return create_file(path, access())


@contextmanager
def _lockable(open: Callable[[], int]) -> Iterator[int]:
    with _opening:
        _descriptors.add(descriptor := open())
    try:
        yield descriptor
    finally:
        release(descriptor)  # closing is not enough while a new child still has its copy
        with _opening:
            _descriptors.discard(descriptor)
            os.close(descriptor)


def _leave_to_parent() -> None:
    """A child's copies would keep the lock after its parent's death. Their numbers stay taken."""
    for descriptor in _descriptors:
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), descriptor, inheritable=False)


hold_across_fork(_opening)
os.register_at_fork(after_in_child=_leave_to_parent)
