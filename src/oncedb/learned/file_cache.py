"""Kept columns in the folder that the setting `file_cache` names, for later processes.

Each is a database of one column, in a folder that only its user can enter and that appears when it is whole.
Whatever cannot be read or written there is read from its files again.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_128_hexdigest

from oncedb.columns.tables import Field, TableRef
from oncedb.columns.vectors import Relation
from oncedb.engine.settings import Settings
from oncedb.errors import Error
from oncedb.learned.kept_table import TABLE, KeptColumn, Parts, new_table
from oncedb.storage import Database, TableSchema
from oncedb.version import __version__

_OURS = re.compile(r"[0-9a-f]{32}\.kept(\.\w+\.part)?")
_ABANDONED_SECONDS = 3600  # after which a part is no running process's
_PARTS, _COLUMN = "parts.json", "column"


class FileCache:
    def __init__(self, settings: Settings, ref: TableRef) -> None:
        assert settings.file_cache
        self._folder, self._settings = Path(settings.file_cache), settings
        self._table = __version__, ref, None if os.path.isabs(ref.name) or "://" in ref.name else os.getcwd()

    def parts(self, field: Field) -> Parts | None:
        """Of the column that is there."""
        found = self._note(self._entry(field))
        return found and found[0]

    def load(self, field: Field) -> KeptColumn | None:
        """It has been verified."""
        if not (found := self._note(entry := self._entry(field))):
            return None
        try:
            table = Database(entry / _COLUMN, read_only=True).snapshot().table(TABLE)
            if table.version == found[1]:
                table.vector(0), table.zones(0), table.statistics(0)
                with suppress(OSError):
                    os.utime(entry)
                return KeptColumn(table, 0, found[0])
        except (Error, OSError):
            pass
        shutil.rmtree(entry, ignore_errors=True)
        return None

    def store(self, field: Field, column: KeptColumn) -> None:
        """In place of any earlier one. Those that were used longest ago make room."""
        entry, (table, position, parts) = self._entry(field), column
        with suppress(Error, OSError):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            shutil.rmtree(entry, ignore_errors=True)
            with tempfile.TemporaryDirectory(".part", f"{entry.name}.", self._folder) as made:
                rows = [Relation((table.vector(position),), table.rows)]
                database = Database(f"{made}/{_COLUMN}")
                note = [*parts, new_table(database, TableSchema((field,)), rows, 1).version]
                Path(made, _PARTS).write_text(json.dumps([_digest(note), note]))
                os.rename(made, entry)
            self._trim()

    def _entry(self, field: Field) -> Path:
        return self._folder / f"{xxh3_128_hexdigest(ascii((self._table, field)).encode())}.kept"

    def _note(self, entry: Path) -> tuple[Parts, str] | None:
        """Also the version of its table. What another user could have written does not count."""
        with suppress(OSError, ValueError, TypeError):
            status = entry.lstat()
            if status.st_uid == os.geteuid() and not status.st_mode & 0o077:
                digest, note = json.loads((entry / _PARTS).read_text())
                if digest == _digest(note):
                    return Parts(tuple(note[0]), tuple(note[1])), note[2]
        return None

    def _trim(self) -> None:
        ours = [
            (each.lstat().st_mtime, each) for each in self._folder.iterdir() if _OURS.fullmatch(each.name)
        ]
        room = self._settings.file_cache_size
        for used, entry in sorted(ours, reverse=True):
            if entry.suffix == ".kept":
                size = sum(each.lstat().st_size for each in entry.rglob("*"))
                is_wanted = size <= room
                room -= size * is_wanted
            else:
                is_wanted = used > time.time() - _ABANDONED_SECONDS
            if not is_wanted:
                shutil.rmtree(entry, ignore_errors=True)


def _digest(note: object) -> str:
    return xxh3_128_hexdigest(json.dumps(note).encode())
