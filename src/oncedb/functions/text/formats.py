"""Values laid out for people to read: printf, format, sizes and bars."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator

from oncedb.datatypes.types import BOOLEAN, DOUBLE, VARCHAR, Datum
from oncedb.errors import InvalidInputError, OutOfRangeError, UnsupportedError
from oncedb.functions.batches import by_row
from oncedb.functions.casts import coerce
from oncedb.plan.expressions import Call

PERCENT = r"%%|%(?:(\d+)\$)?([-+ #0,_']*)(\*|\d{0,6})(?:\.(\*|\d{0,4}))?(?:hh?|ll?|[jztL])?(.?)"
BRACES = r"\{\{|\}\}|\{(\d*)(?::((?:[^{}]|\{\d*\})*))?\}|[{}]"
_LAYOUT = r"(.?[<>^=])?([-+ ]?#?0?)(\d{0,6})([,_']|t.)?(?:\.(\d{1,4}))?([a-zA-Z]?)"
_LETTERS = {bool: "sdxXob", int: "dxXobc", float: "eEfFgG", str: "s"}
SIZES = {"format_bytes": (1024, "KiB MiB GiB TiB PiB"), "formatreadabledecimalsize": (1000, "kB MB GB TB PB")}
BAR_WIDTH, WIDEST_BAR = 80, 1000
_EIGHTHS = " ▏▎▍▌▋▊▉"


def _bind(call: Call) -> Call:
    """Each value becomes an integer, a double, a boolean or text."""
    kept = (arg.type if arg.type.is_integer or arg.type == BOOLEAN else None for arg in call.args)
    args = (
        coerce(arg, type or (DOUBLE if arg.type.is_numeric else VARCHAR))
        for arg, type in zip(call.args, kept, strict=True)
    )
    return Call(call.name, tuple(args), call.type)


def _argument(values: tuple[Datum, ...], position: int) -> Datum:
    if not 0 <= position < len(values):
        raise InvalidInputError(f"the format asks for more than the {len(values)} values given")
    return values[position]


def _laid_out(value: Datum, layout: str) -> str:
    """By Python's format language. DuckDB's adds other separators of thousands: `'`, and `t` with any."""
    if (match := re.fullmatch(_LAYOUT, layout, re.DOTALL)) is None or match[6] in ("a", "A", "n"):
        raise UnsupportedError(f'the format specifier "{layout}" is not supported')
    if match[6] not in _LETTERS[type(value)] or (isinstance(value, str) and match[2]):
        raise InvalidInputError(f'"{layout}" cannot format the value {value!r}')
    if separator := (match[4] or "")[-1:]:
        layout = f"{layout[: match.start(4)]},{layout[match.end(4) :]}"
    try:
        text = format(str(value).lower() if isinstance(value, bool) and match[6] in "s" else value, layout)
    except (ValueError, OverflowError) as error:
        raise InvalidInputError(f'"{layout}" cannot format the value {value!r}: {error}') from None
    if match[6] == "o" and "#" in match[2]:
        return _laid_out(text.strip().replace("0o0", "0o").replace("0o", "0"), f"{match[1] or '>'}{match[3]}")
    return (
        text.translate({ord(","): separator, ord("."): "," if separator == "." else "."})
        if separator
        else text
    )


_FORMATTING = ("VARCHAR -> VARCHAR", "VARCHAR, ANY... -> VARCHAR")


@by_row("format", *_FORMATTING, bind=_bind, can_raise=True, about="With each `{}` or `{:.2f}` made a value.")
def format_braces(template: str, *values: Datum) -> str:
    positions, numbered = itertools.count(), set[bool]()

    def fill(match: re.Match[str]) -> str:
        if match[0] in ("{{", "}}"):
            return match[0][0]
        if match[1] is None:
            raise InvalidInputError(f"the format {template!r} has a brace that is not part of a {{}}")
        numbered.add(bool(match[1]))
        if len(numbered) > 1:
            raise InvalidInputError(f"the format {template!r} mixes {{}} with numbered places")
        value = _argument(values, int(match[1]) if match[1] else next(positions))
        return _laid_out(value, re.sub(BRACES, fill, match[2] or ""))

    return re.sub(BRACES, fill, template)


def percent_flags(flags: str, *, is_text: bool) -> tuple[str, str, str]:
    """The alignment, sign and grouping of a layout. Without an alignment it is filled with zeros."""
    align = "<" if "-" in flags else "" if "0" in flags and not is_text else ">"
    sign, grouping = ("".join([flag for flag in choices if flag in flags][:1]) for choices in ("+ ", ",_'"))
    return align, sign + "#" * ("#" in flags), grouping


def _fill_percent(match: re.Match[str], values: tuple[Datum, ...], positions: Iterator[int]) -> str:
    if match[0] == "%%":
        return "%"
    position, flags, *sizes, letter = match.groups()
    width, precision = (str(_argument(values, next(positions))) if size == "*" else size for size in sizes)
    value = _argument(values, int(position) - 1 if position else next(positions))
    if not letter.isalpha():
        raise InvalidInputError(f'"{match[0]}" is not a format specifier')
    if isinstance(value, int) and value < 0 and letter in "xXou":
        value %= 2**64
    letter = "d" if letter in "iu" else letter
    align, sign, grouping = percent_flags(flags, is_text=isinstance(value, str))
    if isinstance(value, int) and precision is not None:  # the fewest digits; a bare point groups them
        padding = (
            f"0{int(precision) + (value < 0 or sign[:1] in ('+', ' '))}" if precision.isdecimal() else "t."
        )
        return _laid_out(_laid_out(value, f"{sign}{padding}{letter}"), f"{align or '>'}{width}")
    places = "" if precision is None else f".{precision or 0}"
    return _laid_out(value, f"{align}{sign}{'0' * (not align)}{width}{grouping}{places}{letter}")


@by_row(
    "printf", *_FORMATTING, bind=_bind, can_raise=True, about="With each `%s`, `%d` or `%.2f` made a value."
)
def format_percents(template: str, *values: Datum) -> str:
    positions = itertools.count()
    return re.sub(PERCENT, lambda match: _fill_percent(match, values, positions), template, flags=re.DOTALL)


def _sizes(names: str) -> None:
    base, units = SIZES[names.split()[0]]

    @by_row(names, "BIGINT -> VARCHAR", about=f"A number of bytes in {units.replace(' ', ', ')}.")
    def size(count: int) -> str:
        for power, unit in reversed([*enumerate(units.split(), 1)]):
            whole, rest = divmod(abs(count) // base ** (power - 1), base)
            if whole:
                return f"{'-' * (count < 0)}{whole}.{rest * 10 // base} {unit}"
        return f"{count} byte{'s' * (abs(count) != 1)}"


_sizes("format_bytes formatreadablesize pg_size_pretty")
_sizes("formatreadabledecimalsize")


@by_row(
    "bar",
    "DOUBLE, DOUBLE, DOUBLE -> VARCHAR",
    "DOUBLE, DOUBLE, DOUBLE, DOUBLE -> VARCHAR",
    can_raise=True,
    about="A bar that shows a value between a least and a greatest, up to a width (80).",
)
def _bar(value: float, least: float, greatest: float, width: float = BAR_WIDTH) -> str:
    if not 1 <= width <= WIDEST_BAR:
        raise OutOfRangeError(f"a bar is from 1 to {WIDEST_BAR} wide, not {width}")
    if math.isnan(greatest) or not value > least:
        length = 0.0
    else:
        length = width if value >= greatest else width * (value - least) / (greatest - least)
    if not math.isfinite(length):
        raise OutOfRangeError("the length of a bar must be finite")
    full, eighths = divmod(int(length * 8), 8)
    return ("█" * full + _EIGHTHS[eighths].strip()).ljust(int(width))
