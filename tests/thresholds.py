"""Moves the engine's thresholds, so that small tables take the paths that large ones do."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

COMPRESSING = {
    "storage.encoding._FLAGS_AS_BITS": 8,
    "storage.rewriting._LEAST_PATCHED": 0,
    "storage.rewriting._PATCHED_SHARE": 1,
    "storage.records._WASTED_SHARE": 8,
    "storage.records._WASTED_BYTES": 0,
    "storage.compaction._STEP_BYTES": 1500,
    "session.rows.reclaiming._TURN": 0,
    "storage.links.forms._LEAST_ROWS": 16,
    "storage.links.forms._LEAST_RUN": 0,
    "storage.links.forms._REBUILT_ROWS": range(1000, 1 << 23),
    "execution.compression._GENERATIONS": 3,
    "storage.compressing._LEAST_BYTES": 0,
    "storage.compressing._LEAST_LENGTH": 0,
    "storage.compressing._WORTHWHILE": 3,
    "storage.compressing._SAMPLE_BYTES": 256,  # which leaves much to be escaped
}
EAGER = {
    **COMPRESSING,
    "execution.runtime.morsels._LEAST_MORSEL_WORK": 1,
    "execution.drafts._OPTIMIZED_AT_ONCE_FROM": 0,
    "execution.structures.entry_tables._LEAST_ROWS": 0,
    "execution.structures.entry_tables._ROWS_PER_ENTRY": 0.001,
    "execution.structures.entry_tables._ROWS_PER_STRING": 0.001,
    "execution.kernels.writers._MANY_ROWS": 0,
    "execution.kernels.constructors._LEAST_ROWS": 0,
    "execution.kernels.prefetching._LEAST_ROWS": 0,
    "execution.operators.aggregate.grouping._FAR_BYTES": 0,
    "execution.kernels.prefetching._CACHED_ROWS": 0,
    "execution.kernels.writers._COPIED_BY_ONE_THREAD": 0,
    "execution.kernels.link_buffers._LEAST_SIBLINGS": 0,
    "execution.structures.entry_tables._COSTLY": 1,
    "execution.linking._COMPILED_SURVEY_ROWS": 0,
    "execution.kernels.selection._GATHER_FROM": 0,
    "execution.operators.scan.access_paths.ADJACENT_COST": 0.01,
    "execution.operators.scan.table.ADJACENT_COST": 0.01,
    "execution.operators.scan.access_paths.SCATTERED_COST": 0.01,
    "execution.lowering.aggregates.SCATTERED_COST": 0.01,
    "optimizer.rules.aggregates.count_early._LEAST_ROWS": 0,
    "optimizer.rules.aggregates.count_early._LEAST_REPEATS": 1.5,
    "optimizer.rules.aggregates.count_early._LEAST_GROWTH": 1,
    "optimizer.rules.keep_leaders._LEAST_ROWS": 0,
    "optimizer.rules.keep_leaders._LEAST_ROWS_PER_PARTITION": 1,
    "execution.lowering.joins._CACHED_ROWS": 0,
    "execution.structures.collect._MANY_ROWS": 0,
    "execution.structures.collect._SHREDDED_ROWS": 0,
    "execution.lowering.joins._LEFT_FIRST_KEYS": 2,
    "execution.lowering.joins._LEFT_FIRST_ROWS": 2,
    "execution.lowering.joins._ADJACENT_VISIT": 0,
    "execution.lowering.joins._SCATTERED_VISIT": 0,
    "execution.structures.key_tables._CACHED_SLOTS": 0,
    "execution.operators.aggregate.merging._STRETCH_RECORDS": 2,
    "execution.operators.join.ranges._PAIRS_PER_SEARCH": 0,
    "execution.arrays.digits.FEW_ROWS": 0,
    "execution.arrays.ordering.FEW_ROWS": 0,
    "execution.arrays.ordering._MANY_ROWS": 40,
    "execution.arrays.ordering.SPAN_ROWS": 20,
    "execution.arrays.sorting.SPAN_ROWS": 20,
    "execution.arrays.pieces.SPAN_ROWS": 300,
    "execution.backward_indexes._LEAST_CHUNK": 50,
    "execution.operators.aggregate.hashing._CACHED_BYTES": 64,
    "execution.runtime.memory._LEAST_PIECE": 32_000,
    "execution.runtime.memory._CHARGED_BYTES": 256,
    "execution.operators.exchange._BATCH_ROWS": 1500,
}
SPARSE = {
    **COMPRESSING,
    "storage.dictionaries.SMALL_ENTRIES": 2,
    "columns.vectors._HASHED_STRINGS": 2,
    "columns.vectors._FEW_CANDIDATES": 1,
    "engine.keys.FEW_KEYS": 2,
    "engine.keys._BISECTED_KEYS": 0,
    "execution.runtime.morsels._LEAST_MORSEL_WORK": 100,
    "execution.scheduler._OPTIMIZED_FROM": 1000,
    "execution.structures.bitmaps._ALWAYS_WORTHWHILE": 0,
    "execution.structures.bitmaps._BITS_PER_KEY": 0,
    "execution.operators.aggregate.grouping._SMALL_ARRAY": 0,
    "execution.operators.aggregate.grouping._SLOTS_PER_ROW": 0,
    "execution.operators.aggregate.grouping._CACHED_BYTES": 0,
    "execution.lowering.link_joins._PARENTS_PER_CHILD": 0,
    "execution.operators.join.filters._HASHING_PAYS": 1,
    "execution.operators.exchange._BATCH_ROWS": 1500,
}
CHOICES = {"usual": {}, "eager": EAGER, "sparse": SPARSE}
# A summary is built the second time that a question is asked, however small its tables are.
SUMMARIZING = {
    "learned.work.LEAST_ROWS": 0,
    "learned.summaries.answering._QUICK": 0,
    "learned.summaries.answering._NOTED": 0,
    "learned.summaries.choosing._FIXED_COST": 0,
    "learned.summaries.choosing._VALUE_COST": 0,
    "learned.summaries.choosing._GROUP_COST": 0,
    "learned.summaries.choosing.ROWS_PER_GROUP": 1e-9,
    "learned.summaries.keeping._ROW_SECONDS": 1e-15,
    "learned.summaries.keeping._THINKING": 0,
    "learned.summaries.keeping._SAVING": 0,
    "learned.summaries.upkeep._UNFOLDED_ROWS": 20,
}


@contextmanager
def sealing(rows=1, **more):
    """So many samples make blocks."""
    moved = {"changing.LEAST_SEALED": rows, "changing.LEAST_RUN": 0, **more}
    with ExitStack() as stack:
        for name, value in moved.items():
            stack.enter_context(patch(f"oncedb.metrics.{name}", value))
        yield


def move(monkeypatch, choice):
    for name, value in {**CHOICES, "summarizing": SUMMARIZING}[choice].items():
        monkeypatch.setattr(f"oncedb.{name}", value)
