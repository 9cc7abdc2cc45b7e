from __future__ import annotations

from collections import Counter
from dataclasses import replace

from oncedb import functions
from oncedb.datatypes.types import BIGINT, HUGEINT
from oncedb.optimizer.building import computed, only_if
from oncedb.optimizer.context import Context
from oncedb.plan.expressions import (
    AggregateCall,
    Call,
    Column,
    Expr,
    Literal,
    Parameter,
    new_column,
    predicate,
)
from oncedb.plan.nodes import Aggregate, Plan
from oncedb.plan.traversal import bottom_up

_LEAST_SUMS = 5  # of one value, for which four aggregates stand in


def factor_sums(plan: Plan, context: Context) -> Plan:
    """sum(x + 1), sum(x + 2), ...  =>  sum(x) + 1 * count(x), sum(x) + 2 * count(x), ...

    Only for integers, whose sums are exact. An addition overflows for some row just if it does for the least
    or the greatest x, so it is still made for those two.
    """

    def rewrite(node: Plan) -> Plan:
        if not isinstance(node, Aggregate) or len(node.aggregates) < _LEAST_SUMS:
            return node
        shifts = {column: shift for column, call in node.aggregates if (shift := _shift(call))}
        uses = Counter(shift.args[0] for shift in shifts.values())
        shifts = {column: shift for column, shift in shifts.items() if uses[shift.args[0]] >= _LEAST_SUMS}
        calls = {call: column for column, call in node.aggregates if column not in shifts}
        kept, known = [pair for pair in node.aggregates if pair[0] not in shifts], set(calls)
        results = [(column, _total(shift, calls)) for column, shift in shifts.items()]
        kept += ((column, call) for call, column in calls.items() if call not in known)
        return computed(replace(node, aggregates=tuple(kept)), results) if shifts else node

    return bottom_up(plan, rewrite)


def _shift(call: AggregateCall) -> Call | None:
    """The argument of a plain sum, if it is a value plus or minus a constant."""
    match call:
        case AggregateCall("sum", (Call("+" | "-", (value, Literal() | Parameter())) as shift,)):
            is_plain = call == AggregateCall("sum", call.args, HUGEINT) and not functions.is_volatile(value)
            is_narrow = all(
                e.type.is_integer and e.type.bounds[1] <= BIGINT.bounds[1] for e in (shift, value)
            )
            return shift if is_plain and is_narrow else None
    return None


def _total(shift: Call, calls: dict[AggregateCall, Column]) -> Expr:
    """Adds the aggregates that it reads to `calls`."""
    value, amount = shift.args
    total, count, least, greatest = (
        calls.setdefault(AggregateCall(name, (value,), type), new_column(name, type))
        for name, type in (("sum", HUGEINT), ("count", BIGINT), ("min", value.type), ("max", value.type))
    )
    added = functions.call("*", [functions.cast(each, HUGEINT) for each in (amount, count)])
    ends = (replace(shift, args=(end, amount)) for end in (least, greatest))
    return only_if(predicate("<=", *ends), functions.call(shift.name, (total, added)))
