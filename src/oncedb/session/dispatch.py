"""Hands each kind of statement to what runs it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing

from oncedb.errors import Error, InternalError
from oncedb.plan.expressions import Literal
from oncedb.session.answers import NOTHING, Answer
from oncedb.session.changes import Change
from oncedb.session.external import ExternalTables
from oncedb.session.links import LinkPolicy
from oncedb.session.parameters import Parameters, parameter_literals
from oncedb.session.planner import Planner, Prepared
from oncedb.session.queries import Queries
from oncedb.session.runner import Runner
from oncedb.sql import ParsedStatement
from oncedb.sql import statements as sql
from oncedb.storage import Database


class Dispatcher:
    def __init__(self, database: Database, runner: Runner) -> None:
        self.database = database
        self.links = LinkPolicy(database.links, runner)
        self._external = ExternalTables()
        self.planner = Planner(runner, self.links, self._external)
        self._queries = Queries(runner, self.links)
        self._runner = runner
        self._first_settings = runner.settings  # what RESET goes back to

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
                return Answer(statement.query.names, self._queries.rows(prepared, parameters))
            case sql.Explain(analyze=True):
                return self._queries.analyze(prepared, parameters, self.links.build_seconds - linking_before)
            case sql.Explain():
                return self._queries.explain(prepared)
            case sql.Set():
                self._runner.settings = self._runner.settings.changed(statement.name, statement.value)
            case sql.Reset():
                self._runner.settings = self._runner.settings.reset(statement.name, self._first_settings)
            case _:
                return self._write(parsed, parameters, prepared)
        return NOTHING

    def _write(self, parsed: ParsedStatement, parameters: Sequence[Literal], prepared: Prepared) -> Answer:
        """Any exception, Ctrl-C too, rolls the statement back."""
        with self.database.begin() as transaction:
            if transaction.snapshot() is not prepared.catalog.snapshot:  # another writer got in first
                prepared = self.planner.prepare(parsed, parameters, transaction.snapshot())
            answer = self._apply(Change(transaction, self._runner, self.links), prepared, parameters)
            self._runner.check_interrupt()
        self.planner.drop_outdated(self.database.snapshot())
        return answer

    def _apply(self, change: Change, prepared: Prepared, parameters: Sequence[Literal]) -> Answer:
        with closing(self._queries.batches(prepared, parameters)) as rows:
            match statement := prepared.statement:
                case sql.CreateTable():
                    return change.create_table(statement, rows)
                case sql.Insert():
                    return change.insert(statement, rows)
                case sql.DropTable():
                    return change.drop_table(statement)
                case sql.AddForeignKey():
                    return change.add_foreign_key(statement)
                case sql.CreateIndex():
                    return change.create_index(statement)
                case sql.DropIndex():
                    return change.drop_index(statement)
                case _:
                    raise InternalError(f"{type(statement).__name__} is not a change")
