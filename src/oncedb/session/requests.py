"""What a batch is asked for: queries in either language, each with its own values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from oncedb.columns.vectors import Relation
from oncedb.data_classes import dataclass
from oncedb.plan.expressions import Literal
from oncedb.session.answers import Answer
from oncedb.session.parameters import Parameters
from oncedb.session.planning.stages import Plannable

if TYPE_CHECKING:
    from oncedb.metrics.times import Period
    from oncedb.promql.syntax import Selector


@dataclass(frozen=True)
class SqlRequest:
    text: str
    parameters: Parameters = None
    error: float | None = None  # how far a quantile's rank or a distinct count may be out
    name: str = ""  # for EXPLAIN


@dataclass(frozen=True)
class PromqlRequest:
    text: str
    period: Period
    error: float | None = None
    name: str = ""
    opened: frozenset[Selector] = frozenset()  # those that do not see samples at the instant itself
    ordered: bool = True
    spreads_labels: bool = True  # or else the answer has one column of label sets, which `runs_of` reads


Request = SqlRequest | PromqlRequest


@dataclass(frozen=True)
class Member:
    """A request as the planner takes it. `answer` dresses the rows of its query, given their names."""

    query: Plannable
    parameters: Sequence[Literal]
    answer: Callable[[tuple[str, ...], Relation], Answer] = Answer
