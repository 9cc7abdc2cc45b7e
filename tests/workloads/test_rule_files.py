"""Other people's rule files, from ../shared/corpora, against the same rules run one by one."""

import re

import numpy as np
import pytest
from in_order import approximately, load, run_in_order, stored

import oncedb
from benchmarks.datasets.apiserver import load_apiserver
from oracle import shared

pytestmark = pytest.mark.slow

END = 7200  # of the replay
TIMES = range(END - 3600, END + 1, 60)


def load_counters(db, counters):
    """Each is labels, and what it gains at each scrape."""
    load(db, [(labels, t, gain * at) for labels, gain in counters for at, t in enumerate(TIMES)])


def kube(db):
    load_apiserver(db, TIMES[0], END, interval=60, instances=1, resources=1)


def sloth_apiserver(db):
    requests, seconds = "apiserver_request_total", "apiserver_request_duration_seconds"
    counters = [({"__name__": requests, "code": code}, gain) for code, gain in (("200", 90), ("429", 7))]
    counters.append(({"__name__": f"{seconds}_count", "verb": "GET"}, 97))
    load_counters(db, [*counters, ({"__name__": f"{seconds}_bucket", "verb": "GET", "le": "0.4"}, 60)])


def wifi(db):
    random, name = np.random.default_rng(6), "unifipoller_client_satisfaction_ratio"
    load(db, [({"__name__": name, "mac": mac}, t, random.uniform(0.2, 1)) for mac in "abc" for t in TIMES])


def node(db):
    """Every metric that the file reads, on two hosts that are in trouble."""
    text = shared("corpora/rules/node-exporter.yml").read_text()
    counters = []
    for at, name in enumerate(sorted(set(re.findall(r"(?<![:\w])node_\w+(?=[{\s)])", text)))):
        variants = [{"device": "sda", "fstype": "ext4", "mountpoint": "/"}]
        if name == "node_cpu_seconds_total":
            variants = [{"cpu": cpu, "mode": mode} for cpu in "01" for mode in ("idle", "user")]
        if name == "node_load1":
            variants = [{}]
        for host, gain in ("a", 1 + at % 5), ("b", 40 - at):
            counters += [
                ({"__name__": name, "job": "node-exporter", "instance": host} | v, gain) for v in variants
            ]
    load_counters(db, counters)


@pytest.mark.parametrize(
    ("name", "generate"),
    [
        ("kube-apiserver-slo", kube),
        ("node-exporter", node),
        ("sloth-home-wifi", wifi),
        ("sloth-kubernetes-apiserver", sloth_apiserver),
    ],
)
def test_a_rule_file_runs_as_it_stands(db, name, generate):
    path, expected = shared(f"corpora/rules/{name}.yml"), oncedb.connect(sharing=False)
    generate(db)
    generate(expected)
    start = END - (180 if generate is kube else 60)  # some of its rules read the step before, 3 minutes ago
    evaluations = db.workload(path).replay(start, END)
    run_in_order(expected, path.read_text(), start, END)
    assert stored(db) == approximately(stored(expected))
    answered = {each.name for each in evaluations if len(each.result)}
    assert answered >= set(re.findall(r"record: (\S+)", path.read_text()))
    assert stored(db, "ALERTS")
    texts = [cell for each in evaluations for row in each.result for cell in row if isinstance(cell, str)]
    assert not [text for text in texts if "{{" in text or "<error" in text]
