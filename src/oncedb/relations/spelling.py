"""Python's names and values as SQL, in which they stay names and values."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from oncedb.columns.datum import show
from oncedb.errors import InvalidInputError
from oncedb.plan.literals import literal
from oncedb.session.catalog.external import check_name

_PART = r'"(?:[^"]|"")+"|[^."]+'
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|--.*|/\*(?s:.*?)\*/|[][(){},]""")


def name_of(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def name_parts(name: str) -> list[str]:
    """Of `t`, `s.t` or `"a.b"`."""
    check_name(name)
    if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*", name):
        return [name]
    return [it[1:-1].replace('""', '"') if it[0] == '"' else it for it in re.findall(_PART, name)]


def qualified(name: str) -> str:
    return ".".join(map(name_of, name_parts(name)))


def option_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise InvalidInputError(f"{name!r} is not the name of an option")
    return name


def fragment(sql: object) -> str:
    """SQL that the user wrote. A comment at its end must not take in what follows."""
    if not isinstance(sql, str) or not sql.strip():
        raise InvalidInputError(f"expected an expression of SQL, as a str, not {sql!r:.40}")
    return f"{sql}\n" if "--" in sql else sql


def items(sql: str) -> list[str]:
    """Cut at the commas that are outside of brackets, quotes and comments."""
    found, start, depth = [], 0, 0
    for token in _TOKEN.finditer(fragment(sql)):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if token[0] == "," and not depth:
            found.append(sql[start : token.start()].strip())
            start = token.end()
    return [*found, sql[start:].strip()]


def value_of(value: object) -> str:
    """It has the type that it would have as a parameter."""
    if value is None or isinstance(value, bool):
        return "NULL" if value is None else str(value).upper()
    if isinstance(value, str | os.PathLike):
        return "'" + os.fsdecode(value).replace("'", "''") + "'"
    if type(value) is int:
        return str(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(value_of, value))}]"
    if isinstance(value, Mapping) and value and all(isinstance(key, str) for key in value):
        return "{" + ", ".join(f"{value_of(key)}: {value_of(item)}" for key, item in value.items()) + "}"
    typed = literal(value)
    return (
        "NULL" if typed.value is None else f"CAST({value_of(show(typed.value, typed.type))} AS {typed.type})"
    )


def row_of(values: object) -> str:
    if not isinstance(values, list | tuple) or not values:
        raise InvalidInputError(f"a row must be a list or a tuple of values, not {values!r:.40}")
    return f"({', '.join(map(value_of, values))})"
