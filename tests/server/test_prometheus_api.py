"""Prometheus's HTTP API: its shapes, its errors, remote write, and its own programs as clients."""

import json
import subprocess
import urllib.parse

import pytest
from peers import fetched, free_address, prometheus
from servers import ENDLESS_PROMQL, eventually, program, rows, running

from benchmarks.remote_writes import HEADERS, STALE, field, series, varint
from thresholds import sealing

API_200 = {"__name__": "requests", "code": "200", "job": "api"}
API_500 = {"__name__": "requests", "code": "500", "job": "api"}
WEB = {"__name__": "requests", "job": "web", "value": 'a"b'}
LATE = {"__name__": "late", "zone": "é"}


@pytest.mark.parametrize(
    ("query", "time", "kind", "result"),
    [
        ("1 + time()", 1.5, "scalar", [1.5, "2.5"]),
        ("scalar(late)", -0.001, "scalar", [-0.001, "NaN"]),
        ('"a\\"b"', 5, "string", [5, 'a"b']),
        ("vector(1)", "1970-01-01T00:01:00Z", "vector", [{"metric": {}, "value": [60, "1"]}]),
        ('requests{job="web"}', 600, "vector", [{"metric": WEB, "value": [600, "300"]}]),
        ("nothing", 600, "vector", []),
        ("late[1m]", 5001, "matrix", [{"metric": LATE, "values": [[5000.25, "0.5"]]}]),
    ],
)
def test_each_kind_of_result(server, query, time, kind, result):
    assert server.data("query", query=query, time=time) == {"resultType": kind, "result": result}


@pytest.mark.parametrize(
    "text", ["+Inf", "-Inf", "NaN", "0.000001", "1e-07", "123456789012", "12345678901.5", "1e+21", "-0.1"]
)
def test_numbers_are_spelled_as_prometheus_spells_them(server, text):
    assert server.data("query", query=f"vector({text})", time=0)["result"][0]["value"] == [0, text]
    plain = {"1e-07": "0.0000001", "1e+21": "1" + "0" * 21}.get(text, text)
    assert server.data("query", query=text, time=0)["result"] == [0, plain]


def test_a_matrix_is_sorted_by_its_label_sets_before_its_limit(server):
    asked = {"query": "sum by (code) (requests)", "start": 60, "end": 60, "step": 1}
    for limit, expected in (0, [{}, {"code": "200"}, {"code": "500"}]), (1, [{}]):
        result = server.data("query_range", **asked, limit=limit)["result"]
        assert [each["metric"] for each in result] == expected
        assert result[0]["values"] == [[60, "30"]]


def test_a_range_query_has_a_series_for_each_label_set(server):
    assert server.data("query_range", query="requests", start=60, end=130, step="1m") == {
        "resultType": "matrix",
        "result": [
            {"metric": API_200, "values": [[60, "60"], [120, "120"]]},
            {"metric": API_500, "values": [[60, "6"], [120, "12"]]},
            {"metric": WEB, "values": [[60, "30"], [120, "60"]]},
        ],
    }
    [only] = server.data("query_range", query="time()", start=0, end=1100, step=0.1)["result"]
    assert (only["metric"], len(only["values"]), only["values"][3]) == ({}, 11_001, [0.3, "0.3"])


def test_an_instant_query_keeps_its_order_and_its_limit(server):
    _, body = server.api("query", query="sort_desc(requests)", time=600, limit=2)
    assert [each["metric"] for each in body["data"]["result"]] == [API_200, WEB]
    assert body["warnings"] == ["results truncated due to limit"]


def test_a_deep_query_is_answered_as_in_process(server):
    deep = "1" + "+1" * 700
    assert server.data("query", query=deep, time=0)["result"] == [0, "701"]
    assert server.api("series", match=deep)[0] == 400


def test_a_bug_is_reported_in_json_and_logged(server, monkeypatch, caplog):
    monkeypatch.setattr("oncedb.server.prometheus.api.result_json", lambda *_: 1 / 0)
    status, body = server.api("query", query="1")
    assert (status, body["errorType"]) == (500, "internal")
    assert "ZeroDivisionError" in body["error"] and "ZeroDivisionError" in caplog.text


def test_a_form_can_be_posted(server):
    form = urllib.parse.urlencode({"query": "sum(requests) + 1"}).encode()
    assert server.request("/api/v1/query?time=60", form)[1]["data"]["result"][0]["value"] == [60, "97"]


