"""Reads OpenMetrics text. Arrow takes the lines apart; Python reads each series' labels once for a block."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncedb.columns.vectors import Array
from oncedb.functions.batches import matches
from oncedb.functions.promql.labels import NAME, decode, with_label
from oncedb.functions.promql.numbers import FLOAT_PATTERN
from oncedb.metrics.go_literals import shortest
from oncedb.metrics.samples import Samples, bad_sample, from_seconds, label_set, native_histogram, numbers

_BLOCK = 1 << 24  # bytes
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_METRIC = "[a-zA-Z_:][a-zA-Z0-9_:]*"
_BRACES = rf'\{{(?:[^"}}]|{_QUOTED})*\}}'
_SERIES = rf"{_METRIC}(?:[ \t]*{_BRACES})?|{_BRACES}"
_EXEMPLAR = r"[ \t]+#[ \t]*\{.*"
_SAMPLE = rf"^[ \t]*(?P<series>{_SERIES})[ \t]+(?P<value>[^\s{{]+)[ \t]+(?P<time>[^\s#]+)(?:{_EXEMPLAR})?\s*$"
_TYPE = rf"^[ \t]*#[ \t]*TYPE[ \t]+(?P<family>{_METRIC}|{_QUOTED})[ \t]+(?P<kind>histogram|summary)\s*$"
_LABEL = re.compile(rf"\s*([a-zA-Z_]\w*|{_QUOTED})\s*(?:=\s*({_QUOTED})\s*)?(?:,\s*|$)", re.ASCII)


def openmetrics_samples(read: Callable[[int], bytes], source: str) -> Samples:
    """`read` gives up to so many bytes of the text."""
    known: dict[str, int] = {}  # each series as it is spelled, and its place in `labels`
    labels: list[str] = []
    parts: list[tuple[Array, ...]] = []
    bounds: dict[str, str] = {}  # for each histogram's buckets and each summary, the label that is a number
    lines_before = 0
    for block in _blocks(read):
        try:
            text = block.decode("utf-8" if lines_before else "utf-8-sig")
        except UnicodeDecodeError as error:
            line = lines_before + block.count(b"\n", 0, error.start) + 1
            raise bad_sample(f"line {line} of {source}", "the text is not UTF-8") from None
        lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
        kept = np.flatnonzero(~matches(lines, r"\s*(?:#.*)?").to_numpy(zero_copy_only=False))
        for family, kind in map(dict.values, pc.extract_regex(lines, _TYPE).drop_null().to_pylist()):
            bounds |= (
                {f"{_unquoted(family)}_bucket": "le"}
                if kind == "histogram"
                else {_unquoted(family): "quantile"}
            )
        place = partial(_place, kept + lines_before + 1, source)
        fields = pc.extract_regex(lines.take(kept), _SAMPLE)
        if fields.null_count:
            first = int(fields.is_null().to_numpy(zero_copy_only=False).argmax())
            _refuse(lines[int(kept[first])].as_py(), place(first))
        spellings = fields.field("series").dictionary_encode()
        codes, distinct = spellings.indices.to_numpy(), spellings.dictionary.to_pylist()
        for code, spelling in enumerate(distinct):
            if known.setdefault(spelling, len(labels)) == len(labels):
                labels.append(_labels(spelling, partial(_first_place, place, codes, code)))
        series = np.array([known[spelling] for spelling in distinct], np.int32)[codes]
        values = numbers(fields.field("value"), place, "value")
        times = from_seconds(numbers(fields.field("time"), place, "timestamp"), place)
        parts.append((series, times, values))
        lines_before += len(lines) - 1
    labels = [_normalized(each, bounds) for each in labels] if bounds else labels
    series, times, values = map(np.concatenate, zip(*parts, strict=True))
    return Samples(labels, series, times, values)


def _normalized(series: str, bounds: Mapping[str, str]) -> str:
    """With a bucket's `le` or a summary's `quantile` spelled as Prometheus 3 stores it, such as 1.0 for 1."""
    labels = decode(series)
    name = bounds.get(labels.get(NAME, ""), "")
    if not re.fullmatch(FLOAT_PATTERN, text := labels.get(name, "")):
        return series
    spelled = shortest(float(text) + 0.0)  # which makes -0 into 0
    return with_label(series, name, spelled + ".0" * spelled.lstrip("-").isdigit())


def _blocks(read: Callable[[int], bytes]) -> Iterator[bytes]:
    """Whole lines; at least one block."""
    rest = b""
    while more := read(_BLOCK):
        whole, newline, rest = (rest + more).rpartition(b"\n")
        if newline:
            yield whole + newline
    yield rest


def _place(line_numbers: Array, source: str, position: int) -> str:
    return f"line {line_numbers[position]} of {source}"


def _first_place(place: Callable[[int], str], codes: Array, code: int) -> str:
    return place(int((codes == code).argmax()))


def _refuse(line: str, place: str) -> None:
    if re.match(rf"\s*(?:{_SERIES})\s+\{{[^\"]*\b(?:schema|g?count):", line):
        raise native_histogram(place)
    if re.fullmatch(rf"\s*(?:{_SERIES})\s+\S+(?:{_EXEMPLAR})?\s*", line):
        raise bad_sample(place, f"a sample needs both a value and a timestamp: {line[:200]!r}")
    raise bad_sample(place, f'expected name{{label="text",...}} value timestamp, not {line[:200]!r}')


def _labels(spelling: str, place: Callable[[], str]) -> str:
    name, _, inside = spelling.partition("{")
    labels, inside, at = {NAME: name.strip()} if name else {}, inside[:-1].strip(), 0
    while at < len(inside):
        found = _LABEL.match(inside, at)
        if not found or not (found[2] or found[1].startswith('"')) or found[1] == '""':
            raise bad_sample(place(), f'expected label="text", not {inside[at:][:200]!r}')
        label, value = (_unquoted(found[1]), found[2]) if found[2] else (NAME, found[1])
        if label in labels:
            raise bad_sample(place(), f'the label "{label}" is given twice')
        labels[label], at = _unquoted(value), found.end()
    return label_set(labels, place)


def _unquoted(text: str) -> str:
    if not text.startswith('"'):
        return text
    return re.sub(r'\\([\\"n])', lambda escape: "\n" if escape[1] == "n" else escape[1], text[1:-1])
