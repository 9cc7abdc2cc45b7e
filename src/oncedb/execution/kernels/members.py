"""A struct's field, a list's element and its length, read straight from child columns where those exist."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from oncedb import functions
from oncedb.codegen import Int, ScalarOnly, SqlValue
from oncedb.columns import nested
from oncedb.columns.datum import from_datums
from oncedb.columns.vectors import MAX_ROWS, Entries
from oncedb.datatypes.types import Datum, SqlType
from oncedb.execution.kernels.comparisons import is_known_value
from oncedb.execution.kernels.readers import Reading, Reference
from oncedb.execution.runtime.run import value_of
from oncedb.physical.values import folded
from oncedb.plan.expressions import Call, Expr, Literal, Parameter

if TYPE_CHECKING:
    from oncedb.execution.kernels.expressions import Row

_LENGTHS = "length", "array_length"


def from_child_columns(row: Row, call: Call) -> Reading | None:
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


def with_child_columns(row: Row, expr: Expr) -> Reference | None:
    """The value of `expr`, if it has them. A constant is given them, so that no row walks through it."""
    if not expr.type.has_child_columns or functions.draws(expr):
        return None
    if isinstance(constant := row.scope.resolve(expr), Literal | Parameter) and is_known_value(constant):
        entries = folded(as_columns, value_of(constant), type=expr.type)
        return Reference(expr.type, row.kernel.int(0), row.kernel.bool(True), entries, False)
    reading = row.read(expr)
    return reading if isinstance(reading, Reference) and reading.has_members(row.kernel) else None


def as_columns(value: Datum, type: SqlType) -> Entries:
    return nested.shredded(from_datums([value], type))
