"""Alerts on their way to Alertmanager, the listings of rules, and reloading them."""

import json
import signal
import subprocess
import sys
import time
import urllib.parse
from base64 import b64encode
from datetime import datetime

import pytest
from peers import alertmanager, fetched, free_address, prometheus, receiving
from servers import eventually, running

import oncedb
from benchmarks.remote_writes import series
from oncedb.server import alertmanager as sending
from oncedb.server import notices
from oncedb.workloads import following

HIGH = {
    "alert": "High",
    "expr": "m > 1",
    "labels": {"severity": "page"},
    "annotations": {"summary": "{{ $labels.n }} is at {{ $value }}"},
}
SLOW = {"alert": "Slow", "expr": "m > 1", "for": "1h"}
COPY = {"record": "copy", "expr": "m"}


@pytest.fixture(autouse=True)
def promptly(monkeypatch):
    monkeypatch.setattr(following, "DELAY", 50_000)
    monkeypatch.setattr(sending, "_RETRY_SECONDS", 0.05)


@pytest.fixture
def receiver():
    with receiving() as started:
        yield started


@pytest.fixture
def serve(tmp_path):
    """With the rules in rules.yml."""

    def start(rules, *urls, **options):
        options = {
            "rule_files": [write_rules(tmp_path / "rules.yml", *rules)],
            "allow_writes": True,
            **options,
        }
        return running(tmp_path / "db", alertmanagers=urls, **options)

    return start


def write_rules(path, *rules, interval="100ms", name="g"):
    path.write_text(json.dumps({"groups": [{"name": name, "interval": interval, "rules": rules}]}))
    return str(path)


def send(server, **values):
    at = round(time.time() * 1000)
    assert server.write(*(series({"__name__": "m", "n": n}, (at, v)) for n, v in values.items()))[0] == 204


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def resolved(alerts):
    return [alert for alert in alerts if seconds(alert["endsAt"]) <= time.time()]


def wait_for_a_step(server):
    """One that has seen all that was sent."""
    now = time.time()
    eventually(lambda: min((seconds(each["time"]) for each in server.data("workload")), default=0) > now)


def active(server):
    return {(a["labels"]["alertname"], a["labels"]["n"]): a for a in server.data("alerts")["alerts"]}


def counters(server):
    lines = server.request("/metrics")[1].splitlines()
    return {line.rpartition(" ")[0]: float(line.rpartition(" ")[2]) for line in lines if line[0] != "#"}


def test_an_alert_is_sent_when_it_fires_and_when_it_ends(serve, receiver):
    with serve([HIGH, SLOW], receiver.url.replace("//", "//ann:s%2F%C3%A9@") + "/am/") as server:
        send(server, a=2.5, b=0.0)
        [firing] = eventually(receiver.alerts)
        assert firing == {
            "labels": {"alertname": "High", "n": "a", "severity": "page"},
            "annotations": {"summary": "a is at 2.5"},
            "startsAt": active(server)["High", "a"]["activeAt"],
            "endsAt": firing["endsAt"],
            "generatorURL": f"{server.url}/graph?g0.expr=m+%3E+1&g0.tab=1",
        }
        assert 200 < seconds(firing["endsAt"]) - time.time() <= 240
        assert fetched(firing["generatorURL"])[1]["data"]["result"][0]["value"][1] == "2.5"
        assert active(server)["Slow", "a"]["state"] == "pending"
        send(server, a=0.0)
        [ended] = eventually(lambda: resolved(receiver.alerts()))
        assert ended == firing | {"endsAt": ended["endsAt"]}
        assert receiver.alerts() == [firing, ended]
        assert seconds(ended["endsAt"]) > seconds(ended["startsAt"])
        name = f'oncedb_notifications_sent_total{{alertmanager="{receiver.url}/am/api/v2/alerts"}}'
        eventually(lambda: counters(server)[name] == 2)
    path, headers = receiver.requests[0]
    assert path == "/am/api/v2/alerts"
    assert headers["Authorization"] == f"Basic {b64encode('ann:s/é'.encode()).decode()}"


@pytest.mark.slow
def test_alerts_are_sent_again_and_resolved_ones_for_a_while(serve, receiver, monkeypatch):
    monkeypatch.setattr(sending, "RESEND", 100_000)
    with serve([HIGH], receiver.url) as server:
        send(server, a=2.0, b=2.0)
        eventually(lambda: len({alert["endsAt"] for alert in receiver.alerts(n="a")}) >= 3)
        send(server, a=0.0)
        eventually(lambda: len(resolved(receiver.alerts(n="a"))) >= 3)
        monkeypatch.setattr(notices, "KEPT_RESOLVED", 0)
        eventually(
            lambda: [[each["labels"]["n"] for each in body] for body in receiver.taken[-2:]] == [["b"]] * 2
        )
        assert len({alert["startsAt"] for alert in receiver.alerts()}) == 1


