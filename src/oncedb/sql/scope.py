"""The names that a FROM clause makes visible. Names compare without regard to case."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from oncedb.caching import cached_property
from oncedb.data_classes import dataclass
from oncedb.datatypes.names import unique_names
from oncedb.errors import BindError
from oncedb.functions.text.collations import carry_through
from oncedb.plan.expressions import Column
from oncedb.plan.nodes import Plan
from oncedb.sql.names import Schema


class Binding(NamedTuple):
    table: str
    name: str
    column: Column
    hidden: bool = False  # answers to its name, but is not part of a star
    schema: Schema | None = None  # of a table or a view that has no alias

    def is_in(self, table: str, schema: str = "", catalog: str = "") -> bool:
        """A qualifier of one part before the table is its schema or its catalog."""
        if self.table.lower() != table.lower():
            return False
        place = tuple(map(str.lower, self.schema or ()))
        return not schema or (
            (catalog.lower(), schema.lower()) == place if catalog else schema.lower() in place
        )


@dataclass(frozen=True, eq=False)
class Scope:
    """A plan, with names for its columns."""

    plan: Plan
    star: tuple[Binding, ...] = ()  # what `*` gives: a column named in USING is there once
    qualified: tuple[Binding, ...] = ()  # every table's own columns

    @cached_property
    def _star(self) -> dict[str, list[Binding]]:
        return _by_name(self.star)

    @cached_property
    def _qualified(self) -> dict[str, list[Binding]]:
        return _by_name(self.qualified)

    def find(self, name: str, table: str = "", schema: str = "", catalog: str = "") -> Binding | None:
        key = name.lower()
        if table:
            found = [b for b in self._qualified.get(key, ()) if b.is_in(table, schema, catalog)]
        else:
            found = self._star.get(key) or self._qualified.get(key, [])
        if len(found) > 1:
            choices = list(dict.fromkeys(f'"{binding.table}.{binding.name}"' for binding in found))
            hint = f"Write {' or '.join(choices)}." if len(choices) > 1 else "Give each table its own alias."
            raise BindError(f'column reference "{table and table + "."}{name}" is ambiguous', hint=hint)
        return found[0] if found else None

    def columns_of(self, table: str, schema: str = "") -> tuple[Binding, ...]:
        return tuple(b for b in self.qualified if b.is_in(table, schema) and not b.hidden)


def _by_name(bindings: Iterable[Binding]) -> dict[str, list[Binding]]:
    index: dict[str, list[Binding]] = {}
    for binding in bindings:
        index.setdefault(binding.name.lower(), []).append(binding)
    return index


def table_scope(
    plan: Plan, table: str, names: Sequence[str], columns: Iterable[Column], schema: Schema | None = None
) -> Scope:
    carry_through(plan)
    bindings = tuple(
        Binding(table, *pair, schema=schema) for pair in zip(unique_names(names), columns, strict=True)
    )
    return Scope(plan, bindings, bindings)
