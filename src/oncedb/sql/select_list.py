"""The items after SELECT: stars expanded, expressions bound, names given."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from oncedb.errors import BindError
from oncedb.plan.expressions import Expr
from oncedb.sql.column_names import column_name
from oncedb.sql.context import Clause
from oncedb.sql.literals import number, signed_number
from oncedb.sql.references import table_not_in_from
from oncedb.sql.scalars import bind_expr
from oncedb.sql.scope import Binding
from oncedb.sql.syntax import bare_name, did_you_mean, identifier, only, span_of, star_of, unwrap


@dataclass(frozen=True)
class Item:
    name: str
    expr: Expr
    node: exp.Expr | None = None  # the expression as written; None if it came from a star
    aliased: bool = False


def bind_select_list(nodes: Sequence[exp.Expr], clause: Clause) -> tuple[list[Item], dict[str, Expr]]:
    """The items, and those that have an alias by that. An item can use the aliases before it."""
    aliases: dict[str, Expr] = {}
    clause = replace(clause, aliases=aliases)
    items: list[Item] = []
    for node in nodes:
        if star := star_of(node):
            items += _expand(node, star, clause)
        elif isinstance(node, exp.Alias):
            expr = bind_expr(node.this, clause)
            items.append(Item(identifier(node.args["alias"]), expr, node.this, aliased=True))
            aliases[node.alias.lower()] = expr
        else:
            expr = bind_expr(node, clause)
            items.append(Item(_name(unwrap(node), clause), expr, node))
    if not items:
        raise BindError("the SELECT list is empty after EXCLUDE", span=span_of(nodes[0]))
    return items, aliases


def _name(node: exp.Expr, clause: Clause) -> str:
    """A column keeps the spelling that its table gives it."""
    if isinstance(node, exp.Column) and (binding := clause.scope.find(node.name, node.table)):
        return node.name if binding.hidden else binding.name
    return column_name(node, clause.context)


def _expand(node: exp.Expr, star: exp.Star, clause: Clause) -> Iterator[Item]:
    only(star, "except_", "replace", "rename")
    bindings: Sequence[Binding] = clause.scope.star
    if isinstance(node, exp.Column) and not (bindings := clause.scope.columns_of(node.table)):
        raise table_not_in_from(node, clause)
    if not bindings:
        raise BindError("SELECT * needs a FROM clause", span=span_of(node))
    excluded = {b for name in star.args.get("except_") or () for b in _named(name, bindings, "EXCLUDE")}
    replaced = {b: r for r in _aliases(star, "replace") for b in _named(r.args["alias"], bindings, "REPLACE")}
    renamed = {b: r.alias for r in _aliases(star, "rename") for b in _named(r.this, bindings, "RENAME")}
    if len({r.alias.lower() for r in replaced.values()}) < len(_aliases(star, "replace")):
        raise BindError("REPLACE names a column twice", span=span_of(node))
    if clash := excluded.intersection((*replaced, *renamed)):
        message = f'column "{clash.pop().name}" is excluded, so it cannot be replaced or renamed'
        raise BindError(message, span=span_of(node))
    for binding in bindings:
        if new := replaced.get(binding):
            yield Item(renamed.get(binding, new.alias), bind_expr(new.this, clause), new.this, aliased=True)
        elif binding not in excluded:
            if clause.aggregates:
                clause.aggregates.mentions.setdefault(binding.column, node)
            yield Item(renamed.get(binding, binding.name), binding.column, aliased=binding in renamed)


def _aliases(star: exp.Star, key: str) -> list[exp.Expr]:
    nodes: list[exp.Expr] = star.args.get(key) or []
    for node in nodes:
        if not isinstance(node, exp.Alias):
            raise BindError(f"each entry of {key.upper()} needs AS and a name", span=span_of(node))
    return nodes


def _named(node: exp.Expr, bindings: Sequence[Binding], modifier: str) -> list[Binding]:
    name, table = node.name.lower(), node.text("table").lower()
    found = [b for b in bindings if b.name.lower() == name and table in ("", b.table.lower())]
    if not found:
        hint = did_you_mean(name, (binding.name for binding in bindings))
        raise BindError(f'column "{node.name}" in {modifier} does not exist', span=span_of(node), hint=hint)
    return found


def ordinal(node: exp.Expr, count: int, clause_name: str) -> int | None:
    """The index of the item that an integer in ORDER BY or GROUP BY stands for."""
    if not (signed := signed_number(node)) or not (literal := number(*signed)).type.is_integer:
        return None
    if not isinstance(literal.value, int) or not 1 <= literal.value <= count:
        raise BindError(
            f"{clause_name} position {literal.value!r} is not from 1 to {count}", span=span_of(node)
        )
    return literal.value - 1


def item_named(node: exp.Expr, items: Sequence[Item]) -> Item | None:
    """The last item whose alias is the bare name `node`; else the only column of that name."""
    if (name := bare_name(unwrap(node))) is None:
        return None
    named = [item for item in items if item.name.lower() == name.lower()]
    if aliased := [item for item in named if item.aliased]:
        return aliased[-1]
    return named[0] if len({item.expr for item in named}) == 1 else None


def bind_or_reuse(node: exp.Expr, items: Sequence[Item], clause: Clause) -> Expr:
    """Binds `node`. If it repeats an item that has a subquery, it is that item, so that the two are equal."""
    known = len(clause.subqueries.joins)
    expr = bind_expr(node, clause)
    if len(clause.subqueries.joins) > known:
        return next((item.expr for item in items if item.node and unwrap(item.node) == unwrap(node)), expr)
    return expr
