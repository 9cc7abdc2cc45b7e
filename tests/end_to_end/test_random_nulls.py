"""Random subqueries, joins and windows give DuckDB's rows where NULLs decide, alone and in a batch.

ONCEDB_SEEDS=17:18 runs only seed 17.
"""

import os
from contextlib import closing

import pytest

from random_campaign import first_difference, null_trials


def seeds():
    if chosen := os.environ.get("ONCEDB_SEEDS"):
        return range(*map(int, chosen.split(":")))
    return [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))]


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds())
def test_random_queries_over_nulls_agree_with_duckdb(seed, tmp_path):
    with closing(null_trials(seed, tmp_path)) as each:
        for number, (both, sql, _) in enumerate(each, seed):
            assert first_difference(both, sql, spilling=number % 5 == 0) is None, sql
