"""SQL's functions, operators and casts: the types that each takes and gives, and how to compute it."""

# Importing these modules declares the common functions. `families` lists the others.
import oncedb.functions.aggregates.json_groups
import oncedb.functions.aggregates.ordered
import oncedb.functions.aggregates.statistical
import oncedb.functions.arithmetic
import oncedb.functions.comparisons
import oncedb.functions.conditionals
import oncedb.functions.dates.arithmetic
import oncedb.functions.dates.formats
import oncedb.functions.dates.intervals
import oncedb.functions.dates.nanoseconds
import oncedb.functions.dates.parts
import oncedb.functions.dates.time_zones
import oncedb.functions.mathematics
import oncedb.functions.nested.arrays
import oncedb.functions.nested.lambdas
import oncedb.functions.nested.lists
import oncedb.functions.nested.maps
import oncedb.functions.sketches
import oncedb.functions.text.batches
import oncedb.functions.text.strings  # noqa: F401
from oncedb.functions.aggregates.basic import aggregate, is_aggregate
from oncedb.functions.casts import cast
from oncedb.functions.families import note_common_functions
from oncedb.functions.nested.equality import as_key, as_keys, has_spellings, key_vector
from oncedb.functions.nested.structs import pack_struct, struct_field
from oncedb.functions.python_functions import PythonFunction
from oncedb.functions.registry import Implementation
from oncedb.functions.resolution import (
    call,
    can_raise,
    compute_batch,
    draws,
    free_variables,
    implementation,
    is_builtin,
    is_strict,
    is_volatile,
    never_fails,
    traits_of,
    unify,
)
from oncedb.functions.traits import aggregate_traits
from oncedb.functions.windows import is_window, window

note_common_functions()

__all__ = [
    "Implementation",
    "PythonFunction",
    "aggregate",
    "aggregate_traits",
    "as_key",
    "as_keys",
    "call",
    "can_raise",
    "cast",
    "compute_batch",
    "draws",
    "free_variables",
    "has_spellings",
    "implementation",
    "is_aggregate",
    "is_builtin",
    "is_strict",
    "is_volatile",
    "is_window",
    "key_vector",
    "never_fails",
    "pack_struct",
    "struct_field",
    "traits_of",
    "unify",
    "window",
]
