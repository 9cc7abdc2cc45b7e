"""The `uast` functions. Nodes pass between them as a BLOB, which whoever takes it has to parse again.

So a function that is applied straight to `uast(...)` is fused with it, and the file is parsed once.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

from oncedb.errors import InvalidInputError, UnsupportedError
from oncedb.functions.git.results import as_bytes, once_each, refuse
from oncedb.functions.registry import declare
from oncedb.git.extra import require
from oncedb.plan.expressions import Call, Expr, Literal
from oncedb.plan.types import VARCHAR, SqlType, list_of

if TYPE_CHECKING:
    from oncedb.git.syntax.nodes import Nodes

_NOTHING = Literal("", VARCHAR)
_PARSED = "string, VARCHAR, VARCHAR"


@cache
def _module(name: str) -> ModuleType:
    return require(f"oncedb.git.syntax.{name}")


def _parse(content: str | bytes, language: str, xpath: str) -> Nodes | None:
    root = _module("nodes").parse(as_bytes(content), language)
    return root and _select(root, xpath)


def _select(nodes: Nodes, xpath: str) -> Nodes | None:
    found: Nodes | None = _module("xpath").select(nodes, xpath)
    return found


def _packed(nodes: Nodes | None) -> bytes | None:
    return nodes.to_bytes() if nodes else None


def _uast_mode(mode: str, content: str | bytes, language: str) -> bytes | None:
    _check_mode(mode)
    return _packed(_module("nodes").parse(as_bytes(content), language, semantic=mode.lower() == "semantic"))


def _check_mode(mode: str) -> None:
    hint = "The modes are semantic and native."
    if mode.lower() == "annotated":
        raise UnsupportedError("the mode annotated of uast_mode is not supported", hint=hint)
    if mode.lower() not in ("semantic", "native"):
        raise InvalidInputError(f'"{mode:.40}" is not a mode of uast_mode', hint=hint)


def _bind_mode(call: Call) -> Expr:
    if isinstance(mode := call.args[0], Literal) and isinstance(mode.value, str):
        _check_mode(mode.value)
    return call


declare(
    "uast",
    "string -> BLOB",
    "string, VARCHAR -> BLOB",
    f"{_PARSED} -> BLOB",
    implementation=once_each(lambda *arguments: _packed(_parse(*arguments))),
    bind=lambda call: replace(call, args=(*call.args, _NOTHING, _NOTHING)[:3]),
    can_raise=True,
    about="The root of a file's syntax tree, or the nodes that an XPath selects: (content, language, xpath).",
)
declare(
    "uast_mode",
    "VARCHAR, string, VARCHAR -> BLOB",
    implementation=once_each(_uast_mode),
    bind=_bind_mode,
    can_raise=True,
    about="The root, with `semantic` or `native` node types: (mode, content, language).",
)


def _on_nodes(
    name: str, rest: str, function: Callable[..., Any], about: str, type: SqlType | None = None
) -> None:
    """Declares `function(nodes, *datums)`, and its fusion with `uast`. `rest` ends the signature."""

    def bind(call: Call) -> Expr:
        nodes, *others = call.args
        if isinstance(nodes, Call) and nodes.name == "uast":
            return Call(f"_{name}", (*nodes.args, *others), type or call.type)
        return replace(call, type=type or call.type)

    def alone(packed: bytes, *others: str) -> Any:
        return function(_module("nodes").Nodes.from_bytes(packed), *others)

    def fused(content: str | bytes, language: str, xpath: str, *others: str) -> Any:
        nodes = _parse(content, language, xpath)
        return nodes and function(nodes, *others)

    declare(name, f"BLOB{rest}", implementation=once_each(alone), bind=bind, can_raise=True, about=about)
    declare(f"_{name}", f"{_PARSED}{rest}", implementation=once_each(fused), bind=refuse, can_raise=True)


_on_nodes(
    "uast_xpath",
    ", VARCHAR -> BLOB",
    lambda nodes, xpath: _packed(_select(nodes, xpath)),
    "The nodes that an XPath selects in each of some nodes.",
)
_on_nodes("uast_children", " -> BLOB", lambda nodes: _packed(nodes.children()), "The children of some nodes.")
_on_nodes(
    "uast_extract",
    ", VARCHAR -> VARCHAR[]",
    lambda nodes, key: _module("properties").extract(nodes, key),
    "A property of each node that has it: `@type`, `@token`, `@pos`, `Name` or `Value`.",
)
_on_nodes(
    "uast_imports",
    " -> ?",
    lambda nodes: _module("imports").imports(nodes),
    "For each node, a list of the paths that are imported in it.",
    type=list_of(list_of(VARCHAR)),
)
