"""Picks a reader by a file's name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence

from oncedb.errors import FileError, UnsupportedError
from oncedb.plan.types import SqlType
from oncedb.plan.vectors import Relation
from oncedb.sources.csv import read_csv
from oncedb.sources.files import FileSource
from oncedb.sources.parquet import read_parquet

_EXTENSION = re.compile(r"\.(\w+?)(?:\.(?:gz|bz2|zst|lz4))?$")
_READERS = {"parquet": read_parquet, "pq": read_parquet, "csv": read_csv, "tsv": read_csv, "txt": read_csv}


def read_file(paths: object, options: Mapping[str, object] | None = None) -> FileSource:
    """`FROM 'path'`. Of a list, the first name decides."""
    first = paths[0] if isinstance(paths, list | tuple) and paths else paths
    name = os.fsdecode(first) if isinstance(first, os.PathLike) else str(first)
    extension = match[1] if (match := _EXTENSION.search(name.lower())) else ""
    if extension in ("json", "jsonl", "ndjson"):
        raise UnsupportedError(f'cannot read "{name}": JSON files are not supported')
    if extension not in _READERS:
        raise FileError(f'cannot tell what kind of file "{name}" is', hint="Use read_csv or read_parquet.")
    return _READERS[extension](paths, options)


def write_file(
    path: str | os.PathLike[str],
    names: Sequence[str],
    types: Sequence[SqlType],
    batches: Iterable[Relation],
    options: Mapping[str, object] | None = None,
) -> int:
    """`COPY … TO`. Gives the number of rows. An option that is a bare word is True, and columns a list."""
    from oncedb.sources import writing

    return writing.write_file(path, names, types, batches, options)
