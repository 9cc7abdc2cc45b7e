"""How far each sequence has got in this process. That may be ahead of its database, as after a rollback."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from oncedb.columns.datum import from_datums
from oncedb.columns.vectors import Flat, Vector, padded
from oncedb.datatypes.definitions import NumberSequence
from oncedb.datatypes.types import BIGINT
from oncedb.errors import InternalError, InvalidInputError, OutOfRangeError
from oncedb.forking import new_lock
from oncedb.functions import PythonFunction
from oncedb.functions.registry import Values
from oncedb.plan.expressions import Expr, walk
from oncedb.storage import Database


class _Numbers(PythonFunction):
    """A volatile function without arguments, which gives many rows' values at once."""

    def __init__(self, name: str, numbers: Callable[[int], Vector]) -> None:
        super().__init__(name, numbers, [], BIGINT, volatile=True)
        self._numbers = numbers

    def compute(self, args: Sequence[Values], rows: int) -> Vector:
        return self._numbers(rows)


class Counter:
    """Only the `holder` of its database's writer's lock may draw, so no two writers draw the same number."""

    def __init__(self, database: Database, sequence: NumberSequence) -> None:
        self.database, self.sequence = weakref.ref(database), sequence
        self.drawn = 0
        self.holder: object = None
        self._lock = new_lock()
        self.nextval, self.currval = _Numbers("nextval", self._next), _Numbers("currval", self._current)

    def catch_up(self, sequence: NumberSequence) -> None:
        """With what another process has drawn."""
        with self._lock:
            self.drawn = max(self.drawn, sequence.drawn)

    def is_drawn_by(self, exprs: Iterable[Expr]) -> bool:
        call = self.nextval.call([])
        return any(part == call for expr in exprs for part in walk(expr))

    def _next(self, rows: int) -> Vector:
        sequence = self.sequence
        if self.holder is None:
            raise InternalError(f'sequence "{sequence.name}" was drawn from outside a transaction')
        with self._lock:
            start = self.drawn
            if (last := sequence.number(start + rows - 1)) is None:
                end = (
                    f"MAXVALUE ({sequence.greatest})" if sequence.step > 0 else f"MINVALUE ({sequence.least})"
                )
                raise OutOfRangeError(f'sequence "{sequence.name}" has reached its {end}')
            self.drawn += rows
        first = last - (rows - 1) * sequence.step
        if not rows or first != sequence.number(start):  # it goes round
            return from_datums(list(map(sequence.number, range(start, start + rows))), BIGINT)
        return Flat(BIGINT, padded(first + sequence.step * np.arange(rows, dtype=np.int64), np.int64))

    def _current(self, rows: int) -> Vector:
        if not self.drawn:
            raise InvalidInputError(
                f'sequence "{self.sequence.name}" has no current value: call nextval first'
            )
        return from_datums([self.sequence.number(self.drawn - 1)] * rows, BIGINT)


_counters = weakref.WeakKeyDictionary[Database, dict[str, Counter]]()


def counter_of(database: Database, sequence: NumberSequence) -> Counter:
    known = _counters.setdefault(database, {})
    counter = known.get(sequence.id) or known.setdefault(sequence.id, Counter(database, sequence))
    counter.catch_up(sequence)
    return counter
