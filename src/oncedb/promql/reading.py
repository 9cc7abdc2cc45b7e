"""What follows from a query's text alone. It is remembered, since a dashboard asks again and again."""

from __future__ import annotations

from oncedb.bounded_cache import BoundedCache
from oncedb.data_classes import dataclass
from oncedb.deep_stack import on_deep_stack
from oncedb.forking import new_lock
from oncedb.promql.grids.evaluating import Evaluator, evaluator_of
from oncedb.promql.shapes import Shape, shape_of
from oncedb.promql.syntax import Matcher, Node, Range, all_parts, parse
from oncedb.promql.timing import Nesting, nestings


@dataclass(frozen=True, eq=False)
class Reading:
    tree: Node
    subqueries: tuple[Nesting, ...]
    shape: Shape | None
    evaluator: Evaluator | None  # without a plan
    ranged: frozenset[frozenset[Matcher]]  # the matchers of each range selector


_readings: BoundedCache[str, Reading] = BoundedCache(2048, 2_000_000)  # texts, and their characters
_lock = new_lock()


def read(text: str) -> Reading:
    with _lock:
        reading = _readings.get(text)
    if reading is None:
        reading = on_deep_stack(_read, text)
        with _lock:
            _readings.put(text, reading, len(text))
    return reading


def _read(text: str) -> Reading:
    tree = parse(text)
    ranged = (frozenset(part.selector.matchers) for part in all_parts(tree) if isinstance(part, Range))
    shape = shape_of(tree)
    return Reading(
        tree, tuple(nestings(tree)), shape, evaluator_of(tree) if shape else None, frozenset(ranged)
    )
