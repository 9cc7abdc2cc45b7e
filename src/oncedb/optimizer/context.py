"""What rules may ask while one query is optimized."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ParamSpec, TypeVar

from oncedb.optimizer.estimates import Estimates
from oncedb.optimizer.facts import Facts
from oncedb.plan.expressions import Column, Expr
from oncedb.plan.types import Datum

Evaluate = Callable[[Sequence[Expr]], list[Datum]]

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Context:
    outputs: frozenset[Column]  # the columns that the user sees
    facts: Facts
    estimates: Estimates
    evaluate: Evaluate
    disabled: frozenset[str]
    fired: set[str] = field(default_factory=set)

    def attempt(
        self, rule: Callable[_Arguments, _Result | None], *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Result | None:
        """Applies a rule that another one calls on its way; None if it is switched off or finds nothing."""
        if rule.__name__ in self.disabled or not (result := rule(*args, **kwargs)):
            return None
        self.fired.add(rule.__name__)
        return result
