"""To the last bit: `round` of floats, and conversions between floats and exact numbers."""

import math
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest


def column(db, sql):
    return [value for (value,) in db.sql(sql).fetchall()]


def near_halves(rng, places):
    for _ in range(300):
        x = float(f"{rng.choice('+-')}{rng.randrange(10 ** rng.randint(0, 17))}5e{-places - 1}")
        yield from (x, math.nextafter(x, 0))


def test_the_cases_that_people_try(db):
    sql = "SELECT round(2.675e0, 2), round(-2.675::DOUBLE, 2), round(0.125e0, 2), 0.9999999999999999::DOUBLE"
    assert db.sql(sql).fetchall() == [(2.67, -2.67, 0.13, 0.9999999999999999)]


@pytest.mark.parametrize("type", ["DOUBLE", "FLOAT"])
@pytest.mark.parametrize("function", ["round", "round_even", "trunc"])
def test_floats_are_rounded_as_in_duckdb(both, function, type):
    rng, largest = random.Random(1), float(np.finfo(np.float32 if type == "FLOAT" else np.float64).max)
    places = (-400, -308, -38, -23, -2, 0, 1, 2, 3, 9, 15, 22, 23, 300, 400)
    edges = (0.0, -0.0, -0.001, largest, -largest, math.inf, math.nan)
    rows = [(x, p) for p in places for x in (*near_halves(rng, p), *edges) if not largest < abs(x) < math.inf]
    both.register("t", pa.table(list(zip(*rows, strict=True)), names=["x", "p"]))
    for given in ("p::INT", 2, 0, -2, 23):
        sql = f"SELECT x, p, {function}(x::{type}, {given}) FROM t"
        pairs = zip(both.db.sql(sql), both.duck.sql(sql).fetchall(), strict=True)
        assert [(ours, theirs) for ours, theirs in pairs if repr(ours) != repr(theirs)] == []


def nearest_float(exact):
    guess = np.float32(float(exact))
    around = (np.nextafter(guess, np.float32(toward)) for toward in (-math.inf, guess, math.inf))
    return float(min(around, key=lambda x: (abs(Fraction(float(x)) - exact), x.view(np.int32) & 1)))


def hard_numbers(rng, precision, scale):
    """Of every length, and on both sides of the points that lie halfway between two floats."""
    yield from (0, 1, 10**precision - 1)
    for _ in range(200):
        yield (number := rng.randrange(1, 10 ** rng.randint(1, precision)))
        fraction, exponent = math.frexp(number / 10**scale)
        for digits in (24, 53):
            halfway = (int(fraction * 2**digits) + Fraction(1, 2)) * Fraction(2) ** (exponent - digits)
            yield from (min(int(halfway * 10**scale) + step, 10**precision - 1) for step in (-1, 0, 1))


@pytest.mark.parametrize(
    ("precision", "scale"),
    [(4, 2), (9, 3), (12, 11), (18, 2), (18, 16), (38, 0), (38, 1), (38, 23), (38, 38)],
)
def test_a_decimal_becomes_the_nearest_float(db, precision, scale):
    rng = random.Random(2)
    values = [Decimal(f"{n * rng.choice((1, -1))}e-{scale}") for n in hard_numbers(rng, precision, scale)]
    db.register("t", pa.table({"d": pa.array(values, pa.decimal128(precision, scale))}))
    assert column(db, "SELECT d::DOUBLE FROM t") == list(map(float, values))
    assert column(db, "SELECT d::FLOAT FROM t") == [nearest_float(Fraction(value)) for value in values]
    literals = ", ".join(f"'{value:f}'::DECIMAL({precision}, {scale})::DOUBLE" for value in values[:30])
    assert db.sql(f"SELECT {literals}").fetchone() == tuple(map(float, values[:30]))


@pytest.mark.parametrize(("precision", "scale"), [(18, 0), (18, 2), (36, 0), (36, 30)])
def test_a_mean_of_exact_numbers_is_rounded_once(db, precision, scale):
    rng = random.Random(3)
    sizes = [10 ** rng.randint(0, precision) for _ in range(300)]
    groups = [[0], *([rng.randrange(1 - size, size) for _ in range(rng.randint(1, 7))] for size in sizes)]
    keys = [key for key, group in enumerate(groups) for _ in group]
    values = [Decimal(f"{n}e-{scale}") for group in groups for n in group]
    db.register("t", pa.table({"k": keys, "d": pa.array(values, pa.decimal128(precision, scale))}))
    means = [sum(group) / (len(group) * 10**scale) for group in groups]
    assert column(db, "SELECT avg(d) FROM t GROUP BY k ORDER BY k") == means


def test_floats_become_wide_integers_and_back(db):
    rng = random.Random(4)
    values = [rng.uniform(-1, 1) * 2.0**power for power in range(128) for _ in range(4)]
    values += [2.0**63, -(2.0**63), 2.0**64, -(2.0**127), 2.0**127]
    db.register("t", pa.table({"x": values}))
    for type, low, high in (("HUGEINT", -(2**127), 2**127), ("UBIGINT", 0, 2**64)):
        wholes = [round(x) if low <= round(x) < high else None for x in values]
        assert column(db, f"SELECT TRY_CAST(x AS {type}) FROM t") == wholes
        assert column(db, f"SELECT TRY_CAST(x AS {type})::DOUBLE FROM t") == wholes


def test_text_and_the_mean_of_a_list_are_rounded_once(both):
    texts = ["16777217.0000000001", "16777217", " 16777218.9999999999", "-1.00000005960464477539062500001"]
    floats = ", ".join(f"'{text}'::FLOAT" for text in [*texts, "1_0", "inf", "1e-999999999"])
    sql = f"SELECT {floats}, list_avg([n, n, n]), list_avg([0.1, 0.2]) FROM (SELECT {2**53 + 1} AS n)"
    assert both.db.sql(sql).fetchall() == both.duck.sql(sql).fetchall()
