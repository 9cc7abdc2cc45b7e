"""Reads the samples of whatever is given to a load: a file, a frame or text."""

from __future__ import annotations

import csv
import io
import itertools
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import pyarrow as pa

from oncedb.datatypes.types import VARCHAR
from oncedb.errors import FileError
from oncedb.metrics.openmetrics import openmetrics_samples
from oncedb.metrics.samples import Samples, table_samples
from oncedb.sources import FrameSource, Source, read_file
from oncedb.sources.formats import FORMATS, ending


def read_samples(source: object, check: Callable[[], None]) -> Samples:
    if isinstance(source, Samples):
        return source
    if isinstance(source, str) and "\n" in source:
        return openmetrics_samples(io.BytesIO(source.encode(errors="surrogatepass")).read, "the text")
    if not isinstance(source, str | os.PathLike):
        return table_samples(_frame(source), "the table", lambda row: f"row {row + 1} of the table")
    path = os.fsdecode(source)
    extension, name = ending(path)[0], f'"{path}"'
    if extension in FORMATS and extension != "txt":
        return table_samples(_table(path, FORMATS[extension]), name, partial(_place_in_file, path))
    try:
        with pa.input_stream(path) as stream:

            def read(size: int) -> bytes:
                check()
                return bytes(stream.read(size))

            return openmetrics_samples(read, name)
    except (OSError, pa.ArrowInvalid) as error:
        raise FileError(f"cannot read {name}: {error}") from None


def _table(path: str, format: str) -> pa.Table:
    """Labels in text, such as le="1.0" or a date, stay as they are written."""
    source = read_file(path, {"all_varchar": True, "header": True} if format == "csv" else None)
    table = _whole(source)
    for at, (key, field) in enumerate(
        zip(source.written_names if format == "json" else (), source.fields, strict=False)
    ):
        if key not in ("timestamp", "value") and field.type != VARCHAR and not field.type.is_nested:
            table = table.set_column(at, key, _whole(read_file(path, {"columns": {key: "VARCHAR"}}))[0])
    return table


def _whole(source: Source) -> pa.Table:
    """Under the names that were written, since labels may differ only in case and SQL's names may not."""
    names = [field.name for field in source.fields]
    for at, (name, written) in enumerate(zip(names, source.written_names, strict=False)):
        names[at] = written if name.rpartition("_")[0] == written != "" else name
    if batches := list(source.batches()):
        table = pa.concat_tables(pa.Table.from_batches([batch]) for batch in batches)
        return table if isinstance(source, FrameSource) else table.rename_columns(names)
    return pa.table([pa.array([], pa.string())] * len(names), names)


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
