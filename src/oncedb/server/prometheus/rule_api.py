"""The endpoints that tell of rules."""

from __future__ import annotations

import asyncio
import json

from aiohttp import web

from oncedb.formats import json_lines
from oncedb.server.prometheus.arguments import Arguments
from oncedb.server.prometheus.responses import success
from oncedb.server.service import Service
from oncedb.workloads.evaluation import Evaluation, answer_of


class RuleApi:
    def __init__(self, service: Service) -> None:
        self._service = service

    def routes(self) -> list[web.RouteDef]:
        return [route("/api/v1/workload", self._workload) for route in (web.get, web.post)]

    async def _workload(self, request: web.Request) -> web.Response:
        """OnceDB's own: the latest evaluation of each query and rule, with the rows of those asked for."""
        names, latest = Arguments(request, await request.read()).all("name"), self._service.evaluations.copy()
        chosen = [each for each in latest.values() if not names or each.name in names]
        return await asyncio.to_thread(lambda: success([_report(each, bool(names)) for each in chosen]))


def _report(evaluation: Evaluation, with_rows: bool) -> dict[str, object]:
    report: dict[str, object] = {"name": evaluation.name, "group": evaluation.group}
    report |= {"time": f"{evaluation.time.isoformat()}Z", "error": evaluation.error and str(evaluation.error)}
    if with_rows and not evaluation.error:
        report["rows"] = json.loads("".join(json_lines(answer_of(evaluation))))
    return report
