"""A manifest on disk: the line `oncedb FORMAT CHECKSUM`, then JSON that refers to pages of the catalog.

In formats 1 and 2 the JSON had everything, and there was no catalog.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

from xxhash import xxh3_128_hexdigest

from oncedb.errors import FileError
from oncedb.storage.catalog import json_form
from oncedb.storage.catalog.json_form import MALFORMED, as_int, as_text, require
from oncedb.storage.catalog.manifest import CatalogFile, Manifest
from oncedb.storage.catalog.pages import Page, PagedMap, PageWriter
from oncedb.storage.media.folder import MANIFEST_BYTES, Folder
from oncedb.storage.media.medium import FILE_NAME

FORMAT = 3
STAMP_BYTES = 64  # so many leading bytes tell one manifest from every other
_HEADER = re.compile(rb"oncedb (\d{1,9}) ([^\n]*)\n")
_LEAST_WASTE = 1 << 18  # bytes of old pages that are worth a new catalog
_LEAST_ROOM = 1 << 14  # after the catalog's pages, for the commits that free a full disk
_SHARE_OF_ROOM = 32


def encode(manifest: Manifest, places: object = None) -> bytes:
    catalog = manifest.catalog and [manifest.catalog.file.name, *manifest.catalog[1:]]
    numbers = [manifest.generation, manifest.last_change, manifest.size]
    raw = {"version": manifest.version, "numbers": numbers, "catalog": catalog, "pages": places}
    body = json.dumps(raw, separators=(",", ":")).encode().ljust(MANIFEST_BYTES - len(_header(b"")))
    return _header(body) + body


def _header(body: bytes) -> bytes:
    return f"oncedb {FORMAT} {xxh3_128_hexdigest(body)}\n".encode()


def write(
    folder: Folder, manifest: Manifest, named: Collection[str], *, frees_room: bool, anew: bool = False
) -> tuple[Manifest, bytes]:
    """Commits it, with the `named` files. Returns it as it then is, and its bytes.

    Only the pages that have changed are written, unless the catalog has doubled or is wanted `anew`.
    """
    writer, places, catalog = _write_catalog(folder, manifest, frees_room=frees_room, anew=anew)
    data = encode(manifest := replace(manifest, catalog=catalog), places)
    folder.publish(data, {*named, writer.file.name})
    writer.settle()
    return manifest, data


def _write_catalog(
    folder: Folder, manifest: Manifest, *, frees_room: bool, anew: bool
) -> tuple[PageWriter, object, CatalogFile]:
    """To a new file if one is due and can be written, and otherwise to the end of the old one."""
    old = manifest.catalog
    if old is None:
        return _start_catalog(folder, manifest)
    if anew or old.length > 2 * old.first_length + _LEAST_WASTE:
        with suppress(FileError):
            return _start_catalog(folder, manifest)
    writer = PageWriter(old.file, old.length)
    places = _write_pages(folder, manifest, writer, frees_room=frees_room)
    return writer, places, old._replace(length=writer.length)


def _start_catalog(folder: Folder, manifest: Manifest) -> tuple[PageWriter, object, CatalogFile]:
    writer = PageWriter(folder.file(folder.new_name("catalog")), 0)
    places = _write_pages(folder, manifest, writer, frees_room=False)
    return writer, places, CatalogFile(writer.file, writer.length, writer.length)


def _write_pages(folder: Folder, manifest: Manifest, writer: PageWriter, *, frees_room: bool) -> object:
    start, places = writer.length, place_pages(manifest, writer)
    room = room_after(writer.length)
    folder.write_with_room(writer.file.name, start, b"".join(writer.parts), room, may_take_it=frees_room)
    return places


def room_after(length: int) -> int:
    return _LEAST_ROOM + length // _SHARE_OF_ROOM


def place_pages(manifest: Manifest, writer: PageWriter) -> object:
    return [
        manifest.tables.place(writer, json_form.encode_table),
        manifest.views.place(writer, json_form.encode_view),
        manifest.claims.place(writer, list),
        writer.place(manifest.declarations, json_form.encode_declarations),
    ]


def is_whole(data: bytes) -> bool:
    header = _HEADER.match(data)
    return bool(header and xxh3_128_hexdigest(data[header.end() :]).encode() == header[2])


def decode(data: bytes, folder: Folder, earlier: Manifest) -> Manifest:
    """It reads no table. What has not changed since `earlier` is shared with that."""
    header, where = _HEADER.match(data), folder.description
    if header and int(header[1]) > FORMAT:
        raise FileError(
            f"{where} has format version {int(header[1])}, and this OnceDB reads up to {FORMAT}",
            hint="Upgrade OnceDB to open it.",
        )
    if not header or int(header[1]) < 1:
        raise FileError(f"{where} is damaged, or is not a OnceDB manifest")
    if not is_whole(data):
        raise FileError(f"{where} is damaged: its checksum does not match")
    try:
        raw = json.loads(data[header.end() :])
        # The checksum does not cover the version.
        require(("pages" in raw) == (int(header[1]) == FORMAT), "its format version is wrong")
        manifest = _from_pages(raw, folder) if "pages" in raw else _from_one_file(raw, int(header[1]))
    except MALFORMED as error:
        raise FileError(f"{where} is damaged: {error}") from None
    with suppress(FileError):  # the folder may hold another database now
        return replace(
            manifest,
            tables=manifest.tables.sharing(earlier.tables),
            views=manifest.views.sharing(earlier.views),
            claims=manifest.claims.sharing(earlier.claims),
            declarations=manifest.declarations.or_earlier(earlier.declarations),
        )
    return manifest


def _from_pages(raw: Any, folder: Folder) -> Manifest:
    generation, last_change, size = (as_int(number, 0, 10**17) for number in raw["numbers"])
    manifest = Manifest(as_text(raw["version"]), generation, last_change, size)
    if raw["catalog"] is None:
        return manifest
    name, length, first_length = raw["catalog"]
    require(FILE_NAME.fullmatch(name) and name.endswith(".catalog"), f"{name!r} is no name of a catalog")
    file, (tables, views, claims, declarations) = folder.file(name), raw["pages"]
    return replace(
        manifest,
        tables=PagedMap.at(file, tables, json_form.named(json_form.decode_table)),
        views=PagedMap.at(file, views, json_form.named(json_form.decode_view)),
        claims=PagedMap.at(file, claims, lambda _, keys: tuple(map(as_text, keys))),
        declarations=Page.at(file, declarations, json_form.decode_declarations),
        catalog=CatalogFile(file, as_int(length, 1, 2**62), as_int(first_length, 1, length)),
    )


def _from_one_file(raw: Any, format: int) -> Manifest:
    manifest = Manifest(declarations=Page(json_form.decode_declarations(raw)))
    for each in raw["tables"]:
        table = json_form.decode_table(_from_format_1(each) if format == 1 else each)
        manifest = manifest.with_table(table.name, table)
    for view in map(json_form.decode_view, raw["views"]):
        manifest = replace(manifest, views=manifest.views.changed(view.name, view))
    return replace(manifest, version=as_text(raw["version"]))


def _from_format_1(table: Any) -> Any:
    """It had no deletions, and an index listed every row."""
    require("deleted" not in table, "its format version is wrong")
    indexes = [[*index, table["columns"][0]["rows"]] for index in table["built_indexes"]]
    return table | {"lineage": table["version"], "deleted": None, "built_indexes": indexes}
