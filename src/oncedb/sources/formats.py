"""What a file's name and first bytes say of it, and what Parquet files carry beyond their own types."""

from __future__ import annotations

import codecs
import os
import re

FORMATS = {
    **dict.fromkeys(("parquet", "parq", "pq"), "parquet"),
    **dict.fromkeys(("csv", "tsv", "tab", "txt", "tbl"), "csv"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
}
CODECS = {"gz": "gzip", "zst": "zstd", "bz2": "bz2", "lz4": "lz4", "xz": "xz", "zip": "zip"}

# A key of a Parquet file's metadata: a JSON object of type names, for the columns that the file cannot
# type itself. Those are INTERVALs, which are held as text, and the keys in the names of its folders.
TYPES_KEY = b"oncedb.types"

_MARKS = {  # UTF-32's start as UTF-16's do
    "utf-8-sig": (codecs.BOM_UTF8,),
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
_ENDING = re.compile(rf"(?:\.(\w+?))??(?:\.({'|'.join(CODECS)}))?$", re.IGNORECASE)


def is_url(path: str) -> bool:
    return "://" in path and bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", path))


def without_query(path: str) -> str:
    """A web address up to its `?` or `#`. In any other path those are ordinary."""
    return re.split("[?#]", path)[0] if path[:8].lower().startswith(("http://", "https://")) else path


def ending(path: str) -> tuple[str, str | None]:
    """The extension and the codec: "csv" and "gzip" for `a.CSV.gz`."""
    match = _ENDING.search(without_query(path))
    assert match
    return (match[1] or "").lower(), CODECS.get((match[2] or "").lower())


def file_stem(path: str) -> str:
    """`orders` for `data/orders.csv.gz`."""
    return _ENDING.sub("", os.path.basename(os.path.normpath(without_query(path))), count=1)


def marked_encoding(head: bytes) -> str | None:
    """The one that a byte-order mark names. Its decoder drops the mark."""
    return next((name for name, marks in _MARKS.items() if head.startswith(marks)), None)
