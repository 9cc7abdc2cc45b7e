"""What the binder asks of the connection, and how tables and views are named."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

from oncedb.columns.tables import Catalog, Field, TableRef
from oncedb.data_classes import dataclass
from oncedb.datatypes.definitions import NO_REMARKS, NO_RULES, Definition, Remarks, RowRules
from oncedb.datatypes.types import Datum, SqlType
from oncedb.functions import PythonFunction
from oncedb.plan.expressions import Expr, Literal
from oncedb.plan.nodes import Query

MAIN = "main"  # the schema that every catalog has
INPUT = "<python input "  # starts the name that a relation's text gives to rows that Python holds
_PART = r'"(?:[^"]|"")*"|[^."]*'


class Schema(NamedTuple):
    catalog: str
    name: str


TEMPORARY = Schema("temp", MAIN)  # one connection's temporary tables and views, and its registered frames


class Name(NamedTuple):
    schema: Schema
    name: str

    @property
    def stored(self) -> str:
        """Storage has one string for a name: `t` in the schema main, and `s.t` in any other."""
        parts = (self.name,) if self.schema.name == MAIN else (self.schema.name, self.name)
        return ".".join('"' + p.replace('"', '""') + '"' if "." in p or '"' in p else p for p in parts)

    @staticmethod
    @lru_cache(maxsize=1024)
    def of_stored(catalog: str, stored: str) -> Name:
        match = re.fullmatch(rf"(?:({_PART})\.)?({_PART})", stored)
        parts = match.groups(MAIN) if match else (MAIN, stored)
        schema, name = (p[1:-1].replace('""', '"') if p.startswith('"') else p for p in parts)
        return Name(Schema(catalog, schema), name)


@dataclass(frozen=True)
class View:
    sql: str
    columns: tuple[str, ...] = ()  # new names for the query's first columns
    dialect: str = "duckdb"
    materialized: bool = False


class Reference(NamedTuple):
    fields: tuple[int, ...]
    parent: str  # as it is stored
    parent_fields: tuple[int, ...]
    enforced: bool


class NamedIndex(NamedTuple):
    name: str
    fields: tuple[int, ...]
    unique: bool


@dataclass(frozen=True)
class Entry:
    """A table or a view, spelled as the catalog spells it. Fields are named by position."""

    name: Name
    content: TableRef | View
    not_null: frozenset[int] = frozenset()
    primary_key: tuple[int, ...] = ()
    unique_keys: tuple[tuple[int, ...], ...] = ()
    defaults: tuple[tuple[int, str], ...] = ()  # SQL
    foreign_keys: tuple[Reference, ...] = ()
    indexes: tuple[NamedIndex, ...] = ()
    rules: RowRules = NO_RULES
    remarks: Remarks = NO_REMARKS


class Place(NamedTuple):
    """Where a database is."""

    path: str | None  # None in memory
    read_only: bool


@dataclass(frozen=True)
class Inventory:
    """What the functions that list the catalog show, besides tables and views."""

    places: Mapping[str, Place]  # by catalog, the database's own first
    definitions: Sequence[tuple[Name, Definition]]
    types: Sequence[tuple[Name, SqlType]]
    settings: Mapping[str, Literal]
    variables: Mapping[str, Literal]


class Names(Catalog, Protocol):
    def schemas(self) -> Sequence[Schema]:
        """All of them. The first is the database's own `main`."""

    def current_schema(self) -> Schema:
        """The one that USE chose."""

    def find(self, name: Name) -> Entry | None:
        """`name.schema` is one of `schemas`; the rest may be in any case."""

    def find_type(self, name: Name) -> SqlType | None:
        """Likewise, one that CREATE TYPE has made."""

    def find_definition(self, kind: str, name: Name) -> Definition | None:
        """Likewise, a macro or a sequence."""

    def macro_names(self) -> Container[str]:
        """The last part of every macro's name, in lower case. It spares most calls a search."""

    def sequence_function(self, name: Name, advances: bool) -> PythonFunction:
        """`nextval` or `currval` of a sequence that exists. It takes no arguments."""

    def attached_databases(self) -> Container[str]:
        """Their catalogs. Unlike attached folders of repositories, they can be changed."""

    def sql_variable(self, name: str) -> Literal | None:
        """What SET VARIABLE has given a name, which is in lower case."""

    def inventory(self) -> Inventory:
        """A statement that asks is planned anew for each run."""

    def names(self) -> Sequence[Name]:
        """Those of the `entries`, which take much longer to get."""

    def entries(self) -> Sequence[Entry]:
        """Everything that `find` knows."""

    def function(self, name: str, args: Sequence[object], options: Mapping[str, object]) -> TableRef:
        """A table function's table, given Python values. `FROM 'path'` is the function `read_file`.

        Names arrive in lower case. An unknown function is an error that this method raises.
        """

    def variable(self, name: str) -> TableRef | View | None:
        """The data frame or the relation in the caller's Python variable of exactly this name."""

    def file_into(self, path: str, fields: Sequence[Field], options: Mapping[str, object]) -> TableRef:
        """For COPY FROM: a file whose text is read as those fields. A Parquet file keeps its own."""

    def python_function(self, name: str) -> PythonFunction | None:
        """One that the user has given to the connection."""

    def evaluate(self, expr: Expr) -> Datum:
        """The value of an expression that reads no column and no parameter."""

    def rows(self, query: Query) -> Sequence[tuple[Datum, ...]]:
        """Those of a query without parameters. A statement that asks is planned anew for each run."""

    def now(self) -> int:
        """The statement's time, as a TIMESTAMPTZ. A statement that asks is planned anew for each run."""

    def git_folders(self) -> Sequence[str]:
        """The attached folders of repositories, the one in use first."""

    def git_budget(self) -> int:
        """How many bytes of results from git's objects the process may keep."""
