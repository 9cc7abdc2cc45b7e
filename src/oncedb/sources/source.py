"""What every source adds to a streamed table."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence

import pyarrow as pa

from oncedb.errors import BindError, ConversionError, InvalidInputError, UnsupportedError
from oncedb.plan.arrow import from_arrow, sql_type
from oncedb.plan.tables import Field, StreamedTable
from oncedb.plan.vectors import Relation

MORSEL_ROWS = 1 << 17


class Source(StreamedTable):
    """A table outside the database. It can be read any number of times, side by side."""

    fingerprint: Hashable  # of the data as it was when opened; equal only for the same data

    def is_current(self) -> bool:
        """Whether the data is still that of `fingerprint`. If not, open it again. Costs a stat per file."""
        return True

    @abstractmethod
    def batches(self) -> Iterator[pa.RecordBatch]:
        """Every row, for `Transaction.append`. Arrow types may vary from batch to batch."""

    def _relation(self, fields: Sequence[int], columns: Sequence[pa.ChunkedArray], rows: int) -> Relation:
        vectors = []
        for field, column in zip(fields, columns, strict=True):
            name, type_ = self.fields[field].name, self.fields[field].type
            try:
                vectors.append(from_arrow(column, type_, nullable=self.statistics(field).nullable))
            except (ConversionError, InvalidInputError) as error:
                raise type(error)(f'column "{name}": {error.message}') from None
        return Relation(tuple(vectors), rows)


def fields_of(schema: pa.Schema, owner: str) -> tuple[Field, ...]:
    if not len(schema):
        raise InvalidInputError(f"{owner} has no columns")
    fields = []
    for name, arrow in zip(unique_names(schema.names), schema.types, strict=True):
        try:
            fields.append(Field(name, sql_type(arrow)))
        except UnsupportedError as error:
            raise UnsupportedError(f'column "{name}" of {owner}: {error.message}') from None
    return tuple(fields)


def unique_names(names: Iterable[str]) -> list[str]:
    """Blank names become `column0` and so on, and repeats, in any case, get `_1`, `_2` and so on."""
    taken: dict[str, str] = {}
    for position, given in enumerate(names):
        name = stem = given or f"column{position}"
        repeats = 0
        while name.lower() in taken:
            repeats += 1
            name = f"{stem}_{repeats}"
        taken[name.lower()] = name
    return list(taken.values())


def position_of(name: str, fields: Sequence[Field], option: str) -> int:
    """Of the field that an option names."""
    names = [field.name for field in fields]
    for position, found in enumerate(names):
        if found.lower() == name.lower():
            return position
    hint = f"The columns are {', '.join(names)}."
    raise BindError(f'the option "{option}" names the column "{name}", which does not exist', hint=hint)
