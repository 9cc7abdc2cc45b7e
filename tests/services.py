"""An S3 service and a web server on 127.0.0.1, which record their requests and can be made to misbehave."""

import hashlib
import logging
import os
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import NamedTuple

KEY_ID, SECRET = "AKIDGOOD", "swordfish"


class Request(NamedTuple):
    method: str
    path: str
    range: str | None
    login: str | None

    @property
    def size(self):
        first, last = map(int, re.findall(r"\d+", self.range))
        return last - first + 1


def isolate(patch, home, endpoint):
    """So that no request goes anywhere but to 127.0.0.1, and none has the machine's own keys."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            patch.delenv(name)
    patch.setenv("HOME", str(home))
    patch.setenv("BOTO_CONFIG", os.devnull)
    patch.setenv("no_proxy", "*")
    patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    patch.setenv("AWS_ENDPOINT_URL", endpoint)
    patch.setenv("AWS_REGION", "us-east-1")


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()


class S3Service:
    """Moto, behind a gate that takes only `KEY_ID`. Without keys, it serves what is public."""

    def __init__(self):
        from moto.moto_server.werkzeug_app import create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._moto = create_backend_app("s3")
        self.server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.address = f"127.0.0.1:{self.server.server_port}"
        self.endpoint = f"http://{self.address}"
        self.requests, self.fault = [], None  # `fault(request)` may give a status to answer with, or "cut"
        self._numbers = count()

    def secret(self, name="", key_id=KEY_ID, more=""):
        return f"""CREATE OR REPLACE SECRET {name} (TYPE s3, KEY_ID '{key_id}', SECRET '{SECRET}',
            REGION 'us-east-1', ENDPOINT '{self.address}', URL_STYLE 'path', USE_SSL false {more})"""

    def client(self):
        import boto3

        session = boto3.Session(KEY_ID, SECRET, region_name="us-east-1")
        return session.client("s3", endpoint_url=self.endpoint)

    def bucket(self, client):
        self.requests, self.fault = [], None
        client.create_bucket(Bucket=(name := f"bucket-{next(self._numbers)}"))
        return Bucket(client, name)

    def _answer(self, environ, start):
        login = environ.get("HTTP_AUTHORIZATION")
        request = Request(environ["REQUEST_METHOD"], environ["RAW_URI"], environ.get("HTTP_RANGE"), login)
        self.requests.append(request)
        is_refused = login and f"Credential={KEY_ID}/" not in login
        if not (status := 403 if is_refused else self.fault and self.fault(request)):
            return self._moto(environ, start)
        if status == "cut":
            return [b"".join(self._moto(environ, start))[:-1]]
        environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        code = "InvalidAccessKeyId" if is_refused else {503: "SlowDown", 403: "AccessDenied"}[status]
        start(f"{status} No", [("Content-Type", "application/xml")])
        return [f"<Error><Code>{code}</Code><Message>{login}</Message></Error>".encode()]


class Bucket:
    def __init__(self, client, name):
        self.client, self.name, self.url = client, name, f"s3://{name}"

    def put(self, key, data, **more):
        self.client.put_object(Bucket=self.name, Key=key, Body=data, **more)
        return f"{self.url}/{key}"

    def keys(self):
        return [each["Key"] for each in self.client.list_objects_v2(Bucket=self.name).get("Contents", ())]


class WebServer(ThreadingHTTPServer):
    """It has no HEAD. `fault(request)` may give a status to answer with, or "cut"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.files, self.requests, self.fault = {}, [], None
        self.has_ranges = self.has_lengths = self.heeds_conditions = True
        self.validator = "strong"  # or "weak", "date" or None

    def put(self, name, data):
        self.files[f"/{name}"] = data if isinstance(data, bytes) else data.encode()
        return f"http://{self.address}/{name}"

    def handle_error(self, request, address):
        """A client may hang up."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        request = Request("GET", self.path, self.headers["Range"], self.headers["Authorization"])
        server.requests.append(request)
        fault = (server.fault and server.fault(request)) or None
        path = self.path.partition("?")[0]
        if path.startswith("/moved/"):
            return self._send(302, {"Location": path.removeprefix("/moved")})
        if isinstance(fault, int) or path not in server.files:
            return self._send(fault if isinstance(fault, int) else 404, {})
        data = server.files[path]
        tag = f'"{hashlib.sha256(data).hexdigest()}"'
        headers = {
            "strong": {"ETag": tag},
            "weak": {"ETag": f"W/{tag}"},
            "date": {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"},
        }.get(server.validator, {})
        if server.heeds_conditions and self.headers["If-Match"] not in (None, tag):
            return self._send(412, {})
        if not (server.has_ranges and request.range):
            return self._send(200, headers, data, fault)
        first, last = map(int, re.findall(r"\d+", request.range))
        if not (part := data[first : last + 1]):
            return self._send(416, {})
        headers["Content-Range"] = f"bytes {first}-{first + len(part) - 1}/{len(data)}"
        return self._send(206, headers, part, fault)

    def _send(self, status, headers, body=b"", fault=None):
        self.send_response(status)
        if self.server.has_lengths:
            headers["Content-Length"] = len(body)
        else:
            headers["Transfer-Encoding"] = "chunked"
            body = (b"%x\r\n%s\r\n" % (len(body), body) if body else b"") + b"0\r\n\r\n"
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.close_connection = fault == "cut"
        self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)
