"""What is declared about a stored table or view. Fields are named by position."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from oncedb.columns.tables import Field
from oncedb.data_classes import dataclass
from oncedb.datatypes.definitions import NO_REMARKS, NO_RULES, Remarks, RowRules, without_field


@dataclass(frozen=True)
class ForeignKey:
    fields: tuple[int, ...]
    parent: str  # a table's name
    parent_fields: tuple[int, ...]
    enforced: bool = True


@dataclass(frozen=True)
class IndexDefinition:
    """Rows are listed by its first field. Any further ones matter only if it is `unique`."""

    name: str
    field: int
    further: tuple[int, ...] = ()
    unique: bool = False

    @property
    def fields(self) -> tuple[int, ...]:
        return self.field, *self.further


@dataclass(frozen=True)
class StoredView:
    """Storage only keeps the text. Tables and views share one set of names."""

    name: str
    sql: str
    columns: tuple[str, ...]
    dialect: str
    materialized: bool = False
    remarks: Remarks = NO_REMARKS


@dataclass(frozen=True)
class TableSchema:
    """Storage enforces NOT NULL, for the primary key too. Keys and `rules` are for the caller."""

    fields: tuple[Field, ...]
    not_null: frozenset[int] = frozenset()
    primary_key: tuple[int, ...] = ()  # empty for none
    unique: tuple[tuple[int, ...], ...] = ()  # besides the primary key
    foreign_keys: tuple[ForeignKey, ...] = ()
    indexes: tuple[IndexDefinition, ...] = ()
    defaults: tuple[tuple[int, str], ...] = ()  # SQL, by field
    partitioned_by: tuple[int, ...] = ()
    rules: RowRules = NO_RULES
    remarks: Remarks = NO_REMARKS

    @property
    def unique_keys(self) -> tuple[tuple[int, ...], ...]:
        keys = *self.unique, *(index.fields for index in self.indexes if index.unique)
        return (self.primary_key, *keys) if self.primary_key else keys

    def allows_null(self, field: int) -> bool:
        return field not in self.not_null and field not in self.primary_key

    def without(self, field: int) -> TableSchema:
        """For a field that no key, index or partition reads. The parents' side of foreign keys is left."""
        return TableSchema(
            self.fields[:field] + self.fields[field + 1 :],
            frozenset(closed_up(self.not_null - {field}, field)),
            closed_up(self.primary_key, field),
            tuple(closed_up(key, field) for key in self.unique),
            tuple(replace(key, fields=closed_up(key.fields, field)) for key in self.foreign_keys),
            tuple(
                replace(
                    index, field=index.field - (index.field > field), further=closed_up(index.further, field)
                )
                for index in self.indexes
            ),
            without_field(self.defaults, field),
            closed_up(self.partitioned_by, field),
            replace(
                self.rules,
                generated=without_field(self.rules.generated, field),
                collations=without_field(self.rules.collations, field),
            ),
            replace(self.remarks, columns=without_field(self.remarks.columns, field)),
        )


def closed_up(fields: Iterable[int], dropped: int) -> tuple[int, ...]:
    """Their positions once another field is gone."""
    return tuple(field - (field > dropped) for field in fields)
