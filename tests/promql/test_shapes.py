"""Queries that differ only in their literals share a plan, and each still gets its own answer."""

import json
import random
import re

import pyarrow as pa
import pytest
from promql_scripts import points

import oncedb
from oncedb.plan.nodes import Panes, Resample
from oncedb.plan.traversal import nodes
from oncedb.promql import reading, shapes
from oncedb.session.planning.stages import Stages
from oncedb.session.promql import Evaluation

pytestmark = pytest.mark.usefixtures("only_plans")

VALUES = ("x", "y", 'q"\\é', "x,y")
LITERALS = {
    "NAME": ("m", "k", "m", "k", "nothing"),
    "VALUE": tuple(map(json.dumps, (*VALUES, "x", "none", "a long value " * 5))),
    "ANY": tuple(map(json.dumps, ("", *VALUES))),
    "PATTERN": tuple(map(json.dumps, ("x|y", ".*", ".+", "", "x.*", "[^x]+", "(?i)Y|"))),
    "NUMBER": ("0", "-0", "1", "2.5", "-3", "40", "1e300", "NaN", "Inf", "-Inf"),
    "RANK": ("0", "0.5", "0.99", "1", "-1", "2", "NaN"),
    "RANGE": ("1ms", "25s", "45s", "1m", "5m", "1h", "1y"),
    "WIDE": ("2m", "150s", "5m"),
    "STEP": ("7s", "20s", "1m"),
    "OFFSET": ("0s", "1ms", "30s", "-45s", "5m", "1d"),
    "AT": ("0", "130", "400.5", "-20"),
    "TEMPLATE": ('"$1"', '"<${1}>"', '"$0!"'),
    "GROUPS": ('"(.).*"', '"x(.*)"', '"(y)|(.*)"'),
}
FAMILIES = (
    "NAME{a=VALUE} offset OFFSET * NUMBER",
    "NAME{a!=ANY, b=~PATTERN} > NUMBER",
    'rate({__name__=~"m|k", b="0", a!~PATTERN}[RANGE] offset OFFSET) or vector(NUMBER)',
    "sum by (a) (increase(m{a=~PATTERN}[RANGE])) / sum by (a) (k{a!=ANY}) - NUMBER",
    "m{a=VALUE} - on (a, b, le) group_left avg_over_time(k[RANGE] @ AT offset OFFSET)",
    "absent(NAME{a=VALUE} offset OFFSET)",
    "absent_over_time(NAME{a=VALUE}[RANGE] @ start())",
    "max_over_time(sum(NAME{a=~PATTERN})[WIDE:STEP] offset OFFSET)",
    "count_over_time(min_over_time(NAME[WIDE:STEP])[WIDE:STEP] @ end())",
    "quantile_over_time(RANK, m[RANGE]) + quantile_over_time(scalar(vector(RANK)), k[RANGE] offset OFFSET)",
    "predict_linear(NAME[RANGE] offset OFFSET, NUMBER)",
    'label_replace(NAME{a!=ANY}, "c", TEMPLATE, "a", GROUPS)',
    "histogram_quantile(RANK, last_over_time(NAME[RANGE]))",
    "topk(2, clamp(NAME, NUMBER, 30) + time() % NUMBER)",
)
ROUNDS = 9


@pytest.fixture(scope="module")
def samples():
    draw = random.Random(15)
    return pa.Table.from_pylist(
        [
            {"__name__": name, "a": a, "b": b, "le": le, "timestamp": time, "value": draw.randrange(50) / 1}
            for name in "mk"
            for a in ("", *VALUES)
            for b, le in (("0", "1"), ("0", "+Inf"), ("y", "1"))
            for time in range(0, 900, 20)
            if draw.random() < 0.8 and (name, b) != ("k", "0")
        ]
    )


def loaded(samples):
    db = oncedb.connect()
    db.load_metrics(samples)
    return db


@pytest.fixture
def planned(monkeypatch):
    """Each PromQL query that is planned, with its plan."""
    made, plan = [], Stages.plan

    def planning(self, what, *rest, **options):
        made_plan, values = plan(self, what, *rest, **options)
        if isinstance(what, Evaluation):
            made.append((what, made_plan.executable.query.plan))
        return made_plan, values

    monkeypatch.setattr(Stages, "plan", planning)
    return made