@pytest.mark.slow
def test_one_that_hangs_or_fails_holds_up_nothing_and_is_told_later(serve, receiver, caplog):
    with receiving() as sick, serve([HIGH], sick.url.replace("//", "//ann:hush@"), receiver.url) as server:
        sick.is_awake.clear()
        send(server, a=2.0)
        eventually(lambda: sick.requests and receiver.alerts())
        send(server, a=0.0, **{f"x{n}": 2.0 for n in range(300)})
        eventually(lambda: resolved(receiver.alerts(n="a")) and len(receiver.alerts()) == 302)
        sick.status, sick.location = 307, f"{receiver.url}/elsewhere"
        sick.is_awake.set()
        eventually(lambda: len(sick.requests) >= 3)
        sick.status = 200
        eventually(lambda: len(sick.alerts()) == 301)
        assert resolved(sick.alerts()) == sick.alerts(n="a") != []
        assert counters(server)[
            f'oncedb_notifications_failed_total{{alertmanager="{sick.url}/api/v2/alerts"}}'
        ]
        assert "hush" not in server.request("/metrics")[1]
    assert {path for path, _ in receiver.requests} == {"/api/v2/alerts"}
    assert caplog.messages == [f"cannot send alerts to {sick.url}/api/v2/alerts: status 307"]


@pytest.mark.parametrize(
    "url",
    ["ann:hush@127.0.0.1:1", "ftp://ann:hush@127.0.0.1", "http://127.0.0.1:1/hush@127.0.0.1", "http://"],
)
def test_a_bad_url_is_refused_and_not_shown(serve, url):
    with pytest.raises(oncedb.Error, match="takes a URL") as caught, serve([HIGH], url):
        pass
    assert "hush" not in str(caught.value)


def test_an_alertmanager_needs_rules(shop, receiver):
    with pytest.raises(oncedb.Error, match="needs --rules"), running(shop, alertmanagers=[receiver.url]):
        pass


@pytest.mark.slow
def test_history_and_mended_steps_are_not_sent(serve, receiver):
    with serve([HIGH], receiver.url) as server:
        assert server.write(series({"__name__": "m", "n": "old"}, (1000, 2.0), (2000, 2.0)))[0] == 204
        eventually(lambda: server.data("query", query="ALERTS", time=2)["result"])
        assert active(server) == {}
        now = round(time.time() * 1000)
        for n, ago in ("gap", 100_000), ("late", 2000):
            samples = (now - ago, 2.0), (now - ago + 1000, 0.0)
            assert server.write(series({"__name__": "m", "n": n}, *samples))[0] == 204
            wait_for_a_step(server)
        eventually(lambda: server.data("query", query='ALERTS{n="late"}[1m]')["result"])
        assert server.data("query", query='ALERTS{n="gap"}[5m]')["result"]
        send(server, new=2.0)
        eventually(lambda: receiver.alerts(n="new"))
    assert len(receiver.alerts()) == 1


@pytest.mark.slow
def test_alerts_outlive_a_restart_and_are_resolved_after_it(serve, receiver, tmp_path):
    rules = [HIGH | {"for": "250ms"}, HIGH | {"expr": "m < 0"}]  # each finds the other's series stored
    with serve(rules, receiver.url) as server:
        send(server, a=2.0, b=3.0, c=-1.0)
        eventually(lambda: len(receiver.alerts()) == 3)
    before, receiver.taken = {alert["labels"]["n"]: alert for alert in receiver.alerts()}, []
    with oncedb.connect(tmp_path / "db") as db:
        db.load_metrics(f'm{{n="b"}} 0 {time.time():.3f}\n# EOF\n')
    time.sleep(0.5)
    with serve(rules, receiver.url) as server:
        eventually(lambda: len(receiver.alerts()) == 3)
        assert resolved(receiver.alerts()) == receiver.alerts(n="b") != []
        for alert in receiver.alerts():
            old = before[alert["labels"]["n"]]
            assert (alert["startsAt"], alert["annotations"]) == (old["startsAt"], old["annotations"])
        send(server, a=0.0)
        eventually(lambda: resolved(receiver.alerts(n="a")))


