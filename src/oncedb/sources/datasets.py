"""A `pyarrow.dataset.Dataset` as a table. Arrow scans it for each query, given its columns and filters."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import Any

import pyarrow as pa

from oncedb.columns.tables import Restriction, Statistics
from oncedb.columns.vectors import Relation
from oncedb.loading import pc
from oncedb.sources.file import reading
from oncedb.sources.frames import FrameSource
from oncedb.sources.source import MORSEL_ROWS, Source, fields_of

_MOST_VALUES = 4096  # of a longer list, only the ends are passed on
_NANOS = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}
_UNKNOWN_ROWS = 1_000_000
_TEXT = "csv", "json"


def source_of(data: object, name: str) -> Source:
    """For any Python object that can be a table."""
    module = sys.modules.get("pyarrow.dataset")
    return (
        DatasetSource(data, name) if module and isinstance(data, module.Dataset) else FrameSource(data, name)
    )


class DatasetSource(Source):
    """Its files can change unnoticed, so nothing is assumed of its rows."""

    def __init__(self, dataset: Any, name: str) -> None:
        self._dataset, self._name, self._schema = dataset, name.replace('"', ""), dataset.schema
        fields, self._unreadable = fields_of(self._schema, name)
        self.fields = tuple(fields)
        with reading(self._name):
            fragments = _fragments(dataset)
            self.rows = _estimated_rows(fragments or [])
        self._is_parquet = bool(fragments) and all(hasattr(f, "split_by_row_group") for f in fragments or ())

    def statistics(self, field: int) -> Statistics:
        return Statistics()

    def morsels(
        self, fields: Sequence[int], restrictions: Sequence[Restriction]
    ) -> Iterator[Callable[[], Relation] | None]:
        self._require_readable(fields)
        tests = [test for each in restrictions for test in _tests(self._schema.field(each.field), each)]
        pieces = self._pieces(fields, reduce(operator.and_, tests) if tests else None)
        return (partial(self._morsel, fields, read) for read in pieces)

    def batches(self) -> Iterator[pa.RecordBatch]:
        self._require_readable(fields := range(len(self.fields)))
        for read in self._pieces(fields, None):
            with reading(self._name):
                yield from pa.table(read().columns, [field.name for field in self.fields]).to_batches()

    def _pieces(self, fields: Sequence[int], filter: Any) -> Iterator[Callable[[], pa.Table]]:
        """Parquet is read a row group at a time, when it is wanted. Arrow's own scan runs far ahead."""
        columns = {str(at): pc.field(self._schema.field(field).name) for at, field in enumerate(fields)}
        scan = {"columns": columns, "filter": filter, "batch_size": MORSEL_ROWS}
        with reading(self._name):
            if self._is_parquet:
                for file in self._dataset.get_fragments(filter):
                    for group in file.split_by_row_group(filter, self._schema):
                        yield partial(group.to_table, self._schema, use_threads=False, **scan)
            else:
                for batch in self._dataset.to_batches(batch_readahead=4, fragment_readahead=2, **scan):
                    yield partial(pa.Table.from_batches, [batch])

    def _morsel(self, fields: Sequence[int], read: Callable[[], pa.Table]) -> Relation:
        with reading(self._name):
            table = read()
        return self._relation(fields, table.columns, table.num_rows)


def _fragments(dataset: Any) -> list[Any] | None:
    try:
        return list(dataset.get_fragments())
    except ValueError:  # a dataset with a filter of its own does not show them
        return None


def _estimated_rows(fragments: Sequence[Any]) -> int:
    """From the first one, unless that is text, which would have to be read through."""
    if not fragments or getattr(getattr(fragments[0], "format", None), "default_extname", "") in _TEXT:
        return _UNKNOWN_ROWS
    return max(int(fragments[0].count_rows()), 1) * len(fragments)


def _tests(field: pa.Field, restriction: Restriction) -> list[Any]:
    """Arrow's expressions, which hold for at least the rows that the restriction lets through."""
    type = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    column, values, tests = pc.field(field.name), restriction.values, []
    ends = (values[0], values[-1]) if values is not None and len(values) else (None, None)
    for side, compare, bounds in (
        (-1, operator.ge, (restriction.low, ends[0])),
        (1, operator.le, (restriction.high, ends[1])),
    ):
        for bound in (each for each in bounds if each is not None):
            if (array := _array([bound], type, side)) is not None:
                tests.append(compare(column, array[0]))
    if values is not None and len(values) <= _MOST_VALUES and (array := _array(values, type, 0)) is not None:
        tests.append(column.isin(array))
    return tests


def _array(values: Any, type: pa.DataType, side: int) -> pa.Array | None:
    """The engine's values in a column's own type, or None if that cannot hold them or Arrow compare them.

    A bound on the `side` -1 or 1 may be moved outward. With 0 the values must be exact.
    """
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        if type in (pa.string(), pa.large_string()):
            return pa.array([each.decode() if isinstance(each, bytes) else each for each in values], type)
        if pa.types.is_integer(type) or type == pa.date32():
            return pa.array(list(map(_integer, values)), type)
        if pa.types.is_boolean(type):
            return pa.array(list(map(bool, values)), type) if set(map(_integer, values)) <= {0, 1} else None
        if pa.types.is_decimal128(type) and type.scale >= 0:
            return pa.array([f"{_integer(each)}e-{type.scale}" for each in values], pa.string()).cast(type)
        if type == pa.timestamp("ns"):
            return pa.array(list(map(_integer, values)), type)
        if pa.types.is_timestamp(type) and (side or type.unit == "us"):
            slack = side * 999 * (type.unit == "ns")  # the engine cuts nanoseconds off
            return pa.array([(_integer(each) * 1000 + slack) // _NANOS[type.unit] for each in values], type)
    return None


def _integer(value: Any) -> int:
    return int(value["high"]) << 64 | int(value["low"]) if getattr(value, "itemsize", 0) == 16 else int(value)
