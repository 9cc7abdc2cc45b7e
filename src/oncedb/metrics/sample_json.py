"""Spells samples as Prometheus's API does: `[seconds,"value"],` with the value as Go has it."""

from __future__ import annotations

import math

import numpy as np

from oncedb.codegen import Buffer, Bytes, Code, Float, Int, Pointer
from oncedb.codegen.procedures import Procedure
from oncedb.columns.vectors import Array
from oncedb.functions.shortcuts.doubles import leading_bits, shortest_digits
from oncedb.functions.shortcuts.writing import Output, digits_of
from oncedb.metrics.runs import FAR

_LONGEST = 56  # bytes of a sample
_SPARE = 128


def spelled(times: Array, values: Array, edges: Array) -> tuple[memoryview, list[int]]:
    """The text of them all, and where in it the samples at `edges` start. The last edge is their number."""
    text, cuts = np.empty(len(times) * _LONGEST + _SPARE, np.uint8), np.zeros(len(edges), np.int64)
    times, edges = (each.astype(np.int64, copy=False) for each in (times, edges))
    _spell(times, values, edges, len(edges) - 1, leading_bits(rounded_up=True), text, cuts)
    return text.data, cuts.tolist()


@Procedure
def _spell(
    code: Code,
    times: Pointer,
    values: Pointer,
    edges: Pointer,
    runs: Int,
    powers: Pointer,
    text: Pointer,
    cuts: Pointer,
) -> Int:
    starts, size = Buffer(edges, 8, 0, 2**40), code.counter(0)
    last, last_bits = Output(code.stack(_SPARE)), code.variable(code.word(0))  # values often repeat
    last.literal("0")
    with code.count(0, runs) as run:
        with code.count(starts[run], starts[run + 1]) as row:
            output, value = Output(text + size.value), values.plus(row, 8).load_float(8)
            with code.when(~value.word().equals(last_bits.value)):
                last.size.value, last_bits.value = code.int(0), value.word()
                _write_value(last, value, powers)
            output.literal("[")
            _write_seconds(output, Buffer(times, 8, -FAR, FAR)[row] // 1000)
            output.literal(',"')
            output.text(last.written)
            output.literal('"],')
            size.value += output.size.value
        Buffer(cuts, 8)[run + 1] = size.value
    return size.value


def _write_seconds(output: Output, millis: Int) -> None:
    """Whole, or with three decimals."""
    output.mark_if(millis < 0, "-")
    output.text(digits_of(seconds := abs(millis).quotient(1000)))
    with output.code.when((rest := abs(millis) - seconds * 1000) > 0):
        output.literal(".")
        output.fixed(rest, 3)


def _write_value(output: Output, value: Float, powers: Pointer) -> None:
    code, size = output.code, abs(value)
    with code.loop() as spelling:
        with code.when(value.is_nan()):
            output.literal("NaN")
            spelling.exit()
        output.mark_if(value.word().to_int() < 0, "-")
        with code.when(size.equals(math.inf)):
            output.mark_if(value > 0.0, "+")
            output.literal("Inf")
            spelling.exit()
        number, exponent = code.counter(size.to_int(0, 2**53), 0, 10**17), code.counter(0, -400, 400)
        with code.when(~((size < 2.0**53) & size.equals(size.apply("floor")))):
            number.value, exponent.value = shortest_digits(size, powers)
        digits = digits_of(number.value)
        point, significant = digits.length + exponent.value, code.counter(digits.length, 0, 64)
        with code.loop() as zeros:
            zeros.exit_if((significant.value <= 1) | ~digits[significant.value - 1].equals(ord("0")))
            significant.value -= 1
        _write_digits(output, digits.slice(0, significant.value), point)
        spelling.exit()


def _write_digits(output: Output, digits: Bytes, point: Int) -> None:
    """So many of them come before the point. An exponent is for sizes below 1e-6, and from 1e21 on."""
    code, is_scientific = output.code, point.outside(-5, 21)
    before = code.select(is_scientific, code.int(1), point).within(-5, 21)
    whole = before.greatest(0).least(digits.length)
    output.text(digits.slice(0, whole))
    output.mark_if(whole.equals(0), "0")
    _write_zeros(output, before - digits.length)
    with code.when(whole < digits.length):
        output.literal(".")
        _write_zeros(output, -before)
        output.text(digits.slice(whole, (digits.length - whole).within(0, 32)))
    with code.when(is_scientific):
        output.literal("e")
        output.byte(code.select(point > 0, code.int(ord("+")), code.int(ord("-"))))
        output.text(digits_of(abs(point - 1), 2))


def _write_zeros(output: Output, count: Int) -> None:
    """Up to 32, or none if `count` is negative."""
    output.end.fill(ord("0"), output.code.int(32))
    output.size.value += count.greatest(0)