def outcome(db, text, times):
    try:
        return points(db.promql(text, **times))
    except oncedb.InvalidInputError:
        return {"error": 1}


def as_written(samples, text, times):
    """A fresh connection's answer, from a plan that has the literals in it."""
    with pytest.MonkeyPatch.context() as patch, loaded(samples) as db:
        patch.setattr(shapes, "_MOST_PARTS", 0)
        patch.setattr(reading, "_readings", reading.BoundedCache(1))
        return outcome(db, text, times)


@pytest.mark.parametrize(
    ("family", "is_instant"),
    [
        pytest.param(family, is_instant, marks=() if (at + is_instant * 2) % 4 == 0 else pytest.mark.slow)
        for at, family in enumerate(FAMILIES)
        for is_instant in (False, True)
    ],
)
def test_other_literals_reuse_the_plan_and_get_their_own_answers(family, is_instant, samples, planned):
    draw, db, asked = random.Random(f"{family}{is_instant}"), loaded(samples), []
    for _ in range(ROUNDS):
        text = re.sub("|".join(LITERALS), lambda name: draw.choice(LITERALS[name[0]]), family)
        start, step = draw.randrange(100, 600), draw.choice((0.5, 7, 20, 60))
        times = {"start": start, "end": start + step * draw.uniform(1, 40), "step": step}
        times = {"time": start} if is_instant else times
        asked.append((text, times, outcome(db, text, times)))
    assert len(planned) <= (
        3 if "[WIDE" in family or "scalar(" in family else 1
    )  # for other sizes, or a link
    for text, times, found in asked:
        assert found == pytest.approx(as_written(samples, text, times), nan_ok=True), (text, times)
    assert any(found and "error" not in found for _, _, found in asked)


@pytest.mark.parametrize(
    "texts",
    [
        ('m{a="x"}', 'm{a=""}'),
        ('m{a="x"} - m{a="x"}', 'm{a="x"} - m{a="y"}'),
        ("(m * 0) / (m * 0)", "(m * 0) / (m * 1)"),
        ("topk(1, m)", "topk(2, m)"),
        ("count_over_time(m[5m:1m])", "count_over_time(m[1s:1m] offset 1s)"),
        ("quantile_over_time(1 / 4, m[5m])", "quantile_over_time(pi() / 4, m[5m])"),
        ("sum_over_time(m[1m]) / sum_over_time(m[5m])", "sum_over_time(m[2m]) / sum_over_time(m[5m])"),
        ("m[1m]", "m[2m:10s]"),
    ],
)
def test_what_a_plan_relies_on_is_part_of_its_shape(texts, samples, planned):
    db, times = loaded(samples), {"time": 600}
    found = [outcome(db, text, times) for text in texts]
    assert len({query for query, _ in planned}) == 2 and found[0] != found[1]
    assert found == [pytest.approx(as_written(samples, text, times), nan_ok=True) for text in texts]


def test_a_query_still_shares_within_itself(samples, planned):
    db, times = loaded(samples), {"start": 0, "end": 900, "step": 60}
    db.promql('sum(rate(m{a="x"}[1m])) / on () max by (b) (rate(m{a="x"}[1m]) > 1e9)', **times)
    assert sum(isinstance(node, Resample) for node in nodes(planned[-1][1])) == 1
    db.promql(" + ".join(f'sum_over_time(m{{a="x"}}[{minutes}m])' for minutes in range(5, 15)), **times)
    assert sum(isinstance(node, Panes) for node in nodes(planned[-1][1])) == 1


def test_a_range_too_long_is_refused_after_a_short_one(samples):
    db = loaded(samples)
    assert db.promql("rate(m[1m] @ 100 offset 1s)", time=0).fetchall()
    with pytest.raises(oncedb.OutOfRangeError, match="too far"):
        db.promql("rate(m[8000y] @ -60000000000 offset 8000y)", time=0)
