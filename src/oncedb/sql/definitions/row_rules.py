"""CHECK and generated columns. Both become part of the plan of each statement that writes a row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from oncedb import functions
from oncedb.columns.tables import Field
from oncedb.datatypes.names import quoted_if_needed
from oncedb.datatypes.types import BOOLEAN, NULL, VARCHAR
from oncedb.errors import BindError, CatalogError, Error
from oncedb.functions.text.collations import declare_collations
from oncedb.plan.expressions import TRUE, Column, Expr, Literal, new_column
from oncedb.plan.nodes import Compute, Filter, Query
from oncedb.sql.building import one_row
from oncedb.sql.commands.defaults import parse_expression, require_self_contained, self_contained
from oncedb.sql.context import Clause, Environment
from oncedb.sql.conventions import Conventions, binding_by
from oncedb.sql.definitions.mentions import mentions
from oncedb.sql.names import Entry
from oncedb.sql.scope import table_scope
from oncedb.sql.statements import CreateTable
from oncedb.sql.syntax import unsupported

# A generated value is stored, so it may not depend on anything that can change while its row does not.
_CHANGING = (
    *("now", "get_current_timestamp", "transaction_timestamp", "current_timestamp", "current_date", "today"),
    *("localtimestamp", "current_localtimestamp", "localtime", "current_localtime", "ago"),
    *("getvariable", "current_setting", "current_schema", "current_database", "current_catalog"),
)
_CLOCKS = exp.CurrentDate, exp.CurrentTimestamp, exp.Localtimestamp, exp.Localtime, exp.CurrentCatalog


def failure(message: Expr) -> Expr:
    """A condition that raises ConstraintError."""
    return functions.call("constraint.failed", [message])


def applied(entry: Entry, rows: Query, environment: Environment) -> Query:
    """`rows` has an output for each field. The plan keeps its other columns."""
    plan, outputs = rows.plan, list(rows.outputs)

    def bound(sql: str) -> Expr:
        try:
            parsed = parse_expression(sql)
            inner = Environment(environment.context.of_text(parsed.text, parsed.dialect), views=(entry.name,))
            declare_collations(outputs, entry.rules.collations)
            return _over_row(parsed.tree, entry.name.name, rows.names, outputs, inner)
        except Error as error:
            raise type(error)(
                f'in ({sql}) of table "{entry.name.name}": {error.message}', hint=error.hint
            ) from None

    for position, sql in entry.rules.generated:
        column = new_column(rows.names[position], outputs[position].type)
        plan = Compute(plan, ((column, functions.cast(bound(sql), column.type)),))
        outputs[position] = column
    for sql in entry.rules.checks:
        message = Literal(f'CHECK constraint failed on table "{entry.name.name}": {sql}', VARCHAR)
        is_broken = functions.call("not", [functions.cast(bound(sql), BOOLEAN)])
        plan = Filter(plan, (functions.call("case", [is_broken, failure(message), TRUE]),))
    return Query(plan, tuple(outputs), rows.names)


def _over_row(
    node: exp.Expr, table: str, names: Sequence[str], columns: Sequence[Column], environment: Environment
) -> Expr:
    what = "a CHECK or a generated column"
    require_self_contained(node, what)
    clause = Clause(what, self_contained(environment, what), table_scope(one_row(), table, names, columns))
    with binding_by(Conventions()):  # it means the same to every connection
        return clause.bind(node)


def _tried(node: exp.Expr, fields: Sequence[Field], environment: Environment) -> Expr:
    """A column has no table's name before it, which a renaming would leave behind."""
    columns = [new_column(field.name, field.type) for field in fields]
    return _over_row(node.this, "", [field.name for field in fields], columns, environment)


def with_check(table: CreateTable, node: exp.Expr, environment: Environment) -> CreateTable:
    functions.cast(_tried(node, table.fields, environment), BOOLEAN)
    return replace(table, rules=replace(table.rules, checks=(*table.rules.checks, node.meta["sql"])))


