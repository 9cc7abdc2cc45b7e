"""Plain CSV: UTF-8, double quotes, ISO dates, and at most one row of names."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import pyarrow as pa

from oncedb.errors import ConversionError, FileError, InvalidInputError
from oncedb.plan.arrow import to_arrow
from oncedb.plan.datum import from_datums
from oncedb.plan.tables import Field, Restriction
from oncedb.plan.types import VARCHAR, SqlType
from oncedb.plan.vectors import Relation
from oncedb.sources.csv_values import GUESSES, cleaned, first_misfit, parse
from oncedb.sources.files import FileSource, refuse_other_options
from oncedb.sources.source import unique_names

BLOCK_BYTES = 1 << 22  # no row may be longer
SAMPLE_ROWS = 1_000_000
_SAMPLE_BYTES = 1 << 26
_DELIMITERS = ",\t;|"
_CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}
_OPTIONS = {"delim": str, "sep": str, "header": bool, "all_varchar": bool, "sample_size": int}


def read_csv(paths: object, options: Mapping[str, object] | None = None) -> CsvSource:
    """Takes DuckDB's options `delim` or `sep`, `header`, `all_varchar` and `sample_size`."""
    given: dict[str, Any] = dict(options or {})
    refuse_other_options("read_csv", given, _OPTIONS)
    for name, value in given.items():
        if not isinstance(value, _OPTIONS[name]) and not (_OPTIONS[name] is bool and value in (0, 1)):
            raise InvalidInputError(f'the option "{name}" of read_csv cannot be {value!r}')
    delimiter = given.pop("delim", given.pop("sep", None))
    return CsvSource(paths, delimiter="\t" if delimiter == "\\t" else delimiter, **given)


