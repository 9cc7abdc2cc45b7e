"""Bound statements: what a piece of SQL asks for, with names resolved and types settled.

The name of an existing table or field is spelled as the catalog spells it. A table or view that is
named by a string has its `Name.stored`.
"""

from __future__ import annotations

from dataclasses import field

from oncedb.columns.tables import Field, TableRef
from oncedb.credentials import Secret
from oncedb.data_classes import dataclass
from oncedb.datatypes.definitions import NO_RULES, Definition, RowRules
from oncedb.datatypes.types import SqlType
from oncedb.plan.expressions import Literal
from oncedb.plan.nodes import Query
from oncedb.sql.names import Schema, View


@dataclass(frozen=True)
class _Bound:
    # Indexes of the parameters whose value, not only whose type, went into this statement: `LIMIT ?`.
    assumed_parameters: frozenset[int] = field(default=frozenset(), kw_only=True)
    # The attached database that it changes, unless it has a `table`, which says so itself.
    catalog: str = field(default="", kw_only=True)


@dataclass(frozen=True)
class Select(_Bound):
    query: Query


@dataclass(frozen=True)
class ForeignKey:
    """`fields` of the child match `parent_fields` of `parent` pairwise; all are positions.

    The types of each pair are equal, or are both integers. `parent` is the child's own name in a
    table that refers to itself. Whether the parent's fields are unique is not checked here.
    """

    fields: tuple[int, ...]
    parent: str
    parent_fields: tuple[int, ...]
    enforced: bool = True


@dataclass(frozen=True)
class CreateTable(_Bound):
    """With a `query`, its outputs are the table's rows, and match `fields` in order and type.

    Whether the table exists is for the executor to check.
    """

    name: str
    fields: tuple[Field, ...]
    not_null: frozenset[int] = frozenset()  # includes the primary key's fields
    primary_key: tuple[int, ...] = ()  # empty for none
    unique_keys: tuple[tuple[int, ...], ...] = ()  # apart from the primary key
    foreign_keys: tuple[ForeignKey, ...] = ()
    query: Query | None = None
    or_replace: bool = False
    if_not_exists: bool = False
    temporary: bool = False
    defaults: tuple[tuple[int, str], ...] = ()  # SQL, by field
    partitioned_by: tuple[int, ...] = ()
    rules: RowRules = NO_RULES


@dataclass(frozen=True)
class CreateView(_Bound):
    name: str
    view: View
    or_replace: bool = False
    if_not_exists: bool = False
    temporary: bool = False


@dataclass(frozen=True)
class Refresh(_Bound):
    """REFRESH MATERIALIZED VIEW. The query reads the view, so preparing it brings that up to date."""

    query: Query


@dataclass(frozen=True)
class DropView(_Bound):
    """The view exists, unless `if_exists` is set."""

    name: str
    if_exists: bool = False
    temporary: bool = False


@dataclass(frozen=True)
class SetType(_Bound):
    """CREATE TYPE; or without a type, DROP TYPE."""

    name: str  # lower case
    type: SqlType | None
    temporary: bool = False


@dataclass(frozen=True)
class Define(_Bound):
    """Makes or replaces a macro or a sequence; or without a definition, drops it."""

    kind: str
    name: str
    definition: Definition | None
    temporary: bool = False


@dataclass(frozen=True)
class Comment(_Bound):
    """On a table or a view, or on one of its columns; or with a `kind`, on a macro or a sequence."""

    name: str
    text: str | None
    column: int | None = None
    kind: str = ""
    temporary: bool = False


@dataclass(frozen=True)
class CreateSchema(_Bound):
    name: str
    if_not_exists: bool = False
    or_replace: bool = False  # an empty one


@dataclass(frozen=True)
class DropSchema(_Bound):
    name: str
    if_exists: bool = False
    cascade: bool = False


@dataclass(frozen=True)
class Use(_Bound):
    schema: Schema


@dataclass(frozen=True)
class Attach(_Bound):
    """Of a database, or of a folder of git repositories."""

    path: str
    name: str
    if_not_exists: bool = False
    or_replace: bool = False
    is_git: bool = True
    read_only: bool | None = None  # None: as the connection is


@dataclass(frozen=True)
class Detach(_Bound):
    name: str
    if_exists: bool = False


@dataclass(frozen=True)
class CopyTo(_Bound):
    query: Query
    path: str
    options: tuple[tuple[str, object], ...] = ()  # names in lower case


@dataclass(frozen=True)
class Export(_Bound):
    folder: str
    copies: tuple[str, ...]  # SQL that writes each table into the folder
    scripts: tuple[tuple[str, str], ...]  # the other files' names and texts


@dataclass(frozen=True)
class Import(_Bound):
    folder: str


@dataclass(frozen=True)
class CopyDatabase(_Bound):
    target: Schema
    script: tuple[str, ...]  # SQL, to be run with the target in use


# The input of a query that runs in the middle of a statement, over rows that the statement has gathered.
AT_HAND = TableRef("at hand", "rows")


