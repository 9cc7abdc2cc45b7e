"""Tables with a row for each file: `glob`, `read_text` and `read_blob`."""

from __future__ import annotations

import glob as patterns
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import pyarrow as pa

from oncedb.columns.tables import Field, Restriction, Statistics
from oncedb.columns.vectors import Relation
from oncedb.datatypes.types import BIGINT, BLOB, TIMESTAMPTZ, VARCHAR, SqlType
from oncedb.errors import BindError, InvalidInputError, UnsupportedError
from oncedb.sources.file import File, local_file
from oncedb.sources.formats import is_url
from oncedb.sources.paths import find, patterns_of
from oncedb.sources.source import Source

_MORSEL_BYTES, _MORSEL_FILES = 1 << 24, 1024


class WholeFiles(Source):
    """A file is opened only if its content is read. A pattern that matches nothing gives no rows."""

    def __init__(self, paths: object, content: SqlType | None) -> None:
        self._patterns = patterns_of(paths)
        self._files = self._listed()
        self.rows = len(self._files)
        columns = {"filename": VARCHAR, "content": content, "size": BIGINT, "last_modified": TIMESTAMPTZ}
        self.fields = tuple(Field(name, type) for name, type in columns.items() if type)
        if content is None:
            self.fields = (Field("file", VARCHAR),)

    def _listed(self) -> list[File]:
        return [file for pattern in self._patterns for file in _matches(pattern)]

    def is_current(self) -> bool:
        return self._listed() == self._files

    def statistics(self, field: int) -> Statistics:
        return Statistics(nullable=False)

    def morsels(
        self, fields: Sequence[int], restrictions: Sequence[Restriction]
    ) -> Iterator[Callable[[], Relation] | None]:
        return (partial(self._read, fields, files) for files in self._groups())

    def batches(self) -> Iterator[pa.RecordBatch]:
        for files in self._groups():
            yield pa.record_batch({field.name: _column(field, files) for field in self.fields})

    def _groups(self) -> Iterator[Sequence[File]]:
        start = size = 0
        for end, file in enumerate(self._files, 1):
            size += file.size
            if size >= _MORSEL_BYTES or end - start == _MORSEL_FILES or end == self.rows:
                yield self._files[start:end]
                start, size = end, 0

    def _read(self, fields: Sequence[int], files: Sequence[File]) -> Relation:
        columns = [pa.chunked_array([_column(self.fields[field], files)]) for field in fields]
        return self._relation(fields, columns, len(files))


def _matches(pattern: str) -> list[File]:
    if is_url(pattern):
        return find([pattern], None)
    paths = (
        [pattern] if os.path.isfile(pattern) else patterns.glob(pattern, recursive=True, include_hidden=True)
    )
    return [local_file(path, "") for path in sorted(paths) if os.path.isfile(path)]


def _column(field: Field, files: Sequence[File]) -> pa.Array:
    if field.name == "size":
        return pa.array([file.size for file in files], pa.int64())
    if field.name == "last_modified":
        if any(file.is_remote for file in files):
            hint = "Leave it out, as in SELECT * EXCLUDE (last_modified)."
            raise UnsupportedError("last_modified of a file behind a URL is not supported", hint=hint)
        return pa.array([file.stamp[-2] // 1000 for file in files], pa.timestamp("us", "UTC"))
    if field.name != "content":
        return pa.array([os.fsencode(file.path).decode(errors="replace") for file in files], pa.string())
    if field.type == BLOB:
        return pa.array(list(map(_bytes, files)), pa.large_binary())
    return pa.array(list(map(_text, files)), pa.large_string())


def _bytes(file: File) -> bytes:
    with file.open([range(file.size)]) as stream:
        data: bytes = stream.read()
    file.require_unchanged()
    return data


def _text(file: File) -> str:
    try:
        return _bytes(file).decode()
    except UnicodeDecodeError:
        raise InvalidInputError(f'"{file.path}" is not UTF-8 text', hint="Read it with read_blob.") from None


def _reader(name: str, content: SqlType | None) -> Callable[[object, Mapping[str, object]], Source]:
    def read(paths: object, options: Mapping[str, object]) -> Source:
        if options:
            raise BindError(f'{name} has no option "{next(iter(options))}"')
        return WholeFiles(paths, content)

    return read


glob, read_text, read_blob = _reader("glob", None), _reader("read_text", VARCHAR), _reader("read_blob", BLOB)
