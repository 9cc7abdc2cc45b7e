"""What a range function is given: one series' samples in a window, or just a summary of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from oncedb.codegen import Bool, Buffer, Code, Float, Int, Pointer, Variable
from oncedb.data_classes import dataclass
from oncedb.functions.promql.folds import FOLDS, Fold, State


@dataclass(frozen=True)
class Sample:
    time: Int  # microseconds
    value: Float


class Summary(Protocol):
    """Of at least one sample."""

    @property
    def size(self) -> Int: ...

    @property
    def earliest(self) -> Sample: ...

    @property
    def latest(self) -> Sample: ...

    def fold(self, name: str) -> State: ...


@dataclass(frozen=True)
class Window:
    """The times `(opens, closes]`."""

    code: Code
    opens: Int
    closes: Int
    skip_if: Callable[[Bool], None]  # gives no result for this window


class Slide(Protocol):
    """What lasts from one window of a series to the next. Neither end of the window ever moves back."""

    def position(self) -> Variable[Int]:
        """It is 0 at the series' first window."""

    def room(self, doubles: int) -> Pointer:
        """So many for each sample of the series."""


@dataclass(frozen=True)
class Samples:
    """Those at positions `first` up to `end` of a series; there is at least one."""

    code: Code
    times: Buffer
    values: Pointer
    first: Int
    end: Int
    slide: Slide | None = None  # if windows overlap

    @property
    def size(self) -> Int:
        return self.end - self.first

    @property
    def earliest(self) -> Sample:
        return self.at(self.first)

    @property
    def latest(self) -> Sample:
        return self.at(self.end - 1)

    def at(self, position: Int) -> Sample:
        return Sample(self.times[position], self.value(position))

    def value(self, position: Int) -> Float:
        return (self.values + position * 8).load_float(8)

    @contextmanager
    def each(self) -> Iterator[Float]:
        with self.code.count(self.first, self.end) as position:
            yield self.value(position)

    def fold(self, name: str) -> State:
        fold = FOLDS[name]
        state, end = Folding(self.code, fold), self.end - int(fold.of_pairs)
        if self.slide:
            return self._slid(fold, state, end, self.slide)
        with self.code.count(self.first, end) as position:
            state.append(self._term(fold, position))
        return state.value

    def _term(self, fold: Fold, position: Int) -> State:
        return fold.term(*(self.value(position + ahead) for ahead in range(1 + fold.of_pairs)))

    def _slid(self, fold: Fold, older: Folding, end: Int, slide: Slide) -> State:
        """Two stacks, so that a term is merged twice however many windows it is in.

        `newer` folds the terms from `middle` up to `reached`. Each position before `middle` has the fold from
        there up to `middle` in `suffixes`, which are made anew once the window's start has passed them all.
        """
        code, first, width = self.code, self.first, len(fold.empty)
        middle, reached, suffixes = slide.position(), slide.position(), slide.room(width)
        with code.once():
            newer = Folding(code, fold)
        with code.when((first > middle.value) | reached.value.equals(0)):
            with code.count(first, reached.value) as turn:
                position = reached.value - 1 - (turn - first)
                older.value = fold.merge(self._term(fold, position), older.value)
                store_state(suffixes + position * (8 * width), older.value)
            middle.value = reached.value = reached.value.greatest(first)
            newer.clear()
        with code.count(reached.value, end) as position:
            newer.append(self._term(fold, position))
        reached.value = end
        older.value = newer.value
        with code.when(first < middle.value):
            older.value = fold.merge(load_state(suffixes + first * (8 * width), width), newer.value)
        return older.value


class Folding:
    """A fold's state as a variable."""

    def __init__(self, code: Code, fold: Fold) -> None:
        self._fold, self._empty = fold, [code.float(number) for number in fold.empty]
        self._parts = [code.variable(number) for number in self._empty]

    @property
    def value(self) -> State:
        return [part.value for part in self._parts]

    @value.setter
    def value(self, state: State) -> None:
        for part, number in zip(self._parts, state, strict=True):
            part.value = number

    def append(self, later: State) -> None:
        self.value = self._fold.merge(self.value, later)

    def clear(self) -> None:
        self.value = self._empty


def load_state(address: Pointer, width: int) -> Sequence[Float]:
    return [(address + 8 * part).load_float(8) for part in range(width)]


def store_state(address: Pointer, state: State) -> None:
    for part, number in enumerate(state):
        (address + 8 * part).store(number)
