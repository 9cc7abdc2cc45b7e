"""Finds the files that a path, a URL, a glob, a folder or a list of them names."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from contextvars import copy_context
from typing import TYPE_CHECKING, TypeVar

from oncedb.data_classes import dataclass
from oncedb.errors import FileError, InvalidInputError
from oncedb.loading import deferred
from oncedb.sources.file import STANDARD_INPUT, File, local_file, reading
from oncedb.sources.folders import is_hidden, is_member, may_be_member, refuse_logged_table
from oncedb.sources.formats import is_url
from oncedb.sources.progress import report

if TYPE_CHECKING:
    from oncedb.sources.remote import fetching, objects, urls
else:
    fetching, objects, urls = (
        deferred(f"oncedb.sources.remote.{m}") for m in ("fetching", "objects", "urls")
    )

__all__ = ["STANDARD_INPUT", "File", "Listing", "find", "for_each", "patterns_of", "reading"]

T = TypeVar("T")


@dataclass(frozen=True)
class Listing:
    """Files that have been found, to be read in place of whatever their patterns match by now."""

    files: tuple[File, ...]
    base: str  # the finder's current folder

    def seen_from_here(self) -> Listing:
        """For another process, maybe on another machine. Raises if that has other files."""
        return Listing(tuple(for_each(self.files, lambda file: file.seen_from_here(self.base))), self.base)


def patterns_of(paths: object) -> list[str]:
    patterns = []
    for path in paths if isinstance(paths, list | tuple) else [paths]:
        if not isinstance(path, str | os.PathLike) or "\0" in (text := os.fsdecode(path)):
            raise InvalidInputError(f"expected the path of a file, not {path!r}")
        if is_url(text):
            urls.require_known(text, "read")
        patterns.append(os.path.expanduser(text))
    if not patterns:
        raise InvalidInputError("the list of files is empty")
    return patterns


def find(patterns: list[str], format: str | None) -> list[File]:
    """A folder stands for the files of a format below it, or for None those of any that we read.

    A URL gets the secrets of the running statement, so this must be called in that statement's context.
    """

    def named_by(pattern: str) -> list[File]:
        if not (files := (objects.find_remote if is_url(pattern) else _find_local)(pattern, format)):
            raise FileError(f'no file matches "{pattern}"')
        return files

    if not any(map(is_url, patterns)):
        return [file for pattern in patterns for file in named_by(pattern)]
    context = copy_context()
    found = fetching.concurrently(lambda pattern: context.copy().run(named_by, pattern), patterns)
    return [file for files in found for file in files]


def for_each(files: Sequence[File], work: Callable[[File], T]) -> list[T]:
    """For work such as reading footers, which is done side by side if the files are remote."""
    if not any(file.is_remote for file in files):
        return list(map(work, files))
    results: list[T] = []
    with closing(fetching.concurrently(work, files)) as each:
        for file, result in zip(files, each, strict=True):
            results.append(result)
            report(f"opening {file.root}", len(results) / len(files))
    return results


def _find_local(pattern: str, format: str | None) -> list[File]:
    if os.path.isdir(pattern):
        files = (local_file(path, pattern) for path in sorted(_below(pattern)))
        return [file for file in files if is_member(file, format)]
    if os.path.exists(pattern) or glob.escape(pattern) == pattern:
        return [local_file(pattern, pattern)]
    root = re.split(r"[*?[]", pattern)[0]
    matches = filter(os.path.isfile, glob.glob(pattern, recursive=True))
    return [local_file(path, root) for path in sorted(matches) if os.path.basename(path) != "_SUCCESS"]


def _below(folder: str) -> Iterator[str]:
    with reading(folder), os.scandir(folder) as listing:
        entries = list(listing)
    for entry in entries:
        if is_hidden(entry.name):
            refuse_logged_table(folder, entry.name)
        elif entry.is_dir():
            yield from _below(entry.path)
        elif may_be_member(entry.name) and (entry.is_file() or "." in entry.name):
            yield entry.path
