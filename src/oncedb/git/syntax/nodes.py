"""Some nodes of one file's tree: what the `uast` functions pass to each other."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from tree_sitter import Node

from oncedb.data_classes import dataclass
from oncedb.errors import InvalidInputError
from oncedb.git import linguist
from oncedb.git.syntax.grammars import GRAMMARS, Grammar, grammar_named
from oncedb.git.text import is_binary

_MAGIC = b"uast"
_HEADER = struct.Struct("<4s12s?I")  # the magic, the language, whether semantic, and how many nodes
_ADDRESS = struct.Struct("<IIH")  # a node's start, end and kind


@dataclass(frozen=True)
class Nodes:
    grammar: Grammar
    semantic: bool  # whether the nodes that have a `uast:` type go by it
    source: bytes
    items: list[Node]

    def having(self, items: list[Node]) -> Nodes | None:
        return Nodes(self.grammar, self.semantic, self.source, items) if items else None

    def children(self) -> Nodes | None:
        return self.having([child for node in self.items for child in node.named_children])

    def type_of(self, node: Node) -> str:
        shared = self.semantic and self.grammar.shared_type(node)
        return f"uast:{shared}" if shared else node.type

    def to_bytes(self) -> bytes:
        """The source, and where the nodes are in it. That is smaller than the tree, and quicker to make."""
        header = _HEADER.pack(_MAGIC, self.grammar.name.encode(), self.semantic, len(self.items))
        return b"".join([header, *(_ADDRESS.pack(*_address(node)) for node in self.items), self.source])

    @classmethod
    def from_bytes(cls, data: bytes) -> Nodes:
        try:
            magic, name, semantic, count = _HEADER.unpack_from(data)
            end = _HEADER.size + count * _ADDRESS.size
            if (
                magic == _MAGIC
                and end < len(data)
                and (grammar := grammar_named(name.rstrip(b"\0").decode()))
            ):
                root = grammar.parse(data[end:])
                items = [
                    _node_at(root, address) for address in _ADDRESS.iter_unpack(data[_HEADER.size : end])
                ]
                return cls(grammar, semantic, data[end:], items)
        except (struct.error, ValueError):
            pass
        raise InvalidInputError(
            "the argument is not a list of syntax nodes", hint="uast(blob, language) makes one."
        )


def parse(source: bytes, language: str, *, semantic: bool = True) -> Nodes | None:
    """The root. An empty `language` is guessed."""
    if source and not is_binary(source):
        for grammar in filter(None, [grammar_named(language)] if language else _guesses(source)):
            if not (root := grammar.parse(source)).has_error:
                return Nodes(grammar, semantic, source, [root])
    return None


def _guesses(source: bytes) -> list[Grammar | None]:
    """To PHP's grammar any text is a page with no code in it, so it is tried only on evidence."""
    if named := linguist.language("", source):
        return [grammar_named(named)]
    is_php = source.startswith(b"<") and (b"<?php" in source or b"<?=" in source)
    return [grammar for grammar in GRAMMARS if (grammar.name == "PHP") == is_php]


def descendants(root: Node) -> Iterator[Node]:
    """The named ones, `root` included, in document order."""
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.named_children)


def _address(node: Node) -> tuple[int, int, int]:
    return node.start_byte, node.end_byte, node.kind_id


def _node_at(root: Node, address: tuple[int, ...]) -> Node:
    node = root.named_descendant_for_byte_range(address[0], address[1])
    while node and _address(node) != address:
        node = node.parent
    # A node without width is not found by its range.
    if node := node or next((each for each in descendants(root) if _address(each) == address), None):
        return node
    raise ValueError(address)
