"""GROUP BY: its keys and grouping sets, the plan that aggregates, and expressions over the groups."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BIGINT
from oncedb.errors import BindError
from oncedb.plan.copying import copy_plan
from oncedb.plan.expressions import Column, Expr, Literal, columns_of, fresh, map_args, new_column, substitute
from oncedb.plan.nodes import Aggregate, Compute, Join, Plan, UnionAll
from oncedb.plan.traversal import bottom_up, map_expressions
from oncedb.sql.building import SharedPlan, grouped, project
from oncedb.sql.context import Aggregates, Clause, Subqueries
from oncedb.sql.queries.select_list import Item, bind_or_reuse, ordinal
from oncedb.sql.syntax import only, span_of, unsupported, unwrap

MAX_SETS = 4096

KeySet = tuple[Expr, ...]


def bind_grouping_sets(node: exp.Group, items: Sequence[Item], select: Clause) -> list[KeySet]:
    """A plain GROUP BY has one set. GROUP BY ALL has none if it finds nothing to group by."""
    only(node, "expressions", "all", "grouping_sets")

    clause = replace(select, name="GROUP BY", aggregates=None, windows=None)

    def key(node: exp.Expr) -> KeySet:
        index = ordinal(node, len(items), "GROUP BY")
        exprs = bind_or_reuse(node, items, clause) if index is None else [items[index].expr]
        clause.refuse_later_columns(exprs, select, span_of(node))
        return tuple(exprs)

    def keys(node: exp.Expr) -> KeySet:
        node = unwrap(node)
        return sum(map(keys, node.expressions), ()) if isinstance(node, exp.Tuple) else key(node)

    def sets(node: exp.Expr) -> list[KeySet]:
        if isinstance(node, exp.GroupingSets):
            return [keys for element in node.expressions for keys in sets(element)]
        if isinstance(node, exp.Cube):
            return combine([[keys(element), ()] for element in node.expressions])
        if isinstance(node, exp.Rollup):
            return list(itertools.accumulate(map(keys, node.expressions), initial=()))[::-1]
        return [keys(node)]

    def combine(choices: Sequence[Sequence[KeySet]]) -> list[KeySet]:
        combined = [sum(choice, ()) for choice in itertools.islice(itertools.product(*choices), MAX_SETS + 1)]
        if len(combined) > MAX_SETS:
            raise unsupported(node, f"a GROUP BY of more than {MAX_SETS} grouping sets")
        return combined

    elements = [*node.expressions, *(node.args.get("grouping_sets") or ())]
    if elements:
        return combine([sets(element) for element in elements])
    assert select.aggregates and select.windows and select.unnests
    later = select.aggregates.columns | select.windows.columns | set(select.unnests.columns.values())
    for item in items:
        if item.expr.columns & select.aggregates.columns and item.expr.columns & clause.scope.plan.columns:
            message = f'GROUP BY ALL cannot group by "{item.name}", which mixes aggregates and columns'
            raise BindError(message, span=span_of(item.node or node), hint="List the keys.")
    found = tuple(i.expr for i in items if i.expr.columns and not clause.subqueries.reads([i.expr]) & later)
    return [found] if found else []


@dataclass(frozen=True, eq=False)
class Groups:
    """Translates expressions over the rows of `input` into expressions over their groups."""

    input: Plan
    keys: dict[Expr, Column]
    aggregates: Aggregates
    below: Subqueries
    above: Subqueries  # the subqueries of translated expressions
    moved: dict[Column, Column]

    def item(self, expr: Expr) -> Expr:
        """A constant stands for its key only as a whole item: the 1 in `round(x, 1)` never does."""
        return self.keys.get(expr) or self.translate(expr)

    def translate(self, expr: Expr) -> Expr:
        if not expr.columns:
            return expr
        if key := self.keys.get(expr):
            return key
        if not isinstance(expr, Column):
            return map_args(expr, self.translate)
        if expr in self.below.joins:
            return self.moved.get(expr) or self._move_subquery(expr)
        if expr in self.input.columns:
            mention = self.aggregates.mentions.get(expr)
            name = mention.name if mention and not mention.is_star else expr.label
            raise BindError(
                f'column "{name}" must appear in GROUP BY or be used in an aggregate',
                span=span_of(mention) if mention else None,
                hint=f"If any one of its values will do, write any_value({name}).",
            )
        return expr

    def _move_subquery(self, column: Column) -> Column:
        join: Plan = self.below.joins[column]
        copies: dict[Column, Column] = {}
        if column in self.input.columns:  # it runs below the aggregate too, through its alias
            join, copies = copy_plan(join)
        moved = self.moved[column] = copies.get(column, column)  # first: the subquery may read it itself
        join = bottom_up(join, lambda node: map_expressions(node, self.translate))
        assert isinstance(join, Join)
        return self.above.add(moved, join)


def group(
    plan: Plan, sets: Sequence[KeySet], aggregates: Aggregates, subqueries: Subqueries
) -> tuple[Plan, Groups]:
    keys = {
        expr: fresh(expr) if isinstance(expr, Column) else new_column("key", expr.type)
        for expr in dict.fromkeys(itertools.chain(*sets))
    }
    if any(arg not in keys for args in aggregates.groupings for arg in args):
        raise BindError("each argument of grouping must appear in GROUP BY")
    read = [*keys, *(expr for call in aggregates.calls for expr in call.expressions)]
    plan = subqueries.attach(plan, read)
    groups = Groups(plan, keys, aggregates, subqueries, Subqueries(), {})
    if len(sets) > 1:
        rows = SharedPlan(plan, sorted(columns_of(read) & plan.columns), "grouping sets")
        return _aggregate_each_set(rows, sets, keys, aggregates), groups
    calls = tuple((column, call) for call, column in aggregates.calls.items())
    plan = grouped(plan, ((column, expr) for expr, column in keys.items()), calls)
    zeros = tuple((column, Literal(0, BIGINT)) for column in aggregates.groupings.values())
    return Compute(plan, zeros) if zeros else plan, groups


def _aggregate_each_set(
    rows: SharedPlan, sets: Sequence[KeySet], keys: dict[Expr, Column], aggregates: Aggregates
) -> Plan:
    outputs = (*keys.values(), *aggregates.calls.values(), *aggregates.groupings.values())
    branches = []
    for key_set in sets:
        present = {expr: fresh(keys[expr]) for expr in key_set}
        plan = _aggregate_one_set(rows, present, aggregates)
        results = [column for column, _ in plan.aggregates[: len(aggregates.calls)]]
        padded = [present.get(expr) or Literal(None, expr.type) for expr in keys]
        masks = [
            Literal(sum(1 << bit for bit, arg in enumerate(reversed(args)) if arg not in present), BIGINT)
            for args in aggregates.groupings
        ]
        branches.append(project(plan, [*padded, *results, *masks], [column.label for column in outputs]))
    return UnionAll(tuple(b.plan for b in branches), tuple(b.outputs for b in branches), outputs)


def _aggregate_one_set(rows: SharedPlan, keys: dict[Expr, Column], aggregates: Aggregates) -> Aggregate:
    plan, copies = rows.read()

    def reread(expr: Expr) -> Expr:
        return substitute(expr, copies)

    calls = tuple((fresh(column), call.map(reread)) for call, column in aggregates.calls.items())
    return grouped(plan, ((column, reread(expr)) for expr, column in keys.items()), calls)
