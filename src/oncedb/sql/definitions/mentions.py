"""Where stored SQL names a column or a macro's parameter, found from its syntax alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sqlglot import exp

# A name here is being given, or is that of something other than a value.
_NAMING = exp.Column | exp.Table | exp.TableAlias | exp.ColumnDef | exp.DataType | exp.Join | exp.Window
_NAMING_KEYS = (exp.Dot, "expression"), (exp.Alias, "alias"), (exp.Anonymous, "this")


def mentions(tree: exp.Expr) -> Iterator[tuple[exp.Expr, Sequence[exp.Expr]]]:
    """Each node that may be one, with its identifiers. In `f(x).g()` sqlglot leaves x a bare identifier."""
    for node in tree.find_all(exp.Column, exp.Identifier):
        above, key = node.parent, node.arg_key
        parts: Sequence[exp.Expr] = [node]
        if isinstance(node, exp.Column):
            parts = () if node.is_star else node.parts
        elif isinstance(above, _NAMING) and key not in ("on", "partition_by"):
            continue
        if (
            parts
            and (type(above), key) not in _NAMING_KEYS
            and not _names_an_option(node)
            and not isinstance(above, exp.Star)  # EXCLUDE (a)
            and not _is_lambda_parameter(parts[0])
        ):
            yield node, parts


def _names_an_option(node: exp.Expr) -> bool:
    """As in `f(a := 1)`, `{a: 1}` and `FROM f(a = 1)`."""
    above = node.parent
    if isinstance(above, exp.EQ) and isinstance(above.parent, exp.Anonymous):
        return node.arg_key == "this" and isinstance(above.parent.parent, exp.Table)
    return node.arg_key == "this" and isinstance(above, exp.PropertyEQ | exp.Kwarg)


def _is_lambda_parameter(name: exp.Expr) -> bool:
    node = name
    while above := node.parent:
        declared = []
        if isinstance(above, exp.Lambda):
            declared = above.expressions
        elif isinstance(above, exp.Comprehension) and node.arg_key != "iterator":
            declared = [above.expression, above.args.get("position")]
        if any(each and each.name.lower() == name.name.lower() for each in declared):
            return True
        node = above
    return False
