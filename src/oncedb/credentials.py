"""What CREATE SECRET declares, and which secret a URL gets."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import field
from types import MappingProxyType

from oncedb.data_classes import dataclass

SCHEMES = {"s3": ("s3", "s3a", "s3n"), "gcs": ("gs", "gcs")}  # of the URLs of each type of secret


@dataclass(frozen=True)
class Secret:
    """How to reach a service. What is None is left to the AWS variables and files."""

    type: str  # a key of `SCHEMES`
    scopes: tuple[str, ...] = ()  # the starts of the URLs that it is for
    provider: str | None = None  # "config": these keys or none. "credential_chain": wherever AWS looks
    key_id: str | None = field(default=None, repr=False)
    secret: str | None = field(default=None, repr=False)
    session_token: str | None = field(default=None, repr=False)
    profile: str | None = None
    region: str | None = None
    endpoint: str | None = field(default=None, repr=False)  # a URL
    url_style: str | None = None  # "path" or "vhost"
    use_ssl: bool = True


# By name, those of the connection whose statement is running.
SECRETS: ContextVar[Mapping[str, Secret]] = ContextVar("secrets", default=MappingProxyType({}))


def secret_for(url: str) -> Secret:
    """The one with the longest scope that starts the URL, and of those the first by name."""
    scheme = url.partition("://")[0].lower()
    type = next(type for type, schemes in SCHEMES.items() if scheme in schemes)
    secrets = SECRETS.get()
    fitting = [
        (-len(scope), name)
        for name, secret in secrets.items()
        for scope in secret.scopes or ("",)
        if secret.type == type and url.startswith(scope)
    ]
    return secrets[min(fitting)[1]] if fitting else Secret(type)
