"""The parsed texts and the plans that all connections to one database share."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from oncedb.bounded_cache import BoundedCache
from oncedb.deep_stack import on_deep_stack
from oncedb.forking import new_reentrant_lock
from oncedb.plan.traversal import nodes
from oncedb.session.planning.stages import Layouts, Planned
from oncedb.sql import ParsedStatement, parse
from oncedb.sql.parsing import of_shape, shape_of
from oncedb.sql.shapes import Outline, Shape, outline_of
from oncedb.storage import Database

CACHED_PLANS = 512
CACHED_PLAN_SIZE = 100_000  # the columns of every node, added up; each keeps about 2 kB alive
MOST_VARIANTS = 8  # plans under one key, which rely on different things
LONGEST_CACHED_TEXT = 50_000  # characters; anything longer is mostly data, and seldom comes again
_CACHED_TEXT = 1_000_000  # characters


class PlanCache:
    def __init__(self) -> None:
        self._lock = new_reentrant_lock()
        self._parsed = BoundedCache[tuple[str, str], Sequence[ParsedStatement]](CACHED_PLANS, _CACHED_TEXT)
        self._shapes = BoundedCache[tuple[Outline, str], Shape](CACHED_PLANS, _CACHED_TEXT)
        self._plans = BoundedCache[Hashable, tuple[Planned, ...]](CACHED_PLANS, CACHED_PLAN_SIZE)
        self._layouts = BoundedCache[Hashable, Layouts](CACHED_PLANS)

    def parse(self, text: str, dialect: str) -> Sequence[ParsedStatement]:
        """The same objects each time, which is how a statement without a shape is known again."""
        if len(text) > LONGEST_CACHED_TEXT:
            return on_deep_stack(parse, text, dialect)
        with self._lock:
            if (statements := self._parsed.get((text, dialect))) is not None:
                return statements
            outline, spellings = outline_of(text)
            shape = self._shapes.get((outline, dialect))
        if shape:
            statements = [of_shape(text, dialect, shape, spellings)]
        elif shape := shape_of(text, statements := on_deep_stack(parse, text, dialect), spellings):
            statements = [replace(statements[0], shape=shape, spellings=spellings)]
        with self._lock:
            self._parsed.put((text, dialect), statements, len(text))
            if shape and shape.first is spellings:
                self._shapes.put((outline, dialect), shape, len(text))
        return statements

    def plans(self, key: Hashable) -> tuple[Planned, ...]:
        """The newest first."""
        with self._lock:
            return self._plans.get(key) or ()

    def layouts(self, key: Hashable) -> Layouts | None:
        """How summaries answered the last statement with that key, if they ever have."""
        if not self._layouts:
            return None
        with self._lock:
            return self._layouts.get(key)

    def note_layouts(self, key: Hashable, layouts: Layouts) -> None:
        with self._lock:
            self._layouts.put(key, layouts)

    def keep(self, key: Hashable, planned: Planned) -> None:
        with self._lock:
            variants = planned, *self.plans(key)[: MOST_VARIANTS - 1]
            self._plans.put(key, variants, sum(map(_size, variants)))


def _size(planned: Planned) -> int:
    plan = nodes(planned.executable.query.plan) if planned.executable else ()
    return 1 + sum(1 + len(node.columns) for node in plan)


_caches: WeakKeyDictionary[Database, PlanCache] = WeakKeyDictionary()


def plan_cache(database: Database) -> PlanCache:
    return _caches.get(database) or _caches.setdefault(database, PlanCache())
