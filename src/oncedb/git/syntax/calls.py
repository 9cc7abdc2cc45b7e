"""What each `uast` function does with one row. Arguments and results can be pickled, for the workers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oncedb.git import linguist
from oncedb.git.syntax.grammars import GRAMMARS, grammar_named
from oncedb.git.syntax.imports import imports
from oncedb.git.syntax.nodes import Nodes, parse
from oncedb.git.syntax.properties import extract
from oncedb.git.syntax.xpath import select
from oncedb.git.text import as_bytes

LANGUAGES = ", ".join(sorted(grammar.name for grammar in GRAMMARS))


def lacking_grammar(content: str | bytes, language: str) -> str | None:
    """The language, or without one that which the content declares, if it cannot be parsed."""
    named = language or linguist.language("", as_bytes(content))
    return named if named and not grammar_named(named) else None


def _packed(nodes: Nodes | None) -> bytes | None:
    return nodes.to_bytes() if nodes else None


_ON_NODES: dict[str, Callable[..., Any]] = {
    "uast": _packed,
    "uast_xpath": lambda nodes, xpath: _packed(select(nodes, xpath)),
    "uast_children": lambda nodes: _packed(nodes.children()),
    "uast_extract": extract,
    "uast_imports": imports,
}


def on_files(name: str, rows: Sequence[tuple[Any, ...]]) -> list[Any]:
    """Each row starts with a file's content, its language and an XPath, which give the nodes."""
    results = []
    for content, language, xpath, *others in rows:
        root = parse(as_bytes(content), language)
        nodes = root and select(root, xpath)
        results.append(nodes and _ON_NODES[name](nodes, *others))
    return results


def on_nodes(name: str, rows: Sequence[tuple[Any, ...]]) -> list[Any]:
    return [_ON_NODES[name](Nodes.from_bytes(packed), *others) for packed, *others in rows]


def root(content: str | bytes, language: str, semantic: bool) -> bytes | None:
    return _packed(parse(as_bytes(content), language, semantic=semantic))
