"""Comparing a value with constants: on dictionary codes, one by one, or by binary search."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from oncedb.codegen import Bool, Int, ScalarOnly, SqlValue
from oncedb.execution.kernel import constant_getter, utf8
from oncedb.execution.readers import Reader, Reference
from oncedb.execution.run import fixed
from oncedb.plan.datum import from_datums
from oncedb.plan.expressions import Call, Column, Expr, Literal, Parameter
from oncedb.plan.gathering import to_text
from oncedb.plan.types import BOOLEAN, Form

if TYPE_CHECKING:
    from oncedb.execution.rows import Row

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
    datum, entries = constant_getter(constant), reference.entries
    high = max(reference.position.high, 127)
    code = row.kernel.integer(lambda run: to_text(entries(run)).positions.get(utf8(datum(run)), -1), -1, high)
    return reference.position.equals(code)


def is_among(row: Row, call: Call) -> SqlValue:
    value, candidates = row.value(call.args[0]), call.args[1:]
    found, known = row.kernel.bool(False), value.valid
    literals = [expr for expr in candidates if isinstance(expr, Literal) and expr.value is not None]
    if len(literals) > _FEW and (value.type.is_ordinal or value.type.form is not Form.INT):
        found = _search(row, value, literals)
        candidates = tuple(expr for expr in candidates if not isinstance(expr, Literal) or expr.value is None)
    for candidate in map(row.value, dict.fromkeys(candidates)):
        found |= candidate.valid & value.equals(candidate)
        known &= candidate.valid
    return SqlValue(BOOLEAN, found, (found & value.valid) | known if known is not value.valid else known)


def _search(row: Row, value: SqlValue, literals: Sequence[Literal]) -> Bool:
    if row.simd:
        raise ScalarOnly
    kernel, type = row.kernel, value.type
    datums = sorted({literal.value for literal in literals}, key=lambda datum: (datum != datum, datum))
    reader = Reader.of(kernel, fixed(from_datums(datums, type)), type)

    def at(position: Int) -> SqlValue:
        reading = reader.read(position)
        return reading.fetch(kernel) if isinstance(reading, Reference) else reading

    first, count = (
        kernel.counter(0, 0, 2**31),
        kernel.counter(kernel.integer(lambda _: len(datums)), 0, 2**31),
    )
    with kernel.loop() as loop:
        loop.exit_if(count.value <= 1)
        half = count.value >> 1
        middle = first.value + half
        first.value = kernel.select(value.less(at(middle)), first.value, middle)
        count.value -= half
    return value.equals(at(first.value))
