"""A user's Python function, as a SQL function of the connection that holds it."""

from __future__ import annotations

import datetime as dt
import inspect
import itertools
import typing
import weakref
from collections.abc import Callable, Sequence
from types import UnionType
from typing import Any

import numpy as np

from oncedb.columns.arrow import concat, from_arrow, sql_type, take, to_arrow
from oncedb.columns.datum import from_datums, to_datums, to_python
from oncedb.columns.vectors import Vector
from oncedb.datatypes import types
from oncedb.datatypes.types import Datum, SqlType
from oncedb.errors import BindError, InvalidInputError
from oncedb.functions.batches import plain, present, spread
from oncedb.functions.casts import cast_vector, coerce
from oncedb.functions.coercion import implicit_cost, operand
from oncedb.functions.registry import Implementation, Overload, Values
from oncedb.functions.traits import OverloadTraits
from oncedb.loading import pa
from oncedb.plan.expressions import Call, Expr
from oncedb.plan.literals import literal

# Plans name their functions. Each of these has a name of its own, which no SQL text can call.
PYTHON_FUNCTIONS: weakref.WeakValueDictionary[str, PythonFunction] = weakref.WeakValueDictionary()
_serials = itertools.count(1)
_ANNOTATIONS: dict[object, SqlType] = {
    bool: types.BOOLEAN,
    int: types.BIGINT,
    float: types.DOUBLE,
    str: types.VARCHAR,
    bytes: types.BLOB,
    bytearray: types.BLOB,
    dt.date: types.DATE,
    dt.time: types.TIME,
    dt.datetime: types.TIMESTAMP,
    dt.timedelta: types.INTERVAL,
}


