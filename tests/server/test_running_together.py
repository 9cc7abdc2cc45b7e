"""Batches, turns, SHOW PROCESSLIST and KILL. No answer here depends on how fast anything runs."""

import http.client
import socket
import threading
import urllib.parse
from contextlib import ExitStack

import pymysql
import pytest
from servers import ENDLESS, ENDLESS_PROMQL, error_of, eventually, rows, running

import oncedb
from oncedb.execution import Run
from oncedb.execution.operators import exchange
from oncedb.server import planning, scheduler
from oncedb.session import Session
from oncedb.session.planning.together import QueryBatch

TOTAL = "SELECT sum(price) FROM sale WHERE customer = {}"


class Gate:
    """Keeps the only turn of a server, so that what is sent meanwhile waits and then starts together."""

    def __init__(self, server, threads, clients):
        self._server, self._threads, self._clients = server, threads, clients
        self.watcher, self._holder = self.connect(), self.connect()
        self._held = threads.submit(error_of, self._holder, "EXPLAIN ANALYZE " + ENDLESS)
        eventually(
            lambda: "Query" in self.process(self._holder) and self.process(self._holder)[6] != "waiting"
        )

    def connect(self):
        return self._clients.pop()

    def process(self, connection):
        return next(row for row in rows(self.watcher, "SHOW PROCESSLIST") if row[0] == connection.thread_id())

    def send(self, function, *arguments, **options):
        before = self._server.scheduler.counts["queries"]
        outcome = self._threads.submit(function, *arguments, **options)
        eventually(lambda: self._server.scheduler.counts["queries"] > before)
        return outcome

    def open(self):
        rows(self.watcher, f"KILL QUERY {self._holder.thread_id()}")
        assert self._held.result()[0] == 1317


@pytest.fixture
def gated(shop, threads, monkeypatch):
    monkeypatch.setattr(scheduler, "PATIENCE", 1000)
    with ExitStack() as stack:

        def start(**options):
            server = stack.enter_context(running(shop, {"running": 1}, **options))
            return server, Gate(server, threads, [server.connect() for _ in range(7)])

        yield start


@pytest.fixture
def batches(monkeypatch):
    """The texts of each batch that the engine is given."""
    seen, original = [], Session.batch

    def batch(self, requests, *more, **named):
        seen.append(sorted(request.text for request in requests))
        return original(self, requests, *more, **named)

    monkeypatch.setattr(Session, "batch", batch)
    return seen


@pytest.mark.usefixtures("only_plans")
def test_queries_of_both_protocols_form_one_batch_and_fail_alone(gated, batches, shop, monkeypatch):
    monkeypatch.setattr("oncedb.server.scheduler.LIGHT", 0)  # or PromQL would not wait for others
    server, gate = gated()
    totals = [gate.send(rows, gate.connect(), TOTAL.format(n)) for n in (1, 2)]
    bad = gate.send(error_of, gate.connect(), "SELECT name::INTEGER FROM customer")
    promql = gate.send(server.data, "query", query="sum(requests)", time=60)
    gate.open()
    with oncedb.connect(shop, read_only=True) as db:
        assert [each.result() for each in totals] == [db.sql(TOTAL.format(n)).fetchall() for n in (1, 2)]
    assert (bad.result()[0], promql.result()["result"][0]["value"]) == (1366, [60, "96"])
    assert list(map(len, batches)) == [4]


@pytest.mark.usefixtures("only_plans")
@pytest.mark.parametrize("are_light", [False, True])
def test_only_heavy_promql_waits_for_a_batch_on_an_idle_server(
    monkeypatch, shop, batches, threads, are_light
):
    monkeypatch.setattr("oncedb.server.scheduler.LIGHT", float(are_light))
    with running(shop, batch_window=1) as server:
        queries = "topk(1, requests)", "topk(2, requests)"
        found = threads.map(lambda query: server.data("query", query=query, time=60)["result"], queries)
        assert list(map(len, found)) == [1, 2]
    assert sorted(batches) == ([[query] for query in queries] if are_light else [list(queries)])


