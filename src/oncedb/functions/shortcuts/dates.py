"""strftime and strptime, with code for the one format; and age."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from oncedb.codegen import Bytes, Int
from oncedb.datatypes.moments import DAY, HOUR, MINUTE, SECOND
from oncedb.datatypes.types import Kind
from oncedb.errors import Error
from oncedb.functions.dates.calendar_arrays import DAY_NAMES, MONTH_NAMES
from oncedb.functions.dates.formats import SPECIFIERS, pieces_of
from oncedb.functions.dates.gregorian import Interval, civil, first_of_month, weekday
from oncedb.functions.shortcuts.attempts import Attempt, NoShortcut, shortcut
from oncedb.functions.shortcuts.reading import Cursor, date_of, time_of
from oncedb.functions.shortcuts.scalars import on_the_clock, plain_date_and_time, write_offset, write_year
from oncedb.functions.shortcuts.writing import Output, digits_of

_LONGEST_FORMAT = 100
_LONGEST_FIELD = 9
_NAME_BYTES = 16  # of an entry in a table of names: its length, and then the name


def _day_of_year(days: Int) -> Int:
    return (days - first_of_month(civil(days).year * 12) + 1).within(1, 366)


def _thursday(days: Int) -> Int:
    return days - weekday(days) + 3


# The digits of each number, and its value for a date and a time of day.
_NUMBERS: dict[str, tuple[int, Callable[[Int, Int], Int]]] = {
    "Y": (4, lambda days, clock: civil(days).year),
    "G": (4, lambda days, clock: civil(_thursday(days)).year),
    "y": (2, lambda days, clock: civil(days).year % 100),
    "m": (2, lambda days, clock: civil(days).month),
    "d": (2, lambda days, clock: civil(days).day),
    "j": (3, lambda days, clock: _day_of_year(days)),
    "u": (1, lambda days, clock: weekday(days) + 1),
    "w": (1, lambda days, clock: weekday(days + 1)),
    "U": (2, lambda days, clock: (_day_of_year(days) + 6 - weekday(days + 1)) // 7),
    "W": (2, lambda days, clock: (_day_of_year(days) + 6 - weekday(days)) // 7),
    "V": (2, lambda days, clock: (_day_of_year(_thursday(days)) + 6) // 7),
    "H": (2, lambda days, clock: clock // HOUR),
    "I": (2, lambda days, clock: (clock // HOUR + 11) % 12 + 1),
    "M": (2, lambda days, clock: clock // MINUTE % 60),
    "S": (2, lambda days, clock: clock // SECOND % 60),
    "g": (3, lambda days, clock: clock % SECOND // 1000),
    "f": (6, lambda days, clock: clock % SECOND),
    "n": (9, lambda days, clock: clock % SECOND * 1000),
}
_WORDS: dict[str, tuple[Sequence[str], Callable[[Int, Int], Int]]] = {
    "a": ([name[:3] for name in DAY_NAMES], lambda days, clock: weekday(days)),
    "A": (DAY_NAMES, lambda days, clock: weekday(days)),
    **dict.fromkeys("bh", ([name[:3] for name in MONTH_NAMES], lambda days, clock: civil(days).month - 1)),
    "B": (MONTH_NAMES, lambda days, clock: civil(days).month - 1),
    "p": (("AM", "PM"), lambda days, clock: clock // (12 * HOUR)),
}
# The field that each specifier reads. One that is not here has no shortcut.
_FIELDS = dict(zip("YymbhBdHIMSfgpaAz", "YYmmmmdHHMSffpaaz", strict=True))


def _pieces(attempt: Attempt) -> list[str]:
    if len(format := attempt.known_text(1)) > _LONGEST_FORMAT:
        raise NoShortcut
    try:
        return pieces_of(format, SPECIFIERS)
    except Error:
        raise NoShortcut from None


def _name(attempt: Attempt, names: Sequence[str], position: Int) -> Bytes:
    entries = b"".join((bytes([len(name)]) + name.encode()).ljust(_NAME_BYTES) for name in names)
    entry = attempt.table(np.frombuffer(entries + bytes(64), np.uint8)).plus(position, _NAME_BYTES)
    return Bytes(entry + 1, entry.load_int(1, 0, _LONGEST_FIELD))


@shortcut("strftime")
def _strftime(attempt: Attempt, moment: Int, format: Bytes) -> Bytes:
    type, pieces = attempt.call.args[0].type, _pieces(attempt)
    days, clock, offset = on_the_clock(attempt, moment, type)
    fixed = {"Z": type.zone or "UTC" * (type.kind is Kind.TIMESTAMPTZ), "%": "%"}
    longest = max(_LONGEST_FIELD, len(fixed["Z"]))
    output = Output.of(attempt, len("".join(pieces[::2]).encode()) + longest * len(pieces[1::2]))
    for position, piece in enumerate(pieces):
        if position % 2 == 0 or piece[-1] in fixed:
            output.literal(fixed[piece[-1]] if position % 2 else piece)
        elif piece[-1] == "z":
            write_offset(output, offset)
        elif piece[-1] in "YG":
            write_year(output, _NUMBERS[piece[-1]][1](days, clock))
        elif piece[-1] in _WORDS:
            names, which = _WORDS[piece[-1]]
            output.text(_name(attempt, names, which(days, clock)))
        else:
            width, number = _NUMBERS[piece[-1]]
            if "-" in piece:
                output.text(digits_of(number(days, clock).within(0, 10**width - 1)))
            else:
                output.fixed(number(days, clock), width)
    return output.written


def _read_name(attempt: Attempt, cursor: Cursor, names: Sequence[str]) -> Int:
    """Its position, from 1. It may be in any case."""
    code, rest, found = attempt.code, cursor.rest, attempt.code.junction()
    lowered = Bytes(code.stack(128), rest.length)
    lowered.start.store(rest.gulp(0) | 0x20)
    with code.count(0, code.int(len(names))) as position:
        name = _name(attempt, [name.lower() for name in names], position)
        with code.when(lowered.starts_with(name)):
            cursor.advance(name.length)
            found.arrive(position + 1)
    attempt.give_up()
    return found.finish(code.int(1))


@shortcut("strptime try_strptime")
def _strptime(attempt: Attempt, text: Bytes, format: Bytes) -> Int:
    pieces, cursor, fields = _pieces(attempt), Cursor(attempt, text), dict[str, Int]()
    for position, piece in enumerate(pieces):
        letter = piece[-1:]
        if position % 2 == 0 and piece.isascii():
            cursor.expect(piece.encode())
        elif position % 2 == 0 or letter not in _FIELDS or _FIELDS[letter] in fields:
            raise NoShortcut
        elif letter in _WORDS:
            fields[_FIELDS[letter]] = _read_name(attempt, cursor, _WORDS[letter][0])
        else:
            fields[_FIELDS[letter]] = (
                cursor.offset() if letter == "z" else _read_number(attempt, cursor, letter)
            )
    cursor.finish()
    defaults = {"Y": 1900, "m": 1, "d": 1} | dict.fromkeys("HMSfz", 0)
    fields = {letter: attempt.code.int(value) for letter, value in defaults.items()} | fields
    if "p" in fields:
        fields["H"] = attempt.require_within(fields["H"], 0, 12) % 12 + 12 * (fields["p"] - 1)
    days = date_of(attempt, *(fields[letter] for letter in "Ymd"))
    return days * DAY + time_of(attempt, *(fields[letter] for letter in "HMS")) + fields["f"] - fields["z"]


def _read_number(attempt: Attempt, cursor: Cursor, letter: str) -> Int:
    number = cursor.number(_NUMBERS[letter][0], is_fraction=letter in "fg")
    if letter == "y":
        return number + 1900 + (number < 69).to_int() * 100
    return attempt.require_within(number, 1, 12) if letter == "I" else number * (1000 if letter == "g" else 1)


@shortcut("age")
def _age(attempt: Attempt, end: Int, start: Int) -> Int:
    type, sign = attempt.call.args[0].type, 1 - 2 * (end < start).to_int()
    late, late_clock = plain_date_and_time(attempt, end.greatest(start), type)
    early, early_clock = plain_date_and_time(attempt, end.least(start), type)
    last, first, micros = civil(late), civil(early), late_clock - early_clock
    days = last.day - first.day + micros // DAY
    borrowed = (days < 0).to_int()
    month_days = first_of_month(first.months + 1) - first_of_month(first.months)
    parts = last.months - first.months - borrowed, days + borrowed * month_days, micros % DAY
    return Interval(*(part * sign for part in parts)).pack()
