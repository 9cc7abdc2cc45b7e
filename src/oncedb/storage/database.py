"""An open database: the latest snapshot for readers, and a transaction for the one writer."""

from __future__ import annotations

import os
import time
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from oncedb.columns.surveys import Surveyor
from oncedb.columns.symbols import Codec
from oncedb.errors import FileError, InvalidInputError
from oncedb.forking import new_lock
from oncedb.storage.catalog import stored
from oncedb.storage.catalog.manifest import Difference, Manifest
from oncedb.storage.catalog.stored import STAMP_BYTES
from oncedb.storage.links.cache import LinkCache
from oncedb.storage.links.files import LinkFolder
from oncedb.storage.media import tampering
from oncedb.storage.media.disk_file import DiskFile
from oncedb.storage.media.folder import Folder
from oncedb.storage.media.leases import Lease
from oncedb.storage.media.medium import File, Memory
from oncedb.storage.snapshot import OpenTables, Snapshot, TableEntry
from oncedb.storage.summary_folder import SummaryFolder
from oncedb.storage.transaction import Transaction

LOCK_TIMEOUT = 10.0  # seconds
_LOCK_SLICE = 0.05  # seconds of waiting between calls of `on_wait`
_FEW_TABLES = 32  # opening a database with no more looks for leftovers, even if no writer has left its mark
_REREADS = 5  # of a manifest that fails its checksum, since it may be being written

_of_folders = weakref.WeakValueDictionary[int, "Database"]()


