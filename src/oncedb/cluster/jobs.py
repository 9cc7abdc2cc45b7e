"""One exchange of one query, as workers get it and run it."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

from oncedb import __version__
from oncedb.cluster import wire
from oncedb.cluster.tables import Recipe, open_table
from oncedb.errors import Error, InternalError, OperationalError, OutOfMemoryError
from oncedb.execution import Options, Run
from oncedb.execution.partitions.errands import Errand, Key
from oncedb.execution.partitions.serving import ServedErrand
from oncedb.optimizer import Advice
from oncedb.plan.tables import LinkKey, Table, TableRef
from oncedb.plan.types import Datum
from oncedb.plan.vectors import Relation
from oncedb.recursion_limit import deep_recursion

Share = Sequence[tuple[Key, int]]  # the partitions of one task, with their rows


@dataclass(frozen=True)
class Order:
    errand: Errand
    tables: Mapping[TableRef, Recipe]
    parameters: Sequence[Datum]
    options: Options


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
        self._served: ServedErrand | None = None
        self._warnings: list[str] = []

    @classmethod
    def of(cls, order: Order) -> Job:
        return cls(__version__, wire.dumps(order))

    def __reduce__(self) -> tuple[object, ...]:
        return Job, (self._version, self._order)

    def run(self, share: Share, is_cancelled: Callable[[], bool]) -> Report:
        try:
            with deep_recursion:
                served, started = self._open(), time.perf_counter()
                result = wire.packed(served.results(share, is_cancelled))
            return Report(result, time.perf_counter() - started, tuple(self._warnings))
        except Error as error:
            return Report(error.with_traceback(None))
        except MemoryError:
            return Report(OutOfMemoryError("a worker has run out of memory"))
        except Exception as error:
            return Report(InternalError(f"{type(error).__name__}: {error}", hint="This is a bug in OnceDB."))

    def _open(self) -> ServedErrand:
        with self._lock:
            if self._served is None:
                if self._version != __version__:
                    raise OperationalError(
                        f"a worker has OnceDB {__version__}, and the client {self._version}"
                    )
                order: Order = wire.loads(self._order)
                warn = self._warnings.append
                catalog = _Tables({ref: open_table(recipe, warn) for ref, recipe in order.tables.items()})
                run = Run(catalog, order.options, order.parameters)
                self._served = ServedErrand(order.errand, run, Advice(catalog))
                weakref.finalize(self, run.release)  # what it shares would otherwise wait for the collector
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
