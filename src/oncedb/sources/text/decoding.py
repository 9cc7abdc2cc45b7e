"""A file as a stream of UTF-8, whatever its compression and encoding, cut into blocks of whole records."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import pyarrow as pa

from oncedb.caching import cached_property
from oncedb.errors import FileError
from oncedb.sources.compiled import SLACK
from oncedb.sources.formats import CODECS, marked_encoding
from oncedb.sources.options import FileOptions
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
_ENCODING_HINT = "Name its encoding, as in encoding = 'windows-1252', 'utf-16-le', 'shift_jis' or 'gbk'."


class Block:
    """Whole records. They start its buffer, which ends with `SLACK` zeros."""

    def __init__(self, number: int, offset: int, buffer: bytes, size: int, *, is_last: bool = False) -> None:
        self.number, self.buffer, self.size, self.is_last = number, buffer, size, is_last
        self.offset = offset  # in the UTF-8 stream
        self.found: dict[object, Any] = {}  # what its reader has parsed of it
        self.rows: int | None = None

    @cached_property
    def data(self) -> bytes:
        return self.buffer[: self.size]

    def up_to(self, size: int) -> Block:
        return Block(self.number, self.offset, self.buffer, size, is_last=self.is_last)


def text_files(files: Sequence[File], options: FileOptions) -> list[TextFile]:
    among = [*CODECS.values(), "auto", "auto_detect", "none", "uncompressed"]
    codec = options.choice("compression", among=among)
    if encoding := options.text("encoding"):
        try:
            "".encode(encoding)
            encoding = codecs.lookup(encoding).name
            encoding += "-le" if encoding in ("utf-16", "utf-32") else ""  # unless a mark says otherwise
        except (LookupError, ValueError):
            raise options.invalid("encoding", encoding, "an encoding such as 'windows-1252'") from None
    return [TextFile(file, None if codec in ("auto", "auto_detect") else codec, encoding) for file in files]


class TextFile(NamedTuple):
    file: File
    codec: str | None  # None: the first bytes tell
    encoding: str | None

    def head(self, size: int) -> tuple[bytes, bool]:
        """At least `size` bytes if there are as many, and whether that is all."""
        data = b""
        with closing(self._chunks(size)) as chunks:
            for chunk in chunks:
                if len(data) >= size:
                    return data, False
                data += chunk
        return data, True

    def blocks(self, start: int, cut: Callable[[Block], int]) -> Generator[Block]:
        """From the offset `start`. `cut` gives the end of the last whole record in a block, or 0.

        The last block is the only one that may be empty, and it is a short one only if the file is.
        """
        pending, skip, enough = Block(0, start, bytes(SLACK), 0), start, BLOCK_BYTES
        for chunk in self._chunks(BLOCK_BYTES):
            end = 0
            if pending.size >= enough // 8 and len(chunk) >= BLOCK_BYTES // 8:
                if end := cut(pending):
                    yield pending.up_to(end)
                    enough = BLOCK_BYTES
                elif (enough := 4 * pending.size) > 4 * LONGEST_RECORD:
                    raise self.error(pending.offset, "this record is over 256 MB; is a quote never closed?")
            buffer = b"".join((pending.buffer[end : pending.size], chunk[skip:], bytes(SLACK)))
            pending = Block(pending.number + (end > 0), pending.offset + end, buffer, len(buffer) - SLACK)
            skip = max(skip - len(chunk), 0)
        pending.is_last = True
        yield pending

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
            data = stream.read(size // 4)  # the first are short, for a LIMIT
            encoding = self._encoding(data)
            decoder = codecs.getincrementaldecoder(encoding)()
            while True:
                state = decoder.getstate()
                try:
                    is_ready = encoding.startswith("utf-8") and state == (b"", 0) and data.isascii()
                    text = data if is_ready else decoder.decode(data, final=not data).encode()
                except UnicodeDecodeError as error:
                    decoder.setstate((b"", state[1]))
                    bad = error.object[error.start :]
                    if text := decoder.decode((state[0] + data)[: -len(bad)]).encode():
                        yield text
                    shown = text[-15:].rpartition(b"\n")[2] + bad[:15].partition(b"\n")[0]
                    problem = f"{repr(shown)[1:]} is not {encoding.removesuffix('-sig').upper()}"
                    raise self.error(offset + len(text), problem, _ENCODING_HINT) from None
                if text:
                    offset += len(text)
                    yield text
                if not data:
                    break
                data = stream.read(size if offset >= size else size // 4)
        self.file.require_unchanged()

    def _encoding(self, head: bytes) -> str:
        for magic, kind in _OTHER_FORMATS.items():
            if head.startswith(magic):
                raise FileError(f'cannot read "{self.file.path}" as text: it is {kind}')
        encoding = marked_encoding(head) or self.encoding
        if not encoding and re.match(rb"[^\r\n]*[\r\n]?\0", head[:400]):  # as in UTF-16 without a mark
            raise FileError(f'"{self.file.path}", line 1: a zero byte is not text', hint=_ENCODING_HINT)
        return encoding or "utf-8"

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with self.file.open() as stream:
            head = stream.read_at(10, 0)
            found = next((name for magic, name in _MAGIC.items() if re.match(magic, head)), None)
            codec = self.codec or found
            stream.seek(0)
            if codec not in ("xz", "zip"):  # which Arrow lacks
                yield pa.CompressedInputStream(stream, codec) if codec in CODECS.values() else stream
                return
            import lzma
            import zipfile
            import zlib

            try:
                with lzma.open(stream) if codec == "xz" else self._member(zipfile.ZipFile(stream)) as plain:
                    yield plain
            except (lzma.LZMAError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
                raise FileError(f'cannot read "{self.file.path}": {error}') from None

    def _member(self, archive: Any) -> Any:
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX/)", name)]
        if "[Content_Types].xml" in names:
            raise FileError(f'"{self.file.path}" is an Excel workbook', hint="Save it as CSV.")
        if len(names) != 1:
            raise FileError(f'cannot read "{self.file.path}": it holds {len(names)} files, not one')
        return archive.open(names[0])
