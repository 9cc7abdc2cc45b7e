"""Text that a spreadsheet would run. CSV has it after an apostrophe, which our reader takes off again."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncedb.columns.vectors import Array
from oncedb.sources.arrays import flags_of, from_numpy, mask_of, text_buffers

_CALL = r"\pL[\w.]*\s*\(|\|.*!"  # SUM(, or a command as in cmd|'/c calc'!A0
_REFERENCE = r"\b[a-z]{1,3}\$?\d+\b|\br\d*c\d+\b|\b[a-z]{1,3}:\$?[a-z]{1,3}\b|\S![\w$]|\w\["
_BEFORE = r"(?is)^'*\s*"  # so text that already has apostrophes gets one more, and keeps its own
_FORMULA = rf"{_BEFORE}(?:[=\x{{ff1d}}]|[-+@].*(?:{_CALL}|{_REFERENCE}))"
_NAME_OR_PHONE = rf"{_BEFORE}(?:@[\w.@-]+|\+[\d ().-]+ (?:x|ext)\d+)$"
_PADDING, _SIGNS = b"' \t\r\n\f", b"=+-@\xef"  # the last is how a full-width `=` starts


def escaped(text: pa.Array) -> pa.Array:
    runs = _formulas(text, _PADDING + _SIGNS)
    return pc.if_else(mask_of(runs), pc.utf8_replace_slice(text, 0, 0, "'"), text) if runs.any() else text


def unescaped(text: pa.Array) -> pa.Array:
    marked = _formulas(text, b"'")
    return pc.if_else(mask_of(marked), pc.utf8_replace_slice(text, 0, 1, ""), text) if marked.any() else text


def _formulas(text: pa.Array, firsts: bytes) -> Array:
    """Which values are formulas that start with one of those bytes."""
    offsets, data = text_buffers(text)
    found = np.zeros(len(text), np.bool_)
    if not len(data):
        return found
    first = data.take(offsets[:-1], mode="clip")
    if len(rows := np.flatnonzero(np.isin(first, list(firsts), kind="sort"))):
        second = data.take(offsets[rows] + 1, mode="clip")
        rows = rows[np.isin(first[rows], list(_SIGNS)) | np.isin(second, list(_PADDING + _SIGNS))]
        text = text.take(from_numpy(rows, pa.int64()))
        runs, is_spared = (flags_of(pc.match_substring_regex(text, p)) for p in (_FORMULA, _NAME_OR_PHONE))
        found[rows] = runs & ~is_spared
    return found
