"""LIMIT and OFFSET, of rows that have been collected."""

from __future__ import annotations

from oncedb.columns.sizes import picked
from oncedb.columns.vectors import Relation


def rows_between(relation: Relation, first: int, end: int | None) -> Relation:
    kept = range(relation.rows)[first:end]
    return (
        relation
        if len(kept) == relation.rows
        else picked(relation, slice(kept.start, kept.start + len(kept)))
    )
