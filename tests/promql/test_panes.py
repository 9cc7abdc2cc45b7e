"""Windows merged from panes, shared and kept, give what the samples themselves give, and read less."""

import math
import random
import re

import numpy as np
import pyarrow as pa
import pytest

import oncedb
from oncedb.columns.arrow import to_arrow
from oncedb.datatypes.moments import SECOND
from oncedb.functions.promql.numbers import STALE_BITS
from oncedb.metrics import head
from oncedb.metrics.resampling import lowering as resampling
from oncedb.metrics.resampling.cache import WorkloadCache
from oncedb.metrics.times import Period, period
from oncedb.plan.nodes import Grid
from oncedb.session.planning.stages import Stages
from oncedb.session.requests import PromqlRequest

T0 = 1_700_000_040  # a whole minute
STALE = np.array([STALE_BITS]).view(np.float64)[0]


def load(db, samples, name="m"):
    """Each is a series' number, a time and a value."""
    series, times, values = zip(*samples, strict=True)
    columns = {"__name__": [name] * len(times), "s": list(map(str, series)), "timestamp": times}
    return db.load_metrics(pa.table({**columns, "value": np.array(values, np.float64)}))


def regular(first, last, series=3):
    """A sample every 15 s in `(first, last]`."""
    return [(s, t, t % 97 + s) for s in range(series) for t in range(first + 15, last + 1, 15)]


def requests(texts, at, every):
    when = Period(Grid(at * SECOND, SECOND, 1, every=every * SECOND), at * SECOND, is_instant=True)
    return [PromqlRequest(text, when) for text in texts]


def rows(answer):
    return list(zip(*(to_arrow(vector).to_pylist() for vector in answer.relation.vectors), strict=True))


def evaluated(db, kept, texts, at, every=60):
    """Checks each answer against that of a plain query. Returns how many samples the batch read."""
    before = kept.samples_read
    for text, answer in zip(texts, db._session.batch(requests(texts, at, every), cache=kept), strict=True):
        found, expected = rows(answer), db.promql(text, time=at).fetchall()
        assert [row[:-1] for row in found] == [row[:-1] for row in expected], (text, at)
        assert [row[-1] for row in found] == pytest.approx([row[-1] for row in expected], 1e-12, nan_ok=True)
    return kept.samples_read - before


def analyzed(db, batch):
    """The lines of the chains of panes, and how many samples were read in all."""
    text = rows(db._session.explain_batch(batch, analyze=True))[0][-1]
    chains = [line for line in text.splitlines() if "panes [" in line]
    return chains, sum(map(int, re.findall(r"samples_read=(\d+)", text)))


@pytest.fixture
def db():
    with oncedb.connect() as connection:
        load(connection, regular(T0 - 7200, T0))
        yield connection


def test_two_windows_every_minute_share_one_chain_of_one_minute_panes(db):
    texts = ["sum_over_time(m[2m])", "sum_over_time(m[1m])"]
    [chain], read = analyzed(db, requests(texts, T0, 60))
    assert "2 of 60 s" in chain
    assert read == 3 * 8 == evaluated(db, WorkloadCache(), texts, T0)
    db.sql("SET sharing = false")
    assert analyzed(db, requests(texts, T0, 60)) == ([], 3 * (8 + 4))


def test_a_shorter_window_inside_another_expression_reads_the_newest_panes(db):
    texts = ["rate(m[10m])", "1 + sum(increase(m[2m])) / 2"]
    [chain], read = analyzed(db, requests(texts, T0, 60))
    assert "10 of 60 s" in chain
    assert read == 3 * 40 == evaluated(db, WorkloadCache(), texts, T0)


def test_range_queries_share_panes_on_their_common_grid(db):
    texts = {"sum_over_time(m[4m])": 120, "sum_over_time(m[8m])": 120, "count_over_time(m[8m])": 240}
    batch = [PromqlRequest(text, period(None, T0 - 3600, T0, step)) for text, step in texts.items()]
    [chain], read = analyzed(db, batch)
    assert "of 120 s" in chain and read == 3 * (3600 + 480) // 15
    for (text, step), answer in zip(texts.items(), db._session.batch(batch), strict=True):
        assert rows(answer) == db.promql(text, start=T0 - 3600, end=T0, step=step).fetchall()


