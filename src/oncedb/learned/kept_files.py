"""Kept columns of files as learned work. They are in the process's memory, for all of its connections.

A query reads the kept table of a file if that has all the columns that it needs. Columns are kept when
a query comes back to them, after earlier ones have decoded about as many rows of each as the file has.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import field
from typing import TYPE_CHECKING, NamedTuple

from oncedb.columns.tables import Link, LinkKey, TableRef
from oncedb.data_classes import dataclass
from oncedb.errors import Error, InterruptError
from oncedb.forking import new_reentrant_lock
from oncedb.learned.kept_table import KeptTable, with_columns
from oncedb.learned.kind import Item, Kind
from oncedb.storage import Snapshot

if TYPE_CHECKING:
    from oncedb.sources import FileSource

SHARE_OF_MEMORY = 0.25  # of `memory_limit`
_COST_IN_READS = 0.9  # the rows of some files are only estimated
_MOST_FILES = 256
_USES_THAT_REPAY, _MOST_FAILURES = 4, 4


@dataclass(eq=False)
class FileLink:
    """A join of a kept file to another or to a stored table."""

    versions: tuple[str, str]  # of the child and the parent, or empty while one is not kept
    runs: int = 0
    children_wanted: int = 0
    is_tried: bool = False
    link: Link | None = None

    @property
    def size(self) -> int:
        if self.link is None:
            return 0
        children = self.link.children
        arrays = self.link.parents.data, *((children.offsets, children.rows) if children else ())
        return sum(array.nbytes for array in arrays if array is not None)


@dataclass(eq=False)
class KeptFile:
    """What is known of one table function's files, in one state of theirs."""

    state: Hashable
    decoded: Counter[tuple[int, str]] = field(default_factory=Counter)  # see `FileSource.decoded`
    table: KeptTable | None = None
    links: dict[LinkKey, FileLink] = field(default_factory=dict)
    uses: int = 0
    failures: int = 0  # evictions, and loads that did not repay. Each doubles the cost

    @property
    def size(self) -> int:
        return (self.table.size if self.table else 0) + sum(it.size for it in list(self.links.values()))


class _Shelf:
    def __init__(self) -> None:
        self.lock = new_reentrant_lock()
        self.files: dict[TableRef, KeptFile] = {}  # the least recently opened first
        self.changes = 0  # whoever holds on to a kept table looks again when this has risen

    def file(self, ref: TableRef, state: Hashable) -> KeptFile:
        with self.lock:
            known = self.files.pop(ref, None)
            gone = [known] if known and known.state != state else []
            self.files[ref] = file = known if known and not gone else KeptFile(state)
            if known and gone and known.uses < _USES_THAT_REPAY << known.failures:  # it changes too often
                file.failures = min(known.failures + bool(known.table), _MOST_FAILURES)
            if len(self.files) > _MOST_FILES:
                others = (each for each in self.files if each != ref)
                gone.append(self.files.pop(min(others, key=lambda it: self.files[it].table is not None)))
            self.changes += any(each.table for each in gone)
            return file


SHELF = _Shelf()


class Columns(NamedTuple):
    """Some fields of a file."""

    ref: TableRef
    file: KeptFile
    source: FileSource | None = None  # to read them from
    fields: frozenset[int] = frozenset()

    @property
    def missing(self) -> frozenset[int]:
        return self.fields.difference(table.columns) if (table := self.file.table) else self.fields


class KeptFiles(Kind[Columns]):
    """An item is all that is kept of one file, its links too."""

    def columns(self, ref: TableRef, source: FileSource, fields: frozenset[int]) -> Columns | None:
        """None if the file is not to be kept. From now on, decoding it counts as credit."""
        if not self.learns or self._runner.cluster or source.partitioned_by or not source.is_settled:
            return None
        file = SHELF.file(ref, source.state)
        source.decoded = file.decoded
        return Columns(ref, file, source, fields)

    @property
    def learns(self) -> bool:
        return self._runner.settings.keep_files

    def items(self, snapshot: Snapshot) -> Mapping[Columns, Item]:
        with SHELF.lock:
            kept = [(ref, file) for ref, file in SHELF.files.items() if file.table]
        return {Columns(ref, file): Item(True, file.size, file.uses) for ref, file in kept}

    def is_declared(self, snapshot: Snapshot, key: Columns) -> bool:
        return False

    def _is_settled(self, snapshot: Snapshot, key: Columns) -> bool:
        return not key.missing

    def _add_credit(self, snapshot: Snapshot, key: Columns, saving: float) -> float:
        """None if the columns would not fit, by the size of what has been decoded of them."""
        assert key.source
        decoded, rows = key.file.decoded, max(key.source.rows, 1)
        size = sum(decoded[f, "bytes"] / max(decoded[f, "rows"], 1) * rows for f in key.missing)
        if size + key.file.size > self._budget(snapshot):
            return 0
        return min((decoded[each, "rows"] for each in key.missing), default=0) / rows

    def _cost(self, snapshot: Snapshot, key: Columns) -> float:
        return _COST_IN_READS * (1 << key.file.failures)

    def _budget(self, snapshot: Snapshot) -> int:
        return int(self._runner.settings.memory_limit * SHARE_OF_MEMORY)

    def _describe(self, key: Columns) -> str:
        return f"keeping {key.ref.name}"

    def _build(self, snapshot: Snapshot, key: Columns) -> None:
        assert key.source
        file, before = key.file, key.file.table
        if not key.missing or not key.source.is_certain:
            return
        try:
            table = with_columns(self._runner, key.source, before, key.fields, self._describe(key))
        except InterruptError:
            raise
        except (Error, MemoryError):  # such as a bad value, in rows that the query may never read
            table = None
        with SHELF.lock:
            if not table or not key.source.is_current() or (before and before.rows != _rows_of_last(table)):
                file.failures += 1
                file.decoded.clear()
            elif file.table is before:  # or else another connection has been quicker
                file.table = table
                SHELF.changes += 1

    def _drop(self, snapshot: Snapshot, key: Columns) -> None:
        with SHELF.lock:
            file = key.file
            file.table, file.links, file.uses, file.failures = None, {}, 0, file.failures + 1
            file.decoded.clear()
            SHELF.changes += 1

    def _is_same(self, item: Columns, wanted: Columns) -> bool:
        return item.file is wanted.file


def _rows_of_last(table: KeptTable) -> int:
    return list(table.columns.values())[-1][0].rows
