"""What follows from a query's text alone. It is remembered, since a dashboard asks again and again."""

from __future__ import annotations

from oncedb.bounded_cache import BoundedCache
from oncedb.caching import cached_property
from oncedb.data_classes import dataclass
from oncedb.deep_stack import on_deep_stack
from oncedb.forking import new_lock
from oncedb.promql.grids.evaluating import Evaluator, evaluator_of
from oncedb.promql.shapes import Shape, shape_of
from oncedb.promql.syntax import Node, parse
from oncedb.promql.timing import Nesting, nestings


@dataclass(frozen=True, eq=False)
class Reading:
    tree: Node
    evaluator: Evaluator | None  # without a plan

    @cached_property
    def subqueries(self) -> tuple[Nesting, ...]:
        return on_deep_stack(lambda: tuple(nestings(self.tree)))

    @cached_property
    def shape(self) -> Shape | None:
        return on_deep_stack(shape_of, self.tree)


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
    return Reading(tree := parse(text), evaluator_of(tree))
