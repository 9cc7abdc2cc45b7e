"""UNION, INTERSECT and EXCEPT."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from sqlglot import exp

from oncedb import functions
from oncedb.datatypes.types import BOOLEAN, NULL, VARCHAR, SqlType
from oncedb.errors import BindError
from oncedb.functions.text.collations import collated, last_collated, own_collation
from oncedb.loading import loading
from oncedb.plan.expressions import Expr, Literal
from oncedb.plan.nodes import Join, JoinKind, Query
from oncedb.sql.building import distinct, project, union_all
from oncedb.sql.context import Context, Environment
from oncedb.sql.expressions.windows import numbered
from oncedb.sql.syntax import only, pointing_at, unsupported

_MODIFIERS = "with_", "order", "limit", "offset"


def bind_set_operation(node: exp.SetOperation, environment: Environment) -> tuple[Query, list[Query]]:
    """The result, and those branches whose columns line up with its own.

    sqlglot nests a chain to the left. This walks it in a loop, and a run of like unions is one node.
    """
    only(node, "this", "expression", "distinct", "by_name", *_MODIFIERS)
    chain = [node]
    while isinstance(inner := chain[-1].this, exp.SetOperation) and not any(map(inner.args.get, _MODIFIERS)):
        only(inner, "this", "expression", "distinct", "by_name")
        chain.append(inner)
    chain.reverse()
    branches = [
        environment.bind_query(part) for part in (chain[0].this, *(step.expression for step in chain))
    ]

    run = branches[:1]
    for step, following, branch in zip(chain, (*chain[1:], None), branches[1:], strict=True):
        run.append(branch)
        with pointing_at(step.expression):
            if not step.args.get("by_name") and len(branch.outputs) != len(run[0].outputs):
                counts = f"{len(run[0].outputs)} and {len(branch.outputs)}"
                raise BindError(f"the two sides of {step.key.upper()} have {counts} columns")
            if not _continues(step, following):
                run = [_combine(step, run, environment.context)]
    return run[0], [] if any(step.args.get("by_name") for step in chain) else branches


def _continues(step: exp.Expr, following: exp.Expr | None) -> bool:
    """Whether `following` can take the branches of `step` as its own."""
    if not isinstance(step, exp.Union) or not isinstance(following, exp.Union):
        return False
    same_matching = bool(step.args.get("by_name")) == bool(following.args.get("by_name"))
    return same_matching and bool(following.args.get("distinct") or not step.args.get("distinct"))


def _combine(step: exp.Expr, branches: Sequence[Query], context: Context) -> Query:
    if isinstance(step, exp.Union):
        union = union_all(_align(branches, bool(step.args.get("by_name")), context))
        return distinct(union) if step.args.get("distinct") else union
    if step.args.get("by_name"):
        raise unsupported(step, f"{step.key.upper()} BY NAME")
    left, right = _align(branches, False, context)
    plans, pairs = [left.plan, right.plan], list(zip(left.outputs, right.outputs, strict=True))
    if not step.args.get("distinct"):  # the nth copy of a row matches only the other side's nth copy
        (plans[0], ours), (plans[1], theirs) = (numbered(side.plan, side.outputs) for side in (left, right))
        pairs.append((ours, theirs))
    same = tuple(functions.call("is_not_distinct", pair) for pair in pairs)
    kind = JoinKind.SEMI if isinstance(step, exp.Intersect) else JoinKind.ANTI
    query = replace(left, plan=Join(kind, plans[0], plans[1], same))
    return distinct(query) if step.args.get("distinct") else query


def _align(branches: Sequence[Query], by_name: bool, context: Context) -> list[Query]:
    """The branches, with the same columns in the same order and of the same types."""
    names = branches[0].names
    rows: list[Sequence[Expr]] = [branch.outputs for branch in branches]
    if by_name:
        spellings: dict[str, str] = {}
        for branch in branches:
            if len({name.lower() for name in branch.names}) < len(branch.names):
                raise BindError("a side of UNION BY NAME has two columns of one name")
            for name in branch.names:
                spellings.setdefault(name.lower(), name)
        names = tuple(spellings.values())
        named = [dict(zip(map(str.lower, b.names), b.outputs, strict=True)) for b in branches]
        rows = [[columns.get(key) or Literal(None, NULL) for key in spellings] for columns in named]
    by_column: Iterable[Sequence[Expr]] = zip(*rows, strict=True)
    if convert := context.mysql:
        with loading():
            from oncedb.sql.mysql.operators import alike

        by_column = (alike(convert, column) for column in by_column)
    unified = zip(*(_collated_alike(_unify(column)) for column in by_column), strict=True)
    return [project(branch.plan, exprs, names) for branch, exprs in zip(branches, unified, strict=True)]


def _collated_alike(exprs: Sequence[Expr]) -> Sequence[Expr]:
    if exprs[0].type != VARCHAR or not (collation := own_collation(last_collated(exprs))):
        return exprs
    return [expr if own_collation([expr]) == collation else collated(expr, collation) for expr in exprs]


def _unify(exprs: Sequence[Expr]) -> Sequence[Expr]:
    """More lenient than CASE: anything mixes with text, and a BOOLEAN with numbers."""
    types = {expr.type for expr in exprs}
    if len(types) == 1:
        return exprs
    if VARCHAR in types:
        return [functions.cast(expr, VARCHAR) for expr in exprs]
    if all(type.is_nested for type in types):
        exprs = [functions.cast(expr, _with_texts(expr.type, types)) for expr in exprs]
    if BOOLEAN in types and (number := next((expr.type for expr in exprs if expr.type.is_numeric), None)):
        exprs = [functions.cast(expr, number) if expr.type == BOOLEAN else expr for expr in exprs]
    return functions.unify(exprs)


def _with_texts(type: SqlType, others: Collection[SqlType]) -> SqlType:
    """With VARCHAR for each member, at any depth, that is text in one of the others."""
    if VARCHAR in others:
        return VARCHAR
    if not type.members or type.is_unnamed or type.is_union:
        return type
    alike = [member for other in others if other.kind is type.kind for member in other.members]
    members = (
        (name, _with_texts(member, [theirs for key, theirs in alike if key.lower() == name.lower()]))
        for name, member in type.members
    )
    return replace(type, members=tuple(members))
