"""A join's right side, finished and kept."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from oncedb.columns.vectors import Relation
from oncedb.execution.arrays.key_sets import Bitmap
from oncedb.execution.kernels.pipeline import FusedPipeline, Stream
from oncedb.execution.kernels.scope import Gathered, Scope, vector_of
from oncedb.execution.runtime.run import RUN, Run
from oncedb.execution.structures.bitmaps import BuildBitmap, extent_for
from oncedb.execution.structures.collect import collect
from oncedb.execution.structures.key_tables import KeyTable, SizeCheck
from oncedb.execution.structures.relations import over, sort, vectors_at
from oncedb.physical.tasks import when
from oncedb.physical.values import Fact, Value
from oncedb.plan.expressions import Column, Expr, new_column
from oncedb.plan.nodes import JoinKey


class BuildSide:
    def __init__(
        self,
        stream: Stream,
        keys: Iterable[Expr],
        columns: Iterable[Column],
        hashed: Sequence[Expr] = (),
        check_size: SizeCheck | None = None,
        sorted_by: Sequence[Expr] = (),
    ) -> None:
        """`stream` is partitioned by `hashed`. `check_size` is told the bytes that probes will reach.

        Rows are put side by side with those that they agree with on `sorted_by`.
        """
        self._hashed, self._check_size = list(hashed), check_size
        self._stream, self.columns = stream, frozenset(columns)
        self._positions = {expr: at for at, expr in enumerate(dict.fromkeys([*keys, *sorted(self.columns)]))}
        self.relation = collect(stream, list(self._positions), is_reread=True)
        if sorted_by:
            order = [(self._positions[key], False, False) for key in sorted_by]
            self.relation = sort(self.relation, order, len(self._positions))
        if check_size:
            self.relation = Fact(within_memory, RUN, self.relation, check_size=check_size).named(
                stream.source.label
            )
        self.rows: Value[int] = self.relation.attr("rows")
        self._bound: dict[Scope, Column] = {}

    def bind(self, scope: Scope) -> Column:
        """Makes this side's columns readable through a row number. A scope has one, however often it asks."""
        if scope in self._bound:
            return self._bound[scope]
        row = self._bound[scope] = scope.carry()
        scope.parent_rows[row] = self.rows
        for column in self.columns:
            scope.bindings[column] = Gathered(
                vector_of(self.relation, self._positions[column]).named(column.label), row
            )
        return row

    def again(self, keys: Sequence[Expr]) -> tuple[Stream, list[Column]]:
        """A stream of its rows, which has its columns; and a column for each of some keys."""
        names = {
            expr: expr if expr in self.columns else new_column("key", expr.type) for expr in self._positions
        }
        columns = [name for name in names.values() if isinstance(name, Column)]
        return over(self.relation, columns, self._stream.source.label), [
            columns[self._positions[key]] for key in keys
        ]

    def table(self, keys: Sequence[JoinKey], marked: Value[Bitmap | None] | None = None) -> KeyTable:
        vectors = self.relation.map(vectors_at, positions=tuple(self._positions[key.right] for key in keys))
        types, null_safe = [key.right.type for key in keys], [key.null_safe for key in keys]
        hashed = bool(keys) and [key.right for key in keys] == self._hashed
        return KeyTable(
            self._stream.source.label,
            vectors,
            types,
            null_safe,
            marked,
            hashed=hashed,
            check_size=self._check_size,
        )

    def members(self, keys: Sequence[JoinKey], expected: float) -> KeyTable:
        """A table that is only asked whether it has a key. Where it can, it keeps a bitmap and no rows."""
        if len(keys) != 1 or keys[0].null_safe or not (bounds := self._stream.scope.bounds(keys[0].right)):
            return self.table(keys)
        extent = Fact(extent_for, RUN, bounds, keys=expected)
        return self.table(keys, when(extent, FusedPipeline(self._stream, BuildBitmap(keys[0].right, extent))))


def within_memory(run: Run, side: Relation, check_size: SizeCheck) -> Relation:
    if run.memory.on_disk:
        check_size(run, run.memory.spilled_size(side))
    return side
