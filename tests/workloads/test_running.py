"""Named queries: once, replayed and followed, from Python and by `oncedb run`."""

import datetime as dt
import json
import signal
import subprocess
import threading

import pytest
from in_order import history, load_series

import oncedb
from surface.commands import COMMAND, ENVIRONMENT, output, run

WORKLOAD = """
queries:
- name: seen
  sql: SELECT count(*) AS n FROM samples WHERE timestamp <= $time
  every: 2m
- {name: high, promql: m > 2, every: 1m}
- {name: last, promql: sum(m)}
"""
RULES = "groups: [{name: g, rules: [{record: twice, expr: m * 2}]}]\n"


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "w.yml").write_text(WORKLOAD)
    with oncedb.connect("db") as db:
        load_series(db, "m", [1, 2, 3, 4], k="a")
        load_series(db, "m", [None, None, None, 5], j="b,\n")
    return tmp_path


def schedule(evaluations):
    return [(each.name, (each.time - dt.datetime(1970, 1, 1)).total_seconds()) for each in evaluations]


def test_a_replay_gives_what_each_query_gives_alone(path):
    db = oncedb.connect("db", read_only=True)
    evaluations = db.workload("w.yml").replay(30, 200)
    assert schedule(evaluations) == [("high", 60), ("seen", 120), ("high", 120), ("high", 180), ("last", 200)]
    assert evaluations[1].result.fetchall() == [(3,)]
    for each in evaluations[:1] + evaluations[2:]:
        alone = db.promql("m > 2" if each.name == "high" else "sum(m)", time=each.time)
        assert each.result.to_arrow() == alone.to_arrow()


def test_a_replay_keeps_the_order_of_topk(path):
    workload = oncedb.connect("db").workload("queries: {top: {promql: 'bottomk(2, m)', every: 1m}}\n")
    assert [row[-1] for row in workload.replay(120, 180)[1].result] == [4, 5]


def test_sql_sees_what_rules_have_recorded_so_far(path):
    text = RULES + "queries: [{name: n, sql: SELECT count(*) FROM samples, every: 1m}]"
    evaluations = oncedb.connect("db").workload(text).replay(0, 120)
    assert [each.result.fetchall() for each in evaluations if each.name == "n"] == [[(6,)], [(7,)], [(8,)]]


def test_catching_up_goes_by_the_newest_sample(path):
    db = oncedb.connect("db")
    workload = db.workload("w.yml")
    assert schedule(workload.catch_up()) == [("seen", 120), ("high", 180), ("last", 180)]
    assert workload.catch_up() == []
    load_series(oncedb.connect("db"), "m", [7], start=310, k="a")
    assert schedule(workload.catch_up()) == [("seen", 240), ("high", 240), ("high", 300), ("last", 310)]


def test_a_follower_that_waited_begins_with_the_first_samples(db):
    workload = db.workload(RULES)
    assert workload.catch_up() == []
    load_series(db, "m", [1, 2, 3], start=600)
    assert len(workload.catch_up()) == 3
    assert history(db, "twice") == {600: 2, 660: 4, 720: 6}


def test_sql_without_an_interval_follows_each_change(db):
    db.sql("CREATE TABLE t AS SELECT 1 AS x")
    stop, seen = threading.Event(), []
    for evaluation in db.workload("queries: {total: {sql: SELECT sum(x) FROM t}}\n").follow(stop=stop):
        seen += evaluation.result.fetchall()
        stop.set() if len(seen) == 3 else db.sql("INSERT INTO t VALUES (10)")
    assert seen == [(1,), (11,), (21,)]


def test_a_follower_that_was_stopped_goes_on_where_it_was(path):
    workload, stop = oncedb.connect("db").workload(RULES), threading.Event()
    assert schedule(stop.set() or each for each in workload.follow(0, stop)) == [("twice", 0)]
    assert schedule(workload.catch_up()) == [("twice", 60), ("twice", 120), ("twice", 180)]


