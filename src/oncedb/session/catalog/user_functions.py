"""The Python functions that a connection is given."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

from oncedb.columns.vectors import Vector
from oncedb.datatypes.type_names import parse_type
from oncedb.datatypes.types import SqlType
from oncedb.errors import CatalogError, InvalidInputError
from oncedb.forking import renewed_in_child
from oncedb.functions import PythonFunction, is_builtin
from oncedb.functions.python_functions import type_of_annotation
from oncedb.functions.registry import Values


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
        renewed_in_child(self, lambda function: function.threads.intersection_update({threading.get_ident()}))

    def compute(self, args: Sequence[Values], rows: int) -> Vector:
        try:
            self.threads.add(threading.get_ident())
            return super().compute(args, rows)
        finally:
            self.threads.discard(threading.get_ident())


def _sql_type(given: object) -> SqlType:
    if not isinstance(given, str) and (type := type_of_annotation(given, {})):
        return type
    return parse_type(str(given))
