"""The parts of a statement that summaries could answer, and its plan where they do."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from oncedb.columns.tables import Catalog, TableRef
from oncedb.data_classes import dataclass
from oncedb.functions.arguments import without_traced
from oncedb.learned import work
from oncedb.learned.summaries import blocks
from oncedb.learned.summaries.definitions import Definition, Opaque
from oncedb.learned.summaries.reading import Layout, reading_plan
from oncedb.optimizer import Driver
from oncedb.plan.expressions import Column, Expr, Parameter, columns_of, map_args
from oncedb.plan.nodes import Aggregate, Compute, Filter, Limit, Plan, Query, Shared, Sort, UnionAll, Values
from oncedb.plan.traversal import bottom_up, expressions, inputs, map_inputs

if TYPE_CHECKING:
    from oncedb.learned.summaries.answering import Memo


@dataclass(eq=False)
class Question:
    template: Definition | Opaque
    parameters: Sequence[Parameter]  # the statement's, for each of the template's
    view: str = ""  # the materialized view that it is a part of
    part: int = 0  # which one
    query: Query | None = None  # of an opaque one
    layout: Layout | None = None  # if the plan reads a summary for it
    table: TableRef | None = None  # and the name under which a run hands that over
    is_run: bool = True  # not if it is in a member that its batch leaves to run alone
    seconds: float = math.inf  # that its last run took without a summary
    memo: Memo | None = None


_Part = tuple[Plan, Sequence[Column], Definition]


class Questions:
    """Finds those of one statement. `pick` gives each one's layout, from it and its position."""

    def __init__(
        self, driver: Driver, catalog: Catalog, first: int, pick: Callable[[Question, int], Layout | None]
    ) -> None:
        """The statement has `first` parameters of its own."""
        self.found: list[Question] = []
        self._driver, self._catalog, self._first, self._pick = driver, catalog, first, pick

    def in_views(self, query: Query) -> Query:
        """Those that materialized views declare."""
        done: dict[Plan, Plan] = {}

        def visit(node: Plan) -> Plan:
            if node not in done:
                is_view = isinstance(node, Shared) and node.materialized
                done[node] = (
                    self._view(node) if is_view and isinstance(node, Shared) else map_inputs(node, visit)
                )
            return done[node]

        plan = visit(query.plan)
        return query if plan is query.plan else replace(query, plan=plan)

    def in_aggregates(self, query: Query) -> Query:
        """Those for which a summary may be learned."""
        before = len(self.found)

        def visit(node: Plan) -> Plan:
            if not isinstance(node, Aggregate) or not (scans := blocks.scans_of_block(node.input)):
                return node
            if max(self._catalog.table(scan.table).rows for scan in scans) < work.LEAST_ROWS:
                return node
            part = self._grouped(node)
            return self._asked(*part) if part else node

        plan = bottom_up(bottom_up(self._driver.tidy(query).plan, blocks.by_branches), visit)
        return replace(query, plan=plan) if any(each.layout for each in self.found[before:]) else query

    def _view(self, view: Shared) -> Plan:
        query = self._driver.tidy(Query(view.input, tuple(source for _, source in view.outputs), ()))
        query, before = without_traced(query, self._first), len(self.found)
        if not blocks.is_steady(query.plan):
            return view
        plan = bottom_up(query.plan, blocks.by_branches)
        if (parts := self._parts(plan, frozenset(query.outputs))) is not None:
            answered = {part[0]: self._asked(*part, view.name, at) for at, part in enumerate(parts)}

            def visit(node: Plan) -> Plan:
                return answered.get(node) or map_inputs(node, visit)

            plan = visit(plan)
        elif whole := blocks.opaque(query, self._catalog):
            plan = self._answered(Question(whole, (), view.name, 0, query), query.plan, query.outputs)
        return replace(view, input=plan) if any(each.layout for each in self.found[before:]) else view

    def _parts(self, plan: Plan, needed: frozenset[Column]) -> list[_Part] | None:
        """Blocks, if all that is above them is about as cheap as reading their rows."""
        if isinstance(plan, Aggregate) and blocks.scans_of_block(plan.input):
            return [part] if (part := self._grouped(plan)) else None
        if blocks.scans_of_block(plan):
            outputs = sorted(needed & plan.columns)
            return [(plan, outputs, it)] if (it := blocks.ungrouped(plan, outputs, self._catalog)) else None
        if not isinstance(plan, Compute | Filter | Sort | Limit | UnionAll | Aggregate | Values):
            return None
        found: list[_Part] = []
        for each in inputs(plan):
            if (parts := self._parts(each, needed | columns_of(expressions(plan)))) is None:
                return None
            found += parts
        condenses = isinstance(plan, Sort | Limit | Aggregate)
        return None if condenses and any(it.calls is None for _, _, it in found) else found

    def _grouped(self, node: Aggregate) -> _Part | None:
        if not blocks.is_steady(node):
            return None
        lifted = without_traced(Query(node, (), ()), self._first).plan
        assert isinstance(lifted, Aggregate)
        outputs = [column for column, _ in (*node.keys, *node.aggregates)]
        return (node, outputs, it) if (it := blocks.grouped(lifted, self._catalog)) else None

    def _asked(
        self, node: Plan, outputs: Sequence[Column], definition: Definition, view: str = "", part: int = 0
    ) -> Plan:
        parameters: dict[Parameter, Parameter] = {}

        def numbered(expr: Expr) -> Expr:
            if isinstance(expr, Parameter):
                return parameters.setdefault(expr, Parameter(len(parameters), expr.type))
            return map_args(expr, numbered)

        template = definition.map(numbered)
        if view and parameters:  # it reads the clock, so no rows of it last
            return node
        return self._answered(Question(template, list(parameters), view, part), node, outputs)

    def _answered(self, question: Question, node: Plan, outputs: Sequence[Column]) -> Plan:
        layout = self._pick(question, len(self.found))
        self.found.append(question)
        if layout is None or layout.template != question.template:
            return node
        question.layout = layout
        question.table = layout.outline.ref(question.view or "summary", len(self.found))
        return reading_plan(layout, question.table, outputs, question.parameters)
