"""gitbase's functions. Declaring them imports no library of the extra `git`; computing them does."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence

from oncedb.datatypes.types import BIGINT, TIMESTAMP, VARCHAR, SqlType
from oncedb.errors import CatalogError
from oncedb.plan.expressions import Call, Expr, Literal

# Each is added as it is declared.
KEEPING: set[tuple[str, int]] = set()  # the name, and the number of arguments
READING_REPOSITORIES: set[str] = set()


def with_session(
    expr: Expr,
    budget: Callable[[], int],
    folders: Callable[[], Sequence[str]],
    now: Callable[[SqlType], Literal],
) -> Expr:
    """What the binder makes of each call. The session is asked only for what the call needs.

    One whose results are kept gets an underscore before its name, and the budget as its first argument. One
    that reads a repository gets the folders next, and then the statement's time. That tells its rows from
    those of the next one, by when refs and attributes may have changed.
    """
    if not isinstance(expr, Call) or (expr.name, len(expr.args)) not in KEEPING:
        return expr
    first = [Literal(budget(), BIGINT)]
    if expr.name in READING_REPOSITORIES:
        if not (attached := list(folders())):
            raise CatalogError(
                f"{expr.name} reads git repositories, and none is attached",
                hint="ATTACH 'folder' AS git (TYPE git)",
            )
        first += Literal(json.dumps(attached), VARCHAR), now(TIMESTAMP)
    return Call(f"_{expr.name}", (*first, *expr.args), expr.type)
