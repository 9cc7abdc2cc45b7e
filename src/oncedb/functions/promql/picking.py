"""Picks labels out of label sets, in generated code.

A label set that has an escape, or is not as `encode` writes it, goes through Python instead.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import IntEnum, auto

import numpy as np

from oncedb.codegen import Bool, Buffer, Bytes, Code, Int, Pointer
from oncedb.codegen.procedures import Procedure
from oncedb.columns.datum import from_datums, to_datums
from oncedb.columns.gathering import concat, take, to_text
from oncedb.columns.vectors import Text, allocate
from oncedb.datatypes.types import VARCHAR

_SIZE = 2**31 - 1
_OFFSETS = 8, 0, 2**40


class Pick(IntEnum):
    VALUE = auto()  # of the one label that is named
    ONLY = auto()
    WITHOUT = auto()
    NAMES = auto()  # a label set like WITHOUT's, but in which each value is empty


def picked(label_sets: Text, how: Pick, names: Sequence[str], in_python: Callable[[str], str]) -> Text:
    """A NULL gives an empty text."""
    ends, rows, wanted = label_sets.offsets.astype(np.int64), len(label_sets), from_datums(names, VARCHAR)
    assert isinstance(wanted, Text)
    result = Text(
        VARCHAR, allocate(rows + 1, np.int64, zeroed=True), allocate(int(ends[-1] - ends[0]), np.uint8)
    )
    is_plain = np.zeros(rows, np.bool_)
    _pick(
        label_sets.data,
        ends,
        rows,
        wanted.data,
        wanted.offsets,
        len(names),
        how,
        result.data,
        result.offsets,
        is_plain,
    )
    others = np.flatnonzero(~is_plain if label_sets.valid is None else label_sets.valid > is_plain)
    if not len(others):
        return result
    order = np.arange(rows)
    order[others] = rows + np.arange(len(others))
    texts = [in_python(str(text)) for text in to_datums(take(label_sets, others))]
    return to_text(take(concat([result, from_datums(texts, VARCHAR)]), order))


def _row(data: Pointer, ends: Pointer, row: Int) -> Bytes:
    first, end = (Buffer(ends, *_OFFSETS)[at] for at in (row, row + 1))
    return Bytes(data + first, (end - first).within(0, _SIZE))


@Procedure
def _pick(
    code: Code,
    data: Pointer,
    ends: Pointer,
    rows: Int,
    names: Pointer,
    name_ends: Pointer,
    count: Int,
    how: Int,
    target: Pointer,
    target_ends: Pointer,
    is_plain: Pointer,
) -> Int:
    results, size = Buffer(target_ends, *_OFFSETS), code.counter(0)

    def write(text: Bytes) -> None:
        size.value += text.copy_to(target + size.value).length

    def mark(character: str, condition: Bool) -> None:
        (target + size.value).store_int(1, code.int(ord(character)))
        size.value += condition.to_int()

    def visit(pair: Bytes, name: Bytes, value: Bytes) -> None:
        is_named = code.variable(code.bool(False))
        with code.count(0, count) as at:
            is_named.value |= name.equals(_row(names, name_ends, at))
        with code.when(is_named.value ^ (how >= int(Pick.WITHOUT))):
            mark(",", size.value > start + 1)
            up_to_value = pair.slice(
                0, code.select(how.equals(int(Pick.NAMES)), name.length + 4, pair.length)
            )
            write(code.select(is_set, up_to_value, value))
            mark('"', how.equals(int(Pick.NAMES)))

    is_set = ~how.equals(int(Pick.VALUE))
    with code.count(0, rows) as row:
        size.value = results[row + 1] = start = results[row]
        with code.loop() as trying:
            mark("{", is_set)
            _each_pair(_row(data, ends, row), visit, trying.exit_if)
            mark("}", is_set)
            results[row + 1], Buffer(is_plain, 1)[row] = size.value, code.int(1)
            trying.exit()
    return code.int(0)


def _each_pair(
    text: Bytes, visit: Callable[[Bytes, Bytes, Bytes], None], give_up_if: Callable[[Bool], None]
) -> None:
    """Visits `"name":"value"`, the name and the value."""
    code, at = text.code, text.code.counter(0, 0, _SIZE)
    earlier, length = code.variable(text.start), code.counter(0, 0, _SIZE)

    def string(after: Int) -> Bytes:
        give_up_if(
            (at.value + 2 >= text.length)
            | ~text[at.value].equals(after)
            | ~text[at.value + 1].equals(ord('"'))
        )
        at.value = first = at.value + 2
        with code.loop() as seeking:
            some = text.gulp(at.value)
            at.value += (
                step := (some.equals(ord('"')) | some.equals(ord("\\"))).mask().trailing_zeros().least(32)
            )
            give_up_if(at.value + 1 >= text.length)
            seeking.exit_if(step < 32)
        give_up_if(text[end := at.value].equals(ord("\\")) | end.equals(first))
        at.value = end + 1
        return text.slice(first, (end - first).within(0, _SIZE))

    with code.loop() as pairs:
        start = at.value + 1
        with code.when(text.length.equals(2) & text[0].equals(ord("{"))):
            at.value = start
            pairs.exit()
        name = string(code.select(at.value.equals(0), code.int(ord("{")), code.int(ord(","))))
        value = string(code.int(ord(":")))
        give_up_if(Bytes(earlier.value, length.value).compare(name) >= 0)
        earlier.value, length.value = name.start, name.length
        visit(text.slice(start, (at.value - start).within(0, _SIZE)), name, value)
        pairs.exit_if((at.value + 1).equals(text.length))
    give_up_if(~text[at.value].equals(ord("}")))