@dataclass(frozen=True)
class OnConflict:
    """What INSERT does with a row that has one of the `keys` in common with a stored row.

    Without an `update`, nothing. That reads `AT_HAND`: the table's fields, those of the new row, and the
    stored row's number. It gives that number, and a value for each of `fields`.
    """

    keys: tuple[tuple[int, ...], ...]
    fields: tuple[int, ...] = ()
    update: Query | None = None
    checked: Query | None = None  # gives back the rows `AT_HAND`, which met no conflict, held to the CHECKs


@dataclass(frozen=True)
class Insert(_Bound):
    """The query has an output for each of the table's fields, in their order and of their types."""

    table: TableRef
    query: Query
    conflict: OnConflict | None = None
    returning: Query | None = None  # reads `AT_HAND`: the rows that were written, with the table's fields


@dataclass(frozen=True)
class Update(_Bound):
    """The query gives a row's number, and a value for each of `fields`. It may give a row many times."""

    table: TableRef
    query: Query
    fields: tuple[int, ...]
    returning: Query | None = None  # as for `Insert`


@dataclass(frozen=True)
class Delete(_Bound):
    """The query gives the numbers of the rows. It may give a row many times."""

    table: TableRef
    query: Query
    returning: Query | None = None  # as for `Insert`


@dataclass(frozen=True)
class Merge(_Bound):
    """The query gives an action's position in `MERGE_ACTIONS`, a stored row's number, and every field.

    For an update, only the `fields` count.
    """

    table: TableRef
    query: Query
    fields: tuple[int, ...]
    returning: Query | None = None  # reads `AT_HAND`: the rows of the query


MERGE_ACTIONS = "INSERT", "UPDATE", "DELETE"


@dataclass(frozen=True)
class DropTable(_Bound):
    """The table exists, unless `if_exists` is set."""

    name: str
    if_exists: bool = False
    temporary: bool = False


@dataclass(frozen=True)
class AlterTable(_Bound):
    """`definition` is the table's new one, except that its foreign keys are only those to be added.

    A `query` gives, for each row in order, the value of the field at `position`, which is new or retyped.
    """

    table: TableRef
    definition: CreateTable
    position: int = 0
    query: Query | None = None


@dataclass(frozen=True)
class DropColumn(_Bound):
    table: TableRef
    field: int
    checks: tuple[str, ...] = ()  # those that stay


@dataclass(frozen=True)
class Rename(_Bound):
    """Of a table or a view."""

    name: str
    new_name: str
    temporary: bool = False


@dataclass(frozen=True)
class Vacuum(_Bound):
    table: TableRef | None  # None for all, temporary ones too


@dataclass(frozen=True)
class Begin(_Bound):
    read_only: bool = False


@dataclass(frozen=True)
class End(_Bound):
    commit: bool


@dataclass(frozen=True)
class NoChange(_Bound):
    """IF EXISTS or IF NOT EXISTS has left nothing to do."""


@dataclass(frozen=True)
class CreateIndex(_Bound):
    name: str
    table: TableRef
    fields: tuple[int, ...]
    if_not_exists: bool = False
    unique: bool = False


@dataclass(frozen=True)
class DropIndex(_Bound):
    name: str
    if_exists: bool = False


@dataclass(frozen=True)
class CreateSecret(_Bound):
    name: str  # lower case
    secret: Secret
    or_replace: bool = False
    if_not_exists: bool = False


@dataclass(frozen=True)
class DropSecret(_Bound):
    name: str  # lower case
    if_exists: bool = False


@dataclass(frozen=True)
class Set(_Bound):
    name: str  # lower case
    value: object  # a Python value; a bare word, as in `SET links = off`, is a str


@dataclass(frozen=True)
class Reset(_Bound):
    name: str  # lower case


@dataclass(frozen=True)
class SetVariable(_Bound):
    name: str  # lower case
    query: Query | None  # of one value; None to forget it


@dataclass(frozen=True)
class Prepare(_Bound):
    name: str  # lower case
    sql: str | None  # None for DEALLOCATE


@dataclass(frozen=True)
class Execute(_Bound):
    name: str  # lower case
    arguments: tuple[tuple[int | str, Literal], ...]  # by position, or by name in lower case


@dataclass(frozen=True)
class Explain(_Bound):
    query: Query
    analyze: bool = False
    format: str = "text"  # or "html" or "program"


Statement = (
    Select
    | CreateTable
    | CreateView
    | SetType
    | Refresh
    | DropView
    | CreateSchema
    | DropSchema
    | Use
    | Attach
    | Detach
    | CreateSecret
    | DropSecret
    | CopyTo
    | Insert
    | DropTable
    | Update
    | Delete
    | AlterTable
    | DropColumn
    | Rename
    | Vacuum
    | Begin
    | End
    | NoChange
    | CreateIndex
    | DropIndex
    | Set
    | Reset
    | Explain
    | Define
    | Comment
    | Merge
    | Export
    | Import
    | CopyDatabase
    | SetVariable
    | Prepare
    | Execute
)
Change = Insert | Update | Delete | Merge
WithQuery = Select | Explain | Change | CreateTable | AlterTable | CopyTo | Refresh | SetVariable
