"""Counts and extremes of a whole stored table, from its statistics, until a deletion or a patch."""

from __future__ import annotations

from collections.abc import Sequence

from oncedb.columns.datum import from_datums
from oncedb.columns.tables import ResidentTable, Table
from oncedb.columns.vectors import Relation
from oncedb.datatypes.types import Form, Kind, SqlType
from oncedb.execution.runtime.run import table_named
from oncedb.physical.values import Fact, Value
from oncedb.plan.nodes import Aggregate, Scan

_Wanted = tuple[str, int | None, SqlType]  # an aggregate, its field unless it has no argument, and its type


def from_statistics(node: Aggregate) -> Value[Relation | None] | None:
    """The one row, in the runs where the statistics give it. None if they never would."""
    if node.keys or not isinstance(scan := node.input, Scan) or scan.split or not node.aggregates:
        return None
    if scan.table.source not in ("stored", "temporary"):
        return None
    fields, wanted = {column: slot for column, slot in scan.slots if isinstance(slot, int)}, []
    for _, call in node.aggregates:
        is_extreme = (
            call.name in ("min", "max") and call.type.form is Form.INT and call.type.kind is not Kind.INTERVAL
        )
        if not (is_extreme or call.name == "count") or call.filter or call.distinct or len(call.args) > 1:
            return None
        if any(arg not in fields for arg in call.args):
            return None
        wanted.append(
            (call.name, next((it for column, it in fields.items() if column in call.args), None), call.type)
        )
    return Fact(described_row, table_named(scan.table), wanted=tuple(wanted))


def described_row(table: Table, wanted: Sequence[_Wanted]) -> Relation | None:
    if not isinstance(table, ResidentTable) or table.deleted:
        return None
    vectors = []
    for name, field, type in wanted:
        known = None if field is None else table.statistics(field)
        if name == "count" and not (known and known.nullable):
            value = table.rows
        elif name != "count" and known and known.bounds and known.reaches_bounds:
            value = known.bounds[name == "max"]
        else:
            return None
        vectors.append(from_datums([value], type))
    return Relation(tuple(vectors), 1)
