"""ALTER TABLE that adds, drops or renames a field of a STRUCT. The column is written anew."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from oncedb import functions
from oncedb.datatypes.types import Kind
from oncedb.errors import BindError, CatalogError
from oncedb.plan.expressions import Expr, Literal
from oncedb.sql.commands.assignments import default_of
from oncedb.sql.commands.table_elements import defined_fields
from oncedb.sql.context import Environment
from oncedb.sql.syntax import span_of, unsupported


def altered_struct(
    struct: Expr, path: Sequence[str], action: exp.Expr, environment: Environment
) -> Expr | None:
    """None if IF EXISTS or IF NOT EXISTS leaves nothing to do."""
    if isinstance(action, exp.AlterColumn):
        raise unsupported(action, "ALTER COLUMN of a field of a STRUCT")
    if struct.type.is_list or struct.type.is_map:
        raise unsupported(action, "altering a field within a LIST or a MAP")
    if struct.type.named_kind is not Kind.STRUCT or struct.type.is_unnamed:
        raise BindError(
            f'{struct.type} is not a STRUCT, so it has no field "{path[0]}"', span=span_of(action)
        )
    members = [(name, functions.struct_field(struct, name)) for name, _ in struct.type.members]
    at = next((at for at, (name, _) in enumerate(members) if name.lower() == path[0].lower()), None)
    if len(path) == 1 and isinstance(action, exp.ColumnDef):
        if at is not None and action.meta["if_not_exists"]:
            return None
        members.append((path[0], _first_value(action, environment)))
    elif at is None:
        if action.args.get("exists"):
            return None
        raise CatalogError(f'the STRUCT has no field "{path[0]}"', span=span_of(action))
    elif len(path) > 1:
        if (inner := altered_struct(members[at][1], path[1:], action, environment)) is None:
            return None
        members[at] = members[at][0], inner
    elif isinstance(action, exp.RenameColumn):
        members[at] = action.args["to"].name, members[at][1]
    elif len(members) == 1:
        raise CatalogError(f'cannot drop "{path[0]}", the only field of its STRUCT', span=span_of(action))
    else:
        del members[at]
    packed = functions.pack_struct([name for name, _ in members], [value for _, value in members])
    return functions.call("case", [functions.call("is_null", [struct]), Literal(None, packed.type), packed])


def _first_value(node: exp.ColumnDef, environment: Environment) -> Expr:
    kinds = [each.args.get("kind") for each in node.constraints]
    if len(kinds) > 1 or not all(isinstance(each, exp.DefaultColumnConstraint) for each in kinds):
        raise unsupported(node, "a constraint on a field of a STRUCT")
    [field] = defined_fields([node], environment)
    return default_of(field, next((each.meta["sql"] for each in kinds if each), None), environment)
