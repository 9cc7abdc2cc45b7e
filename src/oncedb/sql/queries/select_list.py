"""The items after SELECT: stars expanded, expressions bound, names given."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from oncedb.data_classes import dataclass
from oncedb.errors import BindError
from oncedb.functions import is_volatile
from oncedb.plan.expressions import Expr
from oncedb.sql.context import Clause
from oncedb.sql.expressions.column_names import column_name
from oncedb.sql.expressions.literals import number, signed_number
from oncedb.sql.expressions.scalars import bind_expr
from oncedb.sql.expressions.stars import each, expand
from oncedb.sql.expressions.unnesting import unnested
from oncedb.sql.syntax import bare_name, identifier, is_call, pointing_at, span_of, unwrap

_SPELLING = re.compile(r"[0-9']")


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
        value, alias = (
            (node.this, identifier(node.args["alias"])) if isinstance(node, exp.Alias) else (node, None)
        )
        with pointing_at(node):
            bound = list(_bind_item(value, alias, clause))
        items += bound
        aliases.update((item.name.lower(), item.expr) for item in bound if item.aliased and alias)
    if not items:
        raise BindError("the SELECT list is empty after EXCLUDE", span=span_of(nodes[0]))
    return items, aliases


def _bind_item(node: exp.Expr, alias: str | None, clause: Clause) -> Iterator[Item]:
    if (matches := expand(node, clause)) is not None:
        for match in matches:
            yield Item(
                match.alias(alias) if alias else match.name,
                match.expr,
                match.node,
                bool(alias or match.renamed),
            )
    elif _is_plain_unnest(call := unwrap(node)):
        for name, expr in unnested(call.expressions, clause):
            yield Item(name or alias or _name(call, clause), expr, node, bool(name or alias))
    else:
        expr = bind_expr(node, clause)
        yield Item(alias or _name(unwrap(node), clause), expr, node, bool(alias))


def _is_plain_unnest(node: exp.Expr) -> bool:
    modifiers = exp.Distinct, exp.Order, exp.IgnoreNulls, exp.RespectNulls
    return is_call(node, "unnest") and not any(isinstance(part, modifiers) for part in node.expressions)


def _name(node: exp.Expr, clause: Clause) -> str:
    """A column keeps the spelling that its table gives it."""
    if isinstance(node, exp.Column) and (binding := clause.scope.find(node.name, node.table, node.db)):
        return node.name if binding.hidden else binding.name
    if isinstance(node, exp.PositionalColumn):
        return [binding for binding in clause.scope.qualified if not binding.hidden][int(node.name) - 1].name
    return column_name(node, clause.context, is_read=_may_read_names(node.parent_select))


def _may_read_names(select: exp.Select | None) -> bool:
    """Whether anything in the statement can refer to an item by a name that has literals in it."""
    if select is None:
        return True
    keys = filter(None, map(select.args.get, ("distinct", "group", "order")))
    if any(
        name.quoted and _SPELLING.search(name.name) for key in keys for name in key.find_all(exp.Identifier)
    ):
        return True
    above = select.parent
    if isinstance(above, exp.Subquery):  # a value, or else a table
        return bool(above.args.get("order")) or not isinstance(
            above.parent, exp.Condition | exp.Alias | exp.Select
        )
    if isinstance(above, exp.Insert):
        return bool(above.args.get("by_name"))
    return not isinstance(above, exp.Exists | None)


def ordinal(node: exp.Expr, count: int, clause_name: str) -> int | None:
    """The index of the item that an integer in ORDER BY or GROUP BY stands for."""
    if isinstance(node, exp.PositionalColumn) and clause_name != "GROUP BY":
        node = node.this
    if (
        not (signed := signed_number(node))
        or not (literal := number(signed[0].this, signed[1])).type.is_integer
    ):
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


def bind_or_reuse(node: exp.Expr, items: Sequence[Item], clause: Clause) -> list[Expr]:
    """Binds a key, or one for each of its COLUMNS.

    If it repeats an item that has a subquery, it is that item, so that the two are equal.
    """
    known = len(clause.subqueries.joins)
    exprs = each(node, clause)
    if any(map(is_volatile, exprs)):  # it has the values of an equal item, and else values of its own
        clause.context.rely_on_spelling(node.parent_select or node)
    if len(clause.subqueries.joins) > known:
        clause.context.rely_on_spelling(node, *(item.node for item in items if item.node))
        return next(([item.expr] for item in items if item.node and unwrap(item.node) == unwrap(node)), exprs)
    return exprs
