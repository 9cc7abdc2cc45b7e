"""All that a connection can name besides tables and views, for the functions that list it."""

from __future__ import annotations

from collections.abc import Callable

from oncedb.datatypes.types import BIGINT, VARCHAR
from oncedb.engine.settings import Settings
from oncedb.plan.expressions import Literal
from oncedb.plan.literals import literal
from oncedb.session.catalog.namespace import Namespace
from oncedb.sql.names import MAIN, Inventory, Name, Place
from oncedb.storage import Snapshot

_SIZES = (
    "memory_limit",
    "max_memory",
    "max_temp_directory_size",
    "summary_budget",
    "file_cache_size",
    "git_max_blob_size",
)


def inventory(namespace: Namespace, snapshot_of: Callable[[str], Snapshot], settings: Settings) -> Inventory:
    """Where files are is not shown to a connection that may not reach them."""
    shows_paths = settings.enable_external_access
    stores = {catalog: namespace.store(catalog) for catalog in (namespace.main.catalog, *namespace.databases)}
    manifests = [(catalog, part.manifest) for catalog, part in namespace.parts(snapshot_of)]
    schema = namespace.current.name
    values = settings.by_name() | {"schema": schema, "search_path": "" if schema == MAIN else schema}
    values |= {} if shows_paths else {"temp_directory": None, "file_cache": None}
    return Inventory(
        {
            catalog: Place(store.path if shows_paths else None, store.read_only)
            for catalog, store in stores.items()
        },
        [
            (Name.of_stored(catalog, it.name), it)
            for catalog, part in manifests
            for it in part.definitions.values()
        ],
        [
            (Name.of_stored(catalog, name), it)
            for catalog, part in manifests
            for name, it in part.types.items()
        ],
        {name: _shown(name, value) for name, value in values.items()},
        namespace.variables,
    )


def _shown(name: str, value: object) -> Literal:
    if value is None:
        return Literal(None, VARCHAR)
    if type(value) is not int:
        return literal(value)
    if name not in _SIZES:
        return Literal(value, BIGINT)
    power = min(max(value.bit_length() - 1, 0) // 10, 4)
    size = f"{value * 10 // 1024**power / 10} {' KMGT'[power]}iB" if power else f"{value} bytes"
    return Literal(size, VARCHAR)
