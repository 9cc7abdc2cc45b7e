"""Puts a selection into the plan. Whatever does not share keeps the nodes that it had."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from oncedb.optimizer.building import computed
from oncedb.optimizer.facts import Facts
from oncedb.plan.copying import redefined
from oncedb.plan.expressions import Column, fresh, substitute
from oncedb.plan.nodes import Join, Plan, Recursive, Shared, UnionAll
from oncedb.plan.traversal import inputs, map_inputs
from oncedb.sharing.costs import flows, stands_alone
from oncedb.sharing.normal_form import Names, NormalForms
from oncedb.sharing.selection import Selection, Use

_Instance = tuple[Plan, dict[Column, Column]]  # a plan that can run, and its names for the normal columns


def comparable_parts(plan: Plan, forms: NormalForms, facts: Facts) -> Iterator[Plan]:
    """The normal form of each largest subplan that has one."""
    seen, pending = {plan}, [(plan, True)]
    while pending:
        node, whole = pending.pop()
        if whole and (normal := forms.of(node)):
            yield normal[0]
        else:
            below = [child for child in _open_inputs(node, facts) if child not in seen]
            seen.update(below)
            pending += ((child, stands_alone(child, node)) for child in reversed(below))


def _open_inputs(node: Plan, facts: Facts) -> list[Plan]:
    """Those that are worked out once for the statement."""
    return [] if isinstance(node, Recursive) else [n for n in inputs(node) if not facts.outer_columns(n)]


class Rewriter:
    def __init__(self, forms: NormalForms, facts: Facts, selection: Selection) -> None:
        self._forms, self._facts, self._selection = forms, facts, selection
        self._done: dict[Plan, Plan] = {}
        self._kept: dict[Use, _Instance] = {}
        self.producers: dict[Plan, str] = {}  # the name of each, by its normal plan

    def rewritten(self, node: Plan, *, whole: bool = True) -> Plan:
        if node not in self._done:
            self._done[node] = (whole and self._derived(node)) or self._with_new_inputs(node)
        return self._done[node]

    def _derived(self, node: Plan) -> Plan | None:
        normal = self._forms.of(node)
        if not normal or not self._selection.alternative(Use(normal[0])).derivation:
            return None
        plan, names = self._instance(Use(normal[0]), {})
        return computed(plan, ((c, substitute(normal[1][c], names)) for c in sorted(node.columns)))

    def _with_new_inputs(self, node: Plan) -> Plan:
        below = _open_inputs(node, self._facts)
        return map_inputs(node, lambda n: self.rewritten(n, whole=stands_alone(n, node)) if n in below else n)

    def _instance(self, use: Use, outer: dict[Column, Column], *, whole: bool = True) -> _Instance:
        node = use.node
        if whole and (derivation := self._selection.alternative(use).derivation):
            return _with_columns(*self._instance(Use(derivation.plan), outer), derivation.names, node)
        if isinstance(node, Shared):
            return self._reading(node, outer)
        names, below = dict(outer), list[_Instance]()
        for child in inputs(node):
            visible = names if isinstance(node, Join) else outer
            below.append(self._instance(Use(child), visible, whole=stands_alone(child, node)))
            names = {**names, **below[-1][1]}
        if isinstance(node, UnionAll):
            sources = (
                tuple(own[c] for c in source) for (_, own), source in zip(below, node.sources, strict=True)
            )
            node, names = replace(node, sources=tuple(sources)), {}
        plans = iter(plan for plan, _ in below)
        copy = redefined(map_inputs(node, lambda _: next(plans)), names)
        return copy, {column: names[column] for column in use.node.columns}

    def _reading(self, node: Shared, outer: dict[Column, Column]) -> _Instance:
        if self._forms.shares[node] == 1:
            plan, names = self._instance(Use(node.input), outer, whole=not flows(node.input))
            return plan, {new: names[old] for new, old in node.outputs}
        use = Use(node.input, as_producer=node.producer)
        if use not in self._kept:
            self._kept[use] = self._instance(use, {})
        plan, names = self._kept[use]
        name = node.name
        if node.producer:
            name = self.producers.setdefault(node.input, f"producer {len(self.producers) + 1}")
        own = {new: fresh(new) for new, _ in node.outputs}
        return Shared(
            plan, tuple((own[new], names[old]) for new, old in node.outputs), name, node.producer
        ), own


def _with_columns(plan: Plan, names: dict[Column, Column], wanted: Names, reader: Plan) -> _Instance:
    values = {column: substitute(wanted[column], names) for column in sorted(reader.columns)}
    own = {c: value if isinstance(value, Column) else fresh(c) for c, value in values.items()}
    return computed(plan, ((own[c], value) for c, value in values.items() if own[c] is not value)), own
