"""The units of time and the parts of a date: their spellings and their lengths."""

from __future__ import annotations

from oncedb.datatypes.moments import DAY, HOUR, MINUTE, SECOND

MONTHS = {"millennium": 12_000, "century": 1200, "decade": 120, "year": 12, "quarter": 3, "month": 1}
MICROS = {
    "week": 7 * DAY,
    "day": DAY,
    "hour": HOUR,
    "minute": MINUTE,
    "second": SECOND,
    "millisecond": 1000,
    "microsecond": 1,
}
_SPELLINGS = """
    millennium millennia millenniums millenium mil mils
    century centuries cent c
    decade decades dec decs
    year years yr yrs y
    quarter quarters
    month months mon mons
    week weeks weekofyear w
    day days dayofmonth d
    hour hours hr hrs h
    minute minutes min mins m
    second seconds sec secs s
    millisecond milliseconds msec msecs msecond mseconds ms
    microsecond microseconds usec usecs usecond useconds us
    dayofweek dow weekday
    dayofyear doy
    julian jd
    isodow
    isoyear
    yearweek
    era
    epoch
    timezone
    timezone_hour
    timezone_minute
"""
UNITS = {spelling: line.split()[0] for line in _SPELLINGS.splitlines() for spelling in line.split()}
