"""A database's bytes in a folder."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from oncedb.columns.vectors import PADDING, Array
from oncedb.errors import FileError
from oncedb.file_system import Access, sync, sync_path
from oncedb.storage.extents import FILE_NAME, new_token
from oncedb.storage.medium import Medium
from oncedb.storage.system import (
    created,
    map_file,
    open_file,
    opened,
    run_all,
    start_writeback,
    write_at,
)
from oncedb.storage.writer_lock import LOCK, try_writer_lock

MANIFEST = "oncedb.manifest"
_NEXT_MANIFEST = "oncedb.manifest.new"
_CREATING = "oncedb.creating"  # tells a folder that has no manifest yet from one that has lost it
_ZEROS = bytes(PADDING)
_SYNC_THREADS = 8  # they wait for the disk, which serves several at once


@contextmanager
def _failing_as(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f'cannot {action} "{path}": {error.strerror or error}') from error


class Folder(Medium):
    """Each file is `PADDING` bytes longer than its committed length, so that its mapping is padded."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self.path = path
        self._manifest = os.path.join(path, MANIFEST)
        self._creating = os.path.join(path, _CREATING)
        self._lock: ExitStack | None = None
        self._written: set[str] = set()  # by the holder of the lock
        self._created: set[str] = set()
        self._access: Access | None = None  # of those, once there is one

    def create_if_absent(self, manifest: bytes, timeout: float) -> None:
        """Makes a database of a missing or empty folder. One that holds anything else is refused."""
        if self._holds_database():
            return
        with _failing_as("create", self.path):
            os.makedirs(self.path, exist_ok=True)
            os.close(open_file(self._creating, os.O_WRONLY | os.O_CREAT))
            sync_path(self.path)
            for parent in Path(self.path).parents:  # any of them may have just gained an entry
                if os.access(parent, os.R_OK | os.W_OK) and parent.stat().st_dev == os.stat(self.path).st_dev:
                    sync_path(str(parent))
        if not self.lock(timeout):
            raise FileError(f'another process is still creating "{self.path}"')
        try:
            if not self._holds_database():
                self.publish(manifest, {})
            with suppress(OSError):  # it is a leftover now
                os.unlink(self._creating)
        finally:
            self.unlock()

    def require_database(self) -> None:
        if not self._holds_database():
            raise FileError(f'there is no database at "{self.path}"')

    def _holds_database(self) -> bool:
        with _failing_as("open the database", self.path):
            try:
                names = set(os.listdir(self.path))
            except FileNotFoundError:
                return False
            except NotADirectoryError:
                if not os.path.isfile(self.path):
                    raise
                raise FileError(f'"{self.path}" is a file, but a OnceDB database is a folder') from None
        # In this order, since whoever is creating the database removes the one after making the other.
        unfinished = os.path.lexists(self._creating)
        if os.path.lexists(self._manifest):
            return True
        if not names or (unfinished and names <= {_CREATING, LOCK, _NEXT_MANIFEST}):
            return False
        if LOCK in names or any(map(FILE_NAME.fullmatch, names)):
            raise FileError(f"{self.describe()} is missing", hint="Restore the folder from a backup.")
        raise FileError(f'"{self.path}" is not a OnceDB database: it has files, but no {MANIFEST}')

    def describe(self, file: str | None = None) -> str:
        return f'"{self._manifest if file is None else self._file(file)}"'

    def manifest(self, limit: int | None = None) -> bytes:
        try:  # spelled out, since every statement comes through here
            descriptor = os.open(self._manifest, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                return os.read(descriptor, limit or os.fstat(descriptor).st_size)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise FileError(f"cannot read {self.describe()}: {error.strerror}") from error

    def committed_at(self) -> int:
        with _failing_as("read", self._manifest):
            return os.lstat(self._manifest).st_ctime_ns

    def pin(self, file: str, length: int) -> Array:
        with _failing_as("read", path := self._file(file)), opened(path) as descriptor:
            return map_file(descriptor, length + PADDING)[:length]

    def read(self, file: str, start: int, stop: int) -> bytes:
        with _failing_as("read", path := self._file(file)), opened(path) as descriptor:
            return os.pread(descriptor, stop - start, start)

    def lock(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        with _failing_as("lock", os.path.join(self.path, LOCK)):
            while not (held := try_writer_lock(self.path, self.access)):
                if time.monotonic() >= deadline:
                    return False
                time.sleep(0.005)
        self._lock, self._access = held, None
        return True

    def access(self, *others: str) -> Access | None:
        """For a new file of data: nobody may read it who cannot read all that it may be made from."""
        columns = map(self._file, filter(FILE_NAME.fullmatch, os.listdir(self.path)))
        return Access.narrowest([self._manifest, *columns, *others])

    def unlock(self) -> None:
        held, self._lock = self._lock, None
        assert held is not None
        held.close()

    def write(self, file: str, start: int, data: Array) -> None:
        self._written.add(file)
        if not start:
            self._created.add(file)
        with _failing_as("write", path := self._file(file)):
            if start and os.lstat(path).st_nlink > 1:
                self._unshare(file, start)
            with opened(path, os.O_WRONLY) if start else self._create(path) as descriptor:
                write_at(descriptor, start, data)
                write_at(descriptor, start + len(data), _ZEROS)
                if len(data) >= 1 << 16:
                    start_writeback(descriptor, start, len(data))

    def publish(self, manifest: bytes, lengths: Mapping[str, int]) -> None:
        changed = self._written & lengths.keys()
        run_all([partial(self._sync, file) for file in changed], _SYNC_THREADS)
        with _failing_as("write", draft := os.path.join(self.path, _NEXT_MANIFEST)):
            with suppress(FileNotFoundError):
                os.unlink(draft)
            with created(draft, Access.narrowest([self._manifest])) as descriptor:
                write_at(descriptor, 0, manifest)
                sync(descriptor)
            if changed:
                sync_path(self.path)  # new files' names must be durable before they are referred to
            os.replace(draft, self._manifest)
        try:
            sync_path(self.path)
        except OSError as error:
            raise FileError(
                f'cannot sync "{self.path}": {error.strerror}',
                hint="The change has been made, but may not survive a loss of power.",
            ) from error

    def leftovers(self, lengths: Mapping[str, int]) -> list[str]:
        found = []
        with suppress(OSError):
            for name in os.listdir(self.path):
                if name in lengths:
                    status = os.lstat(self._file(name))
                    # The end of a file with two names may be another database's rows.
                    if status.st_size > lengths[name] + PADDING and status.st_nlink == 1:
                        found.append(name)
                elif FILE_NAME.fullmatch(name) or name in (_NEXT_MANIFEST, _CREATING):
                    found.append(name)
        return found

    def sweep(self, lengths: Mapping[str, int], before_removing: Callable[[], None]) -> None:
        new, self._created, self._written = self._created, set(), set()
        leftovers = self.leftovers(lengths)
        if once_named := set(leftovers) - lengths.keys() - new - {_NEXT_MANIFEST}:
            before_removing()
            try:
                sync_path(self.path)  # the manifest that named them must be gone for good
            except OSError:
                leftovers = [name for name in leftovers if name not in once_named]
        for name in leftovers:
            with suppress(OSError):  # what is left is harmless, and the next writer tries again
                if name in lengths:
                    with opened(self._file(name), os.O_WRONLY) as descriptor:
                        os.ftruncate(descriptor, lengths[name] + PADDING)
                else:
                    os.unlink(os.path.join(self.path, name))

    def _create(self, path: str) -> AbstractContextManager[int]:
        self._access = self._access or self.access()
        return created(path, self._access)

    def _unshare(self, file: str, length: int) -> None:
        """Puts a copy in place of a hard link, as `cp -al` makes: the other name is not ours to write."""
        data, copy = self.pin(file, length), self._file(f"{new_token()}.col")
        with self._create(copy) as descriptor:
            write_at(descriptor, 0, data)
            write_at(descriptor, length, _ZEROS)
            sync(descriptor)
        os.replace(copy, self._file(file))

    def _file(self, file: str) -> str:
        assert FILE_NAME.fullmatch(file)
        return f"{self.path}/{file}"

    def _sync(self, file: str) -> None:
        with _failing_as("write", path := self._file(file)), opened(path, os.O_WRONLY) as descriptor:
            sync(descriptor)
