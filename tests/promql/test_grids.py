"""A query on grids gives what its plan gives, and a refresh notices what has changed."""

import math
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from promql_scripts import STALE, points

import oncedb
from oncedb.engine.runner import Runner
from oncedb.engine.settings import Settings
from oncedb.metrics.label_index import LabelIndex
from oncedb.metrics.resampling import few, steps
from oncedb.metrics.times import period
from oncedb.promql.grids.vectors import AGGREGATIONS
from oncedb.session import promql
from thresholds import sealing

VALUES = (0.0, 1.0, 2.0, 2.5, -3.0, 7.0, 1e308, math.inf, -math.inf, math.nan, STALE)
SELECTORS = (
    "m",
    "k",
    'm{a="x"}',
    'k{a!="x",b=~"0|"}',
    '{__name__=~"m|k",n!~"1.*"}',
    'm{a=""}',
    "none",
    "one",
)
SHIFTS = ("", "", "", " offset 30s", " @ 200", " @ end()")
WINDOWS = ("rate", "delta", "irate", "last_over_time", "max_over_time", "count_over_time", "stddev_over_time")
FUNCTIONS = (
    "abs({})",
    "round({}, 2)",
    "clamp({}, 0, 2)",
    "clamp({}, 2, 1)",
    "clamp_max({}, scalar(one))",
    "sqrt({})",
)
SCALARS = ("2", "0", "NaN", "time()", "scalar(one)", "scalar(m)", "(1 > bool 2)")
OPERATORS = ("+", "-", "*", "/", "%", ">", "==", "!=", "<= bool")
GROUPINGS = ("", "by (a)", "by (a, b)", "without (n)", "by (__name__)")
MATCHINGS = ("", "", "on (n)", "on (a)", "ignoring (b)", "on ()", "on (__name__, n)", "ignoring (n, b)")


@pytest.fixture(scope="module")
def samples():
    draw = random.Random(3)
    rows = [
        {"__name__": name, "a": ("x", 'y"', "")[n % 3], "b": str(n % 2), "n": str(n), "timestamp": time}
        for name, count in (("m", 12), ("k", 8), ("one", 1))
        for n in range(count)
        for time in range(0, 600, 20)
        if draw.random() < 0.6 and (n < 6 or (time < 200) == (name == "m"))
    ]
    values = np.array(draw.choices(VALUES, (9,) * 6 + (1,) * 4 + (9,), k=len(rows)))
    return pa.Table.from_pylist(rows).append_column("value", pa.array(values))


def expression(draw, depth):
    def inner():
        return expression(draw, depth - 1)

    selector, shift = draw.choice(SELECTORS), draw.choice(SHIFTS)
    if not depth:
        return draw.choice((f"{selector}{shift}", f"{draw.choice(WINDOWS)}({selector}[1m]{shift})"))
    matching, operator = draw.choice(MATCHINGS), draw.choice(OPERATORS)
    side = draw.choice(("", "", "group_left ()", "group_right ()", "group_left (c)", "group_left (b)"))
    return draw.choice(
        (
            f"{draw.choice(list(AGGREGATIONS))} {draw.choice(GROUPINGS)} ({inner()})",
            draw.choice(FUNCTIONS).format(inner()),
            f"({(pair := draw.sample((inner(), draw.choice(SCALARS)), 2))[0]} {operator} {pair[1]})",
            f"({inner()} {operator} {matching} {matching and side} {inner()})",
            f"({inner()} {draw.choice(('and', 'or', 'unless'))} {matching} {inner()})",
        )
    )


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 4))])
def test_grids_give_what_plans_give(samples, seed, monkeypatch):
    def outcome(db, query, times):
        try:
            return [repr(row) for row in db.promql(query, **times).fetchall()]
        except (oncedb.InvalidInputError, oncedb.ParseError) as error:
            return type(error)

    draw, evaluate, answered = random.Random(seed), promql.evaluate, []
    monkeypatch.setattr(promql, "evaluate", lambda *given: answered.append(evaluate(*given)) or answered[-1])
    with oncedb.connect() as ours, oncedb.connect(disabled_rules="use_grids") as theirs:
        ours.load_metrics(samples), theirs.load_metrics(samples)
        for _ in range(count := 60 if seed else 12):
            query = expression(draw, draw.choice((1, 1, 2)))
            times = draw.choice(({"start": 0, "end": 950, "step": 20}, {"time": 300}))
            assert outcome(ours, query, times) == outcome(theirs, query, times), (query, times)
    assert count >= len(answered) and sum(bool(runs and runs.rows) for runs in answered) > count / 3


