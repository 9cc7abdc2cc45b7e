"""`--alertmanager`: keeps one Alertmanager told of the notices, through its API v2."""

from __future__ import annotations

import asyncio
import logging
from base64 import b64encode
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from urllib.parse import quote_plus, unquote_to_bytes, urlsplit

import aiohttp

from oncedb.datatypes.moments import SECOND
from oncedb.errors import InvalidInputError
from oncedb.functions.promql.labels import decode
from oncedb.server.notices import RESEND, Notice, Notices
from oncedb.server.prometheus.responses import timestamp

_PATH = "/api/v2/alerts"
_BATCH = 256  # alerts in a request
_TIMEOUT = 10  # seconds for a request
_RETRY_SECONDS = 2
_LAST_SECONDS = 1  # for what is unsent when the server stops
_EXCERPT = 300  # bytes of a complaint, for the log
_BAD_ALERTS = HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY

_log = logging.getLogger(__name__)


class Alertmanager:
    def __init__(self, url: str, notices: Notices, version: str) -> None:
        self.url, login = _parsed(url)  # without credentials, so that it can be shown
        self.sent = self.failed = 0  # alerts
        self._notices = notices
        self._headers = {"User-Agent": f"OnceDB/{version}"} | ({"Authorization": login} if login else {})
        self._unsent: set[str] = set()
        self._has_news = asyncio.Event()
        self._is_closing = False
        self._trouble: str | None = None  # the last that was logged
        notices.watchers.append(self._hear)

    async def run(self, own_url: str | None) -> None:
        """Until it is closed and has nothing left to send. Alerts link to `own_url`."""
        timeout = aiohttp.ClientTimeout(total=_TIMEOUT)
        async with aiohttp.ClientSession(headers=self._headers, timeout=timeout) as client:
            await self._keep_told(client, own_url)

    def close(self) -> None:
        self._is_closing = True
        self._has_news.set()

    def _hear(self, changed: Collection[str]) -> None:
        self._unsent.update(changed)
        self._has_news.set()

    async def _keep_told(self, client: aiohttp.ClientSession, own_url: str | None) -> None:
        """News goes at once. All goes at intervals, and after a failure, since it may have restarted."""
        clock = asyncio.get_running_loop().time
        resend_at = clock() + RESEND / SECOND
        while self._unsent or not self._is_closing:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(resend_at):
                    await self._has_news.wait()
            if clock() >= resend_at:
                self._notices.forget_old()
                self._unsent, resend_at = set(self._notices.by_labels), clock() + RESEND / SECOND
            if not self._is_closing:
                self._has_news.clear()
            due, self._unsent = list(self._unsent), set()
            for first in range(0, len(due), _BATCH):
                if not await self._send(client, due[first : first + _BATCH], own_url):
                    await asyncio.sleep(_RETRY_SECONDS)
                    resend_at = clock()
                    break

    async def _send(self, client: aiohttp.ClientSession, batch: list[str], own_url: str | None) -> bool:
        """Returns whether to go on. If it finds fault with some alerts, it still takes the others."""
        known, status, trouble = self._notices.by_labels, 0, None
        if not (alerts := [_alert(labels, known[labels], own_url) for labels in batch if labels in known]):
            return True
        try:
            async with client.post(self.url, json=alerts, allow_redirects=False) as response:
                if (status := response.status) // 100 != 2:
                    complaint = await response.content.read(_EXCERPT) if status in _BAD_ALERTS else b""
                    trouble = f"status {status} {complaint.decode(errors='replace')!r}".removesuffix(" ''")
        except TimeoutError:
            trouble = f"no answer in {_TIMEOUT} seconds"
        except (aiohttp.ClientError, OSError, ValueError) as error:
            trouble = str(error)  # unlike its repr, this has no headers
        if trouble is None:
            self.sent += len(alerts)
        else:
            self.failed += len(alerts)
            if trouble != self._trouble:
                _log.warning("cannot send alerts to %s: %s", self.url, trouble)
        self._trouble = trouble
        return trouble is None or status in _BAD_ALERTS


@asynccontextmanager
async def notified(alertmanagers: Sequence[Alertmanager], own_url: str | None) -> AsyncIterator[None]:
    """Each has a task of its own, so that none waits for another."""
    tasks = [asyncio.create_task(each.run(own_url)) for each in alertmanagers]
    try:
        yield
    finally:
        for each in alertmanagers:
            each.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*tasks), _LAST_SECONDS)


def _alert(labels: str, notice: Notice, own_url: str | None) -> dict[str, object]:
    link = own_url and f"{own_url}/graph?g0.expr={quote_plus(notice.expression.strip())}&g0.tab=1"
    return {
        "labels": decode(labels),
        "annotations": notice.annotations,
        "startsAt": timestamp(notice.starts),
        "endsAt": timestamp(notice.ends),
    } | ({"generatorURL": link} if link else {})


def _parsed(url: str) -> tuple[str, str | None]:
    """Where alerts go, and the header that logs in. The error leaves out a URL that it cannot take apart."""
    with suppress(ValueError):
        parts = urlsplit(url)
        login, _, place = parts.netloc.rpartition("@")
        has_more = parts.query or parts.fragment or "@" in parts.path
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not has_more:
            user, _, password = login.partition(":")
            header = f"Basic {b64encode(unquote_to_bytes(f'{user}:{password}')).decode()}" if login else None
            return f"{parts.scheme}://{place}{parts.path.rstrip('/').removesuffix(_PATH)}{_PATH}", header
    raise InvalidInputError(
        "--alertmanager takes a URL of the form http[s]://[USER:PASSWORD@]HOST[:PORT][/PATH]",
        hint="In a password, write / as %2F, ? as %3F and # as %23.",
    )
