"""The labels of `series` as columns: for each label that has been asked about, a code for each series' value.

A series' code is worked out when it is first needed. The index lasts while the table only grows.
"""

from __future__ import annotations

import json
from collections.abc import Hashable

import numpy as np

from oncedb.bounded_cache import BoundedCache
from oncedb.columns.arrow import numbers_of, to_arrow
from oncedb.columns.gathering import take, to_text
from oncedb.columns.vectors import Array
from oncedb.forking import new_reentrant_lock
from oncedb.functions.promql.labels import NAME, decode, label
from oncedb.functions.promql.picking import Pick, picked
from oncedb.metrics.schema import LABELS_FIELD, NAME_FIELD
from oncedb.storage import StoredTable

NAMES = None  # in place of a label: a series' value is then JSON with its labels' names for keys

_PIECE = 1 << 16  # rows
_FEW = 1 << 13  # rows, which are all read at once
_MOST_COLUMNS = 64
_MOST_SELECTORS, _MOST_SELECTED = 1 << 14, 1 << 20


class LabelColumn:
    """Code 0 is for the empty value, which a series without the label has."""

    def __init__(self, name: str | None) -> None:
        self._label, self._codes = name, np.zeros(0, np.int32)  # -1 until it is known
        self.values, self.numbers = [""], {"": 0}

    def count_unknown(self, rows: Array) -> int:
        return len(rows) - int(np.count_nonzero(self._codes[rows[rows < len(self._codes)]] >= 0))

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
        texts = take(table.vector(NAME_FIELD if self._label == NAME else LABELS_FIELD), rows)
        if (name := self._label) is NAMES:
            texts = picked(
                to_text(texts), Pick.NAMES, (), lambda it: json.dumps(dict.fromkeys(decode(it), ""))
            )
        elif name != NAME:
            texts = picked(to_text(texts), Pick.VALUE, [name], lambda it: label(it, name))
        encoded = to_arrow(texts).dictionary_encode("encode")  # `fill_null` would import pandas
        values = [value or "" for value in encoded.dictionary.to_pylist()]
        for value in values:
            if value not in self.numbers:
                self.values.append(value)
                self.numbers[value] = len(self.values) - 1
        codes: Array = np.array([self.numbers[value] for value in values], np.int32)[
            numbers_of(encoded.indices)
        ]
        return codes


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

    def column(self, name: str | None) -> LabelColumn:
        if (column := self._columns.get(name)) is None:
            self._columns.put(name, column := LabelColumn(name))
        return column
