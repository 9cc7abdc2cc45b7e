import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


@pytest.fixture(scope="session")
def wide_parquet():
    """Four row groups of 20,000 rows. `id` counts them, and the other three columns do not compress."""
    numbers = np.random.default_rng(0).random((3, 80_000))
    table = pa.table({"id": np.arange(80_000), **dict(zip("abc", numbers, strict=True))})
    pq.write_table(table, file := io.BytesIO(), row_group_size=20_000, use_dictionary=False)
    return file.getvalue()


@pytest.fixture
def no_pauses(monkeypatch):
    """Between one attempt and the next."""
    monkeypatch.setattr("time.sleep", lambda _: None)
