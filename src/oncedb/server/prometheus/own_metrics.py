"""`/metrics`: the server's own counters, in Prometheus's text format."""

from __future__ import annotations

import mmap
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from aiohttp import web

from oncedb.server.service import Service

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})

_Values = float | Mapping[str, float]  # one, or one for each set of labels as it is written


class OwnMetrics:
    def __init__(self, service: Service) -> None:
        self._service, self._started = service, time.time()
        self._requests = Counter[tuple[str, int]]()
        self._seconds = defaultdict[str, float](float)

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/metrics", self._metrics)]

    def count(self, request: web.Request, status: int, seconds: float) -> None:
        """By its route and not its path, so that no client can add a series."""
        resource = request.match_info.route.resource
        handler = "other" if resource is None else resource.canonical
        self._requests[handler, status] += 1
        self._seconds[handler] += seconds

    async def _metrics(self, _: web.Request) -> web.Response:
        lines: list[str] = []
        for name, meaning, values in self._families():
            kind = "counter" if name.endswith("_total") else "gauge"
            lines += f"# HELP {name} {meaning}.\n", f"# TYPE {name} {kind}\n"
            series = values if isinstance(values, Mapping) else {"": values}
            lines += (f"{name}{labels} {value}\n" for labels, value in series.items())
        return web.Response(body="".join(lines).encode(), headers={"Content-Type": _CONTENT_TYPE})

    def _families(self) -> Iterator[tuple[str, str, _Values]]:
        service, rules, counts = self._service, self._service.rules, self._service.scheduler.counts
        requests = {_labels(handler=at, code=str(code)): n for (at, code), n in self._requests.items()}
        seconds = {_labels(handler=handler): total for handler, total in self._seconds.items()}
        yield "oncedb_build_info", "Always 1", {_labels(version=service.version): 1}
        yield "oncedb_http_requests_total", "HTTP requests that have ended", requests
        yield "oncedb_http_request_seconds_total", "Time that they took", seconds
        yield "oncedb_queries_total", "Queries given to the scheduler, by either protocol", counts["queries"]
        yield "oncedb_running_statements", "Statements or batches that are running", service.scheduler.running
        yield "oncedb_samples_written_total", "Samples stored by remote write", counts["samples_written"]
        groups = {task.group or "": _labels(rule_group=task.group or "") for task in rules.statuses}
        for name, meaning, tally in (
            ("oncedb_rule_evaluations_total", "Evaluations of rules", rules.evaluations),
            ("oncedb_rule_evaluation_failures_total", "Evaluations of rules that failed", rules.failures),
        ):
            yield name, meaning, {labels: tally[group] for group, labels in groups.items()}
        targets = {_labels(alertmanager=each.url): each for each in service.alertmanagers}
        sent, failed = (
            {at: it.sent for at, it in targets.items()},
            {at: it.failed for at, it in targets.items()},
        )
        yield "oncedb_notifications_sent_total", "Alerts that an Alertmanager took", sent
        yield "oncedb_notifications_failed_total", "Alerts in requests to an Alertmanager that failed", failed
        yield "oncedb_config_last_reload_successful", "Whether the last reload worked", int(rules.is_loaded)
        yield "oncedb_config_last_reload_success_timestamp_seconds", "When one last did", rules.loaded_at
        yield "process_cpu_seconds_total", "User and system CPU time", time.process_time()
        with suppress(OSError):  # only Linux tells
            resident = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
            yield "process_resident_memory_bytes", "Resident memory, with mapped files", resident
        yield "process_start_time_seconds", "When the server started", self._started


def _labels(**labels: str) -> str:
    return "{" + ",".join(f'{name}="{value.translate(_ESCAPES)}"' for name, value in labels.items()) + "}"