def test_a_reload_keeps_state_and_ends_what_was_removed(serve, receiver, tmp_path):
    with serve([HIGH, SLOW, COPY], receiver.url, rule_files=[str(tmp_path / "*.yml")]) as server:
        send(server, a=2.0)
        eventually(lambda: len(active(server)) == 2 and receiver.alerts())
        before = active(server)

        (tmp_path / "more.yml").write_text("groups: [{name: g, rules: [{alert: A, expr: 'sum('}]}]")
        status, text = server.request("/-/reload", b"")
        assert status == 500 and 'more.yml", line 1' in text
        assert counters(server)["oncedb_config_last_reload_successful"] == 0
        wait_for_a_step(server)
        assert active(server) == before

        write_rules(tmp_path / "more.yml", SLOW | {"for": "1ms"}, interval="200ms")
        write_rules(tmp_path / "rules.yml", {"record": "twice", "expr": "2 * m"})
        assert server.request("/-/reload", b"") == (200, "")
        groups = server.data("rules")["groups"]
        assert [[rule["name"] for rule in group["rules"]] for group in groups] == [["Slow"], ["twice"]]
        eventually(lambda: resolved(receiver.alerts(alertname="High")) and receiver.alerts(alertname="Slow"))
        wait_for_a_step(server)
        assert active(server) == {("Slow", "a"): before["Slow", "a"] | {"state": "firing"}}
        found = server.data("query", query='{__name__=~"copy|twice|ALERTS"}')["result"]
        assert sorted(each["metric"].get("alertname", each["value"][1]) for each in found) == ["4", "Slow"]
        assert counters(server)["oncedb_config_last_reload_successful"] == 1


@pytest.mark.slow
def test_reloading_skips_no_step_and_tells_nothing_new(serve, receiver, tmp_path):
    with serve([HIGH, COPY], receiver.url) as server:
        send(server, a=2.0)
        eventually(receiver.alerts)
        for extra in ([], [HIGH | {"expr": "m < 0"}], [], [HIGH], []):
            write_rules(tmp_path / "rules.yml", *extra, HIGH, COPY)
            assert server.request("/-/reload", b"")[0] == 200
            wait_for_a_step(server)
        for name in ("copy", "ALERTS"):
            [only] = server.data("query", query=f"{name}[5m]")["result"]
            tenths = [round(at * 10) for at, _ in only["values"]]
            assert tenths == list(range(tenths[0], tenths[-1] + 1))
    assert len(receiver.alerts()) == 1


