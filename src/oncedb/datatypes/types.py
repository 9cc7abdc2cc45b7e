"""SQL types, and the machine form that each one takes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import Enum
from typing import Any, TypeVar

from oncedb.caching import cached_property
from oncedb.data_classes import dataclass
from oncedb.datatypes.names import quoted_if_needed

T = TypeVar("T", int, Any)

MAX_DIGITS = 38  # of a DECIMAL
LONGEST_ARRAY = 100_000
_MOST_COLUMNS = 1024


class Kind(Enum):
    NULL = "NULL"  # the type of a bare NULL, which casts to anything
    BOOLEAN = "BOOLEAN"
    TINYINT = "TINYINT"
    SMALLINT = "SMALLINT"
    INTEGER = "INTEGER"
    BIGINT = "BIGINT"
    HUGEINT = "HUGEINT"
    UTINYINT = "UTINYINT"
    USMALLINT = "USMALLINT"
    UINTEGER = "UINTEGER"
    UBIGINT = "UBIGINT"
    FLOAT = "FLOAT"
    DOUBLE = "DOUBLE"
    DECIMAL = "DECIMAL"  # an integer: the value times 10 ** scale
    VARCHAR = "VARCHAR"  # UTF-8
    BLOB = "BLOB"
    DATE = "DATE"  # days since 1970-01-01
    TIME = "TIME"  # microseconds since midnight
    TIMESTAMP = "TIMESTAMP"  # microseconds since 1970-01-01
    TIMESTAMPTZ = "TIMESTAMP WITH TIME ZONE"  # the same, in UTC
    INTERVAL = "INTERVAL"  # see `pack_interval`
    LIST = "LIST"  # child columns, or bytes that compare as the values do: see `columns.nested`
    STRUCT = "STRUCT"  # likewise
    BIT = "BIT"  # its digits, as text
    TIMETZ = "TIME WITH TIME ZONE"  # see `pack_zoned_time`
    # No value is of these two kinds, but of LIST: see `SqlType.named_kind`.
    MAP = "MAP"
    ARRAY = "ARRAY"
    # Each of the rest refines another: see `SqlType.base`.
    JSON = "JSON"  # as it was written
    UUID = "UUID"  # text, in lower case and with four dashes
    ENUM = "ENUM"  # a position among the type's labels
    TIMESTAMP_S = "TIMESTAMP_S"  # microseconds, which make whole seconds
    TIMESTAMP_MS = "TIMESTAMP_MS"  # likewise, whole milliseconds
    TIMESTAMP_NS = "TIMESTAMP_NS"  # nanoseconds

    __hash__ = object.__hash__  # Enum's own is written in Python, and every expression's hash comes here


class Form(Enum):
    """How generated code holds a value."""

    BOOL = "bool"
    INT = "int"
    FLOAT = "float"
    TEXT = "text"


def _signed(bits: int) -> tuple[int, int]:
    return -(1 << bits - 1), (1 << bits - 1) - 1


_INTEGER_BOUNDS = {
    Kind.TINYINT: _signed(8),
    Kind.SMALLINT: _signed(16),
    Kind.INTEGER: _signed(32),
    Kind.BIGINT: _signed(64),
    Kind.HUGEINT: _signed(128),
    Kind.UTINYINT: (0, 2**8 - 1),
    Kind.USMALLINT: (0, 2**16 - 1),
    Kind.UINTEGER: (0, 2**32 - 1),
    Kind.UBIGINT: (0, 2**64 - 1),
}
_TEXTS = Kind.VARCHAR, Kind.JSON, Kind.UUID, Kind.BIT
_TIMESTAMPS = Kind.TIMESTAMP, Kind.TIMESTAMP_S, Kind.TIMESTAMP_MS, Kind.TIMESTAMP_NS
_BOUNDS = _INTEGER_BOUNDS | {
    Kind.NULL: (0, 0),
    Kind.BOOLEAN: (0, 1),
    Kind.DATE: _signed(32),
    Kind.TIME: _signed(64),
    Kind.TIMETZ: _signed(64),
    **dict.fromkeys(_TIMESTAMPS, _signed(64)),
    Kind.ENUM: (0, 2**31 - 1),
    Kind.TIMESTAMPTZ: _signed(64),
    Kind.INTERVAL: _signed(128),
}
_FORMS = {
    Kind.BOOLEAN: Form.BOOL,
    Kind.FLOAT: Form.FLOAT,
    Kind.DOUBLE: Form.FLOAT,
    **dict.fromkeys(_TEXTS, Form.TEXT),
    Kind.BLOB: Form.TEXT,
    Kind.LIST: Form.TEXT,
    Kind.STRUCT: Form.TEXT,
}


@dataclass(frozen=True)
class SqlType:
    kind: Kind
    precision: int = 0  # DECIMAL only
    scale: int = 0
    members: tuple[tuple[str, SqlType], ...] = ()  # a STRUCT's fields; a LIST's element, without a name
    labels: tuple[str, ...] = ()  # an ENUM's values, in their order
    # The zone in which a TIMESTAMPTZ is spelled and read, if not UTC. Only casts and results have one.
    zone: str = ""
    is_map: bool = False  # of a LIST of STRUCT(key, value): its keys are all different, and none is NULL
    size: int = 0  # of a LIST that is an array: how many elements each value has

    def __str__(self) -> str:
        match self.kind:
            case Kind.DECIMAL:
                return f"DECIMAL({self.precision},{self.scale})"
            case Kind.LIST if self.is_map:
                return f"MAP({_spelled(self.key)}, {_spelled(self.value)})"
            case Kind.LIST if self.members:
                return f"{_spelled(self.element)}[{self.size or ''}]"
            case Kind.STRUCT if self.is_union:
                return "UNION" + str(struct_of(self.variants)).removeprefix("STRUCT")
            case Kind.STRUCT if self.members:
                fields = (
                    f"{name and quoted_if_needed(name)} {_spelled(type)}".lstrip()
                    for name, type in self.members
                )
                return f"{'TUPLE' if self.is_unnamed else 'STRUCT'}({', '.join(fields)})"
            case Kind.ENUM if self.labels:
                quoted = (label.replace("'", "''") for label in self.labels)
                return "ENUM('" + "', '".join(quoted) + "')"
        return str(self.kind.value)

    @property
    def base(self) -> SqlType:
        """The type that it refines, as JSON does VARCHAR; or itself. A function of that takes this too."""
        return _BASES.get(self.kind, self)

    @property
    def is_held_as_base(self) -> bool:
        """Whether a value is the very same as a value of `base`."""
        return self.kind not in (Kind.ENUM, Kind.TIMESTAMP_NS)

    @cached_property
    def is_text(self) -> bool:
        """Whether its values are held as UTF-8."""
        return self.kind in _TEXTS

    @cached_property
    def positions(self) -> dict[str, int]:
        """Of an ENUM's labels."""
        return {label: position for position, label in enumerate(self.labels)}

    def in_zone(self, zone: str) -> SqlType:
        """With that `zone` for each TIMESTAMPTZ in it."""
        if self.kind is Kind.TIMESTAMPTZ:
            return SqlType(self.kind, zone=zone)
        members = tuple((name, member.in_zone(zone)) for name, member in self.members)
        return self if members == self.members else replace(self, members=members)

    def includes(self, kind: Kind) -> bool:
        """Whether it is of that kind, or a member is at any depth."""
        return kind in (self.kind, self.named_kind) or any(
            member.includes(kind) for _, member in self.members
        )

    @property
    def element(self) -> SqlType:
        """Of a LIST."""
        return self.members[0][1]

    @property
    def key(self) -> SqlType:
        """Of a map; likewise `value`."""
        return self.element.members[0][1]

    @property
    def value(self) -> SqlType:
        return self.element.members[1][1]

    @property
    def named_kind(self) -> Kind:
        """As signatures and manifests have it, which tell maps and arrays from other lists."""
        return Kind.MAP if self.is_map else Kind.ARRAY if self.size else self.kind

    @property
    def is_list(self) -> bool:
        """To a user: an array is one, but a map is only held as one."""
        return self.kind is Kind.LIST and not self.is_map

    @property
    def as_list(self) -> SqlType:
        """The plain list that a map or an array is held as. Any other type is itself."""
        return list_of(self.element) if self.is_map or self.size else self

    @property
    def is_nested(self) -> bool:
        return self.kind in (Kind.LIST, Kind.STRUCT)

    @cached_property
    def has_child_columns(self) -> bool:
        """Whether its members may be held as columns of their own. A huge type would take too much code."""
        return self.is_nested and self._columns <= _MOST_COLUMNS

    @cached_property
    def _columns(self) -> int:
        """Those at a greater depth count for more."""
        if not self.is_nested:
            return 1
        return 2 * sum(member._columns for _, member in self.members) or _MOST_COLUMNS + 1

    @property
    def is_unnamed(self) -> bool:
        """Whether it is that of a row value such as `(1, 'a')`: a STRUCT whose fields' names are empty."""
        return self.kind is Kind.STRUCT and not any(name for name, _ in self.members)

    @cached_property
    def is_union(self) -> bool:
        """A UNION is held as a STRUCT whose first field, which has no name, says which other counts."""
        return self.kind is Kind.STRUCT and not self.is_unnamed and not self.members[0][0]

    @cached_property
    def has_union(self) -> bool:
        return self.is_union or any(member.has_union for _, member in self.members)

    @cached_property
    def is_limited(self) -> bool:
        """Whether it has a UNION, a BIT or a TIMETZ in it. Few functions and no files take those."""
        return self.has_union or self.includes(Kind.BIT) or self.includes(Kind.TIMETZ)

    @property
    def variants(self) -> tuple[tuple[str, SqlType], ...]:
        """The members of a UNION."""
        return self.members[1:]

    @cached_property
    def form(self) -> Form:
        return _FORMS.get(self.kind, Form.INT)

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """The least and greatest machine value of a type of the INT or BOOL form."""
        if self.kind is Kind.DECIMAL:
            return 1 - 10**self.precision, 10**self.precision - 1
        return _BOUNDS[self.kind]

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in _INTEGER_BOUNDS

    @cached_property
    def is_numeric(self) -> bool:
        return self.is_integer or self.kind in (Kind.DECIMAL, Kind.FLOAT, Kind.DOUBLE)

    @cached_property
    def is_ordinal(self) -> bool:
        """Whether values are machine integers that compare as the values do, so that ranges apply."""
        return self.form in (Form.INT, Form.BOOL) and self.kind is not Kind.INTERVAL

    @cached_property
    def is_plain(self) -> bool:
        """Whether equal values are the very same, as 0.0 and -0.0 are not."""
        return self.is_ordinal or self.form is Form.TEXT

    @cached_property
    def is_machine_number(self) -> bool:
        """Whether a float or a signed 64-bit integer holds its values, in their order."""
        return self.form is Form.FLOAT or (self.is_ordinal and self.bounds[1] < 2**63)

    def holds(self, narrow: SqlType) -> bool:
        """Whether its machine values include all those of another type."""
        return self.bounds[0] <= narrow.bounds[0] and narrow.bounds[1] <= self.bounds[1]


