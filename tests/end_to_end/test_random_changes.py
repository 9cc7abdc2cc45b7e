"""Writes of every kind, rollbacks and reopens give the answers that DuckDB gives."""

import pytest

import thresholds
from random_changes import Life

SLOW = [pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3, 11)]


@pytest.mark.parametrize("seed", [0, *SLOW])
def test_a_database_lives_as_duckdb_s_does(tmp_path, duck, monkeypatch, seed):
    thresholds.move(monkeypatch, list(thresholds.CHOICES)[(seed + 1) % len(thresholds.CHOICES)])
    life = Life(tmp_path, duck, seed)
    life.live(200 if seed else 60)
    assert life.linked
