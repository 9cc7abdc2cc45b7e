"""The table of MySQL's functions and operators. A signature names each argument's kind of `Conversions`.

A kind in brackets may be left out, and `...` repeats the last. `bytes` is a string, but where any such
argument is a BLOB the function works on the bytes of them all, and what would be text is a BLOB.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BLOB, VARCHAR
from oncedb.errors import BindError, UnsupportedError
from oncedb.plan.expressions import Expr, Literal
from oncedb.sql.mysql.conversions import Conversions, ours

Build = Callable[..., Expr]
B = TypeVar("B", bound=Build)
Meaning = Callable[[Conversions, str, Sequence[Expr]], Expr]  # given the name and the arguments as they are

MEANINGS: dict[str, Meaning] = {}


@dataclass(frozen=True)
class _Declared:
    signature: str
    build: Build

    def __call__(self, convert: Conversions, name: str, args: Sequence[Expr]) -> Expr:
        kinds = re.findall(r"\w+", self.signature)
        kinds += kinds[-1:] * (len(args) - len(kinds)) * self.signature.endswith("...")
        if not len(kinds) - self.signature.count("[") <= len(args) <= len(kinds):
            raise UnsupportedError(f"in the MySQL dialect {name.upper()} takes ({self.signature})")
        pairs = list(zip(kinds, args, strict=False))
        on_bytes = any(kind == "bytes" and arg.type == BLOB for kind, arg in pairs)

        def converted(kind: str, arg: Expr) -> Expr:
            if kind == "bytes":
                return ours("mysql.bytes_as_characters", convert.blob(arg)) if on_bytes else convert.text(arg)
            method: Build = getattr(convert, kind)
            return method(arg)

        result = self.build(*(converted(kind, arg) for kind, arg in pairs))
        return ours("mysql.characters_as_bytes", result) if on_bytes and result.type == VARCHAR else result


def means(names: str, signature: str) -> Callable[[B], B]:
    """Declares `build(*converted arguments)`."""

    def decorate(build: B) -> B:
        MEANINGS.update(dict.fromkeys(names.split(), _Declared(signature, build)))
        return build

    return decorate


def as_ours(names: str, signature: str, prefix: str = "") -> None:
    """Declares those that are our functions of the same names, once the arguments are converted."""
    for name in names.split():
        means(name, signature)(partial(ours, prefix + name))


def by_types(names: str) -> Callable[[Meaning], Meaning]:
    """Declares one whose conversions depend on the types of all its arguments."""

    def decorate(meaning: Meaning) -> Meaning:
        MEANINGS.update(dict.fromkeys(names.split(), meaning))
        return meaning

    return decorate


def constant(value: Expr, what: str) -> Literal:
    """The binder then tries again with the values of parameters."""
    if not isinstance(value, Literal):
        raise BindError(f"{what} must be a constant")
    return value
