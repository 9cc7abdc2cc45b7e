"""A server on 127.0.0.1 in a thread of this process, and ways to talk to it."""

import asyncio
import base64
import json
import os
import shutil
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pymysql
import pytest

from benchmarks import remote_writes
from oncedb.server.options import Limits, ServerOptions
from oncedb.server.serving import serving

HOST = "127.0.0.1"
ENDLESS = "SELECT sum(a.i * b.i % 7) FROM range(100000000) a(i), range(100000) b(i)"
ENDLESS_PROMQL = "max_over_time(quantile_over_time(0.5, vector(time())[30d:1s])[30d:1s])"
PROGRAMS = Path(os.environ.get("ONCEDB_TEST_PROGRAMS", Path(__file__).parents[2] / ".programs")) / "usr/bin"


def program(name):
    found = shutil.which(name, path=PROGRAMS) or shutil.which(name)
    return found or pytest.skip(f"needs {name}; tools/fetch_test_programs unpacks Debian's")


def eventually(condition, seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return value


def rows(connection, sql, parameters=None):
    cursor = connection.cursor()
    cursor.execute(sql, parameters)
    return list(cursor.fetchall()) if cursor.description else cursor.rowcount


def error_of(connection, sql):
    """Its number and its message."""
    with pytest.raises(pymysql.Error) as caught:
        rows(connection, sql)
    return caught.value.args


class Running:
    def __init__(self, server):
        self.service = server.service
        self.scheduler = server.service.scheduler
        self.addresses = server.addresses
        self.mysql_port, self.http_port = (server.addresses[name][1] for name in ("mysql", "http"))
        self.url = f"http://{HOST}:{self.http_port}"

    def connect(self, user="root", **options):
        options = {"autocommit": True, "read_timeout": 120, "ssl_disabled": "ssl" not in options, **options}
        return pymysql.connect(host=HOST, port=self.mysql_port, user=user, **options)

    def request(self, path, body=None, headers=None, login=None, context=None):
        """The status, and the body: decoded, if it is JSON."""
        headers = dict(headers or {})
        if login:
            headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        url = self.url.replace("http", "https" if context else "http") + path
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        )
        try:
            response = opener.open(urllib.request.Request(url, body, headers), timeout=120)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            is_json = response.headers.get_content_type() == "application/json"
            return response.status, json.load(response) if is_json else response.read().decode()

    def api(self, endpoint, **parameters):
        """`match` stands for `match[]`."""
        pairs = {name.replace("match", "match[]"): value for name, value in parameters.items()}
        return self.request(f"/api/v1/{endpoint}?{urllib.parse.urlencode(pairs, doseq=True)}")

    def data(self, endpoint, **parameters):
        status, body = self.api(endpoint, **parameters)
        assert (status, body["status"]) == (200, "success"), body
        return body["data"]

    def write(self, *series, **options):
        return self.request("/api/v1/write", remote_writes.body(*series), remote_writes.HEADERS, **options)

    def wait_until_running(self, count=1):
        eventually(lambda: self.scheduler.running == count)


@contextmanager
def running(database=None, limits=None, **options):
    options = ServerOptions(
        database and str(database), mysql_port=0, http_port=0, limits=Limits(**limits or {}), **options
    )
    loop, manager, troubles = asyncio.new_event_loop(), serving(options), []
    loop.set_exception_handler(lambda _, context: troubles.append(context))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        server = asyncio.run_coroutine_threadsafe(manager.__aenter__(), loop).result()
        try:
            yield Running(server)
        finally:
            asyncio.run_coroutine_threadsafe(manager.__aexit__(None, None, None), loop).result(60)
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
    assert troubles == []
