"""`*`, `t.*`, `* LIKE 'a%'` and COLUMNS(...): the columns that each stands for.

An expression with COLUMNS inside is bound once for each column, with `Clause.star` set to that column.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from oncedb import functions
from oncedb.columns.datum import to_python
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BOOLEAN, VARCHAR, Kind
from oncedb.errors import BindError
from oncedb.plan.expressions import Column, Expr, Literal
from oncedb.sql.context import Clause
from oncedb.sql.expressions.references import resolve, table_not_in_from
from oncedb.sql.expressions.unnesting import struct_fields
from oncedb.sql.scope import Binding
from oncedb.sql.syntax import did_you_mean, is_call, only, span_of, star_of, unsupported, unwrap

_PATTERN_TESTS = exp.Like, exp.ILike, exp.SimilarTo, exp.Glob, exp.RegexpFullMatch, exp.RegexpLike


@dataclass(frozen=True)
class StarColumn:
    """One column of a star."""

    table: str
    name: str
    expr: Expr
    node: exp.Expr | None = None  # what REPLACE put in its place
    renamed: bool = False
    groups: tuple[str, ...] = ()  # of the regular expression that chose it

    def alias(self, template: str) -> str:
        r"""`\0` is the column's name, and `\1` and so on are the groups."""

        def fill(reference: re.Match[str]) -> str:
            values = self.name, *self.groups
            if not reference[1].isdecimal() and reference[1] != "\\":
                raise BindError(r"a backslash in the alias of a star must come before a digit or a backslash")
            return "\\" if reference[1] == "\\" else "".join(values[int(reference[1]) :][:1])

        return re.sub(r"\\(.?)", fill, template)


def bind_star(node: exp.Expr, clause: Clause) -> Expr:
    if _unpacks(node):
        raise BindError(
            "*COLUMNS and UNPACK are allowed only among the arguments of a function, or in a list"
        )
    if clause.star is None:
        hint = (
            None if is_call(node, "columns") else "To repeat an expression for each column, write COLUMNS(*)."
        )
        raise BindError(f"{'*' if hint else 'COLUMNS'} is not allowed here, in {clause.name}", hint=hint)
    return clause.star


def _unpacks(node: exp.Expr) -> bool:
    return is_call(node, "unpack") or (isinstance(node, exp.Anonymous) and "unpacked" in node.meta)


def unpacked(node: exp.Expr, clause: Clause) -> list[StarColumn] | None:
    """If `node` is `*COLUMNS(...)` or `UNPACK(...)`: the arguments that it stands for."""
    if not _unpacks(node):
        return None
    if is_call(node, "columns"):
        return _columns(node, clause)
    if len(node.expressions) != 1 or (matches := expand(node.expressions[0], clause)) is None:
        raise BindError("UNPACK takes one expression, with COLUMNS in it", span=span_of(node))
    return matches


def bind_arguments(nodes: Sequence[exp.Expr], clause: Clause) -> list[Expr]:
    exprs: list[Expr] = []
    for node in nodes:
        matches = unpacked(node, clause)
        exprs += [clause.bind(node)] if matches is None else [match.expr for match in matches]
    return exprs


def expand(node: exp.Expr, clause: Clause) -> list[StarColumn] | None:
    """If `node` is a star of any kind, or has COLUMNS inside: its value for each column."""
    node = unwrap(node)
    if star := star_of(node):
        return list(_plain(node, star, clause))
    test = node
    while isinstance(test, exp.Not | exp.Escape | exp.Paren):
        test = test.this
    if isinstance(test, _PATTERN_TESTS) and (star := star_of(test.this)):
        return _by_pattern(node, test, star, clause)
    if not clause.context.mentions("columns"):
        return None
    inside = node.walk(
        prune=lambda part: isinstance(part, exp.Query) or is_call(part, "columns") or _unpacks(part)
    )
    calls = [part for part in inside if is_call(part, "columns") and not _unpacks(part)]
    if not calls:
        return None
    if any(call.expressions != calls[0].expressions for call in calls):
        raise BindError("an expression cannot have two different COLUMNS", span=span_of(node))
    return [replace(m, expr=replace(clause, star=m.expr).bind(node)) for m in _columns(calls[0], clause)]


