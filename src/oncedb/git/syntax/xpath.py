"""XPath over syntax trees. Each node is an element named by its type, with its properties as attributes."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from tree_sitter import Node

from oncedb.errors import InvalidInputError, UnsupportedError
from oncedb.git.extra import require
from oncedb.git.syntax.grammars import TYPES
from oncedb.git.syntax.nodes import Nodes
from oncedb.git.syntax.properties import PROPERTIES

if TYPE_CHECKING:
    from lxml.etree import _Element

_ATTRIBUTES = {key.lstrip("@"): read for key, read in PROPERTIES.items()}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_OF_TYPE = {f"//uast:{type}": type for type in TYPES}


def select(nodes: Nodes, xpath: str) -> Nodes | None:
    """The matches in each node, which counts as the root of a document."""
    if not (xpath := xpath.strip()):
        return nodes
    if nodes.semantic and (type := _OF_TYPE.get(xpath)):
        return nodes.having([found for root in nodes.items for found in nodes.grammar.find(root, type)])
    return nodes.having([found for root in nodes.items for found in _evaluate(nodes, root, xpath)])


@lru_cache(maxsize=64)
def _attributes_in(xpath: str) -> list[str]:
    """Those that it reads. What no node could ever match is an error, and not an empty answer."""
    bare = re.sub(r"""'[^']*'|"[^"]*\"""", "", xpath)
    for type in re.findall(r"uast:(\w+)", bare):
        if type not in TYPES:
            raise UnsupportedError(
                f"the node type uast:{type} is not supported", hint=f"There are {', '.join(TYPES)}."
            )
    names = set(re.findall(r"(?:@|attribute::)\s*([\w*-]+)", bare))
    if unknown := names - {"*", *_ATTRIBUTES}:
        raise UnsupportedError(
            f"the node attribute @{min(unknown)} is not supported",
            hint=f"There are {', '.join(_ATTRIBUTES)}.",
        )
    return list(_ATTRIBUTES if "*" in names else names)


def _evaluate(nodes: Nodes, root: Node, xpath: str) -> list[Node]:
    etree = require("lxml.etree")
    elements = _elements(etree, nodes, root, _attributes_in(xpath))
    try:
        found = next(iter(elements)).getroottree().xpath(xpath, namespaces={"uast": "uast"})
    except (etree.XPathError, ValueError) as error:
        raise InvalidInputError(f'"{xpath:.200}" is not valid XPath: {error}') from None
    if not isinstance(found, list) or not all(map(etree.iselement, found)):
        raise InvalidInputError(
            f'the XPath "{xpath:.200}" must select nodes', hint="uast_extract reads properties."
        )
    by_element: dict[Any, Node] = elements
    return [by_element[element] for element in found]


def _elements(etree: Any, nodes: Nodes, root: Node, attributes: list[str]) -> dict[_Element, Node]:
    """The root's comes first."""
    elements = {}
    pending: list[tuple[Node, _Element | None]] = [(root, None)]
    while pending:
        node, parent = pending.pop()
        tag = nodes.type_of(node).replace("uast:", "{uast}")
        element = (
            etree.Element(tag, nsmap={"uast": "uast"}) if parent is None else etree.SubElement(parent, tag)
        )
        for name in attributes:
            if (value := _ATTRIBUTES[name](nodes, node)) is not None:
                element.set(name, _NOT_XML.sub("\ufffd", value))
        elements[element] = node
        pending += [(child, element) for child in reversed(node.named_children)]
    return elements
