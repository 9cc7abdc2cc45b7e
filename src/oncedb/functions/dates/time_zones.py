"""AT TIME ZONE, and the other functions that take a zone. The connection's own zone is UTC."""

from __future__ import annotations

from oncedb.columns.vectors import Flat
from oncedb.datatypes.types import TIMESTAMPTZ
from oncedb.functions import resolution
from oncedb.functions.batches import by_settings, data_of
from oncedb.functions.casts import coerce
from oncedb.functions.dates.zones import from_utc, to_utc, zone_named
from oncedb.functions.registry import Implementation, Values, declare, rewritten
from oncedb.plan.expressions import Call, Expr


def _convert(call: Call, moments: Values, name: str) -> Values:
    convert = to_utc if call.type == TIMESTAMPTZ else from_utc
    return Flat(call.type, convert(data_of(moments), zone_named(name)))


_BY_ZONE = by_settings(lambda call, moments, settings: _convert(call, moments, *settings))
declare(
    "timezone",
    "VARCHAR, TIMESTAMP -> TIMESTAMPTZ",
    "VARCHAR, TIMESTAMPTZ -> TIMESTAMP",
    implementation=Implementation(
        on_batch=lambda call, args, rows: _BY_ZONE(call, args[::-1], rows), costly=True
    ),
    can_raise=True,
    about="`x AT TIME ZONE zone`: the instant when its clocks show a time, or what they show at an instant.",
)

_FIELDS = "BIGINT, BIGINT, BIGINT, BIGINT, BIGINT, DOUBLE"


@rewritten(
    "make_timestamptz",
    "BIGINT -> TIMESTAMPTZ",
    f"{_FIELDS} -> TIMESTAMPTZ",
    f"{_FIELDS}, VARCHAR -> TIMESTAMPTZ",
    about="As make_timestamp, in UTC or the given zone.",
)
def _make_timestamptz(call: Call) -> Expr:
    clock = resolution.call("make_timestamp", call.args[:6])
    return resolution.call("timezone", (call.args[6], clock)) if call.args[6:] else coerce(clock, TIMESTAMPTZ)
