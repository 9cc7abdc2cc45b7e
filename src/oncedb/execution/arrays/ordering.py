"""The stable order of rows that fit in memory. Digits and a row's number make a word, which NumPy sorts.

Many rows are sorted by all threads, but only by the leading bits of their keys. The rows that tie are then
put in order a span at a time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from oncedb.columns.gathering import take, to_text
from oncedb.columns.sizes import picked
from oncedb.columns.vectors import (
    MAX_ROWS,
    Array,
    Coded,
    Compressed,
    Flat,
    Nested,
    Patched,
    Relation,
    Strings,
    Vector,
)
from oncedb.datatypes.types import INTEGER
from oncedb.execution.arrays.digits import FEW_ROWS, VectorKey, digits_of, is_ranked_by_entry, text_ranks
from oncedb.execution.arrays.pieces import SPAN_ROWS, in_spans
from oncedb.execution.runtime.recycling import RECYCLER
from oncedb.execution.runtime.run import Run
from oncedb.execution.runtime.workers import for_each

_MANY_ROWS = 2 * SPAN_ROWS
_MOST_WORDS = 16  # of a text, that all threads look at
_SORTED_AT_ONCE = 1 << 21  # words, between two chances to cancel


def order_of(run: Run, relation: Relation, keys: Sequence[VectorKey], wanted: int = MAX_ROWS) -> Array:
    """The numbers of the first `wanted` rows."""
    if relation.rows < _MANY_ROWS:
        return _by_all_bits(run, relation, keys)[:wanted]
    ranked = Relation(tuple(_ranked(run, relation.vectors[at]) for at, *_ in keys), relation.rows)
    return _by_leading_bits(run, ranked, in_turn(keys, 0), wanted)


def in_turn(keys: Sequence[VectorKey], first: int) -> list[VectorKey]:
    """For a relation that has the keys' vectors one after another, from position `first`."""
    return [(at, descending, nulls_first) for at, (_, descending, nulls_first) in enumerate(keys, first)]


def _by_all_bits(run: Run, relation: Relation, keys: Sequence[VectorKey]) -> Array:
    digits = [digit for at, *how in keys for digit in digits_of(relation.vectors[at], *how)]
    if relation.rows <= FEW_ROWS:
        return np.lexsort(digits[::-1])
    if _are_in_order([digit[:FEW_ROWS] for digit in digits]) and _are_in_order(digits):
        return np.arange(relation.rows, dtype=np.int32)
    row_bits = (relation.rows - 1).bit_length()
    order = None
    for word in _words(digits, 64 - row_bits):
        run.check()
        word = word if order is None else word[order]
        word <<= np.uint64(row_bits)
        word |= np.arange(relation.rows, dtype=np.uint64)
        word.sort()
        word &= np.uint64((1 << row_bits) - 1)
        order = word.view(np.int64) if order is None else order[word.view(np.int64)]
    return np.arange(relation.rows) if order is None else order


def _are_in_order(digits: Sequence[Array]) -> bool:
    falls: Array | bool = False
    for digit in reversed(digits):
        falls = (digit[1:] < digit[:-1]) | ((digit[1:] == digit[:-1]) & falls)
    return not np.any(falls)


def _words(digits: Sequence[Array], room: int) -> Iterator[Array]:
    """The digits, without their unused bits, cut into words of `room` bits; the least significant first."""
    word, used = None, 0
    for digit in reversed(digits):
        least = digit.min()
        bits = (int(digit.max()) - int(least)).bit_length()
        rest = np.subtract(digit, least, dtype=np.uint64, casting="unsafe") if bits else digit
        while bits:
            taken = min(bits, room - used)
            part = rest if taken == bits else rest & np.uint64((1 << taken) - 1)
            word = part if word is None else word | (part << np.uint64(used))
            bits, used = bits - taken, used + taken
            rest = rest >> np.uint64(taken) if bits else rest
            if used == room:
                yield word
                word, used = None, 0
    if word is not None:
        yield word


def _ranked(run: Run, vector: Vector) -> Vector:
    """Codes become the ranks of their entries, where those are the fewer."""
    if isinstance(vector.entries if isinstance(vector, Coded) else vector, Nested):
        vector = (
            replace(vector, entries=to_text(vector.entries))
            if is_ranked_by_entry(vector)
            else to_text(vector)
        )
    if not is_ranked_by_entry(vector):
        return vector
    entries = vector.entries
    if len(entries) < _MANY_ROWS:
        ranks = text_ranks(entries).astype(np.int32)
    elif vector.distinct:
        order = order_of(run, Relation((entries,), len(entries)), [(0, False, False)])
        (ranks := np.empty(len(entries), np.int32))[order] = np.arange(len(entries), dtype=np.int32)
    else:
        return vector
    data = RECYCLER.allocate(len(vector), np.int32)
    in_spans(run, len(vector), 8, lambda span: ranks.take(vector.codes[span], out=data[span], mode="clip"))
    return Flat(INTEGER, data, vector.valid)


