"""What rules may ask while one query is optimized."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ParamSpec, Protocol, TypeVar

from oncedb.columns.tables import Catalog
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Datum
from oncedb.optimizer.estimates import Estimates
from oncedb.optimizer.facts import Facts
from oncedb.plan.expressions import Column, Expr


class Evaluate(Protocol):
    """Gives the values of expressions that read no column."""

    def __call__(self, exprs: Sequence[Expr], parameters: Sequence[Datum] = (), /) -> list[Datum]: ...


_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Context:
    outputs: frozenset[Column]  # the columns that the user sees
    catalog: Catalog
    facts: Facts
    estimates: Estimates
    evaluate: Evaluate
    disabled: frozenset[str]
    fired: set[str]

    def attempt(
        self, rule: Callable[_Arguments, _Result | None], *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Result | None:
        """Applies a rule that another one calls on its way; None if it is switched off or finds nothing."""
        if rule.__name__ in self.disabled or not (result := rule(*args, **kwargs)):
            return None
        self.fired.add(rule.__name__)
        return result
