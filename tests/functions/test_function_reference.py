"""The reference of functions is complete and current, and what it lacks is refused by name."""

from pathlib import Path

import pytest

from oncedb import functions
from oncedb.errors import BindError, UnsupportedError
from oncedb.functions.families import all_functions
from oncedb.functions.missing import MISSING, is_missing
from oncedb.functions.reference import reference

PAGE = Path(__file__).parents[2] / "docs" / "functions.md"


def test_the_page_is_current():
    current = PAGE.read_text(encoding="utf-8") == reference() + "\n"
    assert current, "run: python -m oncedb.functions.reference > docs/functions.md"


def test_every_function_of_duckdb_is_declared_or_refused(duck):
    kinds = "function_type IN ('scalar', 'macro', 'aggregate')"
    rows = duck.execute(f"SELECT lower(function_name) FROM duckdb_functions() WHERE {kinds}")
    names = {name for (name,) in rows.fetchall() if " " not in name}
    assert {name for name in names if not functions.is_builtin(name) and not is_missing(name)} == set()
    assert MISSING & set(all_functions()) == set()


def test_a_missing_function_is_refused_and_an_unknown_one_gets_a_hint(db):
    with pytest.raises(UnsupportedError, match="sleep_ms"):
        db.sql("SELECT sleep_ms(1)")
    with pytest.raises(BindError, match='Did you mean "regexp_extract"'):
        db.sql("SELECT regex_extract('a', 'a')")
