"""Finding a scalar function by name. The rare families are declared when a name is none of the common ones.

So a rare family must not add an overload to a common function.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from importlib import import_module

from oncedb.functions.registry import FUNCTIONS, Function
from oncedb.loading import loading

RARE_FAMILIES = (
    *("dates.local_time", "dates.strptime", "dates.time_buckets"),
    *("git.files", "git.history", "git.syntax"),
    *("mysql.dates", "mysql.json_values", "mysql.numbers", "mysql.texts"),
    *("nested.json_changes", "nested.json_functions", "nested.json_structures"),
    *("nested.list_aggregates", "nested.list_shapes", "nested.series", "nested.unions"),
    *("promql.labels", "promql.numbers"),
    *("text.distances", "text.encodings", "text.formats", "text.regular_expressions"),
    *("text.bits", "text.hashes", "text.paths", "text.uuids_and_enums"),
)

_common: dict[str, Function] = {}  # apart, since another thread may be half way through declaring the rest


def note_common_functions() -> None:
    _common.update(FUNCTIONS)


def find_function(name: str) -> Function | None:
    return _common.get(name) or all_functions().get(name)


@cache
def all_functions() -> Mapping[str, Function]:
    """By every name."""
    with loading():
        for family in RARE_FAMILIES:
            import_module(f"oncedb.functions.{family}")
    return FUNCTIONS
