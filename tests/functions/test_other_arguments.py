"""A function whose constant arguments change under one plan gives what it gives with a plan of its own."""

import random
import re

import pytest
from function_cases import cases_by_line, load, quoted

from other_literals import counting_plans, outcome, outcome_of_its_own_plan

FIRST_OF_EACH_LINE = [cases[0] for cases in cases_by_line().values()]


def as_literal(text, type):
    if type == "VARCHAR" or (type in ("INTEGER", "BIGINT") and re.fullmatch(r"-?\d+", text)):
        return quoted(text) if type == "VARCHAR" else text
    return f"CAST({quoted(text)} AS {type})"


def count_reuses(db, case, rng):
    """The first argument is a column if there are others."""
    rows, reuses = [row for row in case.rows() if None not in row], 0
    load(db, case, rng.sample(rows, min(len(rows), 2)))
    with counting_plans() as planned:
        for row in rng.sample(rows, min(len(rows), 5)):
            operands = list(map(as_literal, row, case.types))
            sql = f"SELECT ({case.sql(['c0', *operands[1:]] if row[1:] else operands)})::VARCHAR FROM t"
            before, found = len(planned), outcome(db, sql)
            if len(planned) == before:
                reuses += 1
                assert found == outcome_of_its_own_plan(db, sql), sql
    return reuses


@pytest.mark.parametrize("part", [0, *(pytest.param(part, marks=pytest.mark.slow) for part in range(1, 12))])
def test_functions_take_other_constants(db, part):
    rng = random.Random(part)
    cases = [case for case in FIRST_OF_EACH_LINE[part::12] if "random" not in case.template]
    assert sum(count_reuses(db, case, rng) for case in cases)
