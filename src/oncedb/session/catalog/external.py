"""The tables outside the database that a connection reads: registered data, variables and files."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

from oncedb.bounded_cache import BoundedCache
from oncedb.columns.tables import Field, Table, TableRef
from oncedb.errors import (
    BindError,
    CatalogError,
    Error,
    FileError,
    InterruptError,
    InvalidInputError,
    UnsupportedError,
)
from oncedb.loading import deferred
from oncedb.redaction import redacted
from oncedb.sql.names import INPUT, View
from oncedb.sql.queries.table_functions import GENERATORS

if TYPE_CHECKING:
    from oncedb import sources
else:
    sources = deferred("oncedb.sources")

T = TypeVar("T")

# Functions of `sources`.
_READERS = (
    "read_file",
    "read_parquet",
    "read_csv",
    "read_json",
    "read_json_objects",
    *("glob", "read_text", "read_blob"),
)
_ALIASES = {"parquet_scan": "read_parquet", "read_csv_auto": "read_csv"}
_ALIASES |= dict.fromkeys(("read_json_auto", "read_ndjson", "read_ndjson_auto"), "read_json")
_ALIASES |= dict.fromkeys(("read_json_objects_auto", "read_ndjson_objects"), "read_json_objects")
_OTHER_FUNCTIONS = ("oncedb_links", "oncedb_kept", "oncedb_summaries", *GENERATORS)
_ONLY_IN_DUCKDB = re.compile(
    r"(duckdb|pragma|parquet|json|test|sql|tpch|tpcds|icu|pg)_\w+|read_xlsx"
    r"|sniff_csv|summary|histogram\w*|repeat_row|dbgen|dsdgen"
)
_OPEN_FILES = 64  # whose schemas and footers are remembered

Variables = Callable[[str], object]  # the frame, `Table` or `RelationSql` in the caller's variable, or None


class RelationSql(NamedTuple):
    """A relation's query, and the rows that it reads from Python, by names that start with `INPUT`."""

    sql: str
    inputs: Mapping[str, Table]


class ExternalTables:
    def __init__(self) -> None:
        self.registered: dict[str, tuple[TableRef, Table]] = {}  # by lower-case name
        self.own: dict[str, tuple[TableRef, Table]] = {}  # likewise, those that only one cursor sees
        self._files: BoundedCache[TableRef, sources.Source] = BoundedCache(_OPEN_FILES)
        self.see_variables(None)
        self._guesses: set[sources.Source] | None = None  # the statement's, if it can start again
        self._looks: dict[object, bool | FileError] | None = None  # by source, or by a ref that did not open

    def looking_once(self, work: Callable[[], T]) -> T:
        """For work that asks after the same files again and again, each time listing a folder or a bucket."""
        outer, self._looks = self._looks, {}
        try:
            return work()
        finally:
            self._looks = outer

    def restarting(self, run: Callable[[], T]) -> T:
        """Lets a statement take types from the starts of files. If it then fails, it runs again without."""
        self._guesses = set()
        try:
            return run()
        except Error as error:
            if isinstance(error, InterruptError) or self.is_certain:
                raise
        finally:
            self._guesses = None
        return run()

    @property
    def is_certain(self) -> bool:
        """Whether the statement has read enough to know the types of all its files."""
        return not self._guesses or all(source.is_certain for source in self._guesses)

    def require_certain(self, among: Iterable[sources.Source] | None = None) -> None:
        """Starts the statement again unless it knows the types of these files, or of all."""
        if not (self.is_certain or (among is not None and all(source.is_certain for source in among))):
            raise FileError("the types of a file's columns are not certain")

    def see_variables(self, variables: Variables | None) -> None:
        """For one call of the connection, in which each is read once: a stream has only one reading."""
        self._variables = variables
        self.variable_tables: dict[str, Table | View] = {}

    def variable(self, name: str) -> Table | View | None:
        if name.startswith(INPUT) and (found := self._registered(name)):
            return found[1]
        if name not in self.variable_tables and self._variables:
            data = self._variables(name)
            if isinstance(data, RelationSql):
                self.variable_tables |= {name: View(data.sql), **data.inputs}
            elif data is not None:
                self.variable_tables[name] = table_of(data, f'the variable "{name}"')
        return self.variable_tables.get(name)

    def register(self, name: str, data: object, *, own: bool = False) -> None:
        """The name hides any stored table's, and replaces an earlier registration."""
        check_name(name)
        found = TableRef("registered", name), table_of(data, f'"{name}"')
        (self.own if own else self.registered)[name.lower()] = found

    def unregister(self, name: str) -> None:
        """As in DuckDB, a name that is not registered is no error."""
        if self.own.pop(key := str(name).lower(), None) is None:
            self.registered.pop(key, None)

    def find(self, name: str) -> TableRef | None:
        found = self._registered(name)
        return found[0] if found else None

    def names(self) -> Iterable[str]:
        refs = (ref for ref, _ in (self.registered | self.own).values())
        return (ref.name for ref in refs if not ref.name.startswith(INPUT))

    def _registered(self, name: str) -> tuple[TableRef, Table] | None:
        return self.own.get(name.lower()) or self.registered.get(name.lower())

    def source(self, ref: TableRef, earlier: sources.Source | None) -> sources.Source:
        """A file is opened again if it has changed. `earlier` is as another connection has opened it."""
        if ref.source == "registered":
            key = ref.name.lower()  # only a relation's inputs are no sources, and `variable` finds those
            return cast("sources.Source", (self.own.get(key) or self.registered[key])[1])
        source, looks = self._files.get(ref), {} if self._looks is None else self._looks
        if isinstance(failure := looks.get(ref), FileError):
            raise failure
        if source is None or not self.can_use(source):
            self._files.drop(ref)
            with sources.opening(
                self._guesses is not None, source if source and source.is_certain else earlier
            ):
                try:
                    self._files.put(ref, source := _open(ref))
                except FileError as error:
                    looks[ref] = error
                    raise
            looks[source] = True
            self._takes(source)
        return source

    def can_use(self, source: sources.Source) -> bool:
        looks = {} if self._looks is None else self._looks
        if source not in looks:
            looks[source] = source.is_current()
        return bool(looks[source]) and self._takes(source)

    def _takes(self, source: sources.Source) -> bool:
        if not source.is_certain and self._guesses is not None:
            self._guesses.add(source)
        return source.is_certain or self._guesses is not None