def test_series_labels_and_values(server):
    assert server.data("series", match=['requests{code=~"2.."}', "late"]) == [LATE, API_200]
    assert server.data("series", match='{__name__=~".+", code="", job!~"a.*", zone!="é"}') == [WEB]
    assert server.data("series", match='{value="a\\"b"}') == [WEB]
    assert server.data("series", match='{job="\' OR true -- "}') == []
    assert server.data("labels") == ["__name__", "code", "job", "value", "zone"]
    assert server.data("labels", start=601) == ["__name__", "zone"]
    assert server.data("series", match="late", start=-9223309901257974, end=9223309901257974) == [LATE]
    assert server.data("label/__name__/values", start=600, end=600) == ["requests"]
    assert server.data("label/code/values", match='{job="api"}', limit=1) == ["200"]
    assert server.data("label/U___6a_ob/values") == ["api", "web"]
    assert server.data("label/nothing/values") == []


@pytest.fixture
def empty(tmp_path):
    with running(tmp_path / "new", allow_writes=True) as started:
        yield started


def test_labels_within_bounds_are_of_series_with_a_sample_there(empty):
    with sealing():
        empty.write(series({"__name__": "gap", "a": "1"}, (0, 1.0), (900_000, 1.0)))
        empty.write(series({"__name__": "m", "a": "2", "b": 'q"'}, (0, 1.0), (300_000, 1.0), (900_000, 1.0)))
    empty.write(series({"__name__": "m", "a": "2"}, (1_000_000, 1.0)))
    for start, end, values, names in (
        (1, 899, ["2"], 3),
        (301, 899, [], 0),
        (900, 900, ["1", "2"], 3),
        (901, 1e9, ["2"], 2),
    ):
        assert empty.data("label/a/values", start=start, end=end) == values
        assert empty.data("labels", start=start, end=end) == ["__name__", "a", "b"][:names]
    assert empty.data("label/b/values") == ['q"']
    status = empty.data("status/tsdb", limit=1)
    assert (status["headStats"]["numSeries"], status["headStats"]["maxTime"]) == (3, 1_000_000)
    assert status["seriesCountByMetricName"] == [{"name": "m", "value": 2}]
    assert status["labelValueCountByLabelName"] == [{"name": "__name__", "value": 2}]


def test_metadata_comes_with_remote_writes(empty):
    assert empty.data("status/tsdb")["headStats"]["numSeries"] == 0
    for name, words in ((b"m", b"Old."), (b"m", b"<New>"), (b"k", b"")):
        assert empty.write(field(3, b"\x08\x01" + field(2, name) + field(4, words)))[0] == 204
    assert empty.data("metadata", metric="m") == {"m": [{"type": "counter", "help": "<New>", "unit": ""}]}
    assert [list(empty.data("metadata", limit=limit)) for limit in (1, -1)] == [["k"], ["k", "m"]]


def test_a_quick_query_waits_for_no_thread_but_a_long_one_takes_one(server, monkeypatch):
    waited, query = [], server.scheduler.query
    monkeypatch.setattr(server.scheduler, "query", lambda *given: waited.append(given) or query(*given))
    quick = server.data("query_range", query="sum(requests)", start=0, end=600, step=60)
    assert quick["result"] and not waited
    monkeypatch.setattr("oncedb.promql.grids.evaluating.HURRIED_WORK", 1000)
    assert server.data("query_range", query="sum(requests)", start=0, end=600, step=60) == quick and waited


def test_what_grafana_asks_first(server):
    assert server.data("status/buildinfo")["version"].startswith("3.")
    assert server.data("query", query="1+1", time=4)["result"] == [4, "2"]
    assert (server.data("metadata"), server.data("query_exemplars", query="up")) == ({}, [])
    assert server.request("/-/ready") == (200, "OnceDB is Ready.\n")
    assert server.request("/api/v1/nothing")[0] == 404


