"""SHOW and DESCRIBE, with the columns that MySQL gives them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from oncedb.columns.arrow import to_arrow
from oncedb.columns.datum import from_datums
from oncedb.columns.vectors import Relation
from oncedb.datatypes.types import BIGINT, DOUBLE, VARCHAR, Datum
from oncedb.errors import UnsupportedError
from oncedb.server.mysql.phrases import Phrase
from oncedb.server.mysql.tables import Catalog, Table
from oncedb.server.mysql.variables import Variables
from oncedb.session import Session
from oncedb.session.answers import Answer
from oncedb.sql.mysql.catalog import COLLATION, database_name
from oncedb.sql.mysql.words import quoted_name
from oncedb.sql.names import View

_TYPES = dict.fromkeys(("Id", "Time", "Non_unique", "Seq_in_index", "Maxlen", "Sortlen", "Code"), BIGINT) | {
    "Progress": DOUBLE
}
_COLUMNS = "Field", "Type", "Null", "Key", "Default", "Extra"
_FULL_COLUMNS = "Field", "Type", "Collation", *_COLUMNS[2:], "Privileges", "Comment"
_INDEX_COLUMNS = (
    *("Table", "Non_unique", "Key_name", "Seq_in_index", "Column_name", "Collation", "Cardinality"),
    *("Sub_part", "Packed", "Null", "Index_type", "Comment", "Index_comment"),
)
_CHARSETS = ("latin1", "cp1252 West European", "latin1_bin", 1), ("utf8mb4", "UTF-8 Unicode", COLLATION, 4)
_COLLATIONS = ("latin1_bin", "latin1", 47, "Yes", "Yes", 1), (COLLATION, "utf8mb4", 46, "Yes", "Yes", 1)
_LISTING = "the rows of SHOW"  # a table's name


def listing(names: Sequence[str], rows: Iterable[Sequence[Datum]]) -> Answer:
    rows = list(rows)
    vectors = (
        from_datums([row[k] for row in rows], _TYPES.get(name, VARCHAR)) for k, name in enumerate(names)
    )
    return Answer(tuple(names), Relation(tuple(vectors), len(rows)))


def show(phrase: Phrase, session: Session, variables: Variables, status: Mapping[str, int]) -> Answer:
    catalog = Catalog(session)
    if phrase.expect("SHOW", "DESCRIBE", "DESC") != "SHOW":
        answer = listing(_COLUMNS, _table(phrase, catalog).columns(full=False))
        return _like(answer, phrase.name(), phrase, session) if phrase.next_key else answer
    answer = _whole(phrase, catalog, variables, status)
    if phrase.accept("LIKE"):
        return _like(answer, phrase.name(), phrase, session)
    if phrase.accept("WHERE"):
        return _filtered(answer, session, phrase.rest())
    phrase.end()
    return answer


def _whole(phrase: Phrase, catalog: Catalog, variables: Variables, status: Mapping[str, int]) -> Answer:
    full = bool(phrase.accept("FULL"))
    phrase.accept("GLOBAL", "SESSION")
    if phrase.accept("DATABASES", "SCHEMAS"):
        return listing(["Database"], zip(sorted(set(map(database_name, catalog.schemas)))))
    if phrase.accept("TABLES"):
        schema = catalog.schema(phrase.name() if phrase.accept("FROM", "IN") else None)
        entries = catalog.entries(schema)
        rows = (
            (each.name.name, "VIEW" if isinstance(each.content, View) else "BASE TABLE") for each in entries
        )
        return listing([f"Tables_in_{database_name(schema)}", "Table_type"][: 1 + full], rows)
    if phrase.accept("COLUMNS", "FIELDS"):
        phrase.expect("FROM", "IN")
        return listing(_FULL_COLUMNS if full else _COLUMNS, _table(phrase, catalog).columns(full=full))
    if phrase.accept("INDEX", "INDEXES", "KEYS"):
        phrase.expect("FROM", "IN")
        return listing(_INDEX_COLUMNS, _table(phrase, catalog).index_rows())
    if phrase.accept("CREATE TABLE", "CREATE VIEW"):
        table = _table(phrase, catalog)
        kind = "View" if isinstance(table.entry.content, View) else "Table"
        return listing([kind, f"Create {kind}"], [(table.name, table.definition(catalog))])
    if phrase.accept("VARIABLES"):
        values = ((name, variables[name]) for name in variables.names())
        return listing(["Variable_name", "Value"], ((n, "" if v is None else str(v)) for n, v in values))
    if phrase.accept("STATUS"):
        return listing(["Variable_name", "Value"], ((name, str(status[name])) for name in sorted(status)))
    if phrase.accept("WARNINGS"):
        return listing(["Level", "Code", "Message"], [])
    if phrase.accept("CHARACTER SET", "CHARSET"):
        return listing(["Charset", "Description", "Default collation", "Maxlen"], _CHARSETS)
    if phrase.accept("COLLATION"):
        return listing(["Collation", "Charset", "Id", "Default", "Compiled", "Sortlen"], _COLLATIONS)
    raise UnsupportedError(f"SHOW {phrase.rest()[:40]} is not supported")


def _table(phrase: Phrase, catalog: Catalog) -> Table:
    database, name = None, phrase.name()
    if phrase.accept("."):
        database, name = name, phrase.name()
    return catalog.table(phrase.name() if phrase.accept("FROM", "IN") else database, name)


def _like(answer: Answer, pattern: str, phrase: Phrase, session: Session) -> Answer:
    phrase.end()
    return _filtered(answer, session, f"lower({quoted_name(answer.names[0])}) LIKE ?", pattern.lower())


def _filtered(answer: Answer, session: Session, condition: str, *parameters: object) -> Answer:
    session.register(_LISTING, pa.table(list(map(to_arrow, answer.relation.vectors)), answer.names))
    try:
        return session.execute(f"SELECT * FROM {quoted_name(_LISTING)} WHERE {condition}", parameters)
    finally:
        session.unregister(_LISTING)
