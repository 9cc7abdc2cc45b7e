"""AT TIME ZONE, for the zones and days whose offset the batch function has looked up before."""

from __future__ import annotations

from oncedb.codegen import Buffer, Bytes, Int
from oncedb.columns import zones
from oncedb.columns.datum import from_datums
from oncedb.columns.integers import from_ints
from oncedb.columns.vectors import Text, integer_dtype
from oncedb.datatypes.moments import SECOND
from oncedb.datatypes.types import TIMESTAMPTZ, VARCHAR
from oncedb.functions.shortcuts.attempts import Attempt, NoShortcut, shortcut

_MOST_ZONES = 2**15 - 1


def _zone_number(attempt: Attempt, name: Bytes) -> Int:
    """A name that varies is searched for, in IANA's spelling."""
    code = attempt.code
    try:
        zone = zones.find_zone(attempt.known_text(0))
    except NoShortcut:
        return _search(attempt, name)
    if zone is None:
        raise NoShortcut
    return code.int(zones.zone_number(zone))


def _search(attempt: Attempt, name: Bytes) -> Int:
    code, listed = attempt.code, dict(sorted(zones.listed_zones().items()))
    names = from_datums(list(listed), VARCHAR)
    assert isinstance(names, Text)
    data, offsets = attempt.table(names.data), Buffer(attempt.table(names.offsets), 8, 0, 2**31 - 1)
    numbers = attempt.table(from_ints(list(listed.values()), integer_dtype(0, _MOST_ZONES)))
    first, end = code.counter(0), code.counter(len(listed))
    with code.loop() as loop:
        attempt.require(first.value < end.value)
        middle = (first.value + end.value) >> 1
        order = name.compare(Bytes(data + offsets[middle], offsets[middle + 1] - offsets[middle]))
        loop.exit_if(order.equals(0))
        first.value = code.select(order > 0, middle + 1, first.value)
        end.value = code.select(order > 0, end.value, middle)
    return Buffer(numbers, 2, 0, _MOST_ZONES)[middle]


@shortcut("timezone")
def _convert(attempt: Attempt, name: Bytes, moment: Int) -> Int:
    is_clock, moment = attempt.call.type == TIMESTAMPTZ, attempt.require_within(moment, -(2**62), 2**62)
    days, zone = zones.AT_CLOCKS if is_clock else zones.AT_INSTANTS, _zone_number(attempt, name)
    seconds = attempt.code.variable(_remembered(attempt, days, zone, moment))
    with attempt.code.when(seconds.value.equals(zones.CHANGING)):
        assert days.finer
        near = attempt.require_within(moment, -days.finer.reach, days.finer.reach)
        seconds.value = _remembered(attempt, days.finer, zone, near)
        attempt.require(~seconds.value.equals(zones.CHANGING))
    offset = (seconds.value - zones.NO_OFFSET) * SECOND
    return moment - offset if is_clock else moment + offset


def _remembered(attempt: Attempt, offsets: zones.Offsets, zone: Int, moment: Int) -> Int:
    key = (zone << zones.DAY_BITS) + (moment // offsets.period + (1 << zones.DAY_BITS - 1))
    entry = Buffer(attempt.table(offsets.recent), 8, 0)[key % zones.REMEMBERED_DAYS]
    attempt.require((entry >> zones.OFFSET_BITS).equals(key))
    return entry & (1 << zones.OFFSET_BITS) - 1
