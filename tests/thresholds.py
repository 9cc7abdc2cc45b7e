"""Moves the engine's thresholds, so that small tables take the paths that large ones do."""

COMPRESSING = {
    "storage.encoding._FLAGS_AS_BITS": 8,
    "storage.link_forms._LEAST_ROWS": 16,
    "storage.link_forms._LEAST_RUN": 0,
    "execution.compression._GENERATIONS": 3,
    "storage.compressing._LEAST_BYTES": 0,
    "storage.compressing._LEAST_LENGTH": 0,
    "storage.compressing._WORTHWHILE": 3,
    "storage.compressing._SAMPLE_BYTES": 256,  # which leaves much to be escaped
}
EAGER = {
    **COMPRESSING,
    "execution.morsels._LEAST_MORSEL_WORK": 1,
    "execution.pipeline._OPTIMIZED_AT_ONCE_FROM": 0,
    "execution.entries._LEAST_ROWS": 0,
    "execution.entries._ROWS_PER_ENTRY": 0.001,
    "execution.entries._ROWS_PER_STRING": 0.001,
    "execution.writers._MANY_ROWS": 0,
    "execution.writers._COPIED_BY_ONE_THREAD": 0,
    "execution.carrying._LEAST_SIBLINGS": 0,
    "execution.entries._COSTLY": 1,
    "execution.linking._COMPILED_SURVEY_ROWS": 0,
    "execution.selection._GATHER_FROM": 0,
    "execution.table_scan._ADJACENT_COST": 0.01,
    "execution.table_scan._SCATTERED_COST": 0.01,
    "execution.joins.planning._LEFT_FIRST_KEYS": 2,
    "execution.joins.planning._LEFT_FIRST_ROWS": 2,
    "execution.joins.planning._ADJACENT_VISIT": 0,
    "execution.joins.planning._SCATTERED_VISIT": 0,
    "execution.joins.tables._CACHED_SLOTS": 0,
    "execution.sorting._FEW_ROWS": 0,
    "execution.memory._LEAST_PIECE": 32_000,
    "execution.memory._CHARGED_BYTES": 256,
    "execution.partitions.exchange._BATCH_ROWS": 1500,
}
SPARSE = {
    **COMPRESSING,
    "storage.encoding.MAX_ENTRIES": 2,
    "session.keys.FEW_KEYS": 2,
    "session.keys._BISECTED_KEYS": 0,
    "execution.morsels._LEAST_MORSEL_WORK": 100,
    "execution.pipeline._OPTIMIZED_FROM": 1000,
    "execution.bitmaps._ALWAYS_WORTHWHILE": 0,
    "execution.bitmaps._BITS_PER_KEY": 0,
    "execution.aggregation.grouping._SMALL_ARRAY": 0,
    "execution.aggregation.grouping._SLOTS_PER_ROW": 0,
    "execution.aggregation.grouping._CACHED_BYTES": 0,
    "execution.joins.linked._PARENTS_PER_CHILD": 0,
    "execution.joins.verdicts._HASHING_PAYS": 1,
    "execution.partitions.exchange._BATCH_ROWS": 1500,
}
CHOICES = {"usual": {}, "eager": EAGER, "sparse": SPARSE}


def move(monkeypatch, choice):
    for name, value in CHOICES[choice].items():
        monkeypatch.setattr(f"oncedb.{name}", value)
