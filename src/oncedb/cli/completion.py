"""What may come next in a statement that is being typed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from oncedb.cli.scripts import tokens
from oncedb.datatypes.keywords import RESERVED

_USUAL = """
all alter analyze and anti as asc attach between by case cast copy create cross cube default desc describe
distinct drop else end enforced except exclude exists explain false filter following foreign format from full
group grouping having if ilike in index inner insert intersect interval into is join key lateral left like
limit natural not null nulls offset on or order outer over partition preceding primary qualify range
recursive references replace reset right rollup rows schema select semi set show summarize table tables
temporary then to true unbounded union unique use using values view when where window with
"""
KEYWORDS = frozenset(_USUAL.split())  # those worth colouring and completing

_BEFORE_A_TABLE = ("from", "join", "into", "table", "view", "describe", "summarize", "references", "copy")


def completions(
    before: str, after: str, tables: Mapping[str, Sequence[str]]
) -> Iterator[tuple[str, str, str]]:
    """For the cursor between two texts: what has been typed of a word, its replacement, and what that is.

    `tables` gives each table's columns. Those of the tables that the text names are offered, or else all.
    """
    earlier = list(tokens(before))
    kind, typed = earlier[-1] if earlier else ("space", "")
    if kind == "word" or (kind == "unclosed" and typed.startswith('"')):
        earlier.pop()
    elif kind in ("space", "symbol"):
        typed = ""
    else:
        return
    previous = ["", "", *_significant(earlier)]
    start = typed.removeprefix('"').lower()
    offered = set()
    for name, meaning in _candidates(previous, _significant(tokens(before + after)), tables):
        if meaning == "keyword" and (not start or typed.startswith('"')):
            continue
        if name.lower().startswith(start) and name not in offered:
            offered.add(name)
            if meaning == "keyword":
                yield typed, name if typed.islower() else name.upper(), meaning
            else:
                yield typed, _spelled(name, always_quoted=typed.startswith('"')), meaning


def _candidates(
    previous: Sequence[str], words: Sequence[str], tables: Mapping[str, Sequence[str]]
) -> Iterator[tuple[str, str]]:
    named = {name.lower(): name for name in tables}
    if previous[-1] == ".":
        if table := _table_called(previous[-2], words, named):
            yield from ((column, table) for column in tables[table])
        else:  # after a schema
            yield from ((name, "table") for name in tables)
        return
    if previous[-1] not in _BEFORE_A_TABLE:
        for table in [named[word] for word in words if word in named] or tables:
            yield from ((column, table) for column in tables[table])
    yield from ((name, "table") for name in tables)
    if previous[-1] not in _BEFORE_A_TABLE:
        yield from ((keyword, "keyword") for keyword in sorted(KEYWORDS))


def _table_called(name: str, words: Sequence[str], named: Mapping[str, str]) -> str | None:
    """By an alias, which is the word after a table's name, or by its own name."""
    bare = [word for word in words if word != "as"]
    for table, alias in pairwise(bare):
        if alias == name and table in named:
            return named[table]
    return named.get(name)


def _significant(found: Iterable[tuple[str, str]]) -> list[str]:
    """In lower case, and names without their quotes."""
    return [
        (text[1:-1].replace('""', '"') if kind == "quoted" else text).lower()
        for kind, text in found
        if kind not in ("space", "comment")
    ]


def _spelled(name: str, *, always_quoted: bool) -> str:
    if not always_quoted and re.fullmatch(r"[^\W\d]\w*", name) and name.lower() not in RESERVED:
        return name
    return '"' + name.replace('"', '""') + '"'