class CsvSource(FileSource):
    """Types are guessed from the first `sample_size` rows: by default a million or 64 MB, and all for -1.

    A later value that does not fit raises ConversionError. The first file gives the fields; where
    there is a header, the others are matched to it by name.
    """

    def __init__(
        self,
        paths: object,
        *,
        delimiter: str | None = None,
        header: bool | None = None,
        all_varchar: bool = False,
        sample_size: int | None = None,
    ) -> None:
        super().__init__(paths)
        if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n\0'):
            raise InvalidInputError(f"the delimiter must be one ASCII character, not {delimiter!r}")
        first = self.paths[0]
        self._delimiter = delimiter or self._guess_delimiter(first)
        first_row = self._first_rows(first, self._delimiter)[0]
        self._header = header is None or bool(header)
        self._names = _header_names(first_row)
        if header is None and not self._has_header(first, first_row):
            self._header = False
        if not self._header:
            self._names = unique_names([""] * len(first_row))
        self.fields = tuple(map(Field, self._names, self._sample(bool(all_varchar), sample_size)))

    def morsels(
        self, fields: Sequence[int], restrictions: Sequence[Restriction]
    ) -> Iterator[Callable[[], Relation] | None]:
        def read(path: str, start: int, block: Sequence[pa.Array]) -> Relation:
            columns = [self._convert(path, start, f, text) for f, text in zip(fields, block, strict=False)]
            return self._relation(fields, columns, len(block[0]))

        return (partial(read, *block) for block in self._all_blocks(fields or [0]))

    def batches(self) -> Iterator[pa.RecordBatch]:
        for path, start, block in self._all_blocks(range(len(self.fields))):
            columns = [self._convert(path, start, field, text) for field, text in enumerate(block)]
            yield pa.RecordBatch.from_arrays(columns, self._names)

    @contextmanager
    def _open_text(self, path: str) -> Iterator[pa.NativeFile]:
        with self._open(path) as file:
            yield pa.input_stream(file, compression=_CODECS.get(path.rpartition(".")[2].lower()))

    def _first_rows(self, path: str, delimiter: str) -> list[list[str]]:
        """One or more of the rows at the start of a file; the last may be cut short."""
        with self._open_text(path) as stream:
            head = stream.read(1 << 17).decode("utf-8-sig", "replace")
        try:
            rows = [row for row in csv.reader(io.StringIO(head, newline=""), delimiter=delimiter) if row]
        except csv.Error as error:
            raise FileError(f'cannot read "{path}": {error}') from None
        if not rows:
            raise FileError(f'cannot read "{path}": it is empty')
        if any("\0" in name or "\ufffd" in name for name in rows[0]):
            raise FileError(f'cannot read "{path}": it is not UTF-8 text')
        return rows

    def _guess_delimiter(self, path: str) -> str:
        def merit(delimiter: str) -> tuple[bool, int]:
            rows = self._first_rows(path, delimiter)
            width = len(rows[0])
            return width > 1 and all(len(row) == width for row in rows[:-1][:20]), width

        return max(_DELIMITERS, key=merit)

    def _has_header(self, path: str, first_row: Sequence[str]) -> bool:
        """It has, unless its first row fits the types of the rows below, and those are not all text."""
        with closing(self._blocks(path, range(len(first_row)))) as blocks:
            block = next(blocks, [])
        fits = []
        for name, text in zip(first_row, block, strict=False):
            if _first_fit([values := cleaned(text)]) != VARCHAR:
                with_name = cleaned(to_arrow(from_datums([name], VARCHAR)))
                fits.append(_first_fit([with_name, values]) != VARCHAR)
        return not fits or not all(fits)

    def _sample(self, all_varchar: bool, sample_size: int | None) -> list[SqlType]:
        """Each column's narrowest type that fits the whole sample. Also estimates `rows`."""
        types: list[SqlType | None] = [VARCHAR if all_varchar else None for _ in self._names]
        again = True
        while again:  # a type that was widened has yet to be tried on the earlier blocks
            again, rows, size = False, 0, 0
            for _, _, block in self._all_blocks(range(len(types))):
                for field, (type, text) in enumerate(zip(types, block, strict=True)):
                    if type != VARCHAR and (values := cleaned(text)).null_count < len(values):
                        types[field] = _first_fit([values], type or GUESSES[0])
                        again |= type is not None and types[field] not in (type, VARCHAR)
                rows += len(block[0])
                size += sum(text.nbytes - 3 * len(text) for text in block)  # an offset for a delimiter
                if _is_enough(rows, size, sample_size):
                    rows = max(rows, rows * self._size // size)
                    break
        self.rows = rows
        return [type or VARCHAR for type in types]

    def _all_blocks(self, fields: Sequence[int]) -> Iterator[tuple[str, int, list[pa.Array]]]:
        """Each block, after its file and the number of rows before it there."""
        for path in self.paths:
            start = 0
            for block in self._blocks(path, fields):
                yield path, start, block
                start += len(block[0])

    def _blocks(self, path: str, fields: Sequence[int]) -> Generator[list[pa.Array], None, None]:
        """The text of the given fields, without the header."""
        from pyarrow import csv as arrow_csv

        names = _header_names(self._first_rows(path, self._delimiter)[0]) if self._header else self._names
        keys = [name.lower() for name in names]
        wanted = [self._names[field].lower() for field in fields]
        if missing := [name for name in self._names if name.lower() not in keys]:
            raise FileError(f'"{path}" has no column "{missing[0]}", which "{self.paths[0]}" has')
        with self._open_text(path) as stream:
            reader = arrow_csv.open_csv(
                stream,
                arrow_csv.ReadOptions(column_names=keys, block_size=BLOCK_BYTES, use_threads=False),
                # With one column, an empty line is a NULL.
                arrow_csv.ParseOptions(
                    delimiter=self._delimiter, newlines_in_values=True, ignore_empty_lines=len(keys) > 1
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(keys, pa.string()),
                    include_columns=list(dict.fromkeys([*wanted, keys[-1]])),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
            skip, last_value = int(self._header), ""
            for batch in filter(len, reader):
                last_value = batch.column(keys[-1])[-1].as_py() or ""
                if len(batch) > skip:
                    yield [batch.column(key)[skip:] for key in wanted]
                skip = 0
        if "\n" in last_value:
            self._require_closing_quote(path)

    def _require_closing_quote(self, path: str) -> None:
        """Arrow lets a quote that is never closed swallow the rest of the file."""
        last = b""
        with self._open_text(path) as stream:
            while data := stream.read(BLOCK_BYTES):
                last = data.rstrip(b"\r\n")[-1:] or last
        if last != b'"':
            raise FileError(f'cannot read "{path}": a quote is never closed')

    def _convert(self, path: str, start: int, field: int, text: pa.Array) -> pa.Array:
        name, type = self.fields[field].name, self.fields[field].type
        if type == VARCHAR:
            return text
        if (values := parse(cleaned(text), type)) is not None:
            return values
        row = first_misfit(cleaned(text), type)
        raise ConversionError(
            f'"{path}", row {start + row + 1}: {text[row].as_py()!r} does not fit column "{name}", '
            f"which was guessed to be {type} from the rows before",
            hint="read_csv(..., sample_size = -1) looks at every row before it settles the types.",
        )


def _header_names(row: Sequence[str]) -> list[str]:
    return unique_names(name.strip() for name in row)


def _first_fit(texts: Sequence[pa.Array], least: SqlType = GUESSES[0]) -> SqlType:
    """The first guess, from `least` on, that all the cleaned texts fit. With no values it is VARCHAR."""
    if all(text.null_count == len(text) for text in texts):
        return VARCHAR
    guesses = GUESSES[GUESSES.index(least) : -1]
    return next((type for type in guesses if all(parse(text, type) is not None for text in texts)), VARCHAR)


def _is_enough(rows: int, size: int, sample_size: int | None) -> bool:
    if sample_size is None:
        return rows >= SAMPLE_ROWS or size >= _SAMPLE_BYTES
    return 0 <= sample_size <= rows
