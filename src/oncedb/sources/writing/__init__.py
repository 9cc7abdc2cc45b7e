"""`COPY … TO`: rows go to CSV, JSON or Parquet a batch at a time, and appear all at once or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial

import pyarrow as pa

from oncedb.columns.tables import Field
from oncedb.columns.vectors import Relation
from oncedb.datatypes.types import SqlType
from oncedb.errors import FileError, InvalidInputError, UnsupportedError
from oncedb.sources.formats import FORMATS, ending, is_url
from oncedb.sources.options import FileOptions
from oncedb.sources.parallel import in_order
from oncedb.sources.remote.urls import require_known
from oncedb.sources.source import field_names
from oncedb.sources.writing.atomic import new_file
from oncedb.sources.writing.lines import CsvFormat, JsonFormat
from oncedb.sources.writing.parquet import ParquetFormat
from oncedb.sources.writing.partitions import Partitioning, write_partitions
from oncedb.sources.writing.uploads import new_object
from oncedb.sources.writing.writer import Format, Writer, pieces


def write_file(
    path: str | os.PathLike[str],
    names: Sequence[str],
    types: Sequence[SqlType],
    batches: Iterable[Relation],
    options: Mapping[str, object] | None,
) -> int:
    target = os.path.expanduser(os.fsdecode(path))
    if not target or "\0" in target:
        raise InvalidInputError(f"expected the path of a file, not {target!r}")
    if is_url(target):
        require_known(target, "write")
    given = FileOptions("COPY TO", options)
    fields = list(map(Field, field_names(names), types))
    if field := next((field for field in fields if field.type.is_limited), None):
        raise UnsupportedError(f'column "{field.name}": writing {field.type} to a file is not supported')
    partitioning = Partitioning.of(given, fields)
    format = _format(target, given, partitioning.stored, [fields[key] for key in partitioning.keys])
    given.without_effect("use_tmp_file", "preserve_order")
    given.finish()
    try:
        if partitioning.keys:
            return write_partitions(target, fields, batches, format, partitioning)
        return _write_one(target, batches, format)
    except (OSError, pa.ArrowException) as error:
        raise FileError(f'cannot write "{target}": {getattr(error, "strerror", None) or error}') from None


def _write_one(path: str, batches: Iterable[Relation], format: Format) -> int:
    def encode(piece: Relation) -> tuple[object, int]:
        return format.encode(piece), piece.rows

    def write(writer: Writer, encoded: object, rows: int) -> int:
        writer.write(encoded)
        return rows

    tasks = (partial(encode, piece) for piece in pieces(batches))
    target = new_object(path) if is_url(path) else new_file(path)
    with target as file, closing(format.open(file)) as writer, closing(in_order(tasks)) as results:
        # A pipe can block for good, and only this thread can be interrupted.
        writes = (partial(write, writer, *each) for each in results)
        return sum(in_order(writes, threads=1) if file.seekable() else (each() for each in writes))


def _format(path: str, options: FileOptions, fields: Sequence[Field], keys: Sequence[Field]) -> Format:
    extension, codec = ending(path)
    name = options.text("format")
    if name is not None and name.lower() not in FORMATS:
        raise UnsupportedError(f'the format "{name}" is not supported', hint="Use CSV, JSON or PARQUET.")
    if name is None and extension in ("xlsx", "xls", "arrow", "feather", "avro", "orc"):
        raise UnsupportedError(f'the format of "{path}" is not supported', hint="Use CSV, JSON or PARQUET.")
    match FORMATS.get((name or extension).lower()):
        case "parquet":
            return ParquetFormat(options, fields, keys)
        case "json":
            return JsonFormat(options, fields, codec)
    return CsvFormat(options, fields, codec, "\t" if "tsv" in (extension, (name or "").lower()) else ",")
