"""What a ref's name, or a file's path and content, tell."""

from __future__ import annotations

from dataclasses import replace

from oncedb.datatypes.types import BIGINT, VARCHAR, struct_of
from oncedb.functions import resolution
from oncedb.functions.batches import by_row
from oncedb.functions.git.results import once_each
from oncedb.functions.registry import declare, rewritten
from oncedb.git import text
from oncedb.plan.expressions import Call, Expr, Literal

_LINES = struct_of(
    [("Code", BIGINT), ("Comment", BIGINT), ("Blank", BIGINT), ("Name", VARCHAR), ("Language", VARCHAR)]
)


@rewritten("is_tag", "VARCHAR -> BOOLEAN", about="Whether a ref's name starts with `refs/tags/`.")
def _is_tag(call: Call) -> Expr:
    return resolution.call("starts_with", [call.args[0], Literal("refs/tags/", VARCHAR)])


@rewritten("is_remote", "VARCHAR -> BOOLEAN", about="Whether a ref's name starts with `refs/remotes/`.")
def _is_remote(call: Call) -> Expr:
    return resolution.call("starts_with", [call.args[0], Literal("refs/remotes/", VARCHAR)])


@by_row(
    "is_binary",
    "string -> BOOLEAN",
    strict=False,
    about="Whether there is a zero byte in the first 8,000; false for NULL.",
)
def _is_binary(content: str | bytes | None) -> bool:
    return content is not None and text.is_binary(text.as_bytes(content))


@by_row("is_vendor", "VARCHAR -> BOOLEAN", about="Whether Linguist takes a path for third-party code.")
def _is_vendor(path: str) -> bool:
    from oncedb.git import linguist

    return linguist.is_vendor(path)


@by_row(
    "language",
    "VARCHAR -> VARCHAR",
    "VARCHAR, string -> VARCHAR",
    about="Linguist's name for a file's language, given its path and content; NULL if it is unknown.",
)
def _language(path: str, content: str | bytes | None = None) -> str | None:
    from oncedb.git import linguist

    return linguist.language(path, None if content is None else text.as_bytes(content))


def _loc(path: str, content: str | bytes) -> tuple[int, int, int, str, str] | None:
    from oncedb.git import lines

    if (language := _language(path, content)) is None:
        return None
    kinds = lines.classify(text.as_bytes(content), language)
    return kinds.count(lines.CODE), kinds.count(lines.COMMENT), kinds.count(lines.BLANK), path, language


declare(
    "loc",
    "VARCHAR, string -> ?",
    implementation=once_each(_loc),
    bind=lambda call: replace(call, type=_LINES),
    about="A file's lines of Code, Comment and Blank, with its Name and Language.",
)
