"""Runs scripts in the language of Prometheus's own PromQL tests."""

import ast
import math
import re
import struct
from datetime import UTC

import pyarrow as pa

import oncedb
from oncedb.metrics.schema import column_name, label_name

(STALE,) = struct.unpack("d", struct.pack("Q", 0x7FF0000000000002))
UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "y": 31536000, "": 1}
QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`)"""
NUMBER = r"(?i:[+-]?(?:inf|nan|(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?))"


def seconds(text):
    total = sum(float(n) * UNITS[unit] for n, unit in re.findall(r"([\d.]+)(ms|[smhdwy]|)", text))
    return -total if text.startswith("-") else total


def unquoted(text):
    return text[1:-1] if text[0] == "`" else ast.literal_eval(text) if text[0] in "\"'" else text


def series_line(line):
    """The labels, and a value or None for each interval."""
    if re.fullmatch(rf"{NUMBER}(?:{NUMBER}?x\d+)?", line.split()[0]):
        line = "{} " + line
    name, inside, rest = re.fullmatch(rf"([\w:]*)\s*(?:\{{((?:{QUOTED}|[^}}])*)\}})?(.*)", line).groups()
    labels = {"__name__": name}
    for key, value in re.findall(rf"(\w+|{QUOTED})\s*(?:=\s*({QUOTED}))?", inside or ""):
        labels.update({unquoted(key): unquoted(value)} if value else {"__name__": unquoted(key)})
    values = []
    for word in rest.split():
        if gap := re.fullmatch(r"_(?:x(\d+))?", word):
            values += [None] * int(gap[1] or 1)
        elif run := re.fullmatch(rf"({NUMBER})({NUMBER})?x(\d+)", word):
            values.append(float(run[1]))
            for _ in range(int(run[3])):
                values.append(values[-1] + float(run[2] or 0))
        else:
            values.append(STALE if word == "stale" else float(word))
    return frozenset((key, value) for key, value in labels.items() if value), values


def load(db, interval, lines):
    rows = [
        {**{column_name(key): text for key, text in labels}, "timestamp": at * interval * 1.0, "value": value}
        for labels, values in map(series_line, lines)
        for at, value in enumerate(values)
        if value is not None
    ]
    names = {name: None for row in rows for name in row}
    if rows:
        db.load_metrics(pa.table({name: [row.get(name) for row in rows] for name in names}))


def points(result):
    """The value for each label set and millisecond, in the result's order."""
    names, found = [label_name(name) for name in result.columns[:-2]], {}
    for *labels, time, value in result.fetchall():
        key = frozenset((name, text) for name, text in zip(names, labels, strict=True) if text is not None)
        at = round(time.replace(tzinfo=UTC).timestamp() * 1000)
        assert (key, at) not in found, f"two values for {dict(key)}"
        found[key, at] = value
    return found


def agree(a, b):
    if isinstance(a, str) or isinstance(b, str):
        return a == b
    return math.isclose(a, b, rel_tol=1e-6) or (math.isnan(a) and math.isnan(b))


def check(db, command, lines):
    if found := re.fullmatch(r"eval instant at (\S+) (.*)", command):
        start, step = seconds(found[1]), 0
        query, times = found[2], {"time": start}
    else:
        *given, query = re.fullmatch(r"eval range from (\S+) to (\S+) step (\S+) (.*)", command).groups()
        start, end, step = map(seconds, given)
        times = {"start": start, "end": end, "step": step}
    if any(line.startswith("expect fail") for line in lines):
        try:
            db.promql(query, **times)
        except (oncedb.InternalError, oncedb.UnsupportedError):
            raise
        except oncedb.Error:
            return
        raise AssertionError("it did not fail")
    expected = {}
    for line in lines:
        if spaced := re.fullmatch(r"expect range vector from (\S+) to \S+ step (\S+)", line):
            start, step = map(seconds, spaced.groups())
        elif line.startswith("expect string"):
            expected[frozenset(), round(start * 1000)] = unquoted(line.removeprefix("expect string").strip())
        elif not line.startswith("expect "):
            labels, values = series_line(line)
            expected |= {
                (labels, round((start + at * step) * 1000)): value
                for at, value in enumerate(values)
                if value is not None
            }
    got = points(db.promql(query, **times))
    same = got.keys() == expected.keys() and all(agree(got[key], expected[key]) for key in got)
    assert same and ("expect ordered" not in lines or list(got) == list(expected)), f"{got} != {expected}"


def run_script(text, **settings):
    """The number of evaluations, and what went wrong in any of them."""
    commands = []
    for line in filter(None, map(str.strip, text.splitlines())):
        if re.match(r"load\s|eval\s|clear$", line):
            commands.append((" ".join(line.split(None, 1)), []))
        elif older := re.match(r"eval_(\w+)\s+(.*)", line):
            commands.append((f"eval {older[2]}", [f"expect {older[1]}"]))
        elif not line.startswith("#"):
            commands[-1][1].append(line)
    db, failures = oncedb.connect(**settings), []
    for command, lines in commands:
        if command == "clear":
            db = oncedb.connect(**settings)
        elif command.startswith("load"):
            load(db, seconds(command.split()[1]), lines)
        else:
            try:
                check(db, command, lines)
            except (AssertionError, oncedb.Error) as error:
                failures.append(f"{command}: {type(error).__name__}: {error}")
    return sum(command.startswith("eval") for command, _ in commands), failures
