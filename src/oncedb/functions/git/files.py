"""What a ref's name, or a file's path and content, tell."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from oncedb.columns.vectors import Vector
from oncedb.datatypes.types import BIGINT, VARCHAR, struct_of
from oncedb.functions import resolution
from oncedb.functions.batches import by_batch, by_row
from oncedb.functions.git.results import declare_kept, each_file, each_row, one_by_one
from oncedb.functions.registry import Values, rewritten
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


def _language(path: str, content: bytes | None = None) -> str | None:
    from oncedb.git import linguist

    return linguist.language(path, content)


@by_batch("language", "VARCHAR -> VARCHAR")
def _language_of_path(call: Call, args: Sequence[Values], rows: int) -> Vector:
    return each_row(one_by_one(_language), call, args, rows)


declare_kept(
    "language",
    "VARCHAR, string -> VARCHAR",
    implementation=each_file("language", one_by_one(_language), content=1),
    about="Linguist's name for a file's language, given its path and content; NULL if it is unknown.",
)


def _loc(path: str, content: bytes) -> tuple[int | str, ...] | None:
    from oncedb.git.lines import Source

    if (language := _language(path, content)) is None:
        return None
    return *Source(content, language).count()[:3], path, language


declare_kept(
    "loc",
    "VARCHAR, string -> ?",
    implementation=each_file("loc", one_by_one(_loc), content=1),
    bind=lambda call: replace(call, type=_LINES),
    about="A file's lines of Code, Comment and Blank, with its Name and Language.",
)
