"""The answer to a PromQL query as Prometheus's JSON."""

from __future__ import annotations

import json
from functools import lru_cache
from typing import Literal

import numpy as np

from oncedb.columns.datum import to_datums
from oncedb.columns.vectors import Array, Relation
from oncedb.functions.batches import data_of
from oncedb.functions.promql.labels import decode, encode
from oncedb.functions.promql.numbers import format_number
from oncedb.metrics.sample_json import spelled
from oncedb.promql.label_sets import SeriesRuns
from oncedb.promql.reading import read
from oncedb.promql.syntax import Binary, Function, Node, Range, Subquery

ResultType = Literal["scalar", "string", "vector", "matrix"]

_SCALAR_FUNCTIONS = "pi", "scalar", "time"


def result_type(query: str) -> ResultType:
    """Of an instant query."""
    node = read(query).tree
    if isinstance(node, str | Range | Subquery):
        return "string" if isinstance(node, str) else "matrix"
    operands: list[Node] = [node]
    while operands:
        match operands.pop():
            case Binary(left=left, right=right):
                operands += left, right
            case float() | int():
                pass
            case Function(name) if name in _SCALAR_FUNCTIONS:
                pass
            case _:
                return "vector"
    return "scalar"


def result_json(result: SeriesRuns | Relation, kind: ResultType, limit: int | None) -> tuple[bytes, bool]:
    """The `result`, and whether its series were within the limit. A series' rows lie together."""
    if not result.rows:
        return b"[]", True
    if isinstance(result, Relation) and kind == "string":
        _, when, text = result.vectors
        return f"[{_seconds(data_of(when))},{json.dumps(to_datums(text)[0])}]".encode(), True
    labels, edges, times, values = SeriesRuns.of(result) if isinstance(result, Relation) else result
    if kind == "scalar":  # which never has an exponent
        return f'[{_seconds(times)},"{format_number(float(values[0]))}"]'.encode(), True
    metrics, (data, cuts) = list(map(_metric, labels)), spelled(times, values, edges)
    order = list(range(len(metrics)))
    if kind == "matrix":  # Grafana gives out colours in this order
        order.sort(key=lambda number: metrics[number][0])
    opening, closing = (b',"values":[', b"]}") if kind == "matrix" else (b',"value":', b"}")
    parts: list[bytes | memoryview] = []
    for number in order[:limit]:
        own = data[cuts[number] : cuts[number + 1] - 1]
        parts += b',{"metric":' if parts else b'[{"metric":', metrics[number][1], opening, own, closing
    return b"".join([*parts, b"]"]), limit is None or len(metrics) <= limit


@lru_cache(1 << 14)
def _metric(text: str) -> tuple[list[tuple[str, str]], bytes]:
    """Its place in Prometheus's order, and its JSON, whatever SQL may have stored."""
    return sorted((labels := decode(text)).items()), encode(labels).encode()


def _seconds(times: Array) -> str:
    """The first, as a sample has it."""
    text = bytes(spelled(times[:1], np.zeros(1), np.arange(2))[0][:32])
    return text[1 : text.index(b",")].decode()
