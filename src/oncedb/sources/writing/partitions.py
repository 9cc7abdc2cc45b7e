"""`PARTITION_BY`: a Hive folder for each value of the keys, with one file in it."""

from __future__ import annotations

import io
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import pyarrow as pa

from oncedb.columns.arrow import take, to_arrow
from oncedb.columns.datum import show, to_datums
from oncedb.columns.sizes import spelled_size
from oncedb.columns.tables import Field
from oncedb.columns.vectors import Array, Relation, Vector
from oncedb.data_classes import dataclass
from oncedb.errors import FileError, InvalidInputError, UnsupportedError
from oncedb.sources.arrays import integers_of
from oncedb.sources.formats import is_url
from oncedb.sources.hive import folder_name
from oncedb.sources.options import FileOptions
from oncedb.sources.source import position_of
from oncedb.sources.writing.atomic import LocalFolder
from oncedb.sources.writing.uploads import BucketFolder
from oncedb.sources.writing.writer import Format, Writer, pieces

HELD_BYTES = 1 << 27  # of rows that wait for their row groups to fill, over all partitions


@dataclass(frozen=True)
class Partitioning:
    keys: Sequence[int]
    columns: Sequence[int]  # those that go into the files
    stored: Sequence[Field]  # their fields
    mode: str | None  # the option that says what to do with a folder that has files
    pattern: str

    @staticmethod
    def of(options: FileOptions, fields: Sequence[Field]) -> Partitioning:
        names = options.texts("partition_by") or []
        keys = list(dict.fromkeys(position_of(name, fields, "partition_by") for name in names))
        dropped = [] if options.flag("write_partition_columns") else keys
        columns = [position for position in range(len(fields)) if position not in dropped]
        modes = [mode for mode in ("overwrite", "overwrite_or_ignore", "append") if options.flag(mode)]
        pattern = options.text("filename_pattern") or ("{uuid}" if "append" in modes else "data_{i}")
        if len(modes) > 1:
            raise InvalidInputError(f"{modes[0].upper()} and {modes[1].upper()} cannot be given together")
        if "append" in modes and not keys:
            raise UnsupportedError("APPEND without PARTITION_BY is not supported")
        if os.sep in pattern or "\0" in pattern or ("append" in modes and "{uuid}" not in pattern):
            raise options.invalid(
                "filename_pattern", pattern, "a file's name, and for APPEND have {uuid} in it"
            )
        if not columns:
            hint = "Add WRITE_PARTITION_COLUMNS true."
            raise InvalidInputError(
                "every column is a partition key, so the files would have none", hint=hint
            )
        for key in (fields[key] for key in keys):
            if key.type.is_nested:
                raise UnsupportedError(f'cannot partition by "{key.name}", which is a {key.type.kind.value}')
        stored = [fields[column] for column in columns]
        return Partitioning(keys, columns, stored, modes[0] if modes else None, pattern)


def write_partitions(
    path: str, fields: Sequence[Field], batches: Iterable[Relation], format: Format, how: Partitioning
) -> int:
    target = BucketFolder(path) if is_url(path) else LocalFolder(path)
    _check_target(path, target.entries(), how.mode)
    name = how.pattern.replace("{i}", "0").replace("{uuid}", str(uuid.uuid4())) + f".{format.extension}"
    files: dict[str, Writer] = {}
    rows = held = 0
    with target.draft() as draft:
        with ExitStack() as stack:
            for piece in pieces(batches):
                for folder, part in _split(piece, fields, how):
                    if (file := os.path.join(folder, name)) not in files:
                        sink = stack.enter_context(io.BufferedWriter(_Appender(os.path.join(draft, file))))
                        files[file] = stack.enter_context(closing(format.open(sink)))
                    files[file].write(format.encode(part))
                rows += piece.rows
                if (held := held + spelled_size(piece)) > HELD_BYTES:
                    held = 0
                    for writer in files.values():
                        writer.flush()
        _check_target(path, target.entries(), how.mode)
        target.publish(draft, merge=how.mode != "overwrite")
    return rows


def _check_target(path: str, entries: Mapping[str, bool], mode: str | None) -> None:
    """`entries` has the names in the folder, each with whether it is a folder itself."""
    if entries and mode is None:
        hint = "Add OVERWRITE to replace its partitions, or APPEND to add to them."
        raise FileError(f'cannot write "{path}": the folder is not empty', hint=hint)
    others = (
        [name for name in entries if not _is_partition(name, entries[name])] if mode == "overwrite" else []
    )
    if others:
        hint = "Use a folder that holds only partitions, or OVERWRITE_OR_IGNORE."
        raise FileError(f'cannot overwrite "{path}": that would delete "{min(others)}" too', hint=hint)


def _is_partition(name: str, is_folder: bool) -> bool:
    """Or one of the files that Spark and macOS leave among them."""
    if is_folder:
        return "=" in name
    return name in ("_SUCCESS", "._SUCCESS.crc", "_metadata", "_common_metadata", ".DS_Store")


def _split(rows: Relation, fields: Sequence[Field], how: Partitioning) -> Iterator[tuple[str, Relation]]:
    """The rows of each partition, in their order, after its folder."""
    codes = [_codes(rows.vectors[key]) for key in how.keys]
    order = np.lexsort(codes)
    changes = np.logical_or.reduce([np.diff(column[order]) != 0 for column in codes])
    starts = np.concatenate([[0], np.flatnonzero(changes) + 1])
    levels = [
        [
            folder_name(fields[key].name, None if value is None else show(value, fields[key].type))
            for value in to_datums(take(rows.vectors[key], order[starts]))
        ]
        for key in how.keys
    ]
    vectors = [take(rows.vectors[column], order) for column in how.columns]
    for start, stop, *names in zip(starts.tolist(), [*starts[1:].tolist(), rows.rows], *levels, strict=True):
        part = tuple(take(vector, slice(start, stop)) for vector in vectors)
        yield os.path.join(*names), Relation(part, stop - start)


def _codes(vector: Vector) -> Array:
    """Equal for equal values, and for NULLs."""
    array = to_arrow(vector)
    array = array.indices if pa.types.is_dictionary(array.type) else array
    if pa.types.is_null(array.type):
        return np.zeros(len(array), np.uint16)
    coded = array.dictionary_encode("encode")
    return integers_of(coded.indices).astype(np.min_scalar_type(len(coded.dictionary)))


class _Appender(io.RawIOBase):
    """A new file that is open only while it is written to, since there may be thousands."""

    def __init__(self, path: str) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        open(
            path, "xb"
        ).close()  # fails where two keys differ only in case, and the file system's names do not
        self._path = path
        self._size = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        with open(self._path, "ab") as file:
            self._size += (written := file.write(data))
        return written
