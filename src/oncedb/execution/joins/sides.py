"""A join's right side, finished and kept."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from oncedb.execution.bitmaps import Bitmap, Mark, extent_for
from oncedb.execution.collecting import collect
from oncedb.execution.joins.tables import KeyTable, SizeCheck
from oncedb.execution.pipeline import Pipeline, Stream
from oncedb.execution.run import Late, Run
from oncedb.execution.scope import Gathered, Scope, vector_of
from oncedb.plan.expressions import Column, Expr
from oncedb.plan.nodes import JoinKey
from oncedb.plan.vectors import Relation


class Side:
    def __init__(
        self,
        stream: Stream,
        keys: Iterable[Expr],
        columns: Iterable[Column],
        hashed: Sequence[Expr] = (),
        check_size: SizeCheck | None = None,
    ) -> None:
        """`stream` is partitioned by `hashed`. `check_size` is told the bytes that probes will reach."""
        self._hashed, self._check_size = list(hashed), check_size
        self._stream, self.columns = stream, frozenset(columns)
        self._positions = {expr: at for at, expr in enumerate(dict.fromkeys([*keys, *sorted(self.columns)]))}
        self._collected = collect(stream, list(self._positions))
        self.relation = Late(self._checked) if check_size else self._collected
        self._bound: dict[Scope, Column] = {}

    def _checked(self, run: Run) -> Relation:
        relation = self._collected(run)
        if self._check_size and run.memory.on_disk:
            self._check_size(run, run.memory.spilled_size(relation))
        return relation

    def rows(self, run: Run) -> int:
        return self.relation(run).rows

    def bind(self, scope: Scope) -> Column:
        """Makes this side's columns readable through a row number. A scope has one, however often it asks."""
        if scope in self._bound:
            return self._bound[scope]
        row = self._bound[scope] = scope.carry()
        scope.parent_rows[row] = self.rows
        for column in self.columns:
            scope.bindings[column] = Gathered(vector_of(self.relation, self._positions[column]), row)
        return row

    def table(self, keys: Sequence[JoinKey], marked: Late[Bitmap | None] | None = None) -> KeyTable:
        positions = [self._positions[key.right] for key in keys]
        vectors = self.relation.map(
            lambda kept: Relation(tuple(kept.vectors[at] for at in positions), kept.rows)
        )
        types, null_safe = [key.right.type for key in keys], [key.null_safe for key in keys]
        hashed = bool(keys) and [key.right for key in keys] == self._hashed
        return KeyTable(vectors, types, null_safe, marked, hashed=hashed, check_size=self._check_size)

    def members(self, keys: Sequence[JoinKey], expected: float) -> KeyTable:
        """A table that is only asked whether it has a key. Where it can, it keeps a bitmap and no rows."""
        if len(keys) != 1 or keys[0].null_safe or not (bounds := self._stream.scope.bounds(keys[0].right)):
            return self.table(keys)
        extent = Late(lambda run: extent_for(run, bounds(run), expected))
        marking = Pipeline(self._stream, Mark(keys[0].right, extent)).result
        return self.table(keys, Late(lambda run: marking(run) if extent(run) else None))
