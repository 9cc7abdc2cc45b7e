"""What each scan read and skipped, and which join's keys it has to thank."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

import numpy as np

from oncedb.columns.tables import ZONE_ROWS, LinkKey, Restriction
from oncedb.columns.vectors import Array
from oncedb.data_classes import dataclass
from oncedb.execution.operators.scan.access_paths import AccessPath, rows_of
from oncedb.execution.operators.scan.streamed import PieceRequest, PieceScan
from oncedb.execution.operators.scan.table import TableScan
from oncedb.execution.runtime.morsels import Outcome
from oncedb.execution.runtime.run import Run
from oncedb.execution.runtime.signature import END, FIRST, WORKER
from oncedb.physical.tasks import Pipeline
from oncedb.plan.expressions import Column


@dataclass
class ScanProfile:
    access: str = ""  # "index" or "backward", unless it went by blocks
    rows_read: int = 0
    unit: str = ""
    units: int = 0
    skipped: int = 0


class Savings:
    def __init__(self) -> None:
        self.scans = defaultdict[Column, ScanProfile](ScanProfile)  # by their source's row number
        self.rows, self.blocks = Counter[object](), Counter[object]()  # saved, by the origin of the filter
        self._noted = WeakSet[Any]()  # a pipeline that runs in chunks has several outcomes of one request

    def note_call(self, pipeline: Pipeline[Any], outcome: Outcome) -> None:
        if not isinstance(source := pipeline.source, TableScan | PieceScan):
            return
        scan, done = self.scans[source.row], outcome.morsels[outcome.morsels[:, WORKER] >= 0]
        scan.rows_read += int((done[:, END] - done[:, FIRST]).sum())
        if isinstance(source, PieceScan):
            scan.unit = "row groups"
            scan.units += len(outcome.morsels) + outcome.skipped
            scan.skipped += outcome.skipped
            if self._is_new(request := outcome.results[source.request]):
                self._note_request(request)
        elif self._is_new(path := outcome.results[source.path]):
            self._note_path(outcome.run, scan, source, outcome.results[source.table].rows, path)

    def _is_new(self, choice: AccessPath | PieceRequest) -> bool:
        is_new = choice not in self._noted
        self._noted.add(choice)
        return is_new

    def _note_path(self, run: Run, scan: ScanProfile, source: TableScan, rows: int, path: AccessPath) -> None:
        sizes = np.diff(np.minimum(np.arange(-(-rows // ZONE_ROWS) + 1) * ZONE_ROWS, rows))
        scan.unit, scan.units = "blocks", scan.units + len(sizes)
        if (read := self._rows_listed(run, scan, source, path)) is not None:
            skipped = len(sizes) - len(np.unique(read // ZONE_ROWS))
            self.rows[path.origin] += rows - len(read)
            self.blocks[path.origin] += skipped
            scan.skipped += skipped
            return
        left = np.ones(len(sizes), bool)
        for origin, after in path.blocks:
            self.blocks[origin] += int((left & ~after).sum())
            self.rows[origin] += int(sizes[left & ~after].sum())
            left = after
        scan.skipped += int((~left).sum())

    def _rows_listed(self, run: Run, scan: ScanProfile, source: TableScan, path: AccessPath) -> Array | None:
        """All that the path reads, unless it goes by blocks."""
        if path.is_empty:
            return np.empty(0, np.int32)
        if path.listed is not None:
            scan.access = "index"
            return path.listed
        if not path.driver or not path.parents:
            return None
        scan.access, slot, rows = "backward", source.drivers[path.driver], path.parents.values()
        children = run.catalog.link(slot).children if isinstance(slot, LinkKey) else None
        return rows_of(run, children, rows) if children else rows

    def _note_request(self, request: PieceRequest) -> None:
        """Credits each join with the pieces that its keys rule out, beyond those ruled out already."""

        def skipped(restrictions: Sequence[Restriction]) -> int:
            return sum(piece is None for piece in request.table.morsels(request.fields, restrictions))

        applied = [restriction for origin, restriction in request.restrictions if origin is None]
        if not request.table.lookup_fields and len(applied) < len(request.restrictions):
            before = skipped(applied)
            for origin, restriction in request.restrictions:
                if origin is not None:
                    applied.append(restriction)
                    self.blocks[origin] += (after := skipped(applied)) - before
                    before = after
