"""The 22 TPC-H queries give DuckDB's answers: at a small scale, and (slow) at scale factor 1."""

import random
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pytest
import sqlglot

import oncedb
from benchmarks.datasets import tpc, tpch_parameters
from benchmarks.harness.bench import read_queries
from oncedb.cli import main
from oracle import Pair, shared, uses_link

NAMES = [f"q{number:02}" for number in range(1, 23)]
WITHOUT_JOINS = {"q01", "q06"}

pytestmark = pytest.mark.parametrize("name", NAMES)


@dataclass
class Setup:
    scale: float
    data: Path
    queries: dict
    both: Pair


@pytest.fixture(scope="module", params=[0.01, pytest.param(1, marks=pytest.mark.slow)], ids="sf{}".format)
def setup(request, tmp_path_factory):
    queries = read_queries(shared("corpora/tpch"))
    folder = tmp_path_factory.mktemp("tpch")
    data = tpc.generate(request.param, folder / "data")
    files = sorted(data.glob("*.parquet"))
    assert main(["load", *map(str, files), "--db", str(folder / "db")]) == 0
    with oncedb.connect(folder / "db") as db, duckdb.connect() as duck:
        for file in files:
            duck.execute(f"CREATE TABLE {file.stem} AS FROM '{file}'")
        yield Setup(request.param, data, queries, Pair(db, duck))


def test_without_links(setup, name):
    setup.both.db.sql("SET links = false")
    setup.both.check(setup.queries[name])
    assert not uses_link(setup.both.db, setup.queries[name])


def test_while_links_are_learned(setup, name):
    setup.both.db.sql("SET links = true")
    for _ in range(5):
        setup.both.check(setup.queries[name])
    if name not in WITHOUT_JOINS:
        assert uses_link(setup.both.db, setup.queries[name])


def test_with_other_parameter_values(setup, name):
    setup.both.db.sql("SET links = true")
    rng = random.Random(name)
    for _ in range(2):
        setup.both.check(tpch_parameters.substitute(name, setup.queries[name], rng, setup.scale))


def test_straight_from_parquet(setup, name, db):
    files = {file.stem: file for file in setup.data.glob("*.parquet")}
    query = sqlglot.parse_one(setup.queries[name], dialect="duckdb")
    for table in list(query.find_all(sqlglot.exp.Table)):
        if table.name in files:
            source = f"SELECT 1 FROM read_parquet('{files[table.name]}') AS {table.alias_or_name}"
            table.replace(sqlglot.parse_one(source, dialect="duckdb").find(sqlglot.exp.Table))
    Pair(db, setup.both.duck).check(query.sql("duckdb"))
