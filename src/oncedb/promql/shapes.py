"""A query with its literals taken out, so that queries that differ only in those share a plan.

The plan is made from the shape alone, and so cannot rely on a value that was taken out. Equal selectors,
and any other equal parts, get the same parameters: what a query computes twice is still shared.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import field, replace

from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BIGINT, DOUBLE, VARCHAR
from oncedb.functions.promql.labels import encode
from oncedb.functions.promql.ranges import RANGE_FUNCTIONS
from oncedb.metrics.times import LATEST, MOST_STEPS
from oncedb.plan.expressions import Literal, Parameter
from oncedb.promql.aligning import most_aligned_steps
from oncedb.promql.instant_functions import replacement
from oncedb.promql.selectors import GivenMatcher, absent_labels, in_order, sought
from oncedb.promql.syntax import (
    Aggregation,
    Binary,
    Function,
    Matcher,
    Node,
    Range,
    Selector,
    Shift,
    Subquery,
    all_parts,
)
from oncedb.promql.timing import LOOKBACK, SUBQUERY_STEP, GivenWindow, Nesting, Outline, nestings

_MOST_PARTS = 200  # a larger query is better off with its constants folded
_STEP_LIMITS = (0, 1, 64, *(2048 * 8**power for power in range(7)), MOST_STEPS)


@dataclass(frozen=True)
class Shape:
    """Equal for queries that share a plan."""

    key: str  # the tree, spelled out: it is quicker to compare
    tree: Node = field(compare=False)
    values: tuple[Literal, ...] = field(compare=False)  # this query's, for the tree's parameters
    outline: Outline | None = field(compare=False)  # None if the ranges and steps stay in the plan


def shape_of(tree: Node) -> Shape | None:
    """None for a query that is too large."""
    if len(parts := all_parts(tree)) > _MOST_PARTS:
        return None
    lifting = _Lifting(lifts_times=not _may_share_panes(parts) and _reach(parts) <= LATEST // 2)
    lifted, outline = lifting.node(tree), None
    if lifting.lifts_times:
        limits = {*_STEP_LIMITS, *(most_aligned_steps(part) for part in parts if isinstance(part, Binary))}
        names: dict[Nesting, Nesting] = dict(zip(nestings(tree), nestings(lifted), strict=True))
        outline = Outline(tuple(sorted(limits)), names)
    return Shape(repr(lifted), lifted, tuple(lifting.values), outline)


def _is_constant(node: Node) -> bool:
    return all(isinstance(part, float | Binary) or part == Function("pi", ()) for part in all_parts(node))


def _may_share_panes(parts: Sequence[Node]) -> bool:
    """Whether one selector is in several windows. Panes are cut to fit their ranges and steps."""
    windows = {
        (part.name, window)
        for part in parts
        if isinstance(part, Function) and part.name in RANGE_FUNCTIONS
        for window in part.args
        if isinstance(window, Range) and RANGE_FUNCTIONS[part.name].parts is not None
    }
    selectors = Counter(frozenset(window.selector.matchers) for _, window in windows)
    return max(selectors.values(), default=0) > 1


def _reach(parts: Sequence[Node]) -> int:
    """No window is further from the query's own times. One that is too far is an error of its `Span`."""
    shifts = [part.shift for part in parts if isinstance(part, Selector | Subquery)]
    widths = sum(part.width for part in parts if isinstance(part, Range | Subquery))
    return widths + sum(abs(s.offset) + (abs(s.at) if isinstance(s.at, int) else 0) for s in shifts)


class _Lifting:
    def __init__(self, *, lifts_times: bool) -> None:
        self.lifts_times = lifts_times
        self.values: list[Literal] = []
        self._given: dict[Hashable, tuple[Parameter, ...]] = {}

    def node(self, node: Node, place: Hashable = None) -> Node:
        """A number has the parameter of its `place`, so that one that happens to be equal has another."""
        match node:
            case float():
                return self._parameters(place, Literal(node, DOUBLE))[0]
            case Selector():
                return self._selector(node, LOOKBACK)
            case Range():
                return Range(self._selector(node.selector, node.width), 0 if self.lifts_times else node.width)
            case Subquery() if self.lifts_times:
                window = self._window(node.step or SUBQUERY_STEP, node.shift, node.width)
                return Subquery(self.node(node.body), 0, None, window)
            case Subquery():
                return replace(node, body=self.node(node.body))
            case Aggregation(parameter=None | float()):  # a plain k or rank chooses the method
                return replace(node, operand=self.node(node.operand))
            case Aggregation(parameter=parameter) if parameter is not None:
                return replace(node, parameter=self.node(parameter), operand=self.node(node.operand))
            case Binary():
                return replace(
                    node, left=self.node(node.left, (node, 0)), right=self.node(node.right, (node, 1))
                )
            case Function():
                return self._function(node)
        return node

    def _function(self, node: Function) -> Function:
        match node.name, node.args:
            case "absent" | "absent_over_time", (operand,):
                labels = absent_labels(operand)
                given = self._texts("absent", encode(labels))
                return Function(node.name, (self.node(operand), *given, *sorted(labels)))
            case "label_replace", (
                operand,
                str() as target,
                str() as template,
                str() as source,
                str() as text,
            ):
                given = self._texts("replacement", *replacement(template, text))
                return Function("relabel", (self.node(operand), target, source, *given))
            case "quantile_over_time", (rank, operand) if isinstance(rank, Binary) and _is_constant(rank):
                return Function(node.name, (rank, self.node(operand)))  # it is folded as the plan is made
        return Function(node.name, tuple([self.node(arg, (node, at)) for at, arg in enumerate(node.args)]))

    def _selector(self, selector: Selector, width: int) -> Selector:
        matchers = in_order(selector.matchers)
        shift = self._window(matchers, selector.shift, width) if self.lifts_times else selector.shift
        return Selector(tuple([self._matcher(matchers, matcher) for matcher in matchers]), shift)

    def _matcher(self, owner: Hashable, matcher: Matcher) -> Matcher:
        given = self._texts((owner, matcher), *sought(matcher))
        return GivenMatcher(matcher.label, matcher.operator, f"${given[0].index + 1}", given)

    def _window(self, owner: Hashable, shift: Shift, width: int) -> GivenWindow:
        at, later = (0, shift.at - shift.offset) if isinstance(shift.at, int) else (shift.at, -shift.offset)
        given = self._parameters((owner, shift), Literal(later, BIGINT), Literal(width, BIGINT))
        return GivenWindow(at, later=given[0], width=given[1])

    def _texts(self, owner: Hashable, *texts: str) -> tuple[Parameter, ...]:
        return self._parameters(owner, *(Literal(text, VARCHAR) for text in texts))

    def _parameters(self, owner: Hashable, *values: Literal) -> tuple[Parameter, ...]:
        """The same ones for the same owner's same values."""
        if (key := (owner, values)) not in self._given:
            numbered = enumerate(values, len(self.values))
            self._given[key] = tuple([Parameter(index, value.type) for index, value in numbered])
            self.values += values
        return self._given[key]
