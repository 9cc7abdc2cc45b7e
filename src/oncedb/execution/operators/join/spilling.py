"""Joins whose right side is larger than memory.

Both sides are put in the order of their keys' hash, and are then joined as usual. A hash table's slots go
by the same hash, so each partition of the left side meets one stretch of the table and one of the right
side. These lie in files, of which only that stretch need be in memory.

Reordering the left side ends its pipeline, which a running plan cannot do. So a run that finds a right side
too large raises `Overflow`, and its program starts again from a lowering in which that join is partitioned.
"""

from __future__ import annotations

from collections.abc import Sequence

from oncedb import functions
from oncedb.codegen import ScalarOnly, SqlValue
from oncedb.datatypes.types import SMALLINT
from oncedb.execution.kernels.expressions import Row
from oncedb.execution.kernels.pipeline import Stream
from oncedb.execution.kernels.scope import Applied
from oncedb.execution.runtime.memory import TABLES
from oncedb.execution.runtime.run import Run
from oncedb.execution.structures.collect import collect
from oncedb.execution.structures.key_tables import key_hash
from oncedb.execution.structures.relations import over, sort
from oncedb.plan.expressions import Column, Expr
from oncedb.plan.nodes import Compute, Filter, Join, Limit, Plan, Shared, Sort
from oncedb.plan.traversal import expressions, nodes

_PARTITION_BITS = 12


class Overflow(Exception):
    def __init__(self, join: Join) -> None:
        self.join = join


def check_side(root: Plan, join: Join, run: Run, size: int) -> None:
    """Raises Overflow if `size` bytes could not be in memory even alone, and partitioning is harmless."""
    if (
        run.memory.spills
        and size > run.memory.limit * TABLES
        and not _is_sorted(join.left)
        and not any(functions.is_volatile(expr) for node in nodes(root) for expr in expressions(node))
    ):
        raise Overflow(join)


def _is_sorted(plan: Plan) -> bool:
    while isinstance(plan, Filter | Compute | Limit | Shared | Join):
        plan = plan.left if isinstance(plan, Join) else plan.input
    return isinstance(plan, Sort)


def by_partition(stream: Stream, keys: Sequence[Expr], columns: Sequence[Column]) -> Stream:
    """The same rows, in the order of a hash table of `keys`."""

    def number(row: Row) -> SqlValue:
        if row.simd:
            raise ScalarOnly
        hashed = key_hash(row.kernel, [row.value(key) for key in keys])
        return SqlValue.of(SMALLINT, (hashed >> 64 - _PARTITION_BITS).to_int(0, (1 << _PARTITION_BITS) - 1))

    partition = stream.scope.define("partition", SMALLINT, Applied(tuple(keys), number, closed=False))
    rows, width = collect(stream, [*columns, partition]), len(columns)
    return over(sort(rows, [(width, False, False)], width), columns, "partitions")
