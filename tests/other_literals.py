"""Texts that differ from a query's only in their literals, and a count of the plans that are made."""

import re
from contextlib import contextmanager

import pytest

import oncedb
from oncedb.session.planning.stages import Stages

LITERAL = re.compile(r"'(?:[^']|'')*'|(?<![\w.$])\d+(?:\.\d+)?(?![\w.])")
NUMBERS = (
    "NULL",
    "0",
    "1",
    "2",
    "-3",
    "0.0",
    "2.5",
    "2.50000001",
    "1e2",
    "127",
    "128",
    "40000",
    "3000000000",
)
NUMBERS += ("99999999999999999999", "75.71428571428572", "'3'")
TEXTS = (
    "NULL",
    "''",
    "'x'",
    "'%'",
    "'_%'",
    "'%x%y'",
    "'it''s'",
    "'3'",
    "'2020-02-29'",
    f"'{'long' * 12}'",
    "7",
)


def nearby(spelling, rng):
    """Another literal of the same type and about the same size."""
    digits = [found.start() for found in re.finditer(r"\d", spelling)]
    if digits:
        at = digits[-1]
        return spelling[:at] + rng.choice([d for d in "123456789" if d != spelling[at]]) + spelling[at + 1 :]
    return re.sub(r"[a-z]", rng.choice("eixy"), spelling, count=1)


def far(spelling, rng):
    """NULL, zero, a negative or wider number, one of another type, or one that no column holds."""
    return rng.choice(TEXTS if spelling[0] == "'" else NUMBERS)


def with_other_literals(sql, rng, other, keep=lambda found: False):
    """One literal or several are replaced by `other(spelling, rng)`."""
    places = [found.start() for found in LITERAL.finditer(sql) if not keep(found)]
    chosen = places and rng.sample(places, rng.choice((1, 1, rng.randint(1, len(places)))))
    return LITERAL.sub(lambda found: other(found[0], rng) if found.start() in chosen else found[0], sql)


@contextmanager
def counting_plans():
    """Yields a list, which gains the text of each statement that is planned."""
    texts, plan = [], Stages.plan

    def counted(self, parsed, *rest):
        texts.append(parsed.text)
        return plan(self, parsed, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stages, "plan", counted)
        yield texts


def outcome(db, sql):
    """The names, types and rows, or the error and the text that it points at."""
    try:
        result = db.sql(sql)
        return result.columns, result.types, sorted(map(repr, result.fetchall()))
    except oncedb.InternalError:
        raise
    except oncedb.Error as error:
        return type(error), error.message, error.span and error.sql[error.span.start : error.span.end]


def outcome_of_its_own_plan(db, sql):
    """A script of two statements has no shape, so each of its literals is a plain one."""
    return outcome(db, f"SELECT 0;{sql}")
