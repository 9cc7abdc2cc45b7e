"""From a name and arguments to what they mean in MySQL. A name that MySQL lacks keeps our meaning."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oncedb import functions
from oncedb.datatypes.types import BLOB, BOOLEAN, TIMESTAMPTZ, UBIGINT, Form
from oncedb.errors import BindError
from oncedb.plan.expressions import Expr, Literal

# Importing these modules declares their meanings.
from oncedb.sql.mysql import (  # noqa: F401
    date_functions,
    json_functions,
    number_functions,
    operators,
    text_functions,
)
from oncedb.sql.mysql.conversions import Conversions, as_text, ours, unrefined
from oncedb.sql.mysql.meanings import MEANINGS

AGGREGATE_NAMES = {"std": "stddev_pop", "stddev": "stddev_pop", "variance": "var_pop"}

_OF_NUMBERS = "sum", "avg", "stddev_pop", "stddev_samp", "var_pop", "var_samp"
_OF_NO_BITS = {"bit_and": 2**64 - 1, "bit_or": 0, "bit_xor": 0}


def call(convert: Conversions, name: str, args: Sequence[Expr]) -> Expr:
    """As `functions.call`. A BLOB passes for text."""
    if meaning := MEANINGS.get(name):
        alike = len({arg.type for arg in args}) == 1 < len(args)  # as two values of one ENUM are
        return meaning(convert, name, [arg if alike and arg.type.labels else unrefined(arg) for arg in args])
    try:
        return functions.call(name, args)
    except BindError:
        if all(arg.type != BLOB for arg in args):
            raise
    return functions.call(name, list(map(as_text, args)))


def aggregate(
    convert: Conversions, name: str, args: Sequence[Expr], build: Callable[[Sequence[Expr]], Expr]
) -> Expr:
    """`build` makes our aggregate, or window function, of that name."""
    if name in _OF_NO_BITS:
        return ours("coalesce", build(list(map(convert.bits, args))), Literal(_OF_NO_BITS[name], UBIGINT))
    if name == "group_concat" and args and _is_spelled_otherwise(args[0]):
        return build([convert.text(args[0]), *args[1:]])
    if name in ("lag", "lead") and len(args) == 3:
        value, default = operators.alike(convert, args[::2])
        return build([value, args[1], default])
    return build([convert.number(unrefined(arg)) for arg in args] if name in _OF_NUMBERS else args)


def _is_spelled_otherwise(value: Expr) -> bool:
    """Others are left alone, so that an ORDER BY can name the argument of a DISTINCT."""
    return value.type in (BLOB, BOOLEAN, TIMESTAMPTZ) or value.type.form is Form.FLOAT
