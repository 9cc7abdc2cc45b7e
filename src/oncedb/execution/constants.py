"""Running without tables: for constants, and for vectors that are handed in."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NoReturn

from oncedb.columns.datum import to_datums
from oncedb.columns.tables import LinkKey, TableRef
from oncedb.columns.vectors import Relation
from oncedb.datatypes.types import Datum
from oncedb.errors import InternalError
from oncedb.execution.runtime.memory import Resources
from oncedb.execution.runtime.run import Run
from oncedb.execution.scheduler import compute
from oncedb.execution.structures.collect import collect
from oncedb.execution.structures.relations import over
from oncedb.physical.values import Constant, Value
from oncedb.plan.expressions import Expr

_UNLIMITED = Resources(1, 2**62)


class NoTables:
    """The catalog of a run that is handed its vectors."""

    def table(self, ref: TableRef) -> NoReturn:
        raise InternalError(f"no table is open, not even {ref.name}")

    def links(self, child: TableRef) -> Sequence[LinkKey]:
        return ()

    def link(self, key: LinkKey) -> NoReturn:
        raise InternalError("no link is open")

    def why_no_link(self, key: LinkKey) -> str:
        return "no table is open"


def run_alone(threads: int = 1) -> Run:
    """For work outside a query, whose memory the caller accounts for."""
    return Run(NoTables(), Resources(threads, _UNLIMITED.memory_limit))


def evaluate(
    exprs: Sequence[Expr], parameters: Sequence[Datum] = (), resources: Resources = _UNLIMITED
) -> list[Datum]:
    """The values of expressions that read no column, by the same code that computes them for rows."""
    row = _kept_row_of(tuple(exprs)) if parameters else _row_of(exprs)
    return [to_datums(vector)[0] for vector in compute(Run(NoTables(), resources, parameters), row).vectors]


def _row_of(exprs: Sequence[Expr]) -> Value[Relation]:
    return collect(over(Constant(Relation((), 1)), ()), exprs)


_kept_row_of = lru_cache(256)(_row_of)  # expressions with parameters come again
