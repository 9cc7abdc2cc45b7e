"""Streams over finished relations, and the actions that make one relation from others."""

from __future__ import annotations

from collections.abc import Sequence

from oncedb.columns.vectors import Relation
from oncedb.execution.arrays.dictionaries import with_common_entries
from oncedb.execution.arrays.digits import VectorKey
from oncedb.execution.arrays.numbers import checked_rows
from oncedb.execution.arrays.pieces import concatenated
from oncedb.execution.arrays.sorting import sorted_rows
from oncedb.execution.kernels.pipeline import Stream
from oncedb.execution.kernels.row_scan import RowScan
from oncedb.execution.kernels.scope import Scope
from oncedb.execution.runtime.run import Run
from oncedb.execution.structures.entry_tables import tabulate
from oncedb.physical.tasks import Action
from oncedb.physical.values import Value
from oncedb.plan.expressions import Column


def over(
    relation: Value[Relation], columns: Sequence[Column], label: str = "rows", present: Column | None = None
) -> Stream:
    """The rows of a relation, whose vectors are `columns`. See `RowScan` for `present`."""
    scope = Scope(tabulate)
    source = RowScan(scope, relation.attr("rows"), label, present)
    scope.gather(relation, columns, source.row)
    return Stream(source, scope)


def vectors_at(relation: Relation, positions: Sequence[int]) -> Relation:
    return Relation(tuple([relation.vectors[at] for at in positions]), relation.rows)


def sort(
    unsorted: Value[Relation], keys: Sequence[VectorKey], columns: int, limit: int | None = None
) -> Action[Relation]:
    """Its first `columns` vectors, in order. Nothing else may read `unsorted`."""
    return Action("sort", sorted_rows, unsorted, keys=keys, columns=columns, limit=limit).freeing(unsorted)


def end_to_end(parts: Value[Sequence[Relation]]) -> Action[Relation]:
    return Action("concatenate", _end_to_end, parts)


def _end_to_end(run: Run, parts: Sequence[Relation]) -> Relation:
    parts = [relation for relation in parts if relation.rows] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    checked_rows(sum(relation.rows for relation in parts))
    return concatenated(run, with_common_entries(run, parts))
