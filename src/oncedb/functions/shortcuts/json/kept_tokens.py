"""Keeps the tokens of a batch's documents, so that several calls on one value make one pass over it."""

from __future__ import annotations

from collections.abc import Callable

from oncedb.codegen import Buffer, Bytes, Int, Pointer
from oncedb.functions.shortcuts.attempts import Attempt

_ROWS, _ROOM = 2048, 1 << 21  # more than a batch has; bytes, past which the rest of a batch is not kept
# Entries lie one after another, at places that only grow. Those before `_FIRST` are gone. The words from
# `_PLACES` on have the place of each row's entry: its length, a copy of its text, and its tokens.
_FIRST, _END, _CALLER, _IS_SHARED, _PLACES = range(5)
_STATE_BYTES = 8 * (_PLACES + _ROWS)


def _tokens_after(copy: Bytes) -> Pointer:
    return copy.start + (copy.length + 7 & ~7)


def table_of(attempt: Attempt, text: Bytes, most_bytes: int, read: Callable[[Pointer], Int]) -> Pointer:
    """The text's tokens. If they are not at hand, `read` writes them and says how many bytes they take.

    Each call of a kernel goes through the whole batch in its turn. Nothing is kept until a second has come.
    """
    code, done, own = attempt.code, attempt.code.junction(), attempt.workspace(most_bytes)
    room = attempt.shared_workspace(table_of, _STATE_BYTES + _ROOM + most_bytes + 128)
    state, entries, row = Buffer(room, 8, 0, 2**62), room + _STATE_BYTES, _PLACES + (attempt.row & _ROWS - 1)
    caller = own.word().to_int(0, 2**62)
    with code.when(starts_turn := ~state[_CALLER].equals(caller), rare=True):
        state[_IS_SHARED] = (state[_CALLER] > 0).to_int()
        state[_CALLER] = caller
    with code.when(is_shared := state[_IS_SHARED] > 0):
        with code.when(state[row] >= state[_FIRST]):
            entry = entries + (state[row] - state[_FIRST])
            copy = Bytes(entry + 8, entry.load_int(8, 0, _ROOM))
            with code.when((text.length > 0) & copy.equals(text)):
                done.arrive(_tokens_after(copy))
        with code.when(starts_turn):
            state[_FIRST] = state[_END]
    used = state[_END] - state[_FIRST]
    keeps, copy = is_shared & (used + text.length < _ROOM), Bytes(entries + (used + 8), text.length)
    table = code.select(keeps, _tokens_after(copy), own)
    with code.when(keeps):
        text.copy_to(copy.start)
    size = read(table)
    with code.when(keeps):
        (entries + used).store_int(8, text.length)
        state[row] = state[_END]
        state[_END] += 8 + (text.length + 7 & ~7) + size
    return done.finish(table)
