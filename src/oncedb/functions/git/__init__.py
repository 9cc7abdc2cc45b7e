"""gitbase's functions. Declaring them imports no library of the extra `git`; computing them does."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence

from oncedb.datatypes.types import VARCHAR
from oncedb.errors import CatalogError
from oncedb.plan.expressions import Call, Expr, Literal

READING_REPOSITORIES: set[str] = set()  # names, which `history` adds as it declares them


def with_folders(expr: Expr, folders: Callable[[], Sequence[str]], now: Callable[[], int]) -> Expr:
    """What the binder makes of each call. The two are asked only if the call reads a repository.

    The statement's time keeps its results from the next one, by when refs and attributes may have changed.
    """
    if not isinstance(expr, Call) or expr.name not in READING_REPOSITORIES:
        return expr
    if not (attached := list(folders())):
        raise CatalogError(
            f"{expr.name} reads git repositories, and none is attached",
            hint="ATTACH 'folder' AS git (TYPE git)",
        )
    return Call(f"_{expr.name}", (Literal(json.dumps([now(), *attached]), VARCHAR), *expr.args), expr.type)
