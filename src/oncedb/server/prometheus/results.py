"""The answer to a PromQL query as Prometheus's JSON. Samples are spelled a column at a time."""

from __future__ import annotations

import json
import math
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncedb.columns.datum import to_datums
from oncedb.columns.vectors import Array
from oncedb.functions.batches import data_of
from oncedb.functions.promql.labels import decode, encode
from oncedb.promql.label_sets import runs_of
from oncedb.promql.reading import read
from oncedb.promql.syntax import Binary, Function, Node, Range, Subquery
from oncedb.session.answers import Answer
from oncedb.sources.arrays import array_of, from_numpy, mask_of, text_buffers
from oncedb.sources.writing.cells import joined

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


def result_json(answer: Answer, kind: ResultType, limit: int | None) -> tuple[bytes, bool]:
    """The `result`, and whether its series were within the limit. A series' rows lie together."""
    label_sets, times, values = answer.relation.vectors
    if not answer.relation.rows:
        return b"[]", True
    if kind == "string":
        return f"[{_seconds(data_of(times))[0]},{json.dumps(to_datums(values)[0])}]".encode(), True
    if kind == "scalar":  # which never has an exponent
        text = _number(float(data_of(values)[0]), plain=True)
        return f'[{_seconds(data_of(times))[0]},"{text}"]'.encode(), True
    samples = joined("[", _seconds(data_of(times)), ',"', _numbers(data_of(values)), '"],')
    offsets, data = text_buffers(samples)
    texts, positions, edges = runs_of(label_sets)
    if kind == "vector":
        positions, edges = positions.repeat(edges[1:] - edges[:-1]), np.arange(edges[-1] + 1)
    metrics, cuts = [texts[at] for at in positions.tolist()], offsets[edges].tolist()
    order = list(range(len(metrics)))
    if kind == "matrix":  # Grafana gives out colours in this order
        order.sort(key=lambda number: sorted(decode(metrics[number]).items()))
    opening, closing = (b',"values":[', b"]}") if kind == "matrix" else (b',"value":', b"}")
    series = []
    for number in order[:limit]:
        metric, own = encode(decode(metrics[number])).encode(), data[cuts[number] : cuts[number + 1] - 1].data
        series.append(b"".join((b'{"metric":', metric, opening, own, closing)))
    return b"[" + b",".join(series) + b"]", len(series) == len(metrics)


def _seconds(micros: Array) -> pa.Array:
    """Whole, or with three decimals."""
    millis = micros.astype(np.int64) // 1000
    if not (millis % 1000).any():
        return from_numpy(millis // 1000, pa.int64()).cast(pa.string())
    wide = np.stack([millis, millis >> 63], axis=1)
    return pc.replace_substring(from_numpy(wide, pa.decimal128(18, 3)).cast(pa.string()), ".000", "")


def _numbers(values: Array) -> pa.Array:
    """Arrow spells the usual ones as Go does, and Python the rest."""
    with np.errstate(invalid="ignore"):
        size = np.abs(values)
        is_plain = (values == 0) | ((size >= 1e-6) & (size < 1e10))
        is_whole = ~is_plain & (size < 2**53) & (values == np.floor(values))
    texts = from_numpy(values, pa.float64()).cast(pa.string())
    if is_whole.any():
        whole = from_numpy(values[is_whole].astype(np.int64), pa.int64()).cast(pa.string())
        texts = pc.replace_with_mask(texts, mask_of(is_whole), whole)
    if (rest := ~is_plain & ~is_whole).any():
        texts = pc.replace_with_mask(
            texts, mask_of(rest), array_of(list(map(_number, values[rest].tolist())))
        )
    return texts


def _number(value: float, *, plain: bool = False) -> str:
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"
    return np.format_float_positional(value, trim="-") if plain or 1e-6 <= abs(value) < 1e21 else repr(value)
