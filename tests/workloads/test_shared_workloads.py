"""What the queries of a workload share, and that sharing changes no answer."""

import json
import random
import re

import pytest
from in_order import STALE, approximately, load, load_series, stored

import oncedb
from benchmarks.answers import difference
from oncedb.session.planning.stages import Stages
from oncedb.session.planning.together import QueryBatch
from surface.commands import output

ROWS = 100_000
PERCENTILE = "SELECT percentile_cont({}) WITHIN GROUP (ORDER BY {}) FROM t"
TWO_RATES = """
queries:
  often: {promql: 'sum(rate(m[5m]))', every: 1m}
  '<b>seldom': {promql: 'sum(rate(m[5m]))', every: 5m}
"""


def analyzed(db, monkeypatch, work):
    """What `work` gives, and the plans of the batches that it ran, with their rows."""
    session, plans = db._session, []
    batch = session.batch

    def watched(requests, **options):
        plans.append(oncedb.Result(session.explain_batch(requests, analyze=True)).fetchall()[0][-1])
        return batch(requests, **options)

    with monkeypatch.context() as patch:
        patch.setattr(session, "batch", watched)
        return work(), "\n".join(plans)


def producers(plan):
    return re.findall(r"(?m)^producer \d+: (.*)", plan)


def rows_sketched(plan):
    return sum(map(int, re.findall(r"(?m)^ *scan .*rows.read=(\d+)", plan)))


def percentiles(db, second):
    db.sql(f"CREATE OR REPLACE TABLE t AS SELECT i * 7919 % {ROWS} AS x, i AS y FROM range({ROWS}) r(i)")
    queries = {"high": {"sql": PERCENTILE.format(0.9, "x"), "error": 0.01}, "middle": second}
    return db.workload(json.dumps({"queries": queries}) + "\n")


def test_two_errors_share_one_sketch_sized_for_the_stricter(db, monkeypatch):
    workload = percentiles(db, {"sql": PERCENTILE.format(0.5, "x"), "error": 0.05})
    evaluations, plan = analyzed(db, monkeypatch, workload.run)
    assert producers(plan) == ["summary capacity"] and re.findall(r"kll\(x, (\d+)\)", plan) == ["652"]
    assert rows_sketched(plan) == ROWS
    for evaluation, rank in zip(evaluations, (0.9, 0.5), strict=True):
        assert 0.0099 < evaluation.result.guarantee.rank_error <= 0.01
        assert evaluation.result.fetchall()[0][0] / ROWS == pytest.approx(rank, abs=0.016)  # all but always

    db.sql("SET sharing = false")
    evaluations, plan = analyzed(db, monkeypatch, workload.run)
    assert (producers(plan), rows_sketched(plan)) == ([], 2 * ROWS)
    assert 0.049 < evaluations[1].result.guarantee.rank_error <= 0.05


def test_other_values_or_an_exact_query_do_not_share_a_sketch(db):
    workload = percentiles(db, {"sql": PERCENTILE.format(0.5, "y"), "error": 0.05})
    assert "summary capacity" not in producers(workload.explain())
    assert workload.run()[1].result.guarantee.rank_error > 0.049
    exact = percentiles(db, {"sql": PERCENTILE.format(0.5, "x")}).run()[1].result
    assert exact.guarantee.exact and exact.fetchall() == [((ROWS - 1) / 2,)]


def test_a_query_every_five_minutes_reads_the_same_one_s_every_minute(db, monkeypatch):
    for k in "abc":
        load_series(db, "m", [n * n for n in range(80)], step=15, k=k)
    workload = db.workload(TWO_RATES)
    for work in (lambda: workload.run(600)), (lambda: workload.replay(300, 900)):
        evaluations, plan = analyzed(db, monkeypatch, work)
        assert producers(plan) == ["identical expression"] and plan.count("resample [") == 1
        for each in evaluations:
            assert not difference(list(each.result), list(db.promql("sum(rate(m[5m]))", time=each.time)))
    assert [each.time.minute for each in evaluations if each.name != "often"] == [5, 10, 15]


