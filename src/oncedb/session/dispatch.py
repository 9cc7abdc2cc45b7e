"""Hands each kind of statement to what runs it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing

from oncedb.errors import CatalogError, Error, InternalError, InvalidInputError
from oncedb.plan.expressions import Literal
from oncedb.session.answers import NOTHING, Answer, count_answer
from oncedb.session.changes import Change
from oncedb.session.links import LinkPolicy
from oncedb.session.many import BulkRows
from oncedb.session.namespace import Namespace
from oncedb.session.parameters import Parameters, parameter_literals
from oncedb.session.planner import Planner, Prepared
from oncedb.session.queries import Queries
from oncedb.session.runner import Runner
from oncedb.session.settings import Settings
from oncedb.session.user_functions import UserFunction
from oncedb.sources import write_file
from oncedb.sql import ParsedStatement
from oncedb.sql import statements as sql
from oncedb.sql.many import BulkInsert, bulk_insert
from oncedb.storage import Database


class Dispatcher:
    def __init__(self, database: Database, runner: Runner) -> None:
        self.database = database
        self.links = LinkPolicy(database.links, runner)
        self.namespace = Namespace(database.path)
        self._external = self.namespace.external
        self.planner = Planner(runner, self.links, self.namespace)
        self.queries = Queries(runner, self.links)
        self._runner = runner
        self._first_settings = runner.settings  # what RESET goes back to

    @property
    def settings(self) -> Settings:
        return self._runner.settings

    def execute_text(self, text: str, parameters: Parameters) -> Answer:
        if not (statements := self.planner.parse(text)):
            return NOTHING
        for parsed in statements[:-1]:
            self.execute(parsed, None)
        return self.execute(statements[-1], parameters)

    def execute(self, parsed: ParsedStatement, parameters: Parameters) -> Answer:
        try:
            self._runner.check_interrupt()
            return self._execute(parsed, parameter_literals(parsed.parameters, parameters))
        except Error as error:
            error.sql = error.sql or parsed.text
            raise

    def execute_many(self, text: str, sets: Sequence[Parameters]) -> Answer:
        if len(statements := self.planner.parse(text)) != 1:
            raise InvalidInputError(f"executemany takes one statement, not {len(statements)}")
        [parsed] = statements
        try:
            if sets and (bulk := bulk_insert(parsed)) and (answer := self._insert_many(parsed, bulk, sets)):
                return answer
        except Error as error:
            error.sql = error.sql or parsed.text
            raise
        return count_answer(sum(self.execute(parsed, parameters).rows_written for parameters in sets))

    def _insert_many(
        self, parsed: ParsedStatement, bulk: BulkInsert, sets: Sequence[Parameters]
    ) -> Answer | None:
        """None if the table refers to itself: a row can only refer to one from an earlier statement."""
        first = parameter_literals(parsed.parameters, sets[0])
        statement = self.planner.prepare(parsed, first, self.database.snapshot()).statement
        assert isinstance(statement, sql.Insert)
        with self._runner.transaction(self.database_of(statement)) as transaction:
            table = transaction.snapshot().table(statement.table.name)
            if any(key.enforced and key.parent == table.name for key in table.schema.foreign_keys):
                return None
            source = BulkRows(self.planner, self.queries, self._external)
            with closing(source.batches(parsed, bulk, sets, self.database.snapshot())) as rows:
                answer = Change(transaction, self._runner, self.links).insert(statement, rows)
            self._runner.check_interrupt()
        self.planner.drop_outdated(self.database.snapshot())
        return answer

    def create_function(self, function: UserFunction) -> None:
        self.namespace.functions[function.name.lower()] = function
        self.planner.drop_all()

    def remove_function(self, name: str) -> None:
        if self.namespace.functions.pop(str(name).lower(), None) is None:
            raise CatalogError(f'no function was created as "{name}"')
        self.planner.drop_all()

    def register(self, name: str, data: object) -> None:
        self._external.register(name, data)
        self.planner.drop_outdated(self.database.snapshot())

    def unregister(self, name: str) -> None:
        self._external.unregister(name)
        self.planner.drop_outdated(self.database.snapshot())

    def _execute(self, parsed: ParsedStatement, parameters: Sequence[Literal]) -> Answer:
        linking_before = self.links.build_seconds
        prepared = self.planner.prepare(parsed, parameters, self.database.snapshot())
        match statement := prepared.statement:
            case sql.Select():
                return Answer(statement.query.names, self.queries.rows(prepared, parameters))
            case sql.Explain():
                page_of = parsed.text if statement.html else None
                if not statement.analyze:
                    return self.queries.explain(prepared, page_of)
                linking = self.links.build_seconds - linking_before
                return self.queries.analyze(prepared, parameters, linking, page_of)
            case sql.CopyTo():
                self._runner.settings.require_external_access(f'write "{statement.path}"')
                types = [column.type for column in statement.query.outputs]
                with closing(self.queries.batches(prepared, parameters)) as rows:
                    options = dict(statement.options)
                    return count_answer(
                        write_file(statement.path, statement.query.names, types, rows, options)
                    )
            case sql.Use() | sql.Attach() | sql.Detach():
                self._change_namespace(statement)
            case sql.Set() | sql.Reset():
                self._runner.settings = self._runner.settings.after(statement, self._first_settings)
            case _:
                return self._write(parsed, parameters, prepared)
        return NOTHING

    def _change_namespace(self, statement: sql.Use | sql.Attach | sql.Detach) -> None:
        match statement:
            case sql.Use():
                self.namespace.current = statement.schema
            case sql.Attach():
                self._runner.settings.require_external_access(f'attach "{statement.path}"')
                self.namespace.attach(statement.name, statement.path, statement.if_not_exists)
            case sql.Detach():
                self.namespace.detach(statement.name, statement.if_exists)
        self.planner.drop_outdated(self.database.snapshot())

    def database_of(self, statement: sql.Statement) -> Database:
        """The one that a statement writes to."""
        match statement:
            case sql.CreateTable() | sql.DropTable() | sql.CreateView() | sql.DropView():
                temporary = statement.temporary
            case sql.Insert() | sql.CreateIndex():
                temporary = statement.table.source == "temporary"
            case sql.DropIndex():
                indexes = (
                    i for table in self.namespace.temporary.snapshot().tables for i in table.schema.indexes
                )
                temporary = any(index.name.lower() == statement.name.lower() for index in indexes)
            case _:
                temporary = False
        return self.namespace.temporary if temporary else self.database

    def _write(self, parsed: ParsedStatement, parameters: Sequence[Literal], prepared: Prepared) -> Answer:
        """Any exception, Ctrl-C too, rolls the statement back."""
        database = self.database_of(prepared.statement)
        with self._runner.transaction(database) as transaction:
            # Another writer may have got in first.
            if database is self.database and transaction.snapshot() is not prepared.catalog.snapshot:
                prepared = self.planner.prepare(parsed, parameters, transaction.snapshot())
            answer = self._apply(Change(transaction, self._runner, self.links), prepared, parameters)
            self._runner.check_interrupt()
        self.planner.drop_outdated(self.database.snapshot())
        return answer

    def _apply(self, change: Change, prepared: Prepared, parameters: Sequence[Literal]) -> Answer:
        with closing(self.queries.batches(prepared, parameters)) as rows:
            match statement := prepared.statement:
                case sql.CreateTable():
                    return change.create_table(statement, rows)
                case sql.Insert():
                    return change.insert(statement, rows)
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
                case sql.AddForeignKey():
                    return change.add_foreign_key(statement)
                case sql.CreateIndex():
                    return change.create_index(statement)
                case sql.DropIndex():
                    return change.drop_index(statement)
                case _:
                    raise InternalError(f"{type(statement).__name__} is not a change")
