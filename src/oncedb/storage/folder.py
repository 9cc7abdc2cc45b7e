"""A database's bytes in a folder."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial

from oncedb.errors import FileError
from oncedb.plan.vectors import PADDING, Array
from oncedb.storage.extents import FILE_NAME
from oncedb.storage.medium import Medium
from oncedb.storage.system import map_file, open_file, opened, run_all, start_writeback, write_at

MANIFEST = "oncedb.manifest"
_NEXT_MANIFEST = "oncedb.manifest.new"
_LOCK = "oncedb.lock"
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
        self.path = path
        self._manifest = os.path.join(path, MANIFEST)
        self._lock: int | None = None
        self._written: set[str] = set()

    def create_if_absent(self, manifest: bytes, timeout: float) -> None:
        """Makes a database of a missing or empty folder. One that holds anything else is refused."""
        if self._holds_database():
            return
        with _failing_as("create", self.path):
            os.makedirs(self.path, exist_ok=True)
        if not self.lock(timeout):
            raise FileError(f'another process is still creating "{self.path}"')
        try:
            if not self._holds_database():
                self.publish(manifest, {})
                with suppress(OSError):  # the parent need not be readable
                    _sync_folder(os.path.dirname(self.path))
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
        if os.path.lexists(self._manifest):
            return True
        if names - {_LOCK, _NEXT_MANIFEST}:
            raise FileError(f'"{self.path}" is not a OnceDB database: it has files, but no {MANIFEST}')
        return False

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

    def pin(self, file: str, length: int) -> Array:
        with _failing_as("read", path := self._file(file)), opened(path) as descriptor:
            return map_file(descriptor, length + PADDING)[:length]

    def read(self, file: str, start: int, stop: int) -> bytes:
        with _failing_as("read", path := self._file(file)), opened(path) as descriptor:
            return os.pread(descriptor, stop - start, start)

    def lock(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        with _failing_as("lock", path := os.path.join(self.path, _LOCK)):
            descriptor = open_file(path, os.O_RDWR | os.O_CREAT)
            try:
                while not _try_lock(descriptor):
                    if time.monotonic() >= deadline:
                        return False
                    time.sleep(0.005)
                self._lock = os.dup(descriptor)
                return True
            finally:
                os.close(descriptor)

    def unlock(self) -> None:
        descriptor, self._lock = self._lock, None
        assert descriptor is not None
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough if the process has forked
        os.close(descriptor)

    def write(self, file: str, start: int, data: Array) -> None:
        self._written.add(file)
        flags = os.O_WRONLY if start else os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with _failing_as("write", path := self._file(file)), opened(path, flags) as descriptor:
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
            with opened(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as descriptor:
                write_at(descriptor, 0, manifest)
                os.fsync(descriptor)
            if changed:
                _sync_folder(self.path)  # new files' names must be durable before they are referred to
            os.replace(draft, self._manifest)
            _sync_folder(self.path)

    def sweep(self, lengths: Mapping[str, int]) -> None:
        written, self._written = self._written, set()
        with suppress(OSError):  # what is left is harmless, and the next writer tries again
            for file in written & lengths.keys():
                with opened(self._file(file), os.O_WRONLY) as descriptor:
                    if os.fstat(descriptor).st_size > lengths[file] + PADDING:
                        os.ftruncate(descriptor, lengths[file] + PADDING)
            unnamed = set(os.listdir(self.path)) - lengths.keys()
            if leftovers := [name for name in unnamed if FILE_NAME.fullmatch(name) or name == _NEXT_MANIFEST]:
                _sync_folder(self.path)  # the manifest that last named them must be gone for good
                for name in leftovers:
                    os.unlink(os.path.join(self.path, name))

    def _file(self, file: str) -> str:
        assert FILE_NAME.fullmatch(file)
        return f"{self.path}/{file}"

    def _sync(self, file: str) -> None:
        with _failing_as("write", path := self._file(file)), opened(path, os.O_WRONLY) as descriptor:
            os.fsync(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