def _spelled(member: SqlType) -> str:
    return '"NULL"' if member.kind is Kind.NULL else str(member)


NULL = SqlType(Kind.NULL)
BOOLEAN = SqlType(Kind.BOOLEAN)
TINYINT = SqlType(Kind.TINYINT)
SMALLINT = SqlType(Kind.SMALLINT)
INTEGER = SqlType(Kind.INTEGER)
BIGINT = SqlType(Kind.BIGINT)
HUGEINT = SqlType(Kind.HUGEINT)
UTINYINT = SqlType(Kind.UTINYINT)
USMALLINT = SqlType(Kind.USMALLINT)
UINTEGER = SqlType(Kind.UINTEGER)
UBIGINT = SqlType(Kind.UBIGINT)
FLOAT = SqlType(Kind.FLOAT)
DOUBLE = SqlType(Kind.DOUBLE)
VARCHAR = SqlType(Kind.VARCHAR)
BLOB = SqlType(Kind.BLOB)
DATE = SqlType(Kind.DATE)
TIME = SqlType(Kind.TIME)
TIMESTAMP = SqlType(Kind.TIMESTAMP)
TIMESTAMPTZ = SqlType(Kind.TIMESTAMPTZ)
INTERVAL = SqlType(Kind.INTERVAL)
TIMETZ = SqlType(Kind.TIMETZ)
JSON = SqlType(Kind.JSON)
UUID = SqlType(Kind.UUID)
TIMESTAMP_S = SqlType(Kind.TIMESTAMP_S)
TIMESTAMP_MS = SqlType(Kind.TIMESTAMP_MS)
TIMESTAMP_NS = SqlType(Kind.TIMESTAMP_NS)
_BASES = dict.fromkeys((Kind.JSON, Kind.UUID, Kind.ENUM), VARCHAR) | dict.fromkeys(_TIMESTAMPS[1:], TIMESTAMP)

