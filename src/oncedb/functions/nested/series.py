"""Lists of evenly spaced integers and timestamps."""

from __future__ import annotations

import numpy as np

from oncedb.columns import nested
from oncedb.columns.datum import to_datums
from oncedb.columns.vectors import INT128, Array, Flat
from oncedb.datatypes.moments import DAY, INFINITY
from oncedb.datatypes.types import BIGINT, SqlType, unpack_interval
from oncedb.errors import InvalidInputError, OutOfRangeError
from oncedb.functions import room
from oncedb.functions.batches import by_vector, data_of, present
from oncedb.functions.dates.calendar_arrays import add_months
from oncedb.functions.nested.lists import steps_within
from oncedb.functions.registry import Values
from oncedb.plan.expressions import Call, Literal

MOST_ELEMENTS = 100_000_000  # elements in a batch, at 12 bytes each
_INTEGERS = ("BIGINT -> BIGINT[]", "BIGINT, BIGINT -> BIGINT[]", "BIGINT, BIGINT, BIGINT -> BIGINT[]")
_MOMENTS = "timestamp, timestamp, INTERVAL -> timestamp[]"


def _bind(call: Call) -> Call:
    args = (Literal(0, BIGINT), *call.args) if len(call.args) == 1 else call.args
    return Call(call.name, (*args, Literal(1, BIGINT))[:3], call.type)


def _too_long(call: Call) -> OutOfRangeError:
    return OutOfRangeError(f"{call.name} would make more than {MOST_ELEMENTS:,} elements at once")


def _evenly_spaced(call: Call, type: SqlType, start: Array, stop: Array, step: Array) -> Values:
    """A step of 0 gives no elements. Distances are unsigned, as they may pass 63 bits."""
    low, high = np.where(step > 0, (start, stop), (stop, start))
    inclusive = call.name == "generate_series"
    some = (step != 0) & (low <= high if inclusive else low < high)
    distance = (high - low).view(np.uint64) - (not inclusive)
    steps = distance // np.maximum(abs(step).view(np.uint64), 1) * some
    if steps.sum(dtype=np.float64) >= MOST_ELEMENTS:
        raise _too_long(call)
    lengths = steps.astype(np.int64) + some
    room.claim_elements(lengths.sum())
    values = start.repeat(lengths) + steps_within(lengths) * step.repeat(lengths)
    return nested.lists(nested.offsets_of(lengths), Flat(type, values))


@by_vector(
    "range", *_INTEGERS, bind=_bind, can_raise=True, about="From a start (0) up to an end, in steps (1)."
)
@by_vector("generate_series", *_INTEGERS, bind=_bind, can_raise=True, about="As range, including the end.")
def _integers(call: Call, start: Values, stop: Values, step: Values) -> Values:
    return _evenly_spaced(call, BIGINT, data_of(start), data_of(stop), data_of(step) * present(start, stop))


@by_vector("range", _MOMENTS, can_raise=True)
@by_vector("generate_series", _MOMENTS, can_raise=True)
def _moments(call: Call, start: Values, stop: Values, step: Values) -> Values:
    step_given = data_of(step) != np.zeros(1, INT128)
    known, first, last = present(start, stop, step), data_of(start), data_of(stop)
    if ((abs(first) == INFINITY[start.type.kind]) | (abs(last) == INFINITY[start.type.kind]))[
        known & step_given
    ].any():
        raise InvalidInputError(f"{call.name} cannot start or end at infinity")
    parts = np.array([unpack_interval(int(packed or 0)) for packed in to_datums(step)]) * known[:, None]
    if ((parts.min(axis=1) < 0) & (parts.max(axis=1) > 0)).any():
        raise InvalidInputError(f"the step of {call.name} cannot mix positive and negative parts")
    months, days, micros = parts.T
    if (abs(days * float(DAY) + micros) >= 2.0**62).any() or (abs(months) > 12 * 100_000).any():
        raise OutOfRangeError(f"the step of {call.name} is out of range")
    if not months.any():
        return _evenly_spaced(call, start.type, first, last, days * DAY + micros)
    return _month_by_month(call, start.type, first, last, months, days * DAY + micros)


def _month_by_month(
    call: Call, type: SqlType, at: Array, stop: Array, months: Array, micros: Array
) -> Values:
    """Each element is the one before plus the step, so a day that a short month cuts stays cut."""
    direction = np.sign(months + np.sign(micros))
    rows, at = np.flatnonzero(direction), at[direction != 0]
    owners, values, total = [rows[:0]], [at[:0]], 0
    while len(rows):
        more = np.where(
            at == stop[rows], call.name == "generate_series", (at < stop[rows]) == (direction[rows] > 0)
        )
        rows, at = rows[more], at[more]
        owners.append(rows)
        values.append(at)
        if (total := total + len(rows)) > MOST_ELEMENTS:
            raise _too_long(call)
        later = add_months(at, months[rows]) + micros[rows]
        onward = (later > at) == (direction[rows] > 0)  # else it has wrapped around
        rows, at = rows[onward], later[onward]
    owner = np.concatenate(owners)
    elements = Flat(type, np.concatenate(values)[owner.argsort(kind="stable")])
    return nested.lists(nested.offsets_of(np.bincount(owner, minlength=len(stop))), elements)
