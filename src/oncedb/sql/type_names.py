"""A type by itself, outside any statement."""

from __future__ import annotations

from sqlglot import exp

from oncedb.errors import ParseError
from oncedb.plan.types import SqlType
from oncedb.sql.literals import data_type
from oncedb.sql.parsing import parse


def parse_type(text: str) -> SqlType:
    first, *rest = parse(f"SELECT CAST(NULL AS {text})")
    match first.tree.expressions:
        case [exp.Cast() as cast] if not rest:
            return data_type(cast.to)
    raise ParseError(f'"{text}" is not a type')
