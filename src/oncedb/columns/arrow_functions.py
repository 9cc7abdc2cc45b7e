"""Arrow's compute functions, for the paths that a first query takes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from oncedb.loading import deferred, pa

if TYPE_CHECKING:
    import pyarrow._compute as core
else:
    core = deferred("pyarrow._compute")  # `pyarrow.compute` takes 50 ms to wrap and document every function

_FEW_ROWS = 1 << 14


def call_arrow(function: str, *arrays: pa.Array) -> pa.Array:
    """Arrow's own pool takes 10 ms to start, so it is left alone while the last array is short."""
    pool = pa.system_memory_pool() if len(arrays[-1]) <= _FEW_ROWS else None
    return core.call_function(function, list(arrays), memory_pool=pool)
