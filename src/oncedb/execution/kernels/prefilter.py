"""Ruling out rows of compressed text without expanding them, for LIKE or `=` with a constant.

A string can match only if it has the constant's plain pieces, in order. An automaton looks for the ends of
those, and takes a whole symbol in one step. It may accept too much: those rows are then tested as usual.
"""

from __future__ import annotations

import re
from functools import lru_cache

import numpy as np

from oncedb.codegen import Bool
from oncedb.columns.symbols import ESCAPE, LONGEST, Symbols
from oncedb.columns.vectors import Array, Strings, unpatched
from oncedb.datatypes.types import Datum
from oncedb.execution.kernels.kernel import Kernel, utf8
from oncedb.execution.kernels.readers import Reference, symbols_of
from oncedb.execution.runtime.run import value_of
from oncedb.physical.values import Fact
from oncedb.plan.expressions import Literal, Parameter

# A code's word has the next state for each state, and a state is the position of its bits: a step is a shift.
_STATE_BITS = 6
_SOUGHT = 64 // _STATE_BITS - 1  # bytes; a state is how many are found, and the last one accepts
_MOST_PIECES = 3
_MOST_STEPS = 32


def may_match(kernel: Kernel, text: Reference, constant: Literal | Parameter, *, wildcards: bool) -> Bool:
    """False only if it does not. The codes go a fixed number at a time, some of the next row's among them."""
    reader, position, base = text.reader(kernel), text.safe_position(), text.entries.map(unpatched)
    automaton = Fact(automaton_for, base, value_of(constant), wildcards=wildcards)
    words, steps = kernel.pointer(automaton), kernel.assume(base.map(steps_for_most_rows))
    codes = reader.base.stored_text(position)
    state = kernel.variable((words + 256 * 8).load_word())
    with kernel.count(0, codes.length, steps) as first:
        current, some = state.value, codes.slice(first)
        for step in range(steps):
            current = (words + some[step] * 8).load_word() >> (current & 63)
        state.value = current
    return (state.value & 63).equals(_SOUGHT * _STATE_BITS) | (reader.newer(position) > 0)


def automaton_for(text: Strings, constant: Datum, wildcards: bool) -> Array:
    pieces = re.split(b"[%_]", utf8(constant)) if wildcards else [utf8(constant)]
    return _automaton(symbols_of(text), _sought(pieces))


def steps_for_most_rows(text: Strings) -> int:
    average = int(text.offsets[-1] - text.offsets[0]) // max(len(text), 1)
    return min((average * 3 // 16 + 1) * 8, _MOST_STEPS)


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
