"""The reference of functions, as Markdown: `python -m oncedb.functions.reference > docs/functions.md`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from oncedb.functions.aggregates.basic import AGGREGATES, Aggregate
from oncedb.functions.families import all_functions
from oncedb.functions.registry import FAMILIES, Function
from oncedb.functions.windows import WINDOW_FUNCTIONS, WindowFunction

# The modules whose functions each section lists. One that is in no section has only inner workings.
_SECTIONS = {
    "Comparison and choice": "comparisons conditionals",
    "Numbers": "arithmetic mathematics",
    "Text": "text.strings text.batches text.distances text.encodings text.formats text.hashes",
    "Bits": "text.bits",
    "Paths": "text.paths",
    "Patterns": "text.regular_expressions",
    "Dates and times": "dates.arithmetic dates.formats dates.parts dates.strptime dates.intervals "
    "dates.nanoseconds dates.time_buckets dates.time_zones",
    "Lists": "nested.lists nested.lambdas nested.list_aggregates nested.list_shapes nested.series",
    "Arrays": "nested.arrays",
    "Structs": "nested.structs",
    "Unions": "nested.unions",
    "Maps": "nested.maps",
    "JSON": "nested.json_functions nested.json_structures nested.json_changes",
    "UUID and ENUM": "text.uuids_and_enums",
}
_INTRODUCTION = """\
# Functions

Each function gives what DuckDB's of the same name gives; [sql.md](sql.md) lists the differences. One that
DuckDB has and that is not on this page raises `UnsupportedError`. A NULL argument gives NULL unless the
description says otherwise. Positions count from 1. What takes `VARCHAR` takes `JSON`, `UUID` and `ENUM`
too, and what takes `TIMESTAMP` takes `TIMESTAMP_S`, `_MS` and `_NS`.
Regular expressions have RE2's syntax. The functions for git repositories are in [git.md](git.md).

`now()`, `current_timestamp`, `current_date`, `today()` and `localtimestamp` are fixed within a statement.

This page is generated: `python -m oncedb.functions.reference > docs/functions.md`.

In a signature `...` repeats the last type, `ANY` is any type, and a result of `?` depends on the arguments.
A lower-case type is any one member of a family, the same one throughout:
"""


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _quoted(words: Iterable[str], separator: str = ", ") -> str:
    return separator.join(f"`{word}`" for word in words)


def _names(table: Mapping[str, Function | Aggregate | WindowFunction], name: str) -> str:
    return _quoted(alias for alias, entry in table.items() if entry.name == name)


def documented(section: str | None = None) -> list[Function]:
    """The scalar functions of one section, or of all."""
    modules = " ".join(_SECTIONS.values() if section is None else [_SECTIONS[section]]).split()
    own = (function for name, function in sorted(all_functions().items()) if name == function.name)
    return [function for function in own if function.about and function.module in modules]


def _lines() -> Iterator[str]:
    yield _INTRODUCTION
    yield "| family | members |\n|---|---|"
    for name, kinds in FAMILIES.items():
        yield _row(f"`{name}`", ", ".join(kind.name for kind in kinds))
    for section in _SECTIONS:
        yield f"\n## {section}\n\n| name | signatures | result |\n|---|---|---|"
        for function in documented(section):
            signatures = _quoted(sorted(function.signatures), "<br>")
            yield _row(_names(all_functions(), function.name), signatures, function.about)
    tables: dict[str, Mapping[str, Aggregate | WindowFunction]] = {
        "Aggregates": AGGREGATES,
        "Window functions": WINDOW_FUNCTIONS,
    }
    for section, table in tables.items():
        yield f"\n## {section}\n\n| name | result |\n|---|---|"
        for name, entry in sorted(table.items()):
            if name == entry.name:
                yield _row(_names(table, name), entry.about)


def reference() -> str:
    return "\n".join(_lines())


if __name__ == "__main__":
    print(reference())