def with_generated(
    table: CreateTable, formulas: Mapping[int, exp.Expr], environment: Environment
) -> CreateTable:
    """A field whose type is NULL takes that of its formula."""
    fields, waiting, ordered = list(table.fields), dict(formulas), []
    while waiting:
        unknown = {fields[at].name.lower() for at in waiting}
        at = next((at for at, node in waiting.items() if not unknown & columns_read(node.meta["sql"])), None)
        if at is None:
            name = fields[min(waiting)].name
            raise BindError(f'generated column "{name}" depends on itself, or on another that does')
        node = waiting.pop(at)
        value = _tried(node, fields, environment)
        _require_steady(node, value, environment)
        if fields[at].type == NULL:
            fields[at] = Field(fields[at].name, value.type.in_zone(""))
        functions.cast(value, fields[at].type, try_=True)  # raises if there is no such cast
        ordered.append((at, node.meta["sql"]))
    return replace(table, fields=tuple(fields), rules=replace(table.rules, generated=tuple(ordered)))


def _require_steady(node: exp.Expr, value: Expr, environment: Environment) -> None:
    names = environment.context.names
    for call in node.find_all(exp.Anonymous):
        name = call.name.lower()
        reads_clock = name == "age" and len(call.expressions) < 2
        if name in _CHANGING or reads_clock or name in names.macro_names() or names.python_function(name):
            raise unsupported(call, f"a generated column that calls {name}")
    if node.find(*_CLOCKS) or functions.draws(value):
        error = unsupported(node, "a generated column that is volatile, or reads the clock,")
        error.hint = "Use a DEFAULT, or a view."
        raise error


def _mentions(sql: str) -> list[exp.Expr]:
    """The identifiers that may be columns' names, in the order of the text."""
    return sorted(
        (parts[0] for _, parts in mentions(parse_expression(sql).tree)), key=lambda it: it.meta["start"]
    )


def columns_read(sql: str) -> set[str]:
    """Their names, in lower case."""
    return {name.name.lower() for name in _mentions(sql)}


def renamed(table: CreateTable, position: int, new_name: str) -> CreateTable:
    def rewritten(sql: str) -> str:
        text = parse_expression(sql).text
        before = len(text) - len(sql)
        for name in reversed(_mentions(sql)):
            if name.name.lower() == table.fields[position].name.lower():
                text = text[: name.meta["start"]] + quoted_if_needed(new_name) + text[name.meta["end"] + 1 :]
        if len(_mentions(text[before:])) != len(_mentions(sql)):
            raise CatalogError(f'"{new_name}" is the name of a lambda\'s parameter in ({sql})')
        return text[before:]

    generated = tuple((at, rewritten(sql)) for at, sql in table.rules.generated)
    return replace(
        table,
        rules=replace(table.rules, checks=tuple(map(rewritten, table.rules.checks)), generated=generated),
    )


def checks_without(table: CreateTable, position: int) -> tuple[str, ...]:
    """Those that stay when a column is dropped. One that reads no other goes with it."""
    checks = tuple(
        sql for sql in table.rules.checks if columns_read(sql) != {table.fields[position].name.lower()}
    )
    _require_none_reads(table, position, checks, "drop")
    return checks


def require_unread(table: CreateTable, position: int) -> None:
    """For a change of its type."""
    if position in dict(table.rules.generated):
        raise CatalogError(
            f'cannot change the type of column "{table.fields[position].name}": it is generated'
        )
    _require_none_reads(table, position, table.rules.checks, "change the type of")


def _require_none_reads(table: CreateTable, position: int, checks: Sequence[str], action: str) -> None:
    name = table.fields[position].name
    users = [(sql, f'generated column "{table.fields[at].name}"') for at, sql in table.rules.generated]
    for sql, user in (*users, *((sql, f"CHECK ({sql})") for sql in checks)):
        if name.lower() in columns_read(sql):
            raise CatalogError(f'cannot {action} column "{name}": {user} depends on it')
