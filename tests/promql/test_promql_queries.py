"""What Prometheus's own tests leave out: the interface, plans' shortcuts, and data of some size."""

import math
import re
from collections import defaultdict
from datetime import datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest
from promql_scripts import STALE, points, run_script

import oncedb
from oncedb.functions.promql import labels

SCRIPT = r"""
load 1m
  a{k="x",value="é"} 1 2 3 stale 5
  a{k="y"} 10 _ 30 NaN 50
  b{k="x",value="é"} 7 7 7 7 7
  q 0 0.5 1 2 0.25

eval range from 0 to 4m step 1m a{value="\xc3\xa9"} + on (k) group_left (missing) b
  {k="x",value="é"} 8 9 10 _ 12

eval range from 0 to 4m step 1m quantile_over_time(scalar(q), a{k="x"}[3m])
  {k="x",value="é"} 1 1.5 3 Inf 3.5

eval range from 0 to 2m step 1m predict_linear(a{k="x"}[5m] @ 120, 60)
  {k="x",value="é"} 2 3 4

eval range from 0 to 4m step 1m topk(scalar(q) * 2, a) or on () vector(-1)
  {} -1 _ _ _ -1
  a{k="x",value="é"} _ _ 3
  a{k="y"} _ 10 30 NaN

eval instant at 0 a{k="y"} @ -59.5 offset -1m
  a{k="y"} 10

eval instant at 3m count_values("v", a / 4 or -b * 0)
  {v="NaN"} 1
  {v="-0"} 1

eval instant at 0 label_replace(b, "k", "${first}1$1x$$$2", "k", "[(]?(?P<first>.)(?:z)?()")
  b{k="x1$",value="é"} 7

eval instant at 0 {k="x"} + on (k) b
  expect fail

eval instant at 0 {k="x"} + on (k) group_left b
  expect fail

eval instant at 0 b + on () a
  expect fail

eval instant at 0 {k="x"} + on (__name__) {k="x"}
  expect fail

eval instant at 0 {k="x"} > on (k) group_left () (b / 10)
  a{k="x",value="é"} 1
  b{k="x",value="é"} 7

eval instant at 0 histogram_count(a)
"""

pytestmark = pytest.mark.usefixtures("both_ways")


def test_corners_of_the_language():
    assert run_script(SCRIPT) == (13, [])


@pytest.mark.parametrize(
    ("query", "values"),
    [
        (r"m{k=~`\w+-\d`}", [1]),
        ("m * 1_000 > 2_000.000_5 or a_1_0", [3000, 4000]),
        (r'm{k=~"[\\w-.]+"}', [1, 2, 4]),
        ("m{k!~ # why\n" + r"'\\w{1,255}'}", [1, 2, 3]),
        (r"{k=~`\Qa.b`}", [2]),
        (r"{k=~`(?i)\QA.\E(?P<n>B)|\pL{1,200}`}", [2]),
        (r"m{k=~`{\d}.*|\<|[[:alpha:]]\.[b&&]`}", [2, 3]),
        ('m{k=`{1}\\"\n\b`} offset 0s', [3]),
        (r"m{k='\1731}\x5c\u0022\n\b'}", [3]),
        (r'm{k=~""} or m{k="=~"} or m{k="offset_0s"}', [4]),
        (
            r'label_replace(m, "j", "$10", "k", `()()()()()()()()()(\w).*`)'
            ' and on (j) label_join(m, "j", "a", "x", "x")',
            [1, 2],
        ),
    ],
)
def test_strings_and_patterns_are_those_of_go(db, query, values):
    texts = ["ab-1", "a.b", '{1}\\"\n\b', "offset_0s"]
    db.load_metrics(
        pa.table({"__name__": ["m"] * 4, "k": texts, "timestamp": [0] * 4, "value": [1, 2, 3, 4]})
    )
    assert sorted(row[-1] for row in db.promql(query, time=0)) == values


def test_times_can_be_given_in_several_ways(db):
    east = timezone(timedelta(hours=1))
    for time in (90, 90.0002, "90", datetime(1970, 1, 1, 1, 1, 30, tzinfo=east), "1970-01-01T00:01:30"):
        assert db.promql("time()", time=time).fetchall() == [(datetime(1970, 1, 1, 0, 1, 30), 90.0)]
    for step in (90, "1m30s", timedelta(seconds=90)):
        assert [row[1] for row in db.promql("time()", start=0, end=200, step=step).fetchall()] == [0, 90, 180]
    assert db.promql("time()").fetchall()[0][1] > 1.7e9


def test_a_result_without_series_has_a_timestamp_and_a_value(db):
    result = db.promql("sum(rate(nothing[5m]))", time=0)
    assert (list(result.columns), result.fetchall()) == (["timestamp", "value"], [])


def test_a_repeated_query_sees_new_samples(db):
    for count in range(3):
        assert db.promql("count(m) or vector(0)", time=9).fetchall()[0][1] == count
        db.load_metrics(f'm{{n="{count}"}} 1 5\n')


