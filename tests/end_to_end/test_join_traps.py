"""Small joins of kinds that other engines got wrong, with each optimisation on and off."""

import pytest

from oncedb.optimizer import OPTIONAL_RULES
from oracle import shared

SETTINGS = [
    "links = true",
    "links = false",
    "learn_links = false",
    "join_filter_limit = 0",
    "join_filter_limit = 1",
    "links = false; SET join_filter_limit = 0",
    f"disabled_rules = '{','.join(sorted(OPTIONAL_RULES))}'",
    *(pytest.param(f"disabled_rules = '{rule}'", marks=pytest.mark.slow) for rule in sorted(OPTIONAL_RULES)),
]


def records(text):
    """From a sqllogictest file: each SQL text, with its expected rows or, for a statement, None."""
    for block in text.split("\n\n"):
        if lines := [line for line in block.splitlines() if line and not line.startswith("#")]:
            sql, _, rows = "\n".join(lines[1:]).partition("\n----")
            yield sql, sorted(rows.strip("\n").splitlines()) if lines[0].startswith("query") else None


def as_text(row):
    return "\t".join("NULL" if value is None else str(value) for value in row)


@pytest.mark.parametrize("setting", SETTINGS, ids=lambda setting: setting[:60])
def test_join_traps(db, setting):
    db.sql(f"SET {setting}")
    wrong = []
    for sql, expected in records(shared("join_traps.test").read_text()):
        if expected is None:
            db.sql(sql)
            continue
        for run in range(1, 5):  # later runs use the links, and backward indexes, that earlier ones taught
            if (rows := sorted(map(as_text, db.sql(sql).fetchall()))) != expected:
                wrong.append(f"{sql}\n  run {run} gave {rows}, expected {expected}")
                break
    assert not wrong, "\n".join(wrong)
