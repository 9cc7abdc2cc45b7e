"""Files and folders that are written under a hidden name beside their own, and renamed when whole."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO

from oncedb.file_system import Access, is_stream, sync_path


@contextmanager
def new_file(path: str) -> Iterator[IO[bytes]]:
    """A file that it replaces keeps its permissions and its symbolic links. A pipe is written directly."""
    exists = os.path.exists(path)
    is_output = path == "/dev/stdout"  # opened anew, a file behind it would have a position of its own
    if is_stream(path) or path.endswith(os.sep) or os.path.isdir(path):
        with open(1 if is_output else path, "wb", closefd=not is_output) as file:
            yield file
        return
    target = os.path.realpath(path)
    if exists:
        os.close(os.open(target, os.O_WRONLY))  # a rename would get past a file that is read-only
    draft = hidden_beside(target)
    try:
        access = Access.narrowest([target])
        with open(draft, "xb", opener=partial(os.open, mode=0o600 if access else 0o666)) as file:
            if access:
                access.give_to(file.fileno())
            yield file
        sync_path(draft)
        os.replace(draft, target)
        _sync_names(os.path.dirname(target))
    finally:
        with suppress(OSError):
            os.unlink(draft)


class LocalFolder:
    """Where `PARTITION_BY` writes, if it is given a path."""

    def __init__(self, path: str) -> None:
        self._target = os.path.realpath(path)

    def entries(self) -> dict[str, bool]:
        names = os.listdir(self._target) if os.path.exists(self._target) else []
        return {name: os.path.isdir(os.path.join(self._target, name)) for name in names}

    @contextmanager
    def draft(self) -> Iterator[str]:
        """Whatever has not been moved out of it by the end is removed."""
        draft = hidden_beside(self._target)
        os.makedirs(draft, 0o700 if os.path.exists(self._target) else 0o777)
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def publish(self, draft: str, *, merge: bool) -> None:
        """Replaces the target, or adds to it. What is new is as private as anything that the target held."""
        target = self._target
        folders, files = _contents(draft)
        old_folders, old_files = _contents(target)
        for paths, earlier in (
            (files, old_files),
            (folders[1:], old_folders[1:]),
            ([draft], old_folders[:1]),
        ):
            access = Access.narrowest(earlier)
            for path in paths:
                if access:
                    access.give_to(path)
                sync_path(path)
        if not old_folders:
            os.rename(draft, target)
        elif merge:
            moves = list(_moves(draft, target))
            for source, destination in moves:
                os.replace(source, destination)
            for folder in {os.path.dirname(destination) for _, destination in moves}:
                _sync_names(folder)
        else:
            _replace_folder(draft, target)
        _sync_names(os.path.dirname(target))


def _contents(root: str) -> tuple[list[str], list[str]]:
    """The folders, from the root on, and the files."""
    found = list(os.walk(root))
    return [each[0] for each in found], [os.path.join(at, name) for at, _, names in found for name in names]


def _moves(draft: str, target: str) -> Iterator[tuple[str, str]]:
    for name in os.listdir(draft):
        source, destination = os.path.join(draft, name), os.path.join(target, name)
        if not (os.path.isdir(source) and os.path.lexists(destination)):
            yield source, destination
        elif os.path.isdir(destination):
            yield from _moves(source, destination)
        else:
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), destination)


def _replace_folder(draft: str, target: str) -> None:
    """Between its two renames there is no folder, but never a mixture of old and new."""
    old = hidden_beside(target)
    os.rename(target, old)
    try:
        os.rename(draft, target)
    except BaseException:
        os.rename(old, target)
        raise
    _sync_names(os.path.dirname(target))  # the old files go only once the new ones are there for good
    shutil.rmtree(old, ignore_errors=True)


def hidden_beside(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".oncedb-{secrets.token_hex(8)}.tmp")


def _sync_names(folder: str) -> None:
    """A folder that can be written but not read cannot be synced, and some file systems sync none."""
    try:
        sync_path(folder)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise
