"""Whether a summary answers a question, and how: by a filter and a roll-up of its groups."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import partial
from operator import eq, ge, gt, le, lt
from typing import Any, NamedTuple

from oncedb.datatypes.types import Datum, Form
from oncedb.functions import aggregate_traits
from oncedb.learned.summaries.buckets import Bucket, Limit
from oncedb.learned.summaries.definitions import COUNT, Definition, with_values
from oncedb.learned.summaries.rows import columns_for
from oncedb.optimizer.building import only_if
from oncedb.optimizer.combining import can_roll_up, count_of, pooled, states_of
from oncedb.plan.display import show_aggregate, show_expr
from oncedb.plan.expressions import (
    AggregateCall,
    Call,
    Column,
    Expr,
    Literal,
    Parameter,
    all_of,
    identity_of,
    predicate,
    walk,
)
from oncedb.plan.patterns import column_test
from oncedb.sharing.kinds.group_bys import is_of_distinct_values, over_groups

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {"=": eq, "<": lt, "<=": le, ">": gt, ">=": ge}


class Derivation(NamedTuple):
    """A question in terms of a summary's columns and its own parameters. `calls` are as for `rolled_up`."""

    conjuncts: tuple[Expr, ...]
    keys: tuple[Expr, ...]
    calls: tuple[tuple[AggregateCall, Expr | None], ...] | None


class Match(NamedTuple):
    derivation: Derivation
    checks: Sequence[tuple[int, Callable[[Datum], bool]]]  # of the parameters, for it to hold again

    def holds_for(self, values: Sequence[Datum]) -> bool:
        return all(check(values[at]) for at, check in self.checks)


class Mismatch(NamedTuple):
    problem: str  # with a place for the `subject`
    subject: Expr | AggregateCall

    def __str__(self) -> str:
        subject = self.subject
        shown = show_aggregate(subject) if isinstance(subject, AggregateCall) else show_expr(subject)
        return self.problem.format(shown)


def needs(call: AggregateCall) -> tuple[Sequence[Expr], Sequence[AggregateCall]] | None:
    """The keys and states that a summary must have for the call. None if none can serve it."""
    traits = aggregate_traits(call)
    if is_of_distinct_values(call) or (traits.quantile and not call.distinct):
        return [expr for expr in call.expressions if expr.columns], ()
    if can_roll_up(call) or (traits.pools and not call.distinct):
        return (), (*states_of(call), *[count_of(call)] * is_exact(call))
    return None


def is_exact(state: AggregateCall) -> bool:
    """Whether rows can be taken out of it. A sum then needs a count, to know when it is NULL."""
    return aggregate_traits(state).subtracts and state.type.form is not Form.FLOAT


def may_imply(conditions: Set[Expr], summary: Definition) -> bool:
    """A first test, which is all that most summaries need."""
    return all(it in conditions or any(_implies(each, it) for each in conditions) for it in summary.filters)


def match(question: Definition, values: Sequence[Datum], summary: Definition) -> Match | Mismatch:
    """For two whose sources give the same rows."""
    assert question.calls is not None and summary.calls is not None
    columns = columns_for(summary.fields)
    keys = Keys(dict(zip(summary.keys, columns, strict=False)), values)
    states = dict(zip(summary.calls, columns[len(summary.keys) :], strict=True))
    asked = {conjunct: with_values(conjunct, values) for conjunct in question.filters}
    for fixed in summary.filters:
        found = [c for c, it in asked.items() if it == fixed] or [
            c for c, it in asked.items() if _implies(it, fixed)
        ]
        if not found:
            return Mismatch("it has only the rows where {}", fixed)
        keys.fix(*found)
    own = [conjunct for conjunct, concrete in asked.items() if concrete not in summary.conditions]
    exprs = [keys.over(expr) for expr in (*own, *question.keys)]
    for expr, derived in zip((*own, *question.keys), exprs, strict=True):
        if derived is None:
            return Mismatch("its keys do not give {}", with_values(expr, values))
    calls = []
    for call in question.calls:
        if (combined := _combined(call, keys, states)) is None:
            return Mismatch("it lacks {}", call.map(partial(with_values, values=values)))
        calls.append(combined)
    derived_exprs = tuple(filter(None, exprs))
    return Match(Derivation(derived_exprs[: len(own)], derived_exprs[len(own) :], tuple(calls)), keys.checks)


