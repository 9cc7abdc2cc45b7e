"""Literals that a plan is not tied to, and a record of all that planning learned of them.

A statement is planned with the values in its text. Each is a `Traced` literal, which passes for any other.
Reading its `value` pins it: the plan then holds for that value alone. So code that just reads values
is right, and only makes the plan less general. Code that knows goes through `derived`, `checked` and `peek`.
Replaying the trace over other literals tells whether the plan holds for them, and gives its arguments.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from oncedb.datatypes.types import Datum, SqlType
from oncedb.errors import DataError, InternalError, InvalidInputError, ProgrammingError, UnsupportedError
from oncedb.plan.expressions import CastLiteral, Expr, Literal, identity_of, map_args

T = TypeVar("T")

# The places of a trace's first inputs: the statement's time, and the function that evaluates constants.
NOW, EVALUATE = 0, 1
FIRST_SPELLING = 2

_ANY_VALUE = object()
_FAILURES = DataError, InvalidInputError, ProgrammingError, UnsupportedError


class _Step(NamedTuple):
    function: Callable[..., object]
    operands: tuple[int, ...]  # places of inputs and of earlier steps
    settings: tuple[Hashable, ...]  # further arguments, the same in each replay


class Trace:
    def __init__(self, inputs: Sequence[object]) -> None:
        self.values: list[Any] = list(inputs)  # the inputs, and then the result of each step
        self.is_open = True
        self.unlike_others: set[int] = set()  # places that count as unequal to any other
        self._places: dict[_Step, int] = {}
        self._steps: list[tuple[_Step, object]] = []  # each with the result that it must have
        self._pinned: dict[int, object] = {}
        self._outputs: dict[int, int] = {}
        self._used: set[int] = set()

    def step(
        self,
        function: Callable[..., object],
        operands: Sequence[int],
        *settings: Hashable,
        exact: bool = False,
    ) -> int:
        """The place of `function(*operands, *settings)`. A replay must agree on whether that is None.

        If `exact`, it must have the very same result.
        """
        step = _Step(function, tuple(operands), settings)
        if (place := self._places.get(step)) is None:
            value = function(*[self.values[each] for each in operands], *settings)
            place = self._places[step] = len(self.values)
            self.values.append(value)
            self._steps.append((step, value if exact or value is None else _ANY_VALUE))
            self._used.update(operands)
            if not self.unlike_others.isdisjoint(operands):
                self.unlike_others.add(place)
        return place

    def literal(self, place: int, type: SqlType, *, is_cast: bool = False) -> Literal | None:
        return None if self.values[place] is None else Traced(self, place, type, is_cast)

    def pin(self, place: int) -> None:
        if place not in self._pinned:
            if not self.is_open:
                raise InternalError("a literal was read after its plan was made")
            self._pinned[place] = identity_of(self.values[place])

    def is_pinned(self, place: int) -> bool:
        return place in self._pinned

    @property
    def has_steps(self) -> bool:
        return bool(self._steps)

    @property
    def reads_clock(self) -> bool:
        return NOW in self._used

    def output(self, place: int) -> int:
        """Its position among the values that a replay gives."""
        return self._outputs.setdefault(place, len(self._outputs))

    def close(self) -> list[Datum]:
        """The outputs for the inputs that it began with. A spelling that nothing has used is pinned."""
        for place in range(FIRST_SPELLING, len(self.values) - len(self._steps)):
            if place not in self._used:
                self.pin(place)
        outputs = [self.values[place] for place in self._outputs]
        self.is_open, self.values, self._places = False, [], {}
        return outputs

    def replay(self, inputs: Sequence[object]) -> list[Datum] | None:
        """The outputs for other inputs. None if the plan does not hold for them."""
        values: list[Any] = list(inputs)
        pinned = self._pinned
        for place, value in pinned.items():
            if place < len(values) and values[place] != value:
                return None
        try:
            for (function, operands, settings), wanted in self._steps:
                value = function(*[values[each] for each in operands], *settings)
                if value is None if wanted is _ANY_VALUE else value != wanted:
                    return None
                if len(values) in pinned and identity_of(value) != pinned[len(values)]:
                    return None
                values.append(value)
        except _FAILURES:  # planning the text afresh meets the error again, and knows where it is
            return None
        return [values[place] for place in self._outputs]


class Traced(CastLiteral):
    """A literal that is never NULL, and that may have another value in a later run.

    Two are equal if their values are now, and the plan then holds only while they are. Nothing records
    that two are unequal. So where that decides a meaning, as for volatile keys and grouping sets, the binder
    does not leave them free to vary.
    """

    trace: Trace
    place: int
    sample: Datum

    def __init__(self, trace: Trace, place: int, type: SqlType, is_cast: bool) -> None:
        sample = trace.values[place]
        identity = type, (trace, place) if place in trace.unlike_others else identity_of(sample)
        vars(self).update(trace=trace, place=place, type=type, is_cast=is_cast, sample=sample)
        vars(self).update(is_null=False, _identity=identity)

    @property
    def value(self) -> Datum:
        self.trace.pin(self.place)
        return self.sample

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Literal) or self._identity != other._identity:
            return False
        if isinstance(other, Traced) and other.trace is self.trace:
            if self.place != other.place and self.trace.is_open:
                self.trace.step(_are_equal, sorted((self.place, other.place)), exact=True)
            return True
        sides = [each for each in (self, other) if isinstance(each, Traced)]
        if not all(each.trace.is_open for each in sides):  # some cache has kept one of another statement
            return False
        for each in sides:
            each.trace.pin(each.place)
        return True

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"Traced({self.place}, {self.type})"


def _are_equal(one: Datum, other: Datum) -> bool:
    return identity_of(one) == identity_of(other)


def _constant(identity: object, value: Datum) -> Datum:
    return value


def peek(literal: Literal) -> Datum:
    """Its value now, for an estimate. No answer may depend on it."""
    return literal.sample if isinstance(literal, Traced) else literal.value


def traced_among(literals: Sequence[Literal]) -> tuple[Trace, list[int]] | None:
    """If any of them is traced: the trace, and the place of each."""
    trace = next((each.trace for each in literals if isinstance(each, Traced)), None)
    if trace is None:
        return None
    return trace, [
        each.place if isinstance(each, Traced) else trace.step(_constant, (), each._identity, each.value)
        for each in literals
    ]


def derived(
    function: Callable[..., Datum],
    literal: Literal,
    *settings: Hashable,
    type: SqlType,
    is_cast: bool = False,
) -> Literal | None:
    """The literal of `function(value, *settings)`, or None if that is None."""
    if isinstance(literal, Traced):
        trace = literal.trace
        return trace.literal(trace.step(function, [literal.place], *settings), type, is_cast=is_cast)
    value = function(literal.value, *settings)
    return None if value is None else (CastLiteral if is_cast else Literal)(value, type)


def checked(function: Callable[..., T], literals: Sequence[Literal], *settings: Hashable) -> T:
    """`function(*values, *settings)`. The plan holds for all values that give the same result."""
    if (found := traced_among(literals)) is None:
        return function(*[each.value for each in literals], *settings)
    trace, places = found
    result: T = trace.values[trace.step(function, places, *settings, exact=True)]
    return result


def picked(pick: Callable[..., Any], literals: Sequence[Literal], type: SqlType) -> Literal:
    """The literal of `pick(*values)`, such as the least of several."""
    if (found := traced_among(literals)) is None:
        return Literal(pick(*[each.value for each in literals]), type)
    return Traced(found[0], found[0].step(pick, found[1]), type, is_cast=False)


def as_cast(literal: Literal) -> Literal:
    """The same value, which now keeps its type beside another."""
    if isinstance(literal, Traced):
        return Traced(literal.trace, literal.place, literal.type, is_cast=True)
    return CastLiteral(literal.value, literal.type)


def pinned(expr: Expr) -> Expr:
    """With each traced literal as a plain one, whose value the plan then depends on."""
    return Literal(expr.value, expr.type) if isinstance(expr, Traced) else map_args(expr, pinned)
