"""Code that writes and reads a chunk: up to `MOST_SAMPLES` samples of one series, in time order.

    header   the chunk's length and its number of samples (2 bytes each), the checksum of the rest (4),
             its first and last time (8 each), and the checksum of the header and the series' id (4)
    a byte   how many decimal places the values are taken to have
    streams  the times after the first; each value in those decimal units; and what the bits of the value
             are more than those of that decimal, which is mostly 0 and makes any double exact

A stream has three varints: its first number, its usual step, and the greatest common divisor of how far the
steps are from that. Unless the divisor is 0, the quotients follow in groups of 16: a width, then so many bits
for each. Signs are in the lowest bit, and all arithmetic wraps.
"""

from __future__ import annotations

from oncedb.codegen import Bool, Float, Int, Pointer, Variable, Word
from oncedb.data_classes import dataclass

MOST_SAMPLES = 256
HEADER = 28
BYTES_PER_SAMPLE, BYTES_PER_CHUNK = 25, HEADER + 128  # at most

_GROUP = 16
_WIDEST = 56  # of what one load reads at any bit. Wider numbers take a whole word
_MOST_PLACES = 22  # the last power of ten that a double holds exactly
_MOST_UNITS = 1e12  # with many more digits, any double would be near a decimal
_NEAR = 4  # steps from one double to the next
_SIZE = 2**32


def _zigzag(number: Word) -> Word:
    return (number << 1) ^ (number.to_int() >> 63)


def _unzigzag(number: Word) -> Word:
    return (number >> 1) ^ (number.code.word(0) - (number & 1))


def _size_of(number: Word) -> Word:
    return number.code.select(number.to_int() < 0, number.code.word(0) - number, number)


def _checksum(start: Pointer, length: Int) -> Word:
    code = start.code
    state = code.variable(length.word())
    with code.count(0, length, 8) as at:
        word = (start + at).load_word() & code.low_bits((length - at).within(0, _SIZE) * 8)
        state.value = state.value.mix(word)
    return state.value >> 32


def _header_checksum(start: Pointer, series: Int) -> Int:
    state = series.word()
    for at in range(3):
        state = state.mix((start + 8 * at).load_word())
    return (state >> 32).to_int(0, _SIZE - 1)


def _stream_among(number: Int, *streams: Pointer) -> Pointer:
    select = number.code.select
    return select(number.equals(0), streams[0], select(number.equals(1), streams[1], streams[2]))


def _decimal(units: Word, scale: Float) -> Word:
    return (units.to_int().to_float() / scale).word()


# Writing


def write_chunk(target: Pointer, series: Int, times: Pointer, values: Pointer, count: Int) -> Int:
    """Returns its length. It may change the 8 bytes after that."""
    code = target.code
    later, units, rests = (code.stack(8 * MOST_SAMPLES) for _ in range(3))
    earliest, (places, scale, are_decimals) = times.load_word(), _decimal_places(values, count)
    whole = code.variable(code.word(0))
    with code.count(0, count) as at:
        value = values.plus(at, 8).load_float(8)
        scaled = (value * scale).apply("roundeven")
        fits = are_decimals & (abs(scaled) < 2.0**63)
        whole.value = code.select(fits, scaled.to_int(-(2**63), 2**63 - 1).word(), whole.value)
        later.plus(at, 8).store(times.plus(at, 8).load_word() - earliest)
        units.plus(at, 8).store(whole.value)
        rests.plus(at, 8).store(value.word() - _decimal(whole.value, scale))
    (target + HEADER).store_int(1, places)
    end = code.counter(HEADER + 1, 0, _SIZE)
    with code.count(0, code.int(3)) as stream:
        _write_stream(target, end, _stream_among(stream, later, units, rests), count)
    length = end.value
    target.store(length.word() | count.word() << 16 | _checksum(target + HEADER, length - HEADER) << 32)
    (target + 8).store(earliest)
    (target + 16).store(times.plus(count - 1, 8).load_word())
    (target + 24).store_int(4, _header_checksum(target, series))
    return length


