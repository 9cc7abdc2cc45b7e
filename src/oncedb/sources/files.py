"""Finds the files that a path, a glob or a list of them names, and notices when they change."""

from __future__ import annotations

import glob
import os
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

import pyarrow as pa

from oncedb.errors import FileError, InvalidInputError, UnsupportedError
from oncedb.sources.source import Source


class FileSource(Source):
    def __init__(self, paths: object) -> None:
        """`paths` is a path or a glob, or a list or tuple of them."""
        self._patterns = _patterns(paths)
        self.paths = _expand(self._patterns)
        self._identities = {path: _identity(path) for path in self.paths}
        self.fingerprint = tuple((path, self._identities[path]) for path in self.paths)
        self._size = sum(self._identities[path][0] for path in self.paths)

    def is_current(self) -> bool:
        try:
            return self.fingerprint == tuple((path, _identity(path)) for path in _expand(self._patterns))
        except FileError:
            return False

    @contextmanager
    def _open(self, path: str) -> Iterator[pa.NativeFile]:
        """The file, if it is still the one whose schema was read. Any failure inside names it.

        It closes with its last user, since Arrow's threads may still be reading ahead.
        """
        with reading(path):
            file = pa.OSFile(path)
            if _identity(path) != self._identities[path]:
                raise FileError(f'"{path}" changed while it was being read')
            yield file


@contextmanager
def reading(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, UnicodeError) as error:
        raise FileError(f'cannot read "{path}": {getattr(error, "strerror", None) or error}') from None


def refuse_other_options(function: str, options: Mapping[str, object], known: Collection[str]) -> None:
    for name in options:
        if name not in known:
            raise UnsupportedError(f'the option "{name}" of {function} is not supported')


def _patterns(paths: object) -> list[str]:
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


def _expand(patterns: list[str]) -> list[str]:
    paths = []
    for pattern in patterns:
        if os.path.exists(pattern) or glob.escape(pattern) == pattern:
            paths.append(pattern)
        elif matches := sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True))):
            paths += matches
        else:
            raise FileError(f'no file matches "{pattern}"')
    return paths


def _identity(path: str) -> tuple[int, ...]:
    """A file's size, then whatever else changes when it is rewritten or replaced."""
    with reading(path):
        status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise FileError(f'cannot read "{path}": it is not a regular file')
    return status.st_size, status.st_dev, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