@pytest.mark.parametrize(("light", "joint_plans"), [(1000, [1, 1, 2, 3]), (0, [1, 2, 3, 4])])
def test_familiar_light_queries_are_planned_together_only_when_they_recur(
    shop, threads, monkeypatch, light, joint_plans
):
    monkeypatch.setattr(planning, "LIGHT", light)
    monkeypatch.setattr(scheduler, "PATIENCE", 1000)
    monkeypatch.setattr(scheduler, "_QUICK", 1000)
    plans, counts, of = [], [], QueryBatch.of
    monkeypatch.setattr(QueryBatch, "of", lambda members: plans.append(members) or of(members))
    with running(shop, {"running": 1}) as server:
        clients = [server.connect() for _ in range(3)]
        for numbers in (0, 1, 2), (0, 1), (0, 1), (1, 7):
            gate = Gate(server, threads, [server.connect(), server.connect()])
            sql = "SELECT count(*) FROM sale WHERE id < {}".format
            sent = [gate.send(rows, client, sql(n)) for client, n in zip(clients, numbers, strict=False)]
            gate.open()
            assert [each.result() for each in sent] == [[(n,)] for n in numbers]
            counts.append(len(plans))
    assert counts == joint_plans


def test_without_a_window_each_runs_alone(gated, batches):
    _, gate = gated(batch_window=0)
    outcomes = [gate.send(rows, gate.connect(), f"SELECT {n}") for n in range(3)]
    gate.open()
    assert [each.result() for each in outcomes] == [[(0,)], [(1,)], [(2,)]]
    assert list(map(len, batches)) == [1, 1, 1]


def test_clients_with_other_settings_are_not_batched(gated, batches):
    _, gate = gated()
    first, second = gate.connect(), gate.connect()
    rows(second, "SET links = off")
    outcomes = [gate.send(rows, each, "SELECT 1") for each in (first, second)]
    gate.open()
    assert [each.result() for each in outcomes] == [[(1,)]] * 2
    assert list(map(len, batches)) == [1, 1]


@pytest.mark.parametrize(
    ("query", "answers"),
    [(TOTAL.format(1), 1), ("SELECT (SELECT sum(random()) FROM sale)", 3), ("SELECT random()", 3)],
)
def test_the_same_query_from_several_clients_runs_once_unless_it_is_volatile(
    gated, monkeypatch, query, answers
):
    _, gate = gated()
    outcomes, relations = [gate.send(rows, gate.connect(), query) for _ in range(3)], []
    batch = Session.batch
    monkeypatch.setattr(
        Session, "batch", lambda *given, **named: relations.extend(found := batch(*given, **named)) or found
    )
    gate.open()
    assert len({each.result()[0] for each in outcomes}) == len(set(map(id, relations))) == answers


@pytest.mark.parametrize("how", ["KILL QUERY", "KILL", "vanish"])
def test_stopping_one_query_of_a_batch_spares_the_rest(gated, batches, how):
    server, gate = gated()
    victim, other = gate.connect(), gate.connect()
    stopped, spared = (
        gate.send(error_of, victim, ENDLESS),
        gate.send(rows, other, "SELECT count(*) FROM sale"),
    )
    gate.open()
    eventually(lambda: "in a batch of 2" in gate.process(victim)[6])
    if how == "vanish":
        victim._sock.shutdown(socket.SHUT_RDWR)
    else:
        rows(gate.watcher, f"{how} {victim.thread_id()}")
    assert (stopped.result()[0], spared.result()) == (1317 if how == "KILL QUERY" else 2013, [(1000,)])
    server.wait_until_running(0)
    assert list(map(len, batches)) == [2, 1]
    if how == "KILL QUERY":
        assert rows(victim, "SELECT 1") == [(1,)]


def test_a_query_that_is_killed_while_it_waits_never_runs(gated, batches):
    _, gate = gated()
    outcome = gate.send(error_of, victim := gate.connect(), ENDLESS)
    assert gate.process(victim)[6] == "waiting"
    rows(gate.watcher, f"KILL QUERY {victim.thread_id()}")
    assert outcome.result()[0] == 1317
    gate.open()
    assert (rows(victim, "SELECT 1"), batches) == ([(1,)], [["SELECT 1"]])