class PythonFunction:
    """Calls to it can run for as long as this object lives.

    Types that are not given come from the annotations; a parameter without one takes anything. With `arrow`
    the function takes and gives Arrow arrays. Unless it `takes_nulls`, it never sees a row that has a NULL.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        parameters: Sequence[SqlType] | None = None,
        returns: SqlType | None = None,
        *,
        arrow: bool = False,
        takes_nulls: bool = False,
        errors_are_null: bool = False,
        volatile: bool = False,
    ) -> None:
        if not callable(function):
            raise InvalidInputError(f'the function "{name}" must be callable')
        self.name, self._function = name, function
        self._arrow, self._takes_nulls, self._errors_are_null = arrow, takes_nulls, errors_are_null
        annotated, variadic, result = _annotations(function)
        self._parameters: Sequence[SqlType | None] = annotated if parameters is None else parameters
        self._variadic = variadic and parameters is None
        if (returns := returns or result) is None:
            raise InvalidInputError(
                f'the return type of the function "{name}" is not known', hint="Give one, or annotate it."
            )
        traits = OverloadTraits(strict=not takes_nulls, can_raise=True, volatile=volatile)
        implementation = Implementation(on_batch=_compute, costly=True)
        self.overload = Overload((None,), True, returns, traits, implementation, None)
        self._name_in_plans = f"{name}#{next(_serials)}"
        PYTHON_FUNCTIONS[self._name_in_plans] = self

    def call(self, args: Sequence[Expr]) -> Expr:
        """The expression for this function applied to `args`, with the casts that it needs."""
        wanted = list(self._parameters)
        if self._variadic:
            wanted = wanted[:-1] + wanted[-1:] * (len(args) - len(wanted) + 1)
        pairs = list(zip(args, wanted, strict=False))
        if len(args) != len(wanted) or not all(type is None or _passes_as(arg, type) for arg, type in pairs):
            given = ", ".join(str(arg.type) for arg in args)
            takes = ", ".join(str(type or "ANY") for type in self._parameters) + "..." * self._variadic
            raise BindError(
                f"no function matches {self.name}({given})", hint=f"{self.name} takes: ({takes})."
            )
        cast = tuple(coerce(arg, type or arg.type) for arg, type in pairs)
        return Call(self._name_in_plans, cast, self.overload.returns)

    def compute(self, args: Sequence[Values], rows: int) -> Vector:
        vectors = [spread(arg, rows) for arg in args]
        apply = self._on_arrays if self._arrow else self._on_rows
        if self._takes_nulls or not vectors or (wanted := present(*vectors)).all():
            return apply(vectors, rows)
        kept = np.flatnonzero(wanted)
        results = [apply([take(vector, kept) for vector in vectors], len(kept))] if len(kept) else []
        return take(concat([self._nulls(1), *results]), wanted.cumsum() * wanted)

    def _nulls(self, rows: int) -> Values:
        return spread(from_datums([None], self.overload.returns), rows)

    def _run(self, arguments: Sequence[object], otherwise: object = None) -> object:
        try:
            return self._function(*arguments)
        except Exception as error:
            if self._errors_are_null:
                return otherwise
            message = f'the Python function "{self.name}" raised {type(error).__name__}: {error}'
            raise InvalidInputError(message) from error

    def _on_rows(self, vectors: Sequence[Vector], rows: int) -> Vector:
        columns = [[to_python(datum, vector.type) for datum in to_datums(vector)] for vector in vectors]
        by_type: dict[SqlType, tuple[list[int], list[Datum]]] = {}
        for row in range(rows):
            result = literal(self._run([column[row] for column in columns]))
            positions, datums = by_type.setdefault(result.type, ([], []))
            positions.append(row)
            datums.append(result.value)
        parts = [self._returned(from_datums(datums, type)) for type, (_, datums) in by_type.items()]
        return take(concat(parts), np.concatenate([positions for positions, _ in by_type.values()]).argsort())

    def _on_arrays(self, vectors: Sequence[Vector], rows: int) -> Vector:
        result: Any = self._run([pa.chunked_array([to_arrow(vector)]) for vector in vectors], pa.nulls(rows))
        if isinstance(result, pa.Table) and result.num_columns == 1:
            result = result.column(0)
        try:
            array = result if isinstance(result, pa.Array | pa.ChunkedArray) else pa.array(result)
        except (TypeError, pa.ArrowException):
            raise InvalidInputError(f'the Python function "{self.name}" must return an array') from None
        if len(array) != rows:
            raise InvalidInputError(
                f'the Python function "{self.name}" gave {len(array)} values for {rows} rows'
            )
        return self._returned(from_arrow(array, sql_type(array.type)))

    def _returned(self, vector: Values) -> Values:
        return plain(cast_vector(vector, self.overload.returns, try_=False))


def _compute(call: Call, args: Sequence[Values], rows: int) -> Vector:
    return PYTHON_FUNCTIONS[call.name].compute(args, rows)


def _passes_as(arg: Expr, type: SqlType) -> bool:
    kind = type.named_kind if type.is_map else type.kind
    return operand(arg).is_text_literal or implicit_cost(operand(arg), kind) is not None


def _annotations(function: Callable[..., Any]) -> tuple[list[SqlType | None], bool, SqlType | None]:
    """The types of the positional parameters, whether the last one repeats, and the type of the result."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # some built-in functions have none
        return [None], True, None
    with_names = getattr(function, "__globals__", {})
    positional = [p for p in signature.parameters.values() if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)]
    variadic = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in positional)
    parameters = [type_of_annotation(parameter.annotation, with_names) for parameter in positional]
    return parameters, variadic, type_of_annotation(signature.return_annotation, with_names)


def type_of_annotation(annotation: object, names: dict[str, Any]) -> SqlType | None:
    if isinstance(annotation, str):
        holder = type("Holder", (), {"__annotations__": {"value": annotation}})
        try:
            annotation = typing.get_type_hints(holder, names)["value"]
        except (NameError, SyntaxError, TypeError):
            return None
    origin = typing.get_origin(annotation)
    members = [member for member in typing.get_args(annotation) if member is not type(None)]
    if origin in (typing.Union, UnionType, list) and len(members) == 1:
        member = type_of_annotation(members[0], names)
        return types.list_of(member) if member and origin is list else member
    return _ANNOTATIONS.get(annotation) if isinstance(annotation, type) else None