def each(node: exp.Expr, clause: Clause) -> list[Expr]:
    """For a condition or a key: one expression, or one for each of its COLUMNS."""
    matches = None if star_of(node) else expand(node, clause)
    return [clause.bind(node)] if matches is None else [match.expr for match in matches]


def _all(node: exp.Expr, clause: Clause) -> list[StarColumn]:
    bindings = clause.scope.star
    if isinstance(node, exp.Column) and not (bindings := clause.scope.columns_of(node.table, node.db)):
        struct = resolve([part.name for part in node.parts[:-1]], node, clause)
        if struct is None:
            raise table_not_in_from(node.table, node, clause)
        if struct.type.kind is not Kind.STRUCT or struct.type.is_union:
            raise BindError(f'"{node.table}" is {struct.type}, not a table or a STRUCT', span=span_of(node))
        return [StarColumn(node.table, name, field) for name, field in struct_fields(struct)]
    if not bindings:
        raise BindError("SELECT * needs a FROM clause", span=span_of(node))
    return [StarColumn(binding.table, binding.name, binding.column) for binding in bindings]


def _plain(node: exp.Expr, star: exp.Star, clause: Clause) -> Iterator[StarColumn]:
    only(star, "except_", "replace", "rename")
    matches = _all(node, clause)
    excluded = _excluded(star, matches, clause.scope.qualified if star is node else ())
    replaced = {m: r for r in _aliases(star, "replace") for m in _named(r.args["alias"], matches, "REPLACE")}
    renamed = {m: r.alias for r in _aliases(star, "rename") for m in _named(r.this, matches, "RENAME")}
    if len({r.alias.lower() for r in replaced.values()}) < len(_aliases(star, "replace")):
        raise BindError("REPLACE names a column twice", span=span_of(node))
    if len(set(excluded)) < len(excluded):
        raise BindError("EXCLUDE names a column twice", span=span_of(node))
    if clash := [m for m in (*replaced, *renamed) if m in excluded or (m in replaced and m in renamed)]:
        message = f'column "{clash[0].name}" is in more than one of EXCLUDE, REPLACE and RENAME'
        raise BindError(message, span=span_of(node))
    seen = set()
    for match in matches:
        if new := replaced.get(match):
            if new.alias not in seen:  # columns of one name are replaced by one
                yield StarColumn(match.table, new.alias, clause.bind(new.this), new.this, renamed=True)
            seen.add(new.alias)
        elif match not in excluded:
            if clause.aggregates and isinstance(match.expr, Column):
                clause.aggregates.mentions.setdefault(match.expr, node)
            yield replace(match, name=renamed[match], renamed=True) if match in renamed else match


def _excluded(star: exp.Star, matches: Sequence[StarColumn], bindings: Sequence[Binding]) -> list[StarColumn]:
    """The right-hand column of a USING pair is in no star, but is among `bindings`, and may be named."""
    if not (names := star.args.get("except_")):
        return []
    shown = {(match.table, match.name) for match in matches}
    others = [
        StarColumn(b.table, b.name, b.column)
        for b in bindings
        if (b.table, b.name) not in shown and not b.hidden
    ]
    excluded = [match for name in names for match in _named(name, [*matches, *others], "EXCLUDE")]
    gone = {match.name.lower() for match in excluded if match in matches}
    if any(match.name.lower() in gone and match not in excluded for match in others):
        raise unsupported(names[0], "EXCLUDE of only the left-hand column of a USING pair")
    return excluded


