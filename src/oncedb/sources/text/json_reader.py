"""Reads one JSON file's blocks: with Arrow where it can, and else with Python, which also explains errors."""

from __future__ import annotations

import copy
import itertools
import json
import re
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from oncedb.columns.vectors import Array
from oncedb.datatypes.types import VARCHAR, Kind
from oncedb.errors import ConversionError
from oncedb.sources.arrays import mask_of, whole
from oncedb.sources.compiled.json_members import last_outer_comma
from oncedb.sources.text import json_shapes as shapes
from oncedb.sources.text.columns import Cells, Column
from oncedb.sources.text.decoding import Block, TextFile
from oncedb.sources.text.flat_records import FlatRecords
from oncedb.sources.text.json_shapes import Fraction, Shape, Written
from oncedb.sources.text.reader import Reader
from oncedb.sources.text.spellings import Spelling, doubles_hold, matches

VALUE_COLUMN = "json"  # of a file whose values are not records

_BETWEEN = re.compile(r"[ \t\r\n,]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_TINY = re.compile(rb"-(?<=\d[eE]-)(?![012]\d\d\D)\d{3,}[\s,\]}]")  # an exponent at which 0 is near
_PIECE = 1 << 19  # bytes, which stay in the processor's cache
_IS_MARK = np.isin(np.arange(256), list(b'"[]{},'))
_DEPTH_CHANGE = np.isin(np.arange(256), list(b"[{")).astype(np.int8) - np.isin(np.arange(256), list(b"]}"))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f'the key "{max(keys, key=keys.count)}" is there twice')
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=Fraction, parse_constant=Fraction)


