"""The records of tables, views and declarations as JSON, and back.

Decoding trusts nothing, since a checksum only shows that the bytes are those that someone wrote.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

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
from oncedb.storage.extents import Extent
from oncedb.storage.media.medium import FILE_NAME
from oncedb.storage.records import (
    ColumnRecord,
    Compaction,
    Declarations,
    Encoding,
    IndexRecord,
    Part,
    TableRecord,
)
from oncedb.storage.schema import ForeignKey, IndexDefinition, StoredView, TableSchema

Named = TypeVar("Named", TableRecord, StoredView)

MALFORMED = ValueError, TypeError, LookupError, AttributeError, RecursionError


def named(decode: Callable[[Any], Named]) -> Callable[[str, Any], Named]:
    def checked(name: str, raw: Any) -> Named:
        require((found := decode(raw)).name == name, f"{name!r} is listed under another name")
        return found

    return checked


def encode_view(view: StoredView) -> object:
    return vars(view) | {"remarks": vars(view.remarks)}


def encode_declarations(declared: Declarations) -> object:
    return {
        "schemas": declared.schemas,
        "types": {name: encode_type(type) for name, type in declared.types.items()},
        "definitions": [vars(each) | {"kind": each.kind} for each in declared.definitions.values()],
    }


def decode_declarations(raw: Any) -> Declarations:
    return Declarations(
        tuple(map(as_text, raw["schemas"])),
        {name: decode_type(*type) for name, type in raw.get("types", {}).items()},
        {(it.kind, it.name.lower()): it for it in map(_definition, raw.get("definitions", ()))},
    )


def encode_table(table: TableRecord) -> dict[str, object]:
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
        "id_runs": list(map(_encode_column, table.id_runs)),
        "compaction": table.compaction and _encode_compaction(table.compaction),
        "blocks": table.blocks and _encode_column(table.blocks),
    }


def _encode_compaction(compaction: Compaction) -> dict[str, object]:
    return vars(compaction) | {
        "columns": list(map(_encode_column, compaction.columns)),
        "id_runs": list(map(_encode_column, compaction.id_runs)),
        "updated": _encode_column(compaction.updated),
    }


def _encode_column(column: ColumnRecord) -> dict[str, object]:
    return vars(column) | {
        "type": encode_type(column.type),
        "parts": {part: vars(extent) for part, extent in column.parts.items()},
        "members": list(map(_encode_column, column.members)),
        "patch": list(map(_encode_column, column.patch)),
    }


def encode_type(type: SqlType) -> list[object]:
    members = [[name, encode_type(member)] for name, member in type.members]
    return [type.named_kind.name, type.precision or type.size, type.scale, *members, *type.labels]


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def as_text(raw: object) -> str:
    if not isinstance(raw, str):
        raise ValueError(f"{raw!r} is not text")
    return raw


def as_int(raw: object, low: int, high: int) -> int:
    if type(raw) is not int or not low <= raw <= high:
        raise ValueError(f"{raw!r} is not a number from {low} to {high}")
    return raw


def decode_view(raw: Any) -> StoredView:
    columns, materialized = tuple(map(as_text, raw["columns"])), raw.get("materialized") is True
    return StoredView(
        as_text(raw["name"]),
        as_text(raw["sql"]),
        columns,
        as_text(raw["dialect"]),
        materialized,
        _remarks(raw),
    )


def _remarks(owner: Any) -> Remarks:
    raw = owner.get("remarks", {})
    columns = tuple((as_int(at, 0, MAX_ROWS), as_text(text)) for at, text in raw.get("columns", ()))
    return Remarks(_comment(raw.get("whole")), columns)


def _comment(raw: object) -> str | None:
    return None if raw is None else as_text(raw)


def _definition(raw: Any) -> Definition:
    name, comment = as_text(raw["name"]), _comment(raw["comment"])
    if raw["kind"] != SEQUENCE:
        require(raw["kind"] in (MACRO, TABLE_MACRO), "an unknown kind of definition")
        return Macro(name, raw["kind"], as_text(raw["sql"]), comment)
    start, step, low, high = (
        as_int(raw[key], *BIGINT.bounds) for key in ("start", "step", "least", "greatest")
    )
    require(step and low <= start <= high, "a bad sequence")
    cycles, drawn = raw["cycles"] is True, as_int(raw["drawn"], 0, 2**64)
    return NumberSequence(name, as_text(raw["id"]), start, step, low, high, cycles, drawn, comment)


def decode_table(raw: Any) -> TableRecord:
    columns = tuple(map(_column, raw["columns"]))
    require(len({column.rows for column in columns}) == 1, "a table's columns differ in length")
    count = columns[0].rows
    schema, indexes = _schema(raw, columns), _built_indexes(raw, columns)
    deleted = None if raw["deleted"] is None else _row_numbers(raw["deleted"], count)
    require(not deleted or 0 < deleted.rows <= count, "a bad list of deleted rows")
    require(all((*schema.unique, *(key.fields for key in schema.foreign_keys))), "a key has no columns")
    name, version, lineage = (as_text(raw[key]) for key in ("name", "version", "lineage"))
    compaction = _compaction(raw["compaction"], columns, deleted) if raw.get("compaction") else None
    id_runs = _id_runs(raw["id_runs"]) if raw.get("id_runs") else ()
    blocks = _column(raw["blocks"]) if raw.get("blocks") else None
    require(not blocks or (blocks.type == BIGINT and blocks.width == 8), "a bad list of blocks")
    table = TableRecord(
        name, version, schema, columns, indexes, lineage, deleted, id_runs, compaction, blocks
    )
    every = list(table.all_columns())
    require(len(table.lengths) == sum(len(column.parts) for column in every), "two columns share a file")
    require(len({column.version for column in every}) == len(every), "two columns share a version")
    require(len({column.id for column in columns}) == len(columns), "two columns share an id")
    return table


def _schema(raw: Any, columns: tuple[ColumnRecord, ...]) -> TableSchema:
    def position(field: object) -> int:
        return as_int(field, 0, len(columns) - 1)

    def foreign_key(key: Any) -> ForeignKey:
        fields, parent_fields = tuple(map(position, key["fields"])), tuple(key["parent_fields"])
        return ForeignKey(fields, as_text(key["parent"]), parent_fields, key["enforced"] is True)

    def declared_index(index: Any) -> IndexDefinition:
        further = tuple(map(position, index.get("further", ())))
        return IndexDefinition(
            as_text(index["name"]), position(index["field"]), further, index.get("unique") is True
        )

    return TableSchema(
        tuple(Field(as_text(name), c.type) for name, c in zip(raw["fields"], columns, strict=True)),
        frozenset(map(position, raw["not_null"])),
        tuple(map(position, raw["primary_key"])),
        tuple(tuple(map(position, key)) for key in raw["unique"]),
        tuple(map(foreign_key, raw["foreign_keys"])),
        tuple(map(declared_index, raw["indexes"])),
        tuple((position(field), as_text(sql)) for field, sql in raw["defaults"]),
        tuple(map(position, raw["partitioned_by"])),
        RowRules(
            tuple(map(as_text, raw.get("checks", ()))),
            tuple((position(field), as_text(sql)) for field, sql in raw.get("generated", ())),
            tuple((position(field), as_text(name)) for field, name in raw.get("collations", ())),
        ),
        _remarks(raw),
    )


def _built_indexes(raw: Any, columns: tuple[ColumnRecord, ...]) -> dict[int, IndexRecord]:
    indexes = {
        as_int(field, 0, len(columns) - 1): IndexRecord(
            _column(keys), _column(offsets), _column(rows), as_int(covered, 0, columns[0].rows)
        )
        for field, keys, offsets, rows, covered in raw["built_indexes"]
    }
    for field, index in indexes.items():
        require(index.keys.encoding is not Encoding.COMPRESSED, "an index has compressed keys")
        require(index.keys.type == columns[field].type, "an index has keys of the wrong type")
        require(all(c.type == INTEGER and c.width == 4 for c in (index.offsets, index.rows)), "a bad index")
    return indexes


def _row_numbers(raw: Any, rows: int) -> ColumnRecord:
    column = _column(raw)
    plain = column.type == INTEGER and column.width == 4 and not column.nullable and not column.patch
    low, high = column.bounds or (-1, -1)
    require(plain and (not column.rows or (low >= 0 and high < rows)), "a bad list of rows")
    return column


def _id_runs(raw: Any) -> tuple[ColumnRecord, ...]:
    gaps, lengths = runs = tuple(map(_column, raw))
    plain = all(c.type == BIGINT and c.width <= 8 and not c.nullable and not c.patch for c in runs)
    require(plain and gaps.rows == lengths.rows, "bad runs of row ids")
    return runs


def _compaction(raw: Any, columns: tuple[ColumnRecord, ...], deleted: ColumnRecord | None) -> Compaction:
    copies, rows = tuple(map(_column, raw["columns"])), columns[0].rows
    are_alike = [c.type for c in copies] == [c.type for c in columns] and len({c.rows for c in copies}) == 1
    require(are_alike, "a table's copy has other columns")
    return Compaction(
        copies,
        _id_runs(raw["id_runs"]),
        _row_numbers(raw["updated"], rows),
        as_int(raw["dropped"], 1, deleted.rows if deleted else 0),
        as_int(raw["passed"], 0, rows),
        as_int(raw["next_id"], 0, 2**62),
    )


def decode_type(name: str, precision: object, scale: object, *members: Any) -> SqlType:
    if (kind := Kind[name]) in (Kind.LIST, Kind.STRUCT):
        require(kind is Kind.STRUCT or len(members) == 1, "a list has one type of element")
        return SqlType(kind, members=tuple((as_text(field), decode_type(*type)) for field, type in members))
    if kind is Kind.ARRAY:
        return array_of_size(decode_type("LIST", 0, 0, *members).element, as_int(precision, 1, LONGEST_ARRAY))
    if kind is Kind.MAP:
        fields = dict(decode_type("LIST", 0, 0, *members).element.members)
        require(list(fields) == ["key", "value"], "a map's entry is a key and a value")
        return map_of(*fields.values())
    if kind is Kind.ENUM:
        require(0 < len(members) == len(set(map(as_text, members))), "an ENUM has values, all different")
        return SqlType(kind, labels=members)
    if kind is not Kind.DECIMAL:
        return SqlType(kind)
    digits = as_int(precision, 1, 38)
    return SqlType(kind, digits, as_int(scale, 0, digits))


def _extent(raw: Any) -> Extent:
    name = raw["file"]
    require(FILE_NAME.fullmatch(name) and name.endswith(".col"), f"{name!r} is not the name of a column file")
    checksums = (as_int(raw[name], 0, 2**64 - 1) for name in ("blocks", "tail"))
    return Extent(raw["file"], as_int(raw["length"], 1, 2**62), *checksums)


def _column(raw: Any) -> ColumnRecord:
    type, encoding = decode_type(*raw["type"]), Encoding(raw["encoding"])
    require((type.form is Form.TEXT) == (encoding is not Encoding.FLAT), f"{type} cannot be {encoding}")
    require(type.is_text or encoding is not Encoding.COMPRESSED, f"{type} cannot be {encoding}")
    bounds = None
    if raw["bounds"] is not None:
        require(type.is_ordinal or encoding is Encoding.CODED, f"{type} cannot have bounds")
        low, high = raw["bounds"]
        least, greatest = (0, MOST_ENTRIES - 1) if encoding is Encoding.CODED else type.bounds
        bounds = as_int(low, least, greatest), as_int(high, low, greatest)
    column = ColumnRecord(
        type,
        encoding,
        as_int(raw["width"], 1, 16),
        as_text(raw["version"]),
        as_int(raw["rows"], 0, MAX_ROWS),
        {Part(part): _extent(extent) for part, extent in raw["parts"].items()},
        bounds,
        raw["ascending"] is True,
        as_int(raw["sampled_rows"], 0, MAX_ROWS),
        as_int(raw["sampled_distinct"], 0, MAX_ROWS),
        as_text(raw.get("id", raw["version"])),  # version 1 has none
        as_int(raw.get("spare_bits", 0), 0, 127),
        tuple(map(_column, raw.get("members", ()))),
        _patch(raw) if raw.get("patch") else (),
    )
    require(not column.patch or _patch_fits(column), "a column's patch does not fit it")
    members = [member for _, member in type.members if encoding is Encoding.NESTED]
    require([member.type for member in column.members] == members, "a column's members are not its type's")
    require(members or encoding is not Encoding.NESTED, f"{type} cannot be {encoding}")
    require(column.width in _widths(column), f"{type} cannot be {column.width} bytes wide")
    require(_lengths_fit(column), "a column's files do not fit its rows")
    require(not column.ascending or (type.is_ordinal and not column.nullable), "a false order")
    return column


def _patch(column: Any) -> tuple[ColumnRecord, ColumnRecord]:
    rows, values = column["patch"]
    return _row_numbers(rows, column["rows"]), _column(values)


def _patch_fits(column: ColumnRecord) -> bool:
    rows, values = column.patch
    if not 0 < rows.rows == values.rows or values.patch or column.type.is_nested:
        return False
    if column.encoding in (Encoding.TEXT, Encoding.COMPRESSED):
        return values.type == column.type and values.encoding is Encoding.TEXT
    (low, high), (least, greatest) = values.bounds or (1, 0), column.bounds or (1, 0)
    return (
        values.type == (INTEGER if column.encoding is Encoding.CODED else column.type)
        and values.width <= column.width
        and (values.bounds is None or least <= low <= high <= greatest)
    )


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
