"""Reads OpenMetrics text as a stream, and the dialect of it that `promtool tsdb dump-openmetrics` writes."""

from __future__ import annotations

import codecs
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from oncedb.errors import InvalidInputError
from oncedb.functions.promql.labels import NAME, decode, with_label
from oncedb.functions.promql.numbers import FLOAT_PATTERN
from oncedb.metrics import go_literals
from oncedb.metrics.samples import NO_SAMPLES, PIECE, Samples, bad_sample, in_pieces, label_set
from oncedb.metrics.stale_markers import StaleMarkers
from oncedb.metrics.text_lines import DUMPED_LINE, EOF, METRIC, QUOTED, Lines, split_lines

_BLOCK = 1 << 23  # bytes
_BEYOND_CHANCE = 1000  # so many lines do not have a dump's form by accident
_TYPE = rf"^[ \t]*#[ \t]*TYPE[ \t]+(?P<family>{METRIC}|{QUOTED})[ \t]+(?P<kind>histogram|summary)\s*$"
_LABEL = re.compile(rf"\s*([a-zA-Z_]\w*|{QUOTED})\s*(?:=\s*({QUOTED})\s*)?(?:,\s*|$)", re.ASCII)
_DUMPED_LABEL = re.compile(rf"([^=]+)=({QUOTED}),?")
_LAST_LINE = re.compile(rf"(?:{EOF}|{DUMPED_LINE})?\s*")


def openmetrics_samples(
    read: Callable[[int], bytes], source: str, is_pipe: bool = False
) -> Iterator[Samples]:
    """`read` gives up to so many bytes of the text. A dump without its end is an error in a pipe.

    In a file it is a warning, since a script's text may have the same form and need not say `# EOF`.
    """
    reader = _Reader(source, is_pipe)
    for piece in in_pieces(reader.parts(read)):
        bounds = reader.bounds
        yield replace(piece, labels=[_normalized(each, bounds) for each in piece.labels]) if bounds else piece


