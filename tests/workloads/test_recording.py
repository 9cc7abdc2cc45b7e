"""Recording rules and alerts."""

import datetime as dt

import pytest
from in_order import approximately, history, load_series, run_in_order, stored

import oncedb


def group(*rules, **fields):
    """YAML, from rules in its flow style."""
    options = "".join(f"  {name}: {value}\n" for name, value in fields.items())
    return f"groups:\n- name: g\n{options}  rules:\n" + "".join(f"  - {{{rule}}}\n" for rule in rules)


def with_samples(**settings):
    db = oncedb.connect(**settings)
    load_series(db, "m", [1, 2, 3, 4, 5, 6, 7, 8, 9], k="a")
    load_series(db, "m", [9, 1, 9, 9, 9, 1, 1, 9, 9], k="b")
    return db


ORDERS = {
    "forward": group("record: a, expr: m > 4", "record: b, expr: a * 2", "alert: B, expr: b > 9, for: 1m"),
    "backward": group("record: b, expr: 'sum_over_time(a[2m]) + a'", "record: a, expr: m > 4"),
    "itself": group("record: n, expr: (sum(n) or vector(0)) + 1"),
    "between two writers": group(
        "record: a, expr: 'm{k=\"a\"}'", "record: b, expr: sum(a)", "record: a, expr: 'm{k=\"b\"}'"
    ),
    "a raw metric that is also recorded": group(
        "record: b, expr: sum(m)", "record: m, expr: 1, labels: {k: c}"
    ),
    "ahead": group("record: a, expr: m > 4", "record: b, expr: a offset -1m"),
    "offset": group("record: a, expr: m > 4", "record: b, expr: a * 2", query_offset="1m", interval="2m"),
    "at its own time": group("record: a, expr: m @ end()"),
}


def slow_but(quick, names):
    return [pytest.param(name, marks=() if name == quick else pytest.mark.slow) for name in names]


@pytest.mark.parametrize("name", slow_but("backward", ORDERS))
def test_rules_behave_as_if_run_in_order(name):
    expected, db = with_samples(), with_samples()
    run_in_order(expected, ORDERS[name], 0, 480)
    assert not [each.error for each in db.workload(ORDERS[name]).replay(0, 480) if each.error]
    assert stored(db) == approximately(stored(expected))
    assert len(stored(db)) > 18


@pytest.mark.slow
def test_a_rate_of_a_later_rule_does_not_see_its_own_step():
    rules = group("record: b, expr: 'increase(a[3m])'", "record: a, expr: m")
    expected, db = with_samples(), with_samples()
    run_in_order(expected, rules, 0, 300)
    for _ in range(2):
        db.workload(rules).replay(0, 300)
        assert stored(db) == approximately(stored(expected))


@pytest.mark.parametrize(
    "name", slow_but("itself", ["forward", "backward", "itself", "a raw metric that is also recorded"])
)
def test_replaying_again_or_in_parts_changes_nothing(name):
    db, in_parts = with_samples(), with_samples()
    db.workload(ORDERS[name]).replay(0, 480)
    once = stored(db)
    db.workload(ORDERS[name]).replay(0, 480)
    db.workload(ORDERS[name]).replay(170, 400)
    assert stored(db) == once
    for start, end in (0, 50), (50, 200), (200, 250), (250, 480):
        in_parts.workload(ORDERS[name]).replay(start, end)
    assert stored(in_parts) == once


def test_a_series_that_ends_gets_one_stale_marker():
    db = with_samples()
    db.workload(group("record: high, expr: m > 8, labels: {on: yes, v: 1.0}", labels="{v: 2, g: x}")).replay(
        0, 420
    )
    expected = {0: 9, 60: "stale", 120: 9, 180: 9, 240: 9, 300: "stale", 420: 9}
    assert history(db, "high", k="b", on="yes", v="1.0", g="x") == expected
    assert db.promql("high", time=360).fetchall() == []


def test_a_new_run_ends_its_own_series_and_no_others():
    db, rules = with_samples(), group("record: 'a.(b)+', expr: m > 8")
    load_series(db, "a.(b)+", [1], k="other")
    for time in 0, 60:
        db.workload(rules).run(time)
    assert history(db, "a.*", k="b") == {0: 9, 60: "stale"}
    assert history(db, "a.*", k="other") == {0: 1}


