"""A Resample's samples, as a directory and the series to look up in it: stored ones, or its input's rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from oncedb.columns.arrow import from_arrow, numbers_of, to_arrow, to_text
from oncedb.columns.tables import Catalog, TableRef
from oncedb.columns.vectors import Array, Coded, Flat, Relation, Text, Vector, blank_entries
from oncedb.datatypes.types import VARCHAR
from oncedb.execution.lowering.context import Lowering
from oncedb.execution.runtime.run import CATALOG, RUN, Run
from oncedb.metrics.directory import Directory
from oncedb.metrics.head import Head
from oncedb.metrics.resampling.cache import cache_of
from oncedb.metrics.resampling.slots import Selection
from oncedb.metrics.runs import Rows
from oncedb.metrics.sample_table import SampleTable
from oncedb.physical.tasks import either
from oncedb.physical.values import Fact, Value, each_of
from oncedb.plan.expressions import Parameter, walk
from oncedb.plan.nodes import Panes, Resample, Scan, StoredSamples
from oncedb.plan.traversal import expressions, nodes

Selected = Value[tuple[Directory, Selection]]


def stored_samples(lowering: Lowering, node: Resample | Panes) -> Selected:
    """In a workload, the series that a selector matches are kept until their table changes."""
    stored, matching = node.stored, lowering.relation(node.input, node.sample).map(selection_of)
    assert stored
    directory = Fact(directory_of, CATALOG, ref=stored.table)
    tests = (part for each in nodes(node.input) for expr in expressions(each) for part in walk(expr))
    if any(isinstance(part, Parameter) for part in tests):  # each run has series of its own
        return Fact(each_of, directory, matching)
    state = Fact(
        state_of_tables, RUN, refs=[each.table for each in nodes(node.input) if isinstance(each, Scan)]
    )
    cached = Fact(cached_selection, RUN, state, stored=stored)
    selection = either(cached, cached, Fact(cache_selection, RUN, state, matching, stored=stored))
    return Fact(each_of, directory, selection)


def directory_of(catalog: Catalog, ref: TableRef) -> Directory:
    table = catalog.table(ref)
    assert isinstance(table, SampleTable)
    return table.directory


def state_of_tables(run: Run, refs: Sequence[TableRef]) -> Hashable | None:
    """None if nothing can be kept of them."""
    tables = [run.catalog.table(ref) for ref in refs] if cache_of(run) else []
    if not tables or not all(table.lineage for table in tables):
        return None
    return tuple([(table.lineage, table.rows) for table in tables])


def cached_selection(run: Run, state: Hashable | None, stored: StoredSamples) -> Selection | None:
    cache = cache_of(run)
    kept_state, kept = cache.selections.get(stored, (None, None)) if cache and state else (None, None)
    return kept if kept_state == state else None


def cache_selection(
    run: Run, state: Hashable | None, matching: Selection, stored: StoredSamples
) -> Selection:
    """The one that was kept stays if it has the same series, and so does what was worked out from it."""
    if not state or not (cache := cache_of(run)):
        return matching
    _, kept = cache.selections.get(stored, (None, None))
    if kept is None or not _are_same(kept, matching):
        cache.keep((kept := matching).names)
        cache.forget_stacks()
    cache.selections[stored] = state, kept
    return kept


def selection_of(series: Relation) -> Selection:
    names, ids = series.vectors
    assert isinstance(ids, Flat)
    return Selection(ids.data.astype(np.int64), _entries(names))


def _entries(names: Vector) -> Text:
    return replace(to_text(names), valid=None) if len(names) else blank_entries(VARCHAR)


def _are_same(a: Selection, b: Selection) -> bool:
    return np.array_equal(a.ids, b.ids) and bool(to_arrow(a.names).equals(to_arrow(b.names)))


def given_samples(lowering: Lowering, node: Resample) -> Selected:
    return lowering.relation(node.input, node.sample).map(samples_in)


def samples_in(rows: Relation) -> tuple[Directory, Selection]:
    series, time, value = rows.vectors
    assert isinstance(time, Flat) and isinstance(value, Flat)
    codes, names = _numbered(series)
    selection = Selection(np.arange(len(names) if rows.rows else 0), _entries(names))
    return Directory(Head(Rows(codes, time.data, value.data))), selection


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
