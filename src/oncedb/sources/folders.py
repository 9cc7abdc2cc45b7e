"""Which of the files below a folder are its table, on a disk or in a bucket."""

from __future__ import annotations

import os
import re

from oncedb.errors import UnsupportedError
from oncedb.sources.file import File
from oncedb.sources.formats import FORMATS, ending, without_query

# A numbered file without a format in its name, such as Hive's `000000_0` and Spark's `part-00000-….c000`.
_PART = re.compile(r"(?=.*\d)[^.]*(\.c?\d+)?(\.(gz|zst|bz2|lz4|snappy|deflate|lzo))?", re.IGNORECASE)
_LOGGED_TABLES = {  # a log says which of the files count
    "_delta_log": ("Delta Lake", "Query a variable that holds DeltaTable(path).to_pyarrow_dataset()."),
    ".hoodie": ("Hudi", "To read those too, give a glob: '**/*.parquet'."),
}


def is_hidden(name: str) -> bool:
    """To Hive and Spark: `.x`, and `_x` unless it is a partition."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def refuse_logged_table(folder: str, name: str) -> None:
    """`name` is that of something in the folder."""
    if name in _LOGGED_TABLES:
        table, advice = _LOGGED_TABLES[name]
        raise UnsupportedError(
            f'cannot read "{folder}": {table} tables are not supported as folders',
            hint=f"Their files can hold deleted rows. {advice}",
        )


def is_member(file: File, format: str | None) -> bool:
    """Whether a folder that is read as a format, or for None as any that we read, includes it."""
    name = os.path.basename(file.path)
    if _PART.fullmatch(name) and ending(name)[0] not in FORMATS:
        return file.size > 0  # Hive leaves empty ones
    return (found := format_of(file)) is not None and format in (None, found)


def may_be_member(name: str) -> bool:
    extension = ending(name)[0]
    return not extension or extension in FORMATS or bool(_PART.fullmatch(name))


def format_of(file: File) -> str | None:
    """By its name or, if that names no kind of file, by Parquet's first bytes."""
    extension = ending(file.path)[0]
    if extension in FORMATS or not may_be_member(os.path.basename(without_query(file.path))):
        return FORMATS.get(extension)
    with file.open([range(4)]) as stream:
        return "parquet" if stream.read(4) == b"PAR1" else None
