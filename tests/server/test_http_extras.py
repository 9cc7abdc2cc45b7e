"""The server's own metrics, and compressed answers."""

import gzip
import subprocess
from contextlib import closing
from http.client import HTTPConnection

import pytest
from servers import HOST, eventually, program, running

import oncedb


def test_requests_are_counted_by_their_routes(writable):
    for path in ("query?query=1", "query?query=2", "query", "label/a/values", "label/b/values", "nothing"):
        writable.request(f"/api/v1/{path}")
    lines = writable.request("/metrics")[1].splitlines()
    assert [line.partition("{")[2] for line in lines if line.startswith("oncedb_http_requests_total")] == [
        'handler="/api/v1/query",code="200"} 2',
        'handler="/api/v1/query",code="400"} 1',
        'handler="/api/v1/label/{name}/values",code="200"} 2',
        'handler="other",code="404"} 1',
    ]


@pytest.mark.slow
def test_promtool_finds_no_fault_with_the_metrics(tmp_path):
    rules = """groups: [{name: 'a "b" \\ é', interval: 1s, rules: [{record: r, expr: m + on () m}]}]"""
    (tmp_path / "rules.yml").write_text(rules)
    (tmp_path / "m.txt").write_text('m{n="1"} 1 0\nm{n="2"} 1 0\n# EOF\n')
    with oncedb.connect(tmp_path / "db") as db:
        db.load_metrics(tmp_path / "m.txt")
    with running(tmp_path / "db", rule_files=[str(tmp_path / "rules.yml")]) as server:
        failures = 'oncedb_rule_evaluation_failures_total{rule_group="a \\"b\\" \\\\ é"} 1\n'
        eventually(lambda: failures in server.request("/metrics")[1])
        text = server.request("/metrics")[1]
    done = subprocess.run([program("promtool"), "check", "metrics"], input=text.encode(), capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")
    assert "\nprocess_resident_memory_bytes " in text


@pytest.mark.parametrize(
    ("steps", "accepted", "encoding"),
    [
        (1000, "gzip", "gzip"),
        (10_000, "br, GZIP ; q=0.5", "gzip"),
        (1000, "gzip;q=0.0, deflate", None),
        (1, "gzip", None),
    ],
)
def test_answers_are_compressed_when_asked_unless_tiny(server, steps, accepted, encoding):
    def get(accepted):
        path = f"/api/v1/query_range?query=time()&start=1&end={steps}&step=1"
        web.request("GET", path, headers={"Accept-Encoding": accepted})
        response = web.getresponse()
        return response.getheader("Content-Encoding"), response.read()

    with closing(HTTPConnection(HOST, server.http_port)) as web:
        (used, body), plain = get(accepted), get("identity")
    assert used == encoding
    assert plain == (None, gzip.decompress(body) if encoding else body)
