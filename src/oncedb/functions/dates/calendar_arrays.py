"""The calendar on NumPy arrays of days since 1970, for functions that run on batches."""

from __future__ import annotations

import numpy as np

from oncedb.caching import cached_property
from oncedb.columns.vectors import Array
from oncedb.datatypes.moments import DAY

DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)


def first_of_month(months: Array) -> Array:
    """Months count from January 1970."""
    return months.astype("M8[M]").astype("M8[D]").view(np.int64)


def first_of_year(years: Array) -> Array:
    return first_of_month((years - 1970) * 12)


def weekday(days: Array) -> Array:
    """Monday is 0."""
    return np.asarray((days + 3) % 7)


class Dates:
    def __init__(self, days: Array) -> None:
        self.days = days.astype(np.int64)

    @cached_property
    def months(self) -> Array:
        return self.days.view("M8[D]").astype("M8[M]").view(np.int64)

    @property
    def year(self) -> Array:
        return np.asarray(self.months // 12 + 1970)

    @property
    def month(self) -> Array:
        return np.asarray(self.months % 12 + 1)

    @property
    def day(self) -> Array:
        return np.asarray(self.days - first_of_month(self.months) + 1)

    @property
    def days_in_month(self) -> Array:
        return np.asarray(first_of_month(self.months + 1) - first_of_month(self.months))

    @property
    def day_of_year(self) -> Array:
        return np.asarray(self.days - first_of_year(self.year) + 1)

    @property
    def thursday(self) -> Dates:
        """Of the same week; its year is the ISO year."""
        return Dates(self.days - weekday(self.days) + 3)


def add_months(micros: Array, months: Array) -> Array:
    """The same day and time in a later month, or that month's last day."""
    dates = Dates(micros // DAY)
    target = dates.months + months
    days = np.minimum(first_of_month(target) + dates.day, first_of_month(target + 1)) - 1
    return np.asarray(days * DAY + micros % DAY)
