"""The proleptic Gregorian calendar and the parts of an interval, in generated code without branches."""

from __future__ import annotations

from typing import NamedTuple

from oncedb.codegen import Bool, Int
from oncedb.datatypes.moments import (
    DAY,
    DAYS_IN_400_YEARS,
    INFINITY,
)
from oncedb.datatypes.types import Kind, SqlType

_MARCH_OF_YEAR_0 = -719_468  # a year that starts in March has its leap day last


class Civil(NamedTuple):
    year: Int
    month: Int  # from 1, like the day
    day: Int

    @property
    def months(self) -> Int:
        """Since January of the year 0."""
        return self.year * 12 + self.month - 1


class Interval(NamedTuple):
    months: Int
    days: Int
    micros: Int

    @staticmethod
    def unpack(packed: Int) -> Interval:
        months, days = (((part & 2**32 - 1) ^ 2**31) - 2**31 for part in (packed, packed >> 32))
        return Interval(months, days, packed >> 64)

    def pack(self) -> Int:
        """The parts are known to fit in 32, 32 and 64 bits."""
        return (self.micros << 64) + ((self.days & 2**32 - 1) << 32) + (self.months & 2**32 - 1)


def split(moment: Int, type: SqlType) -> tuple[Int, Int]:
    """The date and the time of day of a DATE or a timestamp."""
    return (moment, moment.code.int(0)) if type.kind is Kind.DATE else (moment // DAY, moment % DAY)


def civil(days: Int) -> Civil:
    """By the method of Neri and Schneider, "Euclidean affine functions" (2022)."""
    cycles = max(0, -((days.low - _MARCH_OF_YEAR_0) // DAYS_IN_400_YEARS))  # so that nothing is negative
    quarter_days = (days + (cycles * DAYS_IN_400_YEARS - _MARCH_OF_YEAR_0)) * 4 + 3
    of_century = quarter_days % DAYS_IN_400_YEARS | 3
    day_of_year = of_century % 1461 >> 2
    month_and_day = day_of_year * 2141 + 197_913
    wraps = (day_of_year >= 306).to_int()
    year = quarter_days // DAYS_IN_400_YEARS * 100 + (of_century // 1461).within(0, 99) + wraps - 400 * cycles
    return Civil(
        year.within(1969 + days.low * 400 // DAYS_IN_400_YEARS, 1971 + days.high * 400 // DAYS_IN_400_YEARS),
        ((month_and_day >> 16) - wraps * 12).within(1, 12),
        (month_and_day & 0xFFFF) // 2141 + 1,
    )


def first_of_month(months: Int) -> Int:
    """The date on which a month starts, given as in `Civil.months`."""
    year, month = (months - 2) // 12, (months - 2) % 12
    return year * 365 + (year >> 2) - year // 100 + year // 400 + (month * 153 + 2) // 5 + _MARCH_OF_YEAR_0


def add_months(days: Int, months: Int) -> Int:
    """The same day of a later month, or that month's last."""
    date = civil(days)
    target = date.months + months
    return (first_of_month(target) + date.day).least(first_of_month(target + 1)) - 1


def weekday(days: Int) -> Int:
    """Monday is 0."""
    return (days + 3) % 7


def finite(moment: Int, type: SqlType) -> Bool:
    if type.kind not in INFINITY:
        return moment.code.bool(True)
    return ~(moment.equals(INFINITY[type.kind]) | moment.equals(-INFINITY[type.kind]))


def keeping_infinity(moment: Int, source: SqlType, result: Int, target: SqlType) -> Int:
    """`result`, unless the moment that it was computed from is infinite."""
    code = moment.code
    for sign in (1, -1):
        infinite = moment.equals(sign * INFINITY[source.kind])
        result = code.select(infinite, code.int(sign * INFINITY[target.kind]), result)
    return result
