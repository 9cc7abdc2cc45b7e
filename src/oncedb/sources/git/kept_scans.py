"""What a walk through history leaves for later ones: its rows, and the commits that it read.

The rows serve the same scan while the refs and objects are the same. The commits serve any later walk.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from oncedb.columns.vectors import PADDING, Relation, arrays_of
from oncedb.git.repository import Pinned, Repository
from oncedb.git.scans import Request, ScannedRows
from oncedb.git.stores import kept_of

_ROWS, _COMMITS = "scans", "commits"
_WALKING = ("commits", "ref_commits", "commit_trees", "commit_blobs", "commit_files", "files")
_FEW_KEYS = 16  # so few objects are read sooner than the store's files are checked


def identity_of(request: Request, fields: Sequence[int]) -> bytes | None:
    """None for a scan that is not to be kept."""
    if request.table not in _WALKING or "blob_content" in request.fields:
        return None
    if any(
        len(request.keys[name]) < _FEW_KEYS for name in request.keys.keys() & {"commit_hash", "tree_hash"}
    ):
        return None
    return _digest(request.table, list(fields), sorted((k, sorted(v)) for k, v in request.keys.items()))


class KeptScan:
    """One scan of one repository. Make it within `reading`."""

    def __init__(self, pinned: Pinned, identity: bytes, budget: int) -> None:
        repository = Repository(pinned)
        self._kept, version = kept_of(repository, budget)
        self._key, self._state = (pinned.location.id, identity), _digest(version, repository.refs())
        self._pieces: list[Relation] | None = []
        self._size = 0

    def pieces(self) -> list[Relation] | None:
        state, pieces = self._kept.get(_ROWS, self._key) or (None, None)
        return pieces if state == self._state else None

    def commits(self) -> tuple[bytes, int]:
        """What `scan` takes: those that are known, and how many bytes more could be kept."""
        known = self._kept.get(_COMMITS, None) or b""
        return known, self._kept.largest * 9 // 10 - len(known)

    def add(self, batches: Sequence[ScannedRows], piece: Relation) -> None:
        """Rows that come with a warning are not kept, since the next scan must warn too."""
        self._size += _size_of(piece)
        if self._size > self._kept.largest or any(batch.warnings for batch in batches):
            self._pieces = None
        elif self._pieces is not None and piece.rows:
            self._pieces.append(piece)
        for batch in batches:
            if batch.commits:
                self._kept.put(_COMMITS, None, batch.commits, len(batch.commits))

    def finish(self) -> None:
        if self._pieces is not None:
            self._kept.put(_ROWS, self._key, (self._state, self._pieces), self._size)


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()


def _size_of(piece: Relation) -> int:
    return sum(array.nbytes + PADDING for array in arrays_of(piece.vectors))
