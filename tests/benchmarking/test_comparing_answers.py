"""The benchmarks notice a wrong answer, and count what was refused or too slow."""

import json
from types import SimpleNamespace

import duckdb
import pytest

from benchmarks.__main__ import main
from benchmarks.harness import report
from benchmarks.harness.cases import Case, Reply, asking
from benchmarks.harness.comparing import sql_difference
from benchmarks.harness.engines import DuckDB, Engine
from benchmarks.harness.results import LARGE, Answer
from benchmarks.harness.servers import promql_difference
from benchmarks.harness.sides import NEW, Side
from benchmarks.harness.workers import Worker

TABLE = f"CREATE TABLE t AS SELECT i, i % 4 AS k, i / 7 AS x, 'v' || i AS s FROM range({2 * LARGE}) r(i)"


class InProcess:
    """A worker without a process."""

    def __init__(self, name):
        self.side = Side(name, "duckdb", threads=1)
        self.engine = DuckDB(self.side)
        self.engine.connect()
        self.engine.execute(TABLE)

    def call(self, function, *arguments):
        return function(self.engine, *arguments)


@pytest.fixture(scope="module")
def differs():
    """Whether the rows of `given` are caught as an answer to `asked`."""
    ours, peer = InProcess(NEW), InProcess("DuckDB")

    def differs(asked, given):
        answer, expected = (Answer.of(asked, peer.engine.arrow(sql)) for sql in (given, asked))
        return bool(sql_difference(Reply(ours, [answer]), Reply(peer, [expected])))

    return differs


@pytest.mark.parametrize("rows", [10, 2 * LARGE], ids=["whole", "digest"])
@pytest.mark.parametrize(
    ("given", "is_wrong"),
    [
        ("SELECT k, x, s FROM {} ORDER BY k, i DESC", False),
        ("SELECT k, x * (1 + 1e-13), s FROM {} ORDER BY k", False),
        ("SELECT k, x, s FROM {} ORDER BY i", True),
        ("SELECT k, x, s FROM {} WHERE i <> 5 ORDER BY k", True),
        ("SELECT k, x, if(i = 5, 'v6', s) FROM {} ORDER BY k", True),
        ("SELECT k, if(i = 5, x + 0.001, x), s FROM {} ORDER BY k", True),
        ("SELECT k, if(i = 5, -x, x), s FROM {} ORDER BY k", True),
        ("SELECT k, if(i = 0, NULL, x), s FROM {} ORDER BY k", True),
    ],
)
def test_results(differs, rows, given, is_wrong):
    source = f"(FROM t WHERE i < {rows})"
    assert differs(f"SELECT k, x, s FROM {source} ORDER BY k", given.format(source)) == is_wrong


@pytest.mark.parametrize(
    ("given", "is_wrong"),
    [
        ("SELECT k, i FROM t ORDER BY k, i DESC LIMIT 3", False),
        ("SELECT k, i FROM t ORDER BY k DESC LIMIT 3", True),
        ("SELECT k, i + 1 FROM t ORDER BY k LIMIT 3", True),
        ("SELECT k, 4::BIGINT FROM t ORDER BY k LIMIT 3", True),
    ],
)
def test_a_limit_may_keep_any_rows_that_tie(differs, given, is_wrong):
    assert differs("SELECT k, i FROM t ORDER BY k LIMIT 3", given) == is_wrong


@pytest.mark.parametrize(
    ("metric", "point", "is_wrong"),
    [("a", [60, "1.0"], False), ("b", [60, "1"], True), ("a", [61, "1"], True), ("a", [60, "NaN"], True)],
)
def test_promql(metric, point, is_wrong):
    def reply(name, metric, point):
        response = {"data": {"result": [{"metric": {"job": metric}, "values": [point]}]}}
        return Reply(SimpleNamespace(side=Side(name, name, threads=1)), [("m", json.dumps(response))])

    problem = promql_difference(reply(NEW, metric, point), reply("Prometheus", "a", [60, "1"]))
    assert bool(problem) == is_wrong


@pytest.mark.slow
def test_a_wrong_answer_fails_the_run(tmp_path, capsys):
    """The engines' databases are made to differ."""
    (queries := tmp_path / "corpora/h2o").mkdir(parents=True)
    (queries / "right.sql").write_text("SELECT count(*) FROM x")
    (queries / "wrong.sql").write_text("SELECT max(id1) FROM small")
    (queries / "refused.sql").write_text("SELECT count(*) FROM only_in_duckdb")
    arguments = f"--suite h2o --tiny --sample 1 --data {tmp_path} --corpora {queries.parent}".split()
    assert main([*arguments, "--prepare"]) == 0
    with duckdb.connect(tmp_path / "h2o-20000/duckdb") as duck:
        duck.execute("UPDATE small SET id1 = 77; CREATE TABLE only_in_duckdb (i INTEGER)")
    assert main(arguments) == 1
    printed = capsys.readouterr()
    assert printed.err.startswith("WRONG ANSWER in h2o, wrong: OnceDB against DuckDB, got the row")
    assert "(right) | 1 of 3; 1 refused; 1 WRONG |" in printed.out


def test_a_case_that_is_too_slow_is_counted_and_the_next_runs(tmp_path):
    slow, later = Case("slow"), Case("later")
    with Worker(Side(NEW, "duckdb", threads=1), tmp_path, (Engine.connect,)) as worker:
        slow.turn([worker], asking("SELECT sum(hash(i)) FROM range(1000000000000) r(i)", limit=0.05))
        later.turn([worker], asking("SELECT 1", limit=60))
    assert not slow.seconds and list(later.seconds) == [NEW]
    assert "| 0 of 2; 1 timed out |" in report.table([report.Outcome("row", [slow, later])], with_old=False)
