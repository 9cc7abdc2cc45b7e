"""Takes lines of OpenMetrics text apart: into a series as it is spelled, a value and a timestamp."""

from __future__ import annotations

import re
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncedb.columns.vectors import Array
from oncedb.data_classes import dataclass
from oncedb.errors import Error
from oncedb.functions.batches import matches
from oncedb.metrics.samples import Place, bad_sample, from_seconds, native_histogram, numbers

QUOTED = r'"(?:[^"\\]|\\.)*"'
METRIC = "[a-zA-Z_:][a-zA-Z0-9_:]*"
_BRACES = rf'\{{(?:[^"}}]|{QUOTED})*\}}'
_SERIES = rf"{METRIC}(?:[ \t]*{_BRACES})?|{_BRACES}"
_EXEMPLAR = r"[ \t]+#[ \t]*\{.*"
_SAMPLE = rf"^[ \t]*(?P<series>{_SERIES})[ \t]+(?P<value>[^\s{{]+)[ \t]+(?P<time>[^\s#]+)(?:{_EXEMPLAR})?\s*$"

# As `promtool tsdb dump-openmetrics` writes: always braces, no padding, and no quotes around any name.
_DUMPED_NAME = r'[^\s{}"=,](?:[^{}"=,]*[^\s{}"=,])?'
_DUMPED_SERIES = rf"(?:{_DUMPED_NAME})?\{{(?:{_DUMPED_NAME}={QUOTED}(?:,{_DUMPED_NAME}={QUOTED})*)?\}}"
DUMPED_LINE = rf"{_DUMPED_SERIES} [^ ]+ -?[0-9]+\.[0-9]{{3}}"
EOF = "# EOF"

# A comment or an exemplar would hide a sample that only a carriage return sets apart from it.
_NUMBER = r"[ \t]+(?i:[-+]?(?:[0-9.][-+0-9.e]*|inf|nan))"
_HIDING = rf"^\s*(?:(?:{_SERIES})[^#{{]*)?#.*\r[ \t]*(?:{_SERIES})(?:{_NUMBER}){{1,2}}[ \t]*(?:[\r#]|$)"


@dataclass(frozen=True)
class Lines:
    """Sample *i* is of the series `spellings[series[i]]`."""

    spellings: pa.Array
    series: Array
    times: Array
    values: Array
    place: Place
    comments: pa.Array
    count: int  # of all lines, whatever they hold
    is_dump: bool


def split_lines(block: bytes, before: int, source: str, may_be_dump: bool) -> Lines:
    """`block` ends with a line break, and so many lines of `source` come `before` it."""
    try:
        block.isascii() or block.decode()
    except UnicodeDecodeError as error:
        line = before + block.count(b"\n", 0, error.start) + 1
        raise bad_sample(f"line {line} of {source}", "the text is not UTF-8") from None
    if (
        b"\r" in block
        and (at := pc.index(pc.match_substring_regex(_lines(block), _HIDING), True).as_py()) >= 0
    ):
        raise bad_sample(
            f"line {before + at + 1} of {source}", r"lines must end with \n or \r\n, not \r alone"
        )
    return _plain_lines(block, before, source, may_be_dump) or _any_lines(block, before, source, may_be_dump)


