"""The endpoints that tell of rules and alerts, and the one that reloads them."""

from __future__ import annotations

import asyncio
import json
from urllib.parse import urlencode

from aiohttp import web

from oncedb.formats import json_lines
from oncedb.server.prometheus.api import require_writer
from oncedb.server.prometheus.arguments import Arguments
from oncedb.server.prometheus.responses import success
from oncedb.server.prometheus.rule_listings import alert_listing, rule_listing
from oncedb.server.service import Service
from oncedb.workloads.evaluation import Evaluation, answer_of


class RuleApi:
    """Listings are made on a thread, since there may be many alerts, each with templates to expand."""

    def __init__(self, service: Service) -> None:
        self._rules, self._limits = service.rules, service.limits

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/v1/rules", self._list_rules),
            web.get("/api/v1/alerts", self._list_alerts),
            *(route("/api/v1/workload", self._workload) for route in (web.get, web.post)),
            *(route("/-/reload", self._reload) for route in (web.post, web.put)),
            web.get("/graph", self._source),
        ]

    async def _list_rules(self, request: web.Request) -> web.Response:
        arguments, statuses = Arguments(request, await request.read()), self._rules.statuses.copy()
        return await asyncio.to_thread(lambda: success(rule_listing(statuses, arguments)))

    async def _list_alerts(self, _: web.Request) -> web.Response:
        statuses = self._rules.statuses.copy()
        return await asyncio.to_thread(lambda: success(alert_listing(statuses)))

    async def _workload(self, request: web.Request) -> web.Response:
        """OnceDB's own: the latest evaluation of each query and rule, with the rows of those asked for."""
        names = Arguments(request, await request.read()).all("name")
        latest = (status.latest for status in self._rules.statuses.copy().values())
        chosen = [each for each in latest if each and (not names or each.name in names)]
        return await asyncio.to_thread(lambda: success([_report(each, bool(names)) for each in chosen]))

    async def _reload(self, request: web.Request) -> web.Response:
        require_writer(request)
        try:
            error = await asyncio.wait_for(self._rules.reload(), self._limits.query_time)
        except TimeoutError:
            raise web.HTTPServiceUnavailable(text="the reload waits for an evaluation to end\n") from None
        if error:
            raise web.HTTPInternalServerError(text=f"failed to reload config: {error}\n")
        return web.Response()

    async def _source(self, request: web.Request) -> web.Response:
        """Where an alert's `generatorURL` leads. There are no graphs, but there is the query's answer."""
        raise web.HTTPFound(f"api/v1/query?{urlencode({'query': Arguments(request, b'').text('g0.expr')})}")


def _report(evaluation: Evaluation, with_rows: bool) -> dict[str, object]:
    report: dict[str, object] = {"name": evaluation.name, "group": evaluation.group}
    report |= {"time": f"{evaluation.time.isoformat()}Z", "error": evaluation.error and str(evaluation.error)}
    if with_rows and not evaluation.error:
        report["rows"] = json.loads("".join(json_lines(answer_of(evaluation))))
    return report
