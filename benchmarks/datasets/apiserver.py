"""Made-up metrics of a Kubernetes API server, with the names and labels that its rule files read."""

import itertools

import numpy as np
import pyarrow as pa

RESOURCES = ("pods", "configmaps", "leases", "secrets", "services", "events", "endpoints", "nodes")
HANDLERS = (
    ("GET", "resource"),
    ("LIST", "namespace"),
    ("LIST", "cluster"),
    ("WATCH", "cluster"),
    *((verb, "resource") for verb in ("POST", "PUT", "PATCH", "DELETE")),
)
BUCKETS = ("0.1", "0.4", "1.0", "2.0", "5.0", "10.0", "30.0", "+Inf")
CODES = ("200", "404", "500")

_LOAD_SECONDS = 6 * 3600  # loaded at a time
_BAD_SECONDS = 40 * 60  # at the end, when a third of the requests fail


def load_apiserver(db, start, end, *, interval=30, instances=3, resources=4, seed=6):
    """Counters under a daily load. Each instance is scraped at its own phase, and restarts once.

    Returns the number of series, and of samples.
    """
    random, times = np.random.default_rng(seed), np.arange(start, end, interval, dtype=float)
    series = []
    for instance in range(instances):
        restart = random.integers(1, len(times))
        for resource, (verb, scope) in itertools.product(RESOURCES[:resources], HANDLERS):
            labels = {"cluster": "prod", "job": "apiserver", "instance": f"10.0.0.{instance + 1}:6443"}
            labels |= {"resource": resource, "verb": verb, "scope": scope}
            for more, counts in _requests(random, times, interval, end):
                totals = np.cumsum(counts, dtype=float)
                totals[restart:] -= totals[restart - 1]
                series.append((labels | more, instance * interval / instances, totals))
    names = {name for labels, _, _ in series for name in labels}
    columns = {name: pa.array([labels.get(name, "") for labels, _, _ in series]) for name in names}
    for first in range(0, len(times), rows := _LOAD_SECONDS // interval):
        part = slice(first, first + rows)
        owners = np.arange(len(series), dtype=np.int32).repeat(len(times[part]))
        table = {name: pa.DictionaryArray.from_arrays(owners, values) for name, values in columns.items()}
        table["timestamp"] = np.concatenate([times[part] + phase for _, phase, _ in series])
        table["value"] = np.concatenate([totals[part] for _, _, totals in series])
        db.load_metrics(pa.table(table))
    return len(series), len(series) * len(times)


def _requests(random, times, interval, end):
    """For each counter of one handler: its further labels, and what it gains in each interval."""
    per_second = random.uniform(0.2, 5) * (1 + 0.5 * np.sin(times * 2 * np.pi / 86_400))
    requests = random.poisson(per_second * interval)
    failed = random.binomial(requests, np.where(times > end - _BAD_SECONDS, 0.33, 0.001))
    missing = random.binomial(requests - failed, 0.03)
    for code, counts in zip(CODES, (requests - failed - missing, missing, failed), strict=True):
        yield {"__name__": "apiserver_request_total", "code": code}, counts
    yield {"__name__": "apiserver_request_sli_duration_seconds_count"}, requests
    slower = requests
    for bound in BUCKETS:
        slower = random.binomial(slower, 0 if bound == "+Inf" else 0.15)
        yield {"__name__": "apiserver_request_sli_duration_seconds_bucket", "le": bound}, requests - slower
