"""Finds the files that a URL names, and reads each in the version that was found."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import field
from fnmatch import fnmatchcase

import pyarrow as pa

from oncedb.bounded_cache import BoundedCache
from oncedb.data_classes import dataclass
from oncedb.forking import new_lock
from oncedb.redaction import redacted
from oncedb.sources.file import File, reading
from oncedb.sources.folders import is_hidden, is_member, refuse_logged_table
from oncedb.sources.remote.fetching import RangeReader
from oncedb.sources.remote.store import ChangedError, Store, Version, despite_cuts, digest
from oncedb.sources.remote.urls import Buckets, is_web, web

_START_BYTES, _ALL_STARTS_BYTES = 1 << 23, 1 << 25

_starts, _starts_lock = BoundedCache[tuple[bytes, int, int], bytes](1 << 14, _ALL_STARTS_BYTES), new_lock()


@dataclass(frozen=True, eq=False, kw_only=True)
class RemoteFile(File):
    """Its `path` shows no credentials. Its `stamp` depends on them, so a cache serves no other keys."""

    url: str = field(repr=False)
    store: Store = field(repr=False)
    version: Version = field(repr=False)
    finding: bytes = field(repr=False)  # random, since an uncertain version may have other bytes next time

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"version": self.version._replace(copy=None)}

    @property
    def is_remote(self) -> bool:
        return True

    @contextmanager
    def open(self, ranges: Iterable[range] = ()) -> Iterator[pa.NativeFile]:
        with reading(self.path):
            if self.version.copy:
                yield pa.OSFile(os.fsencode(self.version.copy.name))
                return
            announced = list(ranges)
            reader = RangeReader(self._fetch if announced else self._fetch_start_once, self.size, announced)
            try:
                yield pa.PythonFile(reader, "r")
            finally:
                reader.abandon()

    def was_settled_by(self, time_ns: int) -> bool:
        return self.version.is_certain

    def require_unchanged(self) -> None:
        """Every read is of the one version, or fails."""

    def seen_from_here(self, base: str) -> File:
        version = self.version
        if is_web(self.url):  # which may have to be downloaded
            with reading(self.path):
                version = self.store.version(self.url)
        if version[:2] != self.version[:2]:
            raise self.changed()
        return _file(self.store, self.url, version, self.root)

    def _fetch_start_once(self, start: int, stop: int) -> bytes:
        """The start of a text is read for its layout, then for its types, and then for its rows."""
        if start >= _START_BYTES:
            return self._fetch(start, stop)
        with _starts_lock:
            data = _starts.get(key := (self.finding, start, stop))
        if data is None:
            data = self._fetch(start, stop)
            with _starts_lock:
                _starts.put(key, data, len(data))
        return data

    def _fetch(self, start: int, stop: int) -> bytes:
        with reading(self.path):
            try:
                return despite_cuts(lambda: self.store.read(self.url, self.version, start, stop))
            except ChangedError:
                raise self.changed() from None


def find_remote(pattern: str, format: str | None) -> list[File]:
    """As for local files, but that a web server has no globs and no folders."""
    with reading(pattern):
        if is_web(pattern):
            store = web()
            return [_file(store, pattern, store.version(pattern), redacted(pattern))]
        buckets = Buckets()
        if glob.has_magic(pattern.partition("://")[2].partition("/")[2]):
            return _matching(buckets, pattern)
        if pattern.endswith("/") or pattern.count("/") == 2:
            return _below(buckets, pattern, format)
        try:
            return [_file(bucket := buckets.of(pattern), pattern, bucket.version(pattern), pattern)]
        except (FileNotFoundError, PermissionError) as error:  # keys may be for what is below it alone
            try:
                files = _below(buckets, pattern, format)
            except PermissionError as refusal:  # which, unlike the first, has the service's reason
                raise refusal if isinstance(error, PermissionError) else error from None
            if not files:
                raise
            return files


def _matching(buckets: Buckets, pattern: str) -> list[File]:
    root = re.split(r"[*?[]", pattern)[0]
    folder, rest = root[: root.rfind("/") + 1], pattern[len(root) :]
    parts = pattern[len(folder) :].split("/")
    listed = dict(buckets.of(root).listing(root, deep="/" in rest or "**" in rest))
    if pattern in listed:
        return [_file(buckets.of(pattern), pattern, listed[pattern], pattern)]
    return [
        _file(buckets.of(url), url, listed[url], root)
        for url in sorted(listed)
        if not url.endswith(("/", "/_SUCCESS")) and _matches(url[len(folder) :].split("/"), parts)
    ]


def _matches(names: Sequence[str], parts: Sequence[str]) -> bool:
    """As `glob` does: `**` is any folders, and no wildcard matches a leading dot."""
    if not names or not parts:
        return not names and not parts
    is_seen = not names[0].startswith(".") or parts[0].startswith(".")
    if parts[0] != "**":
        return is_seen and fnmatchcase(names[0], parts[0]) and _matches(names[1:], parts[1:])
    return _matches(names, parts[1:] or ["*"]) or (is_seen and _matches(names[1:], parts))


def _below(buckets: Buckets, folder: str, format: str | None) -> list[File]:
    root, files = folder.removesuffix("/") + "/", []
    for url, version in sorted(buckets.of(root).listing(root, deep=True)):
        names = url[len(root) :].split("/")
        if hidden := next(filter(is_hidden, names), None):
            refuse_logged_table(folder, hidden)
        elif names[-1] and is_member(file := _file(buckets.of(url), url, version, root), format):
            files.append(file)
    return files


def _file(store: Store, url: str, version: Version, root: str) -> File:
    stamp = tuple(int(digest(*parts)[:32], 16) for parts in ((store.identity, url), (version.tag,)))
    return RemoteFile(
        redacted(url),
        version.size,
        stamp,
        root,
        url=url,
        store=store,
        version=version,
        finding=os.urandom(16),
    )
