"""Every function and cast against DuckDB, on columns and on constants, with NULLs and extreme values.

The default run takes one case of every few lines of cases.txt, and the slow run one of every line and of each
function. With ONCEDB_ALL_FUNCTION_CASES=1 the slow run takes them all, which needs about ten minutes.
"""

import os
import re

import duckdb
import pytest
from function_cases import cases_by_line, differences

import oncedb
from oncedb.execution.kernels import batch_calls
from oncedb.functions.families import all_functions
from oncedb.functions.reference import documented
from oncedb.functions.shortcuts import SHORTCUTS

LINES = cases_by_line()
QUICK = [cases[0] for cases in LINES.values()][::3]
# Operators, and the functions that the binder gives for SQL's own syntax.
WRITTEN_AS_SYNTAX = {"and", "or", "not", "case", "in", "is_null", "is_not_null", "is_not_distinct", "negate"}
WRITTEN_AS_SYNTAX |= {"like", "ilike", "glob", "list_value"}


def functions_of(case):
    names = (name.lower() for name in re.findall(r"(\w+)\(", case.template))
    return {all_functions()[name].name for name in names if name in all_functions()}


def thorough():
    seen = set()
    for cases in LINES.values():
        for position, case in enumerate(cases):
            if os.environ.get("ONCEDB_ALL_FUNCTION_CASES") or not position or functions_of(case) - seen:
                yield case
            seen |= functions_of(case)


@pytest.fixture(scope="module")
def connections():
    with oncedb.connect() as db, duckdb.connect(config={"threads": 1}) as duck:
        duck.execute("SET TimeZone = 'UTC'")
        yield db, duck


@pytest.mark.parametrize(
    "case",
    [*QUICK, *(pytest.param(case, marks=pytest.mark.slow) for case in thorough() if case not in QUICK)],
    ids=str,
)
def test_case_agrees_with_duckdb(connections, case):
    assert list(differences(*connections, case, samples=2)) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [case for case in thorough() if functions_of(case) & SHORTCUTS.keys() or "CAST" in str(case)],
    ids=str,
)
def test_case_agrees_with_duckdb_through_its_shortcut(connections, monkeypatch, case):
    monkeypatch.setattr(batch_calls, "SHORTCUT_ROWS", 0)
    with oncedb.connect() as db:  # which has no kernels from before
        assert list(differences(db, connections[1], case, samples=2)) == []


def test_every_function_has_a_case():
    covered = {name for cases in LINES.values() for case in cases for name in functions_of(case)}
    named = {function.name for function in documented() if function.name.isidentifier()}
    assert named - covered - WRITTEN_AS_SYNTAX == set()