class _Reader:
    """Takes the text for a dump, or several in a row, until a block of it has another form."""

    def __init__(self, source: str, is_pipe: bool) -> None:
        self.bounds: dict[str, str] = {}  # for each histogram's buckets and each summary, its numeric label
        self._source, self._is_pipe = source, is_pipe
        self._lines = 0
        self._may_be_dump = True
        self._dump: StaleMarkers | None = None  # of one that has begun and not ended
        self._finished = pa.array([], pa.large_string())  # some series that it has left behind
        # Label sets by their spelling: those met in the last samples, and in as many before them.
        self._known: dict[str, str] = {}
        self._known_before: dict[str, str] = {}
        self._samples = 0

    def parts(self, read: Callable[[int], bytes]) -> Iterator[Samples]:
        for block in _blocks(read):
            if not self._lines:
                block = block.removeprefix(codecs.BOM_UTF8)
            if not block.endswith(b"\n"):
                self._require_whole_line(block)
                block += b"\n"
            if b"\r" in block:
                block = block.replace(b"\r\n", b"\n")
            for part in _cut_after(f"{EOF}\n".encode(), block) if self._may_be_dump else [block]:
                yield from self._read(part)
        if self._is_pipe and not self._lines:
            raise InvalidInputError(f"{self._source} is empty", hint="Did the program that writes it fail?")
        if self._dump:
            if self._is_pipe:
                raise self._cut_short()
            warnings.warn(f"{self._cut_short().message}; what it has is loaded", stacklevel=1)
            yield from self._end_dump()

    def _read(self, block: bytes) -> Iterator[Samples]:
        lines = split_lines(block, self._lines, self._source, self._may_be_dump)
        if self._dump and lines.is_dump and pc.is_in(lines.spellings, self._finished).true_count:
            lines = split_lines(block, self._lines, self._source, may_be_dump=False)
        if self._dump and not lines.is_dump and self._lines >= _BEYOND_CHANCE:
            change = f"{self._source} stops looking like a dump of promtool's after line {self._lines}"
            warnings.warn(f"{change}; from there on, no NaN is taken for a stale marker", stacklevel=1)
        self._lines += lines.count
        self._may_be_dump = lines.is_dump
        if not lines.is_dump:
            yield from self._end_dump()
            self._note_bounds(lines)
            yield Samples(self._label_sets(lines), lines.series, lines.times, lines.values)
            return
        if len(lines.times):
            spellings = enumerate(lines.spellings.to_pylist())
            labels = [_dumped_labels(text, partial(_first_place, lines, code)) for code, text in spellings]
            if not self._dump:
                self._dump, self._finished = StaleMarkers(), lines.spellings[:-1]
            yield self._dump.add(Samples(labels, lines.series, lines.times, lines.values))
        if EOF in lines.comments.to_pylist():
            yield from self._end_dump()

    def _end_dump(self) -> Iterator[Samples]:
        if self._dump:
            yield self._dump.add(NO_SAMPLES, is_last=True)
        self._dump = None

    def _require_whole_line(self, last: bytes) -> None:
        """Half a timestamp would pass for a whole one."""
        is_sure = self._is_pipe or self._lines >= _BEYOND_CHANCE
        if self._dump and is_sure and not _LAST_LINE.fullmatch(last.decode(errors="replace")):
            raise self._cut_short()

    def _cut_short(self) -> InvalidInputError:
        return InvalidInputError(
            f'{self._source} looks like a dump of promtool\'s that was cut short: no "{EOF}" follows '
            f"line {self._lines}",
            hint=f'Did promtool fail? If the text is whole, end it with the line "{EOF}".',
        )

    def _note_bounds(self, lines: Lines) -> None:
        for family, kind in map(dict.values, pc.extract_regex(lines.comments, _TYPE).drop_null().to_pylist()):
            suffix, label = ("_bucket", "le") if kind == "histogram" else ("", "quantile")
            self.bounds[_unquoted(family) + suffix] = label

    def _label_sets(self, lines: Lines) -> list[str]:
        if self._samples >= PIECE:
            self._known, self._known_before, self._samples = {}, self._known, 0
        self._samples += len(lines.times)
        known, spellings = self._known, lines.spellings.to_pylist()
        for code, text in enumerate(spellings):
            if text not in known:
                known[text] = self._known_before.get(text) or _labels(
                    text, partial(_first_place, lines, code)
                )
        return [known[text] for text in spellings]


def _blocks(read: Callable[[int], bytes]) -> Iterator[bytes]:
    """Whole lines, and at last any line that has no line break."""
    rest = b""
    while more := read(_BLOCK):
        if end := more.rfind(b"\n") + 1:
            yield rest + memoryview(more)[:end]
            rest = b""
        rest += more[end:]
    if rest:
        yield rest


def _cut_after(separator: bytes, block: bytes) -> list[bytes]:
    *parts, rest = block.split(separator) if separator[:1] in block else [block]  # one byte is found faster
    return [part + separator for part in parts] + [rest] * bool(rest)


def _normalized(series: str, bounds: Mapping[str, str]) -> str:
    """With a bucket's `le` or a summary's `quantile` spelled as Prometheus 3 stores it, such as 1.0 for 1."""
    labels = decode(series)
    name = bounds.get(labels.get(NAME, ""), "")
    if not re.fullmatch(FLOAT_PATTERN, text := labels.get(name, "")):
        return series
    spelled = go_literals.shortest(float(text) + 0.0)  # which makes -0 into 0
    return with_label(series, name, spelled + ".0" * spelled.lstrip("-").isdigit())


def _first_place(lines: Lines, code: int) -> str:
    return lines.place(int((lines.series == code).argmax()))


def _dumped_labels(spelling: str, place: Callable[[], str]) -> str:
    name, _, inside = spelling.partition("{")
    labels = {NAME: name} if name else {}
    for label, value in _DUMPED_LABEL.findall(inside[:-1]):
        if label in labels:
            raise bad_sample(place(), f'the label "{label}" is given twice')
        try:
            labels[label] = go_literals.unquoted(value)
        except ValueError:  # bytes that are not UTF-8, which Prometheus once stored, stay escaped
            labels[label] = _unquoted(value)
    return label_set(labels, place)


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
