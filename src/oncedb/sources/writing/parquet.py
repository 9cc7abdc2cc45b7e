"""Writes Parquet."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from oncedb.caching import cached_property
from oncedb.columns.arrow import to_arrow
from oncedb.columns.datum import from_datums
from oncedb.columns.integers import extremes
from oncedb.columns.tables import Field
from oncedb.columns.vectors import Flat, Relation, Vector
from oncedb.datatypes.types import HUGEINT, INTERVAL, NULL, Kind
from oncedb.deep_stack import DeepPool
from oncedb.errors import OutOfRangeError, UnsupportedError
from oncedb.machine import cores
from oncedb.sources.formats import TYPES_KEY
from oncedb.sources.options import FileOptions
from oncedb.sources.writing.cells import shown
from oncedb.sources.writing.field_ids import with_field_ids
from oncedb.sources.writing.stitching import Stitcher
from oncedb.sources.writing.writer import Writer

_GROUP_ROWS = 122_880
_GROUP_BYTES = 1 << 27  # a group of wide rows ends early
_BEGUN_BYTES = 1 << 26  # of the groups that are being encoded
_CODECS = {name: name for name in ("snappy", "zstd", "gzip", "brotli", "lz4", "none")}
_CODECS |= {"lz4_raw": "lz4", "uncompressed": "none"}


class ParquetFormat:
    extension = "parquet"

    def __init__(self, options: FileOptions, fields: Sequence[Field], keys: Sequence[Field]) -> None:
        self.codec = _CODECS[options.choice("compression", "codec", among=_CODECS) or "snappy"]
        self.level = options.integer("compression_level", least=-131_072)
        self.group_rows = options.integer("row_group_size", least=1) or _GROUP_ROWS
        for field in fields:
            if field.type.is_nested and field.type.includes(Kind.INTERVAL):
                raise UnsupportedError(f'column "{field.name}": Parquet cannot hold {field.type}')
        noted = [*keys, *(field for field in fields if field.type == INTERVAL)]
        names = {field.name: str(field.type) for field in noted if field.type != NULL}
        columns = [pa.field(field.name, _array(from_datums([None], field.type)).type) for field in fields]
        self.schema = pa.schema(
            with_field_ids(columns, options.value("field_ids")),
            {TYPES_KEY: json.dumps(names)} if names else None,
        )
        self._pool: DeepPool | None = None
        self._borrowers = 0

    def encode(self, rows: Relation) -> pa.RecordBatch:
        arrays = list(map(_array, rows.vectors))
        for vector, name in zip(rows.vectors, self.schema.names, strict=True):
            if vector.type == HUGEINT and isinstance(vector, Flat):
                present = vector.data if vector.valid is None else vector.data[vector.valid != 0]
                if len(present) and max(map(abs, extremes(present))) >= 10**38:
                    raise OutOfRangeError(f'column "{name}": Parquet cannot hold an integer of 39 digits')
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def open(self, file: IO[bytes]) -> Writer:
        return _ParquetWriter(self, file)

    @contextmanager
    def lend_pool(self) -> Iterator[DeepPool]:
        """One serves all its writers, of which a partitioned folder may have thousands."""
        self._pool = pool = self._pool or DeepPool(cores(), "oncedb-parquet")
        self._borrowers += 1
        try:
            yield pool
        finally:
            self._borrowers -= 1
            if not self._borrowers:
                self._pool = None
                pool.shutdown()

    def file_of(self, batches: Sequence[pa.RecordBatch]) -> memoryview:
        """With one row group, or none. On any thread."""
        with pq.ParquetWriter(
            sink := pa.BufferOutputStream(),
            self.schema,
            compression=self.codec,
            compression_level=self.level,
            dictionary_pagesize_limit=1 << 17,
            store_decimal_as_integer=True,
            write_page_checksum=True,
        ) as writer:
            if batches:
                writer.write_table(pa.Table.from_batches(batches), self.group_rows)
        return memoryview(sink.getvalue())

    @cached_property
    def empty_file(self) -> memoryview:
        return self.file_of(())


class _ParquetWriter:
    """Gathers small pieces into row groups, and has full ones encoded side by side."""

    def __init__(self, format: ParquetFormat, file: IO[bytes]) -> None:
        self._format, self._stitcher = format, Stitcher(file, format.empty_file)
        self._waiting: list[pa.RecordBatch] = []
        self._rows = self._bytes = 0
        self._pool: DeepPool | None = None
        self._loan = ExitStack()  # of that
        self._begun = deque[tuple[Future[memoryview], int]]()  # each with the bytes of its rows

    def write(self, encoded: pa.RecordBatch) -> None:
        batch = encoded
        while len(batch):
            room = self._format.group_rows - self._rows
            head, batch = batch[:room], batch[room:]
            self._waiting.append(head)
            self._rows += len(head)
            self._bytes += head.nbytes
            if self._rows == self._format.group_rows or self._bytes >= _GROUP_BYTES:
                self._pool = self._pool or self._loan.enter_context(self._format.lend_pool())
                self._begun.append((self._pool.submit(self._format.file_of, self._waiting), self._bytes))
                self._waiting, self._rows, self._bytes = [], 0, 0
                while len(self._begun) > cores() or sum(size for _, size in self._begun) > _BEGUN_BYTES:
                    self._stitcher.add(self._begun.popleft()[0].result())

    def flush(self) -> None:
        waiting, self._waiting, self._rows, self._bytes, self._pool = self._waiting, [], 0, 0, None
        with self._loan:
            last = self._format.file_of(waiting) if waiting else None
            while self._begun:
                self._stitcher.add(self._begun.popleft()[0].result())
        if last:
            self._stitcher.add(last)

    def close(self) -> None:
        self.flush()
        self._stitcher.finish()


def _array(vector: Vector) -> pa.Array:
    return shown(vector, {}) if vector.type == INTERVAL else to_arrow(vector, for_parquet=True)
