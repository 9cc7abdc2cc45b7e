"""What a Parquet footer says of a column, in the engine's terms."""

from __future__ import annotations

import json
import re
from bisect import bisect_left
from functools import lru_cache
from typing import Any

from oncedb.columns.tables import Restriction
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Form, Kind, SqlType

_NANOS = {"milliseconds": 1_000_000, "microseconds": 1000, "nanoseconds": 1}
# Parquet's first statistics compared everything with a sign, even single bytes. Arrow does not tell which
# kind a file has, so others are trusted only from these writers, and from these versions on.
_SOUND_WRITERS = {
    "parquet-mr": (1, 10),
    "parquet-cpp-arrow": (4,),
    "parquet-rs": (24,),
    "duckdb": (),
    "polars": (),
}


@dataclass(frozen=True)
class ChunkFacts:
    """Of one column in one row group. None stands for not known."""

    rows: int
    nulls: int | None = None
    bounds: tuple[Any, Any] | None = None  # machine integers, or the bytes of text
    distinct: int | None = None

    def rules_out(self, restriction: Restriction) -> bool:
        if self.nulls == self.rows:
            return True
        if self.bounds is None:
            return False
        low, high = self.bounds
        if restriction.low is not None:
            low = max(low, _comparable(restriction.low))
        if restriction.high is not None:
            high = min(high, _comparable(restriction.high))
        if low > high or restriction.values is None:
            return bool(low > high)
        values = restriction.values
        first = bisect_left(values, low, key=_comparable)
        return first == len(values) or bool(_comparable(values[first]) > high)


def chunk_facts(metadata: Any, group: int, column: int, type: SqlType) -> ChunkFacts:
    """`metadata` is a file's, and `type` is the column's own."""
    row_group = metadata.row_group(group)
    schema = metadata.schema.column(column)
    statistics = row_group.column(column).statistics
    nulls = 0 if schema.max_definition_level == 0 else None
    if statistics is None or type.kind is Kind.NULL:
        return ChunkFacts(row_group.num_rows, nulls)
    if nulls is None and statistics.has_null_count:
        nulls = statistics.null_count
    distinct = statistics.distinct_count if statistics.has_distinct_count else None
    is_signed = schema.physical_type.startswith("INT") and not (type.is_integer and type.bounds[0] == 0)
    is_sound = statistics.has_min_max and (is_signed or _orders_soundly(metadata.created_by))
    bounds = _bounds(statistics, schema, type) if is_sound else None
    return ChunkFacts(row_group.num_rows, nulls, bounds, distinct)


@lru_cache(maxsize=64)
def _orders_soundly(created_by: str | None) -> bool:
    """It reads like `parquet-mr version 1.8.1 (build 4aba4da)`."""
    name, _, rest = (created_by or "").lower().partition(" ")
    version = tuple(map(int, re.findall(r"\d{1,9}", rest.partition("(")[0])))
    return name in _SOUND_WRITERS and version >= _SOUND_WRITERS[name]


def _bounds(statistics: Any, schema: Any, type: SqlType) -> tuple[Any, Any] | None:
    if schema.physical_type == "INT96" or not (type.is_ordinal or type.form is Form.TEXT):
        return None
    low, high = statistics.min_raw, statistics.max_raw
    if type.form is Form.TEXT:
        return (low, high) if isinstance(low, bytes) and low <= high else None
    low, high = (_machine_value(raw, schema, type) for raw in (low, high))
    return (low, high) if type.bounds[0] <= low <= high <= type.bounds[1] else None


def _machine_value(raw: int | bytes, schema: Any, type: SqlType) -> int:
    if isinstance(raw, bytes):
        return int.from_bytes(raw, "big", signed=True)
    if type.is_integer and type.bounds[0] == 0:
        return raw % (2**64 if schema.physical_type == "INT64" else 2**32)
    if type.kind in (Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
        return raw * _NANOS[json.loads(schema.logical_type.to_json())["timeUnit"]] // 1000
    return int(raw)


def _comparable(value: Any) -> Any:
    if isinstance(value, str | bytes):
        return value.encode() if isinstance(value, str) else value
    if getattr(value, "itemsize", 0) == 16:
        return int(value["high"]) << 64 | int(value["low"])
    return int(value)
