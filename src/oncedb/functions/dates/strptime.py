"""strptime: timestamps from text in a given format. One regular expression finds the fields of a batch."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

import numpy as np

from oncedb.columns.arrow import to_arrow
from oncedb.columns.datum import to_datums
from oncedb.columns.nested_datum import unpack
from oncedb.columns.vectors import Array, Flat
from oncedb.columns.zones import find_zone, to_utc, zone_number
from oncedb.datatypes.moments import DAY, HOUR, INFINITY, MINUTE, SECOND
from oncedb.datatypes.types import BIGINT, TIMESTAMP, TIMESTAMPTZ, VARCHAR, Kind
from oncedb.errors import BindError, InvalidInputError, UnsupportedError
from oncedb.functions import resolution
from oncedb.functions.batches import array_of, by_first_vector, numbers, present
from oncedb.functions.casts import coerce
from oncedb.functions.dates.calendar_arrays import (
    DAY_NAMES,
    MONTH_NAMES,
    first_of_month,
    first_of_year,
    weekday,
)
from oncedb.functions.dates.formats import UNPADDED, constant_format, pieces_of
from oncedb.functions.registry import Values, rewritten
from oncedb.loading import pa, pc
from oncedb.plan.expressions import Call, Expr, Literal

# The most digits of each number, and its least and greatest value.
_NUMBERS = {
    **dict.fromkeys("YG", (4, 0, 9999)),
    **dict.fromkeys("MS", (2, 0, 59)),
    **dict.fromkeys("UW", (2, 0, 53)),
    **dict.fromkeys("mI", (2, 1, 12)),
    "y": (2, 0, 99),
    "d": (2, 1, 31),
    "j": (3, 1, 366),
    "V": (2, 1, 53),
    "w": (1, 0, 6),
    "u": (1, 1, 7),
    "H": (2, 0, 23),
    "g": (3, 0, 999),
    "f": (6, 0, 999_999),
}
_WORDS = {
    "a": [name[:3] for name in DAY_NAMES],
    "A": DAY_NAMES,
    **{letter: [name[:3] for name in MONTH_NAMES] for letter in "bh"},
    "B": MONTH_NAMES,
    "p": ("AM", "PM"),
}
_ZONES = {"z": r"[-+]\d\d(?::?\d\d(?::\d\d)?)?", "Z": r"[\w/+:-]+"}
_KNOWN = {*(f"%{letter}" for letter in (*_NUMBERS, *_WORDS, *_ZONES, *"n%")), *(f"%-{c}" for c in UNPADDED)}
_SPECIAL = {"infinity": INFINITY[Kind.TIMESTAMP], "-infinity": -INFINITY[Kind.TIMESTAMP], "epoch": 0}
_SPACE = r"[ \t-\r]"


@functools.lru_cache(maxsize=256)
def _pattern(format: str) -> tuple[str, list[str]]:
    """A pattern with a group for each specifier, and their letters."""
    pieces, parts, letters = pieces_of(format, _KNOWN), [], list[str]()
    for position, piece in enumerate(pieces):
        letter = piece[-1:]
        if position % 2 == 0 or letter == "%":
            words = re.split(r"\s+", "%" if position % 2 else piece, flags=re.ASCII)
            parts.append(f"{_SPACE}+".join("".join(rf"\x{{{ord(c):x}}}" for c in word) for word in words))
            continue
        if letter == "n":
            raise UnsupportedError("strptime with %n, which gives TIMESTAMP_NS, is not supported")
        if letter in _NUMBERS:  # takes all the digits that it may, leaving none over for the next
            following = pieces[position + 1][:1] or "".join(pieces[position + 2 : position + 3])[-1:]
            crowded = following.isdigit() if pieces[position + 1] else following in _NUMBERS
            group = rf"\d{{{_NUMBERS[letter][0] if crowded else 1},{_NUMBERS[letter][0]}}}"
        else:
            group = _ZONES.get(letter) or f"(?i:{'|'.join(_WORDS[letter])})"
        parts.append(f"(?P<field{len(letters)}>{group})")
        letters.append(letter)
    return rf"(?P<all>\A{_SPACE}*{''.join(parts)}{_SPACE}*\z)", letters


def _position_among(texts: pa.Array, words: Sequence[str]) -> pa.Array:
    return pc.index_in(pc.ascii_lower(texts), array_of([word.lower() for word in words], VARCHAR))


def _offsets(texts: pa.Array) -> Array:
    digits = pc.ascii_rpad(pc.replace_substring_regex(texts, r"\D", ""), 6, "0")
    packed, behind = numbers(digits, BIGINT), numbers(pc.starts_with(texts, "-"), BIGINT)
    return np.asarray(
        (packed // 10_000 * HOUR + packed // 100 % 100 * MINUTE + packed % 100 * SECOND) * (1 - 2 * behind)
    )


def _days(fields: dict[str, Array], ones: Array) -> tuple[Array, Array]:
    """The date that the fields name, and whether there is one. A month or day outranks any other offset."""
    year = fields.get("Y", 1900 * ones)
    offsets = "" if {"m", "d"} & {*fields} else "".join(letter for letter in fields if letter in "jUWGV")
    if "Y" in fields and not {*offsets} - {*"GV"}:
        if "V" in offsets and [*fields].index("Y") < [*fields].index("V"):
            return ones, ones < 0
        offsets = ""
    if not offsets:
        months = (year - 1970) * 12 + fields.get("m", fields.get("month", ones)) - 1
        days = first_of_month(months) + fields.get("d", ones) - 1
        return days, days < first_of_month(months + 1)
    if offsets == "j":
        days = first_of_year(year) + fields["j"] - 1
        return days, days < first_of_year(year + 1)
    if offsets in ("U", "W"):
        sunday_first, new_year = int(offsets == "U"), first_of_year(year)
        week_zero = new_year - 1 - weekday(new_year - 1 + sunday_first)
        day = (fields["w"] - 1 + sunday_first) % 7 if "w" in fields else 0
        return week_zero + 7 * fields[offsets] + day, ones > 0
    fourth = first_of_year(fields.get("G", year)) + 3  # of January, which is in the first ISO week
    days = fourth - weekday(fourth) + 7 * (fields.get("V", ones) - 1) + fields.get("u", ones) - 1
    return days, (ones > 0) & ({*offsets} <= {*"GV"})


def read_moments(texts: pa.Array, format: str) -> Flat:
    """Timestamps in UTC; NULL where a text does not fit."""
    pattern, letters = _pattern(format)
    whole, *groups = pc.extract_regex(texts, pattern).flatten()
    valid, ones = numbers(whole.is_valid(), BIGINT) > 0, np.ones(len(texts), np.int64)
    fields: dict[str, Array] = {}
    for letter, group in zip(letters, groups, strict=True):
        if letter in _NUMBERS:
            width, least, greatest = _NUMBERS[letter]
            number = numbers(pc.ascii_rpad(group, width, "0") if letter in "fg" else group, BIGINT)
            valid &= (number >= least) & (number <= greatest)
            if letter == "y":
                letter, number = "Y", number + np.where(number >= 69, 1900, 2000)
            fields[{"I": "H", "g": "f"}.get(letter, letter)] = number * (1000 if letter == "g" else 1)
        elif letter in _WORDS:
            fields["month" if letter in "bhB" else letter] = (
                numbers(_position_among(group, _WORDS[letter]), BIGINT) + 1
            )
    hour = fields.get("H", 0 * ones)
    if "p" in fields:
        valid &= hour <= 12
        hour = hour % 12 + 12 * (fields["p"] - 1)
    days, exists = _days(fields, ones)
    micros = (
        days * DAY
        + hour * HOUR
        + fields.get("M", 0) * MINUTE
        + fields.get("S", 0) * SECOND
        + fields.get("f", 0)
    )
    valid &= exists
    if "z" in letters:
        micros -= _offsets(groups[letters.index("z")])
    elif "Z" in letters:
        names = pc.dictionary_encode(groups[letters.index("Z")])
        for code, name in enumerate(names.dictionary.to_pylist()):
            rows = numbers(names.indices, BIGINT) == code
            if zone := find_zone(name):
                micros[rows] = to_utc(micros[rows], zone_number(zone))
            valid &= ~rows | (zone is not None)
    if not valid.all():
        special = _position_among(pc.ascii_trim_whitespace(texts), list(_SPECIAL))
        found = numbers(special.is_valid(), BIGINT) > 0
        micros[found], valid = (
            np.array(list(_SPECIAL.values()))[numbers(special, BIGINT)[found]],
            valid | found,
        )
    return Flat(TIMESTAMP, micros, valid.view(np.uint8))


def _bind(call: Call) -> Call:
    format = constant_format(call)
    zoned = format is not None and {"z", "Z"} & {*_pattern(format)[1]}
    return Call(call.name, call.args, TIMESTAMPTZ) if zoned else call


_READING = "VARCHAR, VARCHAR -> TIMESTAMP"


@by_first_vector(
    "try_strptime", _READING, bind=_bind, about="As strptime, but NULL if the text does not fit."
)
@by_first_vector("strptime", _READING, bind=_bind, can_raise=True, about="The timestamp in a formatted text.")
def _strptime(call: Call, texts: Values, format: str) -> Values:
    moments = read_moments(to_arrow(texts), format)
    if call.name == "strptime" and len(failed := np.flatnonzero(present(texts) & ~present(moments))):
        text = to_datums(texts)[failed[0]]
        raise InvalidInputError(f"cannot read {text!r} as a timestamp in the format {format!r}")
    return moments


@rewritten("strptime", "VARCHAR, LIST -> TIMESTAMP")
@rewritten("try_strptime", "VARCHAR, LIST -> TIMESTAMP")
def _by_the_first_that_fits(call: Call) -> Expr:
    text, given = call.args
    if not (isinstance(given, Literal) and isinstance(given.value, bytes) and given.value):
        raise BindError(f"{call.name} needs a constant list of one or more formats")
    *earlier, last = (
        coerce(Literal(each, given.type.element), VARCHAR) for each in unpack(given.value, given.type)
    )
    attempts = [resolution.call("try_strptime", (text, format)) for format in earlier]
    return resolution.call("coalesce", [*attempts, resolution.call(call.name, (text, last))])
