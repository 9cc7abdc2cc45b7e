"""A file as a stream of UTF-8, whatever its compression and encoding, cut into blocks of whole records."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from oncedb.errors import FileError
from oncedb.sources.formats import CODECS
from oncedb.sources.options import Options
from oncedb.sources.paths import File

BLOCK_BYTES = 1 << 22
LONGEST_RECORD = 1 << 28

_MAGIC = {
    rb"\x1f\x8b": "gzip",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": "bz2",
    rb"\x04\x22\x4d\x18": "lz4",
    rb"\xfd7zXZ\x00": "xz",
    rb"PK\x03\x04": "zip",
}
_OTHER_FORMATS = {
    b"PAR1\x15": "a Parquet file",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"%PDF-": "a PDF document",
    b"SQLite format 3\0": "a SQLite database",
}
_MARKS = {  # UTF-32's start as UTF-16's do
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_WESTERN = "cp1252"
_NOT_WESTERN = re.compile(
    rb"""[\x81\x8d\x8f\x90\x9d]  # Windows-1252 has no such bytes
    | ([\x80-\xff]) (?!\1) [\x80-\x9f\xa1-\xff]{3}  # words in other scripts
    | (?<=[A-Za-z]) [\x83\x86-\x8b\x9b\xa3-\xa6\xb3\xb9\xbc-\xbf] [a-z]  # other Latin letters show as symbols
    | (?P<utf8> [\xc2-\xc5][\x80-\xbf] | \xe2[\x80-\x82][\x80-\xbf] )""",
    re.VERBOSE,
)
_ENCODING_HINT = "Name its encoding, as in encoding = 'windows-1252', 'windows-1251', 'shift_jis' or 'gbk'."


class Block(NamedTuple):
    offset: int  # in the UTF-8 stream
    data: bytes
    is_last: bool


class Storage(NamedTuple):
    """The options that say how text is stored. None is for us to find out."""

    codec: str | None
    encoding: str | None

    @staticmethod
    def of(options: Options) -> Storage:
        codec = options.choice(
            "compression", among=[*CODECS.values(), "auto", "auto_detect", "none", "uncompressed"]
        )
        if encoding := options.text("encoding"):
            try:
                "".encode(encoding)
                encoding = codecs.lookup(encoding).name.removesuffix("-sig")
            except (LookupError, ValueError):
                raise options.invalid("encoding", encoding, "an encoding such as 'windows-1252'") from None
        return Storage(None if codec in ("auto", "auto_detect") else codec, encoding or None)


class TextFile:
    def __init__(self, file: File, storage: Storage) -> None:
        self.file = file
        self._storage = storage

    def head(self, size: int) -> tuple[bytes, bool]:
        """At least `size` bytes if there are as many, and whether that is all."""
        data = b""
        with closing(self._chunks(size)) as chunks:
            for chunk in chunks:
                if len(data) >= size:
                    return data, False
                data += chunk
        return data, True

    def blocks(self, start: int, cut: Callable[[bytes], int]) -> Generator[Block]:
        """From the offset `start`. `cut` gives the end of the last whole record in some bytes, or 0.

        The last block is the only one that may be empty, and it is a short one only if the file is.
        """
        pending, offset, skip, enough = b"", start, start, BLOCK_BYTES
        for chunk in self._chunks(BLOCK_BYTES):
            if len(pending) >= enough // 2 and len(chunk) >= BLOCK_BYTES // 8:
                if end := cut(pending):
                    yield Block(offset, pending[:end], False)
                    pending, offset, enough = pending[end:], offset + end, BLOCK_BYTES
                elif (enough := 4 * len(pending)) > 4 * LONGEST_RECORD:
                    raise self.error(
                        offset, "this record does not end within 256 MB; is a quote never closed?"
                    )
            pending += chunk[skip:]
            skip = max(skip - len(chunk), 0)
        yield Block(offset, pending, True)

    def error(self, offset: int, problem: str, hint: str | None = None) -> FileError:
        return FileError(f"{self.place(offset)}: {problem}", hint=hint)

    def place(self, offset: int) -> str:
        return f'"{self.file.path}", line {self.line_at(offset)}'

    def line_at(self, offset: int) -> int:
        """Reads the file again, since only an error needs its lines counted."""
        lines, last = 1, b""
        with closing(self._chunks(BLOCK_BYTES)) as chunks:
            while offset > 0 and (chunk := next(chunks, b"")[:offset]):
                lines += chunk.count(b"\n") + chunk.count(b"\r") - (last + chunk).count(b"\r\n")
                offset, last = offset - len(chunk), chunk[-1:]
        return lines

    def _chunks(self, size: int) -> Generator[bytes]:
        """None is empty. Before it raises on a byte that is not text, it gives everything up to there."""
        offset = 0
        with self._open() as stream:
            data = stream.read(size)
            decoder = _Decoder(self._encoding(data))
            data = data.removeprefix(next((mark for mark in _MARKS if data.startswith(mark)), b""))
            while True:
                text, problem = decoder.decode(data)
                if text:
                    offset += len(text)
                    yield text
                if problem:
                    raise self.error(offset, problem, _ENCODING_HINT)
                if not data:
                    break
                data = stream.read(size)
        self.file.require_unchanged()

    def _encoding(self, head: bytes) -> str | None:
        """None for UTF-8 or Windows-1252, which differ only from the first byte that is not ASCII."""
        for magic, kind in _OTHER_FORMATS.items():
            if head.startswith(magic):
                raise FileError(f'cannot read "{self.file.path}" as text: it is {kind}')
        if marked := next((name for mark, name in _MARKS.items() if head.startswith(mark)), None):
            return marked
        if self._storage.encoding not in (None, "utf-16"):
            return self._storage.encoding
        even, odd = head[:400:2].count(0), head[1:400:2].count(0)
        if self._storage.encoding or max(even, odd) > 4 * min(even, odd) + min(len(head), 400) // 8:
            return "utf-16-be" if even > odd else "utf-16-le"
        if re.match(rb"[^\r\n]*\0[^\r\n]*[\x01-\x08]|\0", head[:400]):
            raise FileError(f'cannot read "{self.file.path}": it is not text', hint=_ENCODING_HINT)
        return None

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with self.file.open() as stream:
            head = stream.read_at(10, 0)
            found = next((name for magic, name in _MAGIC.items() if re.match(magic, head)), None)
            stream.seek(0)
            codec = self._storage.codec or found
            if codec in ("xz", "zip"):
                with self._unpacked(stream, codec) as unpacked:
                    yield unpacked
            else:
                yield pa.CompressedInputStream(stream, codec) if codec in CODECS.values() else stream

    @contextmanager
    def _unpacked(self, stream: pa.NativeFile, codec: str) -> Iterator[Any]:
        """The two that Arrow lacks."""
        import lzma
        import zipfile
        import zlib

        path = self.file.path
        try:
            if codec == "xz":
                with lzma.open(stream) as unpacked:
                    yield unpacked
                return
            with zipfile.ZipFile(stream) as archive:
                names = [
                    name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX/)", name)
                ]
                if "[Content_Types].xml" in names:
                    raise FileError(
                        f'cannot read "{path}" as text: it is an Excel workbook', hint="Save it as CSV."
                    )
                if len(names) != 1:
                    raise FileError(f'cannot read "{path}": it holds {len(names)} files, not one')
                with archive.open(names[0]) as member:
                    yield member
        except (lzma.LZMAError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise FileError(f'cannot read "{path}": {error}') from None


class _Decoder:
    def __init__(self, encoding: str | None) -> None:
        self._encoding = encoding
        self._is_guess = encoding is None
        self._decoder = codecs.getincrementaldecoder(encoding or "utf-8")()

    def decode(self, data: bytes) -> tuple[bytes, str | None]:
        """The UTF-8 of the next bytes, up to any problem. No bytes stand for the end."""
        held = self._decoder.getstate()[0]
        if not held and self._encoding in (None, "utf-8", _WESTERN) and data.isascii():
            return data, None
        if self._is_guess and self._encoding == _WESTERN:
            return self._western(data)
        try:
            text = self._decoder.decode(data, final=not data)
        except UnicodeError as error:
            data, start = held + data, getattr(error, "start", 0)
            if self._encoding is None and data[:start].isascii():
                self._encoding = _WESTERN
                self._decoder.reset()
                return self._western(data)
            good = data[:start].decode(self._encoding or "utf-8", "replace").encode()
            return good, f"{_around(data, start)} is not {(self._encoding or 'utf-8').upper()}"
        if self._encoding is None and not text.isascii():
            self._encoding = "utf-8"
        return text.encode(), None

    def _western(self, data: bytes) -> tuple[bytes, str | None]:
        """Only the bytes above ASCII and their neighbours are searched, which is much quicker."""
        array = np.frombuffer(data, np.uint8)
        near = (high := array > 127).copy()
        near[1:] |= high[:-1]
        near[:-1] |= high[1:]
        if not (fault := _NOT_WESTERN.search(array[near].tobytes())):
            return data.decode(_WESTERN).encode(), None
        end = int(np.flatnonzero(near)[fault.start()])
        problem = (
            "is UTF-8, but earlier text is not" if fault["utf8"] else "is neither UTF-8 nor Western text"
        )
        return data[:end].decode(_WESTERN).encode(), f"{_around(data, end)} {problem}"


def _around(data: bytes, position: int) -> str:
    before = data[max(position - 15, 0) : position].rpartition(b"\n")[2]
    return repr(before + data[position : position + 15].partition(b"\n")[0])[1:]
