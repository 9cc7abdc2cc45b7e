"""Bound statements: what a piece of SQL asks for, with names resolved and types settled.

The name of an existing table or field is spelled as the catalog spells it. A table or view that is
named by a string has its `Name.stored`.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from oncedb.plan.nodes import Query
from oncedb.plan.tables import Field, TableRef
from oncedb.sql.names import Schema, View


@dataclass(frozen=True)
class _Bound:
    # Indexes of the parameters whose value, not only whose type, went into this statement: `LIMIT ?`.
    assumed_parameters: frozenset[int] = field(default=frozenset(), kw_only=True)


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


@dataclass(frozen=True)
class CreateView(_Bound):
    name: str
    view: View
    or_replace: bool = False
    if_not_exists: bool = False
    temporary: bool = False


@dataclass(frozen=True)
class DropView(_Bound):
    """The view exists, unless `if_exists` is set."""

    name: str
    if_exists: bool = False
    temporary: bool = False


@dataclass(frozen=True)
class CreateSchema(_Bound):
    name: str
    if_not_exists: bool = False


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
    """Of a folder of git repositories."""

    path: str
    name: str
    if_not_exists: bool = False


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
class Insert(_Bound):
    """The query has an output for each of the table's fields, in their order and of their types."""

    table: TableRef
    query: Query


@dataclass(frozen=True)
class DropTable(_Bound):
    """The table exists, unless `if_exists` is set."""

    name: str
    if_exists: bool = False
    temporary: bool = False


@dataclass(frozen=True)
class AddForeignKey(_Bound):
    table: TableRef
    key: ForeignKey


@dataclass(frozen=True)
class CreateIndex(_Bound):
    name: str
    table: TableRef
    field: int
    if_not_exists: bool = False


@dataclass(frozen=True)
class DropIndex(_Bound):
    name: str
    if_exists: bool = False


@dataclass(frozen=True)
class Set(_Bound):
    name: str  # lower case
    value: object  # a Python value; a bare word, as in `SET links = off`, is a str


@dataclass(frozen=True)
class Reset(_Bound):
    name: str  # lower case


@dataclass(frozen=True)
class Explain(_Bound):
    query: Query
    analyze: bool = False
    html: bool = False


Statement = (
    Select
    | CreateTable
    | CreateView
    | DropView
    | CreateSchema
    | DropSchema
    | Use
    | Attach
    | Detach
    | CopyTo
    | Insert
    | DropTable
    | AddForeignKey
    | CreateIndex
    | DropIndex
    | Set
    | Reset
    | Explain
)