def _aliases(star: exp.Star, key: str) -> list[exp.Expr]:
    nodes: list[exp.Expr] = star.args.get(key) or []
    for node in nodes:
        if not isinstance(node, exp.Alias):
            raise BindError(f"each entry of {key.upper()} needs AS and a name", span=span_of(node))
    return nodes


def _named(node: exp.Expr, matches: Sequence[StarColumn], modifier: str) -> list[StarColumn]:
    name, table = node.name.lower(), node.text("table").lower()
    found = [m for m in matches if m.name.lower() == name and table in ("", m.table.lower())]
    if not found and modifier != "RENAME":
        hint = did_you_mean(name, (match.name for match in matches))
        raise BindError(f'column "{node.name}" in {modifier} does not exist', span=span_of(node), hint=hint)
    return found


def _by_pattern(node: exp.Expr, test: exp.Expr, star: exp.Star, clause: Clause) -> list[StarColumn]:
    if star.args.get("replace") or star.args.get("rename"):
        raise BindError("a star with a pattern cannot have REPLACE or RENAME", span=span_of(node))
    matches = list(_plain(test.this, star, clause))
    if node is test and isinstance(test, exp.SimilarTo | exp.RegexpFullMatch) and not test.args.get("negate"):
        pattern = _constant(test.expression, _apart(clause))
        return _some(_by_regex(str(pattern), matches, whole=True), node)
    return _some(
        [m for m in matches if _holds(node, replace(_apart(clause), star=Literal(m.name, VARCHAR)))], node
    )


def _columns(call: exp.Expr, clause: Clause) -> list[StarColumn]:
    if len(call.expressions) != 1:
        raise BindError("COLUMNS takes one argument", span=span_of(call))
    [argument] = call.expressions
    if argument.find(exp.Anonymous) and any(is_call(part, "columns") for part in argument.walk()):
        raise BindError("COLUMNS cannot be inside COLUMNS", span=span_of(call))
    if (matches := expand(argument, clause)) is not None:
        return matches
    matches, apart = _all(call, clause), _apart(clause)
    if isinstance(argument, exp.Lambda):
        name = argument.expressions[0].name.lower()
        chosen = [
            m
            for m in matches
            if _holds(argument.this, replace(apart, aliases={name: Literal(m.name, VARCHAR)}))
        ]
        return _some(chosen, call)
    value = _constant(argument, apart)
    if isinstance(value, str):
        return _some(_by_regex(value, matches, whole=False), call)
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise BindError(
            "COLUMNS takes a star, a regular expression, a list of names or a lambda", span=span_of(call)
        )
    named = {match for name in value for match in _named(exp.Identifier(this=name), matches, "COLUMNS")}
    return _some([match for match in matches if match in named], call)


def _by_regex(pattern: str, matches: Sequence[StarColumn], whole: bool) -> list[StarColumn]:
    try:
        regex = re.compile(pattern)
    except re.error as error:
        raise BindError(f'"{pattern}" is not a regular expression: {error}') from None
    find = regex.fullmatch if whole else regex.search
    return [replace(match, groups=found.groups("")) for match in matches if (found := find(match.name))]


def _some(matches: list[StarColumn], node: exp.Expr) -> list[StarColumn]:
    if not matches:
        raise BindError("no column matches", span=span_of(node))
    return matches


def _apart(clause: Clause) -> Clause:
    return Clause("the choice of columns", replace(clause.environment, outer=None), constant=True)


def _constant(node: exp.Expr, clause: Clause) -> object:
    expr = clause.bind(node)
    if expr.columns:
        raise BindError("the choice of columns cannot depend on a subquery", span=span_of(node))
    return to_python(clause.context.value(expr), expr.type)


def _holds(node: exp.Expr, clause: Clause) -> bool:
    expr = functions.cast(clause.bind(node), BOOLEAN)
    if expr.columns:
        raise BindError("the choice of columns cannot depend on a subquery", span=span_of(node))
    return bool(clause.context.value(expr))