def _plain_lines(block: bytes, before: int, source: str, may_be_dump: bool) -> Lines | None:
    """Cuts each line at its last two spaces, so that only the distinct series are matched with a pattern.

    None if that does not do: for an exemplar, for other spacing, and for a mistake.
    """
    data = np.frombuffer(block, np.uint8)
    breaks = np.flatnonzero(data <= ord(" "))
    last = np.flatnonzero(data[breaks] == ord("\n"))
    ends = breaks[last]
    starts, count = np.append(0, ends[:-1] + 1), len(ends)
    is_comment = data[starts] == ord("#")
    comments = _slices(block, starts[is_comment], ends[is_comment])
    kept = np.flatnonzero(~is_comment & (starts < ends))
    starts, ends = starts[kept], ends[kept]
    first, second = (breaks.take(last[kept] - back, mode="clip") for back in (2, 1))
    if not ((first < second) & (data[first] == ord(" ")) & (data[second] == ord(" "))).all():
        return None
    place = partial(_place, kept + before + 1, source)
    try:
        values = numbers(_slices(block, first + 1, second), place, "value")
        times = from_seconds(numbers(_slices(block, second + 1, ends), place, "timestamp"), place)
    except Error:
        return None
    encoded = _slices(block, starts, first).dictionary_encode()
    spellings, series = encoded.dictionary, encoded.indices.to_numpy()
    is_dump = (
        may_be_dump
        and _all_match(comments, f"{EOF}|{DUMPED_LINE}")
        and _have_three_decimals(data, ends)
        and _are_in_order(series, times)
        and _all_match(spellings, _DUMPED_SERIES)
    )
    if not is_dump and not _all_match(spellings, _SERIES):
        return None
    return Lines(spellings, series, times, values, place, comments, count, is_dump)


def _any_lines(block: bytes, before: int, source: str, may_be_dump: bool) -> Lines:
    lines = _lines(block)
    is_comment = matches(lines, r"\s*(?:#.*)?")
    kept = np.flatnonzero(~is_comment.to_numpy(zero_copy_only=False))
    place, samples = partial(_place, kept + before + 1, source), lines.take(kept)
    fields = pc.extract_regex(samples, _SAMPLE)
    if fields.null_count:
        wrong = np.flatnonzero(fields.is_null().to_numpy(zero_copy_only=False))
        # A line that a dump may have is not to blame, if there is another.
        excused = matches(samples.take(wrong), DUMPED_LINE).to_numpy(zero_copy_only=False) & may_be_dump
        first = int(wrong[excused.argmin()])
        raise _refusal(samples[first].as_py(), place(first))
    values = numbers(fields.field("value"), place, "value")
    times = from_seconds(numbers(fields.field("time"), place, "timestamp"), place)
    encoded, comments = fields.field("series").dictionary_encode(), lines.filter(is_comment)
    series = encoded.indices.to_numpy()
    return Lines(encoded.dictionary, series, times, values, place, comments, len(lines), is_dump=False)


def _lines(block: bytes) -> pa.Array:
    return pc.split_pattern(pa.array([block[:-1]], pa.large_string()), "\n").flatten()


def _slices(block: bytes, starts: Array, ends: Array) -> pa.Array:
    """They are in order, and do not overlap."""
    offsets = np.append(np.column_stack([starts, ends]), len(block))
    with_gaps = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(block))
    return with_gaps.take(np.arange(0, len(with_gaps), 2))


def _all_match(texts: pa.Array, pattern: str) -> bool:
    return not matches(texts, pattern).false_count


def _have_three_decimals(data: Array, ends: Array) -> bool:
    """Of the numbers that end at those positions."""
    digits = (data[ends - back] - ord("0") < 10 for back in (1, 2, 3))  # bytes wrap around below zero
    return all(each.all() for each in digits) and bool((data[ends - 4] == ord(".")).all())


def _are_in_order(series: Array, times: Array) -> bool:
    """Series after series, and each in the order of time. They are numbered as they first appear."""
    steps = np.diff(series)
    return bool(((steps > 0) | ((steps == 0) & (np.diff(times) > 0))).all())


def _place(line_numbers: Array, source: str, position: int) -> str:
    return f"line {line_numbers[position]} of {source}"


def _refusal(line: str, place: str) -> Error:
    if re.match(rf"\s*(?:{_SERIES})\s+\{{[^\"]*\b(?:schema|g?count):", line):
        return native_histogram(place)
    if re.fullmatch(rf"\s*(?:{_SERIES})\s+\S+(?:{_EXEMPLAR})?\s*", line):
        return bad_sample(place, f"a sample needs both a value and a timestamp: {line[:200]!r}")
    return bad_sample(place, f'expected name{{label="text",...}} value timestamp, not {line[:200]!r}')