def _by_leading_bits(run: Run, relation: Relation, keys: Sequence[VectorKey], wanted: int) -> Array:
    rows, row_bits = relation.rows, np.uint64((relation.rows - 1).bit_length())
    words, is_whole = _leading_bits(run, relation, keys, 64 - int(row_bits))

    def number(span: slice) -> None:
        words[span] <<= row_bits
        words[span] |= np.arange(span.start, span.stop, dtype=np.uint64)

    def split(span: slice) -> None:
        np.bitwise_and(words[span], (1 << row_bits) - 1, out=order[span], casting="unsafe")
        words[span] >>= row_bits

    in_spans(run, rows, 16, number)
    if wanted < rows // 2:
        words.partition(wanted)
        words = words[:wanted] if is_whole else words[words <= words[wanted] | (1 << row_bits) - 1]
    order = RECYCLER.allocate(len(words), np.int32)
    _sort(run, words)
    in_spans(run, len(words), 16, split)
    if not is_whole:
        _settle_ties(run, relation, keys, words, order, wanted)
    return order[:wanted]


def _leading_bits(run: Run, relation: Relation, keys: Sequence[VectorKey], room: int) -> tuple[Array, bool]:
    """Up to `room` bits for each row, without those that all rows share; and whether those are all."""
    words = RECYCLER.allocate(relation.rows, np.uint64)
    in_spans(run, len(words), 8, lambda span: words[span].fill(0))
    for at, descending, nulls_first in keys:
        vector = relation.vectors[at]
        count = 0 if isinstance(vector, Flat) else -(-_longest(run, vector) // 8)
        pieces = in_spans(run, len(vector), 64, lambda span: span)
        sources = {
            span.start: digits_of(take(vector, span), descending, nulls_first, min(count, _MOST_WORDS))
            for span in pieces
        }
        for position in range(_MOST_WORDS + 3):
            if count > _MOST_WORDS <= position:
                return words, False
            if (left := _append_digit(run, words, sources, room)) is None:
                break
            if (room := left) < 0:
                return words, False
    return words, True


def _append_digit(run: Run, words: Array, sources: dict[int, Iterator[Array]], room: int) -> int | None:
    """The room that is left, which is negative if the digit was cut short. None after the last digit."""
    digits: dict[int, Array] = {}

    def extremes(span: slice) -> tuple[int, ...]:
        if (digit := next(sources[span.start], None)) is None:
            return ()
        digits[span.start] = digit
        return int(digit.min()), int(digit.max())

    if not (found := [each for pair in in_spans(run, len(words), 64, extremes) for each in pair]):
        return None
    bits = (max(found) - min(found)).bit_length()

    def append(span: slice) -> None:
        rest = np.subtract(
            digits.pop(span.start), np.uint64(min(found) % 2**64), dtype=np.uint64, casting="unsafe"
        )
        rest >>= np.uint64(max(bits - room, 0))
        words[span] <<= np.uint64(min(bits, room))
        words[span] |= rest

    if min(bits, room):
        in_spans(run, len(words), 64, append)
    return room - bits


def _longest(run: Run, vector: Vector) -> int:
    """No text has more bytes."""
    text = vector.entries if isinstance(vector, Coded) else vector
    if isinstance(text, Patched):
        return max(_longest(run, text.base), _longest(run, text.values))
    assert isinstance(text, Strings)
    lengths = in_spans(
        run, len(text), 8, lambda span: int(np.diff(text.offsets[span.start : span.stop + 1]).max())
    )
    return max(lengths, default=0) * (8 if isinstance(text, Compressed) else 1)


def _sort(run: Run, words: Array) -> None:
    """The first steps of a quicksort leave a part for each thread."""
    if all(in_spans(run, len(words) - 1, 8, lambda span: (words[:-1][span] < words[1:][span]).all())):
        return
    parts = [words]
    while len(parts[0]) > (SPAN_ROWS if len(parts) < 2 * run.resources.threads - 2 else _SORTED_AT_ONCE):
        for_each(run, len(parts), lambda at: parts[at].partition(len(parts[at]) // 2))
        parts[:] = [half for part in parts for half in np.split(part, [len(part) // 2])]
    for_each(run, len(parts), lambda at: parts[at].sort())


def _settle_ties(
    run: Run, relation: Relation, keys: Sequence[VectorKey], words: Array, order: Array, wanted: int
) -> None:
    """`words` ascend, and say which rows of `order` tie. A span is short, or else all its rows tie."""
    marks = words[::SPAN_ROWS]
    cuts = np.unique([0, *words.searchsorted(marks), *words.searchsorted(marks, "right"), len(words)])
    spans = [slice(first, end) for first, end in pairwise(cuts.tolist()) if first < wanted]

    def settle(at: int) -> None:
        span = spans[at]
        rows, follows = order[span], words[span][1:] == words[span][:-1]
        if _MANY_ROWS <= len(rows) < relation.rows and follows.all():
            found = _by_leading_bits(run, picked(relation, rows), keys, wanted - span.start)
            rows[: len(found)] = rows[found]
        elif follows.any():
            places = np.flatnonzero(np.append(follows, False) | np.append(False, follows))
            rows[places] = (tied := rows[places])[_by_all_bits(run, picked(relation, tied), keys)]

    for_each(run, len(spans), settle)
