"""A table made of files: what they hold, and the columns that their paths add."""

from __future__ import annotations

import copy
import os
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from oncedb.caching import cached_property
from oncedb.columns.arrow import to_arrow
from oncedb.columns.tables import Field, Partition, Restriction, Statistics
from oncedb.columns.vectors import Flat, Relation, Text, Vector
from oncedb.datatypes.types import VARCHAR, Datum, Form, SqlType
from oncedb.errors import BindError, ConversionError, FileError, InvalidInputError
from oncedb.machine import reuse_freed_memory
from oncedb.sources.arrays import array_of, from_numpy
from oncedb.sources.file import CLOCK_TICK
from oncedb.sources.footers import ChunkFacts
from oncedb.sources.hive import folder_columns
from oncedb.sources.opening import terms
from oncedb.sources.options import FileOptions
from oncedb.sources.parallel import in_order
from oncedb.sources.paths import STANDARD_INPUT, File, Listing, find, patterns_of
from oncedb.sources.source import Source

_WORTH_WAITING = 1 << 24  # bytes, which take longer to read than a new file among them takes to settle


class Piece(NamedTuple):
    """Some rows of one file."""

    columns: Sequence[pa.Array | pa.ChunkedArray | Flat | Text]  # a vector is as a morsel has it
    rows: int
    decoded: int = 0  # rows, if some have been left out


class FileRecipe(NamedTuple):
    """How another process opens the same table."""

    kind: Callable[..., FileSource]
    listing: Listing
    options: tuple[str, Mapping[str, object]]

    def open(self, listing: Listing) -> FileSource:
        """`listing` is the recipe's own, as this process sees it."""
        return self.kind(listing, FileOptions(*self.options))


