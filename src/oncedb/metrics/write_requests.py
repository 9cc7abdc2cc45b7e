"""Reads the usual series of a remote write's protobuf message, in generated code.

A usual one has labels in order, whose text is ASCII that JSON need not escape, and then float samples. Any
other is handed back as it is, for a library to read or to refuse.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from oncedb.codegen import Bool, Buffer, Bytes, Code, Int, Pointer, Word
from oncedb.codegen.procedures import Procedure
from oncedb.columns.vectors import allocate, padded
from oncedb.functions.shortcuts.writing import Output
from oncedb.metrics.samples import Samples
from oncedb.metrics.times import EARLIEST, LATEST

# A field's number, and then 0 for a varint, 1 for 8 bytes or 2 for a length and so many bytes.
_SERIES = _LABEL = _NAME = 1 << 3 | 2
_SAMPLE = _TEXT = 2 << 3 | 2
_VALUE, _TIME = 1 << 3 | 1, 2 << 3
_SIZE = 2**31 - 1


def usual_samples(message: bytes) -> tuple[Samples, bytes, list[int]]:
    """Also the rest, which is a message too; and for its first series, how many samples came before each."""
    data, most = padded(np.frombuffer(message, np.uint8)), len(message) // 2
    text, counts = allocate(2 * len(message), np.uint8), np.zeros(3, np.int64)
    series, times, values = (np.empty(most, dtype) for dtype in (np.int32, np.int64, np.float64))
    others = np.empty((most, 3), np.int32)
    done = _read(data, len(message), text, series, times, values, others, counts)
    size, count, skipped = counts.tolist()
    labels = str(text[:size].data, "ascii").split("\n")[:-1]
    samples = Samples(labels, series[:count], times[:count], values[:count])
    rest = b"".join([*(message[first:end] for first, end, _ in others[:skipped].tolist()), message[done:]])
    return samples, rest, others[:skipped, 2].tolist()


class _Reader:
    """It may pass the end of what it reads by a few bytes before it gives up."""

    def __init__(self, code: Code, data: Pointer, give_up_if: Callable[[Bool], None]) -> None:
        self.code, self.data, self.give_up_if = code, data, give_up_if
        self.at = code.counter(0, 0, _SIZE)

    def has(self, tag: int, end: Int) -> Bool:
        return (self.at.value < end) & (self.data + self.at.value).load_int(1, 0, 255).equals(tag)

    def number(self) -> Word:
        """The varint after a tag."""
        code = self.code
        number, shift = code.variable(code.word(0)), code.counter(0, 0, 70)
        with code.loop() as loop:
            self.at.value += 1
            byte = (self.data + self.at.value).load_int(1, 0, 255)
            self.give_up_if(shift.value > 63)
            number.value, shift.value = number.value | (byte & 127).word() << shift.value, shift.value + 7
            loop.exit_if(byte < 128)
        self.at.value += 1
        return number.value

    def enter(self, tag: int, end: Int) -> Int:
        """Of a field that must come next. Returns its end."""
        self.give_up_if(~self.has(tag, end))
        length = self.number()
        self.give_up_if((self.at.value > end) | ((end - self.at.value).word() < length))
        return (self.at.value + length.to_int(0, _SIZE)).within(0, _SIZE)

    def text(self, tag: int, end: Int) -> Bytes:
        code, stop = self.code, self.enter(tag, end)
        text, self.at.value = Bytes(self.data + self.at.value, (stop - self.at.value).within(0, _SIZE)), stop
        self.give_up_if(text.length.equals(0))
        with code.count(0, text.length, 32) as at:
            some = text.gulp(at)
            is_unusual = (some < ord(" ")) | some.equals(ord('"')) | some.equals(ord("\\"))
            self.give_up_if(~(is_unusual.mask() & code.low_bits(text.length - at)).equals(0))
        return text


@Procedure
def _read(
    code: Code,
    data: Pointer,
    size: Int,
    text: Pointer,
    series: Pointer,
    times: Pointer,
    values: Pointer,
    others: Pointer,
    counts: Pointer,
) -> Int:
    """Returns how far it got. `text` gets a label set a line.

    `others` get the start and the end of each unusual series, and the samples before it. `counts` are the
    size of the text, the samples and those series.
    """
    output, totals = Output(text), Buffer(counts, 8, 0, _SIZE)
    done, count, number = (code.counter(0, 0, _SIZE) for _ in range(3))
    with code.loop() as each_series:
        reader = _Reader(code, data, each_series.exit_if)
        reader.at.value = start = done.value
        done.value = end = reader.enter(_SERIES, size.within(0, _SIZE))
        with code.loop() as trying:
            reader.give_up_if = trying.exit_if
            _read_labels(reader, end, output)
            with code.loop() as each_sample:
                time, bits = _read_sample(reader, reader.enter(_SAMPLE, end))
                Buffer(series, 4)[count.value], Buffer(times, 8)[count.value] = number.value, time * 1000
                values.plus(count.value, 8).store(bits)
                count.value += 1
                each_sample.exit_if(reader.at.value.equals(end))
            number.value, totals[0], totals[1] = number.value + 1, output.size.value, count.value
            each_series.repeat()
        other = Buffer(others.plus(totals[2], 12), 4)
        output.size.value, count.value = totals[0], totals[1]
        other[0], other[1], other[2], totals[2] = start, end, count.value, totals[2] + 1
    return done.value


def _read_labels(reader: _Reader, end: Int, output: Output) -> None:
    code = reader.code
    earlier, length = code.variable(reader.data), code.counter(0, 0, _SIZE)
    with code.loop() as each_label:
        stop = reader.enter(_LABEL, end)
        name, value = reader.text(_NAME, stop), reader.text(_TEXT, stop)
        reader.give_up_if((reader.at.value < stop) | (Bytes(earlier.value, length.value).compare(name) >= 0))
        output.byte(code.select(length.value.equals(0), code.int(ord("{")), code.int(ord(","))))
        for before, part in (('"', name), ('":"', value)):
            output.literal(before)
            output.text(part)
        output.literal('"')
        earlier.value, length.value = name.start, name.length
        each_label.exit_unless(reader.has(_LABEL, end))
    output.literal("}\n")


def _read_sample(reader: _Reader, end: Int) -> tuple[Int, Word]:
    """Its milliseconds and the bits of its value. A field that is 0 is left out."""
    code = reader.code
    time, bits = code.variable(code.word(0)), code.variable(code.word(0))
    with code.when(reader.has(_VALUE, end)):
        bits.value = (reader.data + reader.at.value + 1).load_word()
        reader.at.value += 9
    with code.when(reader.has(_TIME, end)):
        time.value = reader.number()
    limits = -(-EARLIEST // 1000), LATEST // 1000
    reader.give_up_if(~reader.at.value.equals(end) | time.value.to_int().outside(*limits))
    return time.value.to_int(*limits), bits.value
