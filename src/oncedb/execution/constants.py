"""Running without tables: for constants, and for vectors that are handed in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from oncedb.errors import InternalError
from oncedb.execution.collecting import collect
from oncedb.execution.memory import Options
from oncedb.execution.run import Run, fixed
from oncedb.execution.scans import over
from oncedb.plan.datum import to_datums
from oncedb.plan.expressions import Expr
from oncedb.plan.tables import LinkKey, TableRef
from oncedb.plan.types import Datum
from oncedb.plan.vectors import Relation

_UNLIMITED = Options(1, 2**62)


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


def run_alone() -> Run:
    """For work on the caller's thread, whose memory the caller accounts for."""
    return Run(NoTables(), _UNLIMITED)


def evaluate(exprs: Sequence[Expr], options: Options = _UNLIMITED) -> list[Datum]:
    """The values of expressions that read no column, by the same code that computes them for rows."""
    values = collect(over(fixed(Relation((), 1)), ()), exprs)(Run(NoTables(), options))
    return [to_datums(vector)[0] for vector in values.vectors]