@pytest.mark.slow
def test_a_slow_query_is_split_from_its_batch_and_kept_out_of_the_next(shop, batches, threads, monkeypatch):
    monkeypatch.setattr(scheduler, "PATIENCE", 0.05)
    monkeypatch.setattr(scheduler, "_QUICK", 0.5)
    with running(shop, batch_window=0.5, settings={"threads": 1}) as server:
        slow, quick = server.connect(), server.connect()
        for _ in range(2):
            outcome = threads.submit(error_of, slow, ENDLESS)
            assert rows(quick, "SELECT 1") == [(1,)]
            eventually(lambda: rows(quick, "SHOW PROCESSLIST")[0][5] >= 2 or len(batches) > 3)
            rows(quick, f"KILL QUERY {slow.thread_id()}")
            assert outcome.result()[0] == 1317
    assert sorted(map(len, batches)) == [1, 1, 1, 1, 2]


def test_quick_queries_overtake_slow_ones(shop, threads):
    with running(shop, batch_window=0, settings={"threads": 1}) as server:
        outcomes = [threads.submit(error_of, server.connect(), ENDLESS) for _ in range(3)]
        server.wait_until_running(3)
        assert rows(server.connect(), "SELECT count(*) FROM sale") == [(1000,)]
    assert [each.result()[0] for each in outcomes] == [2013] * 3


def test_a_vanished_http_client_stops_its_query(server):
    connection = http.client.HTTPConnection(*server.addresses["http"])
    connection.request("GET", "/api/v1/query?" + urllib.parse.urlencode({"query": ENDLESS_PROMQL}))
    server.wait_until_running(1)
    connection.close()
    server.wait_until_running(0)


def test_kill_query_stops_the_sending_of_rows(server, client):
    with server.connect(cursorclass=pymysql.cursors.SSCursor) as victim:
        cursor = victim.cursor()
        cursor.execute("SELECT repeat('x', 1000) FROM range(100000)")
        rows(client, f"KILL QUERY {victim.thread_id()}")
        with pytest.raises(pymysql.Error, match="1317"):
            cursor.fetchall()
        assert rows(victim, "SELECT 1") == [(1,)]


def test_only_root_sees_and_kills_other_users(shop, users, threads):
    with running(shop, password="r-secret", users_file=users) as server:
        ann, ann_again, bob, root = (
            server.connect(user, password=f"{user[0]}-secret") for user in ("ann", "ann", "bob", "root")
        )
        for killer in (ann_again, root):
            outcome = threads.submit(error_of, ann, ENDLESS)
            server.wait_until_running(1)
            assert [row[1] for row in rows(bob, "SHOW PROCESSLIST")] == ["bob"]
            assert rows(killer, "SHOW FULL PROCESSLIST")[0][7] == ENDLESS
            for kill in ("KILL QUERY", "KILL", "KILL CONNECTION"):
                assert error_of(bob, f"{kill} {ann.thread_id()}")[0] == 1095
            assert server.scheduler.running == 1
            rows(killer, f"KILL QUERY {ann.thread_id()}")
            assert outcome.result()[0] == 1317
            server.wait_until_running(0)
        assert error_of(root, "KILL 999")[0] == 1094
        rows(root, f"KILL QUERY {ann.thread_id()}")  # which is idle
        assert rows(ann, "SELECT 1") == [(1,)]


def test_progress_is_shown_by_partition(tmp_path, threads, monkeypatch):
    with oncedb.connect(tmp_path / "db") as db:
        db.sql("CREATE TABLE t (part INTEGER, n INTEGER) PARTITIONED BY (part)")
        db.sql("INSERT INTO t SELECT i % 4, i FROM range(400) r(i)")
    monkeypatch.setattr(exchange, "_BATCH_ROWS", 1)
    finished, allowed = Run.finished_partitions, threading.Semaphore(0)
    monkeypatch.setattr(
        Run, "finished_partitions", lambda *given: (allowed.acquire(timeout=60), finished(*given))
    )
    with running(tmp_path / "db", settings={"threads": 1}) as server, server.connect() as watcher:
        query = "SELECT count(*) FROM t a JOIN t b ON a.part = b.part AND a.n < b.n"
        outcome = threads.submit(rows, server.connect(), query)
        for done in range(4):
            wanted = f"running, {done}/4 partitions", query, done * 25.0
            eventually(lambda wanted=wanted: wanted in [row[6:] for row in rows(watcher, "SHOW PROCESSLIST")])
            allowed.release()
        assert outcome.result() == [(4 * 4950,)]
