"""What every source adds to a streamed table."""

from __future__ import annotations

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType

import pyarrow as pa

from oncedb.caching import cached_property
from oncedb.columns.arrow import piece_from_arrow, sql_type
from oncedb.columns.sizes import size_of
from oncedb.columns.tables import Field, StreamedTable
from oncedb.columns.vectors import Relation, Vector
from oncedb.datatypes.names import unique_names
from oncedb.datatypes.types import VARCHAR
from oncedb.errors import BindError, ConversionError, InvalidInputError, UnsupportedError
from oncedb.sources.parallel import in_order

MORSEL_ROWS = 1 << 17


class Source(StreamedTable):
    """A table outside the database. It can be read any number of times, side by side."""

    written_names: Sequence[str] = ()  # of a file's first fields, before repeats were told apart
    is_certain = True  # False while its types rest on a start, and reading the rest may fail for that
    _unreadable: Mapping[int, str] = MappingProxyType({})  # why, for each field of a type that we lack

    @cached_property
    def marks(self) -> tuple[str, ...] | None:
        """One for each part, such as a file. A part with the same mark has the same rows, in any process.

        None if the data can change unnoticed.
        """
        return None

    @cached_property
    def decoded(self) -> Counter[tuple[int, str]]:
        """For each field, the "rows" and the "bytes" so far."""
        return Counter()

    def parts_of(self, partition: int) -> Sequence[int]:
        raise NotImplementedError(f"{type(self).__name__} is not partitioned")

    def relations(self, fields: Sequence[int], parts: Sequence[int]) -> Iterator[tuple[int, Relation]]:
        """Every row of some parts, in order, each relation with its part."""
        return ((0, relation) for relation in in_order(filter(None, self.morsels(fields, ()))))

    def is_current(self) -> bool:
        """Whether the data is still as it was when opened. If not, open it again. Costs a stat per file."""
        return True

    @abstractmethod
    def batches(self) -> Iterator[pa.RecordBatch]:
        """Every row, for `Transaction.append`. Arrow types may vary from batch to batch."""

    def _require_readable(self, fields: Iterable[int]) -> None:
        for field in fields:
            if field in self._unreadable:
                hint = f'Leave it out, as in SELECT * EXCLUDE ("{self.fields[field].name}").'
                raise UnsupportedError(self._unreadable[field], hint=hint)

    def _vector(self, field: int, column: pa.Array | pa.ChunkedArray) -> Vector:
        try:
            return piece_from_arrow(column, self.fields[field].type, self.statistics(field).nullable)
        except (ConversionError, InvalidInputError) as error:
            raise type(error)(f'column "{self.fields[field].name}": {error.message}') from None

    def _relation(self, fields: Sequence[int], columns: Sequence[pa.ChunkedArray], rows: int) -> Relation:
        return self._counted(fields, Relation(tuple(map(self._vector, fields, columns)), rows), rows)

    def _counted(self, fields: Sequence[int], relation: Relation, decoded: int) -> Relation:
        """It is some of so many rows."""
        for field, vector in zip(fields, relation.vectors, strict=True):
            self.decoded[field, "rows"] += decoded
            self.decoded[field, "bytes"] += size_of(vector) * decoded // max(relation.rows, 1)
        return relation


def fields_of(schema: pa.Schema, owner: str) -> tuple[list[Field], dict[int, str]]:
    """Also, by position, why any cannot be read. Those are shown as VARCHAR."""
    if not len(schema):
        raise InvalidInputError(f"{owner} has no columns")
    fields, unreadable = [], {}
    for position, (name, arrow) in enumerate(zip(field_names(schema.names), schema.types, strict=True)):
        try:
            fields.append(Field(name, sql_type(arrow)))
        except UnsupportedError as error:
            fields.append(Field(name, VARCHAR))
            unreadable[position] = f'column "{name}" of {owner}: {error.message}'
    return fields, unreadable


def field_names(given: Iterable[str]) -> list[str]:
    """All different, and with `column0` and so on for those that are blank."""
    return unique_names(name or f"column{position}" for position, name in enumerate(given))


def position_of(name: str, fields: Sequence[Field], option: str) -> int:
    """Of the field that an option names."""
    names = [field.name for field in fields]
    for position, found in enumerate(names):
        if found.lower() == name.lower():
            return position
    hint = f"The columns are {', '.join(names)}."
    raise BindError(f'the option "{option}" names the column "{name}", which does not exist', hint=hint)
