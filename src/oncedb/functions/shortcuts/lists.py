"""Making lists and structs, taking them apart, and searching and sorting short lists."""

from __future__ import annotations

from oncedb.codegen import Bool, Buffer, Bytes, Int, SqlValue
from oncedb.codegen.cells import each_cell, first_cell, is_null, payload
from oncedb.datatypes.types import BIGINT, BOOLEAN, VARCHAR, Kind, SqlType
from oncedb.functions.nested.equality import has_spellings
from oncedb.functions.shortcuts.attempts import LONGEST_TEXT, Attempt, NoShortcut, shortcut
from oncedb.functions.shortcuts.cells import (
    MOST_CELLS,
    Cells,
    longest_cell,
    read_cell,
    write_cell,
    write_null,
    writing_cell,
)
from oncedb.functions.shortcuts.writing import Output
from oncedb.plan.expressions import Literal

_MOST_PAIRED = 128  # elements of a list, where each may be compared with every other
_MOST_SEARCHED = 1 << 18  # bytes of one list, counted again for each element of another


def _type(attempt: Attempt, position: int = 0) -> SqlType:
    if (type := attempt.call.args[position].type).kind is not Kind.LIST:
        raise NoShortcut
    return type


def _cells(lists: SqlValue) -> Bytes:
    """None for NULL."""
    if not isinstance(cells := lists.or_zero(), Bytes):
        raise NoShortcut
    return cells


def _in_room(attempt: Attempt, value: SqlValue) -> SqlValue:
    return (
        SqlValue(value.type, attempt.kept(value.data), value.valid)
        if isinstance(value.data, Bytes)
        else value
    )


def _packed(attempt: Attempt, *members: SqlValue) -> Bytes:
    output = Output.of(attempt, sum(map(longest_cell, members), attempt.code.int(0)))
    for member in members:
        write_cell(attempt, output, member)
    return output.written


shortcut("list_value row")(_packed)


@shortcut("map")
def _map(attempt: Attempt, keys: Bytes, values: Bytes) -> Bytes:
    code, type = attempt.code, attempt.call.type
    if has_spellings(_type(attempt)):
        raise NoShortcut
    cells, at = Cells(attempt, keys, _type(attempt), _MOST_PAIRED), code.counter(0)
    output = Output.of(attempt, keys.length + values.length + cells.count * 2)
    with code.count(0, cells.count) as position:
        key = cells[position]
        attempt.require(~is_null(key) & (at.value < values.length))
        with code.count(0, position) as earlier:
            attempt.require(~key.equals(cells[earlier]))
        with writing_cell(output):
            output.text(key)
            output.text(value := first_cell(values.slice(at.value), type.value))
        at.value += value.length
    attempt.require(at.value.equals(values.length))
    return output.written


@shortcut("struct_extract_at")
def _field(attempt: Attempt, cells: Bytes, _: Int) -> SqlValue:
    struct, position = attempt.call.args
    if not isinstance(position, Literal) or not isinstance(position.value, int):
        raise NoShortcut
    for _name, type in struct.type.members[: position.value - 1]:
        cells = cells.slice(first_cell(cells, type).length)
    return _in_room(attempt, read_cell(attempt, first_cell(cells, attempt.call.type), attempt.call.type))


@shortcut("length array_length list_count")
def _count(attempt: Attempt, lists: Bytes) -> Int:
    count = attempt.code.counter(0)
    with each_cell(lists, _type(attempt).element) as cell:
        count.value += (~is_null(cell)).to_int() if attempt.call.name == "list_count" else 1
    return count.value


@shortcut("list_extract")
def _element(attempt: Attempt, lists: Bytes, index: Int) -> SqlValue:
    attempt.refuse_long_constant(0)
    cells = Cells(attempt, lists, _type(attempt))
    position, found = cells.located(index)
    # As short as NULL.
    cell = attempt.code.select(found, cells[position], lists.slice(0, attempt.code.int(1)))
    return _in_room(attempt, read_cell(attempt, cell, attempt.call.type))


@shortcut("list_slice")
def _slice(attempt: Attempt, lists: Bytes, begin: Int, end: Int, step: Int | None = None) -> Bytes:
    attempt.refuse_long_constant(0)
    code, cells = attempt.code, Cells(attempt, lists, _type(attempt))
    if step is not None:
        attempt.require(~(step := attempt.require_within(step, -MOST_CELLS, MOST_CELLS)).equals(0))
        begin, end = code.select(step > 0, begin, end), code.select(step > 0, end, begin)
    low = code.select(begin < 0, cells.count + begin, begin - 1).greatest(0).least(cells.count)
    high = code.select(end < 0, cells.count + end + 1, end).greatest(low).least(cells.count)
    if step is None:
        return attempt.kept(cells.between(low, high))
    output = Output.of(attempt, lists.length)
    with code.count(0, (high - low + abs(step) - 1).quotient(abs(step))) as taken:
        output.text(cells[code.select(step > 0, low, high - 1) + taken * step])
    return output.written


