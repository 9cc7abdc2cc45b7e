"""Samples on their way into the database, and the reading of a table of them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncedb.columns.vectors import Array
from oncedb.data_classes import dataclass
from oncedb.datatypes.moments import SECOND
from oncedb.errors import Error, InvalidInputError, UnsupportedError
from oncedb.functions.batches import matches
from oncedb.functions.promql.labels import encode
from oncedb.functions.promql.numbers import FLOAT_PATTERN
from oncedb.metrics.schema import label_name
from oncedb.metrics.times import EARLIEST, LATEST, instant

Place = Callable[[int], str]  # where a sample came from, by its position: 'line 7 of "a.om"'
PIECE = 1 << 21  # about so many samples of a load are in memory at a time


@dataclass(frozen=True)
class Samples:
    """Sample *i* belongs to the label set `labels[series[i]]`. Label sets may repeat."""

    labels: Sequence[str]
    series: Array
    times: Array  # microseconds, in whole milliseconds
    values: Array
    # Label sets with times: what is stored for them is removed, unless it is among these samples.
    replaced: Sequence[tuple[Collection[str], Sequence[int]]] = ()


NO_SAMPLES = Samples((), np.zeros(0, np.int32), np.zeros(0, np.int64), np.zeros(0, np.float64))


def joined(parts: Sequence[Samples]) -> Samples:
    """One after another, with each label set once."""
    codes: dict[str, int] = {}
    series = [
        np.array([codes.setdefault(text, len(codes)) for text in part.labels], np.int32)[part.series]
        for part in parts
    ]
    times, values = np.concatenate([p.times for p in parts]), np.concatenate([p.values for p in parts])
    return Samples(list(codes), np.concatenate(series), times, values)


def taken(samples: Samples, which: Array | slice) -> Samples:
    """With only their own label sets."""
    series, is_used = samples.series[which], np.zeros(len(samples.labels), np.bool_)
    is_used[series] = True
    labels = [samples.labels[code] for code in np.flatnonzero(is_used).tolist()]
    codes = np.cumsum(is_used, dtype=np.int32) - 1
    return Samples(labels, codes[series], samples.times[which], samples.values[which])


def in_pieces(parts: Iterable[Samples]) -> Iterator[Samples]:
    """Joins small parts, as they come."""
    gathered, count = [], 0
    for part in parts:
        gathered.append(part)
        if (count := count + len(part.times)) >= PIECE:
            piece, gathered, count = joined(gathered), [], 0
            yield piece
    if count:
        yield joined(gathered)


def bad_sample(place: str, cause: str) -> Error:
    return InvalidInputError(f"{place}: {cause}")


def native_histogram(place: str) -> Error:
    return UnsupportedError(f"{place}: native histograms are not supported")


def label_set(labels: Mapping[str, str], place: Callable[[], str]) -> str:
    if not any(labels.values()):
        raise bad_sample(place(), "a sample needs a metric name or a label")
    return encode(labels)


def require(holds: Array, place: Place, cause: Callable[[int], str]) -> None:
    if not holds.all():
        raise bad_sample(place(first := int(holds.argmin())), cause(first))


def numbers(texts: pa.Array, place: Place, what: str) -> Array:
    with suppress(pa.ArrowInvalid):
        quick: Array = texts.cast(pa.float64()).to_numpy()
        if not matches(texts.filter(np.isnan(quick)), FLOAT_PATTERN).false_count:  # Arrow also takes nan(1)
            return quick
    fits = matches(texts, FLOAT_PATTERN).to_numpy(zero_copy_only=False)
    require(fits, place, lambda at: f"the {what} {texts[at].as_py()[:80]!r} is not a number")
    parsed: Array = pc.utf8_ltrim(texts, "+").cast(pa.float64()).to_numpy()
    return parsed


def from_seconds(seconds: Array, place: Place) -> Array:
    fits = (seconds >= EARLIEST / SECOND) & (seconds <= LATEST / SECOND)
    require(fits, place, lambda at: f"the timestamp {seconds[at]:.16g} is out of range for Unix seconds")
    micros: Array = np.rint(seconds * 1000).astype(np.int64) * 1000
    return micros


def table_samples(table: pa.Table, source: str, place: Place) -> Samples:
    """`table` has a column for each label, `timestamp` and `value`."""
    names = table.column_names
    for name in ("timestamp", "value"):
        if name not in names:
            raise InvalidInputError(f'{source} has no column "{name}"; it has {", ".join(names)}')
    if len(set(names)) < len(names):
        raise InvalidInputError(f"{source} has two columns of the same name")
    columns = {name: _plain(table[name]) for name in names}
    if any(pa.types.is_nested(columns[name].type) for name in ("value", "histogram") if name in columns):
        raise native_histogram(source)
    time, value = columns.pop("timestamp"), columns.pop("value")
    require(time.is_valid().to_numpy(zero_copy_only=False), place, lambda _: "the timestamp is missing")
    require(value.is_valid().to_numpy(zero_copy_only=False), place, lambda _: "the value is missing")
    texts = {label_name(name): _converted(c, pa.large_string(), name, source) for name, c in columns.items()}
    labels, series = _label_sets(texts, len(table), place)
    values = numbers(value, place, "value") if _is_text(value) else _doubles(value, "value", source)
    return Samples(labels, series, _times(time, source, place), values)


def _plain(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    is_text = column.type in (pa.string(), pa.string_view())
    return (column.cast(pa.large_string()) if is_text else column).combine_chunks()


def _is_text(column: pa.Array) -> bool:
    return bool(column.type == pa.large_string())


def _converted(column: pa.Array, type: pa.DataType, name: str, source: str) -> pa.Array:
    try:
        return column.cast(type, safe=type != pa.float64())
    except pa.ArrowException as error:
        raise InvalidInputError(f'cannot read the column "{name}" of {source}: {error}') from None


def _doubles(column: pa.Array, name: str, source: str) -> Array:
    doubles: Array = _converted(column, pa.float64(), name, source).to_numpy()
    return doubles


def _times(column: pa.Array, source: str, place: Place) -> Array:
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(column.type):
        ticks = column.cast(pa.int64()).to_numpy()
        whole, part = np.divmod(ticks, per_second := 1000 ** ("s", "ms", "us", "ns").index(column.type.unit))
        return from_seconds(whole + part / per_second, place)
    if not _is_text(column):
        return from_seconds(_doubles(column, "timestamp", source), place)
    if pc.all(matches(column, FLOAT_PATTERN)).as_py():
        return from_seconds(numbers(column, place, "timestamp"), place)
    encoded, micros = column.dictionary_encode(), []
    codes = encoded.indices.to_numpy()
    for code, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            micros.append(instant("the timestamp", text))
        except InvalidInputError as error:
            raise bad_sample(place(int((codes == code).argmax())), str(error)) from None
    times: Array = np.array(micros, np.int64)[codes]
    return times


def _label_sets(columns: Mapping[str, pa.Array], rows: int, place: Place) -> tuple[list[str], Array]:
    series = np.zeros(rows, np.int64)
    for column in columns.values():
        encoded = column.fill_null("").dictionary_encode()
        pairs = series * len(encoded.dictionary) + encoded.indices.to_numpy()
        series = pa.array(pairs).dictionary_encode().indices.to_numpy().astype(np.int64)
    firsts = np.flatnonzero(
        np.diff(np.maximum.accumulate(series), prepend=-1)
    )  # codes count up as they appear
    values = [column.take(firsts).to_pylist() for column in columns.values()]
    labels = [
        label_set(dict(zip(columns, row, strict=True)), partial(place, first))
        for first, *row in zip(firsts.tolist(), *values, strict=True)
    ]
    return labels, series
