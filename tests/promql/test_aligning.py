"""Plans that spare a join or a sort give what the general plans give."""

import math
import random

import numpy as np
import pyarrow as pa
import pytest
from promql_scripts import points

import oncedb
from oncedb.metrics.times import period
from oncedb.plan.nodes import Join
from oncedb.plan.traversal import nodes
from oncedb.promql import lowering
from oncedb.promql.syntax import parse
from oncedb.promql.timing import timing

pytestmark = pytest.mark.usefixtures("only_plans")

GRID = {"start": 0, "end": 600, "step": 20}
VALUES = (0.0, 1.0, 2.0, 2.5, -3.0, 7.0, 11.0, math.inf, -math.inf, math.nan)
GROUPINGS = ("by (a)", "by (a, b)", "", "without (n)", "without (n, b)")
MATCHINGS = ("", "", "", "", "on (a)", "on (a, b)", "ignoring (n)", "ignoring (b)", "on ()")
OPERATORS = ("+", "-", "*", "/", "^", ">", "!=", ">= bool")
AGGREGATIONS = ("sum", "sum", "avg", "min", "max", "count", "group", "stddev")


def sparse():
    """Series that come and go, so that groups lack some operands at some steps."""
    draw, db = random.Random(6), oncedb.connect()
    rows = [
        {"__name__": name, "a": ("x", "y", "")[n % 3], "b": str(n % 2), "n": str(n), "timestamp": time}
        for name in "mk"
        for n in range(30)
        for time in range(0, 600, 20)
        if draw.random() < 0.15
    ]
    values = np.array(draw.choices(VALUES, (9,) * 7 + (1,) * 3, k=len(rows)))
    db.load_metrics(pa.Table.from_pylist(rows).append_column("value", pa.array(values)))
    return db


def expression(draw, grouping, depth):
    if not depth or draw.random() < 0.2:
        operand = draw.choice(("last_over_time(m[20s])", "sum_over_time(k[40s])", "-k", "absent_name"))
        return "vector(2)" if draw.random() < 0.1 else f"{draw.choice(AGGREGATIONS)} {grouping} ({operand})"
    left, right = (expression(draw, grouping, depth - 1) for _ in range(2))
    if draw.random() < 0.25:
        left, right = draw.sample((left, "(1 + 1)"), 2)
        return f"({left} {draw.choice(OPERATORS)} {right})"
    return (
        f"({left} {draw.choice((*OPERATORS, 'or', 'or', 'and', 'unless'))} {draw.choice(MATCHINGS)} {right})"
    )


def outcome(db, query):
    try:
        return points(db.promql(query, **GRID))
    except oncedb.InvalidInputError:
        return {"error": 1}


def joins(query):
    plan = lowering.lower(parse(query), timing(period(0, None, None, None), ())[0], has_tables=True).plan
    return sum(isinstance(node, Join) for node in nodes(plan))


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("(sum by (a) (m) or vector(0)) / max by (a) (k) * 2", 0),
        ("sum by (a) (m) > 1 and on (a) sum by (a) (k) > 2", 0),
        ("sum by (a) (m) / sum by (b) (k)", 1),
        ("sum by (a, b) (m) and on (a) sum by (a, b) (k)", 1),
        ("sum by (a) (m) / on (a) group_left sum by (a) (k)", 1),
        ("sum by (__name__) (m) and sum by (__name__) (k)", 1),
    ],
)
def test_only_operands_of_one_grouping_need_no_join(query, count):
    assert joins(query) == count


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
def test_aligned_operands_give_what_joins_give(seed, monkeypatch):
    draw, ours, theirs = random.Random(seed), sparse(), sparse()
    queries = [expression(draw, draw.choice(GROUPINGS), 2) for _ in range(10)]
    found = [outcome(ours, query) for query in queries]
    monkeypatch.setattr(lowering, "aligned", lambda *_: None)
    for query, answer in zip(queries, found, strict=True):
        assert answer == pytest.approx(outcome(theirs, query), nan_ok=True), query
    assert sum(map(len, found)) > 100


@pytest.mark.parametrize("rank", [0, 0.25, 0.5, 0.9, 1])
def test_a_constant_rank_gives_what_a_varying_one_gives(rank):
    db, query = sparse(), "quantile by (b) ({}, last_over_time(m[20s]))"
    found = outcome(db, query.format(rank))
    assert found == pytest.approx(outcome(db, query.format(f"scalar(vector({rank}))")), nan_ok=True)
    assert {math.isnan(value) for value in found.values()} == {True, False}
