"""A database's bytes in a folder: files that only grow, and the small manifest that says what counts."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import partial
from itertools import islice
from pathlib import Path

from oncedb.columns.vectors import PADDING, Array
from oncedb.errors import FileError
from oncedb.file_system import Access, sync, sync_path
from oncedb.storage.media.disk_file import DiskFile
from oncedb.storage.media.medium import FILE_NAME, File, Medium
from oncedb.storage.media.retiring import RETIRED, listed_as_retired, remove_retired
from oncedb.storage.media.system import (
    created,
    failing_as,
    open_file,
    opened,
    run_syncs,
    start_writeback,
    write_at,
)
from oncedb.storage.media.writer_lock import LOCK, try_writer_lock

MANIFEST = "oncedb.manifest"
MANIFEST_BYTES = 512  # a sector, which a disk writes whole or not at all
_NEXT_MANIFEST = "oncedb.manifest.new"
_CREATING = "oncedb.creating"  # tells a folder that has no manifest yet from one that has lost it
_WRITING = "oncedb.writing"  # there while a writer that is killed would leave much behind
_ZEROS = bytes(PADDING)
_MUCH = 1 << 16  # bytes
_SLOW_SYNC = 0.0005  # seconds; waking threads takes longer than a quicker one
_COMPARED_FILES = 256


class Folder(Medium):
    """Each column's file is `PADDING` bytes longer than its committed length, so its mapping is padded."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self.path = path
        self.description = f'"{os.path.join(path, MANIFEST)}"'
        self._manifest, self._creating, self._writing = (
            os.path.join(path, name) for name in (MANIFEST, _CREATING, _WRITING)
        )
        self._lock: ExitStack | None = None
        self._rights: dict[tuple[int, int], str] = {}  # a file that has been read, for each mode and group
        # These are the lock holder's.
        self._starts: dict[str, int] = {}  # of its first write to each file
        self._ends: dict[str, int] = {}  # of its furthest, to each column's
        self._access: Access | None = None  # of its new files, once there is one
        self._is_marked = self._is_durable = False

    def create_if_absent(self, manifest: bytes, timeout: float) -> None:
        """Makes a database of a missing or empty folder. One that holds anything else is refused."""
        if self._holds_database():
            return
        with failing_as("create", self.path):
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
                self._replace_manifest(manifest)
            with suppress(OSError):  # it is a leftover now
                os.unlink(self._creating)
        finally:
            self.unlock()

    def require_database(self) -> None:
        if not self._holds_database():
            raise FileError(f'there is no database at "{self.path}"')

    def _holds_database(self) -> bool:
        if os.path.lexists(self._manifest):
            return True
        with failing_as("open the database", self.path):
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
            raise FileError(f"{self.description} is missing", hint="Restore the folder from a backup.")
        raise FileError(f'"{self.path}" is not a OnceDB database: it has files, but no {MANIFEST}')

    def _new_file(self, name: str) -> File:
        return DiskFile(name, self._path_of(name), partial(_note_rights, self._rights))

    def manifest(self, limit: int | None = None) -> bytes:
        """It, or its first `limit` bytes."""
        try:  # spelled out, since every statement comes through here
            descriptor = os.open(self._manifest, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                return os.read(descriptor, limit or os.fstat(descriptor).st_size)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise FileError(f"cannot read {self.description}: {error.strerror}") from error

    def access(self, *others: str) -> Access | None:
        """For a new file of data: nobody may read it who cannot read all that it may be made from."""
        with os.scandir(self.path) as entries:
            some = [each.path for each in islice(entries, _COMPARED_FILES) if FILE_NAME.fullmatch(each.name)]
        return Access.narrowest([self._manifest, *some, *self._examples_of_rights(), *others])

    def _examples_of_rights(self) -> Iterator[str]:
        """Where one has been removed, another file that was read with the same rights stands in."""
        for rights, path in list(self._rights.items()):
            if not os.path.lexists(path):
                files = (ref() for ref in self._files.valuerefs())
                read = ((it.path, it.status) for it in files if isinstance(it, DiskFile) and it.status)
                alike = (each for each, status in read if (status.st_mode, status.st_gid) == rights)
                path = self._rights[rights] = next(filter(os.path.lexists, alike), path)
            yield path

    def rights_of(self, file: str) -> Access | None:
        """For a copy of one."""
        return Access.narrowest([self._manifest, self._path_of(file)])

    # Writing

    def lock(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        with failing_as("lock", os.path.join(self.path, LOCK)):
            while not (held := try_writer_lock(self.path, self.access)):
                if time.monotonic() >= deadline:
                    return False
                time.sleep(0.005)
        self._lock, self._access, self._starts, self._ends = held, None, {}, {}
        self._is_marked = self._is_durable = False
        return True

    def unlock(self) -> None:
        held, self._lock = self._lock, None
        assert held is not None
        held.close()

    def write(self, file: str, start: int, data: Array) -> None:
        self._ends[file] = max(self._ends.get(file, 0), start + len(data))
        if not start or self._ends[file] - self._starts.get(file, start) >= _MUCH:
            self.mark()
        with failing_as("write", path := self._path_of(file)), self._open(file, path, start) as descriptor:
            write_at(descriptor, start, data)
            write_at(descriptor, start + len(data), _ZEROS)
            self._note_change(file, descriptor)
            if len(data) >= _MUCH:
                start_writeback(descriptor, start, len(data))

    def write_with_room(self, file: str, start: int, data: bytes, room: int, *, may_take_it: bool) -> None:
        """For the catalog. At least `room` bytes then follow, unless it may take them on a full disk."""
        if not start:
            self.mark()
        with failing_as("write", path := self._path_of(file)), self._open(file, path, start) as descriptor:
            if (size := max(os.fstat(descriptor).st_size, start)) < start + len(data) + room:
                with suppress(OSError) if may_take_it else nullcontext():
                    write_at(descriptor, size, bytes(start + len(data) + 2 * room - size))
            write_at(descriptor, start, data)
            self._note_change(file, descriptor)

    def mark(self) -> None:
        """Says that the next writer must look for leftovers, unless this one gets to `tidy`."""
        if not self._is_marked:
            self._is_marked = True
            with suppress(OSError):
                os.close(open_file(self._writing, os.O_WRONLY | os.O_CREAT, 0o600))

    def publish(self, manifest: bytes, named: Collection[str]) -> None:
        """Makes those of its files durable that are `named`, then the manifest, whole or not at all."""
        written = [file for file in self._starts if file in named]
        for at, file in enumerate(written, 1):
            started = time.perf_counter()
            self._sync(file)
            if time.perf_counter() - started > _SLOW_SYNC and len(written) - at > 2:
                run_syncs([partial(self._sync, file) for file in written[at:]])
                break
        with failing_as("write", self._manifest):
            if not all(self._starts[file] for file in written):
                sync_path(self.path)  # new files' names must be durable before they are referred to
            status = os.lstat(self._manifest)
            is_ours_to_change = status.st_nlink == 1 and os.access(self._manifest, os.W_OK)
            if status.st_size == len(manifest) == MANIFEST_BYTES and is_ours_to_change:
                with opened(self._manifest, os.O_WRONLY) as descriptor:
                    write_at(descriptor, 0, manifest)
                    self._last_sync(self._manifest, partial(sync, descriptor))
            else:
                self.mark()
                self._replace_manifest(manifest)
        self._is_durable = True

    def _replace_manifest(self, manifest: bytes) -> None:
        with failing_as("write", draft := os.path.join(self.path, _NEXT_MANIFEST)):
            try:
                with suppress(FileNotFoundError):
                    os.unlink(draft)
                with created(draft, Access.narrowest([self._manifest])) as descriptor:
                    write_at(descriptor, 0, manifest)
                    sync(descriptor)
                os.replace(draft, self._manifest)
            except BaseException:
                with suppress(OSError):
                    os.unlink(draft)
                raise
        self._last_sync(self.path, partial(sync_path, self.path))

    def _last_sync(self, path: str, run: Callable[[], None]) -> None:
        try:
            run()
        except OSError as error:
            raise FileError(
                f'cannot sync "{path}": {error.strerror}',
                hint="The change has been made, but may not survive a loss of power.",
            ) from error

    def _open(self, file: str, path: str, start: int) -> AbstractContextManager[int]:
        if file not in self._starts:
            if start and os.lstat(path).st_nlink > 1:
                self._unshare(file, start)
            self._starts[file] = start
        return opened(path, os.O_WRONLY) if start else self._create(path)

    def _create(self, path: str) -> AbstractContextManager[int]:
        self._access = self._access or self.access()
        return created(path, self._access)

    def _unshare(self, file: str, length: int) -> None:
        """Puts a copy in place of a hard link, as `cp -al` makes: the other name is not ours to write."""
        self.mark()
        data, self._starts[copy := self.new_name()] = self.file(file).pin(length), 0
        with self._create(self._path_of(copy)) as descriptor:
            write_at(descriptor, 0, data)
            write_at(descriptor, length, _ZEROS)
            sync(descriptor)
        os.replace(self._path_of(copy), self._path_of(file))
        sync_path(self.path)

    def _note_change(self, name: str, descriptor: int) -> None:
        if isinstance(file := self._files.get(name), DiskFile) and file.status:
            file.status = os.fstat(descriptor)

    def _path_of(self, file: str) -> str:
        assert FILE_NAME.fullmatch(file)
        return f"{self.path}/{file}"

    def _sync(self, file: str) -> None:
        with failing_as("write", path := self._path_of(file)), opened(path, os.O_WRONLY) as descriptor:
            sync(descriptor)

    # Tidying

    @property
    def is_marked(self) -> bool:
        """Whether some writer is at work, or has not finished."""
        return os.path.lexists(self._writing)

    @property
    def has_retired_files(self) -> bool:
        return os.path.lexists(os.path.join(self.path, RETIRED))

    def tidy(self, lengths: Mapping[str, int], retired: Collection[str], generation: int) -> None:
        """After a transaction, however it ended. What cannot be done is left to the next writer.

        `lengths` has the files that the last commit changed, if it is this one's, and `retired` those that
        it no longer names. The rest of what was written is taken back.
        """
        with suppress(OSError):
            if retired and not self._is_durable:
                self._sync_manifest()
            failed = False
            for file, start in self._starts.items():
                try:
                    if file not in retired and (length := lengths.get(file, start)) < self._ends.get(file, 0):
                        self._cut(file, length)
                    elif not start and file not in lengths:
                        self._cut(file, 0)
                except OSError:
                    failed = True
            remove_retired(self.path, retired, generation, self.generation - 1, self.access)
            if not failed:
                return self._unmark() if self._is_marked else None
        self.mark()

    def leftovers(self, lengths: Mapping[str, int]) -> list[str]:
        """The files that `lengths` leaves out, or whose ends it does. Anyone may ask."""
        with suppress(OSError):
            return list(self._leftovers(lengths, listed_as_retired(self.path)))
        return []

    def _leftovers(self, lengths: Mapping[str, int], retired: Collection[str]) -> Iterator[str]:
        for name in os.listdir(self.path):
            if name not in lengths:
                if (FILE_NAME.fullmatch(name) and name not in retired) or name in (_NEXT_MANIFEST, _CREATING):
                    yield name
            elif name.endswith(".col"):
                status = os.lstat(self._path_of(name))
                # The end of a file with two names may be another database's rows.
                if status.st_size > lengths[name] + PADDING and status.st_nlink == 1:
                    yield name

    def sweep(self, lengths: Mapping[str, int], generation: int) -> None:
        """Removes what writers that did not finish have left, given every file of the last commit."""
        with suppress(OSError):
            leftovers = self.leftovers(lengths)
            if unnamed := [name for name in leftovers if name not in lengths and FILE_NAME.fullmatch(name)]:
                self._sync_manifest()
            for name in set(leftovers).difference(unnamed):
                self._cut(name, lengths.get(name, 0))
            remove_retired(self.path, unnamed, generation, generation, self.access)
            return self._unmark()
        self.mark()

    def _sync_manifest(self) -> None:
        """The one that named a file must be gone for good before the file is."""
        sync_path(self._manifest)
        sync_path(self.path)

    def _cut(self, name: str, length: int) -> None:
        with suppress(FileNotFoundError):
            if not length:
                return os.unlink(os.path.join(self.path, name))
            with opened(self._path_of(name), os.O_WRONLY) as descriptor:
                if os.fstat(descriptor).st_size > length + PADDING:
                    os.ftruncate(descriptor, length + PADDING)
                    self._note_change(name, descriptor)

    def _unmark(self) -> None:
        self._is_marked = False
        with suppress(FileNotFoundError):
            os.unlink(self._writing)


def _note_rights(rights: dict[tuple[int, int], str], path: str, status: os.stat_result) -> None:
    rights[status.st_mode, status.st_gid] = path