@pytest.mark.parametrize(
    "query",
    [
        "histogram_quantile(0.7, h)",
        "histogram_quantile(time() / 400 - 0.2, sum by (le) (h))",
        "topk(2, m)",
        "bottomk by (b) (1.5, k) + 1",
        'label_replace(m, "a", "<$1${x}$0>", "a", "(.)(?P<x>.)?")',
        'label_replace(k, "b", "", "a", "x|")',
    ],
)
def test_functions_of_whole_grids_give_what_plans_give(db, samples, query, monkeypatch):
    draw, bounds = random.Random(1), (("-1", "0.5", "2", "+Inf", "few"), ("1", "+Inf"), ("+Inf",), ("1", "2"))
    lines = [
        f'h{{n="{n}",le="{le}"}} {draw.choice((0, 0, 1, 2, 2.0000000000001, 5 + at))} {time}\n'
        for n, own in enumerate(bounds)
        for at, le in enumerate(own)
        for time in range(0, 600, 20)
    ]
    db.load_metrics(samples), db.load_metrics("".join(lines))
    with monkeypatch.context() as patch:
        patch.setattr(promql, "promql_member", None)
        found = db.promql(query, start=0, end=950, step=20).fetchall()
    db.sql("SET disabled_rules = 'use_grids'")
    assert found and repr(found) == repr(db.promql(query, start=0, end=950, step=20).fetchall())


@pytest.mark.parametrize("function", ["max_over_time(", "quantile_over_time(0.3, ", "deriv("])
def test_a_grid_is_the_same_with_a_kernel_and_without(db, samples, function, monkeypatch):
    def refreshes():
        return [db.promql(query, start=at, end=at + 500, step=20).fetchall() for at in (0, 100)]

    db.load_metrics(samples)
    query, slide, counts = f"{function}m[2m])", steps.slide, []
    monkeypatch.setattr(
        steps, "slide", lambda run, it, **how: counts.append(it.count) or slide(run, it, **how)
    )
    found = refreshes()
    assert all(found) and not counts
    monkeypatch.setattr(few, "MOST_WORK", 0)
    assert repr(refreshes()) == repr(found) and counts == [26, 5]


def test_a_series_may_have_more_samples_than_there_is_room_for_without_a_kernel(db):
    count = 2 * few._CAPACITY
    db.load_metrics(pa.table({"__name__": ["m"] * count, "timestamp": range(count), "value": range(count)}))
    assert db.promql("sum_over_time(m[1d])", time=count).fetchall()[0][-1] == sum(range(count))


def test_a_hurried_query_neither_reads_many_labels_nor_waits_for_their_index(db):
    db.load_metrics("".join(f'm{{s="{s}"}} 1 0\n' for s in range(20_000)))
    snapshot = db._session.snapshot()

    def is_answered(query, hurried=True):
        when = period(1, None, None, None)
        return promql.on_grids(Runner(Settings()), query, when, snapshot, hurried=hurried) is not None

    for query in ('m{s="1"}', 'm{s=~".*9999"}'):
        assert [is_answered(query, hurried) for hurried in (True, False, True)] == [False, True, True]
    assert is_answered('m{s="2"}')
    with ThreadPoolExecutor() as other, LabelIndex.of(snapshot.table("series")).lock:
        assert not other.submit(is_answered, 'm{s="2"}').result(10)


def test_a_refresh_computes_only_new_steps_and_those_that_a_change_reaches(db, monkeypatch):
    counts, fill_grid = [], steps.fill_grid
    monkeypatch.setattr(steps, "fill_grid", lambda it, *grid: counts.append(it.count) or fill_grid(it, *grid))

    def refresh(end):
        """How many steps that computed."""
        counts.clear()
        found = points(db.promql("sum_over_time(m[2m])", start=end - 3000, end=end, step=60))
        computed = sum(counts)
        db.sql("SET sharing = false")
        assert found == points(db.promql("sum_over_time(m[2m])", start=end - 3000, end=end, step=60))
        db.sql("RESET sharing")
        return computed

    with sealing():
        db.load_metrics("".join(f'm{{s="{s}"}} {t} {t}\n' for s in range(2) for t in range(0, 3000, 15)))
    assert [refresh(end) for end in (3000, 3000, 3060, 3180)] == [51, 0, 1, 2]
    db.load_metrics("other 1 1000\n" + 'm{s="0"} 1 3181\n')
    assert refresh(3240) == 1
    db.load_metrics('m{s="1"} 1 3120\n')
    assert refresh(3240) == 3
    db.load_metrics('m{s="1"} 1 1500\n')  # in a block
    assert refresh(3240) == 51
    db.load_metrics('m{s="new"} 1 3000\n')
    assert refresh(3240) == 51 == refresh(3247)
    db.begin()
    db.load_metrics('m{s="0"} 5 3200\n')
    assert refresh(3247)
    db.rollback()
    db.load_metrics('m{s="0"} 6 3200\n')
    assert refresh(3247)
    db.sql("DELETE FROM samples WHERE value = 6")
    assert refresh(3247)
