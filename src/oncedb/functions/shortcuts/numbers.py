"""Functions of numbers and truths."""

from __future__ import annotations

import math

from oncedb.codegen import Float, Int, SqlValue
from oncedb.columns.integers import from_ints
from oncedb.columns.vectors import INT128
from oncedb.functions.shortcuts.attempts import Attempt, NoShortcut, shortcut
from oncedb.functions.shortcuts.writing import magnitude

_FACTORIALS = from_ints([math.factorial(n) for n in range(34)], INT128)  # all that fit


@shortcut("random")
def _random(attempt: Attempt) -> Float:
    """By Steele, Lea and Flood, "Fast splittable pseudorandom number generators" (2014)."""
    state = attempt.seed()
    state.store(bits := state.load_word() + 0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return ((bits ^ bits >> 31) >> 11).to_int(0, 2**53 - 1).to_float() * 2.0**-53


@shortcut("assert_true")
def _assert_true(attempt: Attempt, condition: SqlValue, *message: SqlValue) -> SqlValue:
    attempt.require(condition.is_true())
    return SqlValue.null(attempt.code, attempt.call.type)


@shortcut("nextafter")
def _next_after(attempt: Attempt, value: Float, toward: Float) -> Float:
    if value.bits != 64:
        raise NoShortcut
    attempt.require(((value < toward) | (value > toward)) & ~value.equals(0.0))
    shrinks = (value < toward) ^ (value > 0.0)
    return (value.word() + (1 - 2 * shrinks.to_int())).as_float()


@shortcut("gcd lcm")
def _divisor_or_multiple(attempt: Attempt, first: Int, second: Int) -> Int:
    code, a, b = attempt.code, magnitude(attempt, first), magnitude(attempt, second)
    divisor, rest = (code.counter(each, 0, 2**63 - 1) for each in (a, b))
    with code.loop() as loop:
        loop.exit_if(rest.value.equals(0))
        divisor.value, rest.value = rest.value, divisor.value.remainder(rest.value)
    if attempt.call.name == "gcd":
        return divisor.value
    return attempt.require_within(a.quotient(divisor.value) * b, *attempt.call.type.bounds)


@shortcut("factorial")
def _factorial(attempt: Attempt, n: Int) -> Int:
    n = attempt.require_within(n, 0, len(_FACTORIALS) - 1)
    return attempt.table(_FACTORIALS).plus(n, 16).load_int(16)


@shortcut("binom")
def _binomial(attempt: Attempt, n: Int, k: Int) -> Int:
    attempt.require((n >= 0) & (k >= 0))
    ways = attempt.code.counter((k <= n).to_int(), 0, 2**63 - 1)
    with attempt.code.count(0, k.least(n - k)) as chosen:
        ways.value = attempt.require_within(ways.value * (n - chosen), 0, 2**63 - 1).quotient(chosen + 1)
    return ways.value
