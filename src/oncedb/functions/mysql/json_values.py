"""Where MySQL's JSON functions answer otherwise than DuckDB's."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import NoReturn

from oncedb.columns.nested_datum import pack
from oncedb.datatypes.types import VARCHAR, list_of
from oncedb.functions.batches import by_row
from oncedb.functions.nested.json_text import dump, load

_TYPES = {dict: "OBJECT", list: "ARRAY", str: "STRING", bool: "BOOLEAN", type(None): "NULL"}


@by_row("mysql.json_unquote", "VARCHAR -> VARCHAR")
def _unquote(text: str) -> str:
    """A JSON string's value. Other text stays as it is."""
    if text.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(text)).encode(errors="replace").decode()
    return text


@by_row("mysql.json_quote", "VARCHAR -> VARCHAR")
def _quote(text: str) -> str:
    return dump(text)


@by_row("mysql.json_type", "VARCHAR -> VARCHAR", can_raise=True)
def _type(text: str) -> str:
    if type(value := load(text)) is int and -(2**63) <= value < 2**64:
        return "INTEGER" if value < 2**63 else "UNSIGNED INTEGER"
    return _TYPES.get(type(value), "DOUBLE")


@by_row("mysql.json_keys", "VARCHAR -> VARCHAR[]", can_raise=True)
def _keys(text: str) -> bytes | None:
    if not isinstance(value := load(text), dict):
        return None
    return pack(sorted(value, key=lambda key: (len(key.encode()), key)), list_of(VARCHAR))


@by_row("mysql.json_valid", "VARCHAR -> BOOLEAN")
def _is_valid(text: str) -> bool:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(constant)

    with suppress(ValueError, RecursionError):
        json.loads(text, parse_constant=refuse)
        return True
    return False
