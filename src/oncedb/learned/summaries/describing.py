"""Summaries in words: the table function `oncedb_summaries()`, and the lines of EXPLAIN."""

from __future__ import annotations

from collections.abc import Iterable

from oncedb.columns.datum import from_datums
from oncedb.columns.tables import Table
from oncedb.columns.vector_table import VectorTable
from oncedb.datatypes.types import BIGINT, DOUBLE, VARCHAR, Datum
from oncedb.learned.summaries.answering import Answers, Summaries
from oncedb.learned.summaries.definitions import Definition
from oncedb.learned.summaries.shelf import Shelf, Summary
from oncedb.learned.summaries.upkeep import Tables
from oncedb.plan.display import show_aggregate, show_expr
from oncedb.plan.expressions import Expr

_COLUMNS = {
    **dict.fromkeys(("name", "origin", "tables", "conditions", "keys", "aggregates"), VARCHAR),
    **dict.fromkeys(("rows", "size_bytes", "uses", "extensions"), BIGINT),
    "seconds_saved": DOUBLE,
}
_NAME_LENGTH = 8


def list_summaries(shelf: Shelf, *, of_files: bool) -> Table:
    shelf.catch_up()
    shown = (each for each in shelf.summaries.values() if of_files or each.is_stored)
    rows = sorted(map(_row, shown), key=lambda row: (str(row[1:6]), row[0]))
    vectors = [from_datums([row[n] for row in rows], type) for n, type in enumerate(_COLUMNS.values())]
    return VectorTable(list(_COLUMNS), vectors)


def _row(summary: Summary) -> tuple[Datum, ...]:
    origin = f"view {', '.join(sorted(summary.views))}" if summary.views else "learned"
    tables, rows = ", ".join(leaf.table.name for leaf in summary.definition.leaves), summary.state.rows
    figures = rows.rows, rows.size, summary.uses, summary.extensions, round(summary.saved, 6)
    return summary.name[:_NAME_LENGTH], origin, tables, *_parts(summary), *figures


def _parts(summary: Summary) -> tuple[str | None, str | None, str | None]:
    """Its conditions, keys and aggregates."""
    if not isinstance(definition := summary.definition, Definition):
        return None, None, None
    calls = ", ".join(map(show_aggregate, definition.calls or ()))
    keys = _listed(definition.keys, ", ") if calls else None
    return _listed(definition.filters, " and "), keys, calls or None


def _listed(exprs: Iterable[Expr], between: str) -> str | None:
    return between.join(map(show_expr, exprs)) or None


def explained(summaries: Summaries, answers: Answers, tables: Tables) -> list[str]:
    lines: dict[str, None] = {}
    for question, values, found in zip(answers.questions, answers.values, answers.found, strict=True):
        if question.view:
            how = "computed again after a change" if question.query else "brought up to date from the changes"
            kept = _rows(found.rows.rows) if found else "not at hand"
            lines[f"materialized view {question.view}: {kept}; {how}"] = None
        elif found:
            lines[f"reads {_described(found.summary)}"] = None
        elif near := summaries.nearest(question, values, tables):
            lines[f"does not read {_described(near[0])}\n  because {near[1]}"] = None
    return list(lines)


def _described(summary: Summary) -> str:
    (conditions, keys, _), views = _parts(summary), ", ".join(sorted(summary.views))
    name = f"materialized view {views}" if views else f"summary {summary.name[:_NAME_LENGTH]}"
    grouping, where = f" by {keys}" if keys else "", f", where {conditions}" if conditions else ""
    return f"{name}: {_rows(summary.state.rows.rows)}{grouping}{where}"


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
