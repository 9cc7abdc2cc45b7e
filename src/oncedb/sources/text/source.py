"""What CSV and JSON tables share: types that fit every row of every file, and errors that give the line."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from oncedb.columns.arrow import from_arrow
from oncedb.columns.datum import show, to_datums
from oncedb.columns.tables import Field, Restriction
from oncedb.datatypes.types import VARCHAR, SqlType, decimal
from oncedb.errors import ConversionError, InvalidInputError
from oncedb.sources.arrays import mask_of
from oncedb.sources.files import FileSource, Piece
from oncedb.sources.options import FileOptions
from oncedb.sources.parallel import in_order
from oncedb.sources.progress import report
from oncedb.sources.text.columns import Cells, Column, Finding
from oncedb.sources.text.conventions import presumed, shown_by
from oncedb.sources.text.decoding import Block, TextFile, text_files
from oncedb.sources.text.spellings import EXACT, Convention, Spelling

T = TypeVar("T")
R = TypeVar("R", bound="Reader")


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


class TextSource(FileSource, Generic[R]):
    """Opening one reads its files through, so that no later value can contradict a type."""

    _readers: Sequence[R]

    def __init__(self, paths: object, options: FileOptions, format: str) -> None:
        super().__init__(paths, options, format)
        self._texts = text_files(self._files, options)
        self._sample_rows = options.integer("sample_size", least=-1) or -1
        self._ignore_errors = bool(options.flag("ignore_errors"))
        self._keys: list[str] = []
        options.without_effect("parallel", "buffer_size")

    def _survey(self, look: Callable[[R, Block], tuple[T, int]]) -> Iterator[tuple[R, T]]:
        """What `look` finds in each block of the sample, in order. Also counts the rows."""

        def task(reader: R, block: Block) -> tuple[R, int, bool, tuple[T, int]]:
            return reader, block.offset + len(block.data), block.is_last, look(reader, block)

        done, total = 0, sum(file.size for file in self._files) or 1
        for readers in [self._readers] if self._sample_rows < 0 else [[reader] for reader in self._readers]:
            for reader in readers:
                reader.rows = 0
            tasks = (partial(task, reader, block) for reader in readers for block in reader.blocks())
            with closing(in_order(tasks)) as results:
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

    def _parts(self, key: str) -> list[Column]:
        return [reader.columns[key] for reader in self._readers if key in reader.columns]

    def _choose_types(self) -> list[Field]:
        """Where two conventions fit, the file's other columns decide, or else the other files."""
        shown = [shown_by(reader.columns.values(), reader.delimiter) for reader in self._readers]
        everywhere = set[Convention]().union(*shown)
        for reader, nearby in zip(self._readers, shown, strict=True):
            for key, column in reader.columns.items():
                if column.found["values"] and column.spellings and column.spellings[0].convention:
                    left = presumed(column, nearby, everywhere, reader.delimiter)
                    rivals = list({s.convention: s for s in reversed(left) if s.convention}.values())[::-1]
                    if len(rivals) > 1:
                        self._require_agreement(reader, key, rivals)
                    column.spellings = [s for s in left if s.convention in (None, left[0].convention)]
        return list(map(self._choose_type, self._keys))

    def _choose_type(self, key: str) -> Field:
        """The first that fits the column in every file."""
        columns = self._parts(key)
        wanted = columns[0].type
        if columns[0].is_guessed and (filled := [column for column in columns if column.found["values"]]):
            shared = set.intersection(*({spelling.type for spelling in c.spellings} for c in filled))
            signs = set[str]().union(*(column.found for column in filled))
            if "code" in signs and not signs & {".", ","}:
                shared = set()
            wanted = next((s.type for s in filled[0].spellings if s.type in shared), VARCHAR)
        for column in columns:
            column.spellings = [s for s in column.spellings if s.type == wanted][:1]
        type = self._measure(key) if columns[0].is_guessed and wanted == EXACT else wanted
        for column in columns:
            column.type = type
            column.spellings = [replace(s, type=type) for s in column.spellings if type != VARCHAR]
        return Field(columns[0].name, type)

    def _measure(self, key: str) -> SqlType:
        """The DECIMAL that holds every value of a column, if there is one."""

        def look(reader: Reader, block: Block) -> tuple[tuple[int, int], int]:
            cells, rows = reader.cells(block, [key] if key in reader.columns else [])
            return reader.columns[key].digits(cells[0]) if cells else (0, 0), rows

        whole, scale = map(max, zip(*(digits for _, digits in self._survey(look)), strict=True))
        return decimal(EXACT.precision, scale) if whole + scale <= EXACT.precision else VARCHAR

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
        is_sure = self._sample_rows < 0  # of the types that were guessed
        checked = [k for k, c in reader.columns.items() if c.spellings and not (c.is_guessed and is_sure)]
        checked = checked if self._ignore_errors else []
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

    def _misfit(self, reader: Reader, block: Block, key: str, cells: Cells, row: int) -> ConversionError:
        column = reader.columns[key]
        if column.is_guessed:
            hint = "The type was guessed from the first rows. Without sample_size, every row is looked at."
        else:
            hint = "Give it another type, say how it is spelled, or skip such rows with ignore_errors = true."
        problem = f'{cells.values[row].as_py()!r:.200} does not fit column "{column.name}"'
        return ConversionError(f"{reader.place(block, row)}: {problem}, which is {column.type}", hint=hint)


def _shown(values: pa.Array, type: SqlType) -> list[str]:
    return [show(datum, type).removesuffix(".0") for datum in to_datums(from_arrow(values, type))]