def _write_element(output: Output, cells: Cells, position: Int, found: Bool) -> None:
    with output.code.choice(found) as (present, absent):
        with present:
            output.text(cells[position])
        with absent:
            write_null(output)


@shortcut("list_select list_where")
def _select(attempt: Attempt, lists: Bytes, selection: Bytes) -> Bytes:
    attempt.refuse_long_constant(0)
    code, by_mask = attempt.code, attempt.call.name == "list_where"
    cells, choices = Cells(attempt, lists, _type(attempt)), Cells(attempt, selection, _type(attempt, 1))
    longest = lists.length + choices.count if by_mask else (lists.length + 1) * choices.count
    output = Output.of(attempt, attempt.require_within(longest, 0, LONGEST_TEXT))
    with code.count(0, choices.count) as at:
        choice = read_cell(attempt, choices[at], BOOLEAN if by_mask else BIGINT)
        attempt.require(choice.valid)
        with code.when(choice.is_true() if by_mask else code.bool(True)):
            position, found = cells.located(index := at + 1 if by_mask else choice.ordinal())
            _write_element(output, cells, position, found & (index > 0))
    return output.written


@shortcut("flatten")
def _flatten(attempt: Attempt, lists: Bytes) -> Bytes:
    output = Output.of(attempt, lists.length)
    with each_cell(lists, _type(attempt).element) as cell:
        output.text(payload(cell))
    return output.written


@shortcut("list_zip")
def _zip(attempt: Attempt, *args: SqlValue) -> Bytes:
    code, (*lists, cut) = attempt.code, args
    sides = [Cells(attempt, _cells(each), each.type) for each in lists]
    count = sides[0].count
    for side in sides[1:]:
        count = code.select(cut.is_true(), count.least(side.count), count.greatest(side.count))
    output = Output.of(attempt, sum((_cells(each).length for each in lists), count * (len(sides) + 2)))
    with code.count(0, count) as position, writing_cell(output):
        for side in sides:
            _write_element(output, side, position, position < side.count)
    return output.written


@shortcut("list_resize")
def _resize(attempt: Attempt, lists: SqlValue, length: SqlValue, filler: SqlValue) -> SqlValue:
    attempt.require(length.valid)
    cells, fill = Cells(attempt, _cells(lists), _type(attempt)), _packed(attempt, filler)
    count = attempt.require_within(length.ordinal(), 0, _MOST_PAIRED)
    kept = cells.between(attempt.code.int(0), count.least(cells.count))
    output = Output.of(attempt, attempt.require_within(kept.length + fill.length * count, 0, LONGEST_TEXT))
    output.text(kept)
    with attempt.code.count(cells.count, count):
        output.text(fill)
    return SqlValue(attempt.call.type, output.written, lists.valid)


def _position(cells: Bytes, type: SqlType, wanted: Bytes) -> Int:
    """Of the first equal cell, from 1; or 0."""
    code, done = cells.code, cells.code.junction()
    position = code.counter(0, 0, 2**31 - 1)
    with each_cell(cells, type.element) as cell:
        position.value += 1
        with code.when(cell.equals(wanted)):
            done.arrive(position.value)
    return done.finish(code.int(0))


@shortcut("list_position list_contains")
def _search(attempt: Attempt, lists: SqlValue, value: SqlValue) -> SqlValue:
    attempt.refuse_long_constant(0)
    position = _position(_cells(lists), _type(attempt), _packed(attempt, value))
    if attempt.call.name == "list_position":
        return SqlValue(attempt.call.type, position, position > 0)
    return SqlValue(BOOLEAN, position > 0, lists.valid & (value.valid | _cells(lists).length.equals(0)))


@shortcut("list_has_any list_has_all")
def _has(attempt: Attempt, lists: Bytes, needles: Bytes) -> Bool:
    code, wants_all = attempt.code, attempt.call.name == "list_has_all"
    done, wanted = code.junction(), Cells(attempt, needles, _type(attempt), _MOST_PAIRED)
    attempt.require(wanted.count * lists.length <= _MOST_SEARCHED)
    with code.count(0, wanted.count) as at, code.when(~is_null(wanted[at])):
        found = _position(lists, _type(attempt), wanted[at]) > 0
        with code.when(~found if wants_all else found):
            done.arrive(code.bool(not wants_all))
    return done.finish(code.bool(wants_all))


