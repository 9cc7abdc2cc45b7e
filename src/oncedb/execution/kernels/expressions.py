"""The expression compiler: values for one row, or for a SIMD register of consecutive rows."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import field, replace

from oncedb import functions
from oncedb.codegen import Bool, Int, ScalarOnly, SqlValue, choose, merge, simd
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BOOLEAN, VARCHAR, Form
from oncedb.errors import InternalError
from oncedb.execution.kernels.batch_calls import CallSite
from oncedb.execution.kernels.comparisons import compare_codes, is_among, is_known_value
from oncedb.execution.kernels.constructors import as_bytes, is_constructed
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.lambdas import reduced
from oncedb.execution.kernels.members import from_child_columns
from oncedb.execution.kernels.prefilter import may_match
from oncedb.execution.kernels.readers import Lanes, Reader, Reading, Reference
from oncedb.execution.kernels.scope import Applied, Carried, Derived, Gathered, Scope, Streamed, is_batch_call
from oncedb.functions.nested import lambdas
from oncedb.plan.expressions import Call, Column, Expr, Literal, Parameter

_ALONE_COST = 100  # of a row that is a batch by itself, in rows of a full one
_EAGER_COST = 8  # an operand that is safe and this cheap is computed rather than branched around


def _never() -> None:
    raise InternalError("only a pass that prepares a batch call abandons rows")


@dataclass(eq=False)
class Row:
    kernel: Kernel
    scope: Scope
    carried: Callable[[Column], Int | Lanes]
    expected: float  # about how many rows will pass through this code
    simd: bool = False
    batch_call: Callable[[Row, Call], SqlValue] | None = None  # without one, each row is a batch by itself
    known: dict[Expr, Reading] = field(default_factory=dict)
    in_lambda: bool = False  # so this code may run any number of times for a row
    abandon: Callable[[], None] = _never  # goes on to the next row, or element, without a result

    def value(self, expr: Expr) -> SqlValue:
        reading = self.read(expr)
        return reading.fetch(self.kernel) if isinstance(reading, Reference) else reading

    def test(self, expr: Expr) -> Bool:
        return self.value(expr).is_true()

    def number(self, expr: Expr) -> tuple[Int, Bool]:
        """An ordinal value as an integer, and whether it is not NULL."""
        value = self.value(expr)
        return value.ordinal(), value.valid

    def read(self, expr: Expr) -> Reading:
        """Like `value`, but a stored string stays a reference."""
        if expr in self.known:
            return self.known[expr]
        if not isinstance(expr, Column | Call):
            return self.kernel.constant(expr)
        reading = self._shortcut(expr) or (
            self._column(expr) if isinstance(expr, Column) else self._call(expr)
        )
        if isinstance(expr, Column) or not functions.draws(expr):
            self.known[expr] = reading
        return reading

    def varying_arguments(self, call: Call) -> list[SqlValue]:
        return [self.value(arg) for arg in call.args if not isinstance(arg, Literal | Parameter)]

    def joined(self, column: Column, number: Int) -> Row:
        """This row, for use within a loop over its matches, with one more carried column."""
        return replace(
            self,
            carried=lambda wanted: number if wanted == column else self.carried(wanted),
            batch_call=None,
            known=dict(self.known),
        )

    @contextmanager
    def branch(self) -> Iterator[None]:
        """What is computed in the body is forgotten after it, where it may not have run."""
        outer, self.known = self.known, dict(self.known)
        yield
        self.known = outer

    def _shortcut(self, expr: Column | Call) -> Reading | None:
        if isinstance(expr, Call) and (compared := compare_codes(self, expr)):
            return compared
        if isinstance(expr, Call) and (member := from_child_columns(self, expr)):
            return member
        return self.scope.tabulate(self, expr) if self.scope.tabulate else None

    def _column(self, column: Column) -> Reading:
        kernel = self.kernel
        match self.scope.bindings[column]:
            case Derived(expr):
                return self.read(expr)
            case Applied(emit=emit):
                return emit(self)
            case Carried():
                number = self.carried(column)
                number = simd.ramp(number.first, simd.LANES) if isinstance(number, Lanes) else number
                return SqlValue(column.type, number.within(0, max(number.high, 0)), number >= 0)
            case Gathered(vector, row):
                return self.gather(Reader.of(kernel, vector, column.type), row)
            case Streamed(position, layout, row):
                return self.gather(
                    Reader.of_piece(kernel, (position,), column.type, kernel.assume(layout)), row
                )

    def gather(self, reader: Reader, row: Expr) -> Reading:
        row = self.scope.resolve(row)
        carried = isinstance(row, Column) and isinstance(self.scope.bindings[row], Carried)
        if carried and isinstance(row, Column) and isinstance(lanes := self.carried(row), Lanes):
            return reader.read(lanes)
        number, valid = self.number(row)
        return reader.read(self.kernel.select(valid, number, self.kernel.int(0))).only_if(valid)

    def _call(self, call: Call) -> SqlValue:
        match call.name:
            case "and" | "or":
                return self._connective(call.args, decisive=call.name == "or")
            case "case":
                return self._case(call.args)
            case "coalesce":
                return self._coalesce(call.args)
            case "in":
                return is_among(self, call)
            case _ if is_constructed(self, call):
                return as_bytes(self, call)
            case lambdas.REDUCE:
                return reduced(self, call)
            case "is_null" | "is_not_null":
                valid = self.read(call.args[0]).valid
                return SqlValue.boolean(~valid if call.name == "is_null" else valid)
        if self.simd and (is_batch_call(call) or any(e.type.form is Form.TEXT for e in (call, *call.args))):
            raise ScalarOnly
        return self._prefiltered(call) or self._function(call)

    def _prefiltered(self, call: Call) -> SqlValue | None:
        """A test of compressed text against a constant, which expands only the rows that may pass."""
        if call.name not in ("like", "=", "<>") or len(call.args) != 2 or call.args[0].type != VARCHAR:
            return None
        column, constant = call.args
        if not isinstance(column, Column) or not is_known_value(constant):
            return None
        if not isinstance(text := self.read(column), Reference) or not text.is_compressed(self.kernel):
            return None
        assert isinstance(constant, Literal | Parameter)
        kernel, done = self.kernel, self.kernel.junction()
        with kernel.when(~may_match(kernel, text, constant, wildcards=call.name == "like")):
            done.arrive(kernel.bool(call.name == "<>"), text.valid)
        with self.branch():
            return merge(done, self._function(call))

    def _function(self, call: Call) -> SqlValue:
        emit = functions.implementation(call).emit
        if emit:
            return emit(self.kernel, call, [self.value(arg) for arg in call.args])
        return self.batch_call(self, call) if self.batch_call else self._call_alone(call)

    def _call_alone(self, call: Call) -> SqlValue:
        """A batch of one row, for where there is no larger one: in the condition of an outer or semi join."""
        site = CallSite(self.kernel, call, self.expected * _ALONE_COST)
        position = site.enqueue(self.varying_arguments(call))
        site.flush()
        return site.result(position)

    def _is_eager(self, operands: Sequence[Expr]) -> bool:
        """In SIMD everything is: what could raise has a branch, and so no SIMD form."""
        scope = self.scope
        return self.simd or all(
            scope.cost(expr) <= _EAGER_COST and scope.never_raises(expr) for expr in operands
        )

    def _connective(self, operands: Sequence[Expr], *, decisive: bool) -> SqlValue:
        """AND, which one FALSE decides, or OR, which one TRUE does."""
        kernel = self.kernel
        done, decided, known = None, kernel.bool(False), kernel.bool(True)
        with self.branch():
            for position, operand in enumerate(operands):
                if position and not self._is_eager((operand,)):
                    done = done or kernel.junction()
                    with kernel.when(decided):
                        done.arrive(kernel.bool(decisive), kernel.bool(True))
                    decided = kernel.bool(False)
                value = self.value(operand)
                decided |= value.is_true() if decisive else value.is_false()
                known &= value.valid
        result = SqlValue(BOOLEAN, decided if decisive else ~decided, decided | known)
        return merge(done, result) if done else result

    def _case(self, args: Sequence[Expr]) -> SqlValue:
        arms = list(zip(args[:-1:2], args[1::2], strict=True))
        if self._is_eager(args[1:]) and (len(arms) <= 8 or self.simd):
            values = [(self.test(condition), self.value(result)) for condition, result in arms]
            return functools.reduce(
                lambda rest, arm: choose(arm[0], arm[1], rest), reversed(values), self.value(args[-1])
            )
        done = self.kernel.junction()
        with self.branch():
            for condition, result in arms:
                with self.kernel.when(self.test(condition)), self.branch():
                    value = self.value(result)
                    done.arrive(value.data, value.valid)
            return merge(done, self.value(args[-1]))

    def _coalesce(self, args: Sequence[Expr]) -> SqlValue:
        if self._is_eager(args[1:]):
            values = [self.value(arg) for arg in args]
            result = functools.reduce(lambda rest, value: choose(value.valid, value, rest), reversed(values))
            return replace(result, valid=functools.reduce(operator.or_, (value.valid for value in values)))
        done = self.kernel.junction()
        with self.branch():
            for arg in args[:-1]:
                value = self.value(arg)
                with self.kernel.when(value.valid):
                    done.arrive(value.data, self.kernel.bool(True))
            return merge(done, self.value(args[-1]))
