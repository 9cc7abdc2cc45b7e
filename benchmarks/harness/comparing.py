"""Whether a side's answers to SQL are the peer's."""

import sqlglot

from benchmarks.answers import arrow_rows, difference, loose_difference, order_columns
from benchmarks.harness.workers import Failure


def sql_difference(ours, theirs):
    """What differs between two replies that hold lists of answers, or None."""
    for answer, expected in zip(ours.answer, theirs.answer, strict=True):
        problem = _difference(answer, expected, loosely=ours.side.engine not in ("oncedb", "duckdb"))
        if problem and not _is_another_choice(answer, expected, theirs.worker):
            return f"{problem} in {' '.join(answer.sql.split())}"
    return None


def shape_difference(ours, theirs):
    """For a query that has no one right answer."""
    return plain_difference(*([answer.rows for answer in reply.answer] for reply in (ours, theirs)))


def rows_difference(ours, theirs):
    """For replies that hold rows as tuples. There must be some."""
    return difference(ours.answer, theirs.answer) or (None if ours.answer else "there are no rows")


def plain_difference(actual, expected):
    return None if actual == expected else f"got {actual}, expected {expected}"


def _difference(answer, expected, loosely):
    if answer.rows != expected.rows:
        return f"{answer.rows} rows, expected {expected.rows}"
    if answer.table is None:
        if loosely or not (answer.digest and expected.digest):
            return None
        return difference(answer.digest, expected.digest) and f"the {answer.rows:,} rows have another digest"
    if answer.table.equals(expected.table):
        return None
    order = order_columns(answer.sql, expected.table.column_names)
    compare = loose_difference if loosely else difference
    return compare(arrow_rows(answer.table), arrow_rows(expected.table), order)


def _is_another_choice(answer, expected, worker):
    """Whether a LIMIT kept other rows among those that tie.

    The keys of ORDER BY must then be the same, and the peer must find each row without the LIMIT.
    """
    if answer.table is None or answer.rows != expected.rows or worker.side.engine != "duckdb":
        return False
    query = sqlglot.parse_one(answer.sql, dialect="duckdb")
    order = list(order_columns(answer.sql, expected.table.column_names))
    keys = query.args["order"].expressions if query.args.get("order") else []
    if not query.args.get("limit") or len(order) < len(keys):
        return False
    ours, theirs = (arrow_rows(each.table.select(order)) for each in (answer, expected))
    if difference(ours, theirs, range(len(order))):
        return False
    for clause in ("order", "limit", "offset"):
        query.set(clause, None)
    try:
        unmatched = arrow_rows(worker.call(_rows_like, query.sql(dialect="duckdb"), answer.table))
    except Failure:
        return False
    for row in arrow_rows(answer.table):
        if (match := next((each for each in unmatched if not difference([row], [each])), None)) is None:
            return False
        unmatched.remove(match)
    return True


def _rows_like(engine, sql, table):
    """The query's rows that equal one of the table's in all but floats."""
    names = [f"c{at}" for at in range(table.num_columns)]
    exact = (name for name, kind in zip(names, table.schema.types, strict=True) if kind != "double")
    same = " AND ".join(f"whole.{name} IS NOT DISTINCT FROM chosen.{name}" for name in exact) or "true"
    engine.db.register("chosen", table.rename_columns(names))
    return engine.arrow(f"SELECT * FROM ({sql}) whole({', '.join(names)}) SEMI JOIN chosen ON {same}")
