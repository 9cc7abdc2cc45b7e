"""MERGE. The source is joined to the table once, and each clause reads the rows that fall to it."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from oncedb import functions
from oncedb.columns.tables import Field
from oncedb.datatypes.types import BOOLEAN, INTEGER, VARCHAR
from oncedb.errors import BindError, ParseError
from oncedb.functions.text.collations import pass_on
from oncedb.plan.expressions import TRUE, Column, Expr, Literal, all_of, new_column
from oncedb.plan.nodes import Compute, Filter, Plan, Query
from oncedb.sql.building import SharedPlan, project, union_all
from oncedb.sql.commands.assignments import (
    assigned_values,
    at_hand,
    completed,
    default_at,
    given_fields,
    returned,
    target_scope,
)
from oncedb.sql.context import Clause, Environment, Subqueries
from oncedb.sql.definitions.row_rules import failure
from oncedb.sql.expressions.scalars import bind_as, bind_condition
from oncedb.sql.lookup import stored_table
from oncedb.sql.names import Entry
from oncedb.sql.queries.ctes import with_ctes
from oncedb.sql.queries.from_clause import bind_table, numbered_table
from oncedb.sql.queries.joins import bind_join
from oncedb.sql.scope import Binding, Scope
from oncedb.sql.statements import MERGE_ACTIONS, Merge
from oncedb.sql.syntax import span_of


def bind_merge(node: exp.Merge, environment: Environment) -> Merge:
    table, entry = stored_table(node.this, environment)
    fields, environment = environment.context.names.table(table).fields, with_ctes(node, environment)
    if not node.this.db and node.this.name.lower() in environment.ctes:
        raise BindError(
            f'"{node.this.name}" is a CTE here, and only a table can be changed', span=span_of(node.this)
        )
    whens, join = node.args["whens"], node.args["using"]
    _check_clauses(whens)
    target, row = numbered_table(node.this, table, entry.name.schema, environment)
    source, has_source = bind_table(join.this, environment), new_column("source", BOOLEAN)
    source = replace(source, plan=Compute(source.plan, ((has_source, TRUE),)))
    joined = bind_join(join, source, target, environment)
    in_source, in_target = (functions.call("is_not_null", [each]) for each in (has_source, row))
    cases = {
        "MATCHED": (joined, all_of([in_source, in_target])),
        "NOT MATCHED": (source, functions.call("is_null", [row])),
        "NOT MATCHED BY SOURCE": (target, functions.call("is_null", [has_source])),
    }

    arms: list[Expr] = []
    subqueries = Subqueries()
    for number, when in enumerate(whens):
        scope, applies = cases[when.this]
        if condition := when.args.get("where"):
            test = bind_condition(condition, Clause("WHEN", environment, scope, subqueries))
            applies = functions.call("case", [applies, test, Literal(None, BOOLEAN)])
        arms += applies, Literal(number, INTEGER)
    chosen = new_column("clause", INTEGER)
    plan = Compute(
        subqueries.attach(joined.plan, arms),
        ((chosen, functions.call("case", [*arms, Literal(None, INTEGER)])),),
    )
    shared = SharedPlan(plan, sorted(plan.columns, key=lambda column: column.id), "the rows of MERGE")

    branches, changed = list[tuple[str, Column, Query]](), dict[int, None]()
    for number, when in enumerate(whens):
        reading, copies = shared.read()
        rows: Plan = Filter(reading, (functions.call("=", [copies[chosen], Literal(number, INTEGER)]),))
        clause = Clause("MERGE", environment, _copied(cases[when.this][0], rows, copies))
        stored = [copies[binding.column] for binding in target.star]
        given = _given(when, entry, fields, _copied(source, rows, copies), clause)
        changed |= dict.fromkeys(
            (*given, *dict(entry.rules.generated)) if when.args["action"] == "UPDATE" else ()
        )
        if when.args["action"] != "DO" or (number == len(whens) - 1 and not branches):
            branches.append(
                (when.args["action"], copies[row], _rows_of(when, entry, fields, stored, given, clause))
            )
    returning = node.args.get("returning")
    outputs = [_labelled(*branch, range(len(fields)) if returning else changed) for branch in branches]
    return Merge(
        table,
        union_all(outputs),
        tuple(changed),
        returning and _returning(node, entry, fields, row, environment),
    )


def _check_clauses(whens: Sequence[exp.Expr]) -> None:
    for number, when in enumerate(whens):
        action = when.args["action"]
        if action in (("UPDATE", "DELETE") if when.this == "NOT MATCHED" else ("INSERT",)):
            raise ParseError(f"WHEN {when.this} cannot {action}", span=span_of(when))
        if when.this == "NOT MATCHED BY SOURCE" and when.args.get("whole"):
            raise BindError(f"WHEN {when.this} has no row of the source, so it needs SET", span=span_of(when))
        if any(other.this == when.this and not other.args.get("where") for other in whens[:number]):
            raise ParseError(f"only the last WHEN {when.this} can go without a condition", span=span_of(when))


def _copied(scope: Scope, plan: Plan, copies: Mapping[Column, Column]) -> Scope:
    star, qualified = (
        tuple(b._replace(column=pass_on(copies[b.column], [b.column])) for b in part)
        for part in (scope.star, scope.qualified)
    )
    return Scope(plan, star, qualified)


def _given(
    when: exp.Expr, entry: Entry, fields: Sequence[Field], source: Scope, clause: Clause
) -> dict[int, Expr]:
    """The values that a clause writes, by field."""
    nodes, action, whole = when.expressions, when.args["action"], when.args.get("whole")
    if action not in ("INSERT", "UPDATE") or not (nodes or whole):
        return {}
    listed = when.args.get("columns") or []
    if whole == "BY NAME":
        listed = [exp.to_identifier(binding.name) for binding in source.star]
    elif nodes and action == "UPDATE":
        listed, nodes = [each.this for each in nodes], [each.expression for each in nodes]
    targets = given_fields(listed, entry, fields)
    if len(targets) != (count := len(nodes or source.star)):
        raise BindError(
            f"{action} in MERGE needs {len(targets)} columns, but is given {count}", span=span_of(when)
        )
    if nodes:
        return dict(zip(targets, assigned_values(targets, nodes, entry, fields, clause), strict=True))
    return {
        k: clause.context.convert(b.column, fields[k].type) for k, b in zip(targets, source.star, strict=True)
    }


def _rows_of(
    when: exp.Expr,
    entry: Entry,
    fields: Sequence[Field],
    stored: Sequence[Column],
    given: Mapping[int, Expr],
    clause: Clause,
) -> Query:
    """As they are after the clause, or before it if it deletes them."""
    action, plan, environment = when.args["action"], clause.scope.plan, clause.environment
    if action in ("INSERT", "UPDATE"):
        values = [
            given.get(k) or (old if action == "UPDATE" else default_at(entry, fields, k, environment))
            for k, old in enumerate(stored)
        ]
        return completed(entry, fields, clause.subqueries.attach(plan, values), values, environment)
    if action == "ERROR":
        reasons = [bind_as(each, VARCHAR, clause) for each in when.expressions]
        start = Literal(f"MERGE met a row for WHEN {when.this} THEN ERROR{': ' * len(reasons)}", VARCHAR)
        plan = Filter(
            clause.subqueries.attach(plan, reasons), (failure(functions.call("concat", [start, *reasons])),)
        )
    elif action == "DO":
        plan = Filter(plan, (Literal(False, BOOLEAN),))
    return Query(plan, tuple(stored), tuple(field.name for field in fields))


def _labelled(action: str, row: Column, rows: Query, wanted: Container[int]) -> Query:
    """The stored values that nothing needs are not read."""
    values = [
        it if action == "INSERT" or k in wanted else Literal(None, it.type)
        for k, it in enumerate(rows.outputs)
    ]
    code = Literal(MERGE_ACTIONS.index(action) if action in MERGE_ACTIONS else -1, INTEGER)
    return project(rows.plan, [code, row, *values], ["action", "row", *rows.names])


def _returning(
    node: exp.Merge, entry: Entry, fields: Sequence[Field], row: Column, environment: Environment
) -> Query:
    scan, (code, _, *columns) = at_hand([Field("action", INTEGER), Field("row", row.type), *fields])
    arms = [
        part
        for at, name in enumerate(MERGE_ACTIONS)
        for part in (functions.call("=", [code, Literal(at, INTEGER)]), Literal(name, VARCHAR))
    ]
    action = new_column("merge_action", VARCHAR)
    plan = Compute(scan, ((action, functions.call("case", [*arms, Literal(None, VARCHAR)])),))
    scope = target_scope(node.this, entry, plan, fields, columns)
    scope = replace(scope, qualified=(*scope.qualified, Binding("", action.label, action, hidden=True)))
    return returned(node.args["returning"], scope, environment)
