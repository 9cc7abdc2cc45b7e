"""Hands each kind of statement to what runs it."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

from oncedb.caching import cached_property
from oncedb.columns.datum import to_datums
from oncedb.columns.tables import Table, TableRef
from oncedb.columns.vectors import Relation
from oncedb.deep_stack import has_deep_stack, on_deep_stack
from oncedb.engine.runner import Runner
from oncedb.engine.settings import Settings
from oncedb.errors import (
    CatalogError,
    Error,
    FileError,
    InvalidInputError,
    TransactionError,
    UnsupportedError,
)
from oncedb.learned.work import LearnedWork
from oncedb.loading import loading
from oncedb.plan.expressions import Literal
from oncedb.session.answers import NOTHING, Answer, count_answer
from oncedb.session.catalog.namespace import Namespace
from oncedb.session.catalog.user_functions import UserFunction
from oncedb.session.parameters import Parameters, parameter_literals, parameter_values
from oncedb.session.planning.cache import plan_cache
from oncedb.session.planning.planner import Planner, Prepared
from oncedb.session.planning.shallow import is_shallow
from oncedb.session.setup import Setup
from oncedb.session.statements.select import Queries
from oncedb.session.transactions import Transactions
from oncedb.sql import ParsedStatement
from oncedb.sql import statements as sql
from oncedb.sql.binder import transaction_control
from oncedb.sql.commands.bulk_insert import bulk_insert
from oncedb.sql.commands.create_drop import refresh_of
from oncedb.sql.shapes import names_with
from oncedb.storage import Database, Snapshot

if TYPE_CHECKING:
    from oncedb.learned.summaries.queries import Upkeep
    from oncedb.session.statements.writes import Writes


class Dispatcher:
    def __init__(self, database: Database, runner: Runner, connection: Dispatcher | None = None) -> None:
        """A cursor's is given that of its `connection`."""
        self.transactions: Transactions = Transactions(
            database, connection.transactions if connection else None
        )
        self.database = self.transactions.main
        self.learned = LearnedWork(database, runner, partial(Dispatcher._run_upkeep, weakref.proxy(self)))
        self.namespace = Namespace(self.transactions)
        self._external = self.namespace.external
        self.planner = Planner(plan_cache(database), runner, self.learned, self.namespace)
        self.setup: Setup = Setup(
            runner, self.namespace, self.planner, connection.setup if connection else None
        )
        self.queries = Queries(runner, self.learned)
        self.runner = runner
        self.first_settings = runner.settings  # what RESET goes back to

    @property
    def settings(self) -> Settings:
        return self.runner.settings

    @cached_property
    def _writes(self) -> Writes:
        with loading():
            from oncedb.session.statements.writes import Writes

        links = self.learned.links
        return Writes(self.transactions, self.namespace, self.planner, self.queries, self.runner, links)

    def catch_up(self) -> None:
        """With what the connection and its other cursors have changed."""
        if self.setup.catch_up() | self.namespace.others_have_changed():
            self.planner.unbind()

    def execute_text(self, text: str, parameters: Parameters) -> Answer:
        if not (statements := self.planner.parse(text)):
            return NOTHING
        for parsed in statements[:-1]:
            self.execute(parsed, None)
            self.catch_up()
        return self.execute(statements[-1], parameters)

    def execute(self, parsed: ParsedStatement, parameters: Parameters) -> Answer:
        try:
            self.runner.check_interrupt()
            if control := None if parsed.shape else transaction_control(parsed.tree):
                parameter_literals(parsed.parameters, parameters)  # it takes none
            match control:
                case sql.Begin():
                    self.transactions.begin(read_only=control.read_only)
                case sql.End():
                    self.end_transaction(commit=control.commit)
                case None if not self.transactions.is_open:
                    run = partial(self._execute, parsed, parameter_literals(parsed.parameters, parameters))
                    return run() if self.runner.cluster else self._external.restarting(run)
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
        has_failed, has_autocommitted = state.has_failed, state.has_autocommitted
        state.of_connection.has_autocommitted = False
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
            self.planner.unbind()
            self.learned.forget_gone()

    def create_function(self, function: UserFunction) -> None:
        with self.setup.changing():
            self.namespace.functions[function.name.lower()] = function
        self.planner.unbind()

    def remove_function(self, name: str) -> None:
        with self.setup.changing():
            if self.namespace.functions.pop(str(name).lower(), None) is None:
                raise CatalogError(f'no function was created as "{name}"')
        self.planner.unbind()

    def register(self, name: str, data: object, *, own: bool) -> None:
        with self._changing_names():
            self._external.register(name, data, own=own)

    def unregister(self, name: str) -> None:
        with self._changing_names():
            self._external.unregister(name)

    @contextmanager
    def _changing_names(self) -> Iterator[None]:
        with self.setup.changing():
            yield
        self.planner.unbind()

    def _execute(self, parsed: ParsedStatement, parameters: Sequence[Literal]) -> Answer:
        if not has_deep_stack() and any(parameter.type.is_nested for parameter in parameters):
            return on_deep_stack(self._execute, parsed, parameters)
        linking_before = self.learned.seconds
        prepared = self.planner.prepare(parsed, parameters, self.database.snapshot())
        if prepared.planned.draws and self._may_draw(prepared.statement):
            with self._writes.drawing(prepared):
                answer = on_deep_stack(self._run, parsed, parameters, prepared, linking_before)
            self.planner.unbind()
            return answer
        if has_deep_stack() or is_shallow(prepared.planned, prepared.catalog):
            return self._run(parsed, parameters, prepared, linking_before)
        return on_deep_stack(self._run, parsed, parameters, prepared, linking_before)

    def _may_draw(self, statement: sql.Statement) -> bool:
        """MySQL's clients and their server take a query for something that only reads."""
        if isinstance(statement, sql.Select | sql.Explain) and self.settings.dialect == "mysql":
            return False
        return not isinstance(statement, sql.Explain) or statement.analyze

    def _run(
        self,
        parsed: ParsedStatement,
        parameters: Sequence[Literal],
        prepared: Prepared,
        linking_before: float,
    ) -> Answer:
        match statement := prepared.statement:
            case sql.Select():
                relation = self.queries.rows(prepared)
                prepared.catalog.require_types_for(statement.query.plan, relation.rows)
                names = names_with(statement.query.names, parsed.spellings)
                return Answer(
                    names, relation, threads=self.settings.threads, memory_limit=self.settings.memory_limit
                )
            case sql.Explain():
                with loading():
                    from oncedb.session.statements.explain import explain, explain_run

                if not statement.analyze:
                    return explain(self.queries, prepared, statement.format, parsed.text)
                linking = self.learned.seconds - linking_before
                return explain_run(self.queries, prepared, linking, statement.format, parsed.text)
            case sql.CopyTo():
                with loading():
                    from oncedb.session.statements.copy import copy_to

                return copy_to(self.queries, self.runner.settings, prepared)
            case sql.Use() | sql.Attach() | sql.Detach():
                with self._changing_names():
                    self._change_namespace(statement)
            case sql.CreateSecret() | sql.DropSecret():
                with self._changing_names():
                    self._change_secrets(statement)
            case sql.Set() | sql.Reset():
                with self.setup.changing():
                    self.runner.settings = self.runner.settings.after(statement, self.first_settings)
            case sql.SetVariable():
                self._set_variable(statement.name, self.queries.rows(prepared) if statement.query else None)
            case sql.Prepare():
                with self.setup.changing():
                    self.namespace.prepared.pop(statement.name, None)
                    self.namespace.prepared |= {statement.name: statement.sql} if statement.sql else {}
            case sql.Execute():
                return self._execute_prepared(statement)
            case sql.Export() | sql.Import() | sql.CopyDatabase():
                self._run_script(parsed, parameters)
            case sql.Refresh() if not prepared.planned.layouts or not all(prepared.planned.layouts):
                deque(self.queries.batches(prepared), maxlen=0)  # for the error that a reader would meet
            case sql.NoChange() | sql.Refresh():
                pass
            case sql.Insert():
                return self._writes.run(parsed, parameters, prepared)
            case _:
                answer = self._writes.run(parsed, parameters, prepared)
                self._after_writing(parsed, statement)
                return answer
        return NOTHING

    def _set_variable(self, name: str, value: Relation | None) -> None:
        if value and value.rows != 1:
            raise InvalidInputError(f"a variable takes one value, not {value.rows}")
        with self._changing_names():
            if value:
                [vector] = value.vectors
                self.namespace.variables[name] = Literal(to_datums(vector)[0], vector.type)
            else:
                self.namespace.variables.pop(name, None)

    def _execute_prepared(self, statement: sql.Execute) -> Answer:
        if (text := self.namespace.prepared.get(statement.name)) is None:
            raise CatalogError(f'prepared statement "{statement.name}" does not exist')
        [parsed] = self.planner.parse(text)
        named = {key: value for key, value in statement.arguments if isinstance(key, str)}
        if 0 < len(named) < len(statement.arguments):
            raise InvalidInputError("named and positional arguments cannot be mixed")
        values = parameter_values(parsed.parameters, named or [value for _, value in statement.arguments])
        try:
            return self._execute(parsed, cast(list[Literal], values))
        except Error as error:
            error.sql = error.sql or parsed.text
            raise

    def _run_script(self, parsed: ParsedStatement, parameters: Sequence[Literal]) -> None:
        with loading():
            from oncedb.session.statements.exporting import run_script

        def run(step: ParsedStatement) -> None:
            self.planner.unbind()
            self.execute(step, None)

        try:
            with self.transactions.as_one():  # and bound again, to read just what that transaction does
                statement = self.planner.prepare(parsed, parameters, self.database.snapshot()).statement
                assert isinstance(statement, sql.Export | sql.Import | sql.CopyDatabase)
                run_script(statement, run, self.settings, self.namespace)
        finally:
            self.planner.unbind()
            self.learned.forget_gone()

    def _after_writing(self, parsed: ParsedStatement, statement: sql.Statement) -> None:
        self.learned.forget_gone(
            even_files=isinstance(statement, sql.CreateView | sql.DropView | sql.DropSchema)
        )
        if (
            isinstance(statement, sql.CreateView)
            and statement.view.materialized
            and not self.transactions.is_open
        ):
            with suppress(CatalogError, FileError):  # the name was taken, or a file has gone since
                self.planner.prepare(refresh_of(parsed), (), self.database.snapshot())

    def _run_upkeep(
        self,
        query: Upkeep,
        snapshot: Snapshot,
        parameters: Sequence[Literal],
        given: Mapping[TableRef, Table],
    ) -> Relation:
        return self.queries.upkeep(replace(self.planner.prepare(query, parameters, snapshot), given=given))

    def _change_secrets(self, statement: sql.CreateSecret | sql.DropSecret) -> None:
        secrets, name = self.namespace.secrets, statement.name
        if isinstance(statement, sql.DropSecret):
            if secrets.pop(name, None) is None and not statement.if_exists:
                raise InvalidInputError(f'secret "{name}" does not exist')
            return
        self.settings.require_external_access("create a secret")
        if name not in secrets or statement.or_replace:
            secrets[name] = statement.secret
        elif not statement.if_not_exists:
            raise InvalidInputError(f'secret "{name}" already exists', hint="Use CREATE OR REPLACE SECRET.")

    def _change_namespace(self, statement: sql.Use | sql.Attach | sql.Detach) -> None:
        match statement:
            case sql.Use():
                self.namespace.current, self.setup.has_own_schema = statement.schema, True
            case sql.Attach():
                if statement.is_git or statement.path != ":memory:":
                    self.runner.settings.require_external_access(f'attach "{statement.path}"')
                self.namespace.attach(statement)
            case sql.Detach():
                self.namespace.detach(statement.name, statement.if_exists)
