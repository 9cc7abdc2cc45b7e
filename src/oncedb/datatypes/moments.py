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
INFINITY = {Kind.DATE: 2**31 - 1, Kind.TIMESTAMP: 2**63 - 1, Kind.TIMESTAMPTZ: 2**63 - 1}

EPOCH = dt.datetime(1970, 1, 1)
EPOCH_UTC = EPOCH.replace(tzinfo=dt.UTC)
MICROSECOND = dt.timedelta(microseconds=1)