def test_two_files_cannot_have_a_query_of_one_name(own_shop, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.yml").write_text("queries: {q: {sql: SELECT 1}}")
    with (
        pytest.raises(oncedb.Error, match=r"b\.yml.*another query has that name"),
        running(own_shop, rule_files=[str(tmp_path / "a.yml"), str(tmp_path / "*.yml")]),
    ):
        pass


def test_only_a_writer_may_reload(own_shop, users):
    with running(own_shop, users_file=users) as server:
        logins = None, "ann:a-secret", "bob:b-secret"
        assert [server.request("/-/reload", b"", login=login)[0] for login in logins] == [401, 403, 200]
        assert server.request("/-/reload", login="bob:b-secret")[0] == 405
        for path in ("/metrics", "/api/v1/rules", "/api/v1/alerts"):
            assert [server.request(path, login=login)[0] for login in logins] == [401, 200, 200]


@pytest.mark.slow
def test_the_command_reloads_on_sighup(own_shop, tmp_path, receiver):
    def names():
        return [rule["name"] for group in fetched(url)[1]["data"]["groups"] for rule in group["rules"]]

    files = write_rules(tmp_path / "a.yml", HIGH), write_rules(tmp_path / "b.yml", SLOW)
    command = [sys.executable, "-m", "oncedb", "serve", "--db", own_shop, "--http", "0", "--no-password"]
    command += "--rules", *files, "--alertmanager", receiver.url
    with subprocess.Popen(command, stdout=-1, stderr=-1, text=True) as process:
        try:
            url = f"{process.stdout.readline().split()[-1]}/api/v1/rules"
            (tmp_path / "b.yml").unlink()
            process.send_signal(signal.SIGHUP)
            assert "stay as they were: cannot read" in process.stderr.readline()
            assert names() == ["High", "Slow"]
            write_rules(tmp_path / "b.yml", COPY)
            process.send_signal(signal.SIGHUP)
            eventually(lambda: names() == ["High", "copy"])
            process.terminate()
            assert (process.wait(30), process.stderr.read()) == (0, "")
        finally:
            process.kill()


@pytest.mark.slow
def test_a_real_alertmanager_notifies_of_firing_and_of_resolving(serve, receiver, tmp_path, caplog):
    def told():
        return [
            (alert["status"], alert["annotations"]) for body in receiver.taken for alert in body["alerts"]
        ]

    address, annotations = free_address(), {"summary": "a is at 2"}
    with serve([HIGH, SLOW], f"http://ann:hush@{address}") as server:
        send(server, a=2.0)
        eventually(lambda: caplog.messages)  # nobody listens yet
        with alertmanager(tmp_path, address, receiver.url):
            assert eventually(told) == [("firing", annotations)]
            send(server, a=0.0)
            eventually(lambda: told()[1:] == [("resolved", annotations)])
            assert fetched(f"http://{address}/api/v2/alerts") == (200, [])
    assert "hush" not in caplog.text


LISTED = {
    "a.yml": [
        {
            "name": "second",
            "interval": "500ms",
            "limit": 7,
            "labels": {"team": "db"},
            "rules": [
                {"record": "one", "expr": "vector(1)", "labels": {"kind": "x"}},
                {**HIGH, "expr": 'label_replace(vector(1234.5), "n", "é", "", "")', "keep_firing_for": "90s"},
                {"alert": "Slow", "expr": "vector(0)", "for": "1h", "labels": {"at": "{{ $value }}"}},
            ],
        },
        {"name": "first", "interval": "1s", "rules": [{"alert": "Quiet", "expr": "m > 1"}]},
    ],
    "b.yml": [
        {
            "name": "first",
            "interval": "1s",
            "rules": [
                {"alert": "Kept", "expr": "absent(plain)", "keep_firing_for": "1h"},
                {"alert": "Endless", "expr": "vector(+Inf)"},
                {"record": "plain", "expr": "vector(2)"},
                {"record": "broken", "expr": "(one or plain) + on () (one or plain)"},
            ],
        }
    ],
}
FILTERS = [
    *("", "type=alert", "type=RECORD", "type=other", "exclude_alerts=true", "exclude_alerts=maybe"),
    *("rule_name[]=one&rule_name[]=Quiet", "rule_group[]=first", "rule_group[]=none", "file[]=b.yml"),
    *('match[]={team="db",kind=""}', 'match[]={kind="x"}&match[]={severity=~"p.*"}', "match[]=sum(m)"),
    *("group_limit=1", "group_limit=3", "group_limit=1&type=record", "group_limit=0", "group_limit=x"),
    *("group_next_token=x", "group_limit=1&group_next_token=x"),
]


def comparable(data):
    """Of what tells of the moment, or is worded otherwise, only that it is there."""
    if isinstance(data, list):
        return [comparable(each) for each in data]
    if not isinstance(data, dict):
        return data
    times = {"activeAt", "keepFiringSince", "lastEvaluation"}
    own = {"evaluationTime", "lastError", "error", "groupNextToken"}
    return {
        key: abs(seconds(each) - time.time()) < 600 if key in times else key in own or comparable(each)
        for key, each in data.items()
    }


@pytest.mark.slow
def test_rules_and_alerts_are_listed_as_prometheus_lists_them(tmp_path, monkeypatch):
    def answers(path):
        return [fetched(f"{url}/api/v1/{urllib.parse.quote(path, '?&=')}") for url in urls]

    def pages(url, token=""):
        data = fetched(f"{url}/api/v1/rules?group_limit=1&group_next_token={token}")[1]["data"]
        return [comparable(data), *(pages(url, data["groupNextToken"]) if "groupNextToken" in data else ())]

    monkeypatch.chdir(tmp_path)
    for name, groups in LISTED.items():
        (tmp_path / name).write_text(json.dumps({"groups": groups}))
    with (
        running(tmp_path / "db", rule_files=["*.yml"]) as server,
        prometheus(tmp_path, free_address(), rule_files=["*.yml"]) as address,
    ):
        urls = server.url, f"http://{address}"
        eventually(
            lambda: all("keepFiringSince" in str(it) and "lastError" in str(it) for it in answers("rules"))
        )
        for parameters in FILTERS:
            found = ([status, comparable(body)] for status, body in answers(f"rules?{parameters}"))
            ours, theirs = (json.dumps(each, indent=1, sort_keys=True) for each in found)
            assert ours == theirs, parameters
        assert pages(urls[0]) == pages(urls[1])
        ours, theirs = (comparable(body["data"]["alerts"]) for _, body in answers("alerts"))
        assert len(ours) == len(theirs) == 4 and all(alert in theirs for alert in ours)
