"""Comparing a value with constants: on dictionary codes, one by one, or by binary search."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from oncedb.codegen import Bool, Int, ScalarOnly, SqlValue
from oncedb.columns.datum import from_datums
from oncedb.columns.gathering import to_text
from oncedb.columns.vectors import Strings, Vector
from oncedb.datatypes.types import BOOLEAN, Datum, Form, SqlType
from oncedb.execution.kernels.kernel import utf8
from oncedb.execution.kernels.readers import Reader, Reference
from oncedb.execution.runtime.run import value_of
from oncedb.physical.values import Fact, folded, tuple_of
from oncedb.plan.expressions import Call, Column, Expr, Literal, Parameter

if TYPE_CHECKING:
    from oncedb.execution.kernels.expressions import Row

_FEW = 16


def is_known_value(expr: Expr) -> bool:
    return isinstance(expr, Parameter) or (isinstance(expr, Literal) and expr.value is not None)


def compare_codes(row: Row, call: Call) -> SqlValue | None:
    """`=`, `<>` or a short IN between a dictionary column and constants, without reading a string."""
    if call.name not in ("=", "<>", "in") or call.args[0].type.form is not Form.TEXT or len(call.args) > _FEW:
        return None
    column, *constants = (
        call.args if isinstance(call.args[0], Column) or call.name == "in" else call.args[::-1]
    )
    column = row.scope.resolve(column)
    if not isinstance(column, Column) or not all(map(is_known_value, constants)):
        return None
    reference = row.read(column)
    if not isinstance(reference, Reference) or not reference.distinct:
        return None
    found = row.kernel.bool(False)
    for constant in constants:
        assert isinstance(constant, Literal | Parameter)
        found |= _has_code_of(row, reference, constant)
    return SqlValue(BOOLEAN, ~found if call.name == "<>" else found, reference.valid)


def _has_code_of(row: Row, reference: Reference, constant: Literal | Parameter) -> Bool:
    code = Fact(code_of, reference.entries, value_of(constant))
    return reference.position.equals(row.kernel.integer(code, -1, max(reference.position.high, 127)))


def code_of(entries: Strings, value: Datum) -> int:
    return to_text(entries).position_of(utf8(value))


def is_among(row: Row, call: Call) -> SqlValue:
    value, candidates = row.value(call.args[0]), call.args[1:]
    found, known = row.kernel.bool(False), value.valid
    constants = [
        expr for expr in candidates if isinstance(expr, Literal | Parameter) and is_known_value(expr)
    ]
    if len(constants) > _FEW and (value.type.is_ordinal or value.type.form is not Form.INT):
        found = _search(row, value, constants)
        candidates = tuple(expr for expr in candidates if not is_known_value(expr))
    for candidate in map(row.value, dict.fromkeys(candidates)):
        found |= candidate.valid & value.equals(candidate)
        known &= candidate.valid
    return SqlValue(BOOLEAN, found, (found & value.valid) | known if known is not value.valid else known)


def _search(row: Row, value: SqlValue, constants: Sequence[Literal | Parameter]) -> Bool:
    if row.simd:
        raise ScalarOnly
    kernel, type = row.kernel, value.type
    members = folded(in_order, tuple_of(map(value_of, constants)), type=type)
    reader = Reader.of(kernel, members, type)

    def at(position: Int) -> SqlValue:
        reading = reader.read(position)
        return reading.fetch(kernel) if isinstance(reading, Reference) else reading

    first = kernel.counter(0, 0, 2**31)
    count = kernel.counter(kernel.integer(folded(len, members)), 0, 2**31)
    with kernel.loop() as loop:
        loop.exit_if(count.value <= 1)
        half = count.value >> 1
        middle = first.value + half
        first.value = kernel.select(value.less(at(middle)), first.value, middle)
        count.value -= half
    return value.equals(at(first.value))


def in_order(datums: Sequence[Any], type: SqlType) -> Vector:
    return from_datums(sorted(set(datums), key=lambda datum: (datum != datum, datum)), type)