def _decimal_places(values: Pointer, count: Int) -> tuple[Int, Float, Bool]:
    """The fewest that come near each value that is a decimal, ten to that power, and whether most are."""
    code = values.code
    places, scale = code.counter(0, 0, _MOST_PLACES), code.variable(code.float(1.0))
    others = code.counter(0)
    with code.count(0, count) as at:
        value = values.plus(at, 8).load_float(8)
        more, larger = code.counter(places.value, 0, _MOST_PLACES), code.variable(scale.value)
        with code.when(others.value * 4 <= count), code.loop() as trying:
            scaled = value * larger.value
            with code.when(
                (scaled.apply("roundeven") / larger.value).word() - value.word() + _NEAR < 2 * _NEAR + 1
            ):
                places.value, scale.value = more.value, larger.value
                trying.exit()
            with code.when(~(abs(scaled) < _MOST_UNITS) | more.value.equals(_MOST_PLACES)):
                others.value += 1
                trying.exit()
            more.value, larger.value = more.value + 1, larger.value * 10.0
    return places.value, scale.value, others.value * 4 <= count


def _write_stream(target: Pointer, end: Variable[Int], numbers: Pointer, count: Int) -> None:
    """It uses `numbers` up."""
    code, steps = target.code, (count - 1).within(0, MOST_SAMPLES)

    def step(at: Int) -> Word:
        return numbers.plus((at + 1).least(steps), 8).load_word() - numbers.plus(at, 8).load_word()

    a, b, c = (step(steps * quarter >> 2).to_int() for quarter in (1, 2, 3))
    usual, divisor = a.least(b).greatest(a.greatest(b).least(c)).word(), code.variable(code.word(0))
    firsts = code.stack(24)
    firsts.store(_zigzag(numbers.load_word()))
    with code.count(0, steps) as at:
        numbers.plus(at, 8).store(away := step(at) - usual)
        other = code.variable(_size_of(away))
        with code.loop() as euclid:
            euclid.exit_if(other.value.equals(0) | divisor.value.equals(1))
            divisor.value, other.value = other.value, divisor.value.divmod(other.value)[1]
    (firsts + 8).store(_zigzag(usual))
    (firsts + 16).store(divisor.value)
    with code.count(0, code.int(3)) as at:
        _write_varint(target, end, firsts.plus(at, 8).load_word())
    with code.when(~divisor.value.equals(0)), code.count(0, steps, _GROUP) as first:
        _write_group(target, end, numbers.plus(first, 8), (steps - first).least(_GROUP), divisor.value)


def _write_group(target: Pointer, end: Variable[Int], numbers: Pointer, count: Int, divisor: Word) -> None:
    code = target.code
    every = code.variable(code.word(0))
    with code.count(0, count) as at:
        number = code.variable(numbers.plus(at, 8).load_word())
        with code.when(~divisor.equals(1)):
            quotient = _size_of(number.value).divmod(divisor)[0]
            number.value = code.select(number.value.to_int() < 0, code.word(0) - quotient, quotient)
        numbers.plus(at, 8).store(folded := _zigzag(number.value))
        every.value = every.value | folded
    width = every.value.bit_length()
    width, start = code.select(width > _WIDEST, code.int(64), width), target + end.value + 1
    (target + end.value).store_int(1, width)
    with code.count(0, count) as at:
        place, shift = start + (at * width >> 3), at * width & 7
        place.store(place.load_word() & code.low_bits(shift) | numbers.plus(at, 8).load_word() << shift)
    end.value = end.value + 1 + (count * width + 7 >> 3)


def _write_varint(target: Pointer, end: Variable[Int], number: Word) -> None:
    code = target.code
    rest = code.variable(number)
    with code.loop() as loop:
        is_last = rest.value < 128
        (target + end.value).store_int(1, (rest.value & 127).to_int(0, 127) + (~is_last).to_int() * 128)
        end.value, rest.value = end.value + 1, rest.value >> 7
        loop.exit_if(is_last)


# Reading. The bytes may be anything, and are followed by padding.


