"""What a plan relies on in the catalog: the meaning of names, and the rough state of tables and links."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from oncedb.columns.tables import Field, Link, LinkKey, ResidentTable, Table, TableRef
from oncedb.data_classes import dataclass
from oncedb.datatypes.definitions import Definition
from oncedb.datatypes.types import Datum, SqlType
from oncedb.errors import BindError, Error, InterruptError, UnsupportedError
from oncedb.functions import PythonFunction, is_volatile
from oncedb.learned.kept_listing import KEPT_LISTING
from oncedb.learned.link_listing import LINK_LISTING
from oncedb.learned.work import SUMMARY_LISTING
from oncedb.plan.expressions import Expr, Literal
from oncedb.plan.nodes import Query
from oncedb.plan.traversal import expressions, nodes
from oncedb.session.catalog.external import copy_ref, file_ref
from oncedb.session.catalog.statement import StatementCatalog
from oncedb.sql.names import Entry, Inventory, Name, Schema, View

if TYPE_CHECKING:
    from oncedb.session.catalog.counters import Counter

T = TypeVar("T")

_FEW_ROWS = 1000  # smaller tables all count as this large
_GROWTH = 2  # a plan serves tables up to so many times larger or smaller

_Question = tuple[Callable[..., object], tuple[Hashable, ...]]  # asked of a catalog, with these arguments


class _Contents(NamedTuple):
    """What planning may have assumed of a table's rows."""

    rows: int
    never_null: tuple[int, ...]
    ascending: tuple[int, ...]

    @staticmethod
    def of(table: Table) -> _Contents:
        known = [(field, table.statistics(field)) for field in table.described_fields()]
        never_null = tuple(field for field, statistics in known if not statistics.nullable)
        ascending = tuple(field for field, statistics in known if statistics.is_ordered)
        return _Contents(max(table.rows, _FEW_ROWS), never_null, ascending)

    def hold_for(self, table: Table) -> bool:
        return (
            self.rows / _GROWTH <= max(table.rows, _FEW_ROWS) <= self.rows * _GROWTH
            and not any(table.statistics(field).nullable for field in self.never_null)
            and all(table.statistics(field).is_ordered for field in self.ascending)
        )


@dataclass(frozen=True)
class Dependencies:
    """It keeps no table, link or function alive."""

    answers: Mapping[_Question, object]
    contents: Mapping[TableRef, _Contents]

    def hold_in(self, catalog: StatementCatalog) -> bool:
        """This opens the plan's tables and links in the catalog."""
        try:
            return all(
                ask(catalog, *arguments) == answer for (ask, arguments), answer in self.answers.items()
            ) and all(contents.hold_for(catalog.table(ref)) for ref, contents in self.contents.items())
        except InterruptError:
            raise
        except Error:  # binding meets it again, and knows where in the text it belongs
            return False


