"""Reads the samples of whatever is given to a load: a file, a pipe, a frame or text."""

from __future__ import annotations

import csv
import io
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial

import pyarrow as pa

from oncedb.datatypes.types import VARCHAR
from oncedb.errors import FileError
from oncedb.metrics.openmetrics import openmetrics_samples
from oncedb.metrics.samples import PIECE, Place, Samples, table_samples
from oncedb.sources import FrameSource, Source, read_file
from oncedb.sources.formats import FORMATS, ending


def read_samples(source: object, check: Callable[[], None]) -> Iterator[Samples]:
    """In pieces, in the order that they were given. An error can come after some. `check` may raise."""
    if isinstance(source, Samples):
        yield source
    elif isinstance(source, str) and "\n" in source:
        yield from openmetrics_samples(io.BytesIO(source.encode(errors="surrogatepass")).read, "the text")
    elif isinstance(source, io.BufferedIOBase):
        name = "standard input" if getattr(source, "name", "") == "<stdin>" else "the stream"
        yield from _text_samples(lambda: nullcontext(source), name, check, is_pipe=True)
    elif isinstance(source, str | os.PathLike):
        yield from _file_samples(os.fsdecode(source), check)
    else:
        yield from _table_samples(
            [_frame(source)], "the table", lambda row: f"row {row + 1} of the table", check
        )


def _file_samples(path: str, check: Callable[[], None]) -> Iterator[Samples]:
    (extension, codec), name = ending(path), f'"{path}"'
    if extension in FORMATS and extension != "txt":
        return _table_samples(
            _file_tables(path, FORMATS[extension]), name, partial(_place_in_file, path), check
        )
    if os.path.exists(path) and not os.path.isfile(path):  # Arrow opens only what it can seek in
        return _text_samples(lambda: pa.input_stream(open(path, "rb"), codec), name, check, is_pipe=True)
    return _text_samples(partial(pa.input_stream, path), name, check, is_pipe=False)


def _text_samples(
    opened: Callable[[], AbstractContextManager[io.BufferedIOBase]],
    name: str,
    check: Callable[[], None],
    is_pipe: bool,
) -> Iterator[Samples]:
    try:
        with opened() as stream:

            def read(size: int) -> bytes:
                check()
                return stream.read(size)

            yield from openmetrics_samples(read, name, is_pipe)
    except (OSError, pa.ArrowInvalid) as error:
        raise FileError(f"cannot read {name}: {error}") from None


def _table_samples(
    tables: Iterable[pa.Table], name: str, place: Place, check: Callable[[], None]
) -> Iterator[Samples]:
    def place_after(before: int, row: int) -> str:
        return place(before + row)

    before = 0
    for table in tables:
        count = max(len(table) // PIECE, 1)
        for start, end in itertools.pairwise(len(table) * n // count for n in range(count + 1)):
            check()
            yield table_samples(table[start:end], name, partial(place_after, before + start))
        before += len(table)


def _file_tables(path: str, format: str) -> Iterable[pa.Table]:
    """Labels in text, such as le="1.0" or a date, stay as they are written."""
    source = read_file(path, {"all_varchar": True, "header": True} if format == "csv" else None)
    if format != "json":
        return _tables(source)
    table = _whole(source)
    for at, (key, field) in enumerate(zip(source.written_names, source.fields, strict=False)):
        if key not in ("timestamp", "value") and field.type != VARCHAR and not field.type.is_nested:
            table = table.set_column(at, key, _whole(read_file(path, {"columns": {key: "VARCHAR"}}))[0])
    return [table]


def _tables(source: Source) -> Iterator[pa.Table]:
    """At least one, and each but the last has a piece's rows or more.

    Under the names that were written, since labels may differ only in case and SQL's names may not.
    """
    names = [field.name for field in source.fields]
    for at, (name, written) in enumerate(zip(names, source.written_names, strict=False)):
        names[at] = written if name.rpartition("_")[0] == written != "" else name
    batches, is_empty = source.batches(), True
    while (table := _next_rows(batches)) is not None:
        yield table if isinstance(source, FrameSource) else table.rename_columns(names)
        is_empty = False
    if is_empty:
        yield pa.table([pa.array([], pa.string())] * len(names), names)


def _next_rows(batches: Iterator[pa.RecordBatch]) -> pa.Table | None:
    gathered, rows = [], 0
    for batch in batches:
        gathered.append(pa.Table.from_batches([batch]))
        if (rows := rows + len(batch)) >= PIECE:
            break
    return pa.concat_tables(gathered) if gathered else None


def _whole(source: Source) -> pa.Table:
    return pa.concat_tables(_tables(source))


def _frame(data: object) -> pa.Table:
    table, pandas = _whole(FrameSource(data)), sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame) and list(data.columns).count("value") == 1:
        values = data["value"].to_numpy()
        if values.dtype.kind == "f":  # here a NaN is a value, or the stale marker, and not NULL
            return table.set_column(table.column_names.index("value"), "value", pa.array(values))
    return table


def _place_in_file(path: str, row: int) -> str:
    """The line, in a format that has one for each row."""
    extension, codec = ending(path)
    if FORMATS[extension] == "csv" or extension in ("jsonl", "ndjson"):
        with suppress(OSError, csv.Error, pa.ArrowException, StopIteration), pa.input_stream(path) as stream:
            lines = io.TextIOWrapper(stream, "latin-1", newline="")
            if FORMATS[extension] == "csv":
                reader = csv.reader(lines, delimiter="," if extension == "csv" else "\t")
                ends = itertools.islice((reader.line_num for record in reader if record), 1, None)
            else:
                ends = itertools.islice((n for n, line in enumerate(lines, 1) if line.strip()), None)
            if codec not in ("xz", "zip"):
                return f'line {next(itertools.islice(ends, row, None))} of "{path}"'
    return f'row {row + 1} of "{path}"'
