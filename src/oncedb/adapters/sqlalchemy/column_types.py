"""OnceDB's types as SQLAlchemy's."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from sqlalchemy import types
from sqlalchemy.dialects import postgresql


class Verbatim(types.UserDefinedType[Any]):
    """One that SQLAlchemy has no class for, such as a struct. Its values pass as they are."""

    cache_ok = True

    def __init__(self, name: str) -> None:
        self.name = name

    def get_col_spec(self, **_: Any) -> str:
        return self.name


class Interval(postgresql.INTERVAL):
    def literal_processor(self, dialect: Any) -> Callable[[Any], str]:
        return lambda value: (
            f"(to_days({value.days}) + to_microseconds({value.seconds * 10**6 + value.microseconds}))"
        )

    @classmethod
    def adapt_emulated_to_native(cls, impl: Any, **kw: Any) -> Interval:  # type: ignore[override]
        return cls()


def _json_path(steps: Any) -> str:
    def spelled(step: object) -> str:
        return f"[{step}]" if isinstance(step, int) else '."' + re.sub(r'["\\]', r"\\\g<0>", str(step)) + '"'

    return "$" + "".join(map(spelled, steps if isinstance(steps, list | tuple) else [steps]))


class _AsJSONPath:
    def bind_processor(self, dialect: Any) -> Callable[[Any], str]:
        return _json_path

    def literal_processor(self, dialect: Any) -> Callable[[Any], str]:
        return lambda steps: "'" + _json_path(steps).replace("'", "''") + "'"


class JSONIndex(_AsJSONPath, types.JSON.JSONIndexType):
    """One key or position."""


class JSONPath(_AsJSONPath, types.JSON.JSONPathType):
    """Several in a row."""


# What stands in for a general type.
SPECIALISED = {
    types.Interval: Interval,
    postgresql.INTERVAL: Interval,
    types.ARRAY: postgresql.ARRAY,
    types.JSON.JSONIndexType: JSONIndex,
    types.JSON.JSONPathType: JSONPath,
}

_BY_NAME: dict[str, Callable[[], types.TypeEngine[Any]]] = {
    "BOOLEAN": types.BOOLEAN,
    **dict.fromkeys(("TINYINT", "UTINYINT", "SMALLINT"), types.SMALLINT),
    **dict.fromkeys(("USMALLINT", "INTEGER"), types.INTEGER),
    **dict.fromkeys(("UINTEGER", "BIGINT"), types.BIGINT),
    "FLOAT": types.REAL,
    "DOUBLE": types.DOUBLE,
    "VARCHAR": types.VARCHAR,
    "BLOB": types.BLOB,
    "DATE": types.DATE,
    "TIME": types.TIME,
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), types.TIMESTAMP),
    "TIMESTAMP WITH TIME ZONE": partial(types.TIMESTAMP, timezone=True),
    "INTERVAL": postgresql.INTERVAL,
    "JSON": types.JSON,
    "UUID": types.UUID,
}


def reflected(name: str) -> types.TypeEngine[Any]:
    if name in _BY_NAME:
        return _BY_NAME[name]()
    if match := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", name):
        return types.NUMERIC(int(match[1]), int(match[2]))
    if (match := re.fullmatch(r"(.*?)((?:\[\])+)", name, re.DOTALL)) and not match[1].endswith("]"):
        return postgresql.ARRAY(reflected(match[1]), dimensions=len(match[2]) // 2)
    return Verbatim(name)