class FileSource(Source):
    """A subclass reads the files' own fields, which come first. Files are known by their numbers."""

    def __init__(self, paths: object, options: FileOptions, format: str) -> None:
        reuse_freed_memory()
        self._patterns = [] if isinstance(paths, Listing) else patterns_of(paths)
        self._format, self._options = format, (options.owner, options.given)
        self._filename = options.flag_or_text("filename")
        self._hive = options.flag("hive_partitioning")
        self._hive_types = options.named_types("hive_types") or {}
        self._guess_hive_types = options.flag("hive_types_autocast") is not False
        self._union_by_name = bool(options.flag("union_by_name"))
        earlier = terms().earlier
        self._find(paths)
        if earlier and sum(f.size for f in self._files) >= _WORTH_WAITING and not self.is_settled:
            time.sleep(CLOCK_TICK / 1e9)
            self._find(paths)
        self._inherited = earlier._learned() if isinstance(earlier, type(self)) else {}
        self._chosen: Sequence[int] = range(len(self._files))
        self._constants: dict[int, Sequence[Datum]] = {}  # by field, a value for each file
        self._statistics: dict[int, Statistics] = {}
        self._partitions: list[tuple[Partition, list[int]]] = []  # each with its files

    def _find(self, paths: object) -> None:
        self._found_at = time.time_ns()
        self._files = list(paths.files) if isinstance(paths, Listing) else find(self._patterns, self._format)
        self.is_settled = all(file.was_settled_by(self._found_at) for file in self._files)

    def _learned(self) -> dict[File, Any]:
        """What it has worked out of each file that is sure to be the same while its stamp is."""
        known = zip(self._files, self._openings(), strict=True) if self.is_certain else ()
        return {file: it for file, it in known if it and file.was_settled_by(self._found_at)}

    @abstractmethod
    def _openings(self) -> Iterable[object]:
        """For each file what a later source finds in `_inherited`, or None."""

    def _manner(self, number: int) -> object:
        """What the values of a file depend on, besides itself, the options and their own field."""
        return None

    def is_current(self) -> bool:
        try:
            return (self.is_settled or self.reads_standard_input) and self._files == find(
                self._patterns, self._format
            )
        except FileError:
            return False

    @cached_property
    def marks(self) -> tuple[str, ...] | None:
        if not self.is_settled:
            return None
        keys = [self.fields[field] for field in self._constants]
        facts = ((f.path, f.size, f.stamp, keys, self._manner(n)) for n, f in enumerate(self._files))
        return tuple(xxh3_128_hexdigest(ascii(each).encode()) for each in facts)

    @property
    def reads_standard_input(self) -> bool:
        return STANDARD_INPUT in self._patterns

    def recipe(self) -> FileRecipe:
        relative = not all(os.path.isabs(file.path) for file in self._files)
        return FileRecipe(
            type(self), Listing(tuple(self._files), os.getcwd() if relative else ""), self._options
        )

    def statistics(self, field: int) -> Statistics:
        if field not in self._statistics:
            summarize = self._summarize_constant if field in self._constants else self._summarize
            self._statistics[field] = summarize(field)
        return self._statistics[field]

    def described_fields(self) -> list[int]:
        return list(self._statistics)

    def partitions(self) -> Sequence[Partition]:
        return [partition for partition, _ in self._partitions]

    def parts_of(self, partition: int) -> Sequence[int]:
        return self._partitions[partition][1]

    def only(self, positions: Sequence[int]) -> Self:
        """It shares the whole table's statistics, so that the same code reads both."""
        part = copy.copy(self)
        part._partitions = [self._partitions[position] for position in positions]
        part._chosen = [number for _, numbers in part._partitions for number in numbers]
        part.rows = sum(partition.rows for partition, _ in part._partitions)
        return part

    def morsels(
        self, fields: Sequence[int], restrictions: Sequence[Restriction]
    ) -> Iterator[Callable[[], Relation] | None]:
        self._require_readable(fields)
        pieces = self._all_pieces(self._chosen, fields, restrictions)
        return (read and partial(self._morsel, number, fields, read) for number, read in pieces)

    def relations(self, fields: Sequence[int], parts: Sequence[int]) -> Iterator[tuple[int, Relation]]:
        def morsel(number: int, read: Callable[[], Piece]) -> tuple[int, Relation]:
            return number, self._morsel(number, fields, read)

        self._require_readable(fields)
        return in_order(partial(morsel, n, read) for n, read in self._all_pieces(parts, fields, ()) if read)

    def batches(self) -> Iterator[pa.RecordBatch]:
        fields, names = range(len(self.fields)), [field.name for field in self.fields]
        self._require_readable(fields)
        for piece in in_order(read for _, read in self._all_pieces(self._chosen, fields, ()) if read):
            arrays = [to_arrow(each) if isinstance(each, Flat | Text) else each for each in piece.columns]
            yield from pa.Table.from_arrays(arrays, names).to_batches()

    @abstractmethod
    def _pieces(
        self, number: int, fields: Sequence[int], restrictions: Sequence[Restriction]
    ) -> Iterator[Callable[[], Piece] | None]:
        """As `morsels`, for one file and for fields that are its own."""

    def _summarize(self, field: int) -> Statistics:
        return Statistics()

    def _check(self, file: File, field: int, vector: Vector, rows: int) -> None:
        """That a column which Arrow has read is as `statistics` says."""

    def _describe(self, own: Sequence[Field], rows: Sequence[int], key_types: Mapping[str, SqlType]) -> None:
        """Ends a subclass's `__init__`. `rows` are each file's; `key_types` are noted in the files."""
        fields, self._constants, self._inherited = list(own), {}, {}
        positions = {field.name.lower(): position for position, field in enumerate(fields)}
        if self._filename:
            name = "filename" if self._filename is True else self._filename
            if name.lower() in positions:
                hint = "Give it another name, as in filename = 'source'."
                raise BindError(f'the option "filename" adds a column "{name}", which exists', hint=hint)
            self._constants[len(fields)] = [os.fsencode(f.path).decode(errors="replace") for f in self._files]
            fields.append(Field(name, VARCHAR))
        keys = []
        if self._hive is not False:
            known = {**key_types, **{field.name: field.type for field in own}}
            required, guess = bool(self._hive or self._hive_types), self._guess_hive_types
            for key, values in folder_columns(
                self._files, positions, known, self._hive_types, required, guess
            ):
                keys.append(position := positions.get(key.name.lower(), len(fields)))
                fields[position : position + 1] = [key]
                self._constants[position] = values
        self.fields, self.rows, self.partitioned_by = tuple(fields), sum(rows), tuple(keys)
        groups: dict[tuple[Datum, ...], list[int]] = {}
        for number in self._chosen if keys else ():
            groups.setdefault(self._key(number), []).append(number)
        self._partitions = [
            (Partition(key, sum(rows[n] for n in group)), group) for key, group in groups.items()
        ]

    def _key(self, number: int) -> tuple[Datum, ...]:
        return tuple(self._constants[field][number] for field in self.partitioned_by)

    def _summarize_constant(self, field: int) -> Statistics:
        values = set(self._constants[field])
        numbers = [int(value) for value in values if isinstance(value, int)]
        bounds = (min(numbers), max(numbers)) if numbers and self.fields[field].type.is_ordinal else None
        return Statistics(None in values, bounds, len(values - {None}) or None)

    def _rules_out(self, number: int, restriction: Restriction) -> bool:
        value, type = self._constants[restriction.field][number], self.fields[restriction.field].type
        if value is None or not (type.is_ordinal or type.form is Form.TEXT):
            return value is None
        bound = value.encode() if isinstance(value, str) else value
        return ChunkFacts(1, 0, (bound, bound)).rules_out(restriction)

    def _all_pieces(
        self, numbers: Sequence[int], fields: Sequence[int], restrictions: Sequence[Restriction]
    ) -> Iterator[tuple[int, Callable[[], Piece] | None]]:
        own = [field for field in fields if field not in self._constants]
        inside = [r for r in restrictions if r.field not in self._constants]
        for number in numbers:
            if any(self._rules_out(number, r) for r in restrictions if r.field in self._constants):
                yield number, None
                continue
            for read in self._pieces(number, own, inside):
                yield number, read and partial(self._with_constants, number, fields, read)

    def _with_constants(self, number: int, fields: Sequence[int], read: Callable[[], Piece]) -> Piece:
        def constant(field: int) -> pa.Array:
            one = array_of([self._constants[field][number]], self.fields[field].type)
            return one.take(from_numpy(np.zeros(piece.rows, np.int8), pa.int8()))

        piece = read()
        own = iter(piece.columns)
        return piece._replace(columns=[constant(f) if f in self._constants else next(own) for f in fields])

    def _morsel(self, number: int, fields: Sequence[int], read: Callable[[], Piece]) -> Relation:
        file, piece, vectors = self._files[number], read(), []
        for field, column in zip(fields, piece.columns, strict=True):
            if not isinstance(column, Flat | Text):
                try:
                    column = self._vector(field, column)
                except (ConversionError, InvalidInputError) as error:
                    raise FileError(f'cannot read "{file.path}": {error.message}') from None
                self._check(file, field, column, piece.rows)
            vectors.append(column)
        return self._counted(fields, Relation(tuple(vectors), piece.rows), piece.decoded or piece.rows)


def lacks_column(lacking: File, name: str, having: File) -> FileError:
    hint = "Add union_by_name = true to take every file's columns, with NULL where one is missing."
    return FileError(f'"{lacking.path}" has no column "{name}", which "{having.path}" has', hint=hint)
