"""What the binder asks of the connection."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

from oncedb.plan.expressions import Expr
from oncedb.plan.tables import Catalog, TableRef
from oncedb.plan.types import Datum


class Names(Catalog, Protocol):
    def find(self, name: str) -> TableRef | None:
        """The registered or stored table of that name, whatever its case."""

    def table_names(self) -> Sequence[str]:
        """Every name that `find` knows."""

    def function(self, name: str, args: Sequence[object], options: Mapping[str, object]) -> TableRef:
        """A table function's table, given Python values. `FROM 'path'` is the function `read_file`.

        Names arrive in lower case. An unknown function is an error that this method raises.
        """

    def evaluate(self, expr: Expr) -> Datum:
        """The value of an expression that reads no column and no parameter."""
