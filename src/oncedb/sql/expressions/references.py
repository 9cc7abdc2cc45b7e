"""Resolving the names of columns, and of the fields within them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import cast

from sqlglot import exp

from oncedb import functions
from oncedb.datatypes.types import Kind
from oncedb.errors import BindError
from oncedb.plan.expressions import Expr
from oncedb.sql.context import Clause
from oncedb.sql.syntax import did_you_mean, span_of, unsupported

# These are functions when no column has the name.
_WITHOUT_PARENTHESES = "current_schema", "current_catalog", "localtimestamp", "localtime"
USERS = "current_user", "current_role", "session_user", "user"
# DuckDB's files have these without being asked.
_READER_COLUMNS = "filename", "file_row_number"
_WITH_FIELDS = Kind.STRUCT, Kind.MAP, Kind.JSON, Kind.NULL


def enclosing(clause: Clause) -> list[Clause]:
    """`clause` and those around it, innermost first."""
    clauses = [clause]
    while outer := clauses[-1].environment.outer:
        clauses.append(outer)
    return clauses


def path_of(node: exp.Expr) -> list[str] | None:
    """The names in `a.b.c`, in any of the shapes that sqlglot gives it."""
    if isinstance(node, exp.Identifier):
        return [node.name]
    if isinstance(node, exp.Column):
        parts = [part for key in ("catalog", "db", "table", "this") if (part := node.args.get(key))]
        return [part.name for part in parts] if all(isinstance(p, exp.Identifier) for p in parts) else None
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        start = path_of(node.this)
        return start and [*start, node.expression.name]
    return None


def bind_path(path: Sequence[str], node: exp.Expr, clause: Clause) -> Expr:
    if (found := resolve(path, node, clause)) is not None:
        return found
    words = _WITHOUT_PARENTHESES if clause.context.mysql else _WITHOUT_PARENTHESES + USERS
    if len(path) == 1 and path[0].lower() in words:
        return clause.bind(exp.Anonymous(this=path[0], expressions=[]))
    raise _unknown_column(path, node, clause)


def resolve(path: Sequence[str], node: exp.Expr, clause: Clause) -> Expr | None:
    """A column, after up to three qualifiers and before any fields. The most qualifiers that fit win."""
    levels, lambdas = enclosing(clause), clause.lambdas
    if clause.context.macros and (caller := _caller_of(path, node)):
        depth, table = caller
        levels = [it for it in levels[:-depth] if table and it.scope.columns_of(table)] + levels[-depth:]
        lambdas = ()
    for parameters in lambdas:
        variable = parameters.get(path[0].lower())
        if variable and (len(path) == 1 or variable.type.named_kind in _WITH_FIELDS):
            return reduce(functions.struct_field, path[1:], cast(Expr, variable))
    for level in levels:
        for count in reversed(range(min(len(path), 4))):
            expr = _in_clause(path[:count], path[count], node, level)
            fields = path[count + 1 :]
            if expr is not None and (not fields or expr.type.named_kind in _WITH_FIELDS or count):
                for field in fields:
                    expr = functions.struct_field(expr, field)
                return expr
        if len(path) == 1 and (row := level.scope.columns_of(path[0])):
            return functions.pack_struct([b.name for b in row], [b.column for b in row])
    return None


def tie_to_caller(name: exp.Expr, clause: Clause) -> None:
    """For an identifier in a macro's argument. If it is a column here, the body cannot hide it.

    As in DuckDB, the exception is a table in the body that has the name of the column's own.
    """
    if not any(name.name.lower() in each for each in clause.lambdas) and (
        found := clause.scope.find(name.name)
    ):
        name.meta.setdefault("caller", (len(enclosing(clause)), found.table))


def _caller_of(path: Sequence[str], node: exp.Expr) -> tuple[int, str] | None:
    """How many clauses enclosed the macro's call, and the column's table there."""
    return next(
        (each.meta.get("caller") for each in node.find_all(exp.Identifier) if each.name == path[0]), None
    )


def _in_clause(qualifiers: Sequence[str], name: str, node: exp.Expr, clause: Clause) -> Expr | None:
    """`alias.x` is the alias x, unless a table called alias has such a column."""
    binding = clause.scope.find(name, *reversed(qualifiers))
    may_be_alias = not qualifiers or (
        len(qualifiers) == 1 and qualifiers[0].lower() == "alias" and not binding
    )
    alias = clause.aliases.get(name.lower()) if may_be_alias else None
    if binding and (alias is None or clause.grouped is None or binding.column in clause.grouped):
        if clause.aggregates:
            clause.aggregates.mentions.setdefault(binding.column, node)
        return binding.column
    if alias is not None and functions.is_volatile(alias):
        raise unsupported(node, f'reusing "{name}", the alias of a volatile expression,')
    return alias


def bind_position(node: exp.PositionalColumn, clause: Clause) -> Expr:
    """`#2` is the second column of the FROM clause."""
    bindings = [binding for binding in clause.scope.qualified if not binding.hidden]
    position = int(node.name) if node.name.isdecimal() else 0
    if not 1 <= position <= len(bindings):
        raise BindError(f"there is no column #{node.name}: the FROM clause has {len(bindings)}")
    return bindings[position - 1].column


def _unknown_column(path: Sequence[str], node: exp.Expr, clause: Clause) -> Exception:
    levels = enclosing(clause)
    bindings = [binding for level in levels for binding in level.scope.qualified]
    *qualifiers, name = path
    if not qualifiers:
        names = [binding.name for binding in bindings] + [key for level in levels for key in level.aliases]
        hint = did_you_mean(name, names)
        if name.lower() in _READER_COLUMNS and not did_you_mean(name, names, cutoff=0.8):
            hint = f"A file's reader, such as read_parquet, adds it with the option {name.lower()} = true."
        elif not hint and isinstance(node, exp.Column) and node.this.args.get("quoted"):
            hint = "Double quotes make a name. Text takes single quotes."
        return BindError(f'column "{name}" does not exist', hint=hint)
    table = qualifiers[-1]
    names = [binding.name for binding in bindings if binding.table.lower() == table.lower()]
    if names and name.lower() not in map(str.lower, names):
        return BindError(f'table "{table}" has no column "{name}"', hint=did_you_mean(name, names))
    if not names and (value := resolve(qualifiers, node, clause)):
        return BindError(f'"{table}" is {value.type}, not a STRUCT, so it has no field "{name}"')
    return table_not_in_from(".".join(qualifiers), node, clause)


def table_not_in_from(table: str, node: exp.Expr, clause: Clause) -> BindError:
    tables = (binding.table for level in enclosing(clause) for binding in level.scope.qualified)
    message = f'table "{table}" is not in the FROM clause'
    return BindError(message, span=span_of(node), hint=did_you_mean(table, tables))