@pytest.mark.parametrize(
    ("query", "times", "error", "words"),
    [
        ("sum(", {}, oncedb.ParseError, "invalid PromQL"),
        ('{a="1" or b="2"}', {}, oncedb.ParseError, '"or"'),
        ('label_replace(m, "a", "", "b", "(")', {}, oncedb.ParseError, "regular expression"),
        ('m{a=~"(?=x)"}', {}, oncedb.ParseError, "regular expression"),
        ("{a=~`x*`}", {}, oncedb.ParseError, "non-empty matcher"),
        (r'm{a=~"\d"}', {}, oncedb.ParseError, "unknown escape"),
        ("m @ 1e13", {}, oncedb.OutOfRangeError, "after @"),
        ("m[100000y]", {}, oncedb.OutOfRangeError, "too long"),
        ("m" + "+m" * 3000, {}, oncedb.UnsupportedError, "2,000 operators"),
        ('sort_by_label(m, "a")', {}, oncedb.UnsupportedError, "sort_by_label"),
        ("limitk(1, m)", {}, oncedb.UnsupportedError, "limitk"),
        ("m[5m]", {"start": 0, "end": 1, "step": 1}, oncedb.BindError, "not a range vector"),
        ("m", {"start": 0, "end": 1}, oncedb.InvalidInputError, "start, end and step"),
        ("m", {"start": 2, "end": 1, "step": 1}, oncedb.InvalidInputError, "before start"),
        ("m", {"start": 0, "end": 1, "step": 0}, oncedb.InvalidInputError, "step must be"),
        ("m", {"start": 0, "end": 1e9, "step": "1ms"}, oncedb.InvalidInputError, "steps"),
        ("m", {"time": math.nan}, oncedb.InvalidInputError, "time must be"),
        (5, {}, oncedb.InvalidInputError, "must be a str"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_query_is_refused(db, query, times, error, words):
    with pytest.raises(error, match=re.escape(words)):
        db.promql(query, **times)


SERIES, STEPS = 40, range(0, 3001, 20)
GRID = {"start": STEPS[0], "end": STEPS[-1], "step": STEPS.step}


@pytest.fixture(scope="module")
def scraped():
    """Irregular samples with ties and stale markers, loaded out of order; and each series' own."""
    random = np.random.default_rng(6)
    series = np.repeat(np.arange(SERIES), 300)
    times = np.concatenate([np.sort(random.choice(2500, 300, replace=False)) for _ in range(SERIES)])
    values = np.where(random.random(len(times)) < 0.03, STALE, random.integers(1, 50, len(times)))
    columns = {
        "__name__": ["m"] * len(times),
        "n": series,
        "job": series % 3,
        "timestamp": times,
        "value": values,
    }
    with oncedb.connect() as db:
        for rows in np.array_split(random.permutation(len(times)), 2):
            db.load_metrics(pa.table(columns).take(rows))
        yield db, [(times[series == n], values[series == n]) for n in range(SERIES)]


def by_brute_force(series, width, reduce, *, with_stale=False):
    for n, (times, values) in enumerate(series):
        for end in STEPS:
            window = values[(times > end - width) & (times <= end) & (with_stale | ~np.isnan(values))]
            if len(window) and not np.isnan(result := reduce(window)):
                yield n, end * 1000, result


@pytest.mark.parametrize(
    ("query", "width", "reduce"),
    [
        ("+m * 1", 300, lambda window: window[-1]),
        ("quantile_over_time(0.9, m[10m])", 600, lambda window: np.quantile(window, 0.9)),
        ("stddev_over_time(m[1m])", 60, np.std),
        ("resets(m[5s])", 5, lambda window: (np.diff(window) < 0).sum()),
    ],
)
def test_range_functions_agree_with_brute_force(scraped, query, width, reduce):
    db, series = scraped
    got = {(int(dict(key)["n"]), at): value for (key, at), value in points(db.promql(query, **GRID)).items()}
    expected = by_brute_force(series, width, reduce, with_stale="[" not in query)
    assert got == pytest.approx({(n, at): value for n, at, value in expected})


def test_grouping_matching_and_ranking_agree_with_brute_force(scraped):
    db, series = scraped
    groups = defaultdict(list)
    for n, at, value in by_brute_force(series, 120, np.sum):
        groups[n % 3, at].append((-value, str(n)))
    expected = {
        (frozenset({("job", str(job)), ("n", n)}), at): value / sum(other for other, _ in members)
        for (job, at), members in groups.items()
        for value, n in sorted(members)[:2]
    }
    query = (
        "topk by (job) (2, sum_over_time(m[2m])) / on (job) group_left sum without (n) (sum_over_time(m[2m]))"
    )
    assert points(db.promql(query, **GRID)) == pytest.approx(expected)


@pytest.mark.usefixtures("only_plans")
def test_labels_are_worked_out_per_series_and_not_per_sample(scraped, monkeypatch):
    sizes, picked = [], labels.picked
    monkeypatch.setattr(
        labels, "picked", lambda texts, *rest: sizes.append(len(texts)) or picked(texts, *rest)
    )
    scraped[0].promql("sum by (job, in_no_other_test) (rate(m[5m]))", **GRID)
    assert sizes and max(sizes) <= SERIES + 1  # and one for NULL
