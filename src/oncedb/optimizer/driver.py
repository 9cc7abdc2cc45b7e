"""The order of the rules, and the one place that switches, times and checks them.

The logger `oncedb.optimizer` gets each rule's time, at the level DEBUG.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from oncedb.columns.tables import Catalog
from oncedb.errors import InternalError
from oncedb.optimizer.context import Context, Evaluate
from oncedb.optimizer.estimates import Estimates
from oncedb.optimizer.facts import Facts
from oncedb.optimizer.rules.aggregates.aggregate_early import aggregate_early
from oncedb.optimizer.rules.aggregates.count_early import count_early
from oncedb.optimizer.rules.aggregates.drop_derived_keys import drop_derived_keys
from oncedb.optimizer.rules.aggregates.factor_sums import factor_sums
from oncedb.optimizer.rules.aggregates.lower_distinct import lower_distinct
from oncedb.optimizer.rules.aggregates.lower_holistic import lower_holistic
from oncedb.optimizer.rules.aggregates.roll_up import roll_up
from oncedb.optimizer.rules.expressions.fold_constants import fold_constants
from oncedb.optimizer.rules.expressions.simplify import EXPRESSION_RULES, simplify
from oncedb.optimizer.rules.filters.push_filters import PUSHDOWN_RULES, push_filters
from oncedb.optimizer.rules.inline_shared import inline_shared
from oncedb.optimizer.rules.keep_leaders import keep_leaders
from oncedb.optimizer.rules.order_joins import order_joins
from oncedb.optimizer.rules.probe_with_rounds import probe_with_rounds
from oncedb.optimizer.rules.prune_columns import prune_columns
from oncedb.optimizer.rules.push_limits import push_limits
from oncedb.optimizer.rules.read_fields import read_fields
from oncedb.optimizer.rules.remove_empty import remove_empty
from oncedb.optimizer.rules.remove_sorts import remove_sorts
from oncedb.optimizer.rules.subqueries.fold_mark_tests import fold_mark_tests
from oncedb.optimizer.rules.subqueries.pull_correlation import pull_correlation
from oncedb.optimizer.rules.subqueries.single_to_left import single_to_left
from oncedb.optimizer.rules.subqueries.unnest import unnest
from oncedb.plan.nodes import Plan, Query

Rule = Callable[[Plan, Context], Plan]

_log = logging.getLogger("oncedb.optimizer")


class _Pass(NamedTuple):
    rule: Rule
    follow_up: tuple[Rule, ...] = ()  # run only if `rule` changed the plan


_TIDYING = (
    _Pass(roll_up),
    _Pass(inline_shared),
    _Pass(fold_constants),
    _Pass(simplify),
    _Pass(remove_sorts),
    _Pass(pull_correlation),
    _Pass(single_to_left),
    _Pass(fold_mark_tests),
)
_OPTIMIZING = (
    *_TIDYING,
    _Pass(push_filters),  # before `unnest`, whose domains would otherwise be drawn from cross products
    _Pass(unnest, (inline_shared, single_to_left, push_filters)),
    _Pass(fold_constants, (simplify,)),  # a filter that has passed a constant column is now constant
    _Pass(remove_empty),
    _Pass(order_joins),
    _Pass(aggregate_early),
    _Pass(probe_with_rounds),
    _Pass(count_early),
    _Pass(keep_leaders, (inline_shared,)),
    _Pass(drop_derived_keys),
    _Pass(factor_sums),
    _Pass(lower_holistic),
    _Pass(lower_distinct, (inline_shared,)),
    _Pass(push_limits),
    _Pass(read_fields),
    _Pass(prune_columns),
)
_REQUIRED: tuple[Rule, ...] = (unnest, lower_holistic, lower_distinct, prune_columns)  # by the executor

OPTIONAL_RULES = frozenset(
    rule.__name__
    for rule in (*(each.rule for each in _OPTIMIZING), *EXPRESSION_RULES, *PUSHDOWN_RULES)
    if rule not in _REQUIRED
) | {"group_by_rows", "use_grids"}


class Driver:
    """Applies rules to the plans of one statement. `disabled` names those to leave out.

    A statement goes through `tidy` and sharing, if it may share; then `optimize`, exchanges and links.
    """

    def __init__(self, catalog: Catalog, evaluate: Evaluate, disabled: frozenset[str] = frozenset()) -> None:
        self._catalog, self._evaluate = catalog, evaluate
        self._disabled = disabled.difference(rule.__name__ for rule in _REQUIRED)
        self._timed = _log.isEnabledFor(logging.DEBUG)
        self.fired: set[str] = set()  # the rules that changed a plan

    def is_on(self, name: str) -> bool:
        return name not in self._disabled

    def tidy(self, query: Query) -> Query:
        """Only the first rules, which make equal things look alike. Later ones make them differ."""
        return self._run(_TIDYING, query)

    def optimize(self, query: Query) -> Query:
        """A query with the same answer that the executor can run."""
        return self._run(_OPTIMIZING, query)

    def apply(self, rule: Rule, query: Query) -> Query:
        """One rule by itself. The same query if it changes nothing."""
        plan = self._apply(rule, query.plan, self._context(query))
        return query if plan is query.plan else replace(query, plan=plan)

    def _context(self, query: Query) -> Context:
        catalog, facts = self._catalog, Facts(self._catalog)
        outputs, estimates = frozenset(query.outputs), Estimates(catalog, facts)
        return Context(outputs, catalog, facts, estimates, self._evaluate, self._disabled, self.fired)

    def _run(self, passes: Sequence[_Pass], query: Query) -> Query:
        plan, context = query.plan, self._context(query)
        context.facts.survey(plan)
        for rule, follow_up in passes:
            before, plan = plan, self._apply(rule, plan, context)
            for consequence in follow_up if plan is not before else ():
                plan = self._apply(consequence, plan, context)
        return replace(query, plan=plan)

    def _apply(self, rule: Rule, plan: Plan, context: Context) -> Plan:
        if (name := rule.__name__) in self._disabled:
            return plan
        started = time.perf_counter()
        result = rule(plan, context)
        if self._timed:
            outcome = "left the plan alone" if result is plan else "changed the plan"
            _log.debug("%s %s in %.3f ms", name, outcome, (time.perf_counter() - started) * 1000)
        if result is not plan:
            self.fired.add(name)
            if not context.outputs <= result.columns:
                raise InternalError(f"the rule {name} lost an output column")
        return result


def optimize(
    query: Query, catalog: Catalog, evaluate: Evaluate, disabled: frozenset[str] = frozenset()
) -> Query:
    return Driver(catalog, evaluate, disabled).optimize(query)