def _combined(
    call: AggregateCall, keys: Keys, states: dict[AggregateCall, Column]
) -> tuple[AggregateCall, Expr | None] | None:
    traits, concrete = aggregate_traits(call), call.map(partial(with_values, values=keys.values))
    if all(state in states for state in states_of(concrete)):
        keys.fix(*call.expressions)
        return (pooled(concrete, states), None) if traits.pools else (concrete, states[concrete])
    if traits.counts and not call.distinct and all(map(keys.over, call.expressions)):
        own = call.map(lambda expr: keys.over(expr) or expr)
        tests = [predicate("is_not_null", arg) for arg in own.args] + ([own.filter] if own.filter else [])
        return own, only_if(all_of(tests), states[COUNT])
    takes_keys = (
        is_of_distinct_values(call) or traits.quantile or (traits.ignores_repeats and traits.rolls_up)
    )
    if not takes_keys or not all(map(keys.over, call.expressions)):
        return None
    return call.map(lambda expr: keys.over(expr) or expr), states[COUNT] if traits.quantile else None


class Keys:
    """Works expressions out from some keys, and notes what that asks of the parameters."""

    def __init__(self, columns: dict[Expr, Column], values: Sequence[Datum] = ()) -> None:
        self.values, self.checks = values, list[tuple[int, Callable[[Datum], bool]]]()
        self._columns, self._own = columns, frozenset(columns.values())
        self._buckets = [(bucket, column) for key, column in columns.items() if (bucket := Bucket.of(key))]

    def fix(self, *exprs: Expr) -> None:
        for at in _parameters(exprs):
            self.checks.append((at, partial(_is_same, identity_of(self.values[at]))))

    def over(self, expr: Expr) -> Expr | None:
        made: dict[Expr, Expr] = {}
        for term in walk(expr):
            if term.columns and (found := self._key(term) or self._from_bucket(term)):
                made[term] = found
        derived = over_groups(expr, made)
        return derived if derived.columns <= self._own else None

    def _key(self, term: Expr) -> Column | None:
        if column := self._columns.get(with_values(term, self.values)):
            self.fix(term)
        return column

    def _from_bucket(self, term: Expr) -> Expr | None:
        if not self._buckets or not isinstance(term, Call):
            return None
        limit = Limit.of(term)
        moment = limit.moment if limit else term.args[-1]
        concrete = with_values(moment, self.values)
        for bucket, column in self._buckets if concrete not in self._columns else ():
            if bucket.moment == concrete and (self._cuts(limit, bucket) if limit else bucket.decides(term)):
                self.fix(moment)
                args = tuple(bucket.start(column) if arg is moment else arg for arg in term.args)
                return Call(term.name, args, term.type)
        return None

    def _cuts(self, limit: Limit, bucket: Bucket) -> bool:
        constant = with_values(limit.constant, self.values)
        is_between = partial(limit.is_between, bucket.unit)
        if not (isinstance(constant, Literal) and is_between(constant.value)):
            return False
        self.checks += ((at, is_between) for at in _parameters([limit.constant]))
        return True


def _is_same(identity: object, value: Datum) -> bool:
    return identity_of(value) == identity


def _parameters(exprs: Iterable[Expr]) -> Iterator[int]:
    return (term.index for expr in exprs for term in walk(expr) if isinstance(term, Parameter))


def _implies(narrow: Expr, wide: Expr) -> bool:
    """For tests of one column against literals, as `x > 5` implies `x >= 3`."""
    if not ((ours := column_test(narrow)) and (theirs := column_test(wide)) and ours[0] == theirs[0]):
        return False
    (column, sign, _), wanted = ours, theirs[1]
    values, limits = ([it.value for it in test[2] if isinstance(it, Literal)] for test in (ours, theirs))
    if any(value is None or value != value for value in (*values, *limits)):
        return False
    if sign in ("=", "in") and wanted in ("=", "in"):
        return set(values) <= set(limits)
    if wanted[0] not in "<>" or wanted == "<>" or not column.type.is_machine_number:
        return False
    if sign in ("=", "in"):
        return all(_COMPARISONS[wanted](value, limits[0]) for value in values)
    needed = f"{sign}=" if len(sign) == 1 else wanted
    return sign != "<>" and sign[0] == wanted[0] and _COMPARISONS[needed](values[0], limits[0])
