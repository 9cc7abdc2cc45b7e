"""How alike two texts of ASCII are, where a word has a bit for each character of one of them."""

from __future__ import annotations

from collections.abc import Callable

from oncedb.codegen import Bytes, Float, Int, Word
from oncedb.functions.shortcuts.attempts import Attempt, shortcut

_BITS = 64
_WINKLER_PREFIX, _WINKLER_THRESHOLD, _WINKLER_WEIGHT = 4, 0.7, 0.1


def _require_ascii(attempt: Attempt, *texts: Bytes) -> None:
    for text in texts:
        attempt.require_ascii(text)


def _places_in(attempt: Attempt, text: Bytes) -> Callable[[Int], Word]:
    """For a character, a bit for each place at which a short text has it."""
    attempt.require(text.length <= _BITS)
    lanes = text.gulp(0, _BITS)
    within = attempt.code.low_bits(text.length)
    return lambda character: lanes.equals(character.within(0, 127)).mask() & within


@shortcut("levenshtein")
def _levenshtein(attempt: Attempt, a: Bytes, b: Bytes) -> Int:
    """By Myers, "A fast bit-vector algorithm for approximate string matching" (1999)."""
    code = attempt.code
    _require_ascii(attempt, a, b)
    short, long = code.select(a.length <= b.length, a, b), code.select(a.length <= b.length, b, a)
    rises, falls = code.variable(code.word(-1)), code.variable(code.word(0))  # down the current column
    places = _places_in(attempt, short)
    with code.count(0, long.length) as at:
        same, up, down = places(long[at]), rises.value, falls.value
        diagonal = ((same & up) + up ^ up) | same | down
        across_up, across_down = (down | ~(diagonal | up)) << 1 | 1, (diagonal & up) << 1
        rises.value, falls.value = across_down | ~(diagonal | across_up), across_up & diagonal
    within = code.low_bits(short.length)
    return long.length + (rises.value & within).count_ones() - (falls.value & within).count_ones()


@shortcut("damerau_levenshtein")
def _damerau_levenshtein(attempt: Attempt, a: Bytes, b: Bytes) -> Int:
    """By Lowrance and Wagner, "An extension of the string-to-string correction problem" (1975)."""
    code, side = attempt.code, _BITS + 1
    _require_ascii(attempt, a, b)
    attempt.require((a.length <= _BITS) & (b.length <= _BITS))
    table = code.stack(side * side)

    def cost(row: Int, column: Int) -> Int:
        return (table + (row * side + column)).load_int(1, 0, 127)

    with code.count(0, b.length + 1) as column:
        (table + column).store_int(1, column)
    last_rows = code.stack(side)  # for each column, the latest row with the same character, or 0
    last_rows.fill(0, code.int(side))
    with code.count(1, a.length + 1) as row:
        (table + row * side).store_int(1, row)
        last_column, left = code.counter(0), code.counter(row)
        with code.count(1, b.length + 1) as column:
            same, last_row = a[row - 1].equals(b[column - 1]), (last_rows + column).load_int(1, 0, _BITS)
            best = (cost(row - 1, column - 1) + (~same).to_int()).least(cost(row - 1, column) + 1)
            before = cost((last_row - 1).greatest(0), (last_column.value - 1).greatest(0))
            swapped = before + (row - last_row) + (column - last_column.value) - 1
            best = code.select((last_row > 0) & (last_column.value > 0), best.least(swapped), best)
            left.value = best.least(left.value + 1)
            (table + (row * side + column)).store_int(1, left.value)
            (last_rows + column).store_int(1, code.select(same, row, last_row))
            last_column.value = code.select(same, column, last_column.value)
    return cost(a.length, b.length)


@shortcut("hamming")
def _hamming(attempt: Attempt, a: Bytes, b: Bytes) -> Int:
    code, count = attempt.code, attempt.code.counter(0)
    _require_ascii(attempt, a, b)
    attempt.require(a.length.equals(b.length) & (a.length > 0))
    with code.count(0, a.length, 32) as at:
        count.value += (
            ~a.gulp(at).equals(b.gulp(at)).mask() & code.low_bits((a.length - at).least(32))
        ).count_ones()
    return count.value


def _characters(text: Bytes) -> list[Word]:
    """A bit for each character that it has."""
    code = text.code
    halves = [code.variable(code.word(0)) for _ in range(2)]
    with code.count(0, text.length) as at:
        character = text[at]
        for number, half in enumerate(halves):
            half.value |= (character >> 6).equals(number).to_int().word() << (character & 63)
    return [half.value for half in halves]


@shortcut("jaccard")
def _jaccard(attempt: Attempt, a: Bytes, b: Bytes) -> Float:
    _require_ascii(attempt, a, b)
    attempt.require((a.length > 0) & (b.length > 0))
    (a_low, a_high), (b_low, b_high) = _characters(a), _characters(b)
    both = (a_low & b_low).count_ones() + (a_high & b_high).count_ones()
    return both.to_float() / ((a_low | b_low).count_ones() + (a_high | b_high).count_ones()).to_float()


@shortcut("jaro_similarity jaro_winkler_similarity")
def _jaro(attempt: Attempt, a: Bytes, b: Bytes, cutoff: Float | None = None) -> Float:
    code = attempt.code
    _require_ascii(attempt, a, b)
    attempt.require(b.length <= _BITS)
    reach = ((a.length.greatest(b.length) >> 1) - 1).greatest(0)
    in_a, in_b, crossed = code.variable(code.word(0)), code.variable(code.word(0)), code.counter(0)
    places = _places_in(attempt, a)
    with code.count(0, b.length) as at:
        near = code.low_bits(at + reach + 1) & ~code.low_bits((at - reach).greatest(0))
        free = places(b[at]) & near & ~in_a.value
        in_a.value |= free & (code.word(0) - free)
        in_b.value |= (~free.equals(0)).to_int().word() << at
    with code.set_bits(in_b.value) as at:
        crossed.value += (~a[in_a.value.trailing_zeros()].equals(b[at])).to_int()
        in_a.value &= in_a.value - 1
    count = in_b.value.count_ones()
    common, in_order = count.to_float(), (count - (crossed.value >> 1)).to_float()
    score = (common / a.length.to_float() + common / b.length.to_float() + in_order / common) / 3.0
    score = code.select(count > 0, score, code.float(0.0))
    if attempt.call.name == "jaro_winkler_similarity":
        alike = ((a.word() ^ b.word()).trailing_zeros() >> 3).least(a.length.least(b.length))
        bonus = alike.least(_WINKLER_PREFIX).to_float() * _WINKLER_WEIGHT * (code.float(1.0) - score)
        score = code.select(score > _WINKLER_THRESHOLD, score + bonus, score)
    return score if cutoff is None else code.select(score >= cutoff, score, code.float(0.0))
