"""Aggregate functions, each an expression over the primitives that `functions.traits` describes."""

from oncedb.functions.aggregates.basic import QUANTILES, as_written, null_unless

__all__ = ["QUANTILES", "as_written", "null_unless"]
