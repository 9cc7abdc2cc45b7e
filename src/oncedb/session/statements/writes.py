"""Runs each statement that writes, inside a transaction of the database that it writes to."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from typing import Any

from oncedb.columns.vectors import Relation
from oncedb.engine.runner import Runner
from oncedb.learned.links import Links
from oncedb.loading import loading
from oncedb.plan.expressions import Literal
from oncedb.session.answers import NOTHING, Answer
from oncedb.session.catalog.namespace import Namespace, catalog_of
from oncedb.session.parameters import Parameters, parameter_literals
from oncedb.session.planning.planner import Planner, Prepared
from oncedb.session.rows.intermediates import end_to_end
from oncedb.session.statements import alter, create, delete, drop, insert, merge, update, vacuum
from oncedb.session.statements.context import Write
from oncedb.session.statements.executemany import BulkRows
from oncedb.session.statements.select import Queries
from oncedb.session.transactions import Store, Transactions
from oncedb.sql import ParsedStatement
from oncedb.sql import statements as sql
from oncedb.sql.commands.bulk_insert import BulkInsert
from oncedb.storage import Snapshot, Transaction

_STATEMENTS: Mapping[type, Callable[[Write, Any], Answer]] = {
    sql.Insert: insert.insert,
    sql.Update: update.update,
    sql.Delete: delete.delete,
    sql.Merge: merge.merge,
    sql.Define: create.define,
    sql.Comment: alter.comment,
    sql.AlterTable: alter.alter_table,
    sql.DropColumn: alter.drop_column,
    sql.Rename: alter.rename,
    sql.Vacuum: vacuum.vacuum,
    sql.CreateTable: create.create_table,
    sql.CreateView: create.create_view,
    sql.SetType: create.set_type,
    sql.CreateSchema: create.create_schema,
    sql.CreateIndex: create.create_index,
    sql.DropTable: drop.drop_table,
    sql.DropView: drop.drop_view,
    sql.DropSchema: drop.drop_schema,
    sql.DropIndex: drop.drop_index,
    sql.NoChange: lambda *_: NOTHING,
}
_OF_ROWS = sql.Delete, sql.Update, sql.AlterTable, sql.DropColumn, sql.CreateIndex  # which need plain ones


class Writes:
    def __init__(
        self,
        transactions: Transactions,
        namespace: Namespace,
        planner: Planner,
        queries: Queries,
        runner: Runner,
        links: Links,
    ) -> None:
        self._transactions, self._main, self._namespace = transactions, transactions.main, namespace
        self._external = namespace.external
        self._planner = planner
        self._queries = queries
        self._runner = runner
        self._links = links

    def run(self, parsed: ParsedStatement, parameters: Sequence[Literal], prepared: Prepared) -> Answer:
        """Any exception, Ctrl-C too, rolls the statement back."""
        for store in self._stores_of(prepared.statement):
            with self._runner.transaction(store) as transaction:
                # Another writer may have got in first.
                snapshot = transaction.snapshot() if store is self._main else prepared.catalog.snapshot
                if self._is_outdated(prepared, snapshot):
                    prepared = self._planner.prepare(parsed, parameters, snapshot)
                with closing(self._queries.batches(prepared)) as batches:
                    rows = partial(self._queries.rows, prepared)
                    answer = self._apply(store, transaction, prepared, batches, rows)
                if prepared.executable:
                    prepared.catalog.require_certain_types()
                self._runner.check_interrupt()
        self._planner.unbind()
        return answer

    def drawing(self, prepared: Prepared) -> AbstractContextManager[None]:
        """Within this, the statement may advance its sequences."""
        if not (counters := prepared.planned.draws):
            return nullcontext()
        with loading():
            from oncedb.session.statements.drawing import drawing

        prepared.catalog.require_certain_types()  # since starting again would leave a gap
        return drawing(counters, self._transactions, self._namespace, self._runner)

    def insert_many(
        self, parsed: ParsedStatement, bulk: BulkInsert, sets: Sequence[Parameters]
    ) -> Answer | None:
        """None if the table refers to itself: a row can only refer to one from an earlier statement."""
        first = parameter_literals(parsed.parameters, sets[0])
        prepared = self._planner.prepare(parsed, first, self._main.snapshot())
        [store] = self._stores_of(prepared.statement)
        with self.drawing(prepared), self._runner.transaction(store) as transaction:
            if self._is_outdated(prepared, snapshot := self._main.snapshot()):
                prepared = self._planner.prepare(parsed, first, snapshot)
            assert isinstance(prepared.statement, sql.Insert)
            table = transaction.snapshot().table(prepared.statement.table.name)
            if any(key.enforced and key.parent == table.name for key in table.schema.foreign_keys):
                return None
            source = BulkRows(self._planner, self._queries, self._external)
            with closing(
                source.batches(parsed, bulk, sets, snapshot, bool(prepared.planned.draws))
            ) as batches:
                answer = self._apply(
                    store,
                    transaction,
                    prepared,
                    batches,
                    lambda: end_to_end(self._runner, list(batches)),
                )
            self._runner.check_interrupt()
        self._planner.unbind()
        return answer

    def _is_outdated(self, prepared: Prepared, snapshot: Snapshot) -> bool:
        if not self._namespace.others_have_changed():
            return snapshot is not prepared.catalog.snapshot
        self._planner.unbind()
        return True

    def _stores_of(self, statement: sql.Statement) -> Sequence[Store]:
        namespace = self._namespace
        match statement:
            case (
                sql.CreateTable(temporary=True) | sql.CreateView(temporary=True) | sql.SetType(temporary=True)
            ):
                return [namespace.temporary]
            case sql.Define(temporary=True) | sql.Comment(temporary=True) if statement.kind:
                return [namespace.definer(statement.kind, statement.name)]
            case (
                sql.DropTable(temporary=True)
                | sql.DropView(temporary=True)
                | sql.Rename(temporary=True)
                | sql.Comment(temporary=True)
            ):
                return [namespace.holder(statement.name)]
            case sql.Vacuum(table=None):
                return self._main, namespace.temporary
            case (
                sql.Insert()
                | sql.Update()
                | sql.Delete()
                | sql.Merge()
                | sql.AlterTable()
                | sql.DropColumn()
                | sql.CreateIndex()
                | sql.Vacuum()
            ) if statement.table and statement.table.source in ("temporary", "attached"):
                table = statement.table
                return [
                    namespace.holder(table.name)
                    if table.source == "temporary"
                    else namespace.store(catalog_of(table))
                ]
            case sql.DropIndex():
                for store in namespace.temporaries:
                    if store.snapshot().manifest.index_owner(statement.name):
                        return [store]
        return [namespace.store(statement.catalog)]

    def _apply(
        self,
        store: Store,
        transaction: Transaction,
        prepared: Prepared,
        batches: Iterable[Relation],
        rows: Callable[[], Relation],
    ) -> Answer:
        links, run_over = (
            self._links if store is self._main else None,
            partial(self._queries.over, prepared),
        )
        write = Write(transaction, self._runner, links, batches, rows, run_over)
        statement = prepared.statement
        if isinstance(statement, _OF_ROWS) and write.table(statement.table.name).blocks:
            with loading():
                from oncedb.session.statements import in_blocks

            if isinstance(statement, sql.Delete):
                return in_blocks.delete(write, statement)
            if isinstance(statement, sql.Update):
                return in_blocks.update(write, statement)
            in_blocks.unseal(write, statement.table.name)
        return _STATEMENTS[type(statement)](write, statement)
