"""A label set is one VARCHAR: a JSON object with sorted names, no spaces and no empty values.

Equal sets are thus equal strings, which the engine can group, join and sort by.
"""

from __future__ import annotations

import functools
import itertools
import json
from collections.abc import Callable, Mapping

import numpy as np

from oncedb.columns.vectors import Text, padded
from oncedb.datatypes.types import VARCHAR
from oncedb.errors import InvalidInputError
from oncedb.functions.batches import by_first_vector, by_row, present
from oncedb.plan.expressions import Call

NAME = "__name__"
_REMEMBERED = 1 << 15  # results of each function: a dashboard asks about the same series again and again
_REMEMBERED_CALLS = 32  # sets of label names

_Function = Callable[..., str]

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode


def encode(labels: Mapping[str, str]) -> str:
    return _to_json({name: value for name, value in labels.items() if value})


@functools.lru_cache(_REMEMBERED)
def decode(text: str) -> Mapping[str, str]:
    try:
        labels = json.loads(text)
    except ValueError:
        labels = None
    if not isinstance(labels, dict) or not all(isinstance(value, str) for value in labels.values()):
        raise InvalidInputError(f"the labels of a series must be a JSON object of strings, not {text!r}")
    return labels


def _of_label_sets(name: str, signature: str) -> Callable[[_Function], _Function]:
    """Declares `function(labels, *names)`. A label set that it has seen is looked up by its bytes."""

    def declare(function: _Function) -> _Function:
        @functools.lru_cache(_REMEMBERED_CALLS)
        def remembered(*names: str) -> dict[bytes, bytes]:
            return {}

        @by_first_vector(name, signature)
        def batch(call: Call, vector: Text, *names: str) -> Text:
            data, known = vector.data[: vector.offsets[-1]].tobytes(), remembered(*names)
            texts = [data[start:end] for start, end in itertools.pairwise(vector.offsets.tolist())]
            results = list(map(known.get, texts))
            if None in results:
                if len(known) > _REMEMBERED:
                    known.clear()
                for at in np.flatnonzero(present(vector)).tolist():
                    if results[at] is None:
                        results[at] = known[texts[at]] = function(texts[at].decode(), *names).encode()
            values = [result or b"" for result in results]
            offsets = np.fromiter(
                itertools.accumulate(map(len, values), initial=0), np.int64, len(values) + 1
            )
            return Text(VARCHAR, padded(offsets), padded(np.frombuffer(b"".join(values), np.uint8)))

        return function

    return declare


@_of_label_sets("promql.label", "VARCHAR, VARCHAR -> VARCHAR")
def label(labels: str, name: str) -> str:
    return decode(labels).get(name, "")


@by_row("promql.with_label", "VARCHAR, VARCHAR, VARCHAR -> VARCHAR")
@functools.lru_cache(_REMEMBERED)
def with_label(labels: str, name: str, value: str) -> str:
    return encode({**decode(labels), name: value})


@_of_label_sets("promql.only_labels", "VARCHAR... -> VARCHAR")
@functools.lru_cache(_REMEMBERED)
def only_labels(labels: str, *names: str) -> str:
    return encode({name: value for name, value in decode(labels).items() if name in names})


@_of_label_sets("promql.without_labels", "VARCHAR... -> VARCHAR")
@functools.lru_cache(_REMEMBERED)
def without_labels(labels: str, *names: str) -> str:
    return encode({name: value for name, value in decode(labels).items() if name not in names})
