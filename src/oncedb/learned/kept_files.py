"""Kept columns of files and frames as learned work, in the process's memory, for all of its connections.

A query reads the kept table of a file if that has all the columns that it needs. Columns are kept when
a query comes back to them, after earlier ones have decoded about as many rows of each as the file has.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import field
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from oncedb.columns.tables import Field, Link, LinkKey, TableRef
from oncedb.data_classes import dataclass
from oncedb.engine.runner import Runner
from oncedb.errors import Error, InterruptError
from oncedb.forking import new_reentrant_lock
from oncedb.learned.kept_table import KeptColumn, KeptTable, Parts, load_columns, size_of_columns
from oncedb.learned.kind import OBSTACLES, Item, Kind
from oncedb.loading import loading
from oncedb.storage import Snapshot

if TYPE_CHECKING:
    from oncedb.learned.file_cache import FileCache
    from oncedb.sources import Source

SHARE_OF_MEMORY = 0.25  # of `memory_limit`
_COST_IN_READS = 0.9  # the rows of some files are only estimated
_LEAST_SHARE = 0.5  # of a table's files that are unchanged, for its columns to be brought up to date at once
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
    """What is known of one table function's files in one state of theirs, or of one frame."""

    ref: TableRef
    marks: tuple[str, ...]
    decoded: Counter[tuple[int, str]] = field(default_factory=Counter)  # see `Source.decoded`
    table: KeptTable | None = None
    earlier: Mapping[Field, KeptColumn] = field(default_factory=dict)  # of mostly the same files
    source: Source | None = None  # as the files were last opened
    links: dict[LinkKey, FileLink] = field(default_factory=dict)
    uses: int = 0
    credit: float = 0  # its uses, of which the older count for less
    failures: int = 0  # evictions, and loads that did not repay. Each doubles the cost

    @property
    def size(self) -> int:
        columns = self.table.size if self.table else size_of_columns(self.earlier.values())
        return columns + sum(it.size for it in list(self.links.values()))

    def successor(self, marks: tuple[str, ...]) -> KeptFile:
        table, file = self.table, KeptFile(self.ref, marks)
        columns = {table.fields[at]: it for at, it in table.columns.items()} if table else self.earlier
        file.earlier = {key: it for key, it in columns.items() if it.parts.share_of(marks) >= _LEAST_SHARE}
        if file.earlier:
            file.uses, file.credit = self.uses, self.credit
        elif self.uses < _USES_THAT_REPAY << self.failures:  # it changes too often
            file.failures = min(self.failures + bool(table), _MOST_FAILURES)
        return file


class _Shelf:
    def __init__(self) -> None:
        self.lock = new_reentrant_lock()
        self.files: dict[TableRef, KeptFile] = {}  # the least recently opened first
        self._frames = WeakKeyDictionary["Source", KeptFile]()  # each goes with its registration
        self.changes = 0  # whoever holds on to a kept table looks again when this has risen

    def all(self) -> list[KeptFile]:
        with self.lock:
            return [*self.files.values(), *self._frames.values()]

    def file(self, ref: TableRef, source: Source, marks: tuple[str, ...]) -> KeptFile:
        with self.lock:
            if not ref.is_file:
                return self._frames.setdefault(source, KeptFile(ref, marks))
            known = self.files.pop(ref, None) or KeptFile(ref, marks)
            gone = [known] if known.marks != marks else []
            self.files[ref] = file = known.successor(marks) if gone else known
            if not (file.source and file.source.is_certain):
                file.source = source
            if len(self.files) > _MOST_FILES:
                others = (each for each in self.files if each != ref)
                gone.append(self.files.pop(min(others, key=lambda it: self.files[it].table is not None)))
            self.changes += any(each.table for each in gone)
            return file


SHELF = _Shelf()


class Columns(NamedTuple):
    """Some fields of a file."""

    file: KeptFile
    source: Source | None = None  # to read them from
    fields: frozenset[int] = frozenset()

    @property
    def missing(self) -> frozenset[int]:
        return self.fields.difference(table.columns) if (table := self.file.table) else self.fields


