"""Folds a grid's rows into their groups' at each step, as windows fold a series' samples."""

from __future__ import annotations

from functools import cache

import numpy as np

from oncedb.codegen import Buffer, Code, Int, Pointer
from oncedb.codegen.procedures import Procedure
from oncedb.columns.vectors import Array
from oncedb.functions.promql.folds import FOLDS
from oncedb.functions.promql.windows import load_state, store_state
from oncedb.metrics.resampling.steps import Steps


def folded(name: str, steps: Steps, groups: Array, count: int) -> tuple[Array, Array]:
    """For each of `count` groups and each step: the fold's state, and how many values are in it."""
    rows, columns = steps.values.shape
    states = np.full((count, columns, len(FOLDS[name].empty)), FOLDS[name].empty)
    sizes = np.zeros((count, columns))
    _procedure(name)(*map(np.ascontiguousarray, (*steps, groups)), rows, columns, states, sizes)
    return states, sizes


@cache
def _procedure(name: str) -> Procedure:
    fold, width = FOLDS[name], len(FOLDS[name].empty)

    @Procedure
    def add(
        code: Code,
        values: Pointer,
        present: Pointer,
        groups: Pointer,
        rows: Int,
        columns: Int,
        states: Pointer,
        sizes: Pointer,
    ) -> Int:
        rows, columns = rows.within(0, 2**31), columns.within(0, 2**31)
        with code.count(0, rows) as row, code.count(0, columns) as column:
            cell, own = row * columns + column, Buffer(groups, 8, 0, 2**31)[row] * columns + column
            with code.when(Buffer(present, 1)[cell] > 0):
                state, size = states.plus(own, 8 * width), sizes.plus(own, 8)
                store_state(
                    state, fold.merge(load_state(state, width), fold.term(values.plus(cell, 8).load_float(8)))
                )
                size.store(size.load_float(8) + 1.0)
        return code.int(0)

    return add
