"""Finds the files that a path, a glob, a folder or a list of them names, and notices when they change."""

from __future__ import annotations

import glob
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import field
from functools import cache
from typing import IO

import pyarrow as pa

from oncedb.data_classes import dataclass
from oncedb.errors import FileError, InvalidInputError, UnsupportedError
from oncedb.sources.formats import FORMATS, ending

STANDARD_INPUT = "/dev/stdin"

_CLOCK_TICK, _COARSE_CLOCK_TICK = 20 * 10**6, 2 * 10**9  # ns; some file systems keep only whole seconds

# A numbered file without a format in its name, such as Hive's `000000_0` and Spark's `part-00000-….c000`.
_PART = re.compile(r"(?=.*\d)[^.]*(\.c?\d+)?(\.(gz|zst|bz2|lz4|snappy|deflate|lzo))?", re.IGNORECASE)
_LOGGED_TABLES = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}  # a log says which of the files count


@dataclass(frozen=True)
class File:
    """A file as it was when it was found."""

    path: str
    size: int
    stamp: tuple[int, ...]  # whatever else changes when it is rewritten or replaced
    root: str = field(default="", compare=False)  # the start of the path, which the user spelled out
    base: str = field(default="", compare=False)  # where a relative path starts, if not the current folder

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """Any failure inside names the file. It closes with its last user, such as a thread of Arrow's."""
        with reading(self.path):
            stream = pa.OSFile(os.fsencode(_location(self.path, self.base)))
            self.require_unchanged()
            yield stream

    def was_settled_by(self, time_ns: int) -> bool:
        """Whether a later write would get another stamp. Within one tick of the clock it may get the same."""
        changed = self.stamp[-1]
        return abs(time_ns - changed) > (_CLOCK_TICK if changed % 10**9 else _COARSE_CLOCK_TICK)

    def require_unchanged(self) -> None:
        if _found(self.path, self.root, self.base) != self:
            raise FileError(f'"{self.path}" changed while it was being read')


@dataclass(frozen=True)
class Listing:
    """Files that have been found, to be read in place of whatever their patterns match by now."""

    files: tuple[File, ...]
    base: str  # the finder's current folder

    def seen_from_here(self) -> Listing:
        """For another process, maybe on another machine, where only sizes and times are sure to agree."""
        here = tuple(_found(file.path, file.root, self.base) for file in self.files)
        for theirs, ours in zip(self.files, here, strict=True):
            if (theirs.size, theirs.stamp[-2:]) != (ours.size, ours.stamp[-2:]):
                raise FileError(f'"{ours.path}" has changed since the query began, or is another file here')
        return Listing(here, self.base)


@contextmanager
def reading(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, pa.ArrowException, UnicodeError) as error:
        raise FileError(f'cannot read "{path}": {getattr(error, "strerror", None) or error}') from None


def patterns_of(paths: object) -> list[str]:
    patterns = []
    for path in paths if isinstance(paths, list | tuple) else [paths]:
        if not isinstance(path, str | os.PathLike) or "\0" in (text := os.fsdecode(path)):
            raise InvalidInputError(f"expected the path of a file, not {path!r}")
        if "://" in text:
            raise UnsupportedError(f'cannot read "{text}": URLs are not supported')
        patterns.append(os.path.expanduser(text))
    if not patterns:
        raise InvalidInputError("the list of files is empty")
    return patterns


def find(patterns: list[str], format: str | None) -> list[File]:
    """A folder stands for the files of a format below it, or for None those of any that we read."""
    files = []
    for pattern in patterns:
        if os.path.isdir(pattern):
            root, paths = pattern, sorted(_below(pattern, format))
        elif os.path.exists(pattern) or glob.escape(pattern) == pattern:
            root, paths = pattern, [pattern]
        else:
            root = re.split(r"[*?[]", pattern)[0]
            matches = filter(os.path.isfile, glob.glob(pattern, recursive=True))
            paths = sorted(path for path in matches if os.path.basename(path) != "_SUCCESS")
        if not paths:
            raise FileError(f'no file matches "{pattern}"')
        files += [_found(path, root) for path in paths]
    return files


def _below(folder: str, format: str | None) -> Iterator[str]:
    """Passes over what Hive and Spark take for hidden: `.x`, and `_x` unless it is a partition."""
    with reading(folder), os.scandir(folder) as listing:
        entries = list(listing)
    for entry in entries:
        if table := _LOGGED_TABLES.get(entry.name):
            raise UnsupportedError(
                f'cannot read "{folder}": {table} tables are not supported',
                hint="Their files can hold deleted rows. To read those too, give a glob: '**/*.parquet'.",
            )
        if entry.name[0] == "." or (entry.name[0] == "_" and "=" not in entry.name):
            continue
        if entry.is_dir():
            yield from _below(entry.path, format)
        elif _PART.fullmatch(entry.name) and ending(entry.name)[0] not in FORMATS:
            with reading(entry.path):
                yield from [entry.path] if entry.stat().st_size else []  # Hive leaves empty ones
        elif (found := format_of(entry.path)) and format in (None, found):
            yield entry.path


def format_of(path: str) -> str | None:
    """By its name or, if that names no kind of file, by Parquet's first bytes."""
    extension, name = ending(path)[0], os.path.basename(path)
    if extension in FORMATS or (extension and not _PART.fullmatch(name)) or not os.path.isfile(path):
        return FORMATS.get(extension)
    with reading(path), open(_location(path, ""), "rb") as stream:
        return "parquet" if stream.read(4) == b"PAR1" else None


def _location(path: str, base: str) -> str:
    return _saved_input().name if path == STANDARD_INPUT else os.path.join(base, path)


@cache
def _saved_input() -> IO[bytes]:
    """A source is read more than once, and a pipe cannot be. The copy goes when the process ends."""
    saved = tempfile.NamedTemporaryFile(prefix="oncedb-stdin-")  # noqa: SIM115
    with open(0, "rb", closefd=False) as stream:
        shutil.copyfileobj(stream, saved)
    saved.flush()
    return saved


def _found(path: str, root: str, base: str = "") -> File:
    with reading(path):
        status = os.stat(_location(path, base))
    if not stat.S_ISREG(status.st_mode):
        raise FileError(f'cannot read "{path}": it is not a regular file')
    stamp = status.st_dev, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
    return File(path, status.st_size, stamp, root, base)
