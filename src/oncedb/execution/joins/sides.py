"""A join's right side, finished and kept."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from oncedb.execution.bitmaps import Bitmap, Mark, extent_for
from oncedb.execution.collecting import collect
from oncedb.execution.joins.tables import KeyTable
from oncedb.execution.pipeline import Pipeline, Stream
from oncedb.execution.run import Late, Run
from oncedb.execution.scope import Gathered, Scope, vector_of
from oncedb.plan.expressions import Column, Expr
from oncedb.plan.nodes import JoinKey
from oncedb.plan.vectors import Relation


class Side:
    def __init__(self, stream: Stream, keys: Iterable[Expr], columns: Iterable[Column]) -> None:
        self._stream, self.columns = stream, frozenset(columns)
        self._positions = {expr: at for at, expr in enumerate(dict.fromkeys([*keys, *sorted(self.columns)]))}
        self.relation = collect(stream, list(self._positions))

    def rows(self, run: Run) -> int:
        return self.relation(run).rows

    def bind(self, scope: Scope) -> Column:
        """Makes this side's columns readable through a new row number."""
        row = scope.carry()
        scope.parent_rows[row] = self.rows
        for column in self.columns:
            scope.bindings[column] = Gathered(vector_of(self.relation, self._positions[column]), row)
        return row

    def table(self, keys: Sequence[JoinKey], marked: Late[Bitmap | None] | None = None) -> KeyTable:
        positions = [self._positions[key.right] for key in keys]
        vectors = self.relation.map(
            lambda kept: Relation(tuple(kept.vectors[at] for at in positions), kept.rows)
        )
        return KeyTable(vectors, [key.right.type for key in keys], [key.null_safe for key in keys], marked)

    def members(self, keys: Sequence[JoinKey], expected: float) -> KeyTable:
        """A table that is only asked whether it has a key. Where it can, it keeps a bitmap and no rows."""
        if len(keys) != 1 or keys[0].null_safe or not (bounds := self._stream.scope.bounds(keys[0].right)):
            return self.table(keys)
        extent = bounds.map(lambda bounds: extent_for(bounds, expected))
        marking = Pipeline(self._stream, Mark(keys[0].right, extent)).result
        return self.table(keys, Late(lambda run: marking(run) if extent(run) else None))