def test_a_series_that_passes_between_rules_does_not_go_stale():
    db = with_samples()
    db.workload(group("record: r, expr: m > 4", "record: r, expr: m <= 4")).replay(0, 480)
    assert history(db, "r", k="b") == history(db, "m", k="b")


def states(evaluations):
    return "".join(
        each.result.to_arrow()["alertstate"][0].as_py()[0] if each.result else "-" for each in evaluations
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "f-fff--ff"),
        ("for: 2m", "p-ppf--pp"),
        ("for: 1m, keep_firing_for: 1m", "p-pfff-pf"),
        ("for: 1m, keep_firing_for: 2m", "p-pffffff"),
    ],
)
def test_alerts_wait_and_keep_firing(options, expected):
    db = with_samples()
    assert (
        states(db.workload(group(f"alert: A, expr: 'm{{k=\"b\"}} > 8', {options}")).replay(0, 480))
        == expected
    )
    firing = history(db, "ALERTS", alertname="A", alertstate="firing", k="b")
    assert [t // 60 for t in firing if firing[t] == 1] == [at for at, s in enumerate(expected) if s == "f"]


def test_an_alert_has_expanded_labels_and_annotations():
    rule = """alert: A, expr: m > 8, labels: {who: "{{ $labels.k | toUpper }}"},
              annotations: {text: '{{ $labels.__name__ }} is {{ printf "%.1f" $value }}'}"""
    [evaluation] = with_samples().workload(group(rule)).run(120)
    at = dt.datetime(1970, 1, 1, 0, 2)
    assert (evaluation.name, evaluation.group, evaluation.time) == ("A", "g", at)
    assert evaluation.result.to_arrow().to_pylist() == [
        {"alertname": "A", "alertstate": "firing", "k": "b", "who": "B", "timestamp": at, "value": 9}
        | {"active_at": at, "annotation_text": "m is 9.0"}
    ]


@pytest.mark.parametrize(
    ("rule", "limit", "cause"),
    [
        ("record: r, expr: m > 4", 1, "exceed the group's limit of 1"),
        ("alert: r, expr: m > 4", 1, "exceed the group's limit of 1"),
        ("record: r, expr: m > 4, labels: {k: x}", 0, "the same labels"),
        ('record: r, expr: \'label_replace(m > 4, "k", "x", "", "")\'', 0, "same label"),
    ],
)
def test_a_rule_fails_alone_and_only_at_some_steps(rule, limit, cause):
    db = with_samples()
    evaluations = db.workload(group(rule, "record: total, expr: sum(m)", limit=limit)).replay(180, 300)
    [failed] = [each for each in evaluations if each.error]
    assert (failed.name, failed.time.minute) == ("r", 4)
    with pytest.raises(oncedb.Error, match=f'line 5, group "g", (rule|alert) "r": .*{cause}'):
        _ = failed.result
    assert history(db, "total") == {180: 13, 240: 14, 300: 7}


def test_rules_need_a_database_that_can_be_written(tmp_path):
    oncedb.connect(tmp_path / "db").close()
    with pytest.raises(oncedb.InvalidInputError, match=r'rule "r".*read-only'):
        oncedb.connect(tmp_path / "db", read_only=True).workload(group("record: r, expr: 1")).run()


def test_a_replay_of_changed_data_removes_what_no_longer_arises():
    db, expected = with_samples(), with_samples()
    db.workload(ORDERS["forward"]).replay(0, 480)
    for each in (db, expected):
        load_series(each, "m", [1, 1, 1], start=120, k="b")
        each.workload(ORDERS["forward"]).replay(0, 480)
    assert stored(db) == stored(expected)


def test_a_new_run_knows_how_long_an_alert_has_been_kept_firing():
    db, rules = with_samples(), group("alert: A, expr: 'm{k=\"a\"} < 3', keep_firing_for: 3m")
    assert states(db.workload(rules).run(time)[0] for time in range(0, 480, 60)) == "fffff---"
