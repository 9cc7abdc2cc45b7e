"""Functions that are computed a file at a time, and whose results are Python's lists and tuples."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from oncedb.columns import nested
from oncedb.columns.datum import from_datums, to_datums
from oncedb.datatypes.types import Datum, Kind, SqlType
from oncedb.errors import BindError
from oncedb.functions.registry import Implementation, Values
from oncedb.plan.expressions import Call, Expr

Row = tuple[Datum, ...]
Compute = Callable[[Sequence[Row]], Iterable[Any]]  # a result for each row

_MOST_REMEMBERED = 16
_latest: weakref.WeakKeyDictionary[Call, dict[int, dict[Row, Any]]] = weakref.WeakKeyDictionary()


def refuse(call: Call) -> Expr:
    """The `bind` of a function whose name starts with an underscore: it is for plans, not for SQL."""
    raise BindError(f'function "{call.name}" does not exist')


def vector_of(values: Sequence[Any], type: SqlType) -> Values:
    """A LIST is a list, and a STRUCT a tuple."""
    if not type.is_nested:
        return from_datums(values, type)
    valid = np.array([value is not None for value in values], np.uint8)
    if type.kind is Kind.LIST:
        offsets = nested.offsets_of(np.array([len(value or ()) for value in values], np.int64))
        elements = list(itertools.chain.from_iterable(filter(None, values)))
        return nested.lists(offsets, vector_of(elements, type.element), valid)
    fields = [
        vector_of([value and value[position] for value in values], member)
        for position, (_, member) in enumerate(type.members)
    ]
    return nested.structs(type, fields, len(values), valid)


def once_each(function: Callable[..., Any]) -> Implementation:
    """`function(*datums)` is called for each distinct row of a batch that has no NULL."""
    return once_each_together(lambda rows: itertools.starmap(function, rows))


def once_each_together(compute: Compute) -> Implementation:
    """As `once_each`, with all those rows given in one call."""
    return Implementation(on_batch=lambda call, args, rows: each_row(compute, call, args, rows), costly=True)


def each_row(compute: Compute, call: Call, args: Sequence[Values], rows: int) -> Values:
    """A call that is in a filter and in the result, or whose fields are read one by one, is computed for the
    same rows again straight away. So a thread keeps its last results.
    """
    inputs = list(zip(*(to_datums(arg) * (rows // len(arg)) for arg in args), strict=True))
    if len(_latest) > _MOST_REMEMBERED:  # cached code keeps its calls alive
        _latest.clear()
    by_thread, thread = _latest.setdefault(call, {}), threading.get_ident()
    known = by_thread.get(thread, {})
    results = {row: known.get(row) for row in inputs}
    if missing := [row for row in results if row not in known and None not in row]:
        results.update(zip(missing, compute(missing), strict=True))
        by_thread[thread] = results
    return vector_of([results[row] for row in inputs], call.type)
