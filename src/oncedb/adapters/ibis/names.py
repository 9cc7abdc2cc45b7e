"""Ibis's names for tables, as SQL."""

from __future__ import annotations

from ibis.common.exceptions import IbisInputError

Location = str | tuple[str | None, ...] | None  # "schema", "catalog.schema", or those as a tuple


def located(location: Location) -> tuple[str | None, str | None]:
    """The catalog and the schema."""
    parts = location.split(".") if isinstance(location, str) else location or ()
    if len(parts) > 2:
        raise IbisInputError(f"{location!r} has more parts than a catalog and a database")
    catalog, schema = (None, None, *parts)[-2:]
    return catalog, schema


def quoted(*parts: str | None) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts if part)


def qualified(name: str, location: Location) -> str:
    return quoted(*located(location), name)
