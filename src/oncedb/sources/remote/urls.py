"""Which service a URL leads to."""

from __future__ import annotations

import re

from oncedb.credentials import SCHEMES, Secret, secret_for
from oncedb.errors import UnsupportedError
from oncedb.loading import loading
from oncedb.sources.remote.store import Bucket, Store

_BUCKETS = [scheme for schemes in SCHEMES.values() for scheme in schemes]


def is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def require_known(url: str, verb: str) -> None:
    """`verb` is "read" or "write"."""
    scheme = url.partition("://")[0].lower()
    if scheme not in _BUCKETS and not (is_web(url) and verb == "read"):
        hint = (
            "Use s3:// or gs://." if verb == "write" else "Use s3://, gs://, http(s):// or a pyarrow.dataset."
        )
        raise UnsupportedError(f'cannot {verb} "{url}": {scheme}:// is not supported for that', hint=hint)
    if scheme in _BUCKETS and re.search(r"\?s3_\w+=", url):
        message = f'cannot {verb} "{url}": settings in a URL are not supported'
        raise UnsupportedError(message, hint="Give them with CREATE SECRET.")


def web() -> Store:
    with loading():
        from oncedb.sources.remote.web import Web

    return Web()


class Buckets:
    """Gives each URL the service of the secret whose scope it lies in."""

    def __init__(self) -> None:
        self._known: dict[Secret, Bucket] = {}

    def of(self, url: str) -> Bucket:
        if (secret := secret_for(url)) not in self._known:
            with loading():
                from oncedb.sources.remote.s3 import S3

            self._known[secret] = S3(secret)
        return self._known[secret]
