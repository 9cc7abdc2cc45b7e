"""From a plan to a program, and from that to rows.

`lowering` makes the program of the parts in `operators`, and `scheduler` runs it. Below those, each layer
imports only the ones after it: `structures`, `kernels`, `arrays` and `runtime`.
"""

from oncedb.execution.arrays.pieces import concatenated, taken
from oncedb.execution.arrays.sorting import sorted_rows
from oncedb.execution.backward_indexes import build_children, lasting_row_numbers
from oncedb.execution.compression import CODEC
from oncedb.execution.constants import NoTables, evaluate
from oncedb.execution.executable import Executable
from oncedb.execution.linking import (
    build_index,
    build_link,
    check_link,
    count_from,
    rows_without_parent,
)
from oncedb.execution.runtime.allocators import give_back_freed_memory
from oncedb.execution.runtime.entry_cache import EntryCache
from oncedb.execution.runtime.memory import Resources
from oncedb.execution.runtime.run import Run
from oncedb.execution.surveying import SURVEYOR

__all__ = [
    "CODEC",
    "SURVEYOR",
    "EntryCache",
    "Executable",
    "NoTables",
    "Resources",
    "Run",
    "build_children",
    "build_index",
    "build_link",
    "check_link",
    "concatenated",
    "count_from",
    "evaluate",
    "give_back_freed_memory",
    "lasting_row_numbers",
    "rows_without_parent",
    "sorted_rows",
    "taken",
]
