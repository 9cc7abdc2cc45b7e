"""Tables, encodings and transactions, on disk and in memory."""

import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from oncedb.columns.arrow import from_arrow, sql_type, to_arrow
from oncedb.columns.datum import from_datums, to_datums
from oncedb.columns.tables import ZONE_ROWS, Field, Index
from oncedb.columns.vectors import Coded, Flat, Relation, Text, padded
from oncedb.datatypes import types
from oncedb.errors import CatalogError, ConstraintError, ConversionError, FileError
from oncedb.storage import Database, ForeignKey, IndexDefinition, TableSchema, columns, dictionaries, encoding

NUMBERS = TableSchema((Field("x", types.BIGINT),))
WORDS = TableSchema((Field("x", types.VARCHAR),))


@pytest.fixture(params=["disk", "memory"])
def db(request, tmp_path):
    return Database(tmp_path / "db" if request.param == "disk" else None)


def add(db, values, schema=NUMBERS, name="t"):
    with db.begin() as transaction:
        if not transaction.snapshot().find(name):
            transaction.create_table(name, schema)
        transaction.append(name, [pa.record_batch({"x": values})])
    return db.snapshot().table(name)


def random_columns(rng, rows):
    bits, nulls, words = rng.choice([3, 12, 30, 62]), rng.choice([0, 0, 0.3, 1]), rng.choice([1, 200, 10**6])

    def column(make, type):
        return pa.array([None if rng.random() < nulls else make() for _ in range(rows)], type)

    def integer():
        return rng.randrange(-(2**bits), 2**bits)

    def word():
        return "é" * rng.randrange(2) + str(rng.randrange(words) or "")

    return {
        "int": column(integer, pa.int64()),
        "unsigned": column(lambda: abs(integer()) * 3, pa.uint64()),
        "wide": column(lambda: Decimal(integer() * integer()), pa.decimal128(38, 0)),
        "float": column(rng.random, pa.float32()),
        "flag": column(lambda: rng.random() < 0.5, pa.bool_()),
        "span": column(lambda: (1, -2, integer() // 1000 * 1000), pa.month_day_nano_interval()),
        "word": column(word, pa.string()),
        "blob": column(lambda: word().encode(), pa.binary()),
        "nothing": pa.nulls(rows),
    }


@pytest.mark.parametrize("seed", range(6))
def test_random_appends_and_rollbacks_keep_every_value(db, seed):
    rng = random.Random(seed)
    batches = [pa.record_batch(random_columns(rng, 0))]
    with db.begin() as transaction:
        fields = tuple(Field(field.name, sql_type(field.type)) for field in batches[0].schema)
        transaction.create_table("t", TableSchema(fields))
    states = [(db.snapshot(), pa.Table.from_batches(batches))]
    for _ in range(8):
        new = [
            pa.record_batch(random_columns(rng, rng.choice([0, 1, 40, 3000])))
            for _ in range(rng.randint(1, 2))
        ]
        given = [batch.set_column(6, "word", batch["word"].dictionary_encode()) for batch in new]
        if rng.random() < 0.5:
            given = [
                Relation(tuple(map(from_arrow, b.columns, (f.type for f in fields))), len(b)) for b in new
            ]
        with db.begin() as transaction:
            assert transaction.append("t", given) == sum(map(len, new))
            if rng.random() < 0.3:
                transaction.rollback()
            else:
                batches += new
        states.append((db.snapshot(), pa.Table.from_batches(batches)))
        db.snapshot().table("t").vector(rng.randrange(len(fields)))
    if db.path:
        states.append((Database(db.path).snapshot(), states[-1][1]))

    for snapshot, expected in states:
        table = snapshot.table("t")
        for field, column in enumerate(expected.columns):
            assert to_arrow(table.vector(field)).equals(column.combine_chunks())
            assert table.statistics(field).nullable == (column.null_count > 0)
            if fields[field].type.is_ordinal:
                present = [value for value in to_datums(table.vector(field)) if value is not None]
                assert table.statistics(field).bounds == ((min(present), max(present)) if present else None)


def test_integers_take_the_narrowest_width_and_track_their_order(db):
    steps = [([-128, 127], 1, True), ([127, 128], 2, True), ([2**31], 8, True), ([5], 8, False)]
    for values, width, ascending in steps:
        vector = add(db, values).vector(0)
        assert (vector.data.itemsize, vector.ascending, vector.valid) == (width, ascending, None)


def test_text_is_coded_only_while_it_has_few_values(db, monkeypatch):
    assert isinstance(add(db, ["a", "b"], WORDS).vector(0), Coded)
    assert isinstance(add(db, [str(i) for i in range(300)]).vector(0), Text)
    assert add(db, ["a"] * 3000).vector(0).codes.dtype == np.int16
    many = [str(i // 2) for i in range(3 * dictionaries.SMALL_ENTRIES)]
    assert add(db, many).vector(0).offsets.dtype == np.int32
    monkeypatch.setattr(encoding, "MAX_NARROW_OFFSET", 1000)
    vector = add(db, [None, "z"]).vector(0)
    assert vector.offsets.dtype == np.int64
    assert to_datums(vector) == ["a", "b", *map(str, range(300)), *["a"] * 3000, *many, None, "z"]


def test_zones_bound_each_block_without_its_nulls(db):
    add(db, [None] * ZONE_ROWS + [7, None, 9]).zones(0)
    zones = add(db, [8] * ZONE_ROWS + [-1]).zones(0)
    assert zones.minimum[0] > zones.maximum[0]
    assert (zones.minimum[1:].tolist(), zones.maximum[1:].tolist()) == ([7, -1], [9, 8])


@pytest.mark.parametrize("size", [100, 10**4, 10**9, 10**18])
def test_zones_of_a_long_column_with_nulls(db, size):
    random = np.random.default_rng(1)
    values, nulls = random.integers(-size, size, 300_000), random.random(300_000) < 0.999
    blocks = [values[at : at + ZONE_ROWS][~nulls[at : at + ZONE_ROWS]] for at in range(0, 300_000, ZONE_ROWS)]
    zones = add(db, pa.array(values, mask=nulls)).zones(0)
    assert zones.minimum.tolist() == [block.min() for block in blocks]
    assert zones.maximum.tolist() == [block.max() for block in blocks]


def test_a_long_column_is_verified_once_and_then_only_its_new_rows(db, monkeypatch):
    rows = 1_300_000
    assert add(db, np.arange(rows)).zones(0).minimum.tolist() == list(range(0, rows, ZONE_ROWS))
    seen, zones = [], columns._zones
    monkeypatch.setattr(
        columns, "_zones", lambda values, valid: seen.append(len(values)) or zones(values, valid)
    )
    assert add(db, [rows]).zones(0).maximum[-2:].tolist() == [rows // ZONE_ROWS * ZONE_ROWS - 1, rows]
    assert 0 < sum(seen) <= ZONE_ROWS


@pytest.mark.parametrize("distinct", [50, 40_000, 200_000])
def test_distinct_values_are_estimated(distinct):
    values = np.random.default_rng(1).permutation(200_000) % distinct * 1000
    for table in add(Database(), values), add(Database(), pa.array(values).cast(pa.string()), WORDS):
        assert table.statistics(0).distinct == pytest.approx(distinct, rel=0.25)


def test_what_is_unchanged_keeps_its_objects_and_versions_never_repeat(db):
    first, other = add(db, [1]), add(db, [1], name="other")
    vector = first.vector(0)
    assert db.snapshot() is db.snapshot() and db.snapshot().table("T") is first
    with db.begin() as transaction:
        transaction.add_foreign_key("t", ForeignKey((0,), "OTHER", (0,), enforced=False))
    keyed = db.snapshot().table("t")
    assert keyed.vector(0) is vector and keyed.column_versions == first.column_versions
    assert db.snapshot().table("other") is other and keyed.schema.foreign_keys[0].parent == "other"
    with db.begin() as transaction:
        transaction.drop_table("t")
    again = add(db, [1])
    assert len({first.version, keyed.version, again.version}) == 3
    assert again.column_versions != first.column_versions


def test_a_transaction_is_private_and_survives_a_failed_append(db):
    add(db, [1], TableSchema(NUMBERS.fields, primary_key=(0,)))
    with db.begin() as transaction:
        good = pa.record_batch({"x": np.arange(100_000) % 100})
        with pytest.raises(ConstraintError, match=r"t\.x"):
            transaction.append("t", [good, pa.record_batch({"x": [None, 1]})])
        with pytest.raises(ConversionError, match=r"t\.x"):
            transaction.append("t", [pa.record_batch({"x": ["one"]})])
        transaction.append("t", [pa.record_batch({"x": [2]})])
        assert to_datums(transaction.snapshot().table("t").vector(0)) == [1, 2]
        assert db.snapshot().table("t").rows == 1
        with pytest.raises(FileError, match="locked"):
            db.begin(timeout=0.01)
    assert to_datums(db.snapshot().table("t").vector(0)) == [1, 2]


def test_a_parent_outlives_its_enforced_keys(db):
    with db.begin() as transaction:
        transaction.create_table("p", NUMBERS)
        for name, enforced in ("strict", True), ("loose", False):
            key = ForeignKey((0,), "p", (0,), enforced)
            transaction.create_table(name, TableSchema(NUMBERS.fields, foreign_keys=(key,)))
        with pytest.raises(CatalogError, match="strict"):
            transaction.drop_table("p")
        transaction.drop_table("strict")
        transaction.drop_table("p")
    assert db.snapshot().table("loose").schema.foreign_keys == ()


def test_an_index_leaves_appended_rows_unlisted_until_it_is_replaced(db):
    def index(offsets, rows):
        keys = from_datums([5, 6], types.BIGINT)
        return Index(keys, padded(np.array(offsets), np.int32), padded(np.array(rows), np.int32))

    add(db, [6, 5])
    definition = IndexDefinition("i", 0)
    with db.begin() as transaction:
        transaction.add_index("t", definition, index([0, 1, 2], [1, 0]))
    stored = (Database(db.path) if db.path else db).snapshot().table("t").index(0)
    assert isinstance(stored.keys, Flat) and to_datums(stored.keys) == [5, 6]
    assert (stored.offsets.tolist(), stored.rows.tolist(), stored.rows.dtype) == ([0, 1, 2], [1, 0], np.int32)

    table = add(db, [5])
    assert table.index(0).unlisted == range(2, 3) and not table.stale_indexes
    with db.begin() as transaction:
        transaction.replace_index("t", 0, index([0, 2, 3], [1, 3, 0]))
        assert transaction.snapshot().table("t").index(0) is None  # row 3 does not exist
        transaction.replace_index("t", 0, index([0, 2, 3], [1, 2, 0]))
        assert transaction.snapshot().table("t").index(0).rows.tolist() == [1, 2, 0]
        transaction.drop_index("I")
    assert db.snapshot().table("t").index(0) is None and not db.snapshot().table("t").schema.indexes


def test_a_lineage_lasts_through_committed_appends_and_nothing_else(db):
    first = add(db, [1, 2, 3]).lineage
    assert add(db, [4]).lineage == first
    assert (Database(db.path) if db.path else db).snapshot().table("t").lineage == first
    seen = {first}

    def changes(snapshot):
        assert snapshot.table("t").lineage not in seen
        seen.add(snapshot.table("t").lineage)

    for value in (5, 6):
        transaction = db.begin()
        transaction.append("t", [pa.record_batch([[value]], ["x"])])
        changes(transaction.snapshot())
        transaction.rollback()
    assert db.snapshot().table("t").lineage == first
    for change in (
        lambda it: it.update("t", np.array([1]), {0: from_datums([9], types.BIGINT)}),
        lambda it: it.delete("t", np.array([0])),
        lambda it: it.rewrite("t", np.arange(1, 4)),
    ):
        with db.begin() as transaction:
            change(transaction)
        changes(db.snapshot())
    assert to_datums(db.snapshot().table("t").vector(0)) == [9, 3, 4]
