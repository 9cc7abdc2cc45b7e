"""What is declared about a stored table or view. Fields are named by position."""

from __future__ import annotations

from dataclasses import dataclass

from oncedb.plan.tables import Field


@dataclass(frozen=True)
class ForeignKey:
    fields: tuple[int, ...]
    parent: str  # a table's name
    parent_fields: tuple[int, ...]
    enforced: bool = True


@dataclass(frozen=True)
class IndexDefinition:
    name: str
    field: int


@dataclass(frozen=True)
class StoredView:
    """Storage only keeps the text. Tables and views share one set of names."""

    name: str
    sql: str
    columns: tuple[str, ...]
    dialect: str


@dataclass(frozen=True)
class TableSchema:
    """Storage enforces NOT NULL, for the primary key too. Keys are for the caller to check."""

    fields: tuple[Field, ...]
    not_null: frozenset[int] = frozenset()
    primary_key: tuple[int, ...] = ()  # empty for none
    unique: tuple[tuple[int, ...], ...] = ()  # besides the primary key
    foreign_keys: tuple[ForeignKey, ...] = ()
    indexes: tuple[IndexDefinition, ...] = ()
    defaults: tuple[tuple[int, str], ...] = ()  # SQL, by field
    partitioned_by: tuple[int, ...] = ()

    @property
    def unique_keys(self) -> tuple[tuple[int, ...], ...]:
        return (self.primary_key, *self.unique) if self.primary_key else self.unique

    def allows_null(self, field: int) -> bool:
        return field not in self.not_null and field not in self.primary_key