class Database:
    """A folder, or memory if there is no path. Any number of threads and processes may share one.

    A missing or empty folder becomes a database, unless `read_only`; any other folder is refused.
    There is nothing to close: its one descriptor, and each mapping, goes with its last user.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        read_only: bool = False,
        codec: Codec | None = None,
        surveyor: Surveyor | None = None,
    ) -> None:
        """The `codec` for long text and the `surveyor` come from above, since they take generated code."""
        self.path = None if path is None else os.path.abspath(path)
        self.read_only = read_only
        self.folder = folder = None if self.path is None else Folder(self.path)
        self.changed_rows = 0  # by this process's commits, until whoever compacts takes them
        self._medium = folder or Memory()
        self._medium.codec, self._medium.surveyor = codec, surveyor
        self._tables = OpenTables(self._medium, Lease(folder.path) if folder else None)
        self.link_folder = LinkFolder(folder, writable=not read_only) if folder else None
        self.links = LinkCache(self.link_folder)
        self.summary_folder = SummaryFolder(folder, writable=not read_only) if folder else None
        self._loading = new_lock()
        self._latest = b"", Snapshot(self._tables, Manifest())  # with the stored manifest
        self._oldest = 0  # the first generation whose files may yet be opened
        self._retired: list[weakref.ref[File]] = []  # since then, and not kept
        self._has_tidied_links = False
        if folder is None:
            return
        if read_only:
            folder.require_database()
        else:
            folder.create_if_absent(stored.encode(Manifest()), LOCK_TIMEOUT)
        self._link_states = tampering.link_states(folder.path)
        is_small = len(self._load(folder).manifest.tables) <= _FEW_TABLES
        _of_folders[id(self)] = self
        with suppress(FileError):  # if a writer is at work, they are its own
            has_leftovers = not read_only and is_small and bool(self.leftovers())
            if has_leftovers or (not read_only and (folder.is_marked or folder.has_retired_files)):
                transaction = self.begin(0)
                transaction.is_thorough |= has_leftovers
                transaction.rollback()

    def snapshot(self) -> Snapshot:
        """The last commit of any process: the same object until the next one, for one small read."""
        data, snapshot = self._latest
        if (folder := self.folder) is None or folder.manifest(STAMP_BYTES) == data[:STAMP_BYTES]:
            return snapshot
        return self._load(folder)

    @property
    def last_seen(self) -> Snapshot:
        """What `snapshot` last gave, without looking for a later commit."""
        return self._latest[1]

    def leftovers(self) -> list[str]:
        """The files with bytes that the last commit does not name: a running writer's, or a killed one's."""
        return self.folder.leftovers(self.snapshot().manifest.lengths()) if self.folder else []

    def is_intact(self) -> bool:
        """False if anything but a commit has changed a file that it trusts, since this was last asked."""
        folder, lease = self.folder, self._tables.lease
        assert folder and lease
        before, self._link_states = self._link_states, tampering.link_states(folder.path)
        with suppress(FileError):  # which opening it afresh meets again
            if lease.is_on_folder() and tampering.are_links_intact(before, self._link_states):
                catalog = self.snapshot().manifest.catalog
                is_there = not catalog or len(catalog.file.read(catalog.length - 1, catalog.length)) == 1
                is_whole = stored.is_whole(folder.manifest())
                return is_there and is_whole and tampering.are_verified_files_intact(folder)
        return False

    def begin(
        self, timeout: float = LOCK_TIMEOUT, on_wait: Callable[[float], None] | None = None
    ) -> Transaction:
        """Raises FileError if another writer has not finished within `timeout` seconds.

        Meanwhile `on_wait` is told what share of that time has gone, and may raise.
        """
        if self.read_only:
            raise InvalidInputError("cannot change a database that was opened read-only")
        self._lock(timeout, on_wait)
        try:
            base = self.snapshot()
            self._medium.generation = base.manifest.generation + 1
            transaction = Transaction(self._tables, base, partial(self._end_transaction, base.manifest))
            transaction.is_thorough = bool(self.folder and self.folder.is_marked)
            return transaction
        except BaseException:
            self._medium.unlock()
            raise

    def _lock(self, timeout: float, on_wait: Callable[[float], None] | None) -> None:
        started, waited = time.monotonic(), 0.0
        while not self._medium.lock(max(min(timeout - waited, _LOCK_SLICE), 0)):
            if (waited := time.monotonic() - started) >= timeout:
                name = "the database" if self.path is None else f'"{self.path}"'
                raise FileError(
                    f"{name} is locked: another writer did not finish within {timeout:g} seconds",
                    hint="SET lock_timeout to wait longer.",
                )
            if on_wait:
                on_wait(waited / timeout)

    # Following commits

    def _load(self, folder: Folder) -> Snapshot:
        with self._loading:
            assert self._tables.lease
            self._tables.lease.cover(self._oldest, None)  # first, so that no file of what is read can go
            while True:
                try:
                    (data, earlier), new = self._latest, _whole_manifest(folder)
                    if new != data or not data:
                        manifest = stored.decode(new, folder, earlier.manifest)
                        retired = self._follow(earlier.manifest, manifest) if data else []
                        self._advance(new, Snapshot(self._tables, manifest), retired)
                finally:
                    is_leased = self._renew_lease()
                if is_leased or folder.manifest() == new:
                    return self.last_seen

    def _follow(self, earlier: Manifest, manifest: Manifest) -> list[File]:
        """Of other writers' commits. Returns at least the files that they have retired."""
        was, now = (each.catalog.file if each.catalog else None for each in (earlier, manifest))
        retired = [was] if was and was is not now else []
        with suppress(FileError):  # which whoever reads those pages meets again
            for old, new in manifest.tables.differences(earlier.tables):
                with suppress(FileError):
                    if old:
                        retired += self._retired_from(old, new, manifest)
                        self._tables.succeed(old, new, manifest)
        return retired

    def _retired_from(self, old: TableEntry, new: TableEntry | None, manifest: Manifest) -> list[File]:
        """It also forgets the links of the columns that have gone."""
        files, table = self._tables.files(old), new.page.value if new else None
        ids = {it.id for it in old.page.value.columns} - {it.id for it in (table.columns if table else ())}
        if gone := {id for id in ids if not manifest.column_owner(id)}:  # or the table has been renamed
            self.links.forget_columns(gone)
        return [file for file in files if not table or file.name not in table.lengths]

    def _advance(self, data: bytes, snapshot: Snapshot, retired: Iterable[File]) -> None:
        self._retired += map(weakref.ref, retired)
        self._latest = data, snapshot

    def _renew_lease(self) -> bool:
        """Earlier snapshots need none once their retired files are mapped, so those can go at once."""
        manifest = self.last_seen.manifest
        while self._retired:
            if isinstance(file := self._retired[-1](), DiskFile) and not file.keep():
                break
            self._retired.pop()
        self._oldest = min(self._oldest, manifest.generation) if self._retired else manifest.generation
        if (lease := self._tables.lease) is None or lease.cover(self._oldest, manifest.generation):
            return True
        files = [manifest.catalog.file] if manifest.catalog else []
        for entry in manifest.tables.entries():  # without a lease, all must be mapped now
            files += self._tables.files(entry)
        lengths = manifest.lengths()
        for each in files:
            if isinstance(each, DiskFile) and not each.has_kept(lengths[each.name]):
                each.keep()
        return False

    # Ending a transaction

    def _end_transaction(self, base: Manifest, transaction: Transaction, draft: Snapshot | None) -> None:
        difference = None
        try:
            if draft:
                difference = self._commit(base, draft, transaction)
        finally:
            try:
                self._medium.rollbacks += difference is None and transaction.has_changes
                with suppress(FileError):
                    self._tidy(base, difference, transaction)
            finally:
                self._medium.unlock()

    def _commit(self, base: Manifest, draft: Snapshot, transaction: Transaction) -> Difference:
        generation, data = base.generation + 1, b""
        last_change = base.last_change if transaction.only_compacts else generation
        manifest = replace(draft.manifest, generation=generation, last_change=last_change)
        difference = Difference.between(base, manifest)
        if self.folder:
            if difference.retired:
                self.folder.mark()
            frees_room = manifest.size < base.size or len(manifest.tables) < len(base.tables)
            manifest, data = stored.write(
                self.folder, manifest, difference.lengths, frees_room=frees_room, anew=transaction.is_thorough
            )
        difference = difference.with_catalog(base, manifest)
        for entry in difference.entries:
            self._tables.mark(entry, is_draft=False)
        draft.manifest, draft.is_draft = manifest, False
        with self._loading:
            if self.last_seen.manifest.generation < generation:  # or a reader has got there first
                self._advance(data, draft, list(map(self._medium.file, difference.retired)))
                self._renew_lease()
        self.changed_rows += transaction.changed_rows
        return difference

    def _tidy(self, base: Manifest, difference: Difference | None, transaction: Transaction) -> None:
        is_known, latest = difference is not None, self.last_seen if difference else self.snapshot()
        # A commit that raised may yet have been made.
        difference = difference or Difference.between(base, latest.manifest).with_catalog(
            base, latest.manifest
        )
        if difference.drops_columns or not is_known or not self._has_tidied_links:
            self.links.remove_stale(latest)
            self._has_tidied_links = True
        if (folder := self.folder) is None:
            return
        assert self.summary_folder
        if difference.retired:
            self.summary_folder.remove_stale(difference.retired.__contains__)
            for other in filter(None, (ref() for ref in _of_folders.valuerefs())):
                if other.path == self.path:
                    with suppress(FileError):
                        other.snapshot()  # so that it maps what it still needs
        folder.tidy(difference.lengths, difference.retired, latest.manifest.generation)
        if transaction.is_thorough:
            folder.mark()
            lengths = latest.manifest.lengths()
            self.summary_folder.remove_stale(lambda file: file not in lengths)
            folder.sweep(lengths, latest.manifest.generation)


def _whole_manifest(folder: Folder) -> bytes:
    for _ in range(_REREADS):
        if stored.is_whole(data := folder.manifest()):
            return data
        time.sleep(0.001)
    return data
