"""The settings that change what SQL means. They hold while a statement is bound."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from oncedb.functions.text.collations import collating

# Whether NULLs come first in an ascending key, and in a descending one.
NULL_ORDERS = {
    "NULLS_LAST": (False, False),
    "NULLS_FIRST": (True, True),
    "NULLS_FIRST_ON_ASC_LAST_ON_DESC": (True, False),
    "NULLS_LAST_ON_ASC_FIRST_ON_DESC": (False, True),
}
_AS_IN = {"SQLITE": (True, False), "MYSQL": (True, False), "POSTGRES": (False, True)}


class Conventions(NamedTuple):
    descending: bool = False  # the direction of a key that has none
    nulls_first: tuple[bool, bool] = NULL_ORDERS["NULLS_LAST"]
    integer_division: bool = False  # `/` is `//`
    collation: str = ""
    any_subquery_row: bool = False  # a scalar subquery of several rows gives one of them


CONVENTIONS = ContextVar("conventions", default=Conventions())  # noqa: B039


def direction_named(value: object) -> str:
    if (word := str(value).upper()) not in ("ASC", "ASCENDING", "DESC", "DESCENDING"):
        raise ValueError("'ASC' or 'DESC'")
    return "DESC" if word.startswith("DESC") else "ASCENDING"


def null_order_named(value: object) -> str:
    word = str(value).upper().replace(" ", "_")
    for name, places in NULL_ORDERS.items():
        if (
            word in (name, name.removeprefix("NULLS_"), name.replace("NULLS", "NULL"))
            or _AS_IN.get(word) == places
        ):
            return name
    raise ValueError("'NULLS_FIRST', 'NULLS_LAST', 'SQLite', 'MySQL' or 'Postgres'")


@contextmanager
def binding_by(conventions: Conventions) -> Iterator[None]:
    token = CONVENTIONS.set(conventions)
    try:
        with collating(conventions.collation):
            yield
    finally:
        CONVENTIONS.reset(token)
