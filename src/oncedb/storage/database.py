"""An open database: the latest snapshot for readers, and a transaction for the one writer."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress

from oncedb.columns.surveys import Surveyor
from oncedb.columns.symbols import Codec
from oncedb.errors import FileError, InvalidInputError
from oncedb.forking import new_lock
from oncedb.storage.folder import Folder
from oncedb.storage.links.cache import LinkCache
from oncedb.storage.links.files import LinkFolder
from oncedb.storage.manifest import STAMP_BYTES, decode, encode
from oncedb.storage.medium import Medium, Memory
from oncedb.storage.records import Manifest
from oncedb.storage.snapshot import Snapshot
from oncedb.storage.summary_folder import SummaryFolder
from oncedb.storage.transaction import Transaction

LOCK_TIMEOUT = 10.0  # seconds
_LOCK_SLICE = 0.05  # seconds of waiting between calls of `on_wait`


class Database:
    """A folder, or memory if there is no path. Any number of threads and processes may share one.

    A missing or empty folder becomes a database, unless `read_only`; any other folder is refused.
    It holds no descriptors or threads, so there is nothing to close: mappings go with their last user.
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
        self._medium: Medium
        if self.path is None:
            self._medium = Memory(encode(Manifest()))
        else:
            self._medium = folder = Folder(self.path)
            if read_only:
                folder.require_database()
            else:
                folder.create_if_absent(encode(Manifest()), LOCK_TIMEOUT)
        self._medium.codec, self._medium.surveyor = codec, surveyor
        self.link_folder = None if self.path is None else LinkFolder(self.path, writable=not read_only)
        self.links = LinkCache(self.link_folder)
        self.summary_folder = None if self.path is None else SummaryFolder(self.path, writable=not read_only)
        self._loading = new_lock()
        self.last_seen_at = 0  # no file of `last_seen` was written after this time
        self._latest: tuple[bytes | None, Snapshot] = None, Snapshot(self._medium, Manifest())
        self.snapshot()
        if not read_only and self.leftovers():
            with suppress(FileError):  # if a writer is at work, they are its own
                self.begin(0).rollback()

    def snapshot(self) -> Snapshot:
        """The last commit of any process: the same object until the next one, for one small read."""
        stamp, snapshot = self._latest
        return snapshot if self._medium.manifest(STAMP_BYTES) == stamp else self._load(None)

    @property
    def last_seen(self) -> Snapshot:
        """What `snapshot` last gave, without looking for a later commit."""
        return self._latest[1]

    def leftovers(self) -> list[str]:
        """The files with bytes that the last commit does not name: a running writer's, or a killed one's."""
        return self._medium.leftovers(self.snapshot().manifest.lengths())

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
            return Transaction(self._medium, self.snapshot(), self._end_transaction)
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

    def _load(self, committed: Snapshot | None) -> Snapshot:
        with self._loading:
            while True:
                stamp, snapshot = self._latest
                data = self._medium.manifest()
                if data[:STAMP_BYTES] == stamp:
                    return snapshot
                earlier = committed or snapshot
                known = {table.version: table for table in earlier.manifest.tables.values()}
                manifest = decode(data, self._medium.describe(), known)
                if committed and manifest.version == committed.version:
                    snapshot = committed
                else:
                    snapshot = Snapshot(self._medium, manifest, earlier)
                # A file that has gone is damage, unless a later commit removed it.
                pinned = all(table.is_pinned for table in snapshot.tables)
                if pinned or self._medium.manifest(STAMP_BYTES) == data[:STAMP_BYTES]:
                    # Without its stamp it is loaded again next time, when the files may be in reach.
                    self._latest = data[:STAMP_BYTES] if pinned else None, snapshot
                    self.last_seen_at = self._medium.committed_at()
                    self.links.forget_stale(snapshot)
                    return snapshot

    def _end_transaction(self, committed: Snapshot | None) -> None:
        try:
            # The manifest is read back, since a commit that raised may yet have replaced it.
            with suppress(FileError):
                snapshot = self._load(committed)
                files, summaries = snapshot.manifest.lengths(), self.summary_folder
                self._medium.sweep(files, lambda: summaries.remove_stale(files) if summaries else None)
                self.links.remove_stale(snapshot)
        finally:
            self._medium.unlock()
