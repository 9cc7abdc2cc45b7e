"""A type's name means the same in a reader's option, in SQL and to DuckDB."""

import pytest

import oncedb
from oncedb.datatypes.type_names import _KINDS, parse_type
from oncedb.errors import InvalidInputError

SIZED = (
    "CHARACTER(3)",
    "varchar(3)",
    "FLOAT(30)",
    "TIMESTAMP(6)",
    "INT ARRAY",
    "ROW(a INT)",
    "dec(5, 2)",
    "NUMERIC(7)",
    "INT[][]",
    'STRUCT(a INT, "b c" DATE[])',
)


def test_options_and_sql_read_types_alike(duck):
    db = oncedb.connect()
    for name in sorted({*_KINDS, *SIZED} - {"JSON"}):
        [expected] = duck.execute(f"SELECT typeof(NULL::{name})").fetchone()
        [in_sql] = db.sql(f"SELECT typeof(NULL::{name})").fetchone()
        assert (str(parse_type(name)), in_sql) == (expected, expected), name


def test_the_fields_of_a_struct_need_different_names():
    with pytest.raises(InvalidInputError, match="a name of its own"):
        parse_type("STRUCT(a INT, A INT)")
