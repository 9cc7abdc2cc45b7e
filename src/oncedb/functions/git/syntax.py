"""The `uast` functions. Nodes pass between them as a BLOB, which whoever takes it has to parse again.

So a function that is applied straight to `uast(...)` is fused with it, and the file is parsed once.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from types import ModuleType
from typing import Any

from oncedb.datatypes.types import VARCHAR, SqlType, list_of
from oncedb.errors import BindError, InvalidInputError, UnsupportedError
from oncedb.functions.git.results import Row, declare_kept, each_file, one_by_one, refuse
from oncedb.functions.registry import Implementation, declare
from oncedb.git.extra import require
from oncedb.plan.expressions import Call, Expr, Literal, Parameter

_NOTHING = Literal("", VARCHAR)
_PARSED = "string, VARCHAR, VARCHAR"
_WORTH_A_WORKER = 200_000  # bytes of source in a batch: about as long to parse as a process takes to start


@cache
def _calls() -> ModuleType:
    return require("oncedb.git.syntax.calls")


def _parsing(entry: str, name: str) -> Implementation:
    """tree-sitter holds the GIL, so a large batch is parsed in another process."""

    def compute(rows: Sequence[Row]) -> list[Any]:
        from oncedb.git.workers import in_worker

        is_large = sum(len(row[0]) for row in rows) >= _WORTH_A_WORKER
        function = partial(in_worker, getattr(_calls(), entry)) if is_large else getattr(_calls(), entry)
        results: list[Any] = function(name, rows)
        return results

    return each_file("uast", compute, 0, _warn_of_languages if entry == "on_files" else None)


def _warn_of_languages(rows: Sequence[Row]) -> None:
    """Each row starts with content and a language. A query of all files is bound to meet some others."""
    for language in sorted({_calls().lacking_grammar(*row[:2]) for row in rows} - {None}):
        warnings.warn(f'uast has no grammar for "{language:.40}", and gives NULL for it', stacklevel=1)


def _check_language(language: Expr) -> None:
    if isinstance(language, Parameter):
        raise BindError("the language must be known")  # the binder then gives its value
    if isinstance(language, Literal) and language.value and _calls().lacking_grammar("", language.value):
        raise UnsupportedError(
            f'uast has no grammar for "{language.value!s:.40}"', hint=f"It has {_calls().LANGUAGES}."
        )


def _bind_uast(call: Call) -> Expr:
    call = replace(call, args=(*call.args, _NOTHING, _NOTHING)[:3])
    _check_language(call.args[1])
    return call


def _uast_mode(mode: str, content: bytes, language: str) -> Any:
    _check_mode(mode)
    return _calls().root(content, language, mode.lower() == "semantic")


def _check_mode(mode: str) -> None:
    hint = "The modes are semantic and native."
    if mode.lower() == "annotated":
        raise UnsupportedError("the mode annotated of uast_mode is not supported", hint=hint)
    if mode.lower() not in ("semantic", "native"):
        raise InvalidInputError(f'"{mode:.40}" is not a mode of uast_mode', hint=hint)


def _bind_mode(call: Call) -> Expr:
    if isinstance(mode := call.args[0], Literal) and isinstance(mode.value, str):
        _check_mode(mode.value)
    _check_language(call.args[2])
    return call


declare_kept(
    "uast",
    "string -> BLOB",
    "string, VARCHAR -> BLOB",
    f"{_PARSED} -> BLOB",
    implementation=_parsing("on_files", "uast"),
    bind=_bind_uast,
    can_raise=True,
    about="The root of a file's syntax tree, or the nodes that an XPath selects: (content, language, xpath).",
)
declare_kept(
    "uast_mode",
    "VARCHAR, string, VARCHAR -> BLOB",
    implementation=each_file(
        "uast", one_by_one(_uast_mode), 1, lambda rows: _warn_of_languages([row[1:] for row in rows])
    ),
    bind=_bind_mode,
    can_raise=True,
    about="The root, with `semantic` or `native` node types: (mode, content, language).",
)


def _on_nodes(name: str, rest: str, about: str, type: SqlType | None = None) -> None:
    """Declares a function of some nodes, and its fusion with `uast`. `rest` ends the signature."""

    def bind(call: Call) -> Expr:
        nodes, *others = call.args
        if isinstance(nodes, Call) and nodes.name == "_uast":
            return Call(f"_{name}_of_file", (*nodes.args, *others), type or call.type)
        return replace(call, type=type or call.type)

    alone, fused = _parsing("on_nodes", name), _parsing("on_files", name)
    declare_kept(name, f"BLOB{rest}", implementation=alone, bind=bind, can_raise=True, about=about)
    declare(f"_{name}_of_file", f"BIGINT, {_PARSED}{rest}", implementation=fused, bind=refuse, can_raise=True)


_on_nodes(
    "uast_xpath",
    ", VARCHAR -> BLOB",
    "The nodes that an XPath selects in each of some nodes.",
)
_on_nodes("uast_children", " -> BLOB", "The children of some nodes.")
_on_nodes(
    "uast_extract",
    ", VARCHAR -> VARCHAR[]",
    "A property of each node that has it: `@type`, `@token`, `@pos`, `Name` or `Value`.",
)
_on_nodes(
    "uast_imports",
    " -> ?",
    "For each node, a list of the paths that are imported in it.",
    type=list_of(list_of(VARCHAR)),
)
