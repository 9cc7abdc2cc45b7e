from __future__ import annotations

from dataclasses import replace

from oncedb.columns.tables import Slot, Subfield
from oncedb.datatypes.types import Kind
from oncedb.optimizer.context import Context
from oncedb.optimizer.fragments import rewrite_fragments
from oncedb.plan.expressions import Call, Column, Expr, Literal, map_args, new_column
from oncedb.plan.nodes import Compute, Filter, Join, Limit, Plan, Scan, Shared, Sort, Unnest, Window
from oncedb.plan.traversal import inputs, map_expressions, map_inputs, nodes

_PASSING = Filter, Compute, Join, Sort, Limit, Window, Unnest  # their inputs' columns come out of them


def read_fields(plan: Plan, context: Context) -> Plan:
    """s.b, where a table has the struct s  =>  a scan of that field alone.

    A field of a NULL struct is NULL, and so is that of a row that a join has padded.
    """
    scans = (node for node in nodes(plan) if isinstance(node, Scan))
    structs = {
        column: Subfield(slot, ())
        for scan in scans
        for column, slot in scan.slots
        if column.type.kind is Kind.STRUCT and isinstance(slot, int)
        if context.catalog.table(scan.table).reads_subfields(slot)
    }
    if not structs:
        return plan
    added: dict[Scan, dict[Slot, Column]] = {}

    def read(expr: Expr, visible: dict[Column, tuple[Scan, Subfield]]) -> Expr:
        match expr := map_args(expr, lambda arg: read(arg, visible)):
            case Call("struct_extract_at", (Column() as struct, Literal(int(number)))) if struct in visible:
                scan, (field, path) = visible[struct]
                slot, name = Subfield(field, (*path, number - 1)), struct.type.members[number - 1][0]
                fresh = new_column(f"{struct.label}.{name}", expr.type)
                visible[column := added.setdefault(scan, {}).setdefault(slot, fresh)] = scan, slot
                return column
        return expr

    def rewrite(node: Plan) -> Plan:
        """From the top down, so that a scan comes after all that read it."""
        if isinstance(node, Scan):
            more = tuple((column, slot) for slot, column in added.pop(node, {}).items())
            return replace(node, slots=node.slots + more) if more else node
        if isinstance(node, Shared):
            return node
        visible = {
            column: place for each in inputs(node) for column, place in _visible(each, structs).items()
        }
        return map_inputs(
            map_expressions(node, lambda expr: read(expr, visible)) if visible else node, rewrite
        )

    return rewrite_fragments(plan, rewrite)


def _visible(plan: Plan, structs: dict[Column, Subfield]) -> dict[Column, tuple[Scan, Subfield]]:
    """Its columns that are a scan's structs, where a further column of that scan would come out too."""
    if isinstance(plan, Scan):
        return {column: (plan, structs[column]) for column in plan.columns if column in structs}
    found: dict[Column, tuple[Scan, Subfield]] = {}
    for each in inputs(plan) if isinstance(plan, _PASSING) else ():
        found |= _visible(each, structs)
    for column, expr in plan.definitions if isinstance(plan, Compute) else ():
        if isinstance(expr, Column) and expr in found:
            found[column] = found[expr]
    return found
