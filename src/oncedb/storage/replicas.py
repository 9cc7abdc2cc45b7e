"""Arrays that are a stored one, or a constant, with some rows changed: a patched column, or live flags.

Each state of a table needs its own, since an earlier one may still be read. So that this costs only the
change, an array's memory comes back when its last reader lets go, and is brought up to a later state.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from oncedb.columns.mapping import private_memory
from oncedb.columns.vectors import PADDING, Array, address
from oncedb.storage.media.medium import File

_MOST_SPARES = 2


class Recipe(NamedTuple):
    source: Hashable  # the same in two states only if the later has just had rows and changes added
    dtype: np.dtype[Any]
    rows: int
    base: Array | int
    changes: int
    apply: Callable[[Array, int], None]  # makes the changes from that one on
    file: File | None = None  # that begins with the bytes of `base`


class _Spare(NamedTuple):
    source: Hashable
    rows: int
    changes: int
    memory: Array


class _Loan:
    """Every array over lent memory keeps this alive."""

    def __init__(self, memory: Array) -> None:
        data = address(memory), True
        self.__array_interface__ = {"version": 3, "shape": memory.shape, "typestr": "|u1", "data": data}


class Replicas:
    """For the successive states of one array."""

    def __init__(self) -> None:
        self._spares: list[_Spare] = []  # no lock: a finalizer may add one at any moment

    def make(self, recipe: Recipe) -> Array:
        """Padded and read-only."""
        source, size = (recipe.source, recipe.dtype), recipe.rows * recipe.dtype.itemsize
        spare = self._take(source, recipe, size) or _new_spare(source, recipe, size)
        array = spare.memory[:size].view(recipe.dtype)
        if not isinstance(recipe.base, int):
            array[spare.rows :] = recipe.base[spare.rows :]
        elif recipe.base:
            array[spare.rows :] = recipe.base
        recipe.apply(array, spare.changes)
        loan, returned = _Loan(spare.memory), _Spare(source, recipe.rows, recipe.changes, spare.memory)
        weakref.finalize(loan, _give_back, weakref.ref(self), returned).atexit = False
        return np.asarray(loan)[:size].view(recipe.dtype)

    def _take(self, source: Hashable, recipe: Recipe, size: int) -> _Spare | None:
        with suppress(IndexError):
            while True:
                spare = self._spares.pop()
                is_earlier = spare.rows <= recipe.rows and spare.changes <= recipe.changes
                if spare.source == source and is_earlier and size + PADDING <= len(spare.memory):
                    return spare
        return None


def _new_spare(source: Hashable, recipe: Recipe, size: int) -> _Spare:
    memory = private_memory(size + size // 8 + 4 * PADDING)
    laid = recipe.file.lay_under(memory, size) if recipe.file else 0
    return _Spare(source, laid // recipe.dtype.itemsize, 0, memory)


def _give_back(owner: weakref.ref[Replicas], spare: _Spare) -> None:
    if replicas := owner():
        replicas._spares.append(spare)
        del replicas._spares[:-_MOST_SPARES]