@dataclass(frozen=True)
class Chunk:
    start: Pointer

    @property
    def length(self) -> Int:
        return self.start.load_int(2, 0, 2**16 - 1)

    @property
    def count(self) -> Int:
        return (self.start + 2).load_int(2, 0, 2**16 - 1)

    @property
    def earliest(self) -> Int:
        return (self.start + 8).load_int(8)

    @property
    def latest(self) -> Int:
        return (self.start + 16).load_int(8)

    def has_bad_header(self, series: Int, room: Int) -> Bool:
        """`room` is how many bytes its run has left."""
        is_right = (self.start + 24).load_int(4, 0, _SIZE - 1).equals(_header_checksum(self.start, series))
        fits = (self.length > HEADER) & (self.length <= room) & ~self.count.outside(1, MOST_SAMPLES)
        return ~(is_right & fits)

    def read(self, times: Pointer, values: Pointer) -> tuple[Bool, Bool]:
        """Of one with a good header. Returns whether it is damaged, and whether it is plain.

        A plain one has no two samples for one instant, and only decimals, so no stale marker.
        """
        code, count, length = self.start.code, self.count, self.length
        rests, end = code.stack(8 * MOST_SAMPLES), code.counter(HEADER + 1, 0, _SIZE)
        with code.count(0, code.int(3)) as stream:
            _read_stream(self.start, end, length, _stream_among(stream, times, values, rests), count)
        scale = code.variable(code.float(1.0))
        with code.count(0, (self.start + HEADER).load_int(1, 0, 255)):
            scale.value = scale.value * 10.0
        earliest, before = self.earliest.word(), code.variable(code.word(0))
        signs, unusual = code.variable(code.word(0)), code.variable(code.word(0))
        with code.count(0, count) as at:
            later, rest = times.plus(at, 8).load_word(), rests.plus(at, 8).load_word()
            step = later - before.value
            signs.value, before.value = signs.value | later | step, later
            unusual.value = unusual.value | rest | (step.equals(0) & (at > 0)).to_int()
            times.plus(at, 8).store(earliest + later)
            values.plus(at, 8).store(_decimal(values.plus(at, 8).load_word(), scale.value) + rest)
        is_in_order = (signs.value.to_int() >= 0) & (self.earliest + before.value.to_int()).equals(
            self.latest
        )
        is_whole = _checksum(self.start + HEADER, length - HEADER).equals(self.start.load_word() >> 32)
        return ~(is_in_order & is_whole & end.value.equals(length)), unusual.value.equals(0)


def _read_stream(start: Pointer, end: Variable[Int], length: Int, numbers: Pointer, count: Int) -> None:
    code, steps, firsts = start.code, (count - 1).within(0, 2**16), start.code.stack(24)
    with code.count(0, code.int(3)) as at:
        firsts.plus(at, 8).store(_read_varint(start + end.value.least(length), end))
    number, usual = code.variable(_unzigzag(firsts.load_word())), _unzigzag((firsts + 8).load_word())
    divisor = (firsts + 16).load_word()
    numbers.store(number.value)
    with code.choice(divisor.equals(0)) as (even, uneven):
        with even, code.count(1, count) as at:
            number.value = number.value + usual
            numbers.plus(at, 8).store(number.value)
        with uneven, code.count(0, steps, _GROUP) as first:
            group, size = start + end.value.least(length), (steps - first).least(_GROUP).within(0, _GROUP)
            width, target = group.load_int(1, 0, 255).least(64), numbers.plus(first + 1, 8)
            mask = code.low_bits(width)
            with code.count(0, size) as at:
                folded = (group + 1 + (at * width >> 3)).load_word() >> (at * width & 7) & mask
                number.value = number.value + (usual + _unzigzag(folded) * divisor)
                target.plus(at, 8).store(number.value)
            end.value = end.value + 1 + (size * width + 7 >> 3)


def _read_varint(start: Pointer, end: Variable[Int]) -> Word:
    code = start.code
    number, at = code.variable(code.word(0)), code.counter(0, 0, 10)
    with code.loop() as loop:
        byte = (start + at.value).load_int(1, 0, 255)
        number.value, at.value = number.value | (byte & 127).word() << at.value * 7, at.value + 1
        loop.exit_if((byte < 128) | at.value.equals(10))
    end.value = end.value + at.value
    return number.value
