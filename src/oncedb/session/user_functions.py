"""The Python functions that a connection is given."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

from oncedb.errors import CatalogError, Error, InvalidInputError
from oncedb.functions import PythonFunction, is_builtin
from oncedb.functions.python_functions import type_of_annotation
from oncedb.functions.registry import Values
from oncedb.plan.types import SqlType
from oncedb.plan.vectors import Vector
from oncedb.sql.type_names import parse_type


class UserFunction(PythonFunction):
    """Knows which threads are inside it: if one of them used the connection, it would wait for itself."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        parameters: Sequence[object] | None,
        returns: object,
        **options: bool,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise InvalidInputError(f"a function's name must be a str with something in it, not {name!r:.40}")
        if is_builtin(name.lower()):
            raise CatalogError(f'"{name}" is a built-in function', hint="Choose another name.")
        if not isinstance(parameters, list | tuple | None):
            raise InvalidInputError(f"parameters must be a list of types, not {parameters!r:.40}")
        takes = None if parameters is None else [_sql_type(parameter) for parameter in parameters]
        super().__init__(name, function, takes, None if returns is None else _sql_type(returns), **options)
        self.threads: set[int] = set()

    def compute(self, args: Sequence[Values], rows: int) -> Vector:
        try:
            self.threads.add(threading.get_ident())
            return super().compute(args, rows)
        finally:
            self.threads.discard(threading.get_ident())


def _sql_type(given: object) -> SqlType:
    if not isinstance(given, str) and (type := type_of_annotation(given, {})):
        return type
    try:
        return parse_type(str(given))
    except Error as error:
        raise InvalidInputError(f"{given!r:.60} is not a type that OnceDB has", hint=error.hint) from None
