"""Writing to a bucket. Files are made in a temporary folder, and uploaded once all of them are whole."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from oncedb.sources.remote.fetching import concurrently
from oncedb.sources.remote.urls import Buckets


@contextmanager
def new_object(url: str) -> Iterator[IO[bytes]]:
    if url.endswith("/") or url.count("/") == 2:
        raise IsADirectoryError("it names a folder")
    with tempfile.NamedTemporaryFile(prefix="oncedb-upload-") as file:
        yield file
        file.flush()
        Buckets().of(url).upload(file.name, url)


class BucketFolder:
    """Where `PARTITION_BY` writes, if it is given a URL."""

    def __init__(self, url: str) -> None:
        self._root = url.removesuffix("/") + "/"
        self._bucket = Buckets().of(self._root)

    def entries(self) -> dict[str, bool]:
        parts = (name.partition("/") for name in self._names())
        return {first: bool(slash) for first, slash, _ in parts if first}

    def draft(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="oncedb-upload-")

    def publish(self, draft: str, *, merge: bool) -> None:
        """If an upload fails, the new objects are taken back. Old ones go only after the last has come."""
        old = self._names()
        new = [os.path.relpath(os.path.join(at, f), draft) for at, _, files in os.walk(draft) for f in files]
        begun: set[str] = set()

        def upload(name: str) -> None:
            begun.add(name)
            self._bucket.upload(os.path.join(draft, name), self._root + name)

        try:
            list(concurrently(upload, new))
        except BaseException:
            with suppress(OSError):
                self._delete(begun - old)
            raise
        if not merge:
            self._delete(old.difference(new))

    def _names(self) -> set[str]:
        return {url.removeprefix(self._root) for url, _ in self._bucket.listing(self._root, deep=True)} - {""}

    def _delete(self, names: Collection[str]) -> None:
        list(concurrently(self._bucket.delete, [self._root + name for name in names]))
