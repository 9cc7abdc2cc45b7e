"""A slow, plain reading of what plans mean, so that the optimizer is tested apart from the executor.

It runs only what the executor accepts, and is as eager as a plan allows: a join computes its keys for
every row of both sides, and a Compute its definitions for every row.
"""

import operator
import random

from oncedb.columns.tables import RowNumber
from oncedb.datatypes.types import Form
from oncedb.errors import InvalidInputError, OutOfRangeError
from oncedb.plan import nodes as n
from oncedb.plan.expressions import Column, Literal


def _divide(a, b):
    if b == 0:
        raise OutOfRangeError("division by zero")
    return int(a / b)


_STRICT = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": _divide,
    "not": operator.not_,
    "negate": operator.neg,
    "mean_of": operator.truediv,
    "random": random.random,
}


def _decide(values, decisive):
    """AND and OR, stopping at the first operand that decides."""
    result = not decisive
    for value in values:
        if value is decisive:
            return decisive
        result = None if value is None else result
    return result


def value(expr, row):
    if isinstance(expr, Column):
        return row[expr.id]
    if isinstance(expr, Literal):
        return expr.value
    name, args = expr.name, expr.args
    lazy = (value(arg, row) for arg in args)
    if name in ("and", "or"):
        return _decide(lazy, name == "or")
    if name == "coalesce":
        return next((v for v in lazy if v is not None), None)
    if name == "case":
        branches = zip(args[:-1:2], args[1::2], strict=True)
        return value(next((then for when, then in branches if value(when, row)), args[-1]), row)
    values = list(lazy)
    if name in ("is_null", "is_not_null"):
        return (values[0] is None) == (name == "is_null")
    if name == "is_not_distinct":
        return values[0] == values[1]
    if name == "in":
        return _decide((None if None in (values[0], v) else values[0] == v for v in values[1:]), True)
    if None in values:
        return None
    if name == "cast":
        return float(values[0]) if expr.type.form is Form.FLOAT else int(values[0])
    return _STRICT[name](*values)


def run(query, catalog):
    return [tuple(row[c.id] for c in query.outputs) for row in _Run(catalog).rows(query.plan)]


def _passes(conjuncts, row):
    return all(value(conjunct, row) for conjunct in conjuncts)


def _aggregate(call, rows):
    assert not call.distinct
    kept = [row for row in rows if call.filter is None or value(call.filter, row)]
    values = [v for row in kept if (v := value(call.args[0], row) if call.args else 1) is not None]
    if call.name == "count":
        return len(values)
    return (
        {"sum": sum, "min": min, "max": max, "any_value": lambda v: v[0]}[call.name](values)
        if values
        else None
    )


def _sorted(rows, keys):
    for key in reversed(keys):
        nulls = [row for row in rows if value(key.expr, row) is None]
        rest = [row for row in rows if value(key.expr, row) is not None]
        rest.sort(key=lambda row, key=key: value(key.expr, row), reverse=key.descending)
        rows = nulls + rest if key.nulls_first else rest + nulls
    return rows


def _ranked(window, rows):
    [(column, call)], partitions = window.calls, {}
    assert call.name == "rank"
    for row in rows:
        seen = partitions.setdefault(tuple(value(expr, row) for expr in window.partition), [])
        seen.append([value(key.expr, row) for key in window.order])
        yield row | {column.id: seen.index(seen[-1]) + 1}


class _Run:
    def __init__(self, catalog):
        self.catalog, self.shared, self.rounds = catalog, {}, {}

    def rows(self, plan):
        match plan:
            case n.Scan():
                return [
                    {c.id: number if slot is RowNumber.SLOT else row[slot] for c, slot in plan.slots}
                    for number, row in enumerate(self.catalog.table(plan.table).data)
                ]
            case n.Values():
                return [{c.id: v for c, v in zip(plan.outputs, row, strict=True)} for row in plan.rows]
            case n.Filter():
                return [row for row in self.rows(plan.input) if _passes(plan.conjuncts, row)]
            case n.Compute():
                return [r | {c.id: value(e, r) for c, e in plan.definitions} for r in self.rows(plan.input)]
            case n.Join():
                return list(self.join(plan))
            case n.Aggregate():
                groups = {} if plan.keys else {(): []}
                for row in self.rows(plan.input):
                    groups.setdefault(tuple((c.id, value(e, row)) for c, e in plan.keys), []).append(row)
                return [
                    dict(key) | {c.id: _aggregate(call, rows) for c, call in plan.aggregates}
                    for key, rows in groups.items()
                ]
            case n.Sort():
                return _sorted(self.rows(plan.input), plan.keys)
            case n.Window():
                return list(_ranked(plan, _sorted(self.rows(plan.input), plan.order)))
            case n.Limit():
                return self.rows(plan.input)[plan.offset :][: plan.count]
            case n.UnionAll():
                return [
                    {new.id: row[old.id] for new, old in zip(plan.outputs, source, strict=True)}
                    for branch, source in zip(plan.inputs, plan.sources, strict=True)
                    for row in self.rows(branch)
                ]
            case n.Shared():
                if plan.input not in self.shared:
                    self.shared[plan.input] = self.rows(plan.input)
                return [{new.id: row[old.id] for new, old in plan.outputs} for row in self.shared[plan.input]]
            case n.Recursive():
                return [dict(zip((c.id for c in plan.outputs), row, strict=True)) for row in self.recur(plan)]
            case n.PreviousRound():
                return [{c.id: row[at] for c, at in plan.slots} for row in self.rounds[plan.id]]
        raise AssertionError(plan)

    def recur(self, plan):
        found, branch = [], 0
        while True:
            rows = [tuple(row[c.id] for c in plan.sources[branch]) for row in self.rows(plan.inputs[branch])]
            if plan.distinct:
                rows = [row for row in dict.fromkeys(rows) if row not in found]
            if not rows:
                return found
            found, branch, self.rounds[plan.id] = found + rows, 1, rows

    def join(self, join):
        kinds, right = n.JoinKind, self.rows(join.right)
        table, matched = {}, set()
        for row in right:
            key = tuple(value(k.right, row) for k in join.keys)
            if all(v is not None or k.null_safe for v, k in zip(key, join.keys, strict=True)):
                table.setdefault(key, []).append(row)
        for row in self.rows(join.left):
            candidates = table.get(tuple(value(k.left, row) for k in join.keys), ())
            others = [other for other in candidates if _passes(join.residual, row | other)]
            matched.update(map(id, others))
            pairs = [row | other for other in others]
            if join.kind is kinds.SINGLE and len(pairs) > 1:
                raise InvalidInputError("more than one row")
            if join.kind is kinds.MARK:
                yield row | {
                    join.mark.id: _decide((not join.test or value(join.test, p) for p in pairs), True)
                }
            elif not join.kind.keeps_right_columns:
                yield from [row] * (bool(pairs) == (join.kind is kinds.SEMI))
            elif pairs or join.kind is kinds.INNER:
                yield from pairs
            else:
                yield row | {c.id: None for c in join.right.columns}
        if join.kind is kinds.FULL:
            yield from (
                row | {c.id: None for c in join.left.columns} for row in right if id(row) not in matched
            )