class JsonReader(Reader):
    """The file is values one after another, on lines of their own or not, or one array of them."""

    def __init__(
        self,
        text: TextFile,
        is_array: bool | None,
        are_records: bool | None,
        skips: bool,
        compiles: bool,
        *,
        moments: Sequence[Spelling],
        as_written: bool,
    ) -> None:
        """`moments` are the spellings of nested strings. `as_written` keeps each value's text."""
        super().__init__(text, compiles)
        self._moments, self._as_written = moments, as_written
        self.types: dict[str, pa.DataType] = {}  # in which `cells` reads each key
        self.shapes: dict[str, Shape] = {}  # of the keys that have been found
        self.strings: dict[str, Column] = {}  # what has been found in each key's
        head = text.head(1 << 16)[0]
        first, _, rest = head.strip().partition(b"\n")
        if is_array is None:
            is_array = first.startswith(b"[") and (first.rstrip()[-1:], rest.lstrip()[:1]) != (b"]", b"[")
        elif is_array and first and not first.startswith(b"["):
            raise text.error(head.index(first), "expected a JSON array", "Leave out the option format.")
        self._is_array, self._start = is_array and bool(first), head.find(b"[") + 1 if is_array else 0
        opening = re.match(rb'(?:\s|,|null)*([-\d"\[]|true|false)', head[self._start :])
        self._are_records = not opening if are_records is None else are_records
        self._skips_bad = skips and not is_array
        self._mended = set[int]()  # the offsets of blocks with lines to skip, which Arrow might not notice

    def blocks(self) -> Generator[Block]:
        for block in self.text.blocks(self._start, self._last_comma if self._is_array else _last_value):
            if block.is_last and self._is_array:
                if not (data := block.data.rstrip()).endswith(b"]"):
                    list(self._values(block))  # which raises if it has more to say
                    raise self.text.error(block.offset + len(data), "the array is never closed")
                block = block.up_to(len(data) - 1)
            yield block

    def copy(self) -> Self:
        reader = super().copy()
        reader.strings = {key: copy.copy(column) for key, column in self.strings.items()}
        return reader

    def survey(self, block: Block) -> tuple[dict[str, Shape], Callable[[str], Cells], int]:
        """The shape of each key, a way to the values of those that are strings, and the number of rows."""
        known = self.shapes
        if (flat := self._flat(block, known)) and (found := flat.shapes(known)) is not None:
            return found, flat.strings, flat.rows
        with suppress(pa.ArrowException, shapes.Inexact):
            table = self._parse(block, {key: s for key, s in known.items() if s == shapes.TEXT}, "infer")
            found = {name: shapes.shape_of_array(whole(table[name])) for name in table.column_names}
            has_floats = "double" in str(list(found.values()))
            if has_floats and not _numbers_fit_doubles(block.data):
                raise shapes.Inexact
            block.found[pa.Table] = table
            strings = [name for name, shape in found.items() if shape == shapes.TEXT]
            nests = [name for name, shape in found.items() if shapes.nests_strings(shape)]
            types = {name: shapes.arrow_for(found[name]) for name in (*strings, *nests)}
            if any(table[name].type != type for name, type in types.items()):
                table = self._parse(block, types, "ignore")
            found |= {
                name: shapes.with_moments(found[name], whole(table[name]), self._moments) for name in nests
            }
            return found, lambda key: Cells(whole(table[key]), compiles=self.compiles), len(table)
        records = [record for _, record in self._values(block)]
        found = shapes.fields_of_objects(records)
        for key, shape in found.items():
            if shapes.nests_strings(shape):
                array = self._array(block, records, key, shapes.arrow_for(shape))
                found[key] = shapes.with_moments(shape, array, self._moments)
        return found, lambda key: Cells(self._array(block, records, key, shapes.TEXT)), len(records)

    def cells(self, block: Block, keys: Sequence[str]) -> tuple[list[Cells], int]:
        def as_wanted(key: str, cells: Cells) -> Cells:
            if pa.types.is_nested(cells.values.type):
                return Cells(self._with_moments(block, key, cells.values))
            is_text = self.columns[key].offered or self.columns[key].type == VARCHAR
            if not is_text or cells.values.type == shapes.TEXT:
                return cells
            return Cells(cells.values.cast(shapes.TEXT), compiles=self.compiles)

        found, rows = self._typed(block, keys)
        return list(map(as_wanted, keys, found)), rows

    def _with_moments(self, block: Block, key: str, values: pa.Array) -> pa.Array:
        try:
            return shapes.as_typed(values, self.columns[key].type, self._moments)
        except TypeError as error:
            raise self.text.error(
                block.offset, f'after here, "{error!s:.200}" does not fit column "{key}"'
            ) from None

    def _typed(self, block: Block, keys: Sequence[str]) -> tuple[list[Cells], int]:
        has_json = any(self.columns[key].type.includes(Kind.JSON) for key in keys)  # which only Python spells
        if not has_json and (flat := self._flat(block, self.types)):
            # A malformed number spoils its record, whichever keys are read.
            is_valid = block.number in self.surveyed and block.offset not in self._mended
            is_valid = is_valid or flat.shapes(self.shapes) is not None
            if is_valid and (found := flat.typed(keys, self.types)) is not None:
                return found, flat.rows
        table = block.found.get(pa.Table)
        try:
            if has_json:
                raise pa.ArrowInvalid
            if table is None or any(
                k not in table.schema.names or table[k].type != self.types[k] for k in keys
            ):
                table = self._parse(block, {key: self.types[key] for key in keys}, "ignore")
            arrays, rows = [whole(table[key]) for key in keys], len(table)
        except pa.ArrowException:
            records = [record for _, record in self._values(block)]
            arrays, rows = [self._array(block, records, key, self.types[key]) for key in keys], len(records)
        return [Cells(array, compiles=self.compiles) for array in arrays], rows

    def _flat(self, block: Block, known: Mapping[str, pa.DataType]) -> FlatRecords | None:
        if FlatRecords not in block.found:
            may_be = self.compiles and self._are_records and not any(map(pa.types.is_nested, known.values()))
            block.found[FlatRecords] = FlatRecords.of(block, known) if may_be else None
        flat: FlatRecords | None = block.found[FlatRecords]
        return flat

    def _last_comma(self, block: Block) -> int:
        if self.compiles:
            return last_outer_comma(block.buffer, block.size)
        positions, marks = _outermost(block.data)
        return int(positions[marks == ord(",")].max(initial=-1)) + 1

    def offset(self, block: Block, row: int) -> int:
        start = next(itertools.islice(self._values(block), row, None))[0]
        return len(block.data.decode()[:start].encode())

    def _parse(self, block: Block, types: Mapping[str, pa.DataType], others: str) -> pa.Table:
        """Raises one of Arrow's errors for any block that is not for Arrow."""
        data = block.data
        if not self._are_records or data.rstrip(b" \t\r\n,")[-1:] != b"}" or block.offset in self._mended:
            raise pa.ArrowInvalid
        if self._is_array:
            array = np.frombuffer(data, np.uint8).copy()
            positions, marks = _outermost(data)
            array[positions[marks == ord(",")]] = ord(" ")
            data = array.tobytes()
        read = arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
        parse = arrow_json.ParseOptions(pa.schema(types), newlines_in_values=True)
        parse.unexpected_field_behavior = others
        table = arrow_json.read_json(pa.BufferReader(data), read, parse)
        table.validate()
        return table

    def _values(self, block: Block) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each record, after its position among the block's characters."""
        text, end = block.data.decode(), 0
        while (between := _BETWEEN.match(text, end)) and (start := between.end()) < len(text):
            try:
                value, end = _DECODER.raw_decode(text, start)
                if _SURROGATE.search(text, start, end):
                    json.dumps(value, ensure_ascii=False).encode()  # fails on half of a pair
                if self._are_records and not isinstance(value, dict | None):
                    raise ValueError("expected an object, as the other records are")
            except (ValueError, RecursionError) as error:
                if self._skips_bad:
                    self._mended.add(block.offset)
                    end = text.find("\n", start) + 1 or len(text)
                    continue
                problem, at = getattr(error, "msg", str(error)), getattr(error, "pos", start)
                if not self._is_array and text[start:at].count("\n") == 1 and text[at - 1] == "\n":
                    at = start  # a line that was cut short is noticed at the start of the next
                line = text[max(text.rfind("\n", 0, at) + 1, at - 40) : at + 40].partition("\n")[0]
                hint = None if self._is_array else "The option ignore_errors = true skips such lines."
                offset = block.offset + len(text[:at].encode())
                raise self.text.error(offset, f"invalid JSON in {line!r}: {problem}", hint) from None
            lone = Written(text[start:end]) if self._as_written else value
            yield start, (value or {}) if self._are_records else {VALUE_COLUMN: lone}

    def _array(self, block: Block, records: list[dict[str, Any]], key: str, type: pa.DataType) -> pa.Array:
        values: list[Any] = []
        try:
            values.extend(shapes.conformed(record.get(key), type) for record in records)
        except TypeError as error:
            raise ConversionError(
                f'{self.place(block, len(values))}: {error!s:.200} does not fit column "{key}"',
                hint="Its type was guessed from the first rows. Without sample_size, every row is looked at.",
            ) from None
        return pa.array(values, type)


