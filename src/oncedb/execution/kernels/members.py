"""Functions of lists, structs, maps and arrays that read child columns, where those exist."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from oncedb import functions
from oncedb.codegen import Bytes, Int, ScalarOnly, SqlValue
from oncedb.columns import nested
from oncedb.columns.datum import from_datums
from oncedb.columns.vectors import MAX_ROWS, Entries, Lists, Structs
from oncedb.datatypes.types import Datum, SqlType
from oncedb.execution.kernels.comparisons import is_known_value
from oncedb.execution.kernels.packing import Packer
from oncedb.execution.kernels.readers import InPiece, Reader, Reading, Reference, fetched
from oncedb.execution.kernels.scope import Streamed
from oncedb.execution.runtime.run import value_of
from oncedb.functions.nested import arrays, maps
from oncedb.physical.values import Given, folded
from oncedb.plan.expressions import Call, Column, Expr, Literal, Parameter

if TYPE_CHECKING:
    from oncedb.execution.kernels.expressions import Row

_LENGTHS = "length", "array_length"
_NO_ENTRIES = Given[Entries]("a piece")
_FEW = 1 << 14  # elements
_JOININGS = "list_string_agg", "array_to_string"


def from_child_columns(row: Row, call: Call) -> Reading | None:
    if call.name in arrays.MEASURES:
        return _measured(row, call)
    if call.name in maps.SEARCHES:
        return _searched(row, call)
    if call.name in _JOININGS:
        return _joined(row, call)
    if call.name not in ("struct_extract_at", "list_extract", *_LENGTHS):
        return None
    if not (whole := with_child_columns(row, call.args[0])):
        return None
    kernel, reader, position = row.kernel, whole.reader(row.kernel), whole.safe_position()
    if call.name == "struct_extract_at":
        field = call.args[1]
        assert isinstance(field, Literal) and isinstance(field.value, int)
        return replace(reader.member(field.value - 1).read(position).only_if(whole.valid), type=call.type)
    if row.simd:
        raise ScalarOnly
    first, count = reader.span(position)
    if call.name in _LENGTHS:
        return SqlValue(call.type, count, whole.valid)
    index, is_given = row.number(call.args[1])
    within = kernel.select(index < 0, count + index, index - 1)
    found = whole.valid & is_given & (within >= 0) & (within < count)
    element: Int = kernel.select(found, first + within, kernel.int(0)).within(0, MAX_ROWS)
    return replace(reader.member().read(element).only_if(found), type=call.type)


def _searched(row: Row, call: Call) -> Reading | None:
    if row.simd:
        raise ScalarOnly
    if not (whole := with_child_columns(row, call.args[0])):
        return None
    kernel, reader = row.kernel, whole.reader(row.kernel)
    entries, sought = reader.member(), row.value(call.args[1])
    if entries.layout.encoding is not Structs:
        return None
    (first, count), done = reader.span(whole.safe_position()), kernel.junction()
    end: Int = kernel.select(whole.valid & sought.valid, first + count, first).within(0, MAX_ROWS)
    with kernel.count(first, end) as at:
        key = entries.member(0).read(at)
        with kernel.when(sought.equals(key.fetch(kernel) if isinstance(key, Reference) else key)):
            done.arrive(at, kernel.bool(True))
    position, found = done.finish_all(kernel.int(0), kernel.bool(False))
    if call.name == maps.CONTAINS:
        return SqlValue(call.type, found, whole.valid & sought.valid)
    return replace(entries.member(1).read(position.within(0, MAX_ROWS)).only_if(found), type=call.type)


def _joined(row: Row, call: Call) -> SqlValue | None:
    if row.simd:
        raise ScalarOnly
    if not (whole := with_child_columns(row, call.args[0])):
        return None
    kernel, separator = row.kernel, row.value(call.args[1])
    packer, has_any = Packer(kernel), kernel.variable(kernel.bool(False))
    count, valid = whole.reader(kernel).span(whole.safe_position())[1], whole.valid & separator.valid
    expect_elements(row, whole)
    packer.clear()
    with whole.only_if(valid).elements(kernel) as element:
        text = fetched(kernel, element)
        assert isinstance(text.data, Bytes) and isinstance(separator.data, Bytes)
        with kernel.when(text.valid):
            with kernel.when(has_any.value):
                packer.text(separator.data)
            packer.text(text.data)
            has_any.value = kernel.bool(True)
    kernel.spend(count)
    is_empty = count.equals(0) & kernel.bool(call.name == "array_to_string")
    return SqlValue(call.type, packer.written, valid & (has_any.value | is_empty))


def _measured(row: Row, call: Call) -> SqlValue:
    if row.simd:
        raise ScalarOnly
    return arrays.measure(row.kernel, call, *(_numbers(row, arg) for arg in call.args))


def _numbers(row: Row, array: Expr) -> arrays.Numbers:
    if not (whole := with_child_columns(row, array)):
        return arrays.in_cells(row.value(array))
    reader = whole.reader(row.kernel)
    first, count = reader.span(whole.safe_position())

    def number(index: Int) -> SqlValue:
        value = reader.member().read((first + index).within(0, MAX_ROWS))
        assert isinstance(value, SqlValue)
        return value

    return arrays.Numbers(whole.valid, count.equals(array.type.size), number)


def with_child_columns(row: Row, expr: Expr) -> Reference | None:
    """The value of `expr`, if it has them. A constant is given them, so that no row walks through it."""
    if not expr.type.has_child_columns or functions.draws(expr):
        return None
    if isinstance(expr, Call) and expr.name == "cast" and expr.args[0].type.as_list == expr.type:
        return with_child_columns(row, expr.args[0])
    if isinstance(constant := row.scope.resolve(expr), Literal | Parameter) and is_known_value(constant):
        entries = folded(as_columns, value_of(constant), type=expr.type)
        return Reference(expr.type, row.kernel.int(0), row.kernel.bool(True), entries, False)
    if in_piece := of_piece(row, expr):
        return in_piece
    reading = row.read(expr)
    return reading if isinstance(reading, Reference) and reading.has_members(row.kernel) else None


def of_piece(row: Row, expr: Expr) -> InPiece | None:
    """The value of `expr`, if it is a streamed table's column with child columns."""
    column, kernel = row.scope.resolve(expr), row.kernel
    binding = row.scope.bindings[column] if isinstance(column, Column) else None
    if not isinstance(binding, Streamed) or not expr.type.has_child_columns:
        return None
    if row.simd:
        raise ScalarOnly
    reader = Reader.of_piece(kernel, (binding.position,), expr.type, kernel.assume(binding.layout))
    number, valid = row.number(binding.row)
    position = kernel.select(valid, number, kernel.int(0))
    return InPiece(expr.type, position, valid & reader.is_present(position), _NO_ENTRIES, False, reader)


def expect_elements(row: Row, lists: Reference) -> None:
    """Tells the kernel how much work a loop over them is, since a few long lists may be worth all threads."""
    kernel = row.kernel
    if isinstance(lists, InPiece):  # threads take whole pieces
        return
    if (count := kernel.magnitude(lists.entries.map(elements_in, rows=row.expected), _FEW)) > _FEW:
        kernel.work = max(kernel.work, count)
        kernel.rows_looped += count


def elements_in(lists: Lists, rows: float) -> float:
    return int(lists.offsets[-1] - lists.offsets[0]) * min(rows / max(len(lists), 1), 1)


def as_columns(value: Datum, type: SqlType) -> Entries:
    return nested.shredded(from_datums([value], type))
