"""The keywords of `read_csv`, `write_parquet` and their kin, as the options that SQL gives those."""

from __future__ import annotations

import csv
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from oncedb.errors import FileError, InvalidInputError, UnsupportedError
from oncedb.relations.spelling import name_of, option_name, value_of

_SQL_NAMES = {
    "date_format": "dateformat",
    "delimiter": "delim",
    "dtype": "types",
    "escapechar": "escape",
    "lineterminator": "new_line",
    "na_rep": "null",
    "na_values": "nullstr",
    "quotechar": "quote",
    "sep": "delim",
    "skiprows": "skip",
    "timestamp_format": "timestampformat",
}
_TYPES: dict[object, str] = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE", str: "VARCHAR", bytes: "BLOB"}


def reader(function: str, paths: object, keywords: Mapping[str, object]) -> str:
    """The call of a table function."""
    for path in paths if isinstance(paths, list | tuple) else [paths]:
        _check_path(path)
    options = _options(keywords)
    if function == "read_csv" and type(header := options.get("header")) is int:  # pandas' number of the row
        if header:
            raise InvalidInputError(f"header must be True, False or 0, not {header}", hint="Use skiprows.")
        options["header"] = True
    if isinstance(types := options.get("types"), Mapping):
        options["types"] = {name: _TYPES.get(type, type) for name, type in types.items()}
    elif isinstance(types, list):
        options["types"] = [_TYPES.get(type, type) for type in types]
    arguments = value_of(paths), *(f"{name} = {value_of(value)}" for name, value in options.items())
    return f"{function}({', '.join(arguments)})"


@contextmanager
def copied(file: Any, keywords: Mapping[str, object]) -> Iterator[str]:
    """The path of a copy of what is left of an open file."""
    if keywords.get("filename"):
        raise UnsupportedError("the option filename is not supported for an open file")
    try:
        with tempfile.NamedTemporaryFile(prefix="oncedb-open-file-") as copy:
            while piece := file.read(1 << 20):
                is_text = isinstance(piece, str)
                copy.write(piece.encode(str(keywords.get("encoding") or "utf-8")) if is_text else piece)
            copy.flush()
            yield copy.name
    except (OSError, ValueError, LookupError) as error:
        raise FileError(f"cannot read the open file: {error}") from error


def copy_target(format: str, path: object, keywords: Mapping[str, object]) -> str:
    """What follows the query in COPY."""
    _check_path(path)
    written = [f"FORMAT {format}"]
    for name, value in _options(keywords).items():
        if name == "partition_by":
            columns = value if isinstance(value, list | tuple) else [value]
            written.append(f"PARTITION_BY ({', '.join(name_of(str(column)) for column in columns)})")
        elif name == "quoting" and str(value).lower() in (str(csv.QUOTE_ALL), "all", "force"):
            written.append("FORCE_QUOTE *")
        elif name == "overwrite":  # in Python it keeps a folder's other files
            written.append(f"OVERWRITE_OR_IGNORE {value_of(value)}")
        else:
            written.append(f"{name} {value_of(value)}")
    return f"TO {value_of(path)} ({', '.join(written)})"


def _options(keywords: Mapping[str, object]) -> dict[str, object]:
    given = {name: value for name, value in keywords.items() if value is not None}
    options = {_SQL_NAMES.get(name, option_name(name)): value for name, value in given.items()}
    if len(options) < len(given):
        raise InvalidInputError(f"two of {', '.join(given)} are names of the same option")
    return options


def _check_path(path: object) -> None:
    if hasattr(path, "read") or hasattr(path, "write"):
        raise UnsupportedError("an open file is not supported here", hint="Give a path.")
    if not isinstance(path, str | os.PathLike):
        raise InvalidInputError(f"a file's path must be a str or a Path, not {type(path).__name__}")
