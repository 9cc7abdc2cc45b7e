"""What a PromQL expression reads, and whether one range query can stand for several of its evaluations."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

from oncedb.data_classes import dataclass
from oncedb.promql.patterns import anchored, is_found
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
)
from oncedb.workloads.tasks import Rule, Task

_USE_THE_WINDOWS_ENDS = ("rate", "increase", "delta", "predict_linear")
_ORDER_ROWS = ("sort", "sort_desc", "topk", "bottomk")


@dataclass(frozen=True)
class Read:
    """A selector in its place."""

    selector: Selector
    lag: int | None  # its newest sample lies this long before the evaluation; None under `@`
    can_open: bool  # whether its window could end just short of that, with no other effect


@dataclass(frozen=True)
class _Place:
    node: Node
    lag: int | None
    can_open: bool


def reads(task: Task) -> list[Read]:
    return [Read(p.node, p.lag, p.can_open) for p in _places(task) if isinstance(p.node, Selector)]


def can_be_ranged(task: Task) -> bool:
    """Not where `@ start()` would change its meaning, nor for a result that only an instant query has."""
    if task.tree is None or isinstance(task.tree, str | Range | Subquery):
        return False
    for node in (place.node for place in _places(task)):
        if isinstance(node, Selector | Subquery) and isinstance(node.shift.at, str):
            return False
        name = node.name if isinstance(node, Function) else isinstance(node, Aggregation) and node.operator
        if name in _ORDER_ROWS and not isinstance(task, Rule):
            return False
    return True


def _places(task: Task) -> Iterator[_Place]:
    pending = [] if task.tree is None else [_Place(task.tree, task.offset, can_open=True)]
    while pending:
        place = pending.pop()
        inner: tuple[Node | None, ...] = ()
        match node := place.node:
            case Selector():
                place = _shifted(place, node.shift)
            case Range():
                inner, place = (node.selector,), replace(place, can_open=place.can_open and node.width > 1000)
            case Subquery():
                inner, place = (node.body,), replace(_shifted(place, node.shift), can_open=False)
            case Aggregation():
                inner = node.operand, node.parameter
            case Binary():
                inner = node.left, node.right
            case Function():
                inner = node.args
                place = replace(place, can_open=place.can_open and node.name not in _USE_THE_WINDOWS_ENDS)
        yield place
        pending += (replace(place, node=each) for each in inner if each is not None)


def _shifted(place: _Place, shift: Shift) -> _Place:
    return replace(place, lag=None if place.lag is None or shift.at is not None else place.lag + shift.offset)


def may_match(selector: Selector, known: Mapping[str, str]) -> bool:
    """Whether it could find a series that has these labels, and any others."""
    return all(_accepts(each, known[each.label]) for each in selector.matchers if each.label in known)


@lru_cache(1 << 12)
def _accepts(matcher: Matcher, value: str) -> bool:
    if matcher.operator in ("=", "!="):
        return (value == matcher.value) == (matcher.operator == "=")
    return is_found(anchored(matcher.value), value) == (matcher.operator == "=~")
