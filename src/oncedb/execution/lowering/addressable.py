"""Which joins need no table: those whose key is the number of a row of their right side.

That side must be *addressable*: some rows of one scan, each at most once, whose other columns all follow from
the row's number. Its stream is then a source and conditions, and nothing else.
"""

from __future__ import annotations

from oncedb import functions
from oncedb.columns.tables import LinkKey, RowNumber, Slot
from oncedb.execution.kernels.scope import is_batch_call
from oncedb.plan.expressions import walk
from oncedb.plan.nodes import Compute, Filter, Join, JoinKey, JoinKind, Plan, Scan
from oncedb.plan.traversal import expressions

_MEMO = "_base_scan"


def base_scan(plan: Plan) -> Scan | None:
    """The scan whose row numbers address the rows of `plan`, if it is addressable."""
    if _MEMO not in vars(plan):  # as a cached property would, so that deep plans are walked once
        vars(plan)[_MEMO] = _find_base(plan)
    base: Scan | None = vars(plan)[_MEMO]
    return base


def _find_base(plan: Plan) -> Scan | None:
    if isinstance(plan, Scan):
        return plan
    if not isinstance(plan, Filter | Compute | Join) or any(map(functions.is_volatile, expressions(plan))):
        return None
    if not isinstance(plan, Join):
        return base_scan(plan.input)
    if not plan.kind.keeps_right_columns:
        return None if has_batch_calls(plan) else base_scan(plan.left)
    adds_no_step = plan.kind is JoinKind.INNER or len(plan.conjuncts) == 1
    return base_scan(plan.left) if link_key(plan) and adds_no_step else None


def has_batch_calls(join: Join) -> bool:
    return any(is_batch_call(part) for conjunct in join.residual for part in walk(conjunct))


def slot_key(join: Join, wanted: type) -> tuple[JoinKey, Slot] | None:
    """A key that reads a slot of this kind straight from the right side's base scan."""
    if join.kind is not JoinKind.FULL and (base := base_scan(join.right)):
        slots = {column: slot for column, slot in base.slots if isinstance(slot, wanted)}
        for key in join.keys:
            if key.right in slots and not key.null_safe:
                return key, slots[key.right]  # type: ignore[index]
    return None


def link_key(join: Join) -> JoinKey | None:
    """The key through which the left side names rows of the right."""
    found = slot_key(join, RowNumber)
    return found and found[0]


def backward_key(join: Join) -> tuple[JoinKey, LinkKey] | None:
    """The key through which the left side names the parents of rows of the right."""
    found = slot_key(join, LinkKey)
    return (found[0], found[1]) if found and isinstance(found[1], LinkKey) else None
