"""One database's summaries, and the questions that none answered, for all of its connections."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, field, replace
from weakref import WeakKeyDictionary, ref

from oncedb.bounded_cache import BoundedCache
from oncedb.columns.vectors import Array
from oncedb.data_classes import dataclass
from oncedb.errors import Error
from oncedb.forking import new_reentrant_lock
from oncedb.learned.summaries import encoding, saving
from oncedb.learned.summaries.changes import TableStamp, without_values
from oncedb.learned.summaries.choosing import History
from oncedb.learned.summaries.definitions import Definition, Opaque, Source
from oncedb.learned.summaries.upkeep import State
from oncedb.storage import Database, Snapshot, StoredView
from oncedb.storage.cache_folder import CacheFile, require_counts
from oncedb.storage.catalog.json_form import MALFORMED

_MOST_SOURCES = 256
_NOTED_ASKS = 24


@dataclass(eq=False)
class Summary:
    name: str
    definition: Definition | Opaque
    state: State  # for committed rows
    cost: float  # the seconds that it took to make
    typical: float  # and that a query takes without it
    # Each one's mark, and which part it is.
    views: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    uses: int = 0
    extensions: int = 0
    saved: float = 0.0  # seconds
    credit: float = 0.0  # those, of which the older count for less
    is_read: bool = True  # since it was last extended
    unsaved: float = 0.0  # the seconds that another process would need, to extend its file
    drafts: WeakKeyDictionary[Snapshot, State] = field(default_factory=WeakKeyDictionary)

    @property
    def is_stored(self) -> bool:
        return all(leaf.is_stored for leaf in self.definition.leaves)


def mark_of(view: StoredView | None) -> str:
    return encoding.digest(view and astuple(view))


class Shelf:
    """Those of stored tables are shared with other processes, wherever the folder can be written."""

    def __init__(self, database: Database) -> None:
        self.lock = new_reentrant_lock()
        self.summaries: Mapping[str, Summary] = {}  # by name; replaced with each change
        self._histories = BoundedCache[Source, History](_MOST_SOURCES)
        self._database, self._folder = ref(database), database.summary_folder
        self._notes: dict[str, CacheFile] = {}  # of other processes, until a history starts from them
        self._seen: ref[Snapshot] | None = None
        self._shapes: Mapping[str, tuple[object, int, int]] = {}  # of the tables, when they were last seen
        self._views: Mapping[str, StoredView] = {}

    @property
    def latest(self) -> Snapshot:
        database = self._database()
        assert database
        return database.last_seen

    def history(self, source: Source) -> History:
        with self.lock:
            if (history := self._histories.get(source)) is None:
                notes = self._notes.pop(_notes_name(source), None) if self._notes else None
                self._histories.put(
                    source, history := (notes and saving.decode_history(notes, source)) or History()
                )
            return history

    def is_due(self, source: Source) -> bool:
        with self.lock:
            return (history := self._histories.get(source)) is None or history.due <= 0

    def put(self, summary: Summary) -> None:
        with self.lock:
            self.summaries, self._seen, self._shapes = {**self.summaries, summary.name: summary}, None, {}

    def drop(self, summary: Summary) -> None:
        with self.lock:
            self.summaries = {name: each for name, each in self.summaries.items() if each is not summary}
            if self._folder and summary.name not in self.summaries:
                self._folder.remove(f"{summary.name}.summary")

    def release_old_columns(self, newest: Summary, earlier: State | None) -> None:
        """Lets idle summaries hold no copy of a column older than the one that `newest` has just left.

        Those lose the old values that an UPDATE is told by, and are made again if they are needed.
        """
        current, left = _held_files(newest.state), _held_files(earlier) if earlier else {}
        for summary in self.summaries.values() if current != left else ():
            held = _held_files(summary.state).items()
            if any(file not in (current.get(id, file), left.get(id)) for id, file in held):
                stamps = {table: without_values(it) for table, it in summary.state.stamps.items()}
                summary.state = replace(summary.state, stamps=stamps)

    def catch_up(self) -> None:
        """With what other processes have saved, and with the tables and views that have gone."""
        with self.lock:
            for file in self._folder.news() if self._folder else ():
                if file.name.endswith(".notes"):
                    self._notes[file.name] = file
                    continue
                try:
                    self._take_summary(file)
                except (*MALFORMED, Error):
                    assert self._folder
                    self._folder.remove(file.name)
            if self.summaries and not (self._seen and self._seen() is self.latest):
                self._forget_gone(self.latest)

    def _forget_gone(self, latest: Snapshot) -> None:
        """It looks at each summary only if more has happened than rows coming and going."""
        before, views, self._seen = self._shapes, latest.manifest.views, ref(latest)
        self._shapes = _shapes_of(before, latest)
        if before and len(self._shapes) == len(before) and views == self._views:
            pairs = zip(before.values(), self._shapes.values(), strict=True)
            if all(old[0] == new[0] and old[1] <= new[1] and old[2] <= new[2] for old, new in pairs):
                return
        for summary in self.summaries.values():
            left = {name: it for name, it in summary.views.items() if it[0] == mark_of(views.get(name))}
            if (summary.views and not left) or not _has_tables(summary, latest):
                self.drop(summary)
            summary.views = left
        read = {leaf.table.name for each in self.summaries.values() for leaf in each.definition.leaves}
        self._shapes, self._views = _shapes_of(read, latest), views

    # Files

    def save(self, summary: Summary, snapshot: Snapshot) -> None:
        """Its state is for that snapshot."""
        summary.unsaved = 0
        if self._folder and summary.is_stored and self.summaries.get(summary.name) is summary:
            header, arrays = saving.encode_state(summary.state)
            header["definition"], header["views"] = encoding.encode(summary.definition), summary.views
            header["seconds"] = summary.cost, summary.typical, summary.saved
            header["counts"] = summary.uses, summary.extensions
            self._write(
                f"{summary.name}.summary",
                header,
                arrays,
                saving.column_files(summary.definition, snapshot),
                [leaf.table.name for leaf in summary.definition.leaves],
            )

    def _take_summary(self, file: CacheFile) -> None:
        header = file.header
        definition = encoding.decode(header["definition"])
        if f"{(name := encoding.name_of(definition))}.summary" != file.name:
            raise ValueError("another release's")
        views = {str(view): (str(mark), int(part)) for view, (mark, part) in header["views"].items()}
        require_counts(header["counts"])
        (cost, typical, saved), (uses, extensions) = map(float, header["seconds"]), header["counts"]
        state = saving.decode_state(file, definition)
        if (known := self.summaries.get(name)) and known.state.stamps.keys() == state.stamps.keys():
            known.views = {**known.views, **views}
            if not _is_current(state, self.latest) or _is_current(known.state, self.latest):
                return
        self.put(
            Summary(name, definition, state, cost, typical, views, uses, extensions, saved, cost + saved)
        )

    def note(self, history: History, source: Source, snapshot: Snapshot) -> None:
        """Saves its latest questions, so that processes which each ask once can learn too."""
        if self._folder and all(leaf.is_stored for leaf in source.leaves):
            tables = [leaf.table.name for leaf in source.leaves]
            files = snapshot.manifest.lengths(tables).keys()
            asks = [ask for ask in tuple(history.asks)[-_NOTED_ASKS:] if ask.files <= files]
            made_from = frozenset[str]().union(*(ask.files for ask in asks))
            self._write(_notes_name(source), {}, [saving.encode_history(asks, history)], made_from, tables)
            self._folder.keep_newest(".notes", _MOST_SOURCES)

    def _write(
        self,
        name: str,
        header: Mapping[str, object],
        arrays: Sequence[Array],
        files: frozenset[str],
        tables: Sequence[str],
    ) -> None:
        """A writer removes the files that are there when it commits. One that came too late goes here."""
        database = self._database()
        assert database and self._folder
        self._folder.write_file(name, {**header, "made_from": sorted(files)}, arrays)
        with suppress(Error):
            if files <= database.snapshot().manifest.lengths(tables).keys():
                return
        self._folder.remove(name)


def _held_files(state: State) -> dict[str, str]:
    """By the columns' ids."""
    stamps = (stamp for stamp in state.stamps.values() if isinstance(stamp, TableStamp))
    return {column.id: column.file for stamp in stamps for column in stamp.columns.values() if column.file}


def _shapes_of(names: Iterable[str], snapshot: Snapshot) -> dict[str, tuple[object, int, int]]:
    tables = ((name, table) for name in names if (table := snapshot.find(name)))
    return {name: ((table.column_ids, table.fields), table.rows, table.deleted) for name, table in tables}


def _notes_name(source: Source) -> str:
    return f"{encoding.digest(encoding.encode_source(source))}.notes"


def _has_tables(summary: Summary, snapshot: Snapshot) -> bool:
    stamps = (
        (snapshot.find(ref.name), it)
        for ref, it in summary.state.stamps.items()
        if isinstance(it, TableStamp)
    )
    return all(table and stamp.fields_in(table) is not None for table, stamp in stamps)


def _is_current(state: State, snapshot: Snapshot) -> bool:
    return all(
        (table := snapshot.find(ref.name)) and table.version == it.version for ref, it in state.stamps.items()
    )


_shelves: WeakKeyDictionary[Database, Shelf] = WeakKeyDictionary()


def shelf_of(database: Database) -> Shelf:
    return _shelves.get(database) or _shelves.setdefault(database, Shelf(database))
