from decimal import Decimal

import pytest

from oncedb.columns.tables import Field, TableRef
from oncedb.datatypes import types
from oncedb.sql import parse
from oncedb.sql.statements import (
    CreateIndex,
    CreateTable,
    DropIndex,
    DropTable,
    ForeignKey,
    Reset,
    Set,
)

U = TableRef("stored", "u")


def test_each_statement_of_a_script_has_its_own_text_and_parameters():
    first, second = parse("SELECT ';', ? ; ; -- a comment;\n FROM t WHERE a = ?;")
    assert (first.text, first.parameters) == ("SELECT ';', ? ", (0,))
    assert (second.text, second.parameters) == ("FROM t WHERE a = ?", (0,))
    assert parse(" -- nothing\n;") == []


def test_create_table(names):
    statement = names.bind("""
        CREATE OR REPLACE TABLE main.Staff (
            boss BIGINT REFERENCES staff, id INT PRIMARY KEY, mail VARCHAR(80) NOT NULL UNIQUE,
            pay NUMERIC(8, 2) NULL, c INT, e TEXT,
            UNIQUE (c, Pay), CONSTRAINT known FOREIGN KEY (e, c) REFERENCES V (e, c) NOT ENFORCED
        )""")
    fields = {"boss": types.BIGINT, "id": types.INTEGER, "mail": types.VARCHAR, "pay": types.decimal(8, 2)}
    fields |= {"c": types.INTEGER, "e": types.VARCHAR}
    assert statement == CreateTable(
        "Staff",
        tuple(Field(*pair) for pair in fields.items()),
        not_null=frozenset({1, 2}),
        primary_key=(1,),
        unique_keys=((2,), (4, 3)),
        foreign_keys=(ForeignKey((0,), "Staff", (1,)), ForeignKey((5, 4), "v", (1, 0), enforced=False)),
        or_replace=True,
    )


def test_create_table_from_a_query(names):
    statement = names.bind("CREATE TABLE IF NOT EXISTS w (x) AS SELECT 'a', 1 AS x, NULL AS n")
    assert statement.if_not_exists and not statement.or_replace
    assert statement.fields == (
        Field("x", types.VARCHAR),
        Field("x_1", types.INTEGER),
        Field("n", types.INTEGER),
    )
    assert names.run(statement.query) == [("a", 1, None)]


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("INSERT INTO V VALUES ('1', 2), (2.5, 'b'), (DEFAULT, NULL)", [(1, "2"), (3, "b"), (None, None)]),
        ("INSERT INTO v (E, c) VALUES ('a', 1 + 1)", [(2, "a")]),
        ("INSERT INTO v (e) SELECT c FROM v WHERE c = 10", [(None, "10")]),
        ("INSERT INTO v BY NAME SELECT 'a' AS E, 4::BIGINT AS c", [(4, "a")]),
        ("WITH x AS (SELECT 1, 2) INSERT INTO v FROM x", [(1, "2")]),
        ("INSERT INTO v DEFAULT VALUES", [(None, None)]),
    ],
)
def test_insert_has_the_tables_order_and_types(names, sql, rows):
    statement = names.bind(sql)
    assert statement.table == TableRef("stored", "v")
    assert [column.type for column in statement.query.outputs] == [types.INTEGER, types.VARCHAR]
    assert names.run(statement.query) == rows


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("DROP TABLE U", DropTable("u")),
        ("CREATE INDEX IF NOT EXISTS i ON u (C)", CreateIndex("i", U, (1,), if_not_exists=True)),
        ("DROP INDEX i", DropIndex("i")),
        ("SET Threads = 2 * 2", Set("threads", 4)),
        ("SET GLOBAL memory_limit TO '1GB'", Set("memory_limit", "1GB")),
        ("SET links = off", Set("links", "off")),
        ("SET links = false", Set("links", False)),
        ("SET ratio = -0.5", Set("ratio", Decimal("-0.5"))),
        ("SET links = DEFAULT", Reset("links")),
        ("RESET Links", Reset("links")),
    ],
)
def test_statement(names, sql, expected):
    assert names.bind(sql) == expected


@pytest.mark.parametrize("prefix", ["EXPLAIN", "explain analyze", "EXPLAIN (ANALYZE)"])
def test_explain(names, prefix):
    statement = names.bind(f"{prefix} (SELECT c FROM v WHERE c = ?)", 1)
    assert statement.analyze == (prefix != "EXPLAIN")
    assert statement.query.names == ("c",)


def test_alter_table_gives_only_the_foreign_keys_to_add(names):
    for sql, key in (
        ("FOREIGN KEY (c) REFERENCES v (c)", ForeignKey((1,), "v", (0,))),
        ("CONSTRAINT k FOREIGN KEY (a) REFERENCES t (b) NOT ENFORCED", ForeignKey((0,), "t", (1,), False)),
    ):
        statement = names.bind(f"ALTER TABLE u ADD {sql}")
        assert (statement.table, statement.definition.foreign_keys) == (U, (key,))
