"""Runs each statement that writes, inside a transaction of the database that it writes to."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from functools import partial

from oncedb.errors import InternalError
from oncedb.plan.expressions import Literal
from oncedb.plan.vectors import Relation
from oncedb.session.altering import Alteration
from oncedb.session.answers import NOTHING, Answer
from oncedb.session.changes import Change
from oncedb.session.links import LinkPolicy
from oncedb.session.many import BulkRows
from oncedb.session.namespace import Namespace
from oncedb.session.parameters import Parameters, parameter_literals
from oncedb.session.planner import Planner
from oncedb.session.queries import Queries
from oncedb.session.row_changes import RowChange
from oncedb.session.runner import Runner
from oncedb.session.stages import Prepared
from oncedb.session.transactions import Store, Transactions
from oncedb.sql import ParsedStatement
from oncedb.sql import statements as sql
from oncedb.sql.many import BulkInsert
from oncedb.storage import Transaction


class Writes:
    def __init__(
        self,
        transactions: Transactions,
        namespace: Namespace,
        planner: Planner,
        queries: Queries,
        runner: Runner,
        links: LinkPolicy,
    ) -> None:
        self._main, self._temporary = transactions.main, transactions.temporary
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
                if store is self._main and transaction.snapshot() is not prepared.catalog.snapshot:
                    prepared = self._planner.prepare(parsed, parameters, transaction.snapshot())
                with closing(self._rows(prepared, parameters)) as rows:
                    answer = self._apply(store, transaction, prepared, parameters, rows)
                self._runner.check_interrupt()
        self._planner.drop_outdated(self._main.latest())
        return answer

    def insert_many(
        self, parsed: ParsedStatement, bulk: BulkInsert, sets: Sequence[Parameters]
    ) -> Answer | None:
        """None if the table refers to itself: a row can only refer to one from an earlier statement."""
        first = parameter_literals(parsed.parameters, sets[0])
        prepared = self._planner.prepare(parsed, first, self._main.snapshot())
        [store] = self._stores_of(prepared.statement)
        with self._runner.transaction(store) as transaction:
            if (snapshot := self._main.snapshot()) is not prepared.catalog.snapshot:
                prepared = self._planner.prepare(parsed, first, snapshot)
            assert isinstance(prepared.statement, sql.Insert)
            table = transaction.snapshot().table(prepared.statement.table.name)
            if any(key.enforced and key.parent == table.name for key in table.schema.foreign_keys):
                return None
            source = BulkRows(self._planner, self._queries, self._external)
            with closing(source.batches(parsed, bulk, sets, snapshot)) as rows:
                answer = self._apply(store, transaction, prepared, first, rows)
            self._runner.check_interrupt()
        self._planner.drop_outdated(self._main.latest())
        return answer

    def _rows(self, prepared: Prepared, parameters: Sequence[Literal]) -> Generator[Relation]:
        """An upsert needs all its rows at once, and as a query's result they can spill."""
        if isinstance(prepared.statement, sql.Insert) and prepared.statement.conflict:
            yield self._queries.rows(prepared, parameters)
        else:
            yield from self._queries.batches(prepared, parameters)

    def _stores_of(self, statement: sql.Statement) -> Sequence[Store]:
        match statement:
            case sql.CreateTable() | sql.DropTable() | sql.CreateView() | sql.DropView() | sql.Rename():
                temporary = statement.temporary
            case (
                sql.Insert()
                | sql.Update()
                | sql.Delete()
                | sql.AlterTable()
                | sql.DropColumn()
                | sql.CreateIndex()
            ):
                temporary = statement.table.source == "temporary"
            case sql.Vacuum():
                if statement.table is None:
                    return self._main, self._temporary
                temporary = statement.table.source == "temporary"
            case sql.DropIndex():
                indexes = (i for table in self._temporary.snapshot().tables for i in table.schema.indexes)
                temporary = any(index.name.lower() == statement.name.lower() for index in indexes)
            case _:
                temporary = False
        return [self._temporary if temporary else self._main]

    def _apply(
        self,
        store: Store,
        transaction: Transaction,
        prepared: Prepared,
        parameters: Sequence[Literal],
        rows: Iterable[Relation],
    ) -> Answer:
        change = Change(transaction, self._runner)
        alteration = Alteration(transaction, self._runner, self._links if store is self._main else None)
        rows_of = partial(
            RowChange, transaction, self._runner, partial(self._queries.over, prepared, parameters)
        )
        match statement := prepared.statement:
            case sql.Insert():
                return rows_of(statement.table.name).insert(statement, rows)
            case sql.Update():
                return rows_of(statement.table.name).update(
                    statement, self._queries.rows(prepared, parameters)
                )
            case sql.Delete():
                return rows_of(statement.table.name).delete(
                    statement, self._queries.rows(prepared, parameters)
                )
            case sql.AlterTable():
                return alteration.alter_table(statement, rows)
            case sql.DropColumn():
                return alteration.drop_column(statement)
            case sql.Rename():
                return alteration.rename(statement)
            case sql.Vacuum():
                return alteration.vacuum(statement)
            case sql.CreateTable():
                return change.create_table(statement, rows)
            case sql.DropTable():
                return change.drop_table(statement)
            case sql.CreateView():
                return change.create_view(statement)
            case sql.DropView():
                return change.drop_view(statement)
            case sql.CreateSchema():
                return change.create_schema(statement)
            case sql.DropSchema():
                return change.drop_schema(statement)
            case sql.CreateIndex():
                return change.create_index(statement)
            case sql.DropIndex():
                return change.drop_index(statement)
            case sql.NoChange():
                return NOTHING
            case _:
                raise InternalError(f"{type(statement).__name__} is not a change")
