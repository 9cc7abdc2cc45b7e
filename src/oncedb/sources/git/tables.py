"""The tables of a folder of repositories, as one statement sees them."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from oncedb.caching import cached_property
from oncedb.columns.arrow import to_arrow
from oncedb.columns.tables import Partition, Restriction, Statistics
from oncedb.columns.vectors import Relation
from oncedb.errors import FileError
from oncedb.git.discovery import Location
from oncedb.git.extra import require
from oncedb.sources.git.schema import SCHEMAS, Size, distinct_values
from oncedb.sources.git.vectors import repeated, vector_of
from oncedb.sources.source import Source

if TYPE_CHECKING:
    from oncedb.git.repository import Pinned
    from oncedb.git.scans import Request, ScannedRows
    from oncedb.sources.git.kept_scans import KeptScan

_HASH = re.compile("[0-9a-f]{40}")
_KEYS = ("repository_id", "ref_name", "file_path", "commit_hash", "tree_hash", "blob_hash")
_WORTH_WORKERS = 20_000  # commits in all: fewer are read by the time that a process has started
_WORTH_A_TRIP = range(100, 300_000)  # commits in a repository; a worker's answer is held whole

Reader = Callable[[], Relation]


class GitSnapshot:
    """Every table sees the same repositories, with the same refs."""

    def __init__(
        self,
        locations: Sequence[Location],
        max_blob_size: int,
        skip_unreadable: bool,
        progress: Callable[[str, float], None] | None,
        budget: int,
    ) -> None:
        from oncedb.git.repository import Pinned

        self.repositories = [Pinned(location) for location in locations]
        self.max_blob_size = max_blob_size
        self.skip_unreadable = skip_unreadable
        self.budget = budget  # for what is kept
        self.tell: Callable[[str], None] = partial(warnings.warn, stacklevel=1)
        self._progress = progress
        self._started: dict[str, set[str]] = {}  # by table, the repositories that a scan has reached
        self._told: set[str] = set()

    def table(self, name: str) -> Source:
        """One of `TABLE_NAMES`."""
        return GitTable(self, name, self.repositories)

    def start(self, table: str, location: Location) -> None:
        if self._progress:
            started = self._started.setdefault(table, set())
            started.add(location.id)
            self._progress(f"{table} of {location.id}", (len(started) - 1) / len(self.repositories))

    def warn(self, message: str) -> None:
        """Once a statement, however many scans meet the same thing."""
        if message not in self._told:
            self._told.add(message)
            self.tell(message)

    def unreadable(self, error: FileError) -> None:
        if not self.skip_unreadable:
            raise error
        self.warn(f"{error.message}; it is skipped")


class GitRecipe(NamedTuple):
    """How another process opens the same table, with the same refs."""

    name: str
    repositories: Sequence[Pinned]
    max_blob_size: int
    skip_unreadable: bool
    budget: int

    def open(self, warn: Callable[[str], None]) -> GitTable:
        """A repository that is not there at all is no damage to be skipped: this is the wrong machine."""
        require("pygit2")
        for pinned in self.repositories:
            if not os.path.isdir(pinned.location.path):
                raise FileError(f'there is no git repository at "{pinned.location.path}"')
        snapshot = GitSnapshot((), self.max_blob_size, self.skip_unreadable, None, self.budget)
        snapshot.repositories, snapshot.tell = list(self.repositories), warn
        return GitTable(snapshot, self.name, self.repositories)


class GitTable(Source):
    def __init__(self, snapshot: GitSnapshot, name: str, repositories: Sequence[Pinned]) -> None:
        self._snapshot, self._name, self._repositories = snapshot, name, repositories
        self._schema = schema = SCHEMAS[name]
        self._nullable = schema.positions(schema.nullable)
        self._sizes = [Size.of(pinned.location) for pinned in repositories]
        self.fields = schema.fields
        self.rows = sum(map(schema.rows, self._sizes))
        self.unique_keys = () if schema.key is None else ((0, *schema.positions(schema.key)),)
        self.partitioned_by = (0,)
        self.lookup_fields = schema.positions(schema.lookups)

    def is_current(self) -> bool:
        return False  # refs move, and to look at them all is to read them

    def statistics(self, field: int) -> Statistics:
        return self._statistics[field]

    @cached_property
    def _statistics(self) -> list[Statistics]:
        return [
            Statistics(
                position in self._nullable, distinct=distinct_values(self._name, field.name, self._sizes)
            )
            for position, field in enumerate(self.fields)
        ]

    def partitions(self) -> Sequence[Partition]:
        pairs = zip(self._repositories, self._sizes, strict=True)
        return [Partition((pinned.location.id,), self._schema.rows(size)) for pinned, size in pairs]

    def only(self, positions: Sequence[int]) -> GitTable:
        return GitTable(self._snapshot, self._name, [self._repositories[position] for position in positions])

    def recipe(self, ids: Collection[object], check: Callable[[], None]) -> GitRecipe:
        """For the repositories with these ids, whose refs it reads now. `check` is called before each."""
        from oncedb.git.repository import Repository, reading

        chosen = [pinned for pinned in self._repositories if pinned.location.id in ids]
        for pinned in chosen:
            check()
            if not pinned.refs:
                with suppress(FileError), reading(pinned.location):  # the scan will meet it again
                    Repository(pinned).refs()
        snapshot = self._snapshot
        return GitRecipe(
            self._name, chosen, snapshot.max_blob_size, snapshot.skip_unreadable, snapshot.budget
        )

    def batches(self) -> Iterator[pa.RecordBatch]:
        names = [field.name for field in self.fields]
        for read in filter(None, self.morsels(range(len(names)), ())):
            yield pa.RecordBatch.from_arrays([to_arrow(vector) for vector in read().vectors], names)

    def morsels(self, fields: Sequence[int], restrictions: Sequence[Restriction]) -> Iterator[Reader | None]:
        """Reading holds the GIL, so nothing is lost by doing it here and not in the readers.

        The exception is a long walk through history, which a reader hands to a worker process.
        """
        from oncedb.git.repository import reading
        from oncedb.git.scans import Request
        from oncedb.sources.git.kept_scans import KeptScan, identity_of

        keys = self._keys(restrictions)
        is_wanted = partial(
            _admits, keys.pop("repository_id", None), [r for r in restrictions if not r.field]
        )
        names = tuple(dict.fromkeys(self.fields[field].name for field in fields if field))
        request = Request(self._name, names, keys, self._snapshot.max_blob_size)
        use_workers = _walks_history(request) and self._has_long_history(is_wanted)
        identity = identity_of(request, fields) if self._snapshot.budget else None
        for pinned in self._repositories:
            location = pinned.location
            if not is_wanted(location.id) or not all(keys.values()):
                yield None
                continue
            self._snapshot.start(self._name, location)
            try:
                with reading(location):
                    kept = KeptScan(pinned, identity, self._snapshot.budget) if identity else None
                if kept and (pieces := kept.pieces()) is not None:
                    yield from map(_reader_of, pieces)
                elif use_workers and location.commits in _WORTH_A_TRIP:
                    yield partial(self._read_in_worker, pinned, request, fields, kept)
                else:
                    yield from map(_reader_of, self._read_here(pinned, request, fields, kept))
            except FileError as error:
                self._snapshot.unreadable(error)

    def _keys(self, restrictions: Iterable[Restriction]) -> dict[str, frozenset[str]]:
        keys: dict[str, frozenset[str]] = {}
        for restriction in restrictions:
            name, values = self.fields[restriction.field].name, restriction.values
            if values is None and restriction.low is not None and restriction.low == restriction.high:
                values = [restriction.low]
            if values is not None and name in _KEYS:
                texts = map(str, values)
                wanted = frozenset(filter(_HASH.fullmatch, texts) if name.endswith("_hash") else texts)
                keys[name] = keys[name] & wanted if name in keys else wanted
        return keys

    def _has_long_history(self, is_wanted: Callable[[str], bool]) -> bool:
        """Judged by the whole folder, since other threads may be reading its other partitions."""
        locations = (pinned.location for pinned in self._snapshot.repositories)
        total = 0
        for count, location in enumerate((each for each in locations if is_wanted(each.id)), 1):
            total += location.commits
            if count > 1 and total >= _WORTH_WORKERS:
                return True
        return False

    def _read_here(
        self, pinned: Pinned, request: Request, fields: Sequence[int], kept: KeptScan | None
    ) -> Iterator[Relation]:
        from oncedb.git.scans import scan

        for batch in scan(pinned, request, *(kept.commits() if kept else (b"", 0))):
            piece = self._relation_of(pinned.location, [batch], fields)
            if kept:
                kept.add([batch], piece)
            yield piece
        if kept:
            kept.finish()

    def _read_in_worker(
        self, pinned: Pinned, request: Request, fields: Sequence[int], kept: KeptScan | None
    ) -> Relation:
        from oncedb.git.workers import scan_in_worker

        try:
            batches = scan_in_worker(pinned, request, *(kept.commits() if kept else (b"", 0)))
        except FileError as error:
            self._snapshot.unreadable(error)
            return self._relation_of(pinned.location, [], fields)
        piece = self._relation_of(pinned.location, batches, fields)
        if kept:
            kept.add(batches, piece)
            kept.finish()
        return piece

    def _relation_of(
        self, location: Location, batches: Sequence[ScannedRows], fields: Sequence[int]
    ) -> Relation:
        rows = sum(batch.rows for batch in batches)
        for batch in batches:
            for message in batch.warnings:
                self._snapshot.warn(message)
        vectors = []
        for field in fields:
            if field:
                values = []
                for batch in batches:
                    values += batch.columns[self.fields[field].name]
                vectors.append(vector_of(values, self.fields[field].type, field in self._nullable))
            else:
                vectors.append(repeated(location.id, rows))
        return Relation(tuple(vectors), rows)


def _reader_of(piece: Relation) -> Reader:
    return lambda: piece


def _admits(values: frozenset[str] | None, ranges: Iterable[Restriction], value: str) -> bool:
    return (values is None or value in values) and all(
        (limits.low is None or str(limits.low) <= value)
        and (limits.high is None or value <= str(limits.high))
        for limits in ranges
    )


def _walks_history(request: Request) -> bool:
    """Whether it reads every commit once, and gives about a row for each."""
    if "commit_hash" in request.keys:
        return False
    if request.table == "ref_commits":
        return len(request.keys.get("ref_name", ())) == 1
    return request.table == "commits"
