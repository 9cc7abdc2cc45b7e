"""What CSV and JSON tables share: types that fit every row of every file, and errors that give the line."""

from __future__ import annotations

import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from oncedb.columns.tables import Field, Restriction
from oncedb.errors import ConversionError, FileError
from oncedb.forking import new_lock
from oncedb.sources import compiled
from oncedb.sources.arrays import mask_of
from oncedb.sources.files import FileSource, Piece
from oncedb.sources.formats import ending
from oncedb.sources.opening import terms
from oncedb.sources.options import FileOptions
from oncedb.sources.parallel import in_order
from oncedb.sources.paths import File
from oncedb.sources.progress import report
from oncedb.sources.text.choosing import Readings, Unsettled
from oncedb.sources.text.columns import Cells
from oncedb.sources.text.decoding import Block, text_files
from oncedb.sources.text.reader import Reader

F = TypeVar("F")
R = TypeVar("R", bound=Reader)
T = TypeVar("T")

START_BYTES = 1 << 19  # the least that is surveyed of large files
_EXPANSION = 4  # of a compressed file, for estimates


class TextSource(FileSource, Generic[R, F]):
    """Opening one surveys its files, so that no value can contradict a type. `F` is what is found in a block.

    For a statement that may restart it surveys only a start, and goes on while that leaves a choice open.
    Each other block is surveyed as it is first read. Once they show that the start misled, every read fails.
    """

    _readers: Sequence[R]

    def __init__(self, paths: object, options: FileOptions, format: str) -> None:
        super().__init__(paths, options, format)
        self._texts = text_files(self._files, options)
        self._compiles = sum(map(_text_size, self._files)) >= compiled.LEAST_BYTES
        self._sample_rows = options.integer("sample_size", least=-1) or -1
        self._ignore_errors = bool(options.flag("ignore_errors"))
        self._keys: list[str] = []
        self._lock, self._is_refuted, self._unsurveyed = new_lock(), False, 0
        options.without_effect("parallel", "buffer_size")

    def is_current(self) -> bool:
        return not self._is_refuted and super().is_current()

    def _openings(self) -> Iterable[object]:
        return (reader if reader.is_surveyed else None for reader in self._readers)

    def _inherited_reader(self, file: File) -> R | None:
        reader: R | None = self._inherited.get(file)
        return reader and reader.copy()

    def _manner(self, number: int) -> object:
        return list(self._readers[number].readings.items())

    @abstractmethod
    def _look(self, reader: R, block: Block) -> tuple[F, int]:
        """Also the number of rows. On any thread."""

    @abstractmethod
    def _add(self, reader: R, found: F) -> bool:
        """Returns False if it is plain that a choice made so far was wrong."""

    @abstractmethod
    def _choose(self, *, is_final: bool) -> Readings:
        """Unless it `is_final` it reads nothing, and may raise Unsettled."""

    def _open(self) -> None:
        """Ends a subclass's `__init__`."""
        if self._sample_rows > 0:
            for reader in self._readers:
                self._survey(_blocks([reader]), self._sample_rows)
        else:
            with closing(_blocks(self._readers)) as blocks:
                is_new = not any(reader.surveyed for reader in self._readers)
                if terms().may_restart and self._compiles and is_new and self._open_on_start(blocks):
                    return
                self._survey(blocks)
        self._adopt(self._choose(is_final=True))

    def _open_on_start(self, blocks: Iterator[tuple[R, Block]]) -> bool:
        for doublings in itertools.count():
            self._survey(itertools.islice(blocks, 1 << doublings))
            self._unsurveyed = sum(not reader.is_surveyed for reader in self._readers)
            if not self._unsurveyed:
                break
            if sum(reader.bytes for reader in self._readers) >= START_BYTES:
                with suppress(Unsettled):
                    self._adopt(self._choose(is_final=False))
                    self.is_certain = bool(self.partitioned_by)  # a query may skip the very files that tell
                    break
        return not self.is_certain

    def _adopt(self, readings: Readings) -> None:
        fields: dict[str, Field] = {}
        for reader in self._readers:
            reader.readings = readings[reader]
            for key, reading in reader.readings.items():
                fields.setdefault(key, Field(reader.columns[key].name, reading.type))
        self._keys = list(fields)
        density = sum(r.rows for r in self._readers) / max(sum(r.bytes for r in self._readers), 1)
        rows = [
            each.rows if each.is_surveyed else max(each.rows, int(density * _text_size(each.text.file)))
            for each in self._readers
        ]
        self._describe(list(fields.values()), rows, {})

    def _survey(self, blocks: Iterable[tuple[R, Block]], most_rows: float = math.inf) -> None:
        total = sum(map(_text_size, self._files)) or 1
        done = sum(reader.bytes for reader in self._readers) if most_rows == math.inf else 0
        with closing(looked_at(blocks, self._look)) as results:
            for reader, block, (found, rows) in results:
                self._add(reader, found)
                reader.count(block, rows)
                report("reading", min((done := done + block.size) / total, 1.0))
                if reader.rows >= most_rows:
                    break

    def _verify(self, reader: R, block: Block) -> None:
        """Surveys a block that is about to be read. After the last, the choices are made again."""
        looked = None if block.number in reader.surveyed else self._look(reader, block)
        with self._lock:
            if looked and block.number not in reader.surveyed and not self._is_refuted:
                self._is_refuted = True  # also if this is cut short
                holds = self._add(reader, looked[0])
                reader.count(block, looked[1])
                self._unsurveyed -= reader.is_surveyed
                if holds and not self._unsurveyed:
                    holds = self.is_certain = self._agrees_with(self._choose(is_final=True))
                    self.rows = sum(each.rows for each in self._readers)
                self._is_refuted = not holds
            if self._is_refuted:
                raise FileError(f'the start of "{reader.text.file.path}" is not like the rest')

    def _agrees_with(self, final: Readings) -> bool:
        return all(
            list(ours := reader.readings) == list(final[reader])
            and all(ours[key].agrees_with(it, reader.columns[key]) for key, it in final[reader].items())
            for reader in self._readers
        )

    def _pieces(
        self, number: int, fields: Sequence[int], restrictions: Sequence[Restriction]
    ) -> Iterator[Callable[[], Piece] | None]:
        reader = self._readers[number]
        return (partial(self._read, reader, block, fields) for block in reader.blocks())

    def _read(self, reader: R, block: Block, fields: Sequence[int]) -> Piece:
        """A row that does not fit is dropped, if it is to be, whichever of its columns are read."""
        if not self.is_certain:
            self._verify(reader, block)
        wanted, readings = [self._keys[field] for field in fields], reader.readings
        is_sure = self._sample_rows < 0  # of the types that were guessed
        typed = (key for key, reading in readings.items() if reading.spelling and self._ignore_errors)
        checked = [key for key in typed if not (is_sure and reader.columns[key].is_guessed)]
        keys = [key for key in dict.fromkeys([*wanted, *checked]) if key in readings]
        columns, rows = reader.cells(block, keys)
        arrays, dropped = {}, np.zeros(rows, np.bool_)
        for key, cells in zip(keys, columns, strict=True):
            arrays[key], misfits = reader.columns[key].read(cells, readings[key])
            if misfits is not None:
                if not self._ignore_errors:
                    raise self._misfit(reader, block, key, cells, int(misfits.argmax()))
                dropped |= misfits
        if dropped.any():
            arrays = {key: array.filter(mask_of(~dropped)) for key, array in arrays.items()}
            rows -= int(dropped.sum())
        return Piece([arrays[key] if key in arrays else pa.nulls(rows) for key in wanted], rows)

    def _misfit(self, reader: Reader, block: Block, key: str, cells: Cells, row: int) -> ConversionError:
        column, type = reader.columns[key], reader.readings[key].type
        if column.is_guessed:
            hint = "The type was guessed from the first rows. Without sample_size, every row is looked at."
        else:
            hint = "Give it another type, say how it is spelled, or skip such rows with ignore_errors = true."
        problem = f'{cells.values[row].as_py()!r:.200} does not fit column "{column.name}"'
        return ConversionError(f"{reader.place(block, row)}: {problem}, which is {type}", hint=hint)


def looked_at(
    blocks: Iterable[tuple[R, Block]], look: Callable[[R, Block], T]
) -> Generator[tuple[R, Block, T]]:
    """Side by side, and in order."""
    return in_order(partial(lambda *pair: (*pair, look(*pair)), *pair) for pair in blocks)


def _blocks(readers: Iterable[R]) -> Generator[tuple[R, Block]]:
    return ((reader, block) for reader in readers if not reader.is_surveyed for block in reader.blocks())


def _text_size(file: File) -> int:
    return file.size * (_EXPANSION if ending(file.path)[1] else 1)
