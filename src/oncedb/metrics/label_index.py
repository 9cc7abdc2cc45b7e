"""The labels of `series` as columns: for each label that has been asked about, a code for each series' value.

A series' code is worked out when it is first needed. The index lasts while the table only grows.
"""

from __future__ import annotations

import json
from collections.abc import Hashable

import numpy as np

from oncedb.bounded_cache import BoundedCache
from oncedb.codegen import Buffer, Bytes, Code, Int, Pointer
from oncedb.codegen.procedures import Procedure
from oncedb.columns.arrow import numbers_of, to_arrow
from oncedb.columns.gathering import take, to_text
from oncedb.columns.vectors import Array, Text, allocate, padded
from oncedb.datatypes.types import VARCHAR
from oncedb.errors import InvalidInputError
from oncedb.forking import new_reentrant_lock
from oncedb.functions.promql.labels import NAME
from oncedb.storage import StoredTable

NAMES = None  # in place of a label: its value is then the JSON list of a series' label names

_PIECE = 1 << 16  # rows
_FEW = 1 << 13  # rows, which are all read at once
_MOST_COLUMNS = 64
_MOST_SELECTORS, _MOST_SELECTED = 1 << 14, 1 << 20


class LabelColumn:
    """Code 0 is for the empty value, which a series without the label has."""

    def __init__(self, label: str | None) -> None:
        self._label, self._codes = label, np.zeros(0, np.int32)  # -1 until it is known
        self.values, self.numbers = [""], {"": 0}

    def codes(self, table: StoredTable, rows: Array) -> Array:
        if len(self._codes) < table.rows:
            more = np.full(table.rows + table.rows // 8 - len(self._codes), -1, np.int32)
            self._codes = np.append(self._codes, more)
        codes: Array = self._codes[rows]
        if codes.min(initial=0) >= 0:
            return codes
        unknown = np.flatnonzero(self._codes[: table.rows] < 0) if table.rows <= _FEW else rows[codes < 0]
        for first in range(0, len(unknown), _PIECE):
            some = unknown[first : first + _PIECE]
            self._codes[some] = self._read(table, some)
        return self.codes(table, rows)

    def _read(self, table: StoredTable, rows: Array) -> Array:
        if self._label == NAME:
            encoded = to_arrow(take(table.vector(1), rows)).fill_null("").dictionary_encode()
            values = encoded.dictionary.to_pylist()
        else:
            encoded = to_arrow(
                _spellings(to_text(take(table.vector(2), rows)), self._label)
            ).dictionary_encode()
            values = [_value(it, self._label) for it in encoded.dictionary.to_pylist()]
        for value in values:
            if value not in self.numbers:
                self.values.append(value)
                self.numbers[value] = len(self.values) - 1
        codes: Array = np.array([self.numbers[value] for value in values], np.int32)[
            numbers_of(encoded.indices)
        ]
        return codes


def _value(spelling: str, label: str | None) -> str:
    if label is NAMES:
        return f"[{spelling[:-1]}]"
    try:
        return str(json.loads(spelling[:-1])) if "\\" in spelling else spelling[1:-2]
    except ValueError:
        raise InvalidInputError(f'the label "{label}" of a series is not JSON: {spelling[:-1]}') from None


class LabelIndex:
    """Whoever uses it holds its `lock`."""

    def __init__(self, lineage: str | None) -> None:
        self.lineage, self.lock = lineage, new_reentrant_lock()
        self._columns: BoundedCache[str | None, LabelColumn] = BoundedCache(_MOST_COLUMNS)
        self.selections: BoundedCache[Hashable, object] = BoundedCache(_MOST_SELECTORS, _MOST_SELECTED)

    @staticmethod
    def of(table: StoredTable) -> LabelIndex:
        known = table.derived.get(key := (LabelIndex, table.is_committed))
        if not isinstance(known, LabelIndex) or known.lineage != table.lineage:
            known = table.derived[key] = LabelIndex(table.lineage)
        return known

    def column(self, label: str | None) -> LabelColumn:
        if (column := self._columns.get(label)) is None:
            self._columns.put(label, column := LabelColumn(label))
        return column


def _spellings(label_sets: Text, label: str | None) -> Text:
    """Of each one's value for the label, or of all its names: JSON strings, each with a comma after it."""
    name = b"" if label is NAMES else json.dumps(label, ensure_ascii=False).encode(errors="surrogatepass")
    ends, found = label_sets.offsets.astype(np.int64), allocate(len(label_sets) + 1, np.int64, zeroed=True)
    data = allocate(2 * int(ends[-1] - ends[0]), np.uint8)
    size = _spell(
        label_sets.data, ends, len(label_sets), padded(np.frombuffer(name, np.uint8)), len(name), data, found
    )
    return Text(VARCHAR, found, data[:size])


@Procedure
def _spell(
    code: Code,
    data: Pointer,
    ends: Pointer,
    rows: Int,
    name: Pointer,
    length: Int,
    target: Pointer,
    found: Pointer,
) -> Int:
    """In a label set, the strings are names and values by turns."""
    size, text, edges = code.counter(0), Buffer(data, 1, 0, 255), Buffer(ends, 8, 0, 2**40)
    wanted = Bytes(name, length.within(0, 2**31 - 1))
    with code.count(0, rows) as row:
        at, end = code.counter(edges[row]), edges[row + 1]
        is_name, is_next = code.variable(code.bool(True)), code.variable(code.bool(False))
        with code.loop() as strings:
            strings.exit_if((start := at.value) >= end)
            at.value = start + 1
            strings.repeat_if(~text[start].equals(ord('"')))
            with code.loop() as within:
                strings.exit_if(at.value >= end)
                byte = text[at.value]
                at.value += 1 + byte.equals(ord("\\")).to_int()
                within.exit_if(byte.equals(ord('"')))
            string = Bytes(data + start, (at.value - start).within(0, 2**31 - 1))
            with code.when(is_next.value | (is_name.value & length.equals(0))):
                string.copy_to(target + size.value)
                (target + size.value + string.length).store_int(1, code.int(ord(",")))
                size.value += string.length + 1
                strings.exit_if(is_next.value)
            is_next.value, is_name.value = is_name.value & string.equals(wanted), ~is_name.value
        Buffer(found, 8)[row + 1] = size.value
    return size.value
