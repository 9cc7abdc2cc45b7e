"""What a connection and its cursors have in common: settings, variables, functions, frames, attachments.

Each session works on a copy, which no other thread changes under a running statement.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from oncedb.columns.tables import Table, TableRef
from oncedb.credentials import Secret
from oncedb.data_classes import dataclass
from oncedb.engine.runner import Runner
from oncedb.engine.settings import Settings
from oncedb.forking import new_reentrant_lock
from oncedb.plan.expressions import Literal
from oncedb.session.catalog.namespace import Namespace
from oncedb.session.catalog.user_functions import UserFunction
from oncedb.session.planning.planner import Planner
from oncedb.sql.names import Schema
from oncedb.storage import Database

if TYPE_CHECKING:
    from oncedb.sources.git import GitFolder


@dataclass(frozen=True)
class _Version:
    settings: Settings
    functions: Mapping[str, UserFunction]
    registered: Mapping[str, tuple[TableRef, Table]]
    attached: Mapping[str, GitFolder]
    secrets: Mapping[str, Secret]
    databases: Mapping[str, Database]
    variables: Mapping[str, Literal]
    prepared: Mapping[str, str]
    schema: Schema  # the connection's


class _Common:
    def __init__(self) -> None:
        self.lock = new_reentrant_lock()
        self.latest: _Version | None = None  # until the first change


class Setup:
    """Keeps one session's copy in step."""

    def __init__(
        self, runner: Runner, namespace: Namespace, planner: Planner, connection: Setup | None
    ) -> None:
        self._runner, self._namespace, self._planner = runner, namespace, planner
        self._common: _Common = connection._common if connection else _Common()
        self._is_cursor = connection is not None
        self._copied: _Version | None = None
        self.has_own_schema = not self._is_cursor  # a cursor follows its connection's USE until it has one

    @property
    def functions(self) -> Mapping[str, UserFunction]:
        """From any thread."""
        return latest.functions if (latest := self._common.latest) else {}

    def catch_up(self) -> bool:
        """Returns whether anything had changed."""
        if (latest := self._common.latest) is None or latest is self._copied:
            return False
        namespace = self._namespace
        self._runner.settings = latest.settings
        namespace.functions, namespace.attached = dict(latest.functions), dict(latest.attached)
        namespace.external.registered = dict(latest.registered)
        namespace.databases, namespace.variables = dict(latest.databases), dict(latest.variables)
        namespace.prepared = dict(latest.prepared)
        namespace.secrets.clear()  # in place, since a running statement refers to them
        namespace.secrets.update(latest.secrets)
        if not self.has_own_schema:
            namespace.current = latest.schema
        self._copied = latest
        return True

    @contextmanager
    def changing(self) -> Iterator[None]:
        """The body changes this session's copy, and the others take that over at their next statement."""
        namespace, common = self._namespace, self._common
        with common.lock:
            if self.catch_up():
                self._planner.unbind()
            yield
            earlier = common.latest.schema if common.latest else namespace.main
            common.latest = self._copied = _Version(
                self._runner.settings,
                dict(namespace.functions),
                dict(namespace.external.registered),
                dict(namespace.attached),
                dict(namespace.secrets),
                dict(namespace.databases),
                dict(namespace.variables),
                dict(namespace.prepared),
                earlier if self._is_cursor else namespace.current,
            )
