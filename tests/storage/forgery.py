"""Changes a database as a stranger might, leaving every checksum right."""

import json
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from oncedb.columns.vectors import PADDING
from oncedb.storage import Database
from oncedb.storage.catalog import stored
from oncedb.storage.catalog.json_form import MALFORMED
from oncedb.storage.catalog.manifest import CatalogFile
from oncedb.storage.catalog.pages import PagedMap, PageWriter
from oncedb.storage.extents import checksums
from oncedb.storage.media.folder import Folder


@contextmanager
def manifest(path, forgets_claims=False):
    """Yields the JSON of its tables and views, to be changed in place."""
    folder = Folder(str(path))
    old = Database(path, read_only=True).snapshot().manifest
    maps = {"tables": old.tables, "views": old.views}
    raw = {key: [json.loads(entry.page.stored()) for entry in it.entries()] for key, it in maps.items()}
    yield raw
    writer, places = PageWriter(folder.file(old.catalog.file.name), 0), []
    for key, it in maps.items():
        forged = PagedMap()
        for entry, value in zip(it.entries(), raw[key], strict=True):
            forged = forged.changed(entry.name, value)
        places.append(forged.place(writer, lambda value: value))
    claims = PagedMap() if forgets_claims else old.claims
    for table in raw["tables"] * (not forgets_claims):
        with suppress(*MALFORMED):
            for claim in {f"parent {key['parent'].lower()}" for key in table["foreign_keys"]}:
                claims = claims.changed(claim, sorted({*claims.get(claim, ()), table["name"].lower()}))
    places += [claims.place(writer, list), writer.place(old.declarations, None)]
    catalog = CatalogFile(writer.file, writer.length, writer.length)
    (path / writer.file.name).write_bytes(b"".join(writer.parts))
    (path / "oncedb.manifest").write_bytes(stored.encode(replace(old, catalog=catalog), places))


def table(raw, name):
    return next(table for table in raw["tables"] if table["name"] == name)


@contextmanager
def array(path, extent, dtype=np.uint8):
    """Yields the values in a file, to be changed in place. `extent` is its part of the manifest's JSON."""
    file = path / extent["file"]
    data = np.frombuffer(file.read_bytes(), np.uint8, extent["length"]).copy()
    yield data.view(dtype)
    file.unlink()  # it may be mapped
    file.write_bytes(data.tobytes() + bytes(PADDING))
    extent["blocks"], extent["tail"] = checksums(data)


@contextmanager
def link_file(path, role):
    """Yields the facts and the arrays of the only file of a role, to be changed in place."""
    folder = Database(path).link_folder
    [item] = [item for item in folder.news() if item.role == role]
    item = replace(item, facts=dict(item.facts), arrays=[array.copy() for array in item.arrays])
    yield item.facts, item.arrays
    folder.write(item)
