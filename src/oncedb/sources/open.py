"""The ways in. Each imports its format when it is called, since Arrow's readers are slow to import."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence

from oncedb.columns.tables import Field
from oncedb.columns.vectors import Relation
from oncedb.datatypes.types import SqlType
from oncedb.errors import FileError, UnsupportedError
from oncedb.loading import loading
from oncedb.sources.files import FileSource
from oncedb.sources.folders import format_of
from oncedb.sources.formats import FORMATS, ending
from oncedb.sources.options import FileOptions
from oncedb.sources.paths import find, for_each, patterns_of

Given = Mapping[str, object] | None

_HINT = "Use read_csv, read_json or read_parquet."


def read_csv(paths: object, options: Given = None) -> FileSource:
    with loading():
        from oncedb.sources.text.csv import CsvSource

    return CsvSource(paths, FileOptions("read_csv", options))


def read_json(paths: object, options: Given = None) -> FileSource:
    with loading():
        from oncedb.sources.text.json import JsonSource

    return JsonSource(paths, FileOptions("read_json", options))


def read_json_objects(paths: object, options: Given = None) -> FileSource:
    with loading():
        from oncedb.sources.text.json import JsonSource

    return JsonSource(paths, FileOptions("read_json_objects", options), as_written=True)


def read_parquet(paths: object, options: Given = None) -> FileSource:
    with loading():
        from oncedb.sources.parquet import ParquetSource

    return ParquetSource(paths, FileOptions("read_parquet", options))


_READERS = {"csv": read_csv, "json": read_json, "parquet": read_parquet}


def read_file(paths: object, options: Given = None) -> FileSource:
    """`FROM 'path'`. Of a list, the first name decides."""
    pattern = patterns_of(paths)[0]
    if (format := _format_of(pattern)) is None:
        raise FileError(f'cannot tell what kind of file "{pattern}" is', hint=_HINT)
    return _READERS[format](paths, options)


def read_into(path: object, fields: Sequence[Field], options: Given = None) -> FileSource:
    """`COPY … FROM`. CSV, by position, and JSON, by name, are read as `fields`; Parquet has its own."""
    given = {"hive_partitioning": False} | {name.lower(): value for name, value in (options or {}).items()}
    named = given.pop("format", None)
    format = FORMATS.get(str(named).lower()) if named else _format_of(patterns_of(path)[0]) or "csv"
    if format is None:
        raise UnsupportedError(f'the format "{named}" is not supported', hint="Use CSV, JSON or PARQUET.")
    if format == "json" and "array" in given:
        given["format"] = (
            "array" if FileOptions("COPY", {"array": given.pop("array")}).flag("array") else "auto"
        )
    if format == "csv":  # a table gets what the file holds
        given = {"trim": False, "skip_empty_rows": False} | given
        given["columns"] = {field.name: field.type for field in fields}
    elif format == "json":  # whose times are in UTC, unless they have an offset
        given["columns"] = {field.name: field.type.in_zone("") for field in fields}
    return _READERS[format](path, given)


def write_file(
    path: str | os.PathLike[str],
    names: Sequence[str],
    types: Sequence[SqlType],
    batches: Iterable[Relation],
    options: Given = None,
) -> int:
    """`COPY … TO`. Gives the number of rows. An option that is a bare word is True, and columns a list."""
    with loading():
        from oncedb.sources import writing

    return writing.write_file(path, names, types, batches, options)


def _format_of(pattern: str) -> str | None:
    """By its ending, or by those of the files that it names. A folder with any Parquet is that."""
    if not os.path.isdir(pattern) and (format := FORMATS.get(ending(pattern)[0])):
        return format
    files = find([pattern], None)
    found = set(for_each(files, format_of))
    is_folder = files[0].root.rstrip("/") == pattern.rstrip("/")
    if len(found) > 1 and not (is_folder and "parquet" in found):
        raise FileError(f'"{pattern}" names files of several kinds', hint=_HINT)
    return "parquet" if "parquet" in found else found.pop()
