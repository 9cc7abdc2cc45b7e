"""Finds the data frame that a query names among its caller's variables."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from types import FrameType

from oncedb.errors import InvalidInputError


def callers_variables() -> Callable[[str], object]:
    """Looks a name up in the code that called this function's caller. Gives None unless it is a table."""
    return partial(_table_named, sys._getframe(2))


def _table_named(frame: FrameType, name: str) -> object:
    local = frame.f_locals
    value = local[name] if name in local else frame.f_globals.get(name)
    value = collected(value)
    datasets = sys.modules.get("pyarrow.dataset")
    is_dataset = datasets is not None and isinstance(value, datasets.Dataset)
    return value if is_dataset or hasattr(type(value), "__arrow_c_stream__") else None


def collected(data: object) -> object:
    """A lazy Polars frame, computed; anything else as it is."""
    polars = sys.modules.get("polars")
    if polars is None or not isinstance(data, polars.LazyFrame):
        return data
    try:
        return data.collect()
    except (polars.exceptions.PolarsError, OSError) as error:
        raise InvalidInputError(f"cannot compute the lazy frame: {error}") from error
