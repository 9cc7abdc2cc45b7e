"""The order of the rules, and the one place that switches, traces and checks them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from oncedb.errors import InternalError
from oncedb.optimizer.context import Context, Evaluate
from oncedb.optimizer.estimates import Estimates
from oncedb.optimizer.facts import Facts
from oncedb.optimizer.links import use_links
from oncedb.optimizer.rules.aggregate_early import aggregate_early
from oncedb.optimizer.rules.fold_constants import fold_constants
from oncedb.optimizer.rules.fold_mark_tests import fold_mark_tests
from oncedb.optimizer.rules.inline_shared import inline_shared
from oncedb.optimizer.rules.lower_distinct import lower_distinct
from oncedb.optimizer.rules.lower_holistic import lower_holistic
from oncedb.optimizer.rules.order_joins import order_joins
from oncedb.optimizer.rules.probe_with_rounds import probe_with_rounds
from oncedb.optimizer.rules.prune_columns import prune_columns
from oncedb.optimizer.rules.pull_correlation import pull_correlation
from oncedb.optimizer.rules.push_filters import PUSHDOWN_RULES, push_filters
from oncedb.optimizer.rules.push_limits import push_limits
from oncedb.optimizer.rules.remove_empty import remove_empty
from oncedb.optimizer.rules.remove_sorts import remove_sorts
from oncedb.optimizer.rules.roll_up import roll_up
from oncedb.optimizer.rules.simplify import EXPRESSION_RULES, simplify
from oncedb.optimizer.rules.single_to_left import single_to_left
from oncedb.optimizer.rules.unnest import unnest
from oncedb.plan.nodes import Plan, Query
from oncedb.plan.tables import Catalog

Rule = Callable[[Plan, Context], Plan]


class _Step(NamedTuple):
    rule: Rule
    follow_up: tuple[Rule, ...] = ()  # run only if `rule` changed the plan


_TIDYING = (
    _Step(roll_up),
    _Step(inline_shared),
    _Step(fold_constants),
    _Step(simplify),
    _Step(remove_sorts),
    _Step(pull_correlation),
    _Step(single_to_left),
    _Step(fold_mark_tests),
)
_STEPS = (
    *_TIDYING,
    _Step(push_filters),  # before `unnest`, whose domains would otherwise be drawn from cross products
    _Step(unnest, (inline_shared, single_to_left, push_filters)),
    _Step(fold_constants, (simplify,)),  # a filter that has passed a constant column is now constant
    _Step(remove_empty),
    _Step(order_joins),
    _Step(aggregate_early),
    _Step(probe_with_rounds),
    _Step(lower_holistic),
    _Step(lower_distinct, (inline_shared,)),
    _Step(push_limits),
    _Step(prune_columns),
)
_REQUIRED: tuple[Rule, ...] = (unnest, lower_holistic, lower_distinct, prune_columns)  # by the executor

OPTIONAL_RULES = frozenset(
    rule.__name__
    for rule in (*(step.rule for step in _STEPS), *EXPRESSION_RULES, *PUSHDOWN_RULES)
    if rule not in _REQUIRED
) | {"group_by_rows"}


def optimize(
    query: Query, catalog: Catalog, evaluate: Evaluate, disabled: frozenset[str] = frozenset()
) -> Query:
    """A query with the same answer that the executor can run. `disabled` names rules to leave out."""
    return optimize_traced(query, catalog, evaluate, disabled)[0]


def optimize_traced(
    query: Query, catalog: Catalog, evaluate: Evaluate, disabled: frozenset[str] = frozenset()
) -> tuple[Query, set[str]]:
    """As `optimize`, with the names of the rules that changed the plan."""
    return _run(_STEPS, query, catalog, evaluate, disabled)


def tidy(query: Query, catalog: Catalog, evaluate: Evaluate, disabled: frozenset[str] = frozenset()) -> Query:
    """Only the first rules, which make equal things look alike. Later ones make them differ."""
    return _run(_TIDYING, query, catalog, evaluate, disabled)[0]


def _run(
    steps: Sequence[_Step], query: Query, catalog: Catalog, evaluate: Evaluate, disabled: frozenset[str]
) -> tuple[Query, set[str]]:
    facts = Facts(catalog)
    facts.survey(query.plan)
    context = Context(frozenset(query.outputs), facts, Estimates(catalog, facts), evaluate, disabled)
    plan = query.plan
    for rule, follow_up in steps:
        before, plan = plan, _apply(rule, plan, context)
        for consequence in follow_up if plan is not before else ():
            plan = _apply(consequence, plan, context)
    return replace(query, plan=plan), context.fired


def with_links(
    query: Query, catalog: Catalog, evaluate: Evaluate, disabled: frozenset[str] = frozenset()
) -> Query:
    """An optimized query, with the catalog's links in place of the keys that they resolve."""
    facts = Facts(catalog)
    context = Context(frozenset(query.outputs), facts, Estimates(catalog, facts), evaluate, disabled)
    return replace(query, plan=use_links(query.plan, catalog, context))


def _apply(rule: Rule, plan: Plan, context: Context) -> Plan:
    if rule.__name__ in context.disabled and rule not in _REQUIRED:
        return plan
    if (result := rule(plan, context)) is not plan:
        context.fired.add(rule.__name__)
        if not context.outputs <= result.columns:
            raise InternalError(f"the rule {rule.__name__} lost an output column")
    return result
