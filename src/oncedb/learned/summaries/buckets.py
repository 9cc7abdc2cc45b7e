"""Time buckets as keys: what can be asked of a month, say, in place of its moments."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oncedb import functions
from oncedb.datatypes.moments import DAY
from oncedb.datatypes.types import DATE, TIMESTAMP, TIMESTAMPTZ, VARCHAR, Datum
from oncedb.functions.dates.units import MICROS, MONTHS
from oncedb.plan.expressions import Call, Expr, Literal
from oncedb.plan.patterns import is_constant

UNITS = "year", "quarter", "month", "week", "day", "hour", "minute", "second"

# For each bucket, the parts and coarser buckets that it is the first to decide. A week decides no month.
_DECIDES = {
    "year": {"year", "decade", "century", "millennium", "era"},
    "quarter": {"quarter"},
    "month": {"month", "monthname"},
    "week": {"week", "isoyear", "yearweek"},
    "day": {"day", "dayofweek", "isodow", "dayofyear", "dayname"},
    "hour": {"hour"},
    "minute": {"minute"},
    "second": {"second"},
}
_TYPES = DATE, TIMESTAMP, TIMESTAMPTZ  # the last is in UTC here: another zone's times are cast first
_MONDAY = 4 * DAY
_FARTHEST = 10**17  # microseconds; the infinities lie beyond


class Bucket(NamedTuple):
    moment: Expr
    unit: str

    @staticmethod
    def of(key: Expr) -> Bucket | None:
        match key:
            case Call("date_trunc", (Literal(str(unit)), moment)) if unit in UNITS and moment.type in _TYPES:
                return Bucket(moment, unit)
            case Call("cast", (moment,)) if key.type == DATE and moment.type in _TYPES:
                inner = Bucket.of(moment)
                return inner if inner and inner.moment.type == DATE else Bucket(moment, "day")
        return None

    @property
    def key(self) -> Expr:
        """Of the moment's own type, so that conditions can test it as it is."""
        type = self.moment.type
        start = Call(
            "date_trunc", (Literal(self.unit, VARCHAR), self.moment), TIMESTAMP if type == DATE else type
        )
        return self.start(start)

    def start(self, key: Expr) -> Expr:
        """Given the key's value, the first moment in the bucket."""
        return key if key.type == self.moment.type else functions.cast(key, self.moment.type)

    def decides(self, expr: Call) -> bool:
        """Whether a function of the moment is the same all through a bucket."""
        match expr:
            case Call("date_part" | "date_trunc", (Literal(str(part)), _)):
                pass
            case Call("cast") if expr.type == DATE:
                part = "day"
            case _:
                part = expr.name if expr.name in ("dayname", "monthname") else ""
        coarser = ("week",) if self.unit == "week" else UNITS[: UNITS.index(self.unit) + 1]
        return any(part in _DECIDES[unit] for unit in coarser)


class Limit(NamedTuple):
    """A comparison of a moment with a constant, which cuts time just before `constant + shift`."""

    moment: Expr
    constant: Expr
    shift: int

    @staticmethod
    def of(test: Expr) -> Limit | None:
        match test:
            case Call("<" | ">=" | "<=" | ">" as sign, (moment, constant)):
                if moment.type in _TYPES and is_constant(constant):
                    return Limit(moment, constant, int(sign in ("<=", ">")))
        return None

    def is_between(self, unit: str, value: Datum) -> bool:
        """Whether it cuts no bucket in two, given the constant's value."""
        if not isinstance(value, int):
            return False
        micros = (value + self.shift) * (DAY if self.moment.type == DATE else 1)
        if abs(micros) > _FARTHEST:
            return False
        if unit in MICROS:
            return (micros - _MONDAY) % MICROS[unit] == 0
        month = (moment := np.datetime64(micros, "us")).astype("M8[M]")
        return bool(month == moment and month.astype(np.int64) % MONTHS[unit] == 0)