def _numbers_fit_doubles(data: bytes) -> bool:
    """Whether every number would come back from a DOUBLE. Quick tests spare most blocks a search."""
    may_be_tiny = may_be_long = False
    for start in range(0, len(data), _PIECE):
        array = np.frombuffer(data, np.uint8)[start : start + _PIECE + 16]
        is_numeral = array - np.uint8(ord(".")) < 12
        may_be_tiny |= bool((is_numeral[:-2] & (array[1:-1] > ord("D")) & (array[2:] == ord("-"))).any())
        words = is_numeral[: len(array) // 4 * 4].view(np.uint32) == 0x01010101
        may_be_long |= bool((words[:-2] & words[1:-1] & words[2:]).any())  # as 17 numerals in a row do
    if may_be_tiny and _TINY.search(data):
        return False
    return not may_be_long or doubles_hold(_long_fractions(data))


def _long_fractions(data: bytes) -> pa.Array:
    """Those with more digits than every DOUBLE holds. Some may be in strings."""
    array = np.frombuffer(data, np.uint8)
    is_numeral = (array - np.uint8(ord("0")) < 10) | (array == ord("."))
    starts, ends = np.flatnonzero(np.diff(is_numeral, prepend=False, append=False)).reshape(-1, 2).T
    long = (ends - starts > 16) & (array.take(ends, mode="clip") | 0x20 != ord("e"))
    offsets = np.append(np.stack([starts[long], ends[long]], 1), len(data)).astype(np.int32)
    parts = pa.Array.from_buffers(pa.string(), len(offsets) - 1, [None, *map(pa.py_buffer, (offsets, data))])
    runs = parts.filter(mask_of(np.arange(len(parts)) % 2 == 0))
    return runs.filter(mask_of(matches(runs, r"\d+\.\d+")))


def _outermost(data: bytes) -> tuple[Array, Array]:
    """The positions and bytes of the commas and closing brackets that are inside no value."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    array = np.frombuffer(data, np.uint8)
    positions = np.flatnonzero((array == ord('"')) | (array == ord(",")) | ((array | 0x26) == 0x7F))
    marks = array[positions]
    bare = ~np.logical_xor.accumulate(marks == ord('"')) & (marks != ord('"')) & _IS_MARK[marks]
    positions, marks = positions[bare], marks[bare]
    outermost = _DEPTH_CHANGE[marks].cumsum(dtype=np.int32) == 0
    return positions[outermost], marks[outermost]


def _last_value(block: Block) -> int:
    """Only between two records can a line end in `}` and the next start with `{`."""
    for joint in (b"}\n{", b"}\r\n{"):
        if (found := block.buffer.rfind(joint)) >= 0:
            return found + len(joint) - 1
    if (data := block.data).lstrip()[:1] not in b"[{":
        return data.rfind(b"\n") + 1
    return int(_outermost(data)[0].max(initial=-1)) + 1
