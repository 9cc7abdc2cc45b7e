"""Casts to and from VARCHAR, on batches."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import pyarrow as pa

from oncedb.errors import ConversionError
from oncedb.functions.batches import Argument, array_of, as_array, compute, datums
from oncedb.functions.parsing import parse
from oncedb.plan.arrow import arrow_type
from oncedb.plan.datum import show
from oncedb.plan.expressions import Call
from oncedb.plan.types import Datum, Kind, SqlType

_DATE = r"[1-9]\d{3}-\d\d-\d\d"
_PLAIN = {
    Kind.DOUBLE: r"-?\d{1,30}(\.\d+)?",
    Kind.DATE: _DATE,
    Kind.TIMESTAMP: _DATE + r"([ T]\d\d:\d\d:\d\d(\.\d{1,6})?)?",
    Kind.BOOLEAN: "true|false",
}
_EXPECTED = {
    Kind.DATE: "YYYY-MM-DD",
    Kind.TIME: "HH:MM[:SS[.US]]",
    Kind.TIMESTAMP: "YYYY-MM-DD HH:MM[:SS[.US]]",
    Kind.TIMESTAMPTZ: "YYYY-MM-DD HH:MM[:SS[.US]][+HH[:MM]]",
}


def convert(value: Datum, source: SqlType, target: SqlType) -> Datum:
    """One of the types is VARCHAR. None if the value is NULL or has no such cast."""
    if value is None:
        return None
    return parse(value, target) if isinstance(value, str) else show(value, source)


def cast_batch(call: Call, args: Sequence[Argument], rows: int) -> pa.Array:
    source, target, array = call.args[0].type, call.type, as_array(args[0], rows)
    if (quick := _through_arrow(array, source, target)) is not None:
        return quick
    values = datums(array, source, rows)
    results = [convert(value, source, target) for value in values]
    if call.name == "cast":
        for value, result in zip(values, results, strict=True):
            if result is None and value is not None:
                hint = f"The form is {_EXPECTED[target.kind]}." if target.kind in _EXPECTED else None
                raise ConversionError(f"cannot cast the text {value!r} to {target}", hint=hint)
    return array_of(results, target)


def _plain_spelling(type: SqlType) -> str | None:
    """A pattern for the texts on which Arrow's casts agree with ours, if they succeed."""
    if type.is_integer:
        return r"-?\d{1,20}"
    if type.kind is Kind.DECIMAL and type.precision > type.scale > 0:
        return rf"-?\d{{1,{type.precision - type.scale}}}(\.\d{{1,{type.scale}}})?"
    return _PLAIN.get(type.kind)


def _through_arrow(array: pa.Array, source: SqlType, target: SqlType) -> pa.Array | None:
    """The whole batch at once, if every text in it is spelled plainly."""
    reading = source.kind is Kind.VARCHAR
    pattern = _plain_spelling(target if reading else source)
    if pattern is None or source.kind in (Kind.DOUBLE, Kind.TIMESTAMP):
        return None
    with contextlib.suppress(pa.ArrowInvalid):
        result = array.cast(arrow_type(target))
        if not compute().match_substring_regex(array if reading else result, f"^({pattern})$").false_count:
            return result
    return None
