"""The manifest as bytes: the line `oncedb FORMAT CHECKSUM`, then JSON.

Decoding trusts nothing, since the checksum only shows that the bytes are those that someone wrote.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from xxhash import xxh3_128_hexdigest

from oncedb.columns.arrow import flat_dtype
from oncedb.columns.symbols import MOST_ENTRIES, TABLE_BYTES
from oncedb.columns.tables import Field
from oncedb.columns.vectors import MAX_ROWS
from oncedb.datatypes.definitions import (
    MACRO,
    SEQUENCE,
    TABLE_MACRO,
    Definition,
    Macro,
    NumberSequence,
    Remarks,
    RowRules,
)
from oncedb.datatypes.types import BIGINT, INTEGER, LONGEST_ARRAY, Form, Kind, SqlType, array_of_size, map_of
from oncedb.errors import FileError
from oncedb.storage.extents import FILE_NAME, Extent
from oncedb.storage.records import ColumnRecord, Encoding, IndexRecord, Manifest, Part, TableRecord
from oncedb.storage.schema import ForeignKey, IndexDefinition, StoredView, TableSchema

FORMAT = 3
STAMP_BYTES = 64  # so many leading bytes tell one manifest from every other
_HEADER = re.compile(rb"oncedb (\d{1,9}) ([^\n]*)\n")


def encode(manifest: Manifest) -> bytes:
    tables = [_encode_table(table) for table in manifest.tables.values()]
    views = [vars(view) | {"remarks": vars(view.remarks)} for view in manifest.views.values()]
    whole = {"version": manifest.version, "tables": tables, "views": views, "schemas": manifest.schemas}
    types = {name: encode_type(type) for name, type in manifest.types.items()}
    definitions = [vars(each) | {"kind": each.kind} for each in manifest.definitions.values()]
    body = json.dumps({**whole, "types": types, "definitions": definitions}, separators=(",", ":")).encode()
    return f"oncedb {FORMAT} {xxh3_128_hexdigest(body)}\n".encode() + body


def decode(data: bytes, where: str, known: Mapping[str, TableRecord]) -> Manifest:
    """Tables whose version is among the `known` are taken from there."""
    header = _HEADER.match(data)
    if header and int(header[1]) > FORMAT:
        raise FileError(
            f"{where} has format version {int(header[1])}, and this OnceDB reads up to {FORMAT}",
            hint="Upgrade OnceDB to open it.",
        )
    if not header or int(header[1]) < 1:
        raise FileError(f"{where} is damaged, or is not a OnceDB manifest")
    body = data[header.end() :]
    if xxh3_128_hexdigest(body).encode() != header[2]:
        raise FileError(f"{where} is damaged: its checksum does not match")
    try:
        raw = json.loads(body)
        # The checksum does not cover the version.
        _require(("types" in raw) == (int(header[1]) >= 3), "its format version is wrong")
        if int(header[1]) == 1:
            raw["tables"] = list(map(_from_version_1, raw["tables"]))
        tables = [known.get(table["version"]) or _table(table) for table in raw["tables"]]
        manifest = Manifest(
            _text(raw["version"]),
            {table.name.lower(): table for table in tables},
            {view.name.lower(): view for view in map(_view, raw["views"])},
            tuple(map(_text, raw["schemas"])),
            {name: decode_type(*type) for name, type in raw.get("types", {}).items()},
            {(it.kind, it.name.lower()): it for it in map(_definition, raw.get("definitions", ()))},
        )
        _check_whole(manifest)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise FileError(f"{where} is damaged: {error}") from None
    return manifest


def _from_version_1(table: Any) -> Any:
    """It had no deletions, and an index listed every row."""
    _require("deleted" not in table, "its format version is wrong")
    indexes = [[*index, table["columns"][0]["rows"]] for index in table["built_indexes"]]
    return table | {"lineage": table["version"], "deleted": None, "built_indexes": indexes}


def _encode_table(table: TableRecord) -> dict[str, object]:
    schema = table.schema
    return {
        "name": table.name,
        "version": table.version,
        "fields": [field.name for field in schema.fields],
        "not_null": sorted(schema.not_null),
        "primary_key": schema.primary_key,
        "unique": schema.unique,
        "foreign_keys": [vars(key) for key in schema.foreign_keys],
        "indexes": [vars(index) for index in schema.indexes],
        "defaults": schema.defaults,
        "partitioned_by": schema.partitioned_by,
        "checks": schema.rules.checks,
        "generated": schema.rules.generated,
        "collations": schema.rules.collations,
        "remarks": vars(schema.remarks),
        "columns": [_encode_column(column) for column in table.columns],
        "built_indexes": [
            [field, *map(_encode_column, (index.keys, index.offsets, index.rows)), index.covered]
            for field, index in table.indexes.items()
        ],
        "lineage": table.lineage,
        "deleted": table.deleted and _encode_column(table.deleted),
    }


def _encode_column(column: ColumnRecord) -> dict[str, object]:
    return vars(column) | {
        "type": encode_type(column.type),
        "parts": {part: vars(extent) for part, extent in column.parts.items()},
        "members": list(map(_encode_column, column.members)),
    }


def encode_type(type: SqlType) -> list[object]:
    members = [[name, encode_type(member)] for name, member in type.members]
    return [type.named_kind.name, type.precision or type.size, type.scale, *members, *type.labels]


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _text(raw: object) -> str:
    if not isinstance(raw, str):
        raise ValueError(f"{raw!r} is not text")
    return raw


def _int(raw: object, low: int, high: int) -> int:
    if type(raw) is not int or not low <= raw <= high:
        raise ValueError(f"{raw!r} is not a number from {low} to {high}")
    return raw


def _view(raw: Any) -> StoredView:
    columns, materialized = tuple(map(_text, raw["columns"])), raw.get("materialized") is True
    return StoredView(
        _text(raw["name"]), _text(raw["sql"]), columns, _text(raw["dialect"]), materialized, _remarks(raw)
    )


def _remarks(owner: Any) -> Remarks:
    raw = owner.get("remarks", {})
    columns = tuple((_int(at, 0, MAX_ROWS), _text(text)) for at, text in raw.get("columns", ()))
    return Remarks(_comment(raw.get("whole")), columns)


def _comment(raw: object) -> str | None:
    return None if raw is None else _text(raw)


def _definition(raw: Any) -> Definition:
    name, comment = _text(raw["name"]), _comment(raw["comment"])
    if raw["kind"] != SEQUENCE:
        _require(raw["kind"] in (MACRO, TABLE_MACRO), "an unknown kind of definition")
        return Macro(name, raw["kind"], _text(raw["sql"]), comment)
    start, step, low, high = (
        _int(raw[key], *BIGINT.bounds) for key in ("start", "step", "least", "greatest")
    )
    _require(step and low <= start <= high, "a bad sequence")
    cycles, drawn = raw["cycles"] is True, _int(raw["drawn"], 0, 2**64)
    return NumberSequence(name, _text(raw["id"]), start, step, low, high, cycles, drawn, comment)


def _table(raw: Any) -> TableRecord:
    columns = tuple(map(_column, raw["columns"]))
    _require(len({column.rows for column in columns}) == 1, "a table's columns differ in length")
    count = columns[0].rows

    def position(field: object) -> int:
        return _int(field, 0, len(columns) - 1)

    def foreign_key(key: Any) -> ForeignKey:
        fields, parent_fields = tuple(map(position, key["fields"])), tuple(key["parent_fields"])
        return ForeignKey(fields, _text(key["parent"]), parent_fields, key["enforced"] is True)

    def declared_index(index: Any) -> IndexDefinition:
        further = tuple(map(position, index.get("further", ())))
        return IndexDefinition(
            _text(index["name"]), position(index["field"]), further, index.get("unique") is True
        )

    schema = TableSchema(
        tuple(Field(_text(name), c.type) for name, c in zip(raw["fields"], columns, strict=True)),
        frozenset(map(position, raw["not_null"])),
        tuple(map(position, raw["primary_key"])),
        tuple(tuple(map(position, key)) for key in raw["unique"]),
        tuple(map(foreign_key, raw["foreign_keys"])),
        tuple(map(declared_index, raw["indexes"])),
        tuple((position(field), _text(sql)) for field, sql in raw["defaults"]),
        tuple(map(position, raw["partitioned_by"])),
        RowRules(
            tuple(map(_text, raw.get("checks", ()))),
            tuple((position(field), _text(sql)) for field, sql in raw.get("generated", ())),
            tuple((position(field), _text(name)) for field, name in raw.get("collations", ())),
        ),
        _remarks(raw),
    )
    indexes = {
        position(field): IndexRecord(_column(keys), _column(offsets), _column(rows), _int(covered, 0, count))
        for field, keys, offsets, rows, covered in raw["built_indexes"]
    }
    for field, index in indexes.items():
        _require(index.keys.encoding is not Encoding.COMPRESSED, "an index has compressed keys")
        _require(index.keys.type == columns[field].type, "an index has keys of the wrong type")
        _require(all(c.type == INTEGER and c.width == 4 for c in (index.offsets, index.rows)), "a bad index")
    deleted = None if raw["deleted"] is None else _deleted(raw["deleted"], count)
    name, version, lineage = (_text(raw[key]) for key in ("name", "version", "lineage"))
    return TableRecord(name, version, schema, columns, indexes, lineage, deleted)


def _deleted(raw: Any, rows: int) -> ColumnRecord:
    column = _column(raw)
    plain = column.type == INTEGER and column.width == 4 and not column.nullable
    low, high = column.bounds or (-1, -1)
    _require(plain and 0 < column.rows <= rows and low >= 0 and high < rows, "a bad list of deleted rows")
    return column


def decode_type(name: str, precision: object, scale: object, *members: Any) -> SqlType:
    if (kind := Kind[name]) in (Kind.LIST, Kind.STRUCT):
        _require(kind is Kind.STRUCT or len(members) == 1, "a list has one type of element")
        return SqlType(kind, members=tuple((_text(field), decode_type(*type)) for field, type in members))
    if kind is Kind.ARRAY:
        return array_of_size(decode_type("LIST", 0, 0, *members).element, _int(precision, 1, LONGEST_ARRAY))
    if kind is Kind.MAP:
        fields = dict(decode_type("LIST", 0, 0, *members).element.members)
        _require(list(fields) == ["key", "value"], "a map's entry is a key and a value")
        return map_of(*fields.values())
    if kind is Kind.ENUM:
        _require(0 < len(members) == len(set(map(_text, members))), "an ENUM has values, all different")
        return SqlType(kind, labels=members)
    if kind is not Kind.DECIMAL:
        return SqlType(kind)
    digits = _int(precision, 1, 38)
    return SqlType(kind, digits, _int(scale, 0, digits))


def _extent(raw: Any) -> Extent:
    _require(FILE_NAME.fullmatch(raw["file"]), f"{raw['file']!r} is not the name of a column file")
    checksums = (_int(raw[name], 0, 2**64 - 1) for name in ("blocks", "tail"))
    return Extent(raw["file"], _int(raw["length"], 1, 2**62), *checksums)


def _column(raw: Any) -> ColumnRecord:
    type, encoding = decode_type(*raw["type"]), Encoding(raw["encoding"])
    _require((type.form is Form.TEXT) == (encoding is not Encoding.FLAT), f"{type} cannot be {encoding}")
    _require(type.is_text or encoding is not Encoding.COMPRESSED, f"{type} cannot be {encoding}")
    bounds = None
    if raw["bounds"] is not None:
        _require(type.is_ordinal or encoding is Encoding.CODED, f"{type} cannot have bounds")
        low, high = raw["bounds"]
        least, greatest = (0, MOST_ENTRIES - 1) if encoding is Encoding.CODED else type.bounds
        bounds = _int(low, least, greatest), _int(high, low, greatest)
    column = ColumnRecord(
        type,
        encoding,
        _int(raw["width"], 1, 16),
        _text(raw["version"]),
        _int(raw["rows"], 0, MAX_ROWS),
        {Part(part): _extent(extent) for part, extent in raw["parts"].items()},
        bounds,
        raw["ascending"] is True,
        _int(raw["sampled_rows"], 0, MAX_ROWS),
        _int(raw["sampled_distinct"], 0, MAX_ROWS),
        _text(raw.get("id", raw["version"])),  # version 1 has none
        _int(raw.get("spare_bits", 0), 0, 127),
        tuple(map(_column, raw.get("members", ()))),
    )
    members = [member for _, member in type.members if encoding is Encoding.NESTED]
    _require([member.type for member in column.members] == members, "a column's members are not its type's")
    _require(members or encoding is not Encoding.NESTED, f"{type} cannot be {encoding}")
    _require(column.width in _widths(column), f"{type} cannot be {column.width} bytes wide")
    _require(_lengths_fit(column), "a column's files do not fit its rows")
    _require(not column.ascending or (type.is_ordinal and not column.nullable), "a false order")
    return column


def _widths(column: ColumnRecord) -> tuple[int, ...]:
    if column.encoding is not Encoding.FLAT:
        return (1, 2, 4) if column.encoding is Encoding.CODED else (4, 8)
    return (1, 2, 4, 8, 16) if column.type.is_ordinal else (flat_dtype(column.type).itemsize,)


def _lengths_fit(column: ColumnRecord) -> bool:
    rows, width, is_struct = column.rows, column.width, column.type.kind is Kind.STRUCT
    if any(member.rows != rows for member in column.members if is_struct or not rows):
        return False
    if not rows:
        return not column.parts
    values, offsets = column.length(Part.VALUES), column.length(Part.OFFSETS)
    if (column.length(Part.VALID), column.length(Part.VALID_BITS)) not in ((0, 0), (rows, 0), (0, rows // 8)):
        return False
    if column.length(Part.SYMBOLS) != (TABLE_BYTES if column.encoding is Encoding.COMPRESSED else 0):
        return False
    if column.encoding is Encoding.NESTED:
        return (
            not values
            and not column.length(Part.BYTES)
            and offsets == (0 if is_struct else (rows + 1) * width)
        )
    if column.encoding in (Encoding.TEXT, Encoding.COMPRESSED):
        return values == 0 and offsets == (rows + 1) * width
    if column.encoding is Encoding.CODED:
        highest = column.bounds[1] if column.bounds else 0
        return values == rows * width and offsets % 4 == 0 and highest < column.entries
    return values == rows * width and offsets == 0


def _check_whole(manifest: Manifest) -> None:
    files = [extent.file for extent in manifest.extents()]
    _require(len(set(files)) == len(files), "two columns share a file")
    versions = [column.version for table in manifest.tables.values() for column in table.all_columns()]
    _require(len(set(versions)) == len(versions), "two columns share a version")
    ids = [column.id for table in manifest.tables.values() for column in table.columns]
    _require(len(set(ids)) == len(ids), "two columns share an id")
    for table in manifest.tables.values():
        keys = (*table.schema.unique, *(key.fields for key in table.schema.foreign_keys))
        _require(all(keys), "a key has no columns")
        for key in table.schema.foreign_keys:
            parent = manifest.tables[key.parent.lower()].columns
            theirs = [parent[_int(field, 0, len(parent) - 1)].type.form for field in key.parent_fields]
            _require(theirs == [table.columns[field].type.form for field in key.fields], "a bad key")