def test_steps_of_60_and_61_seconds_do_not_share(db):
    texts = {"sum_over_time(m[4m])": 60, "sum_over_time(m[244s])": 61}
    recurring = [request for text, step in texts.items() for request in requests([text], T0, step)]
    ranged = [PromqlRequest(text, period(None, T0 - 3600, T0, step)) for text, step in texts.items()]
    assert analyzed(db, recurring)[0] == analyzed(db, ranged)[0] == []


def test_other_selectors_do_not_share(db):
    assert analyzed(db, requests(["sum_over_time(m[2m])", 'sum_over_time(m{s="1"}[1m])'], T0, 60))[0] == []


@pytest.mark.parametrize("texts", [["rate(m[1h])"], ["rate(m[1h])", "max_over_time(m[5m])"]])
def test_kept_panes_read_only_new_samples_and_the_panes_of_late_ones(db, texts):
    kept = WorkloadCache()
    assert evaluated(db, kept, texts, T0) == 3 * 240
    size = kept.size
    for at in range(T0 + 60, T0 + 600, 60):
        load(db, regular(at - 60, at))
        assert evaluated(db, kept, texts, at) == 3 * 4
    load(db, [(1, at - 1000, 0.5), (2, at - 5000, 0.5)])  # the second is older than any window
    assert evaluated(db, kept, texts, at) == 4 + 1
    load(db, regular(at - 120, at, 1), "other")
    assert evaluated(db, kept, texts, at) == 0
    load(db, [(7, at - 100, 1), (7, at - 10, 2)])
    assert evaluated(db, kept, texts, at) == 2
    assert kept.size == size > 0


@pytest.mark.parametrize(
    "change", ["DELETE FROM samples WHERE value < 20", "UPDATE samples SET value = 5 WHERE series = 1"]
)
def test_any_other_change_drops_the_panes(db, change):
    kept = WorkloadCache()
    evaluated(db, kept, ["sum_over_time(m[1h])"], T0)
    db.sql(change)
    assert evaluated(db, kept, ["sum_over_time(m[1h])"], T0) > 3 * 150
    total = db.sql(f"SELECT sum(value) FROM samples WHERE epoch(timestamp) > {T0 - 3600}").fetchall()
    assert db.promql("sum(sum_over_time(m[1h]))", time=T0).fetchall()[0][-1] == total[0][0]


def test_kept_panes_stay_right_through_rollbacks_and_vacuum(db):
    kept, texts = WorkloadCache(), ["sum_over_time(m[1h])", "max_over_time(m[5m])"]
    evaluated(db, kept, texts, T0)
    for value, end in ((1000, "ROLLBACK"), (2000, "COMMIT")):
        db.begin()
        load(db, [(1, T0 - 7, value)])
        evaluated(db, kept, texts, T0)
        db.sql(end)
        evaluated(db, kept, texts, T0)
    for change in ("DELETE FROM samples WHERE series = 0", "VACUUM", "TRUNCATE samples"):
        db.sql(change)
        evaluated(db, kept, texts, T0)


def test_a_huge_value_an_infinity_or_a_nan_ends_with_its_window(db):
    load(db, [(0, T0 - 601, 1e300), (1, T0 - 601, math.inf), (2, T0 - 601, math.nan)])
    kept = WorkloadCache()
    for at in range(T0 - 600, T0 + 1, 60):
        evaluated(db, kept, ["sum_over_time(m[5m])"], at)
    slid = db.promql("sum_over_time(m[5m])", start=T0 - 600, end=T0, step=60).fetchall()
    exact = [sum(value for _, _, value in regular(T0 - 300, T0)[s * 20 : s * 20 + 20]) for s in range(3)]
    assert [row[-1] for row in slid[10::11]] == exact


def test_panes_and_matched_series_forget_what_was_rolled_back():
    db, query = oncedb.connect(), "sum(sum_over_time(m[10m]))"
    db.load_metrics("".join(f'm{{k="a"}} 1 {time}\n' for time in range(15, 601, 15)))
    workload = db.workload(f"queries: {{q: {{promql: '{query}', every: 1m}}}}\n")

    def sums():
        return [each.fetchall()[0][-1] for each in (workload.run(600)[0].result, db.promql(query, time=600))]

    assert sums() == [40, 40]
    db.sql("BEGIN")
    db.load_metrics('m{k="a"} 100 100\nm{k="b"} 1000 100\n')
    assert sums() == [1140, 1140]
    db.sql("ROLLBACK")
    db.load_metrics('m{k="a"} 2 200\nother{k="b"} 5 100\n')  # as many rows as before, in both tables
    assert sums() == [42, 42]
    db.sql("DELETE FROM samples WHERE epoch(timestamp) <= 60")
    assert sums() == [38, 38]
    db.sql("VACUUM")
    db.load_metrics('m{k="c"} 7 100\n')
    assert sums() == [45, 45]


