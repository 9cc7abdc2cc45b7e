"""Reads the buffers of an Arrow array as a vector, copying as little as it can."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from oncedb.columns import nested
from oncedb.columns.arrow_functions import call_arrow
from oncedb.columns.arrow_types import arrow_type, is_list, sql_type
from oncedb.columns.integers import extremes, is_ascending, narrowed, zero_nulls
from oncedb.columns.refined import spelled_uuids
from oncedb.columns.vectors import INT128, Array, Coded, Flat, Lists, Structs, Text, Vector
from oncedb.datatypes.moments import INFINITY
from oncedb.datatypes.types import Form, Kind, SqlType, field_named
from oncedb.errors import ConversionError, InvalidInputError
from oncedb.loading import pa

_MICROS = {"s": 1_000_000, "ms": 1000, "us": 1}
_MILLIS_PER_DAY = 86_400_000


def borrow(array: pa.Array, type: SqlType) -> Vector:
    """The array's values, checked against `type`, with 0 under a NULL number or code.

    The result is not fit for a kernel: it may share the array's memory, so it is not padded, and its
    integers may be unsigned. Text dictionaries stay coded. Nanoseconds are cut, but for TIMESTAMP_NS.
    """
    try:
        return _borrow(array, type)
    except (pa.ArrowInvalid, pa.ArrowIndexError, pa.ArrowNotImplementedError) as error:
        raise ConversionError(f"cannot read Arrow {array.type} as {type}: {error}") from None


def _borrow(array: pa.Array, type: SqlType) -> Vector:
    if array.null_count == len(array):
        return _nulls(len(array), type)
    if isinstance(array.type, pa.UuidType):
        return spelled_uuids(_fixed(array.storage, "V16"), type, _validity(array.storage))
    if isinstance(array.type, pa.JsonType):
        return _borrow(array.storage, type)
    if type.kind is Kind.ENUM:
        return _enum(array, type)
    if pa.types.is_dictionary(array.type):
        return _dictionary(array, type)
    if type.is_map and pa.types.is_map(array.type):
        return _lists(_entries(array), type)
    if type.kind is Kind.LIST and is_list(array.type):
        return _lists(array, type)
    if type.kind is Kind.STRUCT and pa.types.is_struct(array.type):
        return _structs(array, type)
    if type.is_nested:
        raise ConversionError(f"cannot read Arrow {array.type} as {type}")
    found = sql_type(array.type)
    if found != type:
        array = _converted(array, found, type)
    if type.form is Form.TEXT:
        return _text(array, type)
    valid = _validity(array)
    if type.kind is Kind.TIMESTAMP_NS:
        return Flat(type, zero_nulls(_fixed(array, np.int64), valid), valid)
    values = _numbers(array, valid)
    if type.kind is Kind.DECIMAL or (type.is_integer and found != type):
        values = narrowed(values)
        _check_range(values, type.bounds, type)
    return Flat(type, values, valid)


def _converted(array: pa.Array, found: SqlType, type: SqlType) -> pa.Array:
    """To an Arrow type whose values are the machine values of `type`."""
    in_micros = pa.types.is_timestamp(array.type) and type.kind in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ)
    if (found.is_integer and type.is_integer) or in_micros:
        return array
    if found.is_numeric and found.form is Form.INT and type.form is Form.FLOAT:
        return floats_of(array, arrow_type(type))
    if found.is_integer and type.kind is Kind.DECIMAL:  # Arrow would ask for room for any integer
        array = array.cast(pa.decimal128(38, 0))
    return array.cast(arrow_type(type))


def floats_of(array: pa.Array, arrow: pa.DataType) -> pa.Array:
    """The nearest to integers or decimals. Arrow's direct cast can turn 0.07 into 0.07000000000000001."""
    return (array.cast(pa.large_string()) if pa.types.is_decimal(array.type) else array).cast(
        arrow, safe=False
    )


def _nulls(rows: int, type: SqlType) -> Flat | Text:
    valid = np.zeros(rows, np.uint8) if rows else None
    if type.form is Form.TEXT:
        return Text(type, np.zeros(rows + 1, np.int32), np.zeros(0, np.uint8), valid)
    return Flat(type, np.zeros(rows, np.float32 if type.form is Form.FLOAT else np.int8), valid)


def _bits(array: pa.Array, buffer: int) -> Array:
    first, skip = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[first:]
    return np.unpackbits(packed, count=skip + len(array), bitorder="little")[skip:]


def _validity(array: pa.Array) -> Array | None:
    return _bits(array, 0) if array.null_count else None


def _fixed(array: pa.Array, dtype: DTypeLike, extra: int = 0) -> Array:
    start = array.offset * np.dtype(dtype).itemsize
    return np.frombuffer(array.buffers()[1], dtype, len(array) + extra, start)


def _numbers(array: pa.Array, valid: Array | None) -> Array:
    arrow = array.type
    if pa.types.is_boolean(arrow):
        return zero_nulls(_bits(array, 1).view(np.int8), valid)
    if pa.types.is_decimal256(arrow):
        return _numbers(array.cast(pa.decimal128(arrow.precision, arrow.scale)), valid)
    kind = "f" if pa.types.is_floating(arrow) else "u" if pa.types.is_unsigned_integer(arrow) else "i"
    dtype = INT128 if arrow.byte_width == 16 else np.dtype(f"{kind}{arrow.byte_width}")
    values = zero_nulls(_fixed(array, dtype), valid)
    if pa.types.is_date64(arrow):
        values = values // _MILLIS_PER_DAY
        _check_range(values, sql_type(arrow).bounds, sql_type(arrow))
    elif pa.types.is_timestamp(arrow) or pa.types.is_time(arrow):
        values = _micros(values, arrow)
    elif pa.types.is_duration(arrow):
        values = _intervals(0, _micros(values, arrow))
    elif pa.types.is_interval(arrow):
        values = _intervals(values["low"], _toward_zero(values["high"]))
    return values


