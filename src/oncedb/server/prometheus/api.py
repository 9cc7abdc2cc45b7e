"""The endpoints."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from aiohttp import web

from oncedb.bounded_cache import BoundedCache
from oncedb.columns.vectors import Relation
from oncedb.errors import Error, OutOfMemoryError, ParseError
from oncedb.metrics.storing import has_metrics
from oncedb.metrics.times import Period
from oncedb.server.accounts import Account
from oncedb.server.prometheus.arguments import Arguments, BadDataError, invalid
from oncedb.server.prometheus.listings import Listings, status
from oncedb.server.prometheus.remote_write import read_write_request
from oncedb.server.prometheus.responses import TRUNCATED, success
from oncedb.server.prometheus.results import result_json, result_type
from oncedb.server.service import Service
from oncedb.session.requests import PromqlRequest

T = TypeVar("T")

ACCOUNT = web.RequestKey("account", Account)
PROBES = "/-/ready", "/-/healthy"  # which need no password

_PROMQL_VERSION = "3.0.0"  # Grafana chooses its ways by the number
_SHORT_QUERY = 4096  # characters; a longer one is parsed on a thread
_FEW_ROWS = 20_000  # more are written on a thread
_FEW_BYTES = 1 << 17  # a larger write is read on a thread
_MOST_METRICS, _MOST_METADATA = 100_000, 1 << 24  # whose metadata is kept, and its characters
_EXPANSION = 8  # how many times the largest request a write may be, once decompressed


class Api:
    def __init__(self, service: Service) -> None:
        self._service, self._limits, self._sessions = service, service.limits, service.sessions
        self._writer = service.sessions.open(writes=True)
        self._described = BoundedCache[str, dict[str, str]](_MOST_METRICS, _MOST_METADATA)

    def routes(self) -> list[web.RouteDef]:
        reads: dict[str, Callable[[web.Request], Awaitable[web.Response]]] = {
            "query": self._query,
            "query_range": self._query_range,
            "series": self._series,
            "labels": self._labels,
            "label/{name}/values": self._label_values,
            "status/buildinfo": self._build_info,
            "status/tsdb": self._status,
            "metadata": self._metadata,
            "query_exemplars": self._exemplars,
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

    async def _exemplars(self, _: web.Request) -> web.Response:
        """They are not stored, but Grafana asks for them."""
        return success([])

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
        kind, seconds = (
            kind if period.is_instant else "matrix",
            arguments.seconds_allowed(self._limits.query_time),
        )
        found = self._service.scheduler.at_once(text, period) or await self._run(text, period, seconds)
        if (rows := found.rows) > self._limits.samples:
            raise OutOfMemoryError(
                f"the result has {rows:,} samples, and the limit is {self._limits.samples:,}"
            )
        result, is_whole = await _perhaps_on_thread(rows > _FEW_ROWS, lambda: result_json(found, kind, limit))
        ending = "" if is_whole else f',"warnings":["{TRUNCATED}"]'
        parts = f'{{"status":"success","data":{{"resultType":"{kind}","result":', f"}}{ending}}}"
        return web.Response(body=result.join(map(str.encode, parts)), content_type="application/json")

    async def _run(self, text: str, period: Period, seconds: float) -> Relation:
        try:
            async with asyncio.timeout(seconds):
                request = PromqlRequest(text, period, spreads_labels=False)
                return (await self._service.scheduler.query(request, self._sessions.profile)).relation
        except TimeoutError:
            raise TimeoutError(f"query timed out after {seconds:g} seconds") from None

    async def _series(self, request: web.Request) -> web.Response:
        if not Arguments(request, await request.read()).all("match[]"):
            raise BadDataError("no match[] parameter provided")
        return await self._listing(request, Listings.series)

    async def _labels(self, request: web.Request) -> web.Response:
        return await self._listing(request, Listings.names)

    async def _label_values(self, request: web.Request) -> web.Response:
        name = _unescaped(request.match_info["name"])
        return await self._listing(request, lambda it: it.values(name))

    async def _listing(
        self, request: web.Request, listed: Callable[[Listings], Sequence[object]]
    ) -> web.Response:
        arguments = Arguments(request, await request.read())
        limit, bounds = arguments.limit(), (arguments.bound("start"), arguments.bound("end"))

        def respond() -> web.Response:
            selectors, snapshot = arguments.selectors(), self._sessions.database.snapshot()
            found = listed(Listings(snapshot, selectors, *bounds)) if has_metrics(snapshot) else []
            return success(found[:limit], is_whole=limit is None or len(found) <= limit)

        return await asyncio.to_thread(respond)

    async def _status(self, request: web.Request) -> web.Response:
        limit = Arguments(request, await request.read()).limit() or 10
        return await asyncio.to_thread(lambda: success(status(self._sessions.database.snapshot(), limit)))

    async def _metadata(self, request: web.Request) -> web.Response:
        """A `limit` below 0 is none, as in Prometheus."""
        arguments = Arguments(request, await request.read())
        metric, limit = (
            arguments.text("metric"),
            None if arguments.text("limit")[:1] == "-" else arguments.limit(),
        )
        found = sorted(each for each in self._described.items() if metric in ("", each[0]))
        return success({name: [description] for name, description in found[:limit]})

    async def _write(self, request: web.Request) -> web.Response:
        """Prometheus sends a request again after a 5xx, and drops it after a 4xx."""
        require_writer(request)
        kind = (
            request.headers.get("Content-Type", "")
            .replace(" ", "")
            .removesuffix(";proto=prometheus.WriteRequest")
        )
        if (kind, request.headers.get("Content-Encoding", "snappy")) != ("application/x-protobuf", "snappy"):
            raise web.HTTPUnsupportedMediaType(
                text="only remote write 1.0 is supported: protobuf, in snappy\n"
            )
        body, most = await request.read(), _EXPANSION * self._limits.request_bytes
        try:
            samples, left_out, metadata = await _perhaps_on_thread(
                len(body) > _FEW_BYTES, lambda: read_write_request(body, most)
            )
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
        self._service.scheduler.counts["samples_written"] += len(samples.times)
        for metric, description in metadata.items():
            self._described.put(metric, description, len(metric) + sum(map(len, description.values())))
        if left_out:
            raise web.HTTPBadRequest(
                text=f"{len(left_out)} series were left out, the first because {left_out[0]}\n"
            )
        return web.Response(status=204)


async def _perhaps_on_thread(is_long: bool, work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work) if is_long else work()


def _unescaped(name: str) -> str:
    """In an address, the label `a.b` is `U__a_2e_b`."""

    def character(escape: re.Match[str]) -> str:
        return chr(int(escape[1], 16)).encode(errors="replace").decode() if escape[1] else "_"

    return re.sub(r"_([0-9a-fA-F]{0,5})_", character, name[3:]) if name.startswith("U__") else name


def require_writer(request: web.Request) -> None:
    if not (account := request[ACCOUNT]).writes:
        raise web.HTTPForbidden(text=f'the user "{account.name}" is read-only; see --allow-writes\n')