def test_a_plan_serves_other_times_and_outlasts_appends(db, monkeypatch):
    planned, plan = [], Stages.plan
    monkeypatch.setattr(
        Stages, "plan", lambda self, what, *rest: planned.append(what) or plan(self, what, *rest)
    )
    text = "count_over_time(m[1m]) + on (s) count_over_time(m[2m:1m] @ end())"
    for series, at in enumerate(range(T0 + 60, T0 + 240, 60), 4):
        load(db, regular(at - 60, at, series))
        found = db.promql(text, start=at - 7, end=at + 7, step=7).fetchall()
        assert [row[-1] for row in found if row[0] == "0"] == [6, 6, 6]
        assert len({row[0] for row in found}) == series
    assert [what.text for what in planned].count(text) == 1


@pytest.mark.parametrize("loads", [1, 40])
def test_few_series_or_a_short_window_read_little(loads, monkeypatch):
    monkeypatch.setattr(head, "LEAST_IN_PLACE", 1000)
    with oncedb.connect() as db:
        for first in range(T0 - 2400, T0, 2400 // loads):
            load(db, regular(first, first + 2400 // loads, 20))
        now = period(T0, None, None, None)
        assert analyzed(db, [PromqlRequest('irate(m{s="7"}[1h])', now)])[1] == 160
        assert analyzed(db, [PromqlRequest("irate(m[1m])", now)])[1] == 20 * 4


_PLAINLY = {
    "sum_over_time": math.fsum,
    "avg_over_time": lambda values: math.fsum(values) / len(values),
    "min_over_time": min,
    "count_over_time": len,
    "last_over_time": lambda values: values[-1],
    "resets": lambda values: np.count_nonzero(np.diff(values) < 0),
    "changes": lambda values: np.count_nonzero(np.diff(values)),
    "quantile_over_time": lambda values: np.quantile(values, 0.3),
}


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 8))])
@pytest.mark.slow
def test_random_arrivals_in_any_order(seed, monkeypatch):
    """Odd seeds leave room for only a few wide panes, so that the edges of windows come from samples."""
    monkeypatch.setattr(head, "LEAST_IN_PLACE", 64)
    monkeypatch.setattr(head, "MOST_ROWS", 512)
    monkeypatch.setattr(resampling, "MOST_CHAIN_BYTES", 8000 if seed % 2 else 1 << 20)
    pick, stored, kept, at = random.Random(seed), {}, WorkloadCache(), T0
    widths = {name: pick.choice([30, 300, 307, 2400]) for name in (*_PLAINLY, "rate", "delta")}
    texts = {name: f"{name}({'0.3, ' * ('quantile' in name)}m[{width}s])" for name, width in widths.items()}

    def arrive(db, places):
        new = {p: STALE if pick.random() < 0.02 * (seed > 0) else pick.randrange(6) for p in places}
        stored.update(new)
        load(db, [(*place, value) for place, value in new.items()])

    with oncedb.connect() as db:
        arrive(db, [(s, t) for s in range(3) for t in range(T0 - 3000, T0, 10) if pick.random() < 0.9])
        for turn in range(14):
            at += pick.choice([30, 30, 30, 90, 600, 7, -60])
            late = [(pick.randrange(3 + turn // 3), at - pick.randrange(2500)) for _ in range(4)]
            arrive(db, [*late, *((s, at - ago) for s in range(3) for ago in (0, 11))])
            evaluated(db, kept, list(texts.values()), at, 30)
        for name, plainly in _PLAINLY.items():
            expected = [
                plainly(values)
                for series in sorted({s for s, _ in stored})
                for line in [sorted((t, v) for (s, t), v in stored.items() if s == series and v == v)]
                for step in range(at - 2000, at + 1, 40)
                if (values := [v for t, v in line if step - widths[name] < t <= step])
            ]
            found = db.promql(texts[name], start=at - 2000, end=at, step=40).fetchall()
            assert [row[-1] for row in found] == pytest.approx(expected, 1e-12), name
