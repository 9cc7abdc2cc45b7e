"""DuckDB's micro-benchmarks, repeated."""

import hashlib
import json
import re

import duckdb

from benchmarks.harness.cases import Case, repeated
from benchmarks.harness.comparing import shape_difference, sql_difference
from benchmarks.harness.databases import parquet_files
from benchmarks.harness.engines import Engine, machine_memory, quoted

OFF = ("summaries",)
_ENGINES_OWN_VALUES = re.compile(r"(?i)\b(random|uuid|hash)\(")
_NO_ONE_ANSWER = re.compile(r"(?i)\b(random|uuid|any_value|approx_\w+|reservoir_\w+)\(")


def prepare(bench):
    """For each case, the call that makes its tables, and its queries."""
    lines = (bench.corpus("micro") / "cases.jsonl").read_text().splitlines()
    cases = bench.chosen({case["name"]: case for case in map(json.loads, lines)}, quick=0.2)
    return {
        name: (_setup(bench, _sized(bench, case["setup"])), _statements(_sized(bench, case["query"])))
        for name, case in cases.items()
    }


def run(bench, cases):
    limit = bench.limit(25, quick=4)
    sides = [side.having(memory_limit=f"{machine_memory() // 4 >> 20}MiB") for side in bench.sides]
    with bench.workers(sides=sides) as workers:
        for name, (setup, queries) in cases.items():
            is_open = any(map(_NO_ONE_ANSWER.search, queries))
            case = Case(name, differ=shape_difference if is_open else sql_difference)
            for worker in workers:
                case.attempt(worker, worker.call, *setup, limit=limit)
            notes = ["(no one answer, so only its rows are counted)"] * is_open
            case.note = " ".join(notes + [f"({side} could not make the tables)" for side in case.problems])
            yield repeated(bench, workers, case, queries, limit=limit)
            for worker in workers:
                case.attempt(worker, worker.call, Engine.connect)


def _sized(bench, sql):
    def smaller(call):
        return re.sub(r"\b\d{6,}\b", lambda number: str(bench.sized(int(number[0]))), call[0])

    return re.sub(r"(?i)\brange ?\([^()]*\)", smaller, sql)


def _statements(text):
    return [statement.query for statement in duckdb.extract_statements(text)]


def _setup(bench, text):
    """Random tables are made once, by DuckDB, so that every side has the same."""
    if not _ENGINES_OWN_VALUES.search(text):
        return _set_up, [], _statements(text)

    def generate(folder):
        folder.mkdir()
        with duckdb.connect(config={"threads": 1}) as duck:
            duck.execute(f"SELECT setseed(0.5); {text}")
            for (table,) in duck.execute("SHOW TABLES").fetchall():
                duck.execute(f'COPY "{table}" TO {quoted(folder / f"{table}.parquet")}')

    folder = bench.kept(f"micro/{hashlib.sha256(text.encode()).hexdigest()[:12]}", generate)
    return _set_up, parquet_files(folder), []


def _set_up(engine, files, statements):
    engine.connect()
    engine.load(files)
    engine.execute(*statements)
