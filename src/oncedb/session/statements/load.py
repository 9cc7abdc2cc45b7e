"""Loads files into tables, straight from their readers to storage."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum, auto

from oncedb.columns.arrow import from_arrow, sql_type, to_arrow
from oncedb.datatypes.types import Kind
from oncedb.engine.runner import Runner
from oncedb.errors import CatalogError, Error, InterruptError, InvalidInputError
from oncedb.execution import give_back_freed_memory
from oncedb.functions.casts import cast_vector, json_as_text
from oncedb.loading import pa
from oncedb.session.rows.appending import append_rows, finish_append, require_no_rules
from oncedb.session.statements.drop import drop_tables
from oncedb.session.transactions import Store
from oncedb.sources import Source, file_stem, opening, read_file, reporting_to
from oncedb.sql.names import MAIN, Name, Schema
from oncedb.storage import StoredTable, TableSchema, Transaction


class IfExists(Enum):
    FAIL = auto()
    REPLACE = auto()
    APPEND = auto()


def load_files(
    database: Store, runner: Runner, paths: Sequence[str], if_exists: IfExists, may_restart: bool
) -> dict[str, int]:
    """If it `may_restart`, the types come from the starts of the files, unless the load then fails."""
    names = [_table_name(path) for path in paths]
    if if_exists is not IfExists.APPEND:
        _require_distinct(names, paths)
    with reporting_to(runner.report), opening(may_restart, None):
        sources = list(map(_open, paths))
    try:
        return _load(database, runner, paths, names, sources, if_exists)
    except Error as error:
        if isinstance(error, InterruptError) or all(source.is_certain for source in sources):
            raise
    return load_files(database, runner, paths, if_exists, may_restart=False)


def _load(
    database: Store,
    runner: Runner,
    paths: Sequence[str],
    names: Sequence[str],
    sources: Sequence[Source],
    if_exists: IfExists,
) -> dict[str, int]:
    """Keys are checked once every file is in, so that children may come before their parents."""
    meter = _Meter(runner, sum(source.rows for source in sources))
    added: dict[str, int] = {}
    with runner.transaction(database) as transaction:
        _make_room(transaction, names, if_exists)
        for name, source in zip(names, sources, strict=True):
            if not transaction.snapshot().find(name):
                transaction.create_table(name, TableSchema(source.fields))
        before = transaction.snapshot()
        for path, name, source in zip(paths, names, sources, strict=True):
            require_no_rules(table := before.table(name))
            batches = meter.batches(source, _column_order(table, source, path), f"loading {table.name}")
            rows = append_rows(transaction, runner, name, (_checked(batch, table) for batch in batches))
            added[table.name] = added.get(table.name, 0) + rows
        for name in added:
            finish_append(transaction, runner, before, name)
    return added


def _open(path: str) -> Source:
    """A reader's hint names options, which loading does not take."""
    try:
        return read_file(path)
    except Error as error:
        if error.hint:
            error.hint += "\nTo choose a reader or its options, use: oncedb query --db PATH "
            error.hint += "\"CREATE TABLE t AS FROM read_csv('FILE', OPTION = VALUE)\""
        raise


def _table_name(path: str) -> str:
    """`data/orders.csv.gz` is loaded into `orders`."""
    name = file_stem(path)
    if "*" in name or "?" in name:
        hint = "Let the shell expand the pattern, or use CREATE TABLE ... AS FROM 'pattern' for one table."
        raise InvalidInputError(f'cannot name a table after the pattern "{path}"', hint=hint)
    return Name(Schema("", MAIN), name).stored


def _require_distinct(names: Sequence[str], paths: Sequence[str]) -> None:
    first: dict[str, str] = {}
    for name, path in zip(names, paths, strict=True):
        if name.lower() in first:
            message = f'"{first[name.lower()]}" and "{path}" would both be the table "{name}"'
            raise InvalidInputError(message, hint="Use --append to load both into it.")
        first[name.lower()] = path


def _make_room(transaction: Transaction, names: Sequence[str], if_exists: IfExists) -> None:
    loading = {name.lower() for name in names}
    existing = [table.name for table in map(transaction.snapshot().find, loading) if table]
    if existing and if_exists is IfExists.FAIL:
        raise CatalogError(f'table "{existing[0]}" already exists', hint="Use --replace or --append.")
    if if_exists is IfExists.REPLACE:
        drop_tables(transaction, existing)


def _column_order(table: StoredTable, source: Source, path: str) -> list[int]:
    """Where each of the table's columns is in the file. They are matched by name."""
    positions = {field.name.lower(): position for position, field in enumerate(source.fields)}
    if positions.keys() != {field.name.lower() for field in table.fields}:
        ours, theirs = (", ".join(field.name for field in side.fields) for side in (table, source))
        raise InvalidInputError(f'"{path}" has the columns {theirs}, but table "{table.name}" has {ours}')
    return [positions[field.name.lower()] for field in table.fields]


def _checked(batch: pa.RecordBatch, table: StoredTable) -> pa.RecordBatch:
    """Storage would take any text for JSON or a UUID."""
    for at, field in enumerate(table.fields):
        if field.type.includes(Kind.JSON) or field.type.includes(Kind.UUID):
            given = from_arrow(batch[at], json_as_text(sql_type(batch[at].type)))
            batch = batch.set_column(at, field.name, to_arrow(cast_vector(given, field.type, try_=False)))
    return batch


class _Meter:
    """Reports progress over all the files of a load."""

    def __init__(self, runner: Runner, estimated_rows: int) -> None:
        self._runner = runner
        self._total = max(estimated_rows, 1)
        self._rows = 0

    def batches(self, source: Source, columns: Sequence[int], label: str) -> Iterator[pa.RecordBatch]:
        for batch in source.batches():
            self._runner.report(label, self._rows / self._total)
            give_back_freed_memory(self._runner.settings.memory_limit)
            self._rows += len(batch)
            yield batch.select(columns)
