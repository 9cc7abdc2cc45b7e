"""What range functions need of a run of samples, in forms that merge: that of two runs comes of each one's.

Nothing is ever subtracted from a fold, so an infinity, a NaN or a huge value ends with its window.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from oncedb.codegen import Float
from oncedb.data_classes import dataclass

SHRINK = 2.0**-64  # scales values so that their sum cannot overflow

State = Sequence[Float]


@dataclass(frozen=True)
class Fold:
    empty: tuple[float, ...]
    term: Callable[..., State]  # of one value or, if `of_pairs`, of a value and the one after it
    merge: Callable[[State, State], State]  # the earlier, then the later
    of_pairs: bool = False


def compensated(a: State, b: State) -> State:
    """A sum is a total and what rounding has lost of it. A term may leave out the latter."""
    total = a[0] + b[0]
    taken = total - a[0]
    lost = (a[0] - (total - taken)) + (b[0] - taken)
    for state in (a, b):
        lost = lost + state[1] if len(state) > 1 else lost
    return total, lost


def sum_of(state: State) -> Float:
    total, lost = state
    return total.code.select(lost.is_nan(), total, total + lost)


def _added(a: State, b: State) -> State:
    return (a[0] + b[0],)


def _least(a: State, b: State) -> State:
    return (a[0].code.select((b[0] < a[0]) | a[0].is_nan(), b[0], a[0]),)


def _greatest(a: State, b: State) -> State:
    return (a[0].code.select((b[0] > a[0]) | a[0].is_nan(), b[0], a[0]),)


def _lost_in_reset(before: Float, after: Float) -> State:
    return (before.code.select(after < before, before, before.code.float(0.0)),)


def _change(before: Float, after: Float) -> State:
    return ((~(before.equals(after) | (before.is_nan() & after.is_nan()))).to_int().to_float(),)


FOLDS = {
    "sum": Fold((0.0, 0.0), lambda value: (value,), compensated),
    "shrunk sum": Fold((0.0, 0.0), lambda value: (value * SHRINK,), compensated),
    "min": Fold((math.nan,), lambda value: (value,), _least),
    "max": Fold((math.nan,), lambda value: (value,), _greatest),
    "correction": Fold((0.0,), _lost_in_reset, _added, of_pairs=True),
    "changes": Fold((0.0,), _change, _added, of_pairs=True),
    "resets": Fold((0.0,), lambda a, b: ((b < a).to_int().to_float(),), _added, of_pairs=True),
}
ENDS = "ends"  # a pane keeps its first and last samples; any fold of pairs needs that
