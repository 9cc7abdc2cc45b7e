"""One database's summaries, and the questions that none answered, for all of its connections."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, field
from weakref import WeakKeyDictionary, ref

from oncedb.bounded_cache import BoundedCache
from oncedb.columns.vectors import Array
from oncedb.data_classes import dataclass
from oncedb.errors import Error
from oncedb.forking import new_reentrant_lock
from oncedb.learned.summaries import encoding, saving
from oncedb.learned.summaries.changes import TableStamp
from oncedb.learned.summaries.choosing import MOST_SETBACKS, Ask, History
from oncedb.learned.summaries.definitions import Definition, Opaque, Source
from oncedb.learned.summaries.upkeep import State
from oncedb.plan.expressions import AggregateCall
from oncedb.storage import Database, Snapshot, StoredView
from oncedb.storage.cache_folder import MALFORMED, CacheFile, require_counts

_MOST_SOURCES = 256
_NOTED_ASKS = 24


@dataclass(eq=False)
class Summary:
    name: str
    definition: Definition | Opaque
    state: State  # for committed rows
    cost: float  # the seconds that it took to make
    typical: float  # and that a query takes without it
    views: Mapping[str, tuple[str, int]] = field(
        default_factory=dict
    )  # each one's mark, and which part it is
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
                self._histories.put(source, history := History())
            return history

    def put(self, summary: Summary) -> None:
        with self.lock:
            self.summaries, self._seen, self._shapes = {**self.summaries, summary.name: summary}, None, {}

    def drop(self, summary: Summary) -> None:
        with self.lock:
            self.summaries = {name: each for name, each in self.summaries.items() if each is not summary}
            if self._folder and summary.name not in self.summaries:
                self._folder.remove(f"{summary.name}.summary")

    def catch_up(self) -> None:
        """With what other processes have saved, and with the tables and views that have gone."""
        with self.lock:
            for file in self._folder.news() if self._folder else ():
                try:
                    (self._take_notes if file.name.endswith("notes") else self._take_summary)(file)
                except (*MALFORMED, Error):
                    assert self._folder
                    self._folder.remove(file.name)
            if self.summaries and not (self._seen and self._seen() is self.latest):
                self._forget_gone(self.latest)

    def _forget_gone(self, latest: Snapshot) -> None:
        """It looks at each summary only if more has happened than rows coming and going."""
        before, views, self._seen = self._shapes, latest.manifest.views, ref(latest)
        tables = {name: table for name in before if (table := latest.find(name))}
        self._shapes = {n: ((t.column_ids, t.fields), t.rows, t.deleted) for n, t in tables.items()}
        if before and len(tables) == len(before) and views == self._views:
            pairs = zip(before.values(), self._shapes.values(), strict=True)
            if all(old[0] == new[0] and old[1] <= new[1] and old[2] <= new[2] for old, new in pairs):
                return
        for summary in self.summaries.values():
            left = {name: it for name, it in summary.views.items() if it[0] == mark_of(views.get(name))}
            if (summary.views and not left) or not _has_tables(summary, latest):
                self.drop(summary)
            summary.views = left
        read = {leaf.table.name for each in self.summaries.values() for leaf in each.definition.leaves}
        tables, self._views = {name: table for name in read if (table := latest.find(name))}, views
        self._shapes = {n: ((t.column_ids, t.fields), t.rows, t.deleted) for n, t in tables.items()}

    # Files

    def save(self, summary: Summary, snapshot: Snapshot) -> None:
        """Its state is for that snapshot."""
        summary.unsaved = 0
        if self._folder and summary.is_stored and self.summaries.get(summary.name) is summary:
            header, arrays = saving.encode_state(summary.state)
            header["definition"], header["views"] = encoding.encode(summary.definition), summary.views
            header["seconds"] = summary.cost, summary.typical, summary.saved
            header["counts"] = summary.uses, summary.extensions
            self._write(f"{summary.name}.summary", header, arrays, [summary.definition], snapshot)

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
            asks = [ask for ask in tuple(history.asks)[-_NOTED_ASKS:] if _can_read(ask.question, snapshot)]
            failures = [
                [
                    encoding.encode_call(it) if isinstance(it, AggregateCall) else encoding.encode_expr(it)
                    for it in each
                ]
                for each in tuple(history.failures)
            ]
            header: dict[str, object] = {"failures": failures, "setbacks": history.setbacks}
            header["asks"] = [[encoding.encode(ask.question), ask.seconds, ask.credit] for ask in asks]
            if asks:
                self._write(_notes_name(source), header, (), [ask.question for ask in asks], snapshot)

    def _take_notes(self, file: CacheFile) -> None:
        asks = [Ask(encoding.decode_question(raw), float(a), float(b)) for raw, a, b in file.header["asks"]]
        source = asks[0].question.source
        if _notes_name(source) != file.name or any(
            a.question.source != source or a.question.calls is None for a in asks
        ):
            raise ValueError("another release's")
        if not (history := self.history(source)).asks:
            history.asks += asks
            history.setbacks = min(max(int(file.header["setbacks"]), 0), MOST_SETBACKS)
            history.failures += (
                frozenset(
                    encoding.decode_call(it) if len(it) == 6 else encoding.decode_expr(it) for it in each
                )
                for each in file.header["failures"]
            )

    def _write(
        self,
        name: str,
        header: Mapping[str, object],
        arrays: Sequence[Array],
        made_from: Sequence[Definition | Opaque],
        snapshot: Snapshot,
    ) -> None:
        """A writer removes the files that are there when it commits. One that came too late goes here."""
        database, files = self._database(), {f for it in made_from for f in saving.column_files(it, snapshot)}
        assert database and self._folder
        self._folder.write_file(name, {**header, "made_from": sorted(files)}, arrays)
        with suppress(Error):
            if (latest := database.snapshot()) is snapshot or files <= latest.manifest.lengths().keys():
                return
        self._folder.remove(name)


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


def _can_read(question: Definition, snapshot: Snapshot) -> bool:
    return all(snapshot.find(leaf.table.name) for leaf in question.leaves)


_shelves: WeakKeyDictionary[Database, Shelf] = WeakKeyDictionary()


def shelf_of(database: Database) -> Shelf:
    return _shelves.get(database) or _shelves.setdefault(database, Shelf(database))
