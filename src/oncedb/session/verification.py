"""Verifies a whole database. It reads nothing outside the folder, and runs no view, macro or DEFAULT."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import field
from functools import partial
from typing import TypeVar

import numpy as np

from oncedb.columns.arrow import take, to_text
from oncedb.columns.integers import flat_dtype, resized
from oncedb.columns.tables import Children, Index, Link, LinkKey
from oncedb.columns.vector_table import Beside, VectorTable, live_flags
from oncedb.columns.vectors import Array, Flat, Vector
from oncedb.data_classes import dataclass
from oncedb.engine.runner import Runner
from oncedb.errors import (
    BindError,
    CatalogError,
    DataError,
    Error,
    FileError,
    InvalidInputError,
    ParseError,
    UnsupportedError,
)
from oncedb.execution import build_children, build_index, build_link
from oncedb.functions.batches import data_of
from oncedb.learned.links import Links
from oncedb.loading import loading
from oncedb.plan.nodes import Query
from oncedb.session.catalog.dependencies import RecordingCatalog
from oncedb.session.catalog.statement import StatementCatalog
from oncedb.session.dispatch import Dispatcher
from oncedb.session.rows.index_repair import rebuild_index
from oncedb.sql import parse
from oncedb.sql.commands.assignments import at_hand
from oncedb.sql.commands.defaults import parse_expression
from oncedb.sql.context import Context, Environment
from oncedb.sql.expressions.scalars import bind_expr
from oncedb.sql.names import Name
from oncedb.sql.queries.query import bind_query
from oncedb.sql.statements import AT_HAND
from oncedb.storage import Database, ForeignKey, LinkCache, LinkEntry, StoredTable, StoredView

T = TypeVar("T")


@dataclass(frozen=True)
class Problem:
    subject: str
    message: str
    # Of a link or an index, which holds nothing that the columns do not. It needs a writable database.
    repair: Callable[[Database], None] | None = None


@dataclass
class Report:
    counts: dict[str, int] = field(default_factory=dict)  # of the things examined, by kind
    problems: list[Problem] = field(default_factory=list)
    leftovers: Sequence[str] = ()


def check_database(database: Database, runner: Runner) -> Report:
    """For one that was just opened, since a process verifies a file only once."""
    return _Check(database, runner).run()


class _Check:
    def __init__(self, database: Database, runner: Runner) -> None:
        self._database = database
        self._snapshot = database.snapshot()
        self._runner = runner
        self._report = Report(dict.fromkeys(("table", "column", "constraint", "index", "link", "view"), 0))

    def run(self) -> Report:
        tables = self._snapshot.manifest.named_tables()
        for done, entry in enumerate(tables):  # one at a time, so that each can be unmapped again
            table = self._snapshot.table(entry.name)
            self._runner.report(f"checking {table.name}", done / len(tables))
            self._columns(table)
            self._constraints(table)
            self._indexes(table)
            if table.blocks:
                self._examine("column", f"blocks of {table.name}", partial(self._bad_blocks, table))
        self._links()
        for view in self._snapshot.manifest.views.values():
            self._examine("view", f"view {view.name}", partial(_unparsable, _parse_view, view))
        self._report.leftovers = self._database.leftovers()
        return self._report

    def _examine(
        self,
        kind: str,
        subject: str,
        find: Callable[[], str | None],
        repair: Callable[[Database], None] | None = None,
    ) -> None:
        """`find` says what is wrong, if anything."""
        self._report.counts[kind] += 1
        try:
            message = find()
        except FileError as error:
            if any(problem.message == error.message for problem in self._report.problems):
                return  # it rests on a column that has been reported
            message, repair = error.message, None
        except UnsupportedError as error:  # such as a key between types that no statement would accept
            message = error.message
        if message:
            self._report.problems.append(Problem(subject, message, repair))

    def _columns(self, table: StoredTable) -> None:
        def verify(read: Callable[[], object]) -> None:
            read()

        def verify_table() -> str | None:
            table.verify_bookkeeping()
            is_listed = self._snapshot.manifest.has_all_claims(table.record)
            return None if is_listed else "the catalog does not list its keys, indexes or columns"

        self._examine("table", f"table {table.name}", verify_table)
        for position, column in enumerate(table.fields):
            subject = f"column {table.name}.{column.name}"
            self._examine("column", subject, partial(verify, partial(table.vector, position)))

    def _bad_blocks(self, table: StoredTable) -> str | None:
        """Every sample is unpacked. The only key that a table in blocks can have is that of its series."""
        with loading():
            from oncedb.metrics.blocks.listing import Listing

        parents = [self._snapshot.table(key.parent) for key in table.schema.foreign_keys if key.enforced]
        for series in Listing(self._snapshot, table).verified(self._runner.check_interrupt):
            for parent in parents:
                if not np.isin(series, data_of(_living(parent, [0])[0])).all():
                    return f"no row of {parent.name} matches some of its series"
        return None

    def _constraints(self, table: StoredTable) -> None:
        schema = table.schema
        for position in range(len(table.fields)):
            if not schema.allows_null(position):
                subject = f"NOT NULL on {_named(table, [position])}"
                self._examine("constraint", subject, partial(_nulls, table, position))
        for fields in table.unique_keys:
            self._examine("constraint", f"key {_named(table, fields)}", partial(self._repeats, table, fields))
        for key in schema.foreign_keys:
            if key.enforced:
                subject = f"foreign key {_named(table, key.fields)}"
                self._examine("constraint", subject, partial(self._orphans, table, key))
        for sql in schema.rules.checks:
            self._examine(
                "constraint", f"CHECK ({sql}) on {table.name}", partial(self._broken, table, sql, None)
            )
        for position, sql in schema.rules.generated:
            subject = f"generated column {_named(table, [position])}"
            self._examine("constraint", subject, partial(self._broken, table, sql, position))
        for position, sql in schema.defaults:
            subject = f"DEFAULT of {_named(table, [position])}"
            self._examine("constraint", subject, partial(_unparsable, parse_expression, sql))

    def _broken(self, table: StoredTable, sql: str, position: int | None) -> str | None:
        """Of a CHECK, or of the formula of the field at `position`."""
        if refusal := _unparsable(parse_expression, sql):
            return refusal
        with loading():
            from oncedb.sql.definitions.row_rules import breaking

        session = Dispatcher(self._database, self._runner)
        catalog = StatementCatalog(self._snapshot, session.namespace, session.learned, self._runner)
        entry = catalog.find(Name.of_stored(session.namespace.main.catalog, table.name))
        assert entry
        context = Context(sql, RecordingCatalog(catalog, 0), (), (), bind_query, bind_expr, "duckdb")
        scan, columns = at_hand(table.fields)
        names = tuple(field.name for field in table.fields)
        rows = VectorTable(names, _living(table, range(len(names))))
        try:
            query = breaking(entry, Query(scan, tuple(columns), names), sql, position, Environment(context))
            broken = query and self._runner.run_once(query, Beside(catalog, {AT_HAND: rows})).rows
        except (BindError, CatalogError, DataError, InvalidInputError) as error:
            return f"it cannot be computed: {error.message}"
        return f"it does not hold for {broken:,} of the rows" if broken else None

    def _repeats(self, table: StoredTable, fields: Sequence[int]) -> str | None:
        keys = _living(table, fields)
        link = build_link(self._runner.new_run(), [take(key, slice(0, 0)) for key in keys], keys)
        return None if link else "a value repeats"

    def _orphans(self, child: StoredTable, key: ForeignKey) -> str | None:
        parent = self._snapshot.table(key.parent)
        link = build_link(
            self._runner.new_run(), _living(child, key.fields), _living(parent, key.parent_fields)
        )
        if link is None:
            return f"a value repeats in {_named(parent, key.parent_fields)}"
        return f"no row of {parent.name} matches {link.orphans:,} of its rows" if link.orphans else None

    def _indexes(self, table: StoredTable) -> None:
        def rebuild(position: int, database: Database) -> None:
            with self._runner.transaction(database) as transaction:
                if (current := transaction.snapshot().find(table.name)) and current.version in versions:
                    rebuild_index(transaction, self._runner, table.name, position)
                    versions.add(transaction.snapshot().table(table.name).version)

        versions = {table.version}  # in which the positions of the fields are sure to hold
        for index in table.schema.indexes:
            find = partial(self._wrong_index, table, index.field)
            self._examine("index", f"index {index.name}", find, partial(rebuild, index.field))

    def _wrong_index(self, table: StoredTable, position: int) -> str | None:
        if (index := table.index(position)) is None:
            return table.index_damage.get(position)  # an index need not be built
        listed = take(table.vector(position), slice(0, table.rows - len(index.unlisted)))
        expected = build_index(self._runner.new_run(), listed)
        return (
            None if _same(_index_arrays(index), _index_arrays(expected)) else "it disagrees with its column"
        )

    def _links(self) -> None:
        folder = self._database.link_folder
        damaged = folder.damaged() if folder else []
        for name in damaged:
            assert folder
            message = f"{folder.describe(name)} is damaged"
            self._report.problems.append(Problem("link cache", message, partial(_remove_links, [name])))
        # An outdated link is checked as a query would extend it.
        every = [table.ref for table in self._snapshot.tables]
        entries = Links(self._database.links, self._runner).entries_among(self._snapshot, every)
        for key, entry in entries.items():
            if entry.linked and not set(entry.files) & set(damaged):
                find = partial(self._wrong_link, entry)
                self._examine("link", self._link_name(key), find, partial(_remove_links, entry.files))

    def _link_name(self, key: LinkKey) -> str:
        child, parent = (self._snapshot.table(ref.name) for ref in (key.child, key.parent))
        return f"link from {_named(child, key.child_fields)} to {_named(parent, key.parent_fields)}"

    def _wrong_link(self, entry: LinkEntry) -> str | None:
        link = Links(self._database.links, self._runner).load(entry)
        if link is None or entry.has_children != (link.children is not None):
            return "its row numbers are out of range"
        expected = Links(LinkCache(None), self._runner).built(self._snapshot, entry.key)
        if expected is None:
            return "the parent's key is not unique"
        live = live_flags(self._snapshot.table(entry.key.child.name))
        if not _same(_link_arrays(link, live), _link_arrays(expected, live)):
            return "it disagrees with the keys"
        if link.children:
            children = build_children(self._runner.new_run(), link)
            if not _same(_children_arrays(link.children, live), _children_arrays(children, live)):
                return "its lists of children disagree with it"
        return None


def _named(table: StoredTable, fields: Sequence[int]) -> str:
    return f"{table.name} ({', '.join(table.fields[position].name for position in fields)})"


def _living(table: StoredTable, fields: Sequence[int]) -> list[Vector]:
    """Some columns, without the deleted rows."""
    vectors, live = [table.vector(position) for position in fields], table.live()
    return vectors if live is None else [take(vector, np.flatnonzero(live.data)) for vector in vectors]


def _nulls(table: StoredTable, position: int) -> str | None:
    if table.vector(position).valid is None:
        return None
    valid = _living(table, [position])[0].valid
    assert valid is not None
    nulls = len(valid) - np.count_nonzero(valid)
    return f"it is NULL in {nulls:,} of the rows" if nulls else None


def _parse_view(view: StoredView) -> None:
    if len(parse(f"CREATE VIEW v AS {view.sql}", view.dialect)) != 1:
        raise ParseError("it is not one query")


def _unparsable(read: Callable[[T], object], stored: T) -> str | None:
    try:
        read(stored)
    except Error as error:
        return f"its text is refused: {error.message}"
    return None


def _remove_links(names: Sequence[str], database: Database) -> None:
    for name in names:
        assert database.link_folder
        database.link_folder.remove(name)


def _same(ours: Sequence[Array], theirs: Sequence[Array]) -> bool:
    return len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs))


def _index_arrays(index: Index) -> list[Array]:
    if isinstance(index.keys, Flat):  # as bytes, so that NaN equals itself
        keys = [resized(index.keys.data, flat_dtype(index.keys.type)).view(np.uint8)]
    else:
        text = to_text(index.keys)
        keys = [np.diff(text.offsets), text.data[text.offsets[0] : text.offsets[-1]]]
    return [*keys, index.offsets, index.rows]


def _link_arrays(link: Link, live: Array | None) -> list[Array]:
    packed, counts = link.parents, np.array([link.orphans, link.null_keys])
    if live is not None:  # a deleted child may name any row
        pieces = np.array_split(np.flatnonzero(live), len(live) // (1 << 18) + 1)
        return [*map(packed.numbers_at, pieces), counts]
    whole, spare = divmod(packed.rows * packed.bits, 8)
    last = packed.data[whole : whole + bool(spare)] & (1 << spare) - 1
    return [packed.data[:whole], last, counts]


def _children_arrays(children: Children, live: Array | None) -> list[Array]:
    listed = np.arange(children.offsets[-1], dtype=np.int32) if children.rows is None else children.rows
    if live is None:
        return [children.offsets, listed]
    left = live[listed]  # a deleted child may be listed under any parent
    return [np.append(0, left.cumsum())[children.offsets], listed[left]]
