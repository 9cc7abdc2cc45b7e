"""What CSV and JSON tables share: types that fit every row of every file, and errors that give the line."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from oncedb.errors import ConversionError, InvalidInputError
from oncedb.plan.arrow import from_arrow
from oncedb.plan.datum import show, to_datums
from oncedb.plan.tables import Field, Restriction
from oncedb.plan.types import VARCHAR, SqlType
from oncedb.sources.arrays import mask_of
from oncedb.sources.files import FileSource, Piece
from oncedb.sources.options import Options
from oncedb.sources.parallel import in_order
from oncedb.sources.progress import report
from oncedb.sources.text.columns import Cells, Column, Finding
from oncedb.sources.text.conventions import presumed, shown_by
from oncedb.sources.text.decoding import Block, Storage, TextFile
from oncedb.sources.text.spellings import Convention, Spelling

T = TypeVar("T")


class Reader(ABC):
    """Of one file."""

    text: TextFile
    columns: dict[str, Column]  # by key, which is the same in every file of a table
    rows = 0  # an estimate if not all were looked at
    delimiter = ","

    @abstractmethod
    def blocks(self) -> Generator[Block]: ...

    @abstractmethod
    def cells(self, block: Block, keys: Sequence[str]) -> tuple[list[Cells], int]:
        """Those columns, and the number of rows."""

    @abstractmethod
    def offset(self, block: Block, row: int) -> int:
        """Where a row of `cells` starts in the block. It may be slow."""

    def place(self, block: Block, row: int) -> str:
        return self.text.place(block.offset + self.offset(block, row))


class TextSource(FileSource):
    """Opening one reads its files through, so that no later value can contradict a type."""

    _readers: Sequence[Reader]

    def __init__(self, paths: object, options: Options, format: str) -> None:
        super().__init__(paths, options, format)
        storage = Storage.of(options)
        self._texts = [TextFile(file, storage) for file in self._files]
        self._sample_rows = options.integer("sample_size", least=-1) or -1
        self._ignore_errors = bool(options.flag("ignore_errors"))
        self._keys: list[str] = []
        options.without_effect("parallel", "buffer_size")

    def _survey(self, look: Callable[[Reader, Block], tuple[T, int]]) -> Iterator[tuple[Reader, T]]:
        """What `look` finds in each block of the sample, in order. Also counts the rows."""

        def task(reader: Reader, block: Block) -> tuple[Reader, int, bool, tuple[T, int]]:
            return reader, block.offset + len(block.data), block.is_last, look(reader, block)

        done, total = 0, sum(file.size for file in self._files) or 1
        for readers in [self._readers] if self._sample_rows < 0 else [[reader] for reader in self._readers]:
            for reader in readers:
                reader.rows = 0
            with closing(
                in_order(partial(task, r, block) for r in readers for block in r.blocks())
            ) as results:
                for reader, end, is_last, (found, rows) in results:
                    yield reader, found
                    size = reader.text.file.size
                    report("reading", (done + min(end, size)) / total)
                    done += size if is_last else 0
                    reader.rows += rows
                    if not is_last and 0 < self._sample_rows <= reader.rows:
                        reader.rows = max(reader.rows, reader.rows * size // end)
                        break

    def _survey_columns(self, is_wanted: Callable[[str, Column], bool]) -> None:
        def look(reader: Reader, block: Block) -> tuple[dict[str, Finding], int]:
            keys = [key for key, column in reader.columns.items() if is_wanted(key, column)]
            cells, rows = reader.cells(block, keys)
            return {key: reader.columns[key].look(c) for key, c in zip(keys, cells, strict=True)}, rows

        for reader, findings in self._survey(look):
            for key, finding in findings.items():
                reader.columns[key].add(finding)

    def _choose_conventions(self) -> None:
        """A column that fits two follows the other columns of its file, or else the other files."""
        shown = [shown_by(reader.columns.values()) for reader in self._readers]
        everywhere = set[Convention]().union(*shown)
        for reader, nearby in zip(self._readers, shown, strict=True):
            for key, column in reader.columns.items():
                if column.found.values and column.spellings and column.spellings[0].convention:
                    left = presumed(column, nearby, everywhere, reader.delimiter)
                    rivals = list({s.convention: s for s in reversed(left) if s.convention}.values())[::-1]
                    if len(rivals) > 1:
                        self._require_agreement(reader, key, rivals)
                    column.spellings = [s for s in left if s.convention in (None, left[0].convention)]

    def _choose_type(self, key: str) -> Field:
        """The first that fits the column in every file."""
        columns = [reader.columns[key] for reader in self._readers if key in reader.columns]
        type = columns[0].type
        if columns[0].is_guessed and (filled := [column for column in columns if column.found.values]):
            shared = set.intersection(*({spelling.type for spelling in c.spellings} for c in filled))
            type = next((s.type for s in filled[0].spellings if s.type in shared), VARCHAR)
        for column in columns:
            column.type, column.spellings = type, [s for s in column.spellings if s.type == type][:1]
        return Field(columns[0].name, type)

    def _require_agreement(self, reader: Reader, key: str, rivals: Sequence[Spelling]) -> None:
        """Raises at the first value that the spellings read differently."""
        column = reader.columns[key]
        for block in reader.blocks():
            (cells,), _ = reader.cells(block, [key])
            readings = [column.read(cells, spelling)[0] for spelling in rivals]
            if all(reading.equals(readings[0]) for reading in readings):
                continue
            shown = [_shown(reading, s.type) for reading, s in zip(readings, rivals, strict=True)]
            for row, meanings in enumerate(zip(*shown, strict=True)):
                if len(set(meanings)) > 1 and "NULL" not in meanings:
                    value = cells.values[row].as_py()
                    raise InvalidInputError(
                        f'{reader.place(block, row)}: {value!r} in column "{column.name}" '
                        f"is ambiguous: it could be {' or '.join(dict.fromkeys(meanings))}",
                        hint=f"Say which with the option {' or '.join(s.option for s in rivals)}.",
                    )

    def _pieces(
        self, number: int, fields: Sequence[int], restrictions: Sequence[Restriction]
    ) -> Iterator[Callable[[], Piece] | None]:
        reader = self._readers[number]
        return (partial(self._read, reader, block, fields) for block in reader.blocks())

    def _read(self, reader: Reader, block: Block, fields: Sequence[int]) -> Piece:
        """A row that does not fit is dropped, if it is to be, whichever of its columns are read."""
        wanted = [self._keys[field] for field in fields]
        checked = [
            key for key, column in reader.columns.items() if self._ignore_errors and self._may_misfit(column)
        ]
        keys = [key for key in dict.fromkeys([*wanted, *checked]) if key in reader.columns]
        columns, rows = reader.cells(block, keys)
        arrays, dropped = {}, np.zeros(rows, np.bool_)
        for key, cells in zip(keys, columns, strict=True):
            arrays[key], misfits = reader.columns[key].read(cells)
            if misfits is not None:
                if not self._ignore_errors:
                    raise self._misfit(reader, block, key, cells, int(misfits.argmax()))
                dropped |= misfits
        if dropped.any():
            arrays = {key: array.filter(mask_of(~dropped)) for key, array in arrays.items()}
            rows -= int(dropped.sum())
        return Piece([arrays[key] if key in arrays else pa.nulls(rows) for key in wanted], rows)

    def _may_misfit(self, column: Column) -> bool:
        return bool(column.spellings) and (not column.is_guessed or self._sample_rows > 0)

    def _misfit(self, reader: Reader, block: Block, key: str, cells: Cells, row: int) -> ConversionError:
        column = reader.columns[key]
        if column.is_guessed:
            hint = "The type was guessed from the first rows. Without sample_size, every row is looked at."
        else:
            hint = "Give it another type, say how it is spelled, or skip such rows with ignore_errors = true."
        problem = (
            f'{cells.values[row].as_py()!r:.200} does not fit column "{column.name}", which is {column.type}'
        )
        return ConversionError(f"{reader.place(block, row)}: {problem}", hint=hint)


def _shown(values: pa.Array, type: SqlType) -> list[str]:
    return [show(datum, type).removesuffix(".0") for datum in to_datums(from_arrow(values, type))]
