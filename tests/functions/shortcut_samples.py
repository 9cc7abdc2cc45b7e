"""Seeded values for the shortcuts: mostly plain ones, some at the edges, and texts with a mistake."""

import datetime as dt
import json
import math
import random
import struct

import pyarrow as pa

MARKS = "0123456789+-.eE:_ TZ/x\té"
WORDS = ("", "N/A", "null", "e5", "x1", "Inf", "infinity", "NaN", "EPOCH", "t", "@1", "é")
ATOMS = r"a a a b b 1 é . - \d \w \s \W \S \$ \n [ab] [^a] [a-b1-] [^\d\s] [-A] [$\W]"
DAY = 86_400_000_000


def mutated(rng, text):
    """One in four has a character added, dropped or replaced, and a few are words instead."""
    if rng.random() < 0.03:
        return rng.choice(WORDS)
    if rng.random() < 0.75:
        return text
    at = rng.randint(0, len(text))
    return text[:at] + rng.choice(["", rng.choice(MARKS)]) + text[at + rng.randint(0, 1) :]


def integer(rng):
    edge = rng.choice([2 ** rng.choice([7, 8, 15, 16, 31, 32, 53, 63]), 10 ** rng.randint(0, 18)])
    size = rng.choice([edge + rng.randint(-2, 1), rng.getrandbits(rng.randint(1, 63))])
    return max(min(rng.choice([size, size, -size]), 2**63 - 1), -(2**63))


def double(rng):
    return rng.choice([1, -1]) * rng.choice(
        [
            struct.unpack("d", rng.randbytes(8))[0],
            rng.random() * 10.0 ** rng.randint(-7, 18),
            round(rng.random() * 1000, rng.randint(0, 4)),
            rng.randint(0, 10**5) / rng.choice([1, 7, 8, 1000]),
            2.0 ** rng.randint(-1074, 1023),
            float(f"1e{rng.randint(-323, 308)}"),
            rng.choice([0.0, math.inf, math.nan, 5e-324, 2.2250738585072014e-308, 1.7976931348623157e308]),
        ]
    )


def number_text(rng):
    digits = str(rng.getrandbits(rng.randint(1, 66)))
    point = rng.randint(0, len(digits))
    spellings = [
        str(integer(rng)),
        repr(double(rng)),
        f"{double(rng):.17e}",
        f"{rng.choice(['', '-', '00'])}{digits[:point]}.{digits[point:]}",
        f"{digits}e{rng.randint(-345, 310)}",
        f"{rng.randint(-300, 300)}.{rng.choice(['5', '495', '005', '995'])}",
        str((2 * rng.getrandbits(rng.choice([24, 53])) + 1) << rng.randint(0, 5)),  # between two floats
    ]
    return mutated(rng, rng.choice(spellings))


def micros(rng):
    day = rng.choice([rng.randint(-719_162, 2_932_896), rng.randint(0, 25_000), rng.randint(0, 25_000)])
    day = rng.choice([-719_163, -719_162, 2_932_896, 2_932_897, 10**7]) if rng.random() < 0.05 else day
    step = 10 ** rng.randint(0, 11)
    return day * DAY + rng.randrange(DAY) // step * step


def moment(rng):
    return dt.datetime.min + dt.timedelta(microseconds=(micros(rng) + 719_162 * DAY) % (3_652_059 * DAY))


def moment_text(rng):
    text = moment(rng).isoformat(rng.choice(" T"))
    if rng.random() < 0.1:
        text = f"{rng.choice(['0000', '1900', '2000', '2023'])}-02-{rng.randint(28, 30)} 24:00:00"
    zone = rng.choice(["", "", "Z", "+02", "-0330", "+05:45", "-99:99", "+01:02:03", " UTC"])
    return mutated(rng, rng.choice([text[:10], text[11:] + zone, text + zone, text + zone]))


def formatted(format):
    def text(rng):
        value = moment(rng).replace(tzinfo=dt.timezone(dt.timedelta(minutes=rng.randint(-700, 700))))
        return mutated(rng, rng.choice([str, str, str.upper])(value.strftime(format)))

    return text


def word(rng):
    alphabet = rng.choice(["ab", "abcde", "abcde", 'aZ09 ~%,.\0\x7f"\\-_/+', "aé́€😀"])
    length = rng.choice([rng.randint(0, 6), rng.randint(0, 20), rng.randint(0, 20), rng.randint(50, 130)])
    return "".join(rng.choices(alphabet, k=length))


def document(rng):
    def value(depth):
        kind = rng.randrange(8 if depth else 5)
        if kind < 5:
            return [
                integer(rng),
                round(rng.random(), 3),
                word(rng)[:5],
                "x",
                rng.choice([True, False, None]),
            ][kind]
        members = [value(depth - 1) for _ in range(rng.randint(0, 3))]
        return members if kind == 5 else dict(zip(rng.sample("abc", 3), members, strict=False))

    separators = rng.choice([(",", ":"), (", ", ": ")])
    whole = rng.choice([value(3), {"b": value(2), "a": value(2)}])
    return json.dumps(whole, separators=separators, ensure_ascii=rng.random() < 0.3)


def broken_document(rng):
    text = document(rng)
    at = rng.randint(0, len(text))
    return text[:at] + rng.choice(["", *'{}[]",:0-.e\\\n']) + text[at + rng.randint(0, 1) :]


def line(rng):
    return "".join(rng.choices([*"aabbA1- \né€$", "ab"], k=rng.randint(0, 12)))


def pattern(rng, depth=2):
    def piece():
        if rng.random() < 0.12:
            return rng.choice(["^", "$", r"\b"])
        atom = rng.choice(ATOMS.split())
        if depth and rng.random() < 0.3:
            atom = f"({rng.choice(['', '', '?:'])}{pattern(rng, depth - 1)})"
        repeat = rng.choice(["", "", "", "", "+", "+", "*", "?", "{2}", "{1,2}", "{2,}", "{0,2}"])
        return atom + repeat + "?" * (repeat != "" and rng.random() < 0.25)

    return "|".join(
        "".join(piece() for _ in range(rng.randint(1, 3))) for _ in range(rng.choice([1, 1, 1, 2]))
    )


def table(rows, seed, **columns):
    """A column for each function of a generator, with some NULLs; and `i`, the row's number."""
    rng = random.Random(seed)
    made = {
        name: [None if rng.random() < 0.03 else make(rng) for _ in range(rows)]
        for name, make in columns.items()
    }
    return pa.table({"i": range(rows), **made})
