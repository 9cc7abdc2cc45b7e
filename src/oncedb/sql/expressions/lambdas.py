"""Binding lambdas and list comprehensions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from oncedb.errors import BindError, ParseError
from oncedb.functions.nested import lambdas
from oncedb.plan.expressions import Column, Expr
from oncedb.sql.context import Clause
from oncedb.sql.syntax import only, span_of, unsupported

_TRANSFORMING, _FILTERING, _REDUCING = map(
    str.split, (lambdas.TRANSFORMING, lambdas.FILTERING, lambdas.REDUCING)
)
TAKING_LAMBDAS = frozenset((*_TRANSFORMING, *_FILTERING, *_REDUCING))


def bind_with_lambda(name: str, arguments: Sequence[exp.Expr], clause: Clause) -> Expr:
    depth = len(clause.lambdas)
    match arguments:
        case [lists, exp.Lambda() as node] if name not in _REDUCING:
            bound = _lambda(node.expressions, node.this, clause)
            body, condition = (None, bound) if name in _FILTERING else (bound, None)
            return lambdas.transform(clause.bind(lists), body, condition, depth)
        case [lists, exp.Lambda() as node, *initial] if name in _REDUCING and len(initial) <= 1:
            if len(node.expressions) < 2:
                raise BindError(f"the lambda of {name} takes the total so far and an element")
            step = _lambda(node.expressions, node.this, clause)
            return lambdas.reduce(
                clause.bind(lists), step, clause.bind(initial[0]) if initial else None, depth
            )
        case [_, other, *_] if other.find(exp.JSONExtract):
            raise ParseError("a lambda is not written with ->", hint="Write one as in lambda x: x + 1.")
    return clause.context.call(name, *map(clause.bind, arguments))


def bind_comprehension(node: exp.Comprehension, clause: Clause) -> Expr:
    only(node, "this", "expression", "position", "iterator", "condition")
    names, test = [node.expression, *filter(None, [node.args.get("position")])], node.args.get("condition")
    body, condition = _lambda(names, node.this, clause), _lambda(names, test, clause) if test else None
    return lambdas.transform(clause.bind(node.args["iterator"]), body, condition, len(clause.lambdas))


def _lambda(parameters: Sequence[exp.Expr], body: exp.Expr, clause: Clause) -> lambdas.Lambda:
    if query := body.find(exp.Query):
        raise unsupported(query, "a subquery in a lambda")

    def bind(variables: Sequence[Column]) -> Expr:
        names = [parameter.name.lower() for parameter in parameters]
        if len(names) > len(variables) or len(set(names)) < len(names):
            problem = f"this lambda takes up to {len(variables)} parameters, each with a name of its own"
            raise BindError(problem, span=span_of(body))
        given = dict(zip(names, variables, strict=False))
        return replace(clause, lambdas=(given, *clause.lambdas), unnests=None).bind(body)

    return bind
