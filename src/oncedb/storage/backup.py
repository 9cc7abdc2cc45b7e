"""Copies one snapshot of a database to a new folder, beside any writers."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from oncedb.columns.vectors import PADDING, Array
from oncedb.errors import FileError
from oncedb.file_system import Access, sync, sync_path
from oncedb.storage.catalog import stored
from oncedb.storage.catalog.manifest import BLOCK, CatalogFile
from oncedb.storage.catalog.pages import PageWriter
from oncedb.storage.database import Database
from oncedb.storage.extents import checksums
from oncedb.storage.media.folder import MANIFEST, Folder
from oncedb.storage.media.system import created, failing_as, write_at
from oncedb.storage.records import TableRecord
from oncedb.storage.snapshot import Snapshot


def back_up(database: Database, target: str, report: Callable[[str, float], None]) -> Snapshot:
    """Returns what it has copied. `target` must be missing or empty, and appears whole or not at all."""
    source, target, snapshot = database.folder, os.path.realpath(target), database.snapshot()
    assert source
    with failing_as("write", target):
        if os.path.lexists(target) and (not os.path.isdir(target) or os.listdir(target)):
            raise FileError(f'"{target}" exists already', hint="Give a new or empty folder.")
        if os.path.commonpath([target, own := os.path.realpath(source.path)]) == own:
            raise FileError(f'"{target}" is inside the database')
        os.makedirs(parent := os.path.dirname(target), exist_ok=True)
        draft = tempfile.mkdtemp(".part", f".{os.path.basename(target)[:100]}.", parent)
        try:
            _copy(source, snapshot, draft, report)
            if access := Access.narrowest([target if os.path.isdir(target) else own]):
                access.give_to(draft)
            sync_path(draft)
            os.replace(draft, target)
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            raise
        sync_path(parent)
    return snapshot


def _copy(source: Folder, snapshot: Snapshot, target: str, report: Callable[[str, float], None]) -> None:
    manifest, done = snapshot.manifest, 0
    for table in manifest.tables.values():
        for name, data in _files_of(source, table):
            report(f"copying {table.name.lstrip(BLOCK[0])}", done / max(manifest.size, done + 1))
            _write(f"{target}/{name}", data, PADDING, source.rights_of(name))
            done += len(data)
    writer, access = PageWriter(source.file(source.new_name("catalog")), 0), source.access()
    places, catalog = stored.place_pages(manifest, writer), CatalogFile(writer.file, *[writer.length] * 2)
    pages = np.frombuffer(b"".join(writer.parts), np.uint8)
    _write(f"{target}/{writer.file.name}", pages, stored.room_after(writer.length), access)
    _write(f"{target}/{MANIFEST}", stored.encode(replace(manifest, catalog=catalog), places), 0, access)


def _files_of(source: Folder, table: TableRecord) -> Iterator[tuple[str, Array]]:
    for extent in (extent for column in table.all_columns() for extent in column.parts.values()):
        data = (file := source.file(extent.file)).pin(extent.length)
        if checksums(data) != (extent.blocks, extent.tail):
            hint = "If it is an index's, `oncedb check --repair` mends it."
            raise FileError(f"{file.description} is damaged: its checksum does not match", hint=hint)
        yield extent.file, data


def _write(path: str, data: Array | bytes, zeros: int, access: Access | None) -> None:
    with created(path, access) as descriptor:
        write_at(descriptor, 0, data)
        write_at(descriptor, len(data), bytes(zeros))
        sync(descriptor)
