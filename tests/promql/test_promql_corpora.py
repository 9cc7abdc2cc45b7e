"""Prometheus's own tests, and other people's rule files, from ../shared/corpora."""

import re
from concurrent.futures import ProcessPoolExecutor
from dataclasses import fields, is_dataclass
from multiprocessing import get_context

import pytest
import yaml
from promql_scripts import load, run_script

from oncedb.promql.syntax import Selector, parse
from oracle import shared
from thresholds import sealing

pytestmark = pytest.mark.slow


def in_blocks_by_plans(script):
    with sealing():
        return run_script(script, disabled_rules="use_grids")


@pytest.mark.parametrize("run", [run_script, in_blocks_by_plans])
def test_prometheus_s_tests_pass(run):
    scripts = [path.read_text() for path in shared("corpora/promql").glob("*.test")]
    parts = [part for script in scripts for part in re.split(r"(?m)^clear$", script)]
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        counts, failures = zip(*pool.map(run, parts), strict=True)
    assert [failure for each in failures for failure in each] == []
    assert sum(counts) > 600


def selectors(node):
    if isinstance(node, Selector):
        yield node
    elif is_dataclass(node) or isinstance(node, tuple):
        for part in node if isinstance(node, tuple) else [getattr(node, f.name) for f in fields(node)]:
            yield from selectors(part)


def a_series_for(selector):
    """The labels of one that it is likely to match."""
    labels = {"instance": "a"}
    for matcher in selector.matchers:
        if matcher.operator in ("=", "=~"):
            labels[matcher.label] = re.sub(r"[()\\]|\|.*", "", matcher.value).replace(
                ".", "0" if matcher.operator == "=~" else "."
            )
    return "{" + ",".join(f'{name}="{value}"' for name, value in labels.items()) + "}"


@pytest.mark.parametrize(
    "name", ["kube-apiserver-slo", "node-exporter", "sloth-home-wifi", "sloth-kubernetes-apiserver"]
)
def test_every_rule_s_expression_runs(db, name):
    documents = yaml.safe_load_all(shared(f"corpora/rules/{name}.yml").read_text())
    groups = [group for each in documents if each for group in each.get("spec", each)["groups"]]
    queries = {str(rule["expr"]): None for group in groups for rule in group["rules"]}
    series = {a_series_for(selector) for query in queries for selector in selectors(parse(query))}
    load(db, 60, [f"{labels} {at}+{at}x20" for at, labels in enumerate(sorted(series), 1)])
    answered = [query for query in queries if db.promql(query, start=600, end=1200, step=60).fetchall()]
    assert len(answered) > len(queries) / 4