class RecordingCatalog:
    """`Names` for the binder, and `Catalog` for the rest of planning. It remembers its answers."""

    def __init__(self, catalog: StatementCatalog, now: int, *, exact: bool = False) -> None:
        """If `exact`, the plan holds only for the very tables that it was made for."""
        self.is_repeatable = True  # False once it has given an answer that nothing can vouch for later
        self._catalog, self._now, self._exact = catalog, now, exact
        self.counters: list[Counter] = []  # of the sequences that it has named
        self._answers: dict[_Question, object] = {}
        self._read: dict[TableRef, None] | None = None  # after binding, which looks only at fields

    def close(self) -> Dependencies:
        """The program may go on referring to this object, which therefore lets go of the tables."""
        for ref in self._read or ():
            self._ask(_identity if self._exact else _structure, ref)
        contents = {ref: _Contents.of(self._catalog.table(ref)) for ref in self._read or ()}
        del self._catalog
        return Dependencies(self._answers, contents)

    def _ask(self, ask: Callable[..., T], *arguments: Hashable) -> T:
        if (question := (ask, arguments)) not in self._answers:
            self._answers[question] = ask(self._catalog, *arguments)
        answer: Any = self._answers[question]
        return answer  # type: ignore[no-any-return]

    # Names

    def schemas(self) -> Sequence[Schema]:
        return self._ask(StatementCatalog.schemas)

    def current_schema(self) -> Schema:
        return self._ask(StatementCatalog.current_schema)

    def find(self, name: Name) -> Entry | None:
        return self._ask(StatementCatalog.find, name)

    def find_type(self, name: Name) -> SqlType | None:
        return self._ask(StatementCatalog.find_type, name)

    def find_definition(self, kind: str, name: Name) -> Definition | None:
        return self._ask(StatementCatalog.find_definition, kind, name)

    def macro_names(self) -> Container[str]:
        return self._ask(StatementCatalog.macro_names)

    def sequence_function(self, name: Name, advances: bool) -> PythonFunction:
        counter = self._ask(StatementCatalog.counter, name)
        assert counter
        self.counters += [counter] * (counter not in self.counters)
        return counter.nextval if advances else counter.currval

    def attached_databases(self) -> Container[str]:
        return self._ask(StatementCatalog.attached_databases)

    def sql_variable(self, name: str) -> Literal | None:
        return self._ask(StatementCatalog.sql_variable, name)

    def inventory(self) -> Inventory:
        self.is_repeatable = False
        return self._catalog.inventory()

    def variable(self, name: str) -> TableRef | View | None:
        return self._ask(StatementCatalog.variable, name)

    def git_folders(self) -> Sequence[str]:
        return self._ask(StatementCatalog.git_folders)

    def git_budget(self) -> int:
        return self._ask(StatementCatalog.git_budget)

    def python_function(self, name: str) -> PythonFunction | None:
        self._ask(_function_identity, name)
        return self._catalog.python_function(name)

    def names(self) -> Sequence[Name]:
        self.is_repeatable = False
        return self._catalog.names()

    def entries(self) -> Sequence[Entry]:
        self.is_repeatable = False
        return self._catalog.entries()

    def now(self) -> int:
        self.is_repeatable = False
        return self._now

    def rows(self, query: Query) -> Sequence[tuple[Datum, ...]]:
        self.is_repeatable = False
        self._refuse_drawing([expr for node in nodes(query.plan) for expr in expressions(node)])
        return self._catalog.rows(query)

    def _refuse_drawing(self, exprs: Sequence[Expr]) -> None:
        if any(counter.is_drawn_by(exprs) for counter in self.counters):
            raise UnsupportedError("nextval is not supported where a constant is needed")

    def evaluate(self, expr: Expr) -> Datum:
        self._refuse_drawing([expr])
        self.is_repeatable &= not is_volatile(expr)
        return self._catalog.evaluate(expr)

    def function(self, name: str, args: Sequence[object], options: Mapping[str, object]) -> TableRef:
        listing = next(
            (each for each in (LINK_LISTING, KEPT_LISTING, SUMMARY_LISTING) if each.name == name), None
        )
        if listing and (args or options):
            raise BindError(f"{name} takes no arguments")
        ref = listing or file_ref(name, args, options)
        self.table(ref)  # so that an unreadable file is reported where the SQL names it
        return ref

    def file_into(self, path: str, fields: Sequence[Field], options: Mapping[str, object]) -> TableRef:
        return copy_ref(path, fields, options)

    # Tables and links

    def table(self, ref: TableRef) -> Table:
        self._ask(_fields, ref)
        if self._read is not None:
            self._read[ref] = None
        return self._catalog.table(ref)

    def end_binding(self, scanned: Mapping[TableRef, frozenset[int]]) -> None:
        """Given the fields that are scanned. Kept columns can be used from here on."""
        self._read = {}
        self._ask(
            StatementCatalog.prefer_kept, tuple(each for each in scanned.items() if each[0].may_be_kept)
        )

    def open_links(self, scanned: Iterable[TableRef]) -> None:
        self._ask(_links_among, frozenset(scanned))

    def links(self, child: TableRef) -> Sequence[LinkKey]:
        return self._catalog.links(child)

    def link(self, key: LinkKey) -> Link:
        return self._catalog.link(key)

    def why_no_link(self, key: LinkKey) -> str:
        return self._catalog.why_no_link(key)


def _function_identity(catalog: StatementCatalog, name: str) -> object:
    return (function := catalog.python_function(name)) and weakref.ref(function)


def _fields(catalog: StatementCatalog, ref: TableRef) -> object:
    return catalog.table(ref).fields


def _identity(catalog: StatementCatalog, ref: TableRef) -> object:
    return weakref.ref(catalog.table(ref))


def _structure(catalog: StatementCatalog, ref: TableRef) -> object:
    table = catalog.table(ref)
    rows = (table.deleted > 0, table.has_moved_rows) if isinstance(table, ResidentTable) else None
    return type(table), table.unique_keys, table.partitioned_by, rows


def _links_among(catalog: StatementCatalog, tables: frozenset[TableRef]) -> object:
    return {
        key: (not it.orphans, not it.null_keys, it.parents.nullable, it.parents.ascending, not it.children)
        for key, it in catalog.open_links(tables).items()
    }
