"""The series that matchers select, by the index of labels. They are kept while series are only added."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from oncedb.columns.datum import to_datums
from oncedb.columns.gathering import take, to_text
from oncedb.columns.vectors import Array
from oncedb.datatypes.types import BOOLEAN, VARCHAR
from oncedb.functions.batches import array_of, data_of, numbers
from oncedb.functions.promql.labels import NAME
from oncedb.loading import pc
from oncedb.metrics.label_index import LabelColumn, LabelIndex
from oncedb.metrics.resampling.slots import Selection
from oncedb.metrics.schema import ID_FIELD, LABELS_FIELD
from oncedb.promql.patterns import anchored
from oncedb.promql.syntax import Matcher
from oncedb.storage import StoredTable

Spend = Callable[[float], None]  # is told of work beforehand, in samples read, and may raise

_WORK_OF_CODE, _WORK_OF_TEXT = 4, 128


class Matches:
    """It keeps nothing of the table alive."""

    def __init__(self, rows: Array, seen: int) -> None:
        self.rows, self.seen = rows, seen  # of the table's first so many
        self._series: tuple[Selection, list[str]] | None = None

    def series(self, table: StoredTable) -> tuple[Selection, list[str]]:
        """With their label sets."""
        if self._series is None:
            names = to_text(take(table.vector(LABELS_FIELD), self.rows))
            ids = data_of(table.vector(ID_FIELD))[self.rows].astype(np.int64)
            self._series = Selection(ids, names), list(map(str, to_datums(names)))
        return self._series


def matches(table: StoredTable, matchers: Sequence[Matcher], spend: Spend | None = None) -> Matches:
    """The same object for as long as they are the same."""
    index = LabelIndex.of(table)
    if not index.lock.acquire(blocking=False):
        if spend:
            spend(math.inf)  # there is no telling how long the other takes
        index.lock.acquire()
    try:
        return _matches(index, table, tuple(matchers), spend)
    finally:
        index.lock.release()


def _matches(
    index: LabelIndex, table: StoredTable, matchers: tuple[Matcher, ...], spend: Spend | None
) -> Matches:
    known = cast(Matches | None, index.selections.get(matchers))
    if known and known.seen >= table.rows:
        is_whole = not len(known.rows) or known.rows[-1] < table.rows
        return known if is_whole else Matches(known.rows[known.rows < table.rows], table.rows)
    rows = table.left_of(np.arange(known.seen if known else 0, table.rows, dtype=np.int32))
    for matcher in sorted(matchers, key=lambda it: (it.label != NAME, it.operator != "=")):
        if len(rows):
            column = index.column(matcher.label)
            if spend:
                tested = min(len(rows), len(column.values)) if "~" in matcher.operator else 0
                spend(len(rows) * _WORK_OF_CODE + (column.count_unknown(rows) + tested) * _WORK_OF_TEXT)
            rows = rows[_accepted(matcher, column, column.codes(table, rows))]
    if known and not len(rows):
        known.seen = table.rows
        return known
    found = Matches(np.append(known.rows, rows) if known else rows, table.rows)
    index.selections.put(matchers, found, len(found.rows) + 1)
    return found


def _accepted(matcher: Matcher, column: LabelColumn, codes: Array) -> Array:
    if "~" in matcher.operator:
        distinct, positions = np.unique(codes, return_inverse=True)
        values = array_of([column.values[code] for code in distinct.tolist()], VARCHAR)
        is_found = numbers(pc.match_substring_regex(values, anchored(matcher.value)), BOOLEAN)[positions] > 0
    else:
        is_found = codes == column.numbers.get(matcher.value, -1)
    accepted: Array = ~is_found if matcher.operator.startswith("!") else is_found
    return accepted
