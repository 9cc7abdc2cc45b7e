"""The names of columns and fields: how SQL spells them, and how repeats are told apart."""

from __future__ import annotations

from collections.abc import Iterable

from oncedb.datatypes.keywords import KEYWORDS


def quoted_if_needed(name: str) -> str:
    plain = name.isascii() and name.isidentifier() and name.lower() not in KEYWORDS
    return name if plain else '"' + name.replace('"', '""') + '"'


def unique_names(names: Iterable[str]) -> list[str]:
    """Repeats, in any case, get a number: `a, A` becomes `a, A_1`."""
    taken: dict[str, str] = {}
    for name in names:
        unique, suffix = name, 0
        while unique.lower() in taken:
            suffix += 1
            unique = f"{name}_{suffix}"
        taken[unique.lower()] = unique
    return list(taken.values())
