"""The functions and operators that mean something else in MySQL. gitbase's JSON is our lists and structs."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence

from oncedb import functions
from oncedb.errors import BindError, UnsupportedError
from oncedb.functions.git.mysql import as_text, unquoted
from oncedb.plan.expressions import Call, Expr, Literal, Parameter
from oncedb.plan.types import BIGINT, BLOB, DOUBLE, NULL, TIMESTAMP, VARCHAR, Kind
from oncedb.sql.mysql.own_functions import OWN_FUNCTIONS

_STEP = re.compile(r'\.(?P<key>\w+)|\."(?P<quoted>[^"\\]*)"|\[(?P<index>[0-9]{1,18})\]')
_ARITHMETIC = ("+", "-", "*", "/", "//", "%")
_COMPARISONS = ("=", "<>", "<", "<=", ">", ">=", "is_not_distinct", "in")
_NUMERIC_AGGREGATES = ("sum", "avg")


def call(name: str, args: Sequence[Expr]) -> Expr:
    """As `functions.call`. A BLOB passes for text."""
    is_numeric = any(arg.type.is_numeric or (name in _ARITHMETIC and _is_json(arg)) for arg in args)
    if is_numeric and name in _ARITHMETIC + _COMPARISONS:
        args = list(map(_as_number, args))
    elif name in _COMPARISONS and any(arg.type == VARCHAR for arg in args):
        args = [_json_unquote(arg) if _is_json(arg) else as_text(arg) for arg in args]
    if special := _SPECIAL.get((name, len(args))):
        return special(*args)
    if name == "concat" and args:  # NULL if any part is
        texts = [functions.cast(as_text(arg), VARCHAR) for arg in args]
        return functools.reduce(lambda left, right: functions.call("||", [left, right]), texts)
    try:
        return functions.call(name, args)
    except BindError:
        if all(arg.type != BLOB for arg in args):
            raise
    return functions.call(name, list(map(as_text, args)))


def aggregated(name: str, args: Sequence[Expr]) -> Sequence[Expr]:
    """The arguments of an aggregate."""
    return list(map(_as_number, args)) if name in _NUMERIC_AGGREGATES else args


def _is_json(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.name == "json_extract"


def _as_number(expr: Expr) -> Expr:
    """Text, JSON's too, is a number where one is wanted. A constant takes the type of what it meets."""
    if expr.type != VARCHAR or isinstance(expr, Literal | Parameter):
        return expr
    return functions.cast(_json_unquote(expr), DOUBLE)


def _json_extract(value: Expr, path: Expr) -> Expr:
    """Into a list or a struct it keeps the member's type; what is left of the path goes into JSON text."""
    if not value.type.is_nested:
        return functions.call("json_extract", [as_text(value), path])
    if not isinstance(path, Literal) or path.type != VARCHAR or not str(path.value).startswith("$"):
        raise BindError(
            "the path of JSON_EXTRACT into a list or a struct must be a constant such as '$.Code'"
        )
    rest = str(path.value)[1:]
    while rest and value.type.is_nested:
        if not (step := _STEP.match(rest)):
            raise UnsupportedError(f'"{rest}" is not supported in a path into a list or a struct')
        if (value.type.kind is Kind.LIST) != bool(step["index"]):
            raise BindError(f'"{step[0]}" is not a member of {value.type}')
        if step["index"]:
            value = functions.call("list_extract", [value, Literal(int(step["index"]) + 1, BIGINT)])
        else:
            value = functions.struct_field(value, step["key"] or step["quoted"])
        rest = rest[step.end() :]
    if rest and value.type != VARCHAR:
        return Literal(None, NULL)
    return _json_extract(value, Literal(f"${rest}", VARCHAR)) if rest else value


def _json_unquote(value: Expr) -> Expr:
    """A member of a list or a struct was never in quotes, so any that it has are its own."""
    if isinstance(value, Call) and value.name in ("struct_extract_at", "list_extract"):
        return functions.cast(value, VARCHAR)
    return unquoted(functions.cast(as_text(value), VARCHAR))


def _like(text: Expr, pattern: Expr) -> Expr:
    """A backslash escapes."""
    is_plain = isinstance(pattern, Literal) and "\\" not in str(pattern.value)
    return functions.call(
        "like", [as_text(text), as_text(pattern), *[Literal("\\", VARCHAR)] * (not is_plain)]
    )


def _length(value: Expr) -> Expr:
    """In bytes."""
    name = "length" if value.type.is_nested else "octet_length" if value.type == BLOB else "strlen"
    return functions.call(name, [value])


def _from_unixtime(seconds: Expr) -> Expr:
    return functions.cast(functions.call("to_timestamp", [functions.cast(seconds, DOUBLE)]), TIMESTAMP)


def _unix_timestamp(moment: Expr) -> Expr:
    """In whole seconds."""
    seconds = functions.call("epoch", [functions.cast(moment, TIMESTAMP)])
    return functions.cast(functions.call("floor", [seconds]), BIGINT)


_SPECIAL: dict[tuple[str, int], Callable[..., Expr]] = {
    **OWN_FUNCTIONS,
    ("from_unixtime", 1): _from_unixtime,
    ("unix_timestamp", 1): _unix_timestamp,
    ("json_extract", 2): _json_extract,
    ("json_extract_string", 2): lambda value, path: _json_unquote(_json_extract(value, path)),
    ("json_unquote", 1): _json_unquote,
    ("length", 1): _length,
    ("like", 2): _like,
    ("split", 2): lambda text, pattern: functions.call("string_split_regex", [as_text(text), pattern]),
}
