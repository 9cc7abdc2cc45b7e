"""A summary's state, or a history of questions, as a file in the database's folder for other processes."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from oncedb.caching import cached_property
from oncedb.columns.integers import extremes, flat_dtype, is_ascending
from oncedb.columns.tables import Field, TableRef
from oncedb.columns.vectors import INT128, Array, Coded, Flat, Text, Vector, padded
from oncedb.datatypes.types import Form, SqlType
from oncedb.errors import FileError
from oncedb.learned.summaries import encoding
from oncedb.learned.summaries.changes import ColumnStamp, TableStamp
from oncedb.learned.summaries.choosing import MOST_SETBACKS, Ask, History
from oncedb.learned.summaries.definitions import Definition, Opaque, Source
from oncedb.learned.summaries.rows import Rows
from oncedb.learned.summaries.upkeep import State
from oncedb.plan.expressions import AggregateCall
from oncedb.storage import Snapshot
from oncedb.storage.cache_folder import CacheFile, require_counts
from oncedb.storage.catalog.json_form import MALFORMED
from oncedb.storage.contents import is_well_formed

_INTEGERS = {**{size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}, 16: INT128}
_NO_BYTES = np.zeros(0, np.uint8)


def column_files(definition: Definition | Opaque, snapshot: Snapshot) -> frozenset[str]:
    """One for each stored column that it reads."""
    files = set()
    for leaf, columns in definition.columns.items():
        if leaf.is_stored:
            table, names = snapshot.table(leaf.table.name), {column.label for column in columns}
            read = (at for at, field in enumerate(table.fields) if field.name in names or not (names or at))
            files |= {table.record.columns[at].first_file for at in read}
    return frozenset(files - {""})


def encode_history(asks: Sequence[Ask], history: History) -> Array:
    failures = [
        [
            encoding.encode_call(it) if isinstance(it, AggregateCall) else encoding.encode_expr(it)
            for it in each
        ]
        for each in tuple(history.failures)
    ]
    questions = [[encoding.encode(ask.question), ask.seconds, ask.credit] for ask in asks]
    return np.frombuffer(json.dumps([questions, failures, history.setbacks]).encode(), np.uint8)


def decode_history(file: CacheFile, source: Source) -> History | None:
    with suppress(*MALFORMED):
        _require(file.is_intact())
        questions, failures, setbacks = json.loads(file.arrays[0].tobytes())
        history = History(setbacks=min(max(int(setbacks), 0), MOST_SETBACKS))
        files = frozenset(file.header["made_from"])
        history.asks += (
            Ask(encoding.decode_question(raw), float(a), float(b), files) for raw, a, b in questions
        )
        history.failures += (
            frozenset(encoding.decode_call(it) if len(it) == 6 else encoding.decode_expr(it) for it in each)
            for each in failures
        )
        _require(
            all(ask.question.source == source and ask.question.calls is not None for ask in history.asks)
        )
        return history
    return None


def encode_state(state: State) -> tuple[dict[str, object], list[Array]]:
    stamps = {
        ref.name: [
            it.version,
            it.lineage,
            it.rows,
            it.deleted,
            it.deleted_mark,
            {n: c[:2] for n, c in it.columns.items()},
        ]
        for ref, it in state.stamps.items()
        if isinstance(it, TableStamp)
    }
    arrays = [array for vector in state.rows.vectors for array in _arrays(vector)]
    header = {
        "stamps": stamps,
        "closed": [list(map(encoding.encode_leaf, pair)) for pair in state.closed],
        "rows": state.rows.rows,
        "folded": state.folded,
        "widths": [array.itemsize for array in arrays],
        "bounded": [isinstance(vector, Flat) and vector.bounds is not None for vector in state.rows.vectors],
    }
    return header, [array.view(np.uint8) for array in arrays]


def _arrays(vector: Vector) -> Sequence[Array]:
    """Flags, values or codes, offsets and bytes. Those that it lacks are empty."""
    valid = _NO_BYTES if vector.valid is None else vector.valid
    if isinstance(vector, Flat):
        return valid, vector.data, _NO_BYTES, _NO_BYTES
    codes, text = (vector.codes, vector.entries) if isinstance(vector, Coded) else (_NO_BYTES, vector)
    assert isinstance(text, Text)
    return valid, codes, text.offsets, text.data[: text.offsets[-1]]


def decode_state(file: CacheFile, definition: Definition | Opaque) -> State:
    header = file.header
    stamps = {TableRef("stored", name): _stamp(*raw) for name, raw in header["stamps"].items()}
    for leaf, columns in definition.columns.items():
        if not stamps[leaf.table].columns.keys() >= {column.label for column in columns}:
            raise ValueError("a column has no stamp")
    require_counts([header["rows"], header["folded"]])
    closed = frozenset(
        (encoding.decode_leaf(child), encoding.decode_leaf(parent)) for child, parent in header["closed"]
    )
    return State(_SavedRows(definition.fields, file), stamps, closed, header["folded"])


def _stamp(
    version: str, lineage: str, rows: int, deleted: int, deleted_mark: list[int], columns: Mapping[str, Any]
) -> TableStamp:
    require_counts(
        [rows, deleted, *deleted_mark, *(number for _, mark in columns.values() for number in mark)]
    )
    own = {name: ColumnStamp(id, tuple(mark)) for name, (id, mark) in columns.items()}
    return TableStamp(version, lineage, rows, deleted, tuple(deleted_mark), own)


class _SavedRows(Rows):
    """They are read and verified when they are first needed."""

    def __init__(self, fields: tuple[Field, ...], file: CacheFile) -> None:
        self.fields, self.rows, self._files = fields, file.header["rows"], [file]
        self.size = sum(map(len, file.arrays))

    @cached_property
    def vectors(self) -> tuple[Vector, ...]:
        try:
            vectors = tuple(self._read(self._files[0]))
        except MALFORMED:
            raise FileError("a summary is damaged") from None
        self._files.clear()
        return vectors

    def _read(self, file: CacheFile) -> Iterator[Vector]:
        arrays, widths = list(map(padded, file.arrays)), file.header["widths"]
        _require(len(arrays) == 4 * len(self.fields))
        _require(CacheFile(file.name, file.header, arrays, file.checksums).is_intact())
        for at, field in enumerate(self.fields):
            flags, values, offsets, data = arrays[4 * at : 4 * at + 4]
            _require(len(flags) in (0, self.rows) and flags.max(initial=0) <= 1)
            valid, type = flags if len(flags) else None, field.type
            if type.form is Form.TEXT:
                vector = _text(
                    Text(type, offsets.view(_INTEGERS[widths[4 * at + 2]]), data),
                    values,
                    widths[4 * at + 1],
                    valid,
                )
            else:
                vector = _flat(type, values, widths[4 * at + 1], valid, file.header["bounded"][at])
            _require(len(vector) == self.rows)
            yield vector


def _flat(type: SqlType, values: Array, width: int, valid: Array | None, is_bounded: bool) -> Vector:
    if not type.is_ordinal:
        return Flat(type, values.view(flat_dtype(type)), valid)
    data = values.view(_INTEGERS[width])
    low, high = extremes(data) if len(data) else (0, 0)
    _require(type.bounds[0] <= low and high <= type.bounds[1])
    return Flat(type, data, valid, (low, high) if is_bounded else None)


def _text(text: Text, codes: Array, width: int, valid: Array | None) -> Vector:
    offsets = text.offsets
    _require(offsets.itemsize in (4, 8) and offsets[0] == 0 and is_ascending(offsets))
    _require(offsets[-1] == len(text.data))
    if not len(codes):
        _require(valid is None or len(valid) == len(text))
        _require(is_well_formed(text := Text(text.type, offsets, text.data, valid)))
        return text
    codes = codes.view(_INTEGERS[width])
    _require(width <= 4 and is_well_formed(text) and 0 <= codes.min() <= codes.max() < len(text))
    return Coded(text.type, codes, text, valid)


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("malformed rows")
