"""One exchange of one query, as workers get it and run it."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

from oncedb.cluster import wire
from oncedb.cluster.tables import Recipe, open_table
from oncedb.columns.tables import LinkKey, Table, TableRef
from oncedb.columns.vectors import Relation
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Datum
from oncedb.deep_stack import on_deep_stack
from oncedb.errors import Error, InternalError, OperationalError, OutOfMemoryError
from oncedb.execution import Resources, Run
from oncedb.execution.runtime.remote import PartitionKey, RemotePlan
from oncedb.execution.serving import ServedPlan
from oncedb.optimizer import Advice
from oncedb.version import __version__

Share = Sequence[tuple[PartitionKey, int]]  # the partitions of one task, with their rows


@dataclass(frozen=True)
class Order:
    plan: RemotePlan
    tables: Mapping[TableRef, Recipe]
    parameters: Sequence[Datum]
    resources: Resources


@dataclass(frozen=True)
class Report:
    """What a task gives back. An error travels as a value, so that it keeps its class."""

    outcome: Relation | Error
    seconds: float = 0.0  # spent on the partitions, once the job was open
    warnings: Sequence[str] = ()


class Job:
    """It travels as bytes. Each worker opens it for its first task, and forgets it when the query ends."""

    def __init__(self, version: str, order: bytes) -> None:
        self._version, self._order = version, order
        self._lock = threading.Lock()
        self._served: ServedPlan | None = None
        self._warnings: list[str] = []

    @classmethod
    def of(cls, order: Order) -> Job:
        return cls(__version__, wire.dumps(order))

    def __reduce__(self) -> tuple[object, ...]:
        return Job, (self._version, self._order)

    def run(self, share: Share, is_cancelled: Callable[[], bool]) -> Report:
        try:
            served, started = on_deep_stack(self._open), time.perf_counter()
            result = on_deep_stack(lambda: wire.packed(served.results(share, is_cancelled)))
            return Report(result, time.perf_counter() - started, tuple(self._warnings))
        except Error as error:
            return Report(error.with_traceback(None))
        except MemoryError:
            return Report(OutOfMemoryError("a worker has run out of memory"))
        except Exception as error:
            return Report(InternalError(f"{type(error).__name__}: {error}", hint="This is a bug in OnceDB."))

    def _open(self) -> ServedPlan:
        with self._lock:
            if self._served is None:
                if self._version != __version__:
                    raise OperationalError(
                        f"a worker has OnceDB {__version__}, and the client {self._version}"
                    )
                order: Order = wire.loads(self._order)
                warn = self._warnings.append
                catalog = _Tables({ref: open_table(recipe, warn) for ref, recipe in order.tables.items()})
                run = Run(catalog, order.resources, order.parameters)
                self._served = ServedPlan(order.plan, run, Advice(catalog))
                weakref.finalize(self, self._served.close)  # or what it shares waits for the collector
            return self._served


class _Tables:
    """A catalog without links."""

    def __init__(self, tables: Mapping[TableRef, Table]) -> None:
        self._tables = tables

    def table(self, ref: TableRef) -> Table:
        return self._tables[ref]

    def links(self, child: TableRef) -> Sequence[LinkKey]:
        return ()

    def link(self, key: LinkKey) -> NoReturn:
        raise InternalError("a plan that follows a link was sent to a worker")

    def why_no_link(self, key: LinkKey) -> str:
        return "workers follow no links"