@pytest.mark.parametrize(
    ("endpoint", "parameters", "status", "kind", "message"),
    [
        ("query", {}, 400, "bad_data", 'invalid parameter "query"'),
        ("query", {"query": "sum("}, 400, "bad_data", 'invalid parameter "query"'),
        ("query", {"query": "1", "time": "noon"}, 400, "bad_data", 'invalid parameter "time"'),
        ("query", {"query": "1", "timeout": "-1"}, 400, "bad_data", 'invalid parameter "timeout"'),
        ("query", {"query": "1", "limit": "-1"}, 400, "bad_data", 'invalid parameter "limit"'),
        ("query", {"query": "1", "lookback_delta": "1m"}, 400, "bad_data", '"lookback_delta": only 300'),
        ("query", {"query": b"\xff"}, 400, "bad_data", "form values"),
        ("query", {"query": "requests + on() requests", "time": 60}, 422, "execution", "match"),
        ("query", {"query": ENDLESS_PROMQL, "timeout": "50ms"}, 503, "timeout", "timed out"),
        ("query_range", {"query": "1", "start": 0, "end": 1}, 400, "bad_data", 'parameter "step"'),
        ("query_range", {"query": "1", "start": 1, "end": 0, "step": 1}, 400, "bad_data", 'parameter "end"'),
        (
            "query_range",
            {"query": "1", "start": 0, "end": 11_001, "step": 1},
            400,
            "bad_data",
            "11,000 points",
        ),
        ("query_range", {"query": "a[1m]", "start": 0, "end": 1, "step": 1}, 400, "bad_data", "range vector"),
        ("series", {}, 400, "bad_data", "no match[]"),
        ("series", {"match": "sum(a)"}, 400, "bad_data", "selector"),
        ("labels", {"start": "x"}, 400, "bad_data", 'parameter "start"'),
    ],
)
def test_errors(server, endpoint, parameters, status, kind, message):
    found, body = server.api(endpoint, **parameters)
    assert (found, body["status"], body["errorType"]) == (status, "error", kind)
    assert message in body["error"]
    server.wait_until_running(0)


def test_remote_write_feeds_an_empty_database(tmp_path):
    with running(tmp_path / "new", allow_writes=True) as server:
        assert (server.data("labels"), server.data("query", query="m")["result"]) == ([], [])
        labels, nan = {"__name__": "m", "a.b/c": "é"}, float("nan")
        sent = series(labels | {"empty": ""}, (-1000, 1.5), (1000, nan), (2000, STALE)), field(3, b"\x08\x01")
        assert server.write(*sent) == server.write(*sent) == (204, "")  # a request may come twice
        assert server.data("query_range", query="m", start=0, end=3, step=1)["result"] == [
            {"metric": labels, "values": [[0, "1.5"], [1, "NaN"]]}
        ]
        assert server.data("series", match='{"a.b/c"="é"}') == [labels]
        with server.connect() as connection:
            assert rows(connection, "SELECT count(*) FROM samples") == [(3,)]


@pytest.mark.parametrize(
    "bad",
    [
        series({}, (0, 1.0)),
        series([("a", "1"), ("a", "2")], (0, 1.0)),
        series({"a": "1"}, (2**62, 1.0)),
        series({"a": "1"}, extra=field(4, b"")),
        series({"a": "1"}, (0, 1.0), extra=field(1, field(1, b"path") + field(2, b"caf\xe9"))),
        series({"a": "1"}, (0, 1.0), extra=field(1, field(1, b"\xed\xa0\x80") + field(2, b"x"))),
        series({"a": "1"}, extra=field(2, b"\x09cut")),
    ],
)
def test_a_bad_series_is_reported_and_costs_only_itself(writable, bad):
    status, text = writable.write(bad, series({"__name__": "good"}, (0, 1.0)))
    assert (status, text.startswith("1 series were left out")) == (400, True)
    assert writable.data("label/__name__/values") == ["good", "late", "requests"]


def test_samples_come_in_any_order_and_the_last_for_a_time_holds(writable):
    labels = {"__name__": "m"}
    assert writable.write(series(labels, (3000, 3.0), (1000, 0.0)), series(labels, (1000, 1.0)))[0] == 204
    assert writable.write(series(labels, (2000, 2.0), (3000, 4.0)))[0] == 204
    [only] = writable.data("query", query="m[1m]", time=3, lookback_delta="5m")["result"]
    assert only["values"] == [[1, "1"], [2, "2"], [3, "4"]]


def test_what_is_no_write_request_is_refused(writable):
    for body in (b"", b"not snappy", b"\x02\x04\x0a\x7f", varint(2**31) + b"\0"):
        assert writable.request("/api/v1/write", body, HEADERS)[0] == 400
    newer = {"Content-Type": "application/x-protobuf;proto=io.prometheus.write.v2.Request"}
    for headers in (HEADERS | newer, {"Content-Type": "text/plain"}):
        assert writable.request("/api/v1/write", b"\0", headers)[0] == 415
    assert writable.data("label/__name__/values") == ["late", "requests"]


