"""Joins Parquet files of one schema into one. Arrow writes a file on one thread, and cannot join them."""

from __future__ import annotations

import io
from typing import IO, Any

# A struct of Thrift's compact protocol has a type and a value for each id. A list has its elements' type.
Struct = dict[int, tuple[int, Any]]

_TRUE, _FALSE, _BYTE, _DOUBLE, _BINARY, _LIST, _STRUCT = 1, 2, 3, 7, 8, 9, 12
_MAGIC = b"PAR1"
_ROWS, _GROUPS = 3, 4  # the ids in a FileMetaData
_CHUNKS, _GROUP_START, _ORDINAL = 1, 5, 7  # in a RowGroup
_CHUNK_START, _CHUNK_DETAILS = 2, 3  # in a ColumnChunk
_PAGE_STARTS = 9, 10, 11  # in a ColumnMetaData


class Stitcher:
    """The files that it is given have no page indexes or Bloom filters, whose places it would not mend."""

    def __init__(self, file: IO[bytes], empty: memoryview) -> None:
        self._file, self._footer, self._shift = file, _split(empty)[1], 0
        self._groups: list[bytes] = []
        self._rows = 0
        file.write(_MAGIC)

    def add(self, whole: memoryview) -> None:
        body, footer = _split(whole)
        for group in footer[_GROUPS][1][1]:
            self._move(group, _GROUP_START)
            group.pop(_ORDINAL, None)
            for chunk in group[_CHUNKS][1][1]:
                self._move(chunk, _CHUNK_START)
                self._move(chunk[_CHUNK_DETAILS][1], *_PAGE_STARTS)
            self._groups.append(_encoded(_STRUCT, group))
        self._file.write(body)
        self._shift, self._rows = self._shift + len(body), self._rows + footer[_ROWS][1]

    def finish(self) -> None:
        changes = {_ROWS: (self._footer[_ROWS][0], self._rows), _GROUPS: (_LIST, (_STRUCT, self._groups))}
        footer = _encoded(_STRUCT, self._footer | changes)
        self._file.write(footer + len(footer).to_bytes(4, "little") + _MAGIC)

    def _move(self, struct: Struct, *ids: int) -> None:
        for id in ids:
            if id in struct and struct[id][1]:  # 0 stands for none
                struct[id] = struct[id][0], struct[id][1] + self._shift


def _split(whole: memoryview) -> tuple[memoryview, Struct]:
    start = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    return whole[len(_MAGIC) : start], _read(io.BytesIO(whole[start:]), _STRUCT)


def _read(stream: IO[bytes], type: int) -> Any:
    if type in (_BYTE, _DOUBLE, _BINARY):
        return stream.read({_BYTE: 1, _DOUBLE: 8}.get(type) or _read_varint(stream))
    if type == _LIST:
        count, element = divmod(stream.read(1)[0], 16)
        count = _read_varint(stream) if count == 15 else count
        return element, [_read(stream, element) for _ in range(count)]
    if type == _STRUCT:
        struct, id = Struct(), 0
        while header := stream.read(1)[0]:
            id = id + (header >> 4) if header >> 4 else _read(stream, 4)
            struct[id] = header & 15, None if header & 15 in (_TRUE, _FALSE) else _read(stream, header & 15)
        return struct
    number = _read_varint(stream)
    return number >> 1 ^ -(number & 1)


def _read_varint(stream: IO[bytes]) -> int:
    number = shift = 0
    while (byte := stream.read(1)[0]) > 127:
        number, shift = number | (byte & 127) << shift, shift + 7
    return number | byte << shift


def _encoded(type: int, value: Any) -> bytes:
    """A struct may have been encoded already."""
    if value is None:
        return b""
    if isinstance(value, bytes):
        return (_varint(len(value)) if type == _BINARY else b"") + value
    if type == _LIST:
        element, items = value
        count = bytes([min(len(items), 15) << 4 | element]) + (
            _varint(len(items)) if len(items) >= 15 else b""
        )
        return count + b"".join(_encoded(element, item) for item in items)
    if type == _STRUCT:
        parts, last = [], 0
        for id, (member, item) in value.items():
            is_near = 0 < id - last < 16
            parts.append(bytes([(id - last) << 4 | member]) if is_near else bytes([member]) + _encoded(4, id))
            parts.append(_encoded(member, item))
            last = id
        return b"".join(parts) + b"\0"
    return _varint(value << 1 ^ value >> 63)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
