"""A reading of a shared plan, made into a plan of its own."""

from __future__ import annotations

from oncedb.optimizer.building import computed
from oncedb.plan.copying import copy_plan
from oncedb.plan.nodes import Plan, Shared


def private_copy(shared: Shared) -> Plan:
    """The same rows and columns as `shared`, from a copy of its input."""
    copy, names = copy_plan(shared.input)
    return computed(copy, ((column, names.get(source, source)) for column, source in shared.outputs))
