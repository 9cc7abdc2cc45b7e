"""A Resample's samples, as a directory and the series to look up in it: stored ones, or its input's rows."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from oncedb.execution.resampling.directory import Columns, Directory
from oncedb.execution.resampling.slots import Selection
from oncedb.execution.run import Late, Run
from oncedb.plan.arrow import from_arrow, numbers_of, to_arrow, to_text
from oncedb.plan.nodes import Panes, Resample, Scan
from oncedb.plan.tables import ResidentTable
from oncedb.plan.traversal import nodes
from oncedb.plan.types import VARCHAR
from oncedb.plan.vectors import Array, Coded, Flat, Relation, Text, Vector, blank_entries

if TYPE_CHECKING:
    from oncedb.execution.lowering import Lowering


Samples = Late[tuple[Directory, Selection]]


def stored_samples(lowering: Lowering, node: Resample | Panes) -> Samples:
    """In a workload, the series that a selector matches are kept until their table changes."""
    stored, matching = node.stored, lowering.relation(node.input, node.sample).map(_selection)
    assert stored
    scanned = [each.table for each in nodes(node.input) if isinstance(each, Scan)]

    def selection(run: Run) -> Selection:
        tables = [run.catalog.table(ref) for ref in scanned]
        if run.kept is None or not tables or not all(table.lineage for table in tables):
            return matching(run)
        state: Hashable = tuple([(table.lineage, table.rows) for table in tables])
        kept_state, kept = run.kept.selections.get(stored, (None, None))
        if kept is None or kept_state != state:
            if kept is None or not _are_same(kept, matching(run)):
                run.kept.per_entry[(kept := matching(run)).names] = {}
                run.kept.stacks.clear()
            run.kept.selections[stored] = state, kept
        return kept

    def samples(run: Run) -> tuple[Directory, Selection]:
        table = run.catalog.table(stored.table)
        assert isinstance(table, ResidentTable)
        return Directory.of(table), selection(run)

    return Late(samples)


def _selection(series: Relation) -> Selection:
    names, ids = series.vectors
    assert isinstance(ids, Flat)
    return Selection(ids.data.astype(np.int64), _entries(names))


def _entries(names: Vector) -> Text:
    return replace(to_text(names), valid=None) if len(names) else blank_entries(VARCHAR)


def _are_same(a: Selection, b: Selection) -> bool:
    return np.array_equal(a.ids, b.ids) and bool(to_arrow(a.names).equals(to_arrow(b.names)))


def given_samples(lowering: Lowering, node: Resample) -> Samples:
    def samples(rows: Relation) -> tuple[Directory, Selection]:
        series, time, value = rows.vectors
        assert isinstance(time, Flat) and isinstance(value, Flat)
        codes, names = _numbered(series)
        selection = Selection(np.arange(len(names) if rows.rows else 0), _entries(names))
        return Directory(Columns(codes, time.data, value.data)), selection

    return lowering.relation(node.input, node.sample).map(samples)


def _numbered(series: Vector) -> tuple[Array, Vector]:
    """A number for each row that is the same for equal strings, and the string for each number."""
    if isinstance(series, Coded) and series.distinct:
        return series.codes, series.entries
    few = isinstance(series, Coded) and len(series.entries) < len(series)
    encoded = to_arrow(series.entries if isinstance(series, Coded) and few else series)
    encoded = encoded.fill_null("").dictionary_encode()
    codes = numbers_of(encoded.indices)
    names = from_arrow(encoded.dictionary, VARCHAR)
    return codes[series.codes] if isinstance(series, Coded) and few else codes, names
