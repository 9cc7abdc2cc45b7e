"""Following live data by the machine's clock, and mending what late samples have outdated."""

import random

import pytest
from in_order import approximately, history, load, load_series, run_in_order, stored

import oncedb
from oncedb.workloads import following

NOW = 1_800_000_000
RULES = """
groups:
- name: g
  interval: 10s
  rules:
  - {record: total, expr: sum(m)}
  - {alert: Low, expr: total < 3, for: 20s}
  - {alert: Gone, expr: 'absent_over_time(m[20s])'}
"""


class Clock:
    """The machine's. As a follower's `stop`, it passes a second for each wait, up to `end`."""

    def __init__(self):
        self.now, self.end, self.events = NOW, NOW, {}

    def is_set(self):
        return self.now > self.end

    def wait(self, _):
        self.now += 1
        self.events.pop(self.now - NOW, lambda: None)()

    def follow(self, workload, until):
        """Each evaluation with when it was made, in seconds from NOW."""
        self.end = NOW + until
        return [(self.now - NOW, each) for each in workload.follow(stop=self)]


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(following, "machine_time", lambda: clock.now * 10**6)
    return clock


def send(db, shard, value, first, last):
    load_series(db, "m", [value] * ((last - first) // 10 + 1), 10, NOW + first, shard=shard)


def alerts(made, name):
    return [when for when, each in made if each.name == name and len(each.result)]


def totals(db):
    return {time - NOW: value for time, value in history(db, "total").items()}


def test_an_alert_fires_when_the_sender_dies(db, clock):
    send(db, "a", 3, -60, 0)
    made = clock.follow(db.workload(RULES), 45)
    assert alerts(made, "Gone") == [30, 40]  # the steps at 20 and 30, each ten seconds later
    assert totals(db) == dict.fromkeys(range(-10, 31, 10), 3)


@pytest.mark.parametrize(("age", "first"), [(None, 10), (7200, 10), (3 * 86_400, 30)])
def test_it_fires_if_the_sender_was_dead_from_the_start(db, clock, age, first):
    if age:
        send(db, "a", 3, -age, -age)
    assert alerts(clock.follow(db.workload(RULES), 45), "Gone") == list(range(first, 41, 10))


def test_history_is_still_followed_after_a_pause(db, clock):
    load_series(db, "m", [5], start=600)
    clock.events[35] = lambda: load_series(db, "m", [6], start=620)
    made = clock.follow(db.workload(RULES), 36)
    assert [row[-1] for _, each in made if each.name == "total" for row in each.result] == [5, 5, 6]


@pytest.mark.parametrize("has_data", [False, True])
def test_a_backlog_that_comes_shard_by_shard_fires_nothing(db, clock, has_data):
    if has_data:
        send(db, "a", 1, -310, -310), send(db, "b", 2, -310, -310)
    clock.events = {2: lambda: send(db, "a", 1, -300, 0), 11: lambda: send(db, "b", 2, -300, 10)}
    made = clock.follow(db.workload(RULES), 25)
    assert not alerts(made, "Low") and not stored(db, "ALERTS.*")
    assert totals(db) == dict.fromkeys(range(-300, 11, 10), 3)


def test_a_shard_that_comes_much_later_leaves_no_trace(db, clock):
    clock.events = {1: lambda: send(db, "a", 1, -100, 60), 40: lambda: send(db, "b", 2, -100, 60)}
    workload = db.workload(RULES)
    clock.follow(workload, 39)
    assert set(totals(db).values()) == {1} and stored(db, "ALERTS")
    assert not alerts(clock.follow(workload, 60), "Low")
    assert totals(db) == dict.fromkeys(range(-100, 51, 10), 3) and not stored(db, "ALERTS.*")


def test_a_sender_that_is_always_late_delays_the_rules_by_a_minute(db, clock):
    send(db, "a", 3, -40, -30)
    clock.events = {t: lambda t=t: send(db, "a", 3, t - 30, t - 30) for t in range(5, 90, 5)}
    made = clock.follow(db.workload(RULES), 85)
    assert [when for when, each in made if each.name == "total"] == [60, 70, 80]
    assert not alerts(made, "Gone")


def test_a_changed_sample_is_mended_but_deleting_old_ones_is_not(db, clock):
    workload = db.workload(RULES)
    send(db, "a", 3, -100, 0)
    workload.catch_up(NOW - 100)
    send(db, "a", 7, -50, -50)
    assert workload.catch_up() == []
    expected = dict.fromkeys(range(-100, -9, 10), 3) | {-50: 7}
    assert totals(db) == expected
    db.sql(f"DELETE FROM samples WHERE series = 0 AND epoch(timestamp) < {NOW - 20}")
    workload.catch_up()
    assert totals(db) == expected


MENDED = """
groups:
- name: g
  interval: 30s
  rules:
  - {record: total, expr: sum(m)}
  - {record: small, expr: 'sum_over_time(m[1m]) < 9'}
  - {alert: Low, expr: 'avg_over_time(total[1m]) < 12', for: 30s}
"""


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("start", [NOW, 0])
def test_whatever_the_order_of_arrival_the_same_is_stored(db, clock, seed, start):
    draw, expected, workload = random.Random(seed), oncedb.connect(), db.workload(MENDED)
    loads = [[] for _ in range(6)]
    for shard, time in ((shard, time) for shard in "abc" for time in range(0, 301, 30)):
        late = draw.choice((0, 0, 1, 3)) if shard != "a" else 0
        sample = {"__name__": "m", "shard": shard}, start + time, draw.randrange(9)
        loads[min(time // 60 + late, 5)].append(sample)
    for at, samples in enumerate(loads):
        clock.now = NOW + min(60 * at + 40, 310)
        load(db, samples), load(expected, samples)
        workload.catch_up(None if at else start)
    run_in_order(expected, MENDED, start, start + 300)
    assert stored(db) == approximately(stored(expected))
