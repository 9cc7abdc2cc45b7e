"""Samples for tests, and the oracle for rules: plain `promql` and `load_metrics`, one rule at a time."""

import json
import re
import struct

import numpy as np
import pyarrow as pa
import pytest
import yaml

STALE = np.array([0x7FF0000000000002]).view(np.float64)[0]


def load(db, samples):
    """Each is labels, seconds and a value."""
    if samples:
        names = {name for labels, _, _ in samples for name in labels}
        columns = {name: pa.array([s[0].get(name) for s in samples], pa.string()) for name in names}
        times, values = (np.array([sample[at] for sample in samples], float) for at in (1, 2))
        db.load_metrics(pa.table({**columns, "timestamp": times, "value": values}))


def load_series(db, name, values, step=60, start=0, **labels):
    """None is a gap."""
    labels = {"__name__": name, **labels}
    load(db, [(labels, start + step * at, value) for at, value in enumerate(values) if value is not None])


def stored(db, names=".*"):
    """Values by labels and seconds, with "stale" for a stale marker."""
    rows = db.sql(
        "SELECT labels, epoch(timestamp), value FROM samples JOIN series ON series = id "
        "WHERE regexp_full_match(name, ?)",
        [names],
    ).fetchall()
    marker = struct.pack("d", STALE)
    found = {(labels, t): "stale" if struct.pack("d", v) == marker else v for labels, t, v in rows}
    assert len(found) == len(rows)
    return found


def history(db, name, **labels):
    """Of the one series that has these labels, by seconds."""
    found = [
        (t, v) for (text, t), v in stored(db, name).items() if labels.items() <= json.loads(text).items()
    ]
    assert len(dict(found)) == len(found)
    return dict(sorted(found))


def approximately(values):
    return {
        key: value if value == "stale" else pytest.approx(value, rel=1e-9, abs=1e-12, nan_ok=True)
        for key, value in values.items()
    }


def seconds(text):
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400}
    return sum(int(count) * units[unit] for count, unit in re.findall(r"(\d+)([smhd])", text))


def run_in_order(db, text, start, end):
    """Templates in labels and limits are beyond it."""
    groups = yaml.load(text, yaml.BaseLoader)["groups"]
    live, since = {}, {}
    for time in range(start, end + 1):
        for group in (each for each in groups if time % seconds(each.get("interval", "1m")) == 0):
            at = time - seconds(group.get("query_offset", ""))
            for rule in group["rules"]:
                result = db.promql(rule["expr"], time=at)
                fixed = {**group.get("labels", {}), **rule.get("labels", {})}
                rows = [
                    (
                        {**{n: v for n, v in zip(result.columns, row[:-2], strict=False) if v}, **fixed},
                        row[-1],
                    )
                    for row in result
                ]
                if "record" in rule:
                    now = {_key(labels, __name__=rule["record"]): value for labels, value in rows}
                else:
                    now = _alerts(rule, rows, time, since)
                ended = live.get(id(rule), set()) - now.keys()
                live[id(rule)] = set(now)
                load(
                    db, [(dict(key), at, value) for key, value in (now | dict.fromkeys(ended, STALE)).items()]
                )


def _key(labels, **more):
    return tuple(sorted({**labels, **more}.items()))


def _alerts(rule, rows, time, since):
    keys = [_key(labels, __name__="ALERTS_FOR_STATE", alertname=rule["alert"]) for labels, _ in rows]
    since[id(rule)] = starts = {key: since.get(id(rule), {}).get(key, time) for key in keys}
    hold = seconds(rule.get("for", ""))
    return starts | {
        _key(dict(key), __name__="ALERTS", alertstate="firing" if time - start >= hold else "pending"): 1
        for key, start in starts.items()
    }
