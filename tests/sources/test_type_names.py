"""A type's name means the same in a reader's option, in SQL and to DuckDB."""

import pytest

from oncedb.errors import InvalidInputError
from oncedb.sources.type_names import _KINDS, named_type
from oncedb.sql.type_names import parse_type

SIZED = (
    "CHARACTER(3)",
    "varchar(3)",
    "DEC",
    "dec(5, 2)",
    "NUMERIC(7)",
    "INT[][]",
    'STRUCT(a INT, "b c" DATE[])',
)


def test_options_and_sql_read_types_alike(duck):
    for name in sorted({*_KINDS, *SIZED} - {"JSON"}):
        [expected] = duck.execute(f"SELECT typeof(NULL::{name})").fetchone()
        assert (str(named_type(name)), str(parse_type(name))) == (expected, expected), name


def test_the_fields_of_a_struct_need_different_names():
    with pytest.raises(InvalidInputError, match="a name of its own"):
        named_type("STRUCT(a INT, A INT)")
