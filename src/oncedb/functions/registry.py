"""The table of scalar functions, and the decorators that fill it.

A declaration gives names (the first is the one that plans use), signatures and a description:

    @generated("pow power", "DOUBLE, DOUBLE -> DOUBLE", about="A number raised to a power.")

In a signature a lower-case word is a family, and stands for the same member wherever it appears.
DECIMAL, LIST, ARRAY, MAP and STRUCT are any such type, and ANY any type. `...` repeats the last parameter.
A result of `?` depends on the arguments, and is settled by the declaration's `bind`.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import field
from typing import Any, TypeVar

from oncedb.codegen import Code, SqlValue, all_valid, merge
from oncedb.codegen.sqlvalue import Data
from oncedb.columns.vectors import Flat, Text, Vector
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Kind, SqlType, list_of
from oncedb.functions.traits import NO_TRAITS, OverloadTraits, Traits
from oncedb.plan.expressions import Call, Expr

Emit = Callable[[Code, Call, Sequence[SqlValue]], SqlValue]
Values = Flat | Text
OnBatch = Callable[[Call, Sequence[Values], int], Vector]
# Takes a call whose arguments fit the signature, and gives the expression that stands for it.
Bind = Callable[[Call], Expr]
Body = Callable[..., Data | SqlValue]
F = TypeVar("F", bound=Callable[..., Any])

VARIABLE, VARIABLES = "lambda.variable", 3  # the call that reads one, and how many numbers a lambda takes

_INTEGERS = tuple(kind for kind in Kind if SqlType(kind).is_integer)
FAMILIES = {
    "integer": _INTEGERS,
    "signed": tuple(kind for kind in _INTEGERS if SqlType(kind).bounds[0] < 0),
    "unsigned": tuple(kind for kind in _INTEGERS if SqlType(kind).bounds[0] == 0),
    "float": (Kind.FLOAT, Kind.DOUBLE),
    "timestamp": (Kind.TIMESTAMP, Kind.TIMESTAMPTZ),
    "moment": (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ),
    "string": (Kind.VARCHAR, Kind.BLOB),
    "document": (Kind.JSON, Kind.VARCHAR),
}
_KINDS: dict[str, Kind | None] = {"ANY": None, "?": Kind.NULL, **{kind.name: kind for kind in Kind}}


@dataclass(frozen=True)
class Implementation:
    """One of `emit` and `on_batch`; both deal with NULLs.

    `on_batch` takes the call, its arguments and the number of rows. An argument of one row is a constant.
    """

    emit: Emit | None = None
    on_batch: OnBatch | None = None
    costly: bool = False  # worth computing once per dictionary entry or parent row


@dataclass(frozen=True, eq=False)
class Overload:
    takes: tuple[Kind | None, ...]  # None: any type
    variadic: bool
    returns: SqlType
    traits: OverloadTraits
    implementation: Implementation | None  # None: `bind` rewrites it, or the executor evaluates it
    bind: Bind | None

    def parameters(self, count: int) -> tuple[Kind | None, ...] | None:
        """What it takes if it is given `count` arguments."""
        extra = count - len(self.takes)
        return self.takes + self.takes[-1:] * extra if extra == 0 or (extra > 0 and self.variadic) else None


@dataclass
class Function:
    name: str
    about: str = ""
    module: str = ""  # that says what it is about, which places it in the reference
    traits: Traits = NO_TRAITS
    signatures: list[str] = field(default_factory=list)
    overloads: list[Overload] = field(default_factory=list)


FUNCTIONS: dict[str, Function] = {}  # by every name, as far as they are declared: ask `families`


def declare(
    names: str,
    *signatures: str,
    about: str = "",
    implementation: Implementation | None = None,
    bind: Bind | None = None,
    traits: Traits | None = None,
    **overload_traits: bool,
) -> None:
    """Adds overloads to a function. One of its declarations gives its `about` and its `traits`."""
    name, *aliases = names.split()
    function = FUNCTIONS.setdefault(name, Function(name))
    FUNCTIONS.update(dict.fromkeys(aliases, function))
    if about and not function.about:
        function.about, function.module = about, _declaring_module()
    function.traits = traits or function.traits
    function.signatures += signatures
    shared = OverloadTraits(**overload_traits)
    for signature in signatures:
        for *takes, returns in _expand(signature):
            assert returns is not None
            type = list_of(SqlType(returns)) if signature.endswith("[]") else SqlType(returns)
            overload = Overload(tuple(takes), "..." in signature, type, shared, implementation, bind)
            function.overloads.append(overload)


def _declaring_module() -> str:
    """The module whose top-level code is running."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return str(frame.f_globals["__name__"]).removeprefix("oncedb.functions.") if frame else ""


def _expand(signature: str) -> Iterator[list[Kind | None]]:
    words = re.findall(r"\w+|\?", signature)
    family = next((FAMILIES[word] for word in words if word in FAMILIES), (None,))
    for member in family:
        yield [member if word in FAMILIES else _KINDS[word] for word in words]


def generated(
    names: str, *signatures: str, costly: bool = False, guarded: bool = False, **options: Any
) -> Callable[[F], F]:
    """Declares `body(code, call, *data)`, which need not think of NULL arguments: see `null_in_null_out`."""

    def decorate(body: F) -> F:
        implementation = Implementation(null_in_null_out(body, guarded=guarded), costly=costly or guarded)
        declare(names, *signatures, implementation=implementation, **options)
        return body

    return decorate


def emitted(names: str, *signatures: str, costly: bool = False, **options: Any) -> Callable[[Emit], Emit]:
    """Declares `emit(code, call, values)`, which deals with NULLs itself."""

    def decorate(emit: Emit) -> Emit:
        declare(names, *signatures, implementation=Implementation(emit, costly=costly), **options)
        return emit

    return decorate


def rewritten(names: str, *signatures: str, **options: Any) -> Callable[[Bind], Bind]:
    """Declares a function that has no implementation here, by what it binds to."""

    def decorate(bind: Bind) -> Bind:
        declare(names, *signatures, bind=bind, **options)
        return bind

    return decorate


def null_in_null_out(body: Body, *, guarded: bool = False) -> Emit:
    """The result is NULL if any argument is.

    The body runs on whatever lies under a NULL, without a branch, and its failures are ignored there.
    If `guarded` it is skipped instead: for bodies that loop, read memory or divide by a variable.
    """

    def emit(code: Code, call: Call, args: Sequence[SqlValue]) -> SqlValue:
        def compute() -> SqlValue:
            result = body(code, call, *(arg.data for arg in args))
            return result if isinstance(result, SqlValue) else SqlValue.of(call.type, result)

        valid = all_valid(code, args)
        if valid.constant is False:
            return SqlValue.null(code, call.type)
        if valid.constant or not guarded:
            with code.failing_only_if(valid):
                return compute().only_if(valid)
        done = code.junction()
        with code.when(~valid):
            null = SqlValue.null(code, call.type)
            done.arrive(null.data, null.valid)
        return merge(done, compute())

    return emit


def shown(call: Call, *data: Data) -> list[SqlValue]:
    """A body's leading arguments with their types, for an error message."""
    return [SqlValue.of(arg.type, datum) for arg, datum in zip(call.args, data, strict=False)]


TYPING_BINDS: set[Bind] = set()


def typing_only(bind: Bind) -> Bind:
    """Declares that a `bind` treats a literal as it would a parameter of that type."""
    TYPING_BINDS.add(bind)
    return bind
