"""Finds the data frame or the relation that a query names among its caller's variables."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from oncedb.errors import InvalidInputError
from oncedb.session import Session

_PASSING_ON = ("oncedb", "oncedb.default", "oncedb.result", "oncedb.relations.relation")  # a user's call


class CallersVariables:
    """Those of the code that called the function that makes this."""

    __slots__ = ("_frame", "_session", "were_read")

    def __init__(self, session: Session) -> None:
        self._frame: FrameType = sys._getframe(2)
        self._session, self.were_read = session, False

    def __call__(self, name: str) -> object:
        """As a statement reads it: a relation gives its query or its rows."""
        data = self.find(name)
        return data._as_variable(name, self._session) if hasattr(type(data), "_as_variable") else data

    def find(self, name: str) -> Any:
        """None unless it is a table."""
        frame = self._frame
        while frame.f_back and frame.f_globals.get("__name__") in _PASSING_ON:
            frame = frame.f_back
        local = frame.f_locals
        value = collected(local[name] if name in local else frame.f_globals.get(name))
        datasets = sys.modules.get("pyarrow.dataset")
        is_dataset = datasets is not None and isinstance(value, datasets.Dataset)
        if not (is_dataset or hasattr(type(value), "__arrow_c_stream__")):
            return None
        self.were_read = True
        return value


def collected(data: object) -> object:
    """A lazy Polars frame, computed; anything else as it is."""
    polars = sys.modules.get("polars")
    if polars is None or not isinstance(data, polars.LazyFrame):
        return data
    try:
        return data.collect()
    except (polars.exceptions.PolarsError, OSError) as error:
        raise InvalidInputError(f"cannot compute the lazy frame: {error}") from error
