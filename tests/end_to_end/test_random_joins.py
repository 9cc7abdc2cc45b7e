"""Random tables and queries give DuckDB's rows, whichever way the joins are done.

ONCEDB_SEEDS=200 runs seeds 0 to 199, and ONCEDB_SEEDS=17:18 runs only seed 17.
"""

import os
from contextlib import closing

import pytest

from oracle import uses_link
from random_campaign import campaign, first_difference, trials


def seeds():
    if chosen := os.environ.get("ONCEDB_SEEDS"):
        return range(*map(int, chosen.split(":")))
    return [pytest.param(seed, marks=pytest.mark.slow) for seed in range(10)]


@pytest.mark.parametrize("seed", seeds())
def test_random_queries_agree_with_duckdb(seed, tmp_path):
    with closing(trials(seed, tmp_path)) as each:
        for number, (both, sql, has_link) in enumerate(each, seed):
            assert first_difference(both, sql, spilling=number % 5 == 0) is None, sql
            assert not uses_link(both.db, sql)
            both.db.sql("SET links = true")
            assert uses_link(both.db, sql) or not has_link, "a join to a unique key should use its link"


def unlucky(seeds, pipe):
    for seed in seeds:
        pipe.send((seed, "queries", f"query {seed}"))
        if seed == 1:
            os._exit(11)
        if seed == 2:
            pipe.send((seed, "wrong answers", "a row too few"))


@pytest.mark.slow
def test_a_campaign_counts_failures_and_outlives_a_crash(capsys):
    assert campaign(range(4), work=unlucky) == {"queries": 4, "crashes": 1, "wrong answers": 1}
    assert "seed 1, crashes: exit status 11\n  query 1" in capsys.readouterr().out
