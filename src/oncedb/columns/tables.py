"""What a table source offers, and how a plan names one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from typing import NamedTuple, Protocol

from oncedb.caching import cached_property
from oncedb.columns import nested
from oncedb.columns.vectors import Array, Flat, Packed, Relation, Vector
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Datum, SqlType

ZONE_ROWS = 8192  # rows per block of a resident table; each block has a minimum and a maximum


@dataclass(frozen=True)
class TableRef:
    """A table by name: `stored` or `registered`, or a table function such as `read_parquet`.

    A stored table that has samples in blocks is `blocks`. It is streamed, so nothing is learned of it.
    """

    source: str
    name: str
    options: tuple[tuple[str, object], ...] = ()  # hashable plain data

    @property
    def is_file(self) -> bool:
        return self.source.startswith("read_")

    @property
    def is_writable(self) -> bool:
        return self.source in ("stored", "blocks", "temporary", "attached")

    @property
    def may_be_kept(self) -> bool:
        return self.is_file or self.source == "registered"


# An option of a table in blocks: it then has its rows' numbers as a further field.
NUMBERED = ("numbered", True)


@dataclass(frozen=True)
class Field:
    name: str
    type: SqlType


class Subfield(NamedTuple):
    """A field of a table's struct: by its position, and then by those within further structs."""

    field: int
    path: tuple[int, ...]


@dataclass(frozen=True)
class Statistics:
    """What is known of a field without reading it. Only `distinct` is an estimate; the rest is certain."""

    nullable: bool = True  # False: no row is NULL
    bounds: tuple[int, int] | None = None  # ordinal types only
    distinct: float | None = None
    ascending: bool = False
    reaches_bounds: bool = False  # whether rows, deleted or not, hold both

    @property
    def is_ordered(self) -> bool:
        """Whether it ascends, and its values are so small that their differences fit 64 bits."""
        return self.ascending and self.bounds is not None and max(map(abs, self.bounds)) < 2**62


@dataclass(frozen=True)
class Zones:
    """Per block of `ZONE_ROWS` rows, int64 bounds of the values, or codes, that are not NULL.

    A block of only NULLs has its minimum above its maximum.
    """

    minimum: Array
    maximum: Array


@dataclass(frozen=True)
class Restriction:
    """The query drops each row whose field is NULL, outside `low..high`, or not among `values`.

    A source may use it to skip data; the query tests the rows again. Floats are never restricted.
    """

    field: int
    low: Datum = None  # inclusive; None for no bound
    high: Datum = None
    values: Sequence[Datum] | Array | None = None  # ascending


@dataclass(frozen=True)
class Index:
    """The rows that hold `keys[k]` are `rows[offsets[k]:offsets[k + 1]]`, in ascending order."""

    keys: Vector  # distinct, ascending, without NULL
    offsets: Array  # int32
    rows: Array  # int32
    unlisted: range = range(0)  # the rows appended since it was built, which may hold any key


@dataclass(frozen=True)
class Partition:
    """The rows of a table that hold `key` in its `partitioned_by` fields. No two have the same key."""

    key: tuple[Datum, ...]
    rows: int  # may be an estimate


class Table(ABC):
    """One unchanging state of a table."""

    fields: tuple[Field, ...]
    rows: int  # of a resident table exact, with its deleted rows; of a streamed one an estimate
    unique_keys: tuple[tuple[int, ...], ...] = ()  # enforced; rows with a NULL in the key may repeat
    partitioned_by: tuple[int, ...] = ()
    # Of two states with one lineage, the longer is the shorter with rows appended. Any other change to the
    # rows gives a new lineage, and so does every change that is not committed yet. None: nothing is known.
    lineage: str | None = None

    def statistics(self, field: int) -> Statistics:
        return Statistics()

    def reads_subfields(self, field: int) -> bool:
        """Whether a field of this struct can be read without the others."""
        return False

    def described_fields(self) -> Iterable[int]:
        """At least those whose statistics have been asked for."""
        return range(len(self.fields))

    def partitions(self) -> Sequence[Partition]:
        """The same each time; none unless the table is partitioned."""
        return ()

    def only(self, positions: Sequence[int]) -> Table:
        """The same streamed table, in the same state, with just the partitions at these positions."""
        raise NotImplementedError(f"{type(self).__name__} is not partitioned")


