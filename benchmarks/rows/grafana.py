"""The Node Exporter Full dashboard over HTTP, six requests at a time, against Prometheus."""

import json
import re
import statistics
from collections import defaultdict

from benchmarks.datasets import nodes
from benchmarks.datasets.metrics import END, INTERVAL, metric_databases
from benchmarks.harness.cases import Case
from benchmarks.harness.servers import metric_servers, promql_difference

HOSTS, STEP, AT_ONCE = 4, 120, 6
_SPARE = 2 * 3600  # seconds of samples after the first load's range, for refreshes to move into


def prepare(bench):
    text = (bench.corpus("dashboards") / "node-exporter-full.jsonl").read_text()
    names, span = sorted(set(re.findall(r"\b(?:node|process)_\w+", text))), bench.sized(24) * 3600
    scrapes = (span + _SPARE) // INTERVAL
    database = metric_databases(bench, f"nodes-{scrapes}", nodes.generate, names, HOSTS, scrapes)
    return database, [json.loads(line) for line in text.splitlines()], span


def run(bench, data):
    """A trial starts the servers, loads the dashboard, refreshes it twice, and turns to another host.

    Each refresh is a step later. Only the second is counted: the first may still be learning.
    """
    database, panels, span = data
    panels = bench.chosen({f"{at} {panel['query']}": panel for at, panel in enumerate(panels)}, 0.4).values()
    loading, refreshing, turning = (
        Case(f"{len(panels)} queries", part, differ=promql_difference)
        for part in ("first load", "refresh", "another host")
    )
    visits = (loading, 0, True), (refreshing, 0, False), (refreshing, 0, True), (turning, 1, True)
    spent = defaultdict(list)
    for _ in range(bench.options.trials):
        with metric_servers(bench, database) as servers:
            for number, (case, host, counted) in enumerate(visits):
                asked = [request(panel, host, END - _SPARE + number * STEP, span) for panel in panels]
                before = {each: each.cpu_seconds() for each in servers}
                case.turn(servers, lambda each, asked=asked: each.ask(asked, AT_ONCE, bench.limit()), counted)
                if counted:
                    for each in servers:
                        spent[case, each.side.name].append(each.cpu_seconds() - before[each])
    for (case, side), seconds in spent.items():
        case.figures[side]["processor time, ms"] = 1000 * statistics.median(seconds)
    yield from (refreshing, turning, loading)


def request(panel, host, end, span):
    variables = {"$node": nodes.host(host), "$job": nodes.JOB, "$__rate_interval": f"{STEP + INTERVAL}s"}
    query = re.sub(r"\$\w+", lambda name: variables[name[0]], panel["query"])
    times = {"time": end} if panel["instant"] else {"start": end - span, "end": end, "step": STEP}
    return {"query": query, **times}