def _firsts(attempt: Attempt, lists: Bytes, among: Bytes | None = None) -> tuple[Bytes, Int]:
    """The first of each element but NULL, and how many those are."""
    code, type = attempt.code, _type(attempt)
    cells = Cells(attempt, lists, type, _MOST_PAIRED)
    output = Output.of(attempt, lists.length)
    count = code.counter(0)
    if among is not None:
        attempt.require(cells.count * among.length <= _MOST_SEARCHED)
    with code.count(0, cells.count) as at:
        is_kept = ~is_null(cell := cells[at]) & _position(output.written, type, cell).equals(0)
        with code.when(is_kept if among is None else is_kept & (_position(among, type, cell) > 0)):
            output.text(cell)
            count.value += 1
    return output.written, count.value


@shortcut("list_distinct list_unique")
def _distinct(attempt: Attempt, lists: Bytes) -> Bytes | Int:
    kept, count = _firsts(attempt, lists)
    return kept if attempt.call.type.is_nested else count


@shortcut("list_intersect")
def _intersect(attempt: Attempt, left: SqlValue, right: SqlValue) -> SqlValue:
    return SqlValue(attempt.call.type, _firsts(attempt, _cells(left), _cells(right))[0], left.valid)


@shortcut("list_sort")
def _sort(attempt: Attempt, lists: Bytes, *options: Bytes) -> Bytes:
    """By insertion. NULL is the greatest cell."""
    if has_spellings(type := _type(attempt)):
        raise NoShortcut
    descending, nulls_first = attempt.known_text(1) == "DESC", attempt.known_text(2) == "NULLS FIRST"
    code, cells = attempt.code, Cells(attempt, lists, type, _MOST_PAIRED)
    order = Buffer(code.stack(2 * _MOST_PAIRED), 2, 0, _MOST_PAIRED)
    with code.count(0, cells.count) as new:
        place, cell = code.counter(new), cells[new]
        with code.loop() as loop:
            loop.exit_if(place.value.equals(0))
            other = cells[order[place.value - 1]]
            sign = cell.compare(other)
            comes_first = sign > 0 if descending else sign < 0
            if descending != nulls_first:
                comes_first ^= is_null(cell) ^ is_null(other)
            loop.exit_unless(comes_first)
            order[place.value] = order[place.value - 1]
            place.value -= 1
        order[place.value] = new
    output = Output.of(attempt, lists.length)
    with code.count(0, cells.count) as at:
        output.text(cells[order[at]])
    return output.written


@shortcut("range generate_series")
def _series(attempt: Attempt, start: Int, stop: Int, step: Int) -> Bytes:
    if attempt.call.type.element != BIGINT:
        raise NoShortcut
    start, stop, step = (attempt.require_within(each, -(2**61), 2**61) for each in (start, stop, step))
    attempt.require(~step.equals(0))
    reach = attempt.code.select(step > 0, stop - start, start - stop) - int(attempt.call.name == "range")
    count = attempt.require_within((reach + abs(step)).quotient(abs(step)).greatest(0), 0, _MOST_PAIRED)
    output = Output.of(attempt, count * longest_cell(SqlValue.of(BIGINT, start)))
    with attempt.code.count(0, count) as at:
        write_cell(attempt, output, SqlValue.of(BIGINT, (start + at * step).within(*BIGINT.bounds)))
    return output.written


@shortcut("string_split")
def _split(attempt: Attempt, text: Bytes, separator: Bytes) -> Bytes:
    attempt.require(separator.length > 0)
    code, output, at = attempt.code, Output.of(attempt, 2 * text.length + 2), attempt.code.counter(0)
    with code.loop() as loop:
        found = (rest := text.slice(at.value)).find(separator)
        write_cell(
            attempt, output, SqlValue.of(VARCHAR, rest.slice(0, code.select(found < 0, rest.length, found)))
        )
        loop.exit_if(found < 0)
        at.value += found + separator.length
    return output.written


@shortcut("list_string_agg array_to_string")
def _join(attempt: Attempt, lists: Bytes, separator: Bytes) -> SqlValue:
    code, cells = attempt.code, Cells(attempt, lists, _type(attempt))
    longest = attempt.require_within(lists.length + cells.count * separator.length, 0, LONGEST_TEXT)
    output, has_any = Output.of(attempt, longest), code.variable(code.bool(False))
    with code.count(0, cells.count) as at:
        text = read_cell(attempt, cells[at], VARCHAR)
        assert isinstance(text.data, Bytes)
        with code.when(text.valid):
            with code.when(has_any.value):
                output.text(separator)
            output.text(text.data)
            has_any.value = code.bool(True)
    is_empty = cells.count.equals(0) & code.bool(attempt.call.name == "array_to_string")
    return SqlValue(VARCHAR, output.written, has_any.value | is_empty)
