"""What the MySQL dialect's calls bind to, where DuckDB has nothing like it."""

from __future__ import annotations

import json
from contextlib import suppress

from oncedb.functions.batches import by_row
from oncedb.functions.git.results import refuse
from oncedb.plan.expressions import Call, Expr
from oncedb.plan.types import BLOB, VARCHAR


def as_text(expr: Expr) -> Expr:
    """A BLOB is read as UTF-8, with U+FFFD for what is not. Anything else stays as it is."""
    return Call("_as_text", (expr,), VARCHAR) if expr.type == BLOB else expr


def unquoted(text: Expr) -> Expr:
    """A JSON string's value. Other text stays as it is."""
    return Call("_unquoted", (text,), VARCHAR)


@by_row("_as_text", "BLOB -> VARCHAR", bind=refuse)
def _as_text(content: bytes) -> str:
    return content.decode(errors="replace")


@by_row("_unquoted", "VARCHAR -> VARCHAR", bind=refuse)
def _unquoted(text: str) -> str:
    if text.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(text)).encode(errors="replace").decode()
    return text
