"""MySQL converts any value to the kind that is wanted of it."""

from __future__ import annotations

from oncedb import functions
from oncedb.data_classes import dataclass
from oncedb.datatypes import types
from oncedb.datatypes.moments import DAY
from oncedb.datatypes.types import (
    BIGINT,
    BLOB,
    BOOLEAN,
    DATE,
    DOUBLE,
    MAX_DIGITS,
    NULL,
    TIMESTAMP,
    VARCHAR,
    Form,
    Kind,
    SqlType,
)
from oncedb.errors import UnsupportedError
from oncedb.plan.expressions import Call, CastLiteral, Expr, Literal

MOMENTS = Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ
STRINGS = Kind.VARCHAR, Kind.BLOB


def ours(name: str, *args: Expr | str | int) -> Expr:
    """A call with DuckDB's meaning."""
    return functions.call(name, [literal(arg) if isinstance(arg, str | int) else arg for arg in args])


def literal(value: str | int) -> Literal:
    if isinstance(value, bool | str):
        return Literal(value, VARCHAR if isinstance(value, str) else BOOLEAN)
    holders = (types.INTEGER, BIGINT, types.HUGEINT)
    return Literal(value, next(type for type in holders if type.bounds[0] <= value <= type.bounds[1]))


def as_text(expr: Expr) -> Expr:
    """A BLOB is read as UTF-8, with U+FFFD for what is not. Anything else stays as it is."""
    return ours("mysql.text", expr) if expr.type == BLOB else expr


def unrefined(expr: Expr) -> Expr:
    """JSON, a UUID or an ENUM as text, and a coarse timestamp as a TIMESTAMP."""
    return (
        expr
        if expr.type.base is expr.type or expr.type == types.TIMESTAMP_NS
        else functions.cast(expr, expr.type.base)
    )


@dataclass(frozen=True)
class Conversions:
    """Each method is a kind of argument, and a word in the signatures of `meanings`."""

    strict: bool  # the statement writes, so text that is not wholly a number or a date is an error

    def any(self, value: Expr) -> Expr:
        return value

    def number(self, value: Expr) -> Expr:
        if value.type.kind in (*MOMENTS, Kind.TIME):
            hint = "Use DATEDIFF, UNIX_TIMESTAMP or an INTERVAL."
            raise UnsupportedError(
                f"a {value.type} as a number is not supported in the MySQL dialect", hint=hint
            )
        if value.type == BLOB and isinstance(value, Literal):
            raise UnsupportedError("a hexadecimal string as a number is not supported")
        if value.type.kind in STRINGS:
            return ours("mysql.number", as_text(value), self.strict)
        wider = {BOOLEAN: types.INTEGER, types.FLOAT: DOUBLE}.get(value.type)
        return functions.cast(value, wider) if wider else value

    def whole(self, value: Expr) -> Expr:
        """Of any integer type. Text ends at its point, and a number is rounded."""
        if value.type == VARCHAR:
            return functions.cast(ours("mysql.numeral", value, self.strict, True), types.HUGEINT)
        value = self.number(value)
        return value if value.type.is_integer else functions.cast(value, types.HUGEINT)

    def integer(self, value: Expr) -> Expr:
        if isinstance(value := self.whole(value), Literal) and isinstance(value.value, int):
            return literal(max(-BIGINT.bounds[1], min(value.value, BIGINT.bounds[1])))
        return functions.cast(value, BIGINT)

    def bits(self, value: Expr) -> Expr:
        if value.type == BLOB:
            raise UnsupportedError("the bits of a BLOB are not supported")
        return ours("mysql.unsigned", self.whole(value))

    def truth(self, value: Expr) -> Expr:
        if value.type.kind in STRINGS and isinstance(value := self.number(value), Literal):
            return CastLiteral(None if value.value is None else bool(value.value), BOOLEAN)
        return functions.cast(value, BOOLEAN)

    def string(self, value: Expr) -> Expr:
        """Text, or a BLOB. Lists and structs stay as they are, for the functions that take them."""
        type = value.type
        if type.kind in STRINGS or type.is_nested:
            return value
        if type.form is Form.FLOAT:
            return ours("mysql.float_text", functions.cast(value, VARCHAR))
        # For a 0 before the point.
        if type.kind is Kind.DECIMAL and type.scale == type.precision < MAX_DIGITS:
            value = functions.cast(value, types.decimal(type.precision + 1, type.scale))
        if type.kind in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ):  # six digits of a second, or none
            return ours("replace", ours("strftime", value, "%Y-%m-%d %H:%M:%S.%f"), ".000000", "")
        return functions.cast(self.number(value) if type == BOOLEAN else value, VARCHAR)

    def text(self, value: Expr) -> Expr:
        return as_text(self.string(value))

    def blob(self, value: Expr) -> Expr:
        if value.type == BLOB:
            return value
        if isinstance(text := functions.cast(self.string(value), VARCHAR), Literal):
            return CastLiteral(None if text.value is None else str(text.value).encode(), BLOB)
        return ours("encode", text)

    def moment(self, value: Expr) -> Expr:
        """A constant without a time of day is a DATE."""
        if not (value.type.kind in STRINGS or value.type.is_numeric or value.type == NULL):
            return value
        moment = ours("mysql.moment", text := self.text(value), self.strict)
        if isinstance(moment, Literal) and isinstance(text, Literal) and isinstance(moment.value, int):
            return moment if len(str(text.value).strip()) > 10 else CastLiteral(moment.value // DAY, DATE)
        return moment

    def date(self, value: Expr) -> Expr:
        return _date_of(self.moment(value))

    def clock(self, value: Expr) -> Expr:
        """Whatever has hours, minutes and seconds."""
        if value.type.kind in STRINGS or value.type.is_numeric or value.type == NULL:
            return ours("to_microseconds", ours("mysql.clock", self.text(value)))
        return value

    def to(self, value: Expr, type: SqlType) -> Expr:
        """For a column of that type, or a condition."""
        if value.type in (type, NULL):
            return functions.cast(value, type)
        value = unrefined(value)
        if type == BLOB:
            return self.blob(value)
        if type == BOOLEAN:
            return self.truth(value)
        if type == VARCHAR:
            value = ours("decode", value) if value.type == BLOB else self.string(value)
        elif type.base.kind in MOMENTS and type != types.TIMESTAMP_NS:
            value = self.date(value) if type == DATE else self.moment(value)
        return functions.cast(value, type)

    def cast(self, value: Expr, type: SqlType) -> Expr:
        """One that is written."""
        value = unrefined(value)
        if type == VARCHAR:
            value = as_text(value)
        elif type in (BIGINT, types.UBIGINT) and (value.type.is_integer or value.type == VARCHAR):
            return ours("mysql.signed" if type == BIGINT else "mysql.unsigned", self.whole(value))
        elif type.is_numeric and value.type.kind in STRINGS:
            value = ours("mysql.numeral", as_text(value), self.strict, type.is_integer)
        return self.to(value, type)


def _date_of(moment: Expr) -> Expr:
    if isinstance(moment, Literal) and moment.type == TIMESTAMP and isinstance(moment.value, int):
        return CastLiteral(moment.value // DAY, DATE)
    return functions.cast(moment, DATE)


def is_call(expr: Expr, *names: str) -> bool:
    return isinstance(expr, Call) and expr.name in names
