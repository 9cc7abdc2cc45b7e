"""Lists and structs that a kernel makes member by member: as bytes, or straight into child columns."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from oncedb import functions
from oncedb.codegen import Bool, ScalarOnly, SqlValue
from oncedb.datatypes.types import Kind
from oncedb.execution.kernels.lambdas import LambdaLoop
from oncedb.execution.kernels.members import of_piece, with_child_columns
from oncedb.execution.kernels.packing import Packer
from oncedb.execution.kernels.readers import Reading, pack
from oncedb.execution.kernels.writers import Members, Writer, members_of
from oncedb.functions.nested.lambdas import TRANSFORM
from oncedb.plan.expressions import Call, Expr, Literal, Parameter

if TYPE_CHECKING:
    from oncedb.execution.kernels.expressions import Row

_Visit = Callable[["Row", Expr], None]
_LEAST_ROWS = 4096  # a batch function makes fewer in less time than compiling takes
_MOST_MEMBERS = 64


def is_constructed(row: Row, call: Call) -> bool:
    if call.name in ("row", "list_value"):
        return 0 < len(call.args) <= _MOST_MEMBERS and (row.in_lambda or row.expected >= _LEAST_ROWS)
    return call.name == TRANSFORM


def as_bytes(row: Row, call: Call) -> SqlValue:
    if row.simd:
        raise ScalarOnly
    (valid, each), packer = _members(row, call), Packer(row.kernel)
    packer.clear()
    each(lambda inner, member: pack(row.kernel, packer, inner.read(member)))
    return SqlValue(call.type, packer.written, valid)


def for_writer(row: Row, expr: Expr) -> Reading | Members:
    """What has been computed already, as around a batch call, stays as it is."""
    call = row.scope.resolve(expr)
    if expr in row.known or call in row.known or not expr.type.has_child_columns:
        return row.read(expr)
    if whole := of_piece(row, expr):
        return members_of(row.kernel, whole)
    if not isinstance(call, Call) or not is_constructed(row, call) or functions.is_volatile(call):
        return row.read(expr)
    if call.type.kind is Kind.STRUCT:
        fields = [_member(row, field) for field in call.args]
        return Members(expr.type, row.kernel.bool(True), lambda writer: writer.append(fields))
    valid, each = _members(row, call)

    def write(writer: Writer) -> None:
        each(lambda inner, element: writer.append([_member(inner, element)]))

    return Members(expr.type, valid, write, are_alike=call.name == TRANSFORM or len(call.args) == 1)


def _member(row: Row, expr: Expr) -> Reading | Members:
    is_constant = isinstance(row.scope.resolve(expr), Literal | Parameter)
    return (is_constant and with_child_columns(row, expr)) or for_writer(row, expr)


def _members(row: Row, call: Call) -> tuple[Bool, Callable[[_Visit], None]]:
    """Whether the result is not NULL, and what visits each member with a row that can compute it."""
    if call.name != TRANSFORM:
        return row.kernel.bool(True), partial(_each_argument, row, call)
    loop, (condition, body) = LambdaLoop(row, call), call.args[2:]

    def each(visit: _Visit) -> None:
        with loop.elements() as (inner, _), row.kernel.when(inner.test(condition)):
            visit(inner, body)

    return loop.valid, each


def _each_argument(row: Row, call: Call, visit: _Visit) -> None:
    for member in call.args:
        visit(row, member)
