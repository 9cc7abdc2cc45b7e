"""SQL's functions, operators and casts: the types that each takes and gives, and how to compute it."""

# Importing these modules declares their functions.
from oncedb.functions import (  # noqa: F401
    arithmetic,
    comparisons,
    conditionals,
    date_arithmetic,
    date_formats,
    date_parts,
    intervals,
    mathematics,
    regular_expressions,
    string_batches,
    strings,
)
from oncedb.functions.aggregates import aggregate, is_aggregate
from oncedb.functions.casts import cast
from oncedb.functions.registry import Implementation
from oncedb.functions.resolution import call, can_raise, implementation, is_strict, is_volatile, unify
from oncedb.functions.windows import is_window, window

__all__ = [
    "Implementation",
    "aggregate",
    "call",
    "can_raise",
    "cast",
    "implementation",
    "is_aggregate",
    "is_strict",
    "is_volatile",
    "is_window",
    "unify",
    "window",
]
