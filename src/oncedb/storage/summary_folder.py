"""The files of summaries. Storage only knows which column files each was made from."""

from __future__ import annotations

from collections.abc import Callable

from oncedb.storage.cache_folder import CacheFile, CacheFolder
from oncedb.storage.media.folder import Folder


class SummaryFolder(CacheFolder[CacheFile]):
    def __init__(self, database: Folder, *, writable: bool) -> None:
        super().__init__(database, "summaries", r"[0-9a-f]{32}\.(summary|notes)", writable=writable)

    def _item(self, file: CacheFile) -> CacheFile:
        if not all(isinstance(name, str) for name in file.header["made_from"]):
            raise ValueError("a malformed header")
        return file

    def remove_stale(self, is_gone: Callable[[str], bool]) -> None:
        """So that no value stays in a summary once it has left its table's files."""
        self.remove_unless(lambda file: not any(map(is_gone, file.header["made_from"])))