class KeptFiles(Kind[Columns]):
    """An item is all that is kept of one file, its links too."""

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner)
        self._memory_limit = runner.settings.memory_limit  # when it last looked

    def last_opened(self, ref: TableRef) -> Source | None:
        """By any connection."""
        file = SHELF.files.get(ref) if self.learns else None
        return file.source if file else None

    def columns(self, ref: TableRef, source: Source, fields: frozenset[int]) -> Columns | None:
        """None if the file is not to be kept. From now on, decoding it counts as credit."""
        if not self.learns or self._runner.cluster or not source.marks:
            return None
        file = SHELF.file(ref, source, source.marks)
        source.decoded = file.decoded
        return Columns(file, source, fields)

    def want(self, snapshot: Snapshot, key: Columns, saving: float) -> bool:
        before, self._memory_limit = self._memory_limit, self._runner.settings.memory_limit
        if self._memory_limit < before:
            self._evict(snapshot, Columns(KeptFile(key.file.ref, ())))  # which spares no kept file
        is_unsettled = super().want(snapshot, key, saving)
        with suppress(*OBSTACLES):
            self._save(key)
        return is_unsettled

    @property
    def learns(self) -> bool:
        return self._runner.settings.keep_files

    def items(self, snapshot: Snapshot) -> Mapping[Columns, Item]:
        kept = (file for file in SHELF.all() if file.table or file.earlier)
        return {Columns(file): Item(file.table is not None, file.size, file.credit) for file in kept}

    def is_declared(self, snapshot: Snapshot, key: Columns) -> bool:
        return False

    def _is_settled(self, snapshot: Snapshot, key: Columns) -> bool:
        return not key.missing

    def _add_credit(self, snapshot: Snapshot, key: Columns, saving: float) -> float:
        """None if the columns would not fit, by the size of what has been decoded of them."""
        source = key.source
        assert source
        decoded, rows, cache = key.file.decoded, max(source.rows, 1), self._cache(key)
        size = sum(decoded[f, "bytes"] / max(decoded[f, "rows"], 1) * rows for f in key.missing)
        if size + key.file.size > self._budget(snapshot):
            return 0

        def credit(field: int) -> float:
            earlier = key.file.earlier.get(source.fields[field])
            parts = earlier.parts if earlier else cache.parts(source.fields[field]) if cache else None
            return max(decoded[field, "rows"] / rows if source.is_certain else 0, _serves(parts, source))

        return min(map(credit, key.missing), default=0)

    def _cost(self, snapshot: Snapshot, key: Columns) -> float:
        return _COST_IN_READS * (1 << key.file.failures)

    def _budget(self, snapshot: Snapshot) -> int:
        return int(self._runner.settings.memory_limit * SHARE_OF_MEMORY)

    def _describe(self, key: Columns) -> str:
        return f"keeping {key.file.ref.name}"

    def _cache(self, key: Columns) -> FileCache | None:
        settings = self._runner.settings
        if not (settings.file_cache and key.file.ref.is_file):
            return None
        with loading():
            from oncedb.learned.file_cache import FileCache

        return FileCache(settings, key.file.ref)

    def _build(self, snapshot: Snapshot, key: Columns) -> None:
        source = key.source
        assert source
        file, before = key.file, key.file.table
        if not key.missing:
            return
        try:
            table = self._extended(key, before)
        except InterruptError:
            raise
        except (Error, MemoryError):  # such as a bad value, in rows that the query may never read
            table = None
        with SHELF.lock:
            if not table or not source.is_current() or table.size > self._budget(snapshot):
                file.failures, file.earlier = file.failures + 1, {}
                file.decoded.clear()
                return
            if file.table is before:  # or else another connection has been quicker
                file.table, file.earlier = table, {}
                SHELF.changes += 1

    def _save(self, key: Columns) -> None:
        """Writes kept columns to the file cache, also those that were kept before it was named."""
        table, folder = key.file.table, self._runner.settings.file_cache
        if table and folder and folder not in table.saved_to and (cache := self._cache(key)):
            for at, column in table.columns.items():
                self._runner.check_interrupt()
                if cache.parts(table.fields[at]) != column.parts:
                    cache.store(table.fields[at], column)
            table.saved_to.add(folder)

    def _extended(self, key: Columns, before: KeptTable | None) -> KeptTable | None:
        """With the missing columns, and those that were kept before some of the files changed."""
        source = key.source
        assert source
        cache, earlier = self._cache(key), dict[int, "KeptColumn | None"]()
        for at, each in enumerate(source.fields):
            if column := key.file.earlier.get(each):
                earlier[at] = column
            elif at in key.missing:
                earlier[at] = cache.load(each) if cache and _serves(cache.parts(each), source) else None
        if not source.is_certain and not all(it and _serves(it.parts, source) for it in earlier.values()):
            return None
        loaded = load_columns(self._runner, source, earlier, self._describe(key))
        columns = {**loaded, **(before.columns if before else {})}
        return KeptTable(source, columns, before) if len({it.parts for it in columns.values()}) == 1 else None

    def _drop(self, snapshot: Snapshot, key: Columns) -> None:
        with SHELF.lock:
            file = key.file
            file.table, file.earlier, file.links = None, {}, {}
            file.uses, file.credit, file.failures = 0, 0, file.failures + 1
            file.decoded.clear()
            SHELF.changes += 1
            for other in SHELF.all():
                other.credit /= 2

    def _is_same(self, item: Columns, wanted: Columns) -> bool:
        return item.file is wanted.file


def _serves(parts: Parts | None, source: Source) -> bool:
    """Whether a column of these parts is worth going on from. Types from a start are right if all agree."""
    assert source.marks
    if parts is None or parts.marks == source.marks:
        return parts is not None
    return source.is_certain and parts.share_of(source.marks) >= _LEAST_SHARE
