"""The endpoints."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from aiohttp import web

from oncedb.columns.datum import to_datums
from oncedb.errors import Error, OutOfMemoryError, ParseError
from oncedb.functions.promql.labels import decode
from oncedb.metrics.storing import has_metrics
from oncedb.metrics.times import Period
from oncedb.server.accounts import Account
from oncedb.server.prometheus.arguments import Arguments, BadDataError, invalid
from oncedb.server.prometheus.metadata import series_query, unescaped_name
from oncedb.server.prometheus.remote_write import read_write_request
from oncedb.server.prometheus.responses import TRUNCATED, success
from oncedb.server.prometheus.results import result_json, result_type
from oncedb.server.service import Service
from oncedb.session.answers import Answer
from oncedb.session.requests import PromqlRequest, Request

T = TypeVar("T")

ACCOUNT = web.RequestKey("account", Account)
PROBES = "/-/ready", "/-/healthy"  # which need no password

_PROMQL_VERSION = "3.0.0"  # Grafana chooses its ways by the number
_SHORT_QUERY = 4096  # characters; a longer one is parsed on a thread
_FEW_ROWS = 1000  # more are written on a thread
_EXPANSION = 8  # how many times the largest request a write may be, once decompressed


class Api:
    def __init__(self, service: Service) -> None:
        self._service, self._limits, self._sessions = service, service.limits, service.sessions
        self._writer = service.sessions.open(writes=True)

    def routes(self) -> list[web.RouteDef]:
        reads: dict[str, Callable[[web.Request], Awaitable[web.Response]]] = {
            "query": self._query,
            "query_range": self._query_range,
            "series": self._series,
            "labels": self._labels,
            "label/{name}/values": self._label_values,
            "status/buildinfo": self._build_info,
            # What is not stored, but Grafana asks for.
            "metadata": _constant({}),
            "query_exemplars": _constant([]),
        }
        return [
            *(
                route(f"/api/v1/{path}", read)
                for path, read in reads.items()
                for route in (web.get, web.post)
            ),
            *(web.get(path, self._probe) for path in PROBES),
            web.post("/api/v1/write", self._write),
        ]

    async def _probe(self, request: web.Request) -> web.Response:
        return web.Response(text=f"OnceDB is {request.path.rpartition('/')[2].capitalize()}.\n")

    async def _build_info(self, _: web.Request) -> web.Response:
        unknown = dict.fromkeys(("branch", "buildUser", "buildDate", "goVersion"), "")
        return success({"version": _PROMQL_VERSION, "revision": f"oncedb {self._service.version}", **unknown})

    async def _query(self, request: web.Request) -> web.Response:
        arguments = Arguments(request, await request.read())
        return await self._evaluate(arguments, arguments.instant_period())

    async def _query_range(self, request: web.Request) -> web.Response:
        arguments = Arguments(request, await request.read())
        return await self._evaluate(arguments, arguments.range_period(self._limits.points))

    async def _evaluate(self, arguments: Arguments, period: Period) -> web.Response:
        text, limit = arguments.text("query"), arguments.limit()
        arguments.check_lookback()
        try:
            kind = await _perhaps_on_thread(len(text) > _SHORT_QUERY, lambda: result_type(text))
        except ParseError as error:
            raise invalid("query", error.message) from None
        answer = await self._run(PromqlRequest(text, period, spreads_labels=False), arguments)
        if (rows := answer.relation.rows) > self._limits.samples:
            raise OutOfMemoryError(
                f"the result has {rows:,} samples, and the limit is {self._limits.samples:,}"
            )
        kind = kind if period.is_instant else "matrix"
        result, is_whole = await _perhaps_on_thread(
            rows > _FEW_ROWS, lambda: result_json(answer, kind, limit)
        )
        ending = "" if is_whole else f',"warnings":["{TRUNCATED}"]'
        parts = f'{{"status":"success","data":{{"resultType":"{kind}","result":', f"}}{ending}}}"
        return web.Response(body=result.join(map(str.encode, parts)), content_type="application/json")

    async def _run(self, request: Request, arguments: Arguments) -> Answer:
        seconds = arguments.seconds_allowed(self._limits.query_time)
        try:
            async with asyncio.timeout(seconds):
                return await self._service.scheduler.query(request, self._sessions.profile)
        except TimeoutError:
            raise TimeoutError(f"query timed out after {seconds:g} seconds") from None

    async def _series(self, request: web.Request) -> web.Response:
        if not Arguments(request, await request.read()).all("match[]"):
            raise BadDataError("no match[] parameter provided")
        return await self._listing(
            request, lambda found: sorted(found, key=lambda labels: list(labels.items()))
        )

    async def _labels(self, request: web.Request) -> web.Response:
        return await self._listing(
            request, lambda found: sorted({name for labels in found for name in labels})
        )

    async def _label_values(self, request: web.Request) -> web.Response:
        name = unescaped_name(request.match_info["name"])
        return await self._listing(
            request, lambda found: sorted({each[name] for each in found if name in each})
        )

    async def _listing(
        self, request: web.Request, listed: Callable[[Sequence[Mapping[str, str]]], Sequence[object]]
    ) -> web.Response:
        """`listed` is given the label sets of the series that match."""
        arguments = Arguments(request, await request.read())
        limit, query = (
            arguments.limit(),
            await asyncio.to_thread(series_query, arguments, self._sessions.catalog),
        )
        if not await asyncio.to_thread(lambda: has_metrics(self._sessions.database.snapshot())):
            return success([])
        [texts] = (await self._run(query, arguments)).relation.vectors

        def respond() -> web.Response:
            found = listed([decode(str(text)) for text in to_datums(texts)])
            return success(found[:limit], is_whole=limit is None or len(found) <= limit)

        return await _perhaps_on_thread(len(texts) > _FEW_ROWS, respond)

    async def _write(self, request: web.Request) -> web.Response:
        """Prometheus sends a request again after a 5xx, and drops it after a 4xx."""
        if not (account := request[ACCOUNT]).writes:
            raise web.HTTPForbidden(text=f'the user "{account.name}" is read-only; see --allow-writes\n')
        kind = (
            request.headers.get("Content-Type", "")
            .replace(" ", "")
            .removesuffix(";proto=prometheus.WriteRequest")
        )
        if (kind, request.headers.get("Content-Encoding", "snappy")) != ("application/x-protobuf", "snappy"):
            raise web.HTTPUnsupportedMediaType(
                text="only remote write 1.0 is supported: protobuf, in snappy\n"
            )
        most = _EXPANSION * self._limits.request_bytes
        try:
            samples, left_out = await asyncio.to_thread(read_write_request, await request.read(), most)
        except BadDataError as error:
            raise web.HTTPBadRequest(text=f"{error}\n") from None
        try:
            async with asyncio.timeout(self._limits.query_time):
                if len(samples.times):
                    async with self._sessions.turn_to_write:
                        await self._service.scheduler.alone(
                            self._writer, partial(self._writer.load_metrics, [samples]), may_write=True
                        )
        except TimeoutError:
            raise web.HTTPServiceUnavailable(text="another writer did not finish in time\n") from None
        except Error as error:
            raise web.HTTPInternalServerError(text=f"{error}\n") from None
        if left_out:
            raise web.HTTPBadRequest(
                text=f"{len(left_out)} series were left out, the first because {left_out[0]}\n"
            )
        return web.Response(status=204)


async def _perhaps_on_thread(is_long: bool, work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work) if is_long else work()


def _constant(data: object) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def respond(_: web.Request) -> web.Response:
        return success(data)

    return respond
