"""COPY's option FIELD_IDS, which numbers the fields of a Parquet file for readers such as Iceberg."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import pyarrow as pa

from oncedb.errors import InvalidInputError

_OWN = "__duckdb_field_id"  # the key of a nested field's own number


def with_field_ids(fields: Sequence[pa.Field], ids: object) -> list[pa.Field]:
    """`ids` is None, 'auto', or a struct with a number or another such struct for any of the fields."""
    if ids is None:
        return list(fields)
    return _numbered(fields, itertools.count() if str(ids).lower() == "auto" else ids)


def _numbered(fields: Sequence[pa.Field], ids: object) -> list[pa.Field]:
    if isinstance(ids, Iterator):
        return [_with_id(field, next(ids), ids) for field in fields]
    if not isinstance(ids, dict):
        raise InvalidInputError(f"the option field_ids must be 'auto' or a struct, not {ids!r}")
    given = {str(name).lower(): id for name, id in ids.items()}
    if unknown := given.keys() - {field.name.lower() for field in fields}:
        raise InvalidInputError(f'the option field_ids names "{min(unknown)}", which is not a field there')
    numbered, seen = [], set()
    for field in fields:
        id, inner = given.get(field.name.lower()), {}
        if isinstance(id, dict):
            inner = {name: each for name, each in id.items() if name != _OWN}
            id = id.get(_OWN)
        if id is not None and (type(id) is not int or not 0 <= id < 2**31 or id in seen):
            raise InvalidInputError(
                f'the field "{field.name}" needs a number of its own from 0 up, not {id!r}'
            )
        seen.add(id)
        numbered.append(_with_id(field, id, inner))
    return numbered


def _with_id(field: pa.Field, id: int | None, inner: object) -> pa.Field:
    type = field.type
    if pa.types.is_map(type):
        type = pa.map_(*_numbered([type.key_field, type.item_field], inner))
    elif pa.types.is_struct(type):
        type = pa.struct(_numbered(list(type), inner))
    elif type.num_fields:
        [element] = _numbered([type.value_field.with_name("element")], inner)
        size = getattr(type, "list_size", -1)
        type = pa.large_list(element) if pa.types.is_large_list(type) else pa.list_(element, size)
    else:
        _numbered([], inner)
    return pa.field(field.name, type, field.nullable, None if id is None else {"PARQUET:field_id": str(id)})
