"""Ruling out rows of compressed text without expanding them, for LIKE or `=` with a constant.

A string can match only if it has the constant's plain pieces, in order. An automaton looks for the ends of
those, and takes a whole symbol in one step. It may accept too much: those rows are then tested as usual.
"""

from __future__ import annotations

import re
from functools import lru_cache

import numpy as np

from oncedb.codegen import Bool
from oncedb.execution.kernel import Kernel, constant_getter, utf8
from oncedb.execution.readers import Reader, Reference, symbols_of
from oncedb.execution.run import Late, Run
from oncedb.plan.expressions import Literal, Parameter
from oncedb.plan.symbols import ESCAPE, LONGEST, Symbols
from oncedb.plan.vectors import Array

# A code's word has the next state for each state, and a state is the position of its bits: a step is a shift.
_STATE_BITS = 6
_SOUGHT = 64 // _STATE_BITS - 1  # bytes; a state is how many are found, and the last one accepts
_MOST_PIECES = 3
_MOST_STEPS = 32


def may_match(kernel: Kernel, text: Reference, constant: Literal | Parameter, *, wildcards: bool) -> Bool:
    """False only if it does not. The codes go a fixed number at a time, some of the next row's among them."""
    datum = constant_getter(constant)

    def automaton(run: Run) -> Array:
        pieces = re.split(b"[%_]", utf8(datum(run))) if wildcards else [utf8(datum(run))]
        return _automaton(symbols_of(text.entries(run)), _sought(pieces))

    def steps_for_most_rows(run: Run) -> int:
        vector = text.entries(run)
        average = int(vector.offsets[-1] - vector.offsets[0]) // max(len(vector), 1)
        return min((average * 3 // 16 + 1) * 8, _MOST_STEPS)

    words, steps = kernel.pointer(Late(automaton)), kernel.assume(steps_for_most_rows)
    codes = Reader.of(kernel, text.entries, text.type).stored_text(text.safe_position())
    state = kernel.variable((words + 256 * 8).load_word())
    with kernel.count(0, codes.length, steps) as first:
        current, some = state.value, codes.slice(first)
        for step in range(steps):
            current = (words + some[step] * 8).load_word() >> (current & 63)
        state.value = current
    return (state.value & 63).equals(_SOUGHT * _STATE_BITS)


def _sought(pieces: list[bytes]) -> tuple[bytes, ...]:
    """The ends of the first few, `_SOUGHT` bytes in all at most. Keys tend to differ at their ends."""
    pieces = list(filter(None, pieces))[:_MOST_PIECES]
    while sum(map(len, pieces)) > _SOUGHT:
        longest = max(range(len(pieces)), key=lambda at: len(pieces[at]))
        pieces[longest] = pieces[longest][1:][-_SOUGHT:]
    return tuple(pieces)


@lru_cache(maxsize=64)
def _automaton(symbols: Symbols, pieces: tuple[bytes, ...]) -> Array:
    """A word for each code, and then the first state. An escape accepts."""
    by_byte = np.full((_SOUGHT + 1, 256), _SOUGHT)
    start = first = _SOUGHT - sum(map(len, pieces))
    for piece in pieces:  # as Knuth, Morris and Pratt search for it
        by_byte[first], fallback = first, first
        for state, byte in enumerate(piece, first):
            by_byte[state] = by_byte[fallback]
            fallback, by_byte[state, byte] = by_byte[fallback, byte], state + 1
        first += len(piece)
    states = np.arange(_SOUGHT + 1)[:, None].repeat(256, axis=1)
    for at, column in enumerate(symbols.table[: 256 * LONGEST].reshape(-1, LONGEST).T):
        states = np.where(at < symbols.lengths, by_byte[states, column], states)
    states[:, ESCAPE] = _SOUGHT
    words = (states * _STATE_BITS << np.arange(_SOUGHT + 1)[:, None] * _STATE_BITS).sum(axis=0)
    return np.append(words, start * _STATE_BITS)