def test_rules_are_evaluated_as_samples_arrive(tmp_path, caplog):
    rules = [{"record": "doubled", "expr": "2 * m"}, {"alert": "High", "expr": "doubled > 5"}]
    rules.append({"record": "broken", "expr": "m + on () m"})
    (tmp_path / "rules.yml").write_text(
        json.dumps({"groups": [{"name": "g", "interval": "10s", "rules": rules}]})
    )
    with running(tmp_path / "db", allow_writes=True, rule_files=[str(tmp_path / "rules.yml")]) as server:
        for time, value in ((10, 1.0), (20, 3.0)):
            server.write(*(series({"__name__": "m", "n": n}, (time * 1000, value * int(n))) for n in "01"))
            wanted = [f"1970-01-01T00:00:{time}Z"] * 3
            eventually(lambda wanted=wanted: [each["time"] for each in server.data("workload")] == wanted)
        [doubled] = server.data("query", query='doubled{n="1"}[1m]', time=20)["result"]
        assert doubled["values"] == [[10, "2"], [20, "6"]]
        [alert] = server.data("query", query="ALERTS[1m]", time=20)["result"]
        assert (alert["metric"]["alertstate"], alert["values"]) == ("firing", [[20, "1"]])
        assert [bool(each["error"]) for each in server.data("workload")] == [False, False, True]
        assert [row["value"] for row in server.data("workload", name="doubled")[0]["rows"]] == [0, 6]
    assert len(caplog.records) == 1  # an error that repeats is logged once


def test_two_alerts_of_one_name_are_both_reported(own_shop, tmp_path):
    rules = [{"alert": "High", "expr": f"vector({n})", "labels": {"severity": n}} for n in "12"]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "g", "rules": rules}]}))
    with running(own_shop, rule_files=[str(tmp_path / "rules.yml")]) as server:
        eventually(lambda: len(server.data("workload")) == 2)
        reports = server.data("workload", name="High")
        assert [row["severity"] for each in reports for row in each["rows"]] == ["1", "2"]


def promtool(server, command, *arguments):
    done = subprocess.run(
        [program("promtool"), "query", command, server.url, *arguments], capture_output=True, encoding="utf-8"
    )
    return done.stdout + done.stderr


def test_promtool(server):
    assert promtool(server, "instant", "sum by (job) (requests)", "--time=60") == (
        '{job="api"} => 66 @[60]\n{job="web"} => 30 @[60]\n'
    )
    assert promtool(server, "range", "max(requests)", "--start=60", "--end=120", "--step=1m") == (
        "{} =>\n60 @[60]\n120 @[120]\n"
    )
    assert promtool(server, "series", "--match=late", "--start=0") == '{__name__="late", zone="é"}\n'
    assert promtool(server, "labels", "job", "--start=0") == "api\nweb\n"
    assert "bad_data: invalid parameter" in promtool(server, "instant", "sum(")


def feeding(folder, remote):
    """A Prometheus that scrapes only itself, and writes to `remote`."""
    address = free_address()
    job = {"job_name": "self", "scrape_interval": "500ms", "static_configs": [{"targets": [address]}]}
    writing = {
        "url": f"{remote}/api/v1/write",
        "basic_auth": {"username": "bob", "password": "b-secret"},
        "queue_config": {"batch_send_deadline": "200ms"},
    }
    return prometheus(folder, address, scrape_configs=[job], remote_write=[writing])


@pytest.mark.slow
def test_a_real_prometheus_feeds_it_and_gives_the_same_answers(tmp_path, users):
    def ours(endpoint, **parameters):
        path = f"/api/v1/{endpoint}?{urllib.parse.urlencode(parameters)}"
        return server.request(path, login="ann:a-secret")[1]["data"]

    def theirs(endpoint, **parameters):
        return fetched(f"http://{address}/api/v1/{endpoint}?{urllib.parse.urlencode(parameters)}")[1]["data"]

    def in_order(data):
        return sorted(data["result"], key=lambda each: sorted(each["metric"].items()))

    with running(tmp_path / "db", users_file=users) as server, feeding(tmp_path, server.url) as address:
        eventually(lambda: ours("query", query="count_over_time(up[5m]) >= 6")["result"], 120)
        [up] = ours("query", query="up[5m]")["result"]
        first, time = up["values"][0][0], up["values"][3][0]
        everything = '{job="self"}'
        assert len(in_order(ours("query", query=everything, time=time))) > 200
        for query in (everything, f"{everything}[5m]", f"count by (__name__) ({everything})"):
            assert in_order(ours("query", query=query, time=time)) == in_order(
                theirs("query", query=query, time=time)
            )
        ranged = {"query": '{__name__=~"go_.*"}', "start": round(first) + 1, "end": time, "step": 0.125}
        assert in_order(ours("query_range", **ranged)) == in_order(theirs("query_range", **ranged)) != []
        matching = {"match[]": "go_gc_duration_seconds"}
        for endpoint in ("series", "labels", "label/quantile/values"):
            assert ours(endpoint, **matching) == theirs(endpoint, **matching) != []
