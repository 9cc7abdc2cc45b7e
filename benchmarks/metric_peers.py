"""Prometheus and VictoriaMetrics as baselines: on 127.0.0.1 only, with nothing to scrape and no cache."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

_HTTP = build_opener(ProxyHandler({}))


class Peer:
    def __init__(self, process, address):
        self._process, self._address = process, address

    def fetch(self, path, data=None):
        with _HTTP.open(f"http://{self._address}{path}", data, timeout=600) as response:
            return response.read()

    def query(self, text, start, end, step):
        """The response, not yet parsed."""
        arguments = {"query": text, "start": start, "end": end, "step": step, "nocache": 1}
        return self.fetch(f"/api/v1/query_range?{urlencode(arguments)}")

    def cpu_seconds(self):
        threads = Path(f"/proc/{self._process.pid}/task").glob("*/schedstat")
        return sum(int(each.read_text().split()[0]) for each in threads) / 1e9

    def wait_until(self, is_ready):
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                if is_ready():
                    return
            time.sleep(0.2)
        raise RuntimeError(f"{self._process.args[0]} did not get ready")


def points(response):
    """Each value, by its labels and time."""
    return {
        (frozenset(series["metric"].items()), seconds): float(value)
        for series in json.loads(response)["data"]["result"]
        for seconds, value in series["values"]
    }


@contextmanager
def _serving(program, listen_flag, *flags):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [program, f"{listen_flag}={address}", *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield Peer(process, address)
        finally:
            process.terminate()


@contextmanager
def prometheus(programs, folder, samples):
    """`samples` is a file of OpenMetrics text."""
    data, config = folder / "prometheus", folder / "prometheus.yml"
    config.write_text("{}\n")
    load = [programs / "promtool", "tsdb", "create-blocks-from", "openmetrics", samples, data]
    subprocess.run(load, check=True, stdout=subprocess.DEVNULL)
    flags = f"--config.file={config}", f"--storage.tsdb.path={data}", "--storage.tsdb.retention.time=10y"
    with _serving(programs / "prometheus", "--web.listen-address", *flags) as peer:
        peer.wait_until(lambda: peer.fetch("/-/ready"))
        yield peer


@contextmanager
def victoria_metrics(programs, folder, samples, count):
    flags = f"-storageDataPath={folder / 'victoria'}", "-search.disableCache", "-retentionPeriod=10y"
    with _serving(programs / "victoria-metrics", "-httpListenAddr", *flags) as peer:
        peer.wait_until(lambda: peer.fetch("/health"))
        peer.fetch("/api/v1/import/prometheus", samples.read_bytes())

        def has_them_all():
            peer.fetch("/internal/force_flush")
            query = urlencode({"query": 'sum(count_over_time({__name__!=""}[30d]))'})
            found = json.loads(peer.fetch(f"/api/v1/query?{query}"))["data"]["result"]
            return found and float(found[0]["value"][1]) == count

        peer.wait_until(has_them_all)
        yield peer