def test_the_command_explains_as_text_and_as_a_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_series(db := oncedb.connect("db"), "m", range(80), step=15)
    rules = "groups: [{name: g, rules: [{record: a, expr: m}, {record: b, expr: a}]}]"
    (tmp_path / "w.yml").write_text(TWO_RATES + rules)
    command = "run", "w.yml", "--db", "db", "--explain", "--time", 600
    text = output(*command)
    assert "reader <b>seldom needs the whole result" in text and "== Stage 2 of 2 ==" in text
    assert "producer" not in output(*command, "--set", "sharing=false")
    assert output(*command, "--format", "html", "--out", "out") == ""
    page = (tmp_path / "out/plan.html").read_text()
    assert page.count("<body>") == page.count("</html>") == 1 and "<h1>Stage 2 of 2</h1>" in page
    assert "<h3>often</h3>" in page and "{__name__=&quot;m&quot;}</p>" in page and "as above" not in page
    assert "&lt;b&gt;seldom" in page and "<b>seldom" not in page
    assert stored(db, "a|b") == {}


FUNCTIONS = (
    "rate",
    "increase",
    "sum_over_time",
    "avg_over_time",
    "max_over_time",
    "count_over_time",
    "resets",
)
SHAPES = ("{}", "{}", "sum by (k) ({})", "topk(2, {})", "{} > 3")


def random_workload(draw):
    functions = draw.sample(FUNCTIONS, 2)

    def query(metric="m"):
        window, offset = draw.choice(("1m", "2m", "5m", "20m")), draw.choice(("", "", "", " offset 1m"))
        return draw.choice(SHAPES).format(f"{draw.choice(functions)}({metric}[{window}]{offset})")

    queries = {
        f"q{n}": {"promql": query(), "every": draw.choice(("30s", "1m", "1m", "5m"))} for n in range(4)
    }
    rules = [{"record": "a", "expr": query()}, {"record": "b", "expr": query("a")}]
    rules.append({"alert": "A", "expr": "a > 2", "for": "1m"})
    draw.shuffle(rules)
    return json.dumps({"groups": [{"name": "g", "rules": rules}], "queries": queries}) + "\n"


def random_arrivals(draw):
    """Loads of counters with resets, gaps and stale markers. Some samples come late, or again and changed."""
    ends = [1200]
    while len(ends) < 9:
        ends.append(ends[-1] + draw.choice((20, 60, 60, 60, 200)))
    loads = [[] for _ in ends]
    for series in range(5):
        labels, value = {"__name__": "m", "k": "ab"[series % 2], "n": str(series)}, 0
        for time in range(draw.choice((0, 7, 1300)), ends[-1], 15):
            value = 0 if draw.random() < 0.03 else value + draw.randrange(100)
            due = next(at for at, end in enumerate(ends) if time < end)
            for late in draw.choices(((0,), (), (1,), (4,), (0, 2)), (85, 5, 6, 3, 0.3))[0]:
                sample = labels, time, STALE if draw.random() < 0.02 else value + late
                loads[min(due + late, len(ends) - 1)].append(sample)
    return loads


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_repeating_workloads_with_late_data_get_the_unshared_answers(seed):
    draw = random.Random(seed)
    text, databases = random_workload(draw), [oncedb.connect(sharing=each) for each in (True, False)]
    workloads, rows = [db.workload(text) for db in databases], 0
    for samples in random_arrivals(draw):
        for db in databases:
            load(db, samples)
        for ours, theirs in zip(*(workload.catch_up() for workload in workloads), strict=True):
            assert (ours.name, ours.time, ours.result.columns) == (
                theirs.name,
                theirs.time,
                theirs.result.columns,
            )
            assert not difference(list(ours.result), list(theirs.result)), (text, ours)
            rows += len(ours.result)
    assert stored(databases[0]) == approximately(stored(databases[1]))
    assert rows > 50


def test_one_plan_serves_whichever_queries_are_due(db, monkeypatch):
    load_series(db, "m", range(200), step=15, k="a")
    workload = db.workload("""queries:
      often: {promql: 'sum_over_time(m[2m])', every: 1m}
      seldom: {promql: 'sum_over_time(m[10m])', every: 5m}
      failing: {promql: 'm + on () (m or vector(1))', every: 7m}
    """)
    plans, plan = [], Stages.plan
    monkeypatch.setattr(Stages, "plan", lambda *given, **how: plans.append(given[1]) or plan(*given, **how))
    found = [each for time in range(660, 1260, 60) for each in workload.replay(time, time)]
    assert sum(isinstance(each, QueryBatch) for each in plans) == 1
    assert [(each.name, each.time.minute) for each in found if each.error] == [("failing", 14)]
    assert [(each.time.minute, each.result.fetchall()[0][-1]) for each in found if each.name == "seldom"] == [
        (15, sum(range(21, 61))),
        (20, sum(range(41, 81))),
    ]
