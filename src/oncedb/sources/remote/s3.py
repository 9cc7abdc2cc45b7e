"""S3, and the services that speak its protocol, through boto3.

That finds credentials and regions, signs, retries, and uploads in parts.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import boto3
import botocore.session
from boto3.exceptions import Boto3Error
from botocore import UNSIGNED, exceptions
from botocore.config import Config
from botocore.loaders import create_loader
from urllib3.exceptions import HTTPError

from oncedb.bounded_cache import BoundedCache
from oncedb.credentials import Secret
from oncedb.forking import new_lock
from oncedb.loading import loading
from oncedb.sources.remote.store import (
    ATTEMPTS,
    CONNECT_SECONDS,
    CONNECTIONS,
    SILENT_SECONDS,
    ChangedError,
    CutError,
    Version,
    digest,
)

_GOOGLE = "https://storage.googleapis.com"
_FILES = {"AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials", "AWS_CONFIG_FILE": "~/.aws/config"}

_lock = new_lock()
_clients = BoundedCache[str, Any](16)  # by identity
_descriptions = create_loader()  # of AWS's services, which are slow to read
os.register_at_fork(after_in_child=_clients.clear)  # a child must not speak on its parent's connections


class S3:
    def __init__(self, secret: Secret) -> None:
        self._secret = secret
        self.identity = digest(vars(secret), _surroundings())

    def __reduce__(self) -> tuple[object, ...]:
        """What the secret leaves open, another process takes from its own variables and files."""
        return S3, (self._secret,)

    def version(self, url: str) -> Version:
        with self._asking() as client:
            answer = client.head_object(**_object(url))
        return _version(answer["ContentLength"], answer)

    def read(self, url: str, version: Version, start: int, stop: int) -> bytes:
        condition = {"IfMatch": version.tag} if version.is_certain else {}
        with self._asking() as client:
            try:
                answer = client.get_object(**_object(url), Range=f"bytes={start}-{stop - 1}", **condition)
            except exceptions.ClientError as error:
                if _status(error) in (404, 412, 416):
                    raise ChangedError from None
                raise
            with closing(answer["Body"]) as body:
                if _version(version.size, answer).tag.strip('"') != version.tag.strip('"'):
                    raise ChangedError  # not every service heeds the condition
                if answer.get("ContentLength") != stop - start:
                    raise OSError("the service does not send the range of bytes that it is asked for")
                try:
                    return bytes(body.read())
                except (exceptions.BotoCoreError, HTTPError):
                    raise CutError from None

    def listing(self, prefix: str, *, deep: bool) -> Iterator[tuple[str, Version]]:
        bucket, start = _object(prefix).values()
        top = prefix.removesuffix(start)
        with self._asking() as client:
            pages = client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=bucket, Prefix=start, **({} if deep else {"Delimiter": "/"})):
                for entry in page.get("Contents", ()):
                    yield top + entry["Key"], _version(entry["Size"], entry)

    def upload(self, path: str, url: str) -> None:
        with self._asking() as client, open(path, "rb") as file:
            client.upload_fileobj(file, **_object(url))

    def delete(self, url: str) -> None:
        with self._asking() as client:
            client.delete_object(**_object(url))

    @contextmanager
    def _asking(self) -> Iterator[Any]:
        """Errors are put in our own words, since those of the service and the library can quote a key."""
        client = None
        try:
            with _lock:
                if (client := _clients.get(self.identity)) is None:
                    with loading():
                        client = _new_client(self._secret)
                    _clients.put(self.identity, client)
            yield client
        except exceptions.ClientError as error:
            raise _refusal(error, client) from None
        except (exceptions.BotoCoreError, Boto3Error, ValueError) as error:
            raise OSError(_failure(error)) from None


def _new_client(secret: Secret) -> Any:
    """Only PROVIDER credential_chain asks a machine's metadata service, which elsewhere never answers."""
    core = botocore.session.Session(profile=secret.profile)
    core.register_component("data_loader", _descriptions)
    is_google = secret.type == "gcs"
    region = secret.region or ("auto" if is_google else os.environ.get("AWS_REGION"))
    session = boto3.Session(secret.key_id, secret.secret, secret.session_token, region, core)
    if secret.key_id or secret.provider == "config" or (is_google and not secret.provider):
        signs = bool(secret.key_id)
    else:
        if secret.provider != "credential_chain":
            core.get_component("credential_provider").remove("iam-role")
        signs = session.get_credentials() is not None
    config = Config(
        signature_version="s3v4" if signs else UNSIGNED,
        s3={"addressing_style": secret.url_style.replace("vhost", "virtual")} if secret.url_style else None,
        retries={"mode": "standard", "total_max_attempts": ATTEMPTS},
        connect_timeout=CONNECT_SECONDS,
        read_timeout=SILENT_SECONDS,
        max_pool_connections=CONNECTIONS,
        defaults_mode="legacy",  # "auto" would ask the metadata service
        request_checksum_calculation="when_required",  # other services refuse AWS's newer checksums
        response_checksum_validation="when_required",
    )
    endpoint = secret.endpoint or (_GOOGLE if is_google else None)
    return session.client("s3", endpoint_url=endpoint, use_ssl=secret.use_ssl, config=config)


def _surroundings() -> list[object]:
    """All that boto3 takes its credentials and endpoint from."""
    found: list[object] = [(name, os.environ[name]) for name in sorted(os.environ) if name.startswith("AWS_")]
    for variable, usual in _FILES.items():
        with suppress(OSError), open(os.path.expanduser(os.environ.get(variable, usual)), "rb") as file:
            found.append(file.read())
    return found


def _object(url: str) -> dict[str, str]:
    bucket, _, key = url.partition("://")[2].partition("/")
    return {"Bucket": bucket, "Key": key}


def _version(size: int, facts: dict[str, Any]) -> Version:
    if (tag := facts.get("ETag")) and not tag.startswith("W/"):
        return Version(size, tag, True)
    changed = facts.get("LastModified")
    return Version(size, str(changed and int(changed.timestamp())), False)


def _status(error: exceptions.ClientError) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def _refusal(error: exceptions.ClientError, client: Any) -> OSError:
    status, code = _status(error), str(error.response.get("Error", {}).get("Code", ""))
    answer = f"HTTP {status}" if code.isdecimal() or not code else f"HTTP {status}, {code}"
    if status == 404:
        return FileNotFoundError(f"there is no such {'bucket' if code == 'NoSuchBucket' else 'object'}")
    if status not in (401, 403):
        return OSError(f"the service answered {answer}")
    if client and client.meta.config.signature_version is UNSIGNED:
        return PermissionError(f"access is denied ({answer}), and no keys were given; see CREATE SECRET")
    return PermissionError(f"access is denied to these keys ({answer})")


def _failure(error: Exception) -> str:
    match error:
        case exceptions.ConnectionClosedError():
            return str(CutError())
        case exceptions.ReadTimeoutError():
            return f"the service was silent for {SILENT_SECONDS} seconds"
        case exceptions.EndpointConnectionError() | exceptions.ConnectTimeoutError():
            return f"cannot connect to {error.kwargs['endpoint_url'].split('/')[2].rpartition('@')[2]}"
        case exceptions.ParamValidationError():
            return "it is not the URL of an object in a bucket"
        case exceptions.HTTPClientError() | UnicodeError():
            return "the request cannot be sent; has a key a line end or a strange character in it?"
    return str(error)
