"""The reference of functions, as Markdown: `python -m oncedb.functions.reference`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from oncedb.functions.aggregates import AGGREGATES, Aggregate
from oncedb.functions.registry import FAMILIES, FUNCTIONS, Function


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _quoted(words: Iterable[str], separator: str = ", ") -> str:
    return separator.join(f"`{word}`" for word in words)


def _names(table: Mapping[str, Function | Aggregate], name: str) -> str:
    return _quoted(alias for alias, entry in table.items() if entry.name == name)


def _lines() -> Iterator[str]:
    yield "# Functions\n"
    yield "A lower-case type is any one member of a family, `...` repeats, and `?` depends on the arguments.\n"
    yield from (f"- `{name}`: {', '.join(kind.name for kind in kinds)}" for name, kinds in FAMILIES.items())
    yield "\n## Scalar functions and operators\n\n| name | signatures | result |\n|---|---|---|"
    for name, function in sorted(FUNCTIONS.items()):
        if name == function.name and not name.startswith("_"):
            yield _row(_names(FUNCTIONS, name), _quoted(function.signatures, "<br>"), function.about)
    yield "\n## Aggregates\n\n| name | result |\n|---|---|"
    for name, aggregate in sorted(AGGREGATES.items()):
        if name == aggregate.name:
            yield _row(_names(AGGREGATES, name), aggregate.about)


def reference() -> str:
    return "\n".join(_lines())


if __name__ == "__main__":
    print(reference())
