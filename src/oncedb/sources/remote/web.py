"""Files on web servers, through urllib3. Only GET is used: signed URLs and some servers allow no HEAD."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from http.client import responses
from typing import IO
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import BaseHTTPResponse, exceptions

from oncedb.redaction import redacted
from oncedb.sources.progress import report
from oncedb.sources.remote.store import (
    ATTEMPTS,
    CONNECT_SECONDS,
    CONNECTIONS,
    SILENT_SECONDS,
    ChangedError,
    CutError,
    Version,
    despite_cuts,
)
from oncedb.version import __version__

_RETRY = urllib3.Retry(
    total=None,
    connect=ATTEMPTS - 1,
    read=ATTEMPTS - 1,
    status=ATTEMPTS - 1,
    other=0,
    redirect=10,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    backoff_factor=0.1,
    raise_on_status=False,
    retry_after_max=SILENT_SECONDS,
)
_CHUNK_BYTES = 1 << 20

# By URL and ETag, for as long as any file refers to them.
_copies = weakref.WeakValueDictionary[tuple[str, str], IO[bytes]]()


class Web:
    identity = "web"  # its credentials are in its URLs

    def version(self, url: str) -> Version:
        """A file is downloaded unless it can be read in ranges, and they can be told to be of one version."""
        with _get(url, {"Range": "bytes=0-0"}) as answer:
            tag, is_certain = _tag(answer)
            if answer.status == 206 and tag and (size := _whole_size(answer)) is not None:
                answer.drain_conn()
                return Version(size, tag, is_certain)
            if answer.status == 200:
                try:
                    return _downloaded(url, answer)
                except CutError:
                    pass
            elif answer.status not in (206, 416):  # the second: it is empty
                raise _refusal(answer.status)

        def download() -> Version:
            with _get(url, {}) as answer:
                if answer.status != 200:
                    raise _refusal(answer.status)
                return _downloaded(url, answer)

        return despite_cuts(download)

    def read(self, url: str, version: Version, start: int, stop: int) -> bytes:
        condition = {"If-Match": version.tag} if version.is_certain else {}
        with _get(url, {"Range": f"bytes={start}-{stop - 1}", **condition}) as answer:
            if answer.status in (404, 410, 412, 416):
                raise ChangedError
            if answer.status not in (200, 206):
                raise _refusal(answer.status)
            if _tag(answer)[0] != version.tag or _whole_size(answer) not in (None, version.size):
                raise ChangedError  # not every server heeds the condition
            if answer.status == 200:  # a cache may send all of a file that it has sent ranges of
                for position in range(0, start, _CHUNK_BYTES):
                    _body(answer, min(_CHUNK_BYTES, start - position))
            elif not answer.headers.get("Content-Range", "").startswith(f"bytes {start}-{stop - 1}/"):
                raise OSError("the server does not send the range of bytes that it is asked for")
            if len(data := _body(answer, stop - start)) != stop - start:
                raise CutError
            return data


def _downloaded(url: str, answer: BaseHTTPResponse) -> Version:
    tag, is_certain = _tag(answer)
    if not is_certain or (copy := _copies.get((url, tag))) is None:
        copy, content = tempfile.NamedTemporaryFile(prefix="oncedb-download-"), hashlib.sha256()  # noqa: SIM115
        while chunk := _body(answer, _CHUNK_BYTES):
            copy.write(chunk)
            content.update(chunk)
            left = getattr(answer, "length_remaining", None)
            report(f"fetching {redacted(url)}", 0 if left is None else copy.tell() / (copy.tell() + left))
        copy.flush()
        if is_certain:
            _copies[url, tag] = copy
        else:
            tag = content.hexdigest()
    return Version(copy.tell(), tag, is_certain, copy)


def _tag(answer: BaseHTTPResponse) -> tuple[str, bool]:
    """And whether it is a strong ETag. Without one, it is whatever else the server says of the version."""
    tag, changed = answer.headers.get("ETag", ""), answer.headers.get("Last-Modified", "")
    return (tag, True) if tag.startswith('"') else (tag + changed, False)


def _whole_size(answer: BaseHTTPResponse) -> int | None:
    found = re.fullmatch(r"bytes \d+-\d+/(\d{1,18})", answer.headers.get("Content-Range", ""))
    return int(found[1]) if found else None


def _body(answer: BaseHTTPResponse, size: int) -> bytes:
    """As it was sent. Readers know compressed text by its first bytes."""
    try:
        return answer.read(size, decode_content=False)
    except exceptions.HTTPError:
        raise CutError from None


@contextmanager
def _get(url: str, headers: dict[str, str]) -> Iterator[BaseHTTPResponse]:
    """Errors are put in our own words, since the library's quote the query string."""
    try:
        parts = urllib3.util.parse_url(url)
        proxy = None if proxy_bypass(parts.netloc or "") else getproxies().get(parts.scheme or "")
        login = _login(parts.auth) if parts.auth else None
        headers = headers | urllib3.make_headers(user_agent=f"oncedb/{__version__}", basic_auth=login)
        answer = _pool(proxy).request(
            "GET",
            parts._replace(auth=None, fragment=None).url,
            headers=headers,
            retries=_RETRY,
            timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=SILENT_SECONDS),
            preload_content=False,
            decode_content=False,
        )
    except (exceptions.HTTPError, ValueError) as error:
        raise OSError(_failure(getattr(error, "reason", None) or error)) from None
    try:
        yield answer
    finally:
        answer.close()  # and its connection, unless all of it has been read
        answer.release_conn()


@lru_cache(maxsize=4)
def _pool(proxy: str | None) -> urllib3.PoolManager:
    if proxy is None:
        return urllib3.PoolManager(maxsize=CONNECTIONS)
    parts = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    headers = urllib3.make_headers(proxy_basic_auth=_login(parts.auth) if parts.auth else None)
    return urllib3.ProxyManager(parts.url, proxy_headers=headers, maxsize=CONNECTIONS)


os.register_at_fork(after_in_child=_pool.cache_clear)  # a child must not speak on its parent's connections


def _login(spelled: str) -> str:
    """The header has the bytes of UTF-8, which the library takes as Latin-1."""
    return unquote(spelled if ":" in spelled else f"{spelled}:", "latin-1")


def _refusal(status: int) -> OSError:
    kind = {401: PermissionError, 403: PermissionError, 404: FileNotFoundError, 410: FileNotFoundError}
    return kind.get(status, OSError)(f"the server answered HTTP {status} {responses.get(status, '')}".strip())


def _failure(error: object) -> str:
    match error:
        case exceptions.NameResolutionError():
            return "its host is unknown"
        case exceptions.ConnectTimeoutError():
            return "cannot connect to its host"
        case exceptions.ProxyError():
            return "cannot connect through the proxy"
        case exceptions.ReadTimeoutError():
            return f"the server was silent for {SILENT_SECONDS} seconds"
        case exceptions.SSLError():
            return f"TLS failed: {error}"
        case exceptions.ResponseError():
            return "it is redirected too many times"
        case exceptions.ProtocolError():
            return str(CutError())
    return "it is not a valid URL"
