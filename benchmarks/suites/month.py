"""A simulated month of 10,000 series with churn and a week's retention, beside rules and a dashboard."""

import json
import re
import statistics
from pathlib import Path

import numpy as np

from benchmarks.datasets import nodes
from benchmarks.datasets.metrics import END, INTERVAL
from benchmarks.harness.cases import Case
from benchmarks.harness.databases import size_on_disk
from benchmarks.harness.engines import Engine, timed
from benchmarks.harness.memory import allocated_bytes, anonymous_bytes
from benchmarks.rows.grafana import STEP, request

DAYS, PARTS, RETENTION, HOUR = 30, 6, "7d", 3600
SCRAPES = HOUR // INTERVAL
SINGLY = 4  # of each hour's scrapes, the last are loaded one by one, and the others at once
CHURN = 3  # hours, after which the oldest host but one gives way to a new one
RULES = """
groups:
- name: nodes
  rules:
  - record: instance:cpu:rate5m
    expr: sum by (instance) (rate(node_cpu_seconds_total{mode!="idle"}[5m]))
  - record: instance:received:rate1h
    expr: sum by (instance) (rate(node_network_receive_bytes_total[1h]))
  - {alert: Busy, expr: "instance:cpu:rate5m > scalar(avg(instance:cpu:rate5m))", for: 5m}
"""


def run(bench, _):
    text = (bench.corpus("dashboards") / "node-exporter-full.jsonl").read_text()
    hours, series = bench.sized(DAYS * 24 // PARTS, least=6), bench.sized(10_000, least=1000)
    opening = (
        (Engine.connect, "month"),
        (Engine.execute, f"SET retention = '{RETENTION}'"),
        (begin, text, series),
    )
    with bench.workers(None, *opening, sides=bench.ours[-1:]) as [worker]:
        for part in range(PARTS):
            case = Case(f"to day {(part + 1) * hours / 24:g}", "a refresh of the dashboard")
            seconds, figures = worker.call(go_on, range(part * hours, (part + 1) * hours))
            case.turns[worker.side.name], case.figures[worker.side.name] = seconds, figures
            yield case


def begin(engine, text, series):
    engine.month = Month(engine.db, text, series)


def go_on(engine, hours):
    month, refreshes, loads, rules, sizes, memory = engine.month, [], [], [], [], []
    for hour in hours:
        loads.append(timed(month.load, hour)[0])
        rules.append(timed(month.evaluate)[0])
        if hour % 6 == 5:
            month.show(hour, STEP)
            refreshes.append(timed(month.show, hour, 0)[0])
        sizes.append(sum(map(size_on_disk, Path().glob("month*"))) / 1e6)
        memory.append(anonymous_bytes() / 1e6)
    [(series,)] = engine.db.sql("SELECT count(*) FROM series").fetchall()
    [(samples,)] = engine.db.sql("SELECT count(*) FROM samples").fetchall()
    return refreshes, {
        "MB resident": statistics.median(memory),
        "MB allocated": allocated_bytes() / 1e6,
        "MB on disk, at most": max(sizes),
        "series": series,
        "bytes a sample": sizes[-1] * 1e6 / samples,
        "an hour's loads, ms": 1000 * statistics.mean(loads),
        "an hour's rules, ms": 1000 * statistics.mean(rules),
    }


class Month:
    """Each hour repeats one made-up hour, but counters go on from where they were."""

    def __init__(self, db, text, series):
        names = sorted(set(re.findall(r"\b(?:node|process)_\w+", text)))
        self.each = len(nodes.generate(names, 1, 1).labels)
        self.hour = nodes.generate(names, max(series // self.each, 2), SCRAPES)
        rises = (np.diff(self.hour.values) >= 0).all(axis=1) * (
            self.hour.values[:, -1] - self.hour.values[:, 0]
        )
        self.db, self.rises, self.workload = db, rises[:, None], db.workload(RULES)
        self.panels, self.labels = list(map(json.loads, text.splitlines())), self.label_sets(0)

    def label_sets(self, hour):
        from oncedb.functions.promql.labels import encode

        others, replaced = len(self.hour.labels) // self.each - 1, hour // CHURN
        hosts = [0, *(1 + at + others * ((replaced + others - 1 - at) // others) for at in range(others))]
        return [
            encode(it | {"instance": nodes.host(hosts[at // self.each])})
            for at, it in enumerate(self.hour.labels)
        ]

    def load(self, hour):
        from oncedb.metrics.samples import Samples

        self.labels = self.labels if hour % CHURN else self.label_sets(hour)
        values, times = (
            (self.hour.values + self.rises * hour).round(2),
            END + hour * HOUR + np.arange(SCRAPES) * INTERVAL,
        )
        for part in (slice(-SINGLY), *(slice(at, at + 1) for at in range(SCRAPES - SINGLY, SCRAPES))):
            owners = np.arange(len(values)).repeat(len(times[part]))
            micros = np.tile(times[part] * 10**6, len(values))
            self.db.load_metrics(Samples(self.labels, owners, micros, values[:, part].ravel()))

    def evaluate(self):
        assert not any(each.error for each in self.workload.catch_up())

    def show(self, hour, ago):
        asked = [request(panel, 0, END + (hour + 1) * HOUR - ago, 24 * HOUR) for panel in self.panels]
        assert sum(len(self.db.promql(**each)) > 0 for each in asked) > len(asked) * 0.8
