"""A lambda is a loop over the elements of one row's list."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from oncedb import functions
from oncedb.codegen import Bytes, Int, Loop, ScalarOnly, SqlValue
from oncedb.columns.vectors import MAX_ROWS
from oncedb.datatypes.types import BIGINT, Form, SqlType
from oncedb.errors import InvalidInputError
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.members import expect_elements, with_child_columns
from oncedb.execution.kernels.packing import Packer, each_element
from oncedb.execution.kernels.readers import Reading, Reference
from oncedb.functions.nested.lambdas import variable
from oncedb.functions.registry import VARIABLES
from oncedb.plan.expressions import TRUE, Call, Column, Expr, Literal

if TYPE_CHECKING:
    from oncedb.execution.kernels.expressions import Row

_ELEMENTS = 8  # of a list, as a guess


def reduced(row: Row, call: Call) -> SqlValue:
    """Each step needs the one before, so a batch function is called for one element at a time."""
    kernel, lists, (has_initial, start, step) = row.kernel, LambdaLoop(row, call), call.args[2:]
    total, is_begun = _Held(kernel, call.type), kernel.variable(kernel.bool(has_initial == TRUE))
    total.value = row.value(start) if has_initial == TRUE else SqlValue.null(kernel, call.type)
    with lists.elements() as (inner, this_element):
        inner.batch_call = None
        if has_initial != TRUE:
            with kernel.when(~is_begun.value), inner.branch():
                total.value, is_begun.value = inner.value(start), kernel.bool(True)
                this_element.exit()
        inner.known[variable(lists.first + 2, call.type)] = total.value
        total.value = inner.value(step)
    message = "list_reduce of an empty list needs a value to start from"
    kernel.fail_if(lists.valid & ~is_begun.value, InvalidInputError, message)
    return total.value.only_if(lists.valid)


class LambdaLoop:
    def __init__(self, row: Row, call: Call) -> None:
        if row.simd:
            raise ScalarOnly
        lists, first = call.args[:2]
        assert isinstance(first, Literal) and isinstance(first.value, int)
        self._bodies = call.args[2:]
        self._row, self._element, self.first = row, lists.type.element, first.value
        self._whole: Reading = with_child_columns(row, lists) or row.value(lists)
        self.valid = self._whole.valid

    @contextmanager
    def elements(self) -> Iterator[tuple[Row, Loop]]:
        """A row that knows the element and its position, and a way on to the next."""
        row, kernel = self._row, self._row.kernel
        position, is_unfinished = kernel.counter(0, 0, MAX_ROWS), False

        def abandon() -> None:
            nonlocal is_unfinished
            is_unfinished = True
            this_element.exit()

        for invariant in _invariants(row, self._bodies):
            row.read(invariant)
        own = range(self.first, self.first + VARIABLES)
        known = {e: value for e, value in row.known.items() if functions.free_variables(e).isdisjoint(own)}
        with kernel.own_scratch(), self._each() as element:
            position.value += 1
            known[variable(self.first, self._element)] = element
            known[variable(self.first + 1, BIGINT)] = SqlValue.of(BIGINT, position.value)
            with kernel.loop() as this_element:
                inner = replace(
                    row, known=known, expected=row.expected * _ELEMENTS, abandon=abandon, in_lambda=True
                )
                yield inner, this_element
                this_element.exit()
            kernel.free_scratch()
            kernel.spend(1)
        if is_unfinished:
            row.abandon()

    def _each(self) -> AbstractContextManager[Reading]:
        if isinstance(whole := self._whole, Reference):
            expect_elements(self._row, whole)
            return whole.elements(self._row.kernel)
        return each_element(whole)


def _invariants(row: Row, exprs: Sequence[Expr]) -> Iterator[Expr]:
    """What is the same for all of a row's elements, and may be computed even if it has none."""
    for expr in exprs:
        if isinstance(expr, Column):
            yield expr
        elif isinstance(expr, Call):
            if not functions.is_volatile(expr) and row.scope.never_raises(expr):
                yield expr
            else:
                yield from _invariants(row, expr.args)


class _Held:
    """A variable of any type. A text is copied twice, since the new one may be made of the old."""

    def __init__(self, kernel: Kernel, type: SqlType) -> None:
        self._type, self._valid = type, kernel.variable(kernel.bool(False))
        self._texts = [Packer(kernel) for _ in range(2 * (type.form is Form.TEXT))]
        if not isinstance(zero := SqlValue.null(kernel, type).data, Bytes):
            self._data = kernel.variable(
                zero, Int(kernel, "", *type.bounds) if isinstance(zero, Int) else zero
            )

    @property
    def value(self) -> SqlValue:
        return SqlValue(
            self._type, self._texts[-1].written if self._texts else self._data.value, self._valid.value
        )

    @value.setter
    def value(self, value: SqlValue) -> None:
        self._valid.value, data = value.valid, value.or_zero()
        if not isinstance(data, Bytes):
            self._data.value = data
        for packer in self._texts:
            assert isinstance(data, Bytes)
            packer.clear()
            packer.text(data)
            data = packer.written
