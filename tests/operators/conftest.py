import random
from datetime import date, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest


def sample_table(rows, seed=7, groups=4):
    """Columns of each form, with repeats and NULLs. `id` is unique and in no order."""
    rng = random.Random(seed)

    def column(make, type=None):
        return pa.array([None if rng.random() < 0.15 else make() for _ in range(rows)], type)

    return pa.table(
        {
            "id": pa.array(rng.sample(range(rows), rows), pa.int64()),
            "g": column(lambda: rng.randrange(groups), pa.int32()),
            "k": column(lambda: rng.randrange(-5, rows // 8 + 2), pa.int32()),
            "i": column(lambda: rng.randrange(-6, 12), pa.int32()),
            "big": column(lambda: rng.randrange(-(2**63), 2**63), pa.int64()),
            "f": column(lambda: rng.randrange(-40, 40) / 4, pa.float64()),
            "m": column(lambda: Decimal(rng.randrange(-9999, 9999)) / 100, pa.decimal128(12, 2)),
            "s": column(lambda: rng.choice(["", "a", "b", "Zoë", "a longer string " * 3]), pa.string()),
            "d": column(lambda: date(2024, 1, 1) + timedelta(rng.randrange(70)), pa.date32()),
            "n": pa.array([rng.randrange(5) for _ in range(rows)], pa.int32()),
        }
    )


@pytest.fixture
def load(both):
    """`load(rows)` stores a sample table `t` in both engines, and returns the pair."""

    def store(rows, **options):
        both.register("source", sample_table(rows, **options))
        both.execute("CREATE TABLE t AS SELECT * FROM source")
        return both

    return store
