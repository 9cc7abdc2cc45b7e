"""Which summary to build, from the questions that were answered without one, and what it would cost."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import field, replace
from itertools import islice
from math import prod, sqrt
from typing import NamedTuple

from oncedb.caching import cached_property
from oncedb.columns.tables import Catalog
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BOOLEAN, DATE
from oncedb.learned.summaries.buckets import UNITS, Bucket, Limit
from oncedb.learned.summaries.definitions import COUNT, Definition
from oncedb.learned.summaries.matching import Keys, Match, match, needs
from oncedb.learned.summaries.queries import Part, joined
from oncedb.optimizer.building import column_for
from oncedb.optimizer.distinct_values import most_values
from oncedb.optimizer.estimates import Estimates
from oncedb.optimizer.selectivity import Domain
from oncedb.plan.expressions import AggregateCall, Call, Column, Expr, Literal
from oncedb.plan.nodes import Aggregate, Plan

ROWS_PER_GROUP = 8  # at least, in the largest table, for a summary to be kept
MOST_SETBACKS = 6

# Building, in seconds: planning and compiling, then each value that is read, and each group that is made.
_FIXED_COST, _VALUE_COST, _GROUP_COST = 0.03, 1e-9, 60e-9

# So many groups are read in about the least time that any query takes.
_GROUPS_TO_ANTICIPATE = 4096  # with keys for conditions that have not varied yet
_GROUPS_TO_SHARE = 100_000  # with the keys of other questions
_ROWS_PER_SHARED_GROUP = 48
_MOST_STATES = 32
_MOST_ASKS, _RECENT_ASKS, _MOST_FAILURES = 512, 64, 64

Ingredients = frozenset[Expr | AggregateCall]


@dataclass(eq=False)
class Ask:
    question: Definition  # with its values
    seconds: float
    credit: float  # the seconds, until a summary has been built with them
    # Of the columns that it read. Its literals are saved only while those last.
    files: frozenset[str] = frozenset()

    @cached_property
    def tile(self) -> Ingredients:
        """What stays when only the conditions change."""
        return frozenset((*self.question.keys, *(self.question.calls or ())))


@dataclass(eq=False)
class History:
    """Of the questions about one source."""

    asks: deque[Ask] = field(default_factory=lambda: deque(maxlen=_MOST_ASKS))
    failures: deque[Ingredients] = field(default_factory=lambda: deque(maxlen=_MOST_FAILURES))
    setbacks: int = 0  # summaries that went before they had repaid. Each doubles the cost
    due: float = 0.0  # seconds to be asked before it is worth thinking again
    unnoted: float = 0.0  # and before it is saved again

    def has_failed(self, summary: Definition) -> bool:
        ingredients = frozenset((*summary.keys, *(summary.calls or ())))
        return any(failure <= ingredients for failure in tuple(self.failures))


class Proposal(NamedTuple):
    summary: Definition
    cost: float
    serves: Sequence[Ask]
    seconds: float  # that the question takes without it

    @property
    def credit(self) -> float:
        return sum(ask.credit for ask in self.serves)


def summary_for(question: Definition) -> Definition:
    """The one with just its conditions."""
    return question if question.calls is None else _covering(question, [question], ())


def propose(question: Definition, history: History, catalog: Catalog) -> Proposal | None:
    """What varied since its tile was last asked becomes a key. The other conditions may stay fixed."""
    asks, tile = list(reversed(tuple(history.asks))), Ask(question, 0, 0).tile
    if sum(ask.credit for ask in asks) < _FIXED_COST:
        return None
    if (last := next((ask for ask in asks if ask.tile == tile), None)) is None:
        return None
    choice = _Choice(question, asks, history, catalog)
    free = _subjects(question.conditions ^ last.question.conditions)
    summary = choice.summary(free, [question])
    if history.has_failed(summary) or choice.fewest_groups(summary) * ROWS_PER_GROUP > choice.rows:
        return None
    alike = [ask for ask in asks if ask.credit and summary.conditions <= ask.question.conditions]
    if sum(ask.credit for ask in alike) < choice.cost(summary):
        return None
    for conjunct in summary.filters:
        wider = free | _subjects([conjunct])
        if choice.is_small(candidate := choice.summary(wider, [question]), _GROUPS_TO_ANTICIPATE):
            summary, free = candidate, wider
    tiles, latest = {tile: question}, dict[Ingredients, Definition]()
    for ask in asks:
        if ask.credit and ask.tile != tile and summary.conditions <= ask.question.conditions:
            latest.setdefault(ask.tile, ask.question)
    for other, asked in islice(reversed(latest.items()), _RECENT_ASKS):
        wider = free | _subjects(asked.conditions - summary.conditions)
        candidate = choice.summary(wider, [*tiles.values(), asked])
        if choice.is_small(candidate, _GROUPS_TO_SHARE, beside=summary):
            summary, free, tiles[other] = candidate, wider, asked
    if not isinstance(match(question, (), summary), Match):
        return None
    free |= _subjects(question.conditions - summary.conditions)
    alike = [ask for ask in asks if ask.tile in tiles and summary.conditions <= ask.question.conditions]
    serves = [ask for ask in alike if _subjects(ask.question.conditions - summary.conditions) <= free]
    return Proposal(summary, choice.cost(summary), serves, last.seconds)


class _Choice:
    def __init__(self, question: Definition, asks: Sequence[Ask], history: History, catalog: Catalog) -> None:
        self.rows = max(catalog.table(leaf.table).rows for leaf in question.leaves)
        self._question, self._history, self._catalog = question, history, catalog
        self._estimates, self._keys = Estimates(catalog), dict[Expr, Expr]()
        self._conditions = question.conditions.union(
            *(ask.question.conditions for ask in asks[:_RECENT_ASKS])
        )

    def summary(self, free: Set[Expr], tiles: Sequence[Definition]) -> Definition:
        """Conditions on the `free` subjects are left to its readers."""
        fixed = tuple(each for each in self._question.filters if free.isdisjoint(_subjects([each])))
        subjects = sorted(free | _subjects(self._question.conditions.difference(fixed)), key=repr)
        return _covering(replace(self._question, filters=fixed), tiles, map(self._key, subjects))

    def _key(self, subject: Expr) -> Expr:
        """For a moment, the longest time bucket that no recent condition has cut in two."""
        if subject not in self._keys:
            limits = [Limit.of(each) for each in self._conditions if subject in _subjects([each])]
            units = UNITS[: UNITS.index("day")] if subject.type == DATE else UNITS
            fits = (u for u in units if limits and all(_is_between(limit, subject, u) for limit in limits))
            self._keys[subject] = Bucket(subject, unit).key if (unit := next(fits, None)) else subject
        return self._keys[subject]

    def is_small(self, summary: Definition, most: int, beside: Definition | None = None) -> bool:
        if self._history.has_failed(summary) or len(summary.calls or ()) > _MOST_STATES:
            return False
        if beside and set(beside.keys) == set(summary.keys):
            return True
        keys = tuple((column_for(key), key) for key in summary.keys)
        groups = self._estimates.rows(Aggregate(self._rows_of(summary), keys))
        return groups <= most and groups * _ROWS_PER_SHARED_GROUP <= self.rows

    def fewest_groups(self, summary: Definition) -> float:
        """Keys tend to go together, so each counts for less than the one before."""
        rows = self._rows_of(summary)

        def domain(column: Column) -> Domain:
            found = self._estimates.domain(rows, column.columns)
            return found._replace(most=found.fewest)

        def values(key: Expr) -> float:
            most = most_values(key, domain)
            return sqrt(most) if isinstance(key, Call) and not Bucket.of(key) else most

        counts = sorted(map(values, summary.keys), reverse=True)
        return prod(count ** (1 / (at + 1)) for at, count in enumerate(counts))

    def cost(self, summary: Definition) -> float:
        values = self.rows * (len(summary.leaves) + len(summary.fields))
        cost = _FIXED_COST + values * _VALUE_COST + self.fewest_groups(summary) * _GROUP_COST
        return cost * (1 << self._history.setbacks)

    def _rows_of(self, summary: Definition) -> Plan:
        return joined(summary, [Part.whole(summary, leaf, self._catalog) for leaf in summary.leaves])


def _is_between(limit: Limit | None, subject: Expr, unit: str) -> bool:
    if limit is None or limit.moment != subject or not isinstance(limit.constant, Literal):
        return False
    return limit.is_between(unit, limit.constant.value)


def _covering(base: Definition, tiles: Sequence[Definition], more_keys: Iterable[Expr]) -> Definition:
    """With no key that the others give."""
    wanted = [found for tile in tiles for call in tile.calls or () if (found := needs(call))]
    own = (
        *more_keys,
        *(key for tile in tiles for key in tile.keys),
        *(key for keys, _ in wanted for key in keys),
    )
    keys = {key: column_for(key) for key in own if key.columns}
    for key in reversed(list(keys)):
        if Keys(others := {each: column for each, column in keys.items() if each != key}).over(key):
            keys = others
    states = dict.fromkeys((COUNT, *(state for _, states in wanted for state in states)))
    return replace(base, keys=tuple(keys), calls=tuple(states))


def _subjects(conditions: Iterable[Expr]) -> frozenset[Expr]:
    """What they test."""

    def tested(expr: Expr) -> Iterator[Expr]:
        if isinstance(expr, Call) and expr.type == BOOLEAN and any(map(_has_constants, expr.args)):
            for arg in expr.args:
                yield from tested(arg)
        elif expr.columns:
            yield expr

    return frozenset(subject for each in conditions for subject in tested(each))


def _has_constants(arg: Expr) -> bool:
    return not arg.columns or (isinstance(arg, Call) and arg.type == BOOLEAN)
