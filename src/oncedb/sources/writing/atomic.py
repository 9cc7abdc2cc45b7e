"""Files and folders that are written under a hidden name beside their own, and renamed when whole."""

from __future__ import annotations

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO


@contextmanager
def new_file(path: str) -> Iterator[IO[bytes]]:
    """A file that it replaces keeps its permissions and its symbolic links. A pipe is written directly."""
    exists = os.path.exists(path)
    is_output = path == "/dev/stdout"  # opened anew, a file behind it would have a position of its own
    if is_output or path.endswith(os.sep) or (exists and not os.path.isfile(path)):
        with open(1 if is_output else path, "wb", closefd=not is_output) as file:
            yield file
        return
    target = os.path.realpath(path)
    if exists:
        os.close(os.open(target, os.O_WRONLY))  # a rename would get past a file that is read-only
    draft = hidden_beside(target)
    try:
        with open(draft, "xb") as file:
            if exists:
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield file
        sync(draft)
        os.replace(draft, target)
    finally:
        with suppress(OSError):
            os.unlink(draft)


@contextmanager
def draft_folder(target: str) -> Iterator[str]:
    """Whatever has not been moved out of it by the end is removed."""
    draft = hidden_beside(target)
    os.makedirs(draft)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def replace_folder(draft: str, target: str) -> None:
    """Between its two renames there is no folder, but never a mixture of old and new."""
    old = hidden_beside(target)
    shutil.copymode(target, draft)
    os.rename(target, old)
    try:
        os.rename(draft, target)
    except BaseException:
        os.rename(old, target)
        raise
    shutil.rmtree(old, ignore_errors=True)


def hidden_beside(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".oncedb-{secrets.token_hex(8)}.tmp")


def sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
