"""1.5 million orders as CSV, JSON and a pandas frame, with nothing kept; and writing them."""

import itertools
import os

import duckdb

from benchmarks.datasets.tpc import Tpc
from benchmarks.harness.cases import Case, repeated
from benchmarks.harness.engines import Engine, quoted, timed
from benchmarks.harness.results import Answer

OFF = ("summaries", "keep_files")
GROUPING = "SELECT o_orderpriority, count(*), sum(o_totalprice) FROM {} GROUP BY 1 ORDER BY 1"
_numbers = itertools.count()


def prepare(bench):
    [orders] = (tpc := Tpc(bench, "tpch", 1)).files("orders")

    def write(file):
        """Comments are trimmed, since some commits drop the spaces around unquoted CSV text."""
        with duckdb.connect() as duck:
            rows = f"SELECT * REPLACE (trim(o_comment) AS o_comment) FROM {quoted(orders)}"
            duck.execute(f"COPY ({rows}) TO {quoted(file)}")

    return orders, {kind: bench.kept(f"{tpc.name}/orders.{kind}", write) for kind in ("csv", "json")}


def run(bench, data):
    orders, files = data
    cases = {}
    for kind, file in files.items():
        cases[f"{kind} limit"] = ask, "SELECT * FROM {} LIMIT 5", file
        cases[f"{kind} group-by"] = ask, GROUPING, file
        cases[f"{kind} load"] = load, file
    cases["pandas group-by"] = group_frame, orders
    cases |= {f"{kind} write": (write, f"written.{kind}") for kind in ("csv", "parquet")}
    with bench.workers(None, (Engine.load, [orders])) as workers:
        for name, (work, *arguments) in bench.chosen(cases).items():
            yield repeated(bench, workers, Case(name), *arguments, run=work)


def _under_a_new_name(file):
    """Or OnceDB would remember the types of its columns, which take a whole read to find."""
    os.link(file, name := f"{next(_numbers)}{file.suffix}")
    return quoted(name)


def ask(engine, template, file, _):
    return engine.run([template.format(_under_a_new_name(file))])


def load(engine, file, digest):
    seconds, _ = timed(engine.execute, f"CREATE TABLE loaded AS FROM {_under_a_new_name(file)}")
    answers = engine.run(["FROM loaded"])[1] if digest else None
    engine.execute("DROP TABLE loaded")
    return seconds, answers


def group_frame(engine, orders, _):
    if not hasattr(engine, "frame"):
        with duckdb.connect() as duck:
            engine.frame = duck.sql(f"FROM {quoted(orders)}").df()
    frame, sql = engine.frame, GROUPING.format("frame")
    seconds, table = timed(_ask_about, engine, sql, frame)
    return seconds, [Answer.of(sql, table)]


def _ask_about(engine, sql, frame):
    """The engine finds `frame` among the variables of its caller."""
    result = engine.db.sql(sql)
    return result.to_arrow_table() if engine.package == "duckdb" else result.to_arrow()


def write(engine, name, digest):
    """The answer is what DuckDB reads from the file."""
    seconds, _ = timed(engine.execute, f"COPY orders TO {quoted(name)}")
    with duckdb.connect() as duck:
        sql = f"FROM {quoted(name)}"
        return seconds, [Answer.of(sql, duck.sql(sql).to_arrow_table())] if digest else None
