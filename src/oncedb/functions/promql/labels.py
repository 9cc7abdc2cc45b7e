"""A label set is one VARCHAR: a JSON object with sorted names, no spaces and no empty values.

Equal sets are thus equal strings, which the engine can group, join and sort by.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Mapping

from oncedb.columns.vectors import Text
from oncedb.errors import InvalidInputError
from oncedb.functions.batches import by_first_vector, by_row
from oncedb.functions.promql.picking import Pick, picked
from oncedb.plan.expressions import Call

NAME = "__name__"
_REMEMBERED = 1 << 15  # results of each function: a dashboard asks about the same series again and again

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


def _of_label_sets(name: str, signature: str, how: Pick) -> Callable[[_Function], _Function]:
    """Declares `function(labels, *names)`, which is needed only where that pick cannot be made."""

    def declare(function: _Function) -> _Function:
        @by_first_vector(name, signature)
        def batch(call: Call, vector: Text, *names: str) -> Text:
            return picked(vector, how, names, lambda labels: function(labels, *names))

        return function

    return declare


@_of_label_sets("promql.label", "VARCHAR, VARCHAR -> VARCHAR", Pick.VALUE)
def label(labels: str, name: str) -> str:
    return decode(labels).get(name, "")


@by_row("promql.with_label", "VARCHAR, VARCHAR, VARCHAR -> VARCHAR")
@functools.lru_cache(_REMEMBERED)
def with_label(labels: str, name: str, value: str) -> str:
    return encode({**decode(labels), name: value})


@_of_label_sets("promql.only_labels", "VARCHAR... -> VARCHAR", Pick.ONLY)
@functools.lru_cache(_REMEMBERED)
def only_labels(labels: str, *names: str) -> str:
    return encode({name: value for name, value in decode(labels).items() if name in names})


@_of_label_sets("promql.without_labels", "VARCHAR... -> VARCHAR", Pick.WITHOUT)
@functools.lru_cache(_REMEMBERED)
def without_labels(labels: str, *names: str) -> str:
    return encode({name: value for name, value in decode(labels).items() if name not in names})
