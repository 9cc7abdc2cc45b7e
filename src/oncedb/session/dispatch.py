"""Hands each kind of statement to what runs it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing

from oncedb.errors import CatalogError, Error, InvalidInputError, TransactionError, UnsupportedError
from oncedb.plan import sizes
from oncedb.plan.expressions import Literal
from oncedb.session.answers import NOTHING, Answer, count_answer
from oncedb.session.links import LinkPolicy
from oncedb.session.namespace import Namespace
from oncedb.session.parameters import Parameters, parameter_literals
from oncedb.session.planner import Planner
from oncedb.session.queries import Queries
from oncedb.session.runner import Runner
from oncedb.session.settings import Settings
from oncedb.session.transactions import Transactions
from oncedb.session.user_functions import UserFunction
from oncedb.session.writes import Writes
from oncedb.sources import write_file
from oncedb.sql import ParsedStatement
from oncedb.sql import statements as sql
from oncedb.sql.binder import transaction_control
from oncedb.sql.many import bulk_insert
from oncedb.storage import Database

_PIECES_IN_LIMIT = 64  # COPY holds several copies of a piece on each thread while it encodes it
_LEAST_PIECE = 1 << 19


class Dispatcher:
    def __init__(self, database: Database, runner: Runner) -> None:
        self.transactions = Transactions(database)
        self.database = self.transactions.main
        self.links = LinkPolicy(database.links, runner)
        self.namespace = Namespace(database.path, self.transactions.temporary)
        self._external = self.namespace.external
        self.planner = Planner(runner, self.links, self.namespace)
        self.queries = Queries(runner, self.links)
        self._writes = Writes(
            self.transactions, self.namespace, self.planner, self.queries, runner, self.links
        )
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
            if control := transaction_control(parsed.tree):
                parameter_literals(parsed.parameters, parameters)  # it takes none
            match control:
                case sql.Begin():
                    self.transactions.begin(read_only=control.read_only)
                case sql.End():
                    self.end_transaction(commit=control.commit)
                case None if not self.transactions.is_open:
                    return self._execute(parsed, parameter_literals(parsed.parameters, parameters))
                case None:
                    with self.transactions.statement():
                        return self._execute(parsed, parameter_literals(parsed.parameters, parameters))
            return NOTHING
        except Error as error:
            error.sql = error.sql or parsed.text
            raise

    def execute_many(self, text: str, sets: Sequence[Parameters]) -> Answer:
        if len(statements := self.planner.parse(text)) != 1:
            raise InvalidInputError(f"executemany takes one statement, not {len(statements)}")
        [parsed] = statements
        try:
            if sets and (bulk := bulk_insert(parsed)):
                with self.transactions.statement():
                    if answer := self._writes.insert_many(parsed, bulk, sets):
                        return answer
        except Error as error:
            error.sql = error.sql or parsed.text
            raise
        return count_answer(sum(self.execute(parsed, parameters).rows_written for parameters in sets))

    def commit_or_roll_back(self, *, commit: bool) -> None:
        """For the connection's methods. They need no transaction, but raise if they do the opposite."""
        state = self.transactions
        has_failed, has_autocommitted, state.has_autocommitted = (
            state.has_failed,
            state.has_autocommitted,
            False,
        )
        if state.is_open:
            self.end_transaction(commit=commit)
            if commit and has_failed:
                raise TransactionError("nothing was committed: an error rolled the transaction back")
        elif has_autocommitted and not commit:
            raise UnsupportedError(
                "rollback cannot undo changes made outside a transaction: each has been committed",
                hint="Call begin() before them.",
            )

    def end_transaction(self, *, commit: bool) -> None:
        try:
            self.transactions.end(commit=commit)
        finally:
            self.planner.drop_outdated(self.database.latest())

    def create_function(self, function: UserFunction) -> None:
        self.namespace.functions[function.name.lower()] = function
        self.planner.drop_all()

    def remove_function(self, name: str) -> None:
        if self.namespace.functions.pop(str(name).lower(), None) is None:
            raise CatalogError(f'no function was created as "{name}"')
        self.planner.drop_all()

    def register(self, name: str, data: object) -> None:
        self._external.register(name, data)
        self.planner.drop_outdated(self.database.latest())

    def unregister(self, name: str) -> None:
        self._external.unregister(name)
        self.planner.drop_outdated(self.database.latest())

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
                with closing(self.queries.batches(prepared, parameters)) as batches:
                    options = dict(statement.options)
                    most = max(self._runner.settings.memory_limit // _PIECES_IN_LIMIT, _LEAST_PIECE)
                    rows = (piece for batch in batches for piece in sizes.pieces(batch, most))
                    return count_answer(
                        write_file(statement.path, statement.query.names, types, rows, options)
                    )
            case sql.Use() | sql.Attach() | sql.Detach():
                self._change_namespace(statement)
            case sql.Set() | sql.Reset():
                self._runner.settings = self._runner.settings.after(statement, self._first_settings)
            case sql.NoChange():
                pass
            case _:
                return self._writes.run(parsed, parameters, prepared)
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
        self.planner.drop_outdated(self.database.latest())
