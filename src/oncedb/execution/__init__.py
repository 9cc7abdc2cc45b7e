"""From a plan to pipelines of machine code, and the threads and memory that they run on.

Start at `lowering`, then `pipeline`.
"""

from oncedb.execution.allocators import give_back_freed_memory
from oncedb.execution.compression import CODEC
from oncedb.execution.constants import NoTables, evaluate
from oncedb.execution.kept import Kept
from oncedb.execution.linking import (
    build_children,
    build_index,
    build_link,
    check_link,
    count_from,
    lasting_row_numbers,
    rows_without_parent,
)
from oncedb.execution.memory import Options
from oncedb.execution.program import Program
from oncedb.execution.run import Run
from oncedb.execution.sorting import sorted_rows
from oncedb.execution.spilling.pieces import concatenated, taken

__all__ = [
    "CODEC",
    "Kept",
    "NoTables",
    "Options",
    "Program",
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