class ResidentTable(Table):
    """A table whose columns are whole in memory or mapped, so that rows have numbers.

    A deleted row keeps its number and its values: in vectors, zones, indexes, links and partitions.
    Statistics hold for it too, but `unique_keys` do not. A scan leaves it out.
    """

    deleted: int = 0  # how many rows are
    has_moved_rows: bool = False  # so that a row's `rowid` may not be its number

    @cached_property
    def derived(self) -> dict[object, object]:
        """Room for indexes in memory. Other states of the table may share it, so each checks `lineage`."""
        return {}

    def live(self) -> Flat | None:
        """A BOOLEAN for each row, FALSE if it is deleted. None if no row is."""
        return None

    @abstractmethod
    def vector(self, field: int) -> Vector:
        """Verified on first use; after that the same object, at the cost of a lookup."""

    def row_ids(self) -> Vector:
        """A BIGINT for each row, of a table that `has_moved_rows`."""
        raise NotImplementedError(f"{type(self).__name__} does not move its rows")

    def subvector(self, subfield: Subfield) -> Vector:
        vector = self.vector(subfield.field)
        for position in subfield.path:
            vector = nested.shredded(vector).members[position]
        return vector

    def zones(self, field: int) -> Zones | None:
        return None

    def index(self, field: int) -> Index | None:
        return None

    def partition_ranges(self, position: int) -> Array:
        """Where a partition's rows are: an int64 first and end for each run of them, in order."""
        raise NotImplementedError(f"{type(self).__name__} is not partitioned")


class StreamedTable(Table):
    """A table that is read a piece at a time."""

    # Given `Restriction.values` for one of these, it looks them up and does not scan. That is worth it
    # however many they are.
    lookup_fields: tuple[int, ...] = ()

    def with_subfields(self, subfields: Sequence[Subfield]) -> StreamedTable:
        """The same table, with these as further fields, which are nullable."""
        raise NotImplementedError(f"{type(self).__name__} reads no subfields")

    @abstractmethod
    def morsels(
        self, fields: Sequence[int], restrictions: Sequence[Restriction]
    ) -> Iterator[Callable[[], Relation] | None]:
        """A reader for each piece, in order, or None for a piece that the restrictions rule out.

        The iterator is advanced under a lock; readers run on any thread, side by side. Every piece
        has the same layout: that of `columns.arrow.piece_from_arrow`, with `valid` present exactly where
        `statistics` says nullable.
        """


@dataclass(frozen=True)
class LinkKey:
    """The join `child.child_fields = parent.parent_fields`, with the parent's fields in ascending order."""

    child: TableRef
    child_fields: tuple[int, ...]
    parent: TableRef
    parent_fields: tuple[int, ...]

    @property
    def is_stored(self) -> bool:
        """Whether both sides are. If not, one is a file."""
        return self.child.source == self.parent.source == "stored"


@dataclass(frozen=True)
class Children:
    """A link backward: parent *p* has the children `rows[offsets[p]:offsets[p + 1]]`.

    `rows` is None where children lie in parent order, and the offsets are then row numbers.
    """

    offsets: Array  # int32
    rows: Array | None  # int32


@dataclass(frozen=True, eq=False)
class Link:
    """Each child row's parent row, for one state of both tables. The parent key is proven unique.

    Deleted rows do not count: no row that is left names one, and a deleted child may name any row.
    """

    parents: Packed
    orphans: int  # child rows whose key has no NULL in it, and no parent
    null_keys: int  # child rows with a NULL in their key
    children: Children | None = None


class RowNumber(Enum):
    SLOT = "row"


class RowId(Enum):
    SLOT = "rowid"


# What a scanned column reads: a field by position, a part of one, the row's id or number, or its parent's.
Slot = int | Subfield | RowId | RowNumber | LinkKey


class Catalog(Protocol):
    """The tables and links that one statement sees."""

    def table(self, ref: TableRef) -> Table:
        """The same object each time, for one statement."""

    def links(self, child: TableRef) -> Sequence[LinkKey]:
        """The links from `child` that are there, and current; none if links are switched off."""

    def link(self, key: LinkKey) -> Link:
        """One of those that `links` lists."""

    def why_no_link(self, key: LinkKey) -> str:
        """For EXPLAIN, such as "the key is not unique in orders"."""
