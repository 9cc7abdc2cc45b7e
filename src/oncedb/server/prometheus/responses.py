"""The envelope of the API's answers, and the times within them."""

from __future__ import annotations

from datetime import datetime, timedelta

from aiohttp import web

TRUNCATED = "results truncated due to limit"


def success(data: object, *, is_whole: bool = True) -> web.Response:
    return web.json_response(
        {"status": "success", "data": data} | ({} if is_whole else {"warnings": [TRUNCATED]})
    )


def timestamp(micros: int) -> str:
    """As Go writes a time in UTC."""
    text = (datetime(1970, 1, 1) + timedelta(microseconds=micros)).isoformat(timespec="microseconds")
    return f"{text.rstrip('0').removesuffix('.')}Z"
