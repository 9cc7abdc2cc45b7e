"""The paths that each language's import statements name."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tree_sitter import Node

from oncedb.git.syntax.nodes import Nodes
from oncedb.git.syntax.properties import string_value, text_of


def imports(nodes: Nodes) -> list[list[str]]:
    """For each node, the paths that are imported in it. A path that is computed is left out."""
    paths = _PATHS[nodes.grammar.name]
    return [
        [path for statement in nodes.grammar.find(node, "Import") for path in paths(statement)]
        for node in nodes.items
    ]


def _field(node: Node, name: str) -> str:
    child = node.child_by_field_name(name)
    return text_of(child) if child else ""


def _python(node: Node) -> Iterator[str]:
    if node.type == "import_statement":
        yield from (_field(name, "name") or text_of(name) for name in node.children_by_field_name("name"))
    else:
        yield _field(node, "module_name") or "__future__"


def _in_quotes(node: Node) -> Iterator[str]:
    """Go's, and C's, whose angle brackets are quotes too."""
    if (path := _field(node, "path")).startswith(('"', "`", "<")):
        yield path[1:-1]


def _javascript(node: Node) -> Iterator[str]:
    sources = (_field(part, "source") for part in (node, *node.named_children))
    return (source[1:-1] for source in sources if source)


def _java(node: Node) -> Iterator[str]:
    yield ".".join(text_of(part) for part in node.named_children if not part.is_extra)


def _rust(node: Node, prefix: str = "") -> Iterator[str]:
    if node.type == "extern_crate_declaration":
        yield _field(node, "name")
    elif inner := node.child_by_field_name("argument") or node.child_by_field_name("list"):
        yield from _rust(inner, f"{prefix}{path}::" if (path := _field(node, "path")) else prefix)
    elif node.type == "use_list":
        yield from (path for part in node.named_children if not part.is_extra for path in _rust(part, prefix))
    else:
        yield (
            prefix + (_field(node, "path") if node.type == "use_as_clause" else text_of(node))
        ).removesuffix("::self")


def _literal(node: Node | None) -> Iterator[str]:
    while node and node.type in ("parenthesized_expression", "argument_list"):
        node = next(iter(node.named_children), None)
    is_string = node is not None and node.type in ("string", "encapsed_string")
    if (
        node
        and is_string
        and all(part.type in ("string_content", "escape_sequence") for part in node.named_children)
    ):
        yield string_value(node)


def _php(node: Node) -> Iterator[str]:
    if node.type != "namespace_use_declaration":
        yield from _literal(node.named_children[-1])
        return
    prefix = "".join(f"{text_of(part)}\\" for part in node.named_children if part.type == "namespace_name")
    for clause in (node.child_by_field_name("body") or node).named_children:
        if clause.type == "namespace_use_clause":
            yield prefix + text_of(clause.named_children[0])


_PATHS: dict[str, Callable[[Node], Iterator[str]]] = {
    **dict.fromkeys(("Go", "C", "C++"), _in_quotes),
    **dict.fromkeys(("JavaScript", "TypeScript", "TSX"), _javascript),
    "Java": _java,
    "PHP": _php,
    "Python": _python,
    "Ruby": lambda node: _literal(node.child_by_field_name("arguments")),
    "Rust": _rust,
}
