"""What can be asked of a node: its type, text, position, name and value."""

from __future__ import annotations

import re
from collections.abc import Callable

from tree_sitter import Node

from oncedb.errors import InvalidInputError
from oncedb.git.syntax.nodes import Nodes
from oncedb.git.text import decode

_QUOTED = re.compile(r"""[A-Za-z0-9]*(#*)("{3}|'{3}|["'`])(.*)\2\1""", re.DOTALL)
_COMMENT = re.compile(r"/\*[*!]?(.*)\*/|=begin(.*)=end\s*|(?://[/!]?|#)(.*)", re.DOTALL)
_BODIES = ("heredoc_body", "nowdoc_body", "raw_string_content")


def text_of(node: Node) -> str:
    return decode(node.text or b"")


def _position(nodes: Nodes, node: Node) -> str:
    (line, column), (end_line, end_column) = node.start_point, node.end_point
    return (
        f'{{"end":{{"offset":{node.end_byte},"line":{end_line + 1},"col":{end_column + 1}}},'
        f'"start":{{"offset":{node.start_byte},"line":{line + 1},"col":{column + 1}}}}}'
    )


def _name(nodes: Nodes, node: Node) -> str | None:
    if nodes.grammar.shared_type(node) == "Identifier":
        return text_of(node)
    if nodes.grammar.shared_type(node) == "Import":
        return None
    if name := node.child_by_field_name("name"):
        return text_of(name)
    inner = node.child_by_field_name("declarator") if node.type == "function_definition" else None
    while inner and inner.type.endswith("declarator"):  # C wraps the name in its pointers and parameters
        inner = inner.child_by_field_name("declarator") or next(reversed(inner.named_children), None)
    return text_of(inner) if inner else None


def _value(nodes: Nodes, node: Node) -> str | None:
    match nodes.grammar.shared_type(node):
        case "String":
            return string_value(node)
        case "Bool":
            return text_of(node).lower()
        case "Comment":
            comment = _COMMENT.fullmatch(text := text_of(node))
            return ("".join(filter(None, comment.groups())) if comment else text).strip()
    return None


def string_value(node: Node) -> str:
    """What is between the quotes, with escapes as they are written."""
    parts = node.named_children
    if body := next((part for part in parts if part.type in _BODIES), None):
        text = text_of(body)
        return text if body.type == "raw_string_content" else text.removeprefix("\r").removeprefix("\n")
    if node.type in ("heredoc", "nowdoc", "heredoc_body"):
        return "".join(
            text_of(p) for p in parts if p.type not in ("heredoc_start", "heredoc_end")
        ).removeprefix("\n")
    quoted = _QUOTED.fullmatch(text_of(node))
    return quoted[3] if quoted else "".join(map(text_of, parts))


PROPERTIES: dict[str, Callable[[Nodes, Node], str | None]] = {
    "@type": Nodes.type_of,
    "@token": lambda nodes, node: text_of(node),
    "@pos": _position,
    "Name": _name,
    "Value": _value,
}


def extract(nodes: Nodes, key: str) -> list[str]:
    """Nodes that lack the property are left out."""
    if (read := PROPERTIES.get(key)) is None:
        raise InvalidInputError(
            f'syntax nodes have no property "{key:.40}"', hint=f"They have {', '.join(PROPERTIES)}."
        )
    return [value for node in nodes.items if (value := read(nodes, node)) is not None]
