"""Matches the values that a caller gives to a statement's placeholders."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal

from oncedb.deep_stack import on_deep_stack
from oncedb.errors import InvalidInputError
from oncedb.plan.expressions import Literal
from oncedb.plan.literals import literal

Parameters = Sequence[object] | Mapping[str, object] | None

_FLAT = frozenset({type(None), bool, int, float, Decimal, str, bytes, date, datetime})


def parameter_literals(placeholders: Sequence[int | str], given: Parameters) -> list[Literal]:
    values = parameter_values(placeholders, given)
    return [literal(value) if type(value) in _FLAT else on_deep_stack(literal, value) for value in values]


def parameter_values(placeholders: Sequence[int | str], given: Parameters) -> list[object]:
    """A value for each placeholder, which is a position or a name. A value left over is an error too."""
    if given is None:
        given = ()
    if not isinstance(given, list | tuple):
        if isinstance(given, Mapping):
            return _by_name(placeholders, given)
        if isinstance(given, str | bytes) or not isinstance(given, Sequence):
            raise InvalidInputError(f"parameters must be a list, tuple or dict, not {type(given).__name__}")
    wanted = 0
    for placeholder in placeholders:
        if isinstance(placeholder, str):
            raise InvalidInputError(f"the parameter ${placeholder} needs a value, given by name in a dict")
        wanted = max(wanted, placeholder + 1)
    if len(given) != wanted:
        raise InvalidInputError(
            f"the statement takes {wanted} parameter{'s' * (wanted != 1)}, not {len(given)}"
        )
    return [given[int(position)] for position in placeholders]


def _by_name(placeholders: Sequence[int | str], given: Mapping[str, object]) -> list[object]:
    names = [p.lower() if isinstance(p, str) else str(p + 1) for p in placeholders]
    values = {str(name).lower(): value for name, value in given.items()}
    if missing := [name for name in names if name not in values]:
        raise InvalidInputError(f"no value was given for the parameter ${missing[0]}")
    if extra := [name for name in values if name not in names]:
        raise InvalidInputError(f"the statement has no parameter ${extra[0]}")
    return [values[name] for name in names]
