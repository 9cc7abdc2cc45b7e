"""gzip, for the clients that ask for it."""

from __future__ import annotations

import asyncio
import re
import zlib
from functools import lru_cache, partial

from aiohttp import hdrs, web

_TINY = 1400  # bytes; a smaller body takes one packet anyway
_LARGE = 1 << 15  # bytes; a larger one would hold up the event loop for longer than a thread takes to wake

_gzip = partial(zlib.compress, level=1, wbits=16 + zlib.MAX_WBITS)


async def compress(request: web.Request, response: web.StreamResponse) -> None:
    if not isinstance(response, web.Response) or not isinstance(body := response.body, bytes | bytearray):
        return
    if len(body) >= _TINY:
        response.headers[hdrs.VARY] = hdrs.ACCEPT_ENCODING
        if _takes_gzip(request.headers.get(hdrs.ACCEPT_ENCODING, "")):
            response.body = await asyncio.to_thread(_gzip, body) if len(body) > _LARGE else _gzip(body)
            response.headers[hdrs.CONTENT_ENCODING] = "gzip"


@lru_cache(16)
def _takes_gzip(header: str) -> bool:
    """A weight of 0 refuses it."""
    codings = ("".join(each.split()).partition(";") for each in header.lower().split(","))
    return any(name == "gzip" and not re.fullmatch(r"q=0\.?0*", weight) for name, _, weight in codings)