def _micros(values: Array, arrow: pa.DataType) -> Array:
    if arrow.unit == "ns":
        return _toward_zero(values) if pa.types.is_duration(arrow) else values // 1000
    if (factor := _MICROS[arrow.unit]) == 1:
        return values
    limit = (2**63 - 1) // factor
    infinite = np.abs(values) == INFINITY[Kind.TIMESTAMP]
    _check_range(values * ~infinite, (-limit, limit), sql_type(arrow))
    return values.astype(np.int64) * np.where(infinite, 1, factor)


def _toward_zero(nanos: Array) -> Array:
    micros: Array = (nanos + (nanos < 0) * 999) // 1000
    return micros


def _intervals(months_and_days: Array | int, micros: Array) -> Array:
    intervals = np.empty(len(micros), INT128)
    intervals["low"], intervals["high"] = months_and_days, micros
    return intervals


def _check_range(values: Array, bounds: tuple[int, int], type: SqlType) -> None:
    for value in extremes(values):
        if not bounds[0] <= value <= bounds[1]:
            shown = f"{value}e-{type.scale}" if type.scale else value
            raise ConversionError(f"the value {shown} is out of range for {type}")


def _text(array: pa.Array, type: SqlType) -> Text:
    narrow = pa.types.is_string(array.type) or pa.types.is_binary(array.type)
    if not narrow and not (pa.types.is_large_string(array.type) or pa.types.is_large_binary(array.type)):
        array = array.cast(pa.large_binary())
    offsets = _fixed(array, np.int32 if narrow else np.int64, extra=1)
    data = np.frombuffer(array.buffers()[2] or b"", np.uint8)
    if offsets[0] < 0 or offsets[-1] > len(data) or not is_ascending(offsets):
        raise InvalidInputError("an Arrow array of text has offsets outside its bytes")
    if type.is_text and data[offsets[0] : offsets[-1]].max(initial=0) > 127:
        array.view(pa.string() if narrow else pa.large_string()).validate(full=True)
    return Text(type, offsets, data, _validity(array))


def _enum(array: pa.Array, type: SqlType) -> Flat:
    coded = array.dictionary_encode()
    labels, valid = coded.dictionary.to_pylist(), _validity(coded.indices)
    codes = np.array([type.positions.get(label, -1) for label in labels])[_numbers(coded.indices, valid)]
    if (codes := zero_nulls(codes, valid)).min() < 0:
        raise ConversionError(f"the value {array[int(codes.argmin())]} is not in {type!s:.200}")
    return Flat(type, codes, valid)


def _lists(array: pa.Array, type: SqlType) -> Lists:
    offsets = np.zeros(len(array) + 1, np.int64)
    lengths = array.value_lengths()
    _numbers(lengths, _validity(lengths)).cumsum(out=offsets[1:])
    valid = _validity(array)
    if type.size and (np.diff(offsets) != (type.size if valid is None else (valid != 0) * type.size)).any():
        raise ConversionError(f"cannot read a list of another length as {type}")
    return Lists(type, offsets, _borrow(as_member(array.flatten()), type.element), valid)


def _entries(maps: pa.MapArray) -> pa.Array:
    entries = pa.StructArray.from_arrays(maps.values.flatten(), ["key", "value"])
    return pa.Array.from_buffers(
        pa.list_(entries.type), len(maps), maps.buffers()[:2], maps.null_count, maps.offset, [entries]
    )


def as_member(array: pa.Array) -> pa.Array:
    """With 0.0 for -0.0, which the bytes of a list or struct cannot hold."""
    is_float = array.type in (pa.float32(), pa.float64())
    return call_arrow("add", pa.scalar(0, array.type), array) if is_float else array


def _structs(array: pa.StructArray, type: SqlType) -> Vector:
    """Fields are matched by name, and one that the array lacks is NULL."""
    given, wanted = [field.name for field in array.type], [field.name for field in arrow_type(type)]
    children = array.flatten()
    if given != wanted:
        if strangers := [name for name in given if field_named(name, wanted) is None]:
            raise ConversionError(f'cannot read the field "{strangers[0]}" into {type}')
        found = (field_named(name, given) for name in wanted)
        children = [pa.nulls(len(array)) if name is None else children[given.index(name)] for name in found]
    members = zip(map(as_member, children), type.members, strict=True)
    vectors = [_borrow(child, member) for child, (_, member) in members]
    valid = _validity(array)
    return Structs(type, tuple(vectors), valid) if vectors else nested.structs(type, (), len(array), valid)


def _dictionary(array: pa.DictionaryArray, type: SqlType) -> Vector:
    # Decoding also spares a short slice the cost of checking a long dictionary.
    if type.form is not Form.TEXT or type.is_nested or len(array.dictionary) > len(array):
        entries = array.dictionary
        if pa.types.is_string_view(entries.type) or pa.types.is_binary_view(entries.type):
            entries = entries.cast(pa.large_string() if type.is_text else pa.large_binary())
        return _borrow(entries.take(array.indices), type)
    valid = _validity(array.indices)
    codes = _numbers(array.indices, valid)
    entries = _borrow(array.dictionary, type)
    assert isinstance(entries, Text)
    low, high = extremes(codes)
    if low < 0 or high >= len(entries):
        raise InvalidInputError("an Arrow dictionary array has an index outside its dictionary")
    if entries.valid is not None:
        valid = entries.valid[codes] if valid is None else entries.valid[codes] & valid
        codes = zero_nulls(codes, valid)
    return Coded(type, codes, Text(type, entries.offsets, entries.data), valid, distinct=False)