def table_of(data: object, name: str) -> Table:
    return data if isinstance(data, Table) else sources.source_of(data, name)


def check_name(name: object) -> None:
    if not isinstance(name, str) or not name:
        raise InvalidInputError(f"a table's name must be a str with something in it, not {name!r:.40}")


def _open(ref: TableRef) -> sources.Source:
    (_, first), *options = ref.options
    if ref.source == "copy":
        assert isinstance(first, tuple)
        return sources.read_into(ref.name, first, dict(options))
    source: sources.Source = getattr(sources, ref.source)(first, dict(options))
    return source


def copy_ref(path: str, fields: Sequence[Field], options: Mapping[str, object]) -> TableRef:
    """The name of what COPY FROM reads. Its first option is the fields to read the file as."""
    return TableRef("copy", path, (("", tuple(fields)), *_frozen_options(options)))


def file_ref(function: str, args: Sequence[object], options: Mapping[str, object]) -> TableRef:
    """The name of what a table function reads. Its first option is the paths; the rest are the caller's."""
    function = _ALIASES.get(function, function)
    if function not in _READERS:
        if _ONLY_IN_DUCKDB.fullmatch(function):
            raise UnsupportedError(f'the table function "{function}" is not supported')
        close = get_close_matches(function, [*_READERS, *_OTHER_FUNCTIONS], n=1)
        hint = f'Did you mean "{close[0]}"?' if close else None
        raise CatalogError(f'table function "{function}" does not exist', hint=hint)
    if len(args) != 1:
        raise BindError(f"{function} takes a path or a list of paths, and then options by name")
    paths = _frozen(args[0])
    name = ", ".join(map(str, paths)) if isinstance(paths, tuple) else str(paths)
    return TableRef(function, redacted(name), (("", paths), *_frozen_options(options)))


def _frozen_options(options: Mapping[str, object]) -> list[tuple[str, object]]:
    return [(key, _frozen(options[key])) for key in sorted(options)]


def _frozen(value: object) -> object:
    if isinstance(value, dict):
        return tuple((key, _frozen(item)) for key, item in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
