"""The envelope of the API's answers."""

from __future__ import annotations

from aiohttp import web

TRUNCATED = "results truncated due to limit"


def success(data: object, *, is_whole: bool = True) -> web.Response:
    return web.json_response(
        {"status": "success", "data": data} | ({} if is_whole else {"warnings": [TRUNCATED]})
    )
