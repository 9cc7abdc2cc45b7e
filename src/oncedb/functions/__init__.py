"""SQL's functions, operators and casts: the types that each takes and gives, and how to compute it."""

# Importing these modules declares their functions.
from oncedb.functions import (  # noqa: F401
    aggregates_ordered,
    aggregates_statistical,
    arithmetic,
    comparisons,
    conditionals,
    date_arithmetic,
    date_formats,
    date_parts,
    date_reading,
    git,
    intervals,
    json_functions,
    list_aggregates,
    list_shapes,
    lists,
    mathematics,
    promql,
    regular_expressions,
    series,
    sketches,
    string_batches,
    string_distances,
    string_encodings,
    string_formats,
    strings,
    time_buckets,
    time_zones,
)
from oncedb.functions.aggregates import aggregate, is_aggregate
from oncedb.functions.casts import cast
from oncedb.functions.python_functions import PythonFunction
from oncedb.functions.registry import Implementation
from oncedb.functions.resolution import (
    call,
    can_raise,
    compute_batch,
    implementation,
    is_builtin,
    is_strict,
    is_volatile,
    unify,
)
from oncedb.functions.structs import pack_struct, struct_field
from oncedb.functions.windows import is_window, window

__all__ = [
    "Implementation",
    "PythonFunction",
    "aggregate",
    "call",
    "can_raise",
    "cast",
    "compute_batch",
    "implementation",
    "is_aggregate",
    "is_builtin",
    "is_strict",
    "is_volatile",
    "is_window",
    "pack_struct",
    "struct_field",
    "unify",
    "window",
]
