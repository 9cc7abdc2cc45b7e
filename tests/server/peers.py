"""The programs that a server works with, on 127.0.0.1: Prometheus, Alertmanager, and a mock of the latter."""

import json
import socket
import subprocess
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from servers import HOST, eventually, program


def free_address():
    with socket.create_server((HOST, 0)) as free:
        return f"{HOST}:{free.getsockname()[1]}"


def fetched(url):
    """The status, and the JSON."""
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        is_json = response.headers.get_content_type() == "application/json"
        return response.status, json.load(response) if is_json else None


@contextmanager
def _started(name, folder, address, configuration, *flags):
    def is_ready():
        assert process.poll() is None, f"{name} has ended"
        with suppress(OSError):
            return fetched(f"http://{address}/-/ready")[0] == 200

    (folder / f"{name}.json").write_text(json.dumps(configuration))
    command = program(name), f"--config.file={name}.json", f"--web.listen-address={address}", *flags
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(is_ready)
            yield address
        finally:
            process.kill()


def prometheus(folder, address, **configuration):
    return _started("prometheus", folder, address, configuration, "--storage.tsdb.path=data")


def alertmanager(folder, address, webhook):
    """It passes every alert on to `webhook`."""
    if not Path("/usr/share/prometheus/alertmanager/default.tmpl").exists():
        pytest.skip("Debian's Alertmanager needs its templates: apt-get install prometheus-alertmanager")
    route = {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
    receiver = {"name": "hook", "webhook_configs": [{"url": webhook, "send_resolved": True}]}
    flags = "--cluster.listen-address=", "--storage.path=alertmanager"
    configuration = {"route": route, "receivers": [receiver]}
    return _started("prometheus-alertmanager", folder, address, configuration, *flags)


class Receiver(ThreadingHTTPServer):
    """Keeps the JSON that is posted to it."""

    def __init__(self):
        super().__init__((HOST, 0), _Handler)
        self.url = f"http://{HOST}:{self.server_port}"
        self.status, self.location = 200, None
        self.is_awake = threading.Event()
        self.is_awake.set()
        self.requests = []  # the path and headers of each
        self.taken = []  # the bodies of those that got a 200

    def alerts(self, **labels):
        every = [alert for body in list(self.taken) for alert in body]
        return [alert for alert in every if alert["labels"].items() >= labels.items()]

    def handle_error(self, *_):
        """A sender may give up."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers))
        self.server.is_awake.wait()
        if (status := self.server.status) == 200:
            self.server.taken.append(body)
        self.send_response(status)
        if self.server.location:
            self.send_header("Location", self.server.location)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiving():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.is_awake.set()
            receiver.shutdown()
