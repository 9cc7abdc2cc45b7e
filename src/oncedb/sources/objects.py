"""Columns of Python objects. Arrow alone goes by the first value, and takes 45000 after a date for a day."""

from __future__ import annotations

import datetime as dt
import itertools
import sys
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from oncedb.plan.literals import lists_entries

# The values of a column are of one sort. A class belongs to the first that has it.
_SORTS: dict[str, tuple[type, ...]] = {
    "booleans": (bool, np.bool_),
    "durations": (dt.timedelta, np.timedelta64),
    "numbers": (int, float, Decimal, np.number),
    "text": (str,),
    "bytes": (bytes, bytearray, memoryview),
    "dates": (dt.date, np.datetime64),
    "times": (dt.time,),
    "lists": (list, tuple, set, np.ndarray),
    "dicts": (dict,),
}


def array_of_objects(values: Sequence[Any]) -> pa.Array | pa.ChunkedArray:
    """NaN and pandas' other marks are NULL. Raises one of Arrow's errors, or ValueError, if no type fits."""
    classes = set(map(type, values))
    if len(sorts := set(map(_sort, classes))) > 1:
        values = [None if _is_missing(value) else value for value in values]
        classes = set(map(type, values))
        sorts = set(map(_sort, classes))
    match sorted(sorts - {"NoneType"}):
        case [first, second, *_]:
            raise ValueError(f"it mixes {first} with {second}")
        case ["lists"]:
            return _lists(values)
        case ["dicts"]:
            return _dicts(values)
        case ["dates"]:
            values = _moments(values, classes)
        case ["times"] if any(value and value.tzinfo for value in values):
            raise ValueError("a time of day has a time zone")
        case ["numbers"] if len(classes - {type(None)}) > 1:  # Arrow would keep to a narrow NumPy type
            values = [value.item() if isinstance(value, np.number) else value for value in values]
    return pa.array(values, from_pandas=True)


def _sort(kind: type) -> str:
    return next((sort for sort, kinds in _SORTS.items() if issubclass(kind, kinds)), kind.__name__)


def _is_missing(value: object) -> bool:
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return True
    return isinstance(value, float | np.floating | Decimal | np.datetime64) and bool(value != value)


def _moments(values: Sequence[Any], classes: set[type]) -> Sequence[Any]:
    """Among timestamps, a date is its midnight."""
    if not any(issubclass(kind, dt.datetime | np.datetime64) for kind in classes):
        return values
    moments = [None if _is_missing(value) else _as_datetime(value) for value in values]
    if len({moment.tzinfo is None for moment in moments if moment}) > 1:
        raise ValueError("only some of its timestamps have a time zone")
    return moments


def _as_datetime(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return dt.datetime.fromisoformat(str(value.astype("datetime64[us]")))
    return value if value is None or isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())


def _lists(values: Sequence[Any]) -> pa.Array:
    rows = [value for value in values if value is not None]
    dtypes = {row.dtype if isinstance(row, np.ndarray) else np.dtype(object) for row in rows}
    if len(dtypes) == 1 and np.dtype(object) not in dtypes:  # arrays of one type, as embeddings are
        return pa.array(values, from_pandas=True)
    offsets = np.cumsum([0, *(0 if value is None else len(value) for value in values)])
    elements = _member(list(itertools.chain.from_iterable(rows)))
    return pa.LargeListArray.from_arrays(offsets, elements, mask=_nulls(values))


def _dicts(values: Sequence[Any]) -> pa.Array:
    """Structs if they all have the same names for keys, or if their values have no one type. Else maps."""
    names = list(dict.fromkeys(name for value in values for name in value or ()))
    rows = [value for value in values if value is not None]
    if all(map(lists_entries, rows)):
        return _maps([row["key"] for row in rows], [row["value"] for row in rows], values)
    are_names = all(isinstance(name, str) and name for name in names)
    if not are_names or any(len(row) < len(names) for row in rows):
        try:
            return _maps(rows, [row.values() for row in rows], values)
        except (pa.ArrowException, ValueError, TypeError, OverflowError):
            if not are_names:
                raise
    return _structs(values, names)


def _maps(keys: Sequence[Collection[Any]], items: Sequence[Collection[Any]], rows: Sequence[Any]) -> pa.Array:
    """There are keys and items for each row but None."""
    sides = [_member(list(itertools.chain.from_iterable(side))) for side in (keys, items)]
    if sides[0].null_count:
        raise ValueError("a dict has a missing value for a key")
    lengths = np.zeros(len(rows) + 1, np.int32)
    lengths[1:][[row is not None for row in rows]] = list(map(len, keys))
    if pa.types.is_null(sides[0].type):  # which Arrow's maps cannot have
        sides[0] = sides[0].cast(pa.string())
    return pa.MapArray.from_arrays(lengths.cumsum(dtype=np.int32), *sides, mask=_nulls(rows))


def _structs(values: Sequence[Any], names: Sequence[str]) -> pa.Array:
    if not names:
        return pa.array(values)
    fields = [_member([value.get(name) if value else None for value in values]) for name in names]
    return pa.StructArray.from_arrays(fields, names, mask=_nulls(values))


def _member(values: Sequence[Any]) -> pa.Array:
    array = array_of_objects(values)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _nulls(values: Sequence[Any]) -> pa.Array:
    return pa.array([value is None for value in values])
