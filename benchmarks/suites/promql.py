"""Single range queries over HTTP, against Prometheus and, if it is there, VictoriaMetrics."""

from contextlib import ExitStack

import numpy as np

from benchmarks.datasets.metrics import END, INTERVAL, Samples, metric_databases
from benchmarks.harness.bench import Unavailable
from benchmarks.harness.cases import Case
from benchmarks.harness.servers import metric_servers, promql_difference, victoria_metrics

SCRAPES, STEP = 1440, 60
QUERIES = (
    "sum by (job) (rate(m[5m]))",
    "topk(10, sum_over_time(m[5m]))",
    "max(quantile_over_time(0.9, m[30m]))",
    "avg by (job) (m)",
    "sum(increase(m[1h]))",
    "max by (job) (max_over_time(m[1h]))",
    'rate(m{instance="i7"}[5m])',
    'sum by (job) (rate(m{code=~"5.."}[5m])) / sum by (job) (rate(m[5m]))',
    "quantile by (job) (0.9, avg_over_time(m[10m]))",
    "sum_over_time(m[5m])",
)


def generate(series):
    """Counters with a few resets."""
    random = np.random.default_rng(0)
    values = (random.random((series, SCRAPES)) * random.uniform(1, 100, (series, 1))).cumsum(axis=1)
    for row in range(0, series, 7):
        reset = random.integers(1, SCRAPES)
        values[row, reset:] -= values[row, reset - 1]
    labels = [
        {
            "__name__": "m",
            "job": f"j{n % 10}",
            "instance": f"i{n // 10}",
            "code": ("200", "404", "500")[n % 3],
        }
        for n in range(series)
    ]
    return Samples(labels, (values + 10_000).round(3))


def prepare(bench):
    series = bench.sized(1000, least=80)
    return series, metric_databases(bench, f"counters-{series}", generate, series)


def run(bench, data):
    """Each run of a query is for a later time, as a dashboard's refresh is. The first is shown apart."""
    (series, database), span, repeats = data, SCRAPES * INTERVAL - STEP, bench.options.repeats
    with metric_servers(bench, database) as servers, ExitStack() as stack:
        try:
            text = b"".join(generate(series).texts())
            servers.append(stack.enter_context(victoria_metrics(bench, text, series * SCRAPES, END)))
        except Unavailable as reason:
            print(f"Without VictoriaMetrics: {reason}")
        for query in bench.chosen(dict.fromkeys(QUERIES)):
            first, later = (Case(query, part, differ=promql_difference) for part in ("first", "repeat"))
            for number, end in enumerate(range(END - repeats * STEP, END + 1, STEP)):
                asked = [{"query": query, "start": end - span, "end": end, "step": STEP, "nocache": 1}]
                (later if number else first).turn(servers, lambda s, a=asked: s.ask(a, 1, bench.limit()))
            yield from (later, first)