def test_the_command_prints_each_result(path):
    lines = output("run", "w.yml", "--db", "db", "--time", 120).splitlines()
    assert [line for line in lines if line[:2] == "--"] == [
        f"-- {name} at 1970-01-01 00:02:00" for name in ("seen", "high", "last")
    ]
    printed = output("run", "w.yml", "--db", "db", "--time", 120, "--format", "json")
    assert json.loads(printed.splitlines()[0]) == [{"query": "seen", "n": 3}]


def test_files_gain_rows_and_columns_and_are_replaced_by_the_next_run(path):
    for _ in range(2):
        assert output("run", "w.yml", "--db", "db", "--from", 0, "--to", 180, "--out", "out") == ""
    assert (
        path / "out/seen.csv"
    ).read_text() == "evaluated_at,n\n1970-01-01 00:00:00,1\n1970-01-01 00:02:00,3\n"
    assert (path / "out/high.csv").read_text() == (
        "__name__,j,k,timestamp,value\nm,,a,1970-01-01 00:02:00,3.0\n"
        'm,"b,\n",,1970-01-01 00:03:00,5.0\nm,,a,1970-01-01 00:03:00,4.0\n'
    )


def test_a_name_stays_a_plain_file_name(path):
    names = ["../up", "/abs", "..", "a%2Fb", "a/b", "é: x", "n" * 300, "n" * 301, "-rf", "a\0b"]
    (path / "w.yml").write_text(json.dumps({"queries": {name: {"sql": "SELECT 1 AS x"} for name in names}}))
    output("run", "w.yml", "--out", "out", "--format", "json")
    files = list((path / "out").iterdir())
    assert len(files) == len(names) and {file.read_text() for file in files} == {'{"x": 1}\n'}
    assert {"%2E.%2Fup.jsonl", "é: x.jsonl"} <= {file.name for file in files}
    assert sorted(file.name for file in path.iterdir()) == ["db", "out", "w.yml"]


def test_one_query_fails_alone(path):
    (path / "w.yml").write_text(WORKLOAD + "- {name: bad, sql: SELECT name::INT FROM series}")
    status, _, err = run("run", "w.yml", "--db", "db", "--time", 120, "--out", "out")
    assert status == 1 and 'ConversionError: "w.yml", line 8, query "bad"' in err and "1 of 4" in err
    assert sorted(file.stem for file in (path / "out").iterdir()) == ["high", "last", "seen"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--from", 0], "--from goes with"),
        (["--to", 0], "--to needs --from"),
        (["--follow", "--to", 0], "--from goes with"),
        (["--time", 0, "--follow"], "--time is for one"),
        (["--from", 9, "--to", 0], "before"),
        (["--time", "soon"], "--time must be"),
        (["--format", "html"], "--explain"),
        (["--db", "missing"], "missing"),
        (["--out", "w.yml"], "cannot make the folder"),
    ],
)
def test_bad_options(path, options, cause):
    status, out, err = run("run", "w.yml", "--db", "db", *options)
    assert (status, out) == (1, "") and cause in err
    assert not (path / "missing").exists()


@pytest.mark.slow
def test_the_command_follows_another_process(path):
    (path / "w.yml").write_text(RULES)
    command = [*COMMAND, "run", "w.yml", "--db", "db", "--follow", "--format", "csv"]
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("00:03:00,8.0" in line for line in process.stdout)
            load_series(db := oncedb.connect("db"), "m", [50], start=240, k="a")
            assert any("00:04:00,100.0" in line for line in process.stdout)
        finally:
            process.send_signal(signal.SIGINT)
    assert history(db, "twice", k="a") == {180: 8, 240: 100}


def test_sql_may_read_metrics_that_are_yet_to_come(db):
    query = "queries: {n: {sql: SELECT count(*) FROM samples, every: 1m}}\n"
    follower = db.workload(query)
    assert follower.catch_up() == [] and "does not exist" in str(follower.run(0)[0].error)
    _, counted = db.workload(query + "groups: [{name: g, rules: [{record: r, expr: 1}]}]").run(60)
    assert counted.result.fetchall() == [(1,)] == follower.catch_up()[0].result.fetchall()
