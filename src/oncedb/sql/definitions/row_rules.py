"""CHECK and generated columns. Both become part of the plan of each statement that writes a row."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from sqlglot import exp

from oncedb import functions
from oncedb.columns.tables import Field
from oncedb.datatypes.names import quoted_if_needed
from oncedb.datatypes.types import BOOLEAN, NULL, VARCHAR, SqlType
from oncedb.errors import BindError, CatalogError, Error, UnsupportedError
from oncedb.functions.dates.connection_zone import binding_in
from oncedb.functions.text.collations import certain, declare_collations, own_collation
from oncedb.plan.expressions import TRUE, Column, Expr, Literal, new_column
from oncedb.plan.nodes import Compute, Filter, Plan, Query
from oncedb.sql.building import one_row, project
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
    # New columns, which have the table's collations and not those of their values' sources.
    outputs = [new_column(name, each.type) for name, each in zip(rows.names, rows.outputs, strict=True)]
    plan: Plan = Compute(rows.plan, tuple(zip(outputs, rows.outputs, strict=True)))
    for position, sql in entry.rules.generated:
        column = new_column(rows.names[position], outputs[position].type)
        plan = Compute(
            plan, ((column, _stored_rule(entry, sql, rows.names, outputs, environment, position)),)
        )
        outputs[position] = column
    for sql in entry.rules.checks:
        message = Literal(f'CHECK constraint failed on table "{entry.name.name}": {sql}', VARCHAR)
        is_broken = functions.call("not", [_stored_rule(entry, sql, rows.names, outputs, environment)])
        plan = Filter(plan, (functions.call("case", [is_broken, failure(message), TRUE]),))
    return Query(plan, tuple(outputs), rows.names)


def breaking(
    entry: Entry, rows: Query, sql: str, position: int | None, environment: Environment
) -> Query | None:
    """Those of a table's `rows` that break a CHECK, or the formula of the field at `position`.

    None for a CHECK whose meaning may have been another when they were written.
    """
    bind = partial(_stored_rule, entry, sql, rows.names, rows.outputs, environment, position)
    if position is not None:
        holds = functions.call("is_not_distinct", [bind(), rows.outputs[position]])
    else:
        try:
            holds = _steady(parse_expression(sql).tree, rows.names, bind, environment)
        except (BindError, CatalogError, UnsupportedError):  # a Python function is unknown here
            return None
    return project(Filter(rows.plan, (functions.call("not", [holds]),)), [TRUE], ["broken"])


def _stored_rule(
    entry: Entry,
    sql: str,
    names: Sequence[str],
    columns: Sequence[Column],
    environment: Environment,
    position: int | None = None,
) -> Expr:
    """A CHECK, or the formula of the field at `position`."""
    try:
        parsed = parse_expression(sql)
        context = environment.context.of_text(parsed.text, parsed.dialect)
        context = replace(context, calls_macros=position is None)
        declare_collations(columns, entry.rules.collations)
        value = _over_row(
            parsed.tree, entry.name.name, names, columns, Environment(context, views=(entry.name,))
        )
        return functions.cast(value, BOOLEAN if position is None else columns[position].type)
    except Error as error:
        raise type(error)(
            f'in ({sql}) of table "{entry.name.name}": {error.message}', hint=error.hint
        ) from None


def _over_row(
    node: exp.Expr, table: str, names: Sequence[str], columns: Sequence[Column], environment: Environment
) -> Expr:
    what = "a CHECK or a generated column"
    require_self_contained(node, what)
    clause = Clause(what, self_contained(environment, what), table_scope(one_row(), table, names, columns))
    with binding_by(Conventions()):  # it means the same to every connection
        return clause.bind(node)


def _trial(node: exp.Expr, fields: Sequence[Field], environment: Environment) -> Callable[[], Expr]:
    """What binds it. A column has no table's name before it, which a renaming would leave behind."""
    columns = [new_column(field.name, field.type) for field in fields]
    return partial(_over_row, node.this, "", [field.name for field in fields], columns, environment)


def with_check(table: CreateTable, node: exp.Expr, environment: Environment) -> CreateTable:
    functions.cast(_trial(node, table.fields, environment)(), BOOLEAN)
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
        bind = _trial(node, fields, environment)
        if fields[at].type == NULL:
            fields[at] = Field(fields[at].name, bind().type.in_zone(""))
        _steady(
            node, [field.name for field in fields], partial(_tried_as, bind, fields[at].type), environment
        )
        ordered.append((at, node.meta["sql"]))
    return replace(table, fields=tuple(fields), rules=replace(table.rules, generated=tuple(ordered)))


def with_inherited_collations(
    table: CreateTable, formulas: Mapping[int, exp.Expr], environment: Environment
) -> CreateTable:
    """Each generated column has that of its formula."""
    names, collations = [field.name for field in table.fields], dict(table.rules.collations)
    columns = [new_column(field.name, field.type) for field in table.fields]
    for at, _ in table.rules.generated:
        declare_collations(columns, collations.items())
        value = functions.cast(
            _over_row(formulas[at].this, "", names, columns, environment), columns[at].type
        )
        if name := certain(own_collation([value])):
            collations[at] = name
    return replace(table, rules=replace(table.rules, collations=tuple(collations.items())))


def _tried_as(bind: Callable[[], Expr], type: SqlType) -> Expr:
    return functions.cast(bind(), type, try_=True)  # raises if there is no such cast


def _steady(
    node: exp.Expr, columns: Sequence[str], bind: Callable[[], Expr], environment: Environment
) -> Expr:
    """What `bind` gives for the node. It raises unless that is the same on every connection, at any time."""
    names = environment.context.names
    for call in node.find_all(exp.Anonymous):
        name = call.name.lower()
        reads_clock = name == "age" and len(call.expressions) < 2
        if name in _CHANGING or reads_clock or name in names.macro_names() or names.python_function(name):
            raise unsupported(call, f"a generated column that calls {name}")
    words = {each.name.lower() for each in node.find_all(exp.Column) if not each.table} - {
        *map(str.lower, columns)
    }
    with binding_in("UTC"):
        value = bind()
    if node.find(*_CLOCKS) or words.intersection(_CHANGING) or functions.draws(value):
        error = unsupported(
            node, "a generated column that is volatile, or reads the clock or the connection,"
        )
        error.hint = "Use a DEFAULT, or a view."
        raise error
    with binding_in("Asia/Tokyo"):  # any other
        if bind() != value:
            error = unsupported(node, "a generated column that depends on the connection's time zone")
            error.hint = "Name a zone, as in (at AT TIME ZONE 'UTC')::DATE."
            raise error
    return value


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