# A value as the engine holds it (see `Kind`): a DATE is an int, a VARCHAR a str, a LIST bytes, NULL None.
Datum = bool | int | float | str | bytes | None


def decimal(precision: int, scale: int) -> SqlType:
    return SqlType(Kind.DECIMAL, precision, scale)


def list_of(element: SqlType) -> SqlType:
    return SqlType(Kind.LIST, members=(("", element),))


def array_of_size(element: SqlType, size: int) -> SqlType:
    return replace(list_of(element), size=size)


def map_of(key: SqlType, value: SqlType) -> SqlType:
    return replace(list_of(struct_of((("key", key), ("value", value)))), is_map=True)


def struct_of(fields: Iterable[tuple[str, SqlType]]) -> SqlType:
    return SqlType(Kind.STRUCT, members=tuple(fields))


def union_of(variants: Iterable[tuple[str, SqlType]]) -> SqlType:
    return struct_of((("", UTINYINT), *variants))


def field_named(name: str, fields: Sequence[str]) -> str | None:
    """The one that is spelled so, or else the first that is in another case."""
    return name if name in fields else next((each for each in fields if each.lower() == name.lower()), None)


def enum_of(labels: Iterable[str]) -> SqlType:
    return SqlType(Kind.ENUM, labels=tuple(labels))


def pack_zoned_time(micros: int, offset: int) -> int:
    """The time in UTC, above 18 bits for the offset in seconds. So they sort by that time, east first."""
    return micros - offset * 10**6 << 18 | (1 << 17) - offset


def unpack_zoned_time(packed: T) -> tuple[T, T]:
    """Of one value, or of an array."""
    offset = (1 << 17) - (packed & (1 << 18) - 1)
    return (packed >> 18) + offset * 10**6, offset


def pack_interval(months: int, days: int, micros: int) -> int:
    """One signed 128-bit integer: months in the low 32 bits, then days, then microseconds."""
    return micros << 64 | (days & 0xFFFFFFFF) << 32 | months & 0xFFFFFFFF


def unpack_interval(packed: int) -> tuple[int, int, int]:
    months, days = (((packed >> shift) + 2**31) % 2**32 - 2**31 for shift in (0, 32))
    return months, days, packed >> 64
