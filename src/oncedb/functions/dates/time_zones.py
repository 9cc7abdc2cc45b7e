"""AT TIME ZONE, and the other functions that take a zone."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oncedb.columns.arrow import to_arrow
from oncedb.columns.datum import to_datums
from oncedb.columns.vectors import Array, Flat
from oncedb.columns.zones import find_zone, from_utc, to_utc, zone_named, zone_number
from oncedb.datatypes.types import TIMESTAMPTZ
from oncedb.functions import resolution
from oncedb.functions.batches import by_batch, data_of, present, spread
from oncedb.functions.casts import coerce
from oncedb.functions.registry import Values, rewritten
from oncedb.loading import pc
from oncedb.plan.expressions import Call, Expr


def _numbers_of(names: Values, wanted: Array) -> Array:
    """Of each row's zone. A name need not be one unless a row that has it is `wanted`."""
    if len(names) == 1:
        distinct, codes = to_datums(names), np.zeros(1, np.intp)
    else:
        coded = pc.dictionary_encode(to_arrow(replace(names, valid=None)))
        distinct = coded.dictionary.to_pylist()
        codes = np.frombuffer(coded.indices.buffers()[1], np.int32, len(names))
    zones = (
        find_zone(str(name)) or (zone_named(str(name)) if (wanted & (codes == code)).any() else dt.UTC)
        for code, name in enumerate(distinct)
    )
    return np.array([*map(zone_number, zones)]).take(codes)


@by_batch(
    "timezone",
    "VARCHAR, TIMESTAMP -> TIMESTAMPTZ",
    "VARCHAR, TIMESTAMPTZ -> TIMESTAMP",
    can_raise=True,
    about="`x AT TIME ZONE zone`: the instant when its clocks show a time, or what they show at an instant.",
)
def _convert(call: Call, args: Sequence[Values], rows: int) -> Values:
    names, moments = args[0], spread(args[1], rows)
    convert, valid = to_utc if call.type == TIMESTAMPTZ else from_utc, present(names, moments)
    return Flat(call.type, convert(data_of(moments), _numbers_of(names, valid)), valid.view(np.uint8))


_FIELDS = "BIGINT, BIGINT, BIGINT, BIGINT, BIGINT, DOUBLE"


@rewritten(
    "make_timestamptz",
    "BIGINT -> TIMESTAMPTZ",
    f"{_FIELDS} -> TIMESTAMPTZ",
    f"{_FIELDS}, VARCHAR -> TIMESTAMPTZ",
    about="As make_timestamp, in the connection's zone or the given one.",
)
def _make_timestamptz(call: Call) -> Expr:
    clock = resolution.call("make_timestamp", call.args[:6])
    if len(call.args) == 1:  # microseconds since 1970 in UTC
        return Call("cast", (clock,), TIMESTAMPTZ)
    return resolution.call("timezone", (call.args[6], clock)) if call.args[6:] else coerce(clock, TIMESTAMPTZ)
