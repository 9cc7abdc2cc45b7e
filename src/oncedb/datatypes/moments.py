"""How time is counted: in microseconds since 1970, or for a DATE in days."""

from __future__ import annotations

import datetime as dt

from oncedb.datatypes.types import Kind

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
DAYS_IN_400_YEARS = 146_097  # after which the calendar repeats

# The value of 'infinity'. That of '-infinity' is its negative.
INFINITY = {Kind.DATE: 2**31 - 1} | {kind: 2**63 - 1 for kind in Kind if kind.name.startswith("TIMESTAMP")}
# The microseconds that the values of the coarser timestamps are multiples of.
STEPS = {Kind.TIMESTAMP_S: SECOND, Kind.TIMESTAMP_MS: 1000}

EPOCH = dt.datetime(1970, 1, 1)
EPOCH_UTC = EPOCH.replace(tzinfo=dt.UTC)
MICROSECOND = dt.timedelta(microseconds=1)
