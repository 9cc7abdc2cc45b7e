"""Fuzzed texts are cast to lists and structs, and back, as DuckDB casts them."""

import math
import random
import re

import pyarrow as pa
import pytest

from oncedb.execution.kernels import batch_calls

PIECES = (*"[]{}(),:'\"\\ \t=-1aé\x01", "NULL", "null", "  ")
WORDS = ("a", "b c", "'x, y'", '"it\'s"', "''", "'null'", "nullable", "é:1", "'a\\'b'", "w" * 40)


def spelled(rng, shape):
    if rng.random() < 0.1:
        return rng.choice(("NULL", "null"))
    comma = rng.choice((", ", ", ", ",", " , "))
    if isinstance(shape, list):
        return f"[{comma.join(spelled(rng, shape[0]) for _ in range(rng.randrange(4)))}]"
    if isinstance(shape, dict):
        quote = rng.choice(("'", "'", '"', ""))
        return "{" + comma.join(f"{quote}{k}{quote}: {spelled(rng, v)}" for k, v in shape.items()) + "}"
    return rng.choice(shape)


def fuzzed(rng, shape):
    text = spelled(rng, shape)
    for _ in range(rng.choice((0, 0, 1, 1, 2))):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(("", rng.choice(PIECES))) + text[at + rng.randrange(2) :]
    return re.sub(r"\\(?=, ?['\"])", "", text)  # in `\,'` DuckDB takes the quote to be escaped


NUMBERS = ("1", "-20", "'3'", "2.5", "99999999999")
SHAPES = {
    "STRUCT(a INTEGER[], b VARCHAR)": {"a": [NUMBERS], "b": WORDS},
    "INTEGER[]": [NUMBERS],
    "VARCHAR[]": [WORDS],
    "VARCHAR[][]": [[WORDS]],
    "STRUCT(k BOOLEAN, s STRUCT(t VARCHAR))[]": [{"k": ("true", "false", "t"), "s": {"t": WORDS}}],
}
QUICK, *SLOW = SHAPES


@pytest.mark.parametrize("type", [QUICK, *(pytest.param(type, marks=pytest.mark.slow) for type in SLOW)])
@pytest.mark.parametrize("shortcut_rows", [0, math.inf], ids=["in generated code", "in Python"])
def test_fuzzed_texts(both, monkeypatch, type, shortcut_rows):
    monkeypatch.setattr(batch_calls, "SHORTCUT_ROWS", shortcut_rows)
    rng, count = random.Random(type), 600 if type == QUICK else 3000
    both.register("t", pa.table({"i": range(count), "s": [fuzzed(rng, SHAPES[type]) for _ in range(count)]}))
    rows = both.check(f"SELECT i, s, try_cast(s AS {type}) AS v, v::VARCHAR FROM t ORDER BY i")
    assert count / 3 < sum(value is not None for _, _, value, _ in rows) < count * 0.9
