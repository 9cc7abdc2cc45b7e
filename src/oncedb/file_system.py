"""What every writer of files needs: that they survive a loss of power, and stay as private as they were."""

from __future__ import annotations

import errno
import fcntl
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from oncedb.data_classes import dataclass

_FULL_SYNC = getattr(fcntl, "F_FULLFSYNC", None)  # macOS's fsync leaves the bytes in the drive's cache
_ACL = "system.posix_acl_access"


def sync(descriptor: int) -> None:
    if _FULL_SYNC is not None:
        try:
            fcntl.fcntl(descriptor, _FULL_SYNC)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):  # as on network drives
                raise
    os.fsync(descriptor)


def is_stream(path: str) -> bool:
    """Whether it is standard output, a pipe or the like, from which what is written cannot be taken back."""
    return path == "/dev/stdout" or (
        os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    )


def sync_path(path: str) -> None:
    """Of a file's bytes, or of a folder's names."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


@dataclass(frozen=True)
class Access:
    """Who may use a file. A new one is made for its writer alone, and then given that of its forerunners."""

    mode: int
    owner: int
    group: int
    acl: bytes | None

    @staticmethod
    def narrowest(paths: Iterable[str]) -> Access | None:
        """The first path's, less any right that another withholds from others. None if there is no file."""
        found: Access | None = None
        for path in paths:
            try:
                status = os.lstat(path)
            except FileNotFoundError:
                continue
            if stat.S_ISLNK(status.st_mode):
                continue
            mode = stat.S_IMODE(status.st_mode)
            if found is None:
                found = Access(mode, status.st_uid, status.st_gid, _acl_of(path))
            elif (mode, status.st_gid) != (found.mode, found.group):
                kept = mode if status.st_gid == found.group else mode & ~stat.S_IRWXG
                found = replace(found, mode=found.mode & (kept | stat.S_IRWXU))
        return found

    def for_folder(self) -> Access:
        """Whoever may read the files may enter it."""
        return replace(self, mode=self.mode | stat.S_IRWXU | (self.mode & 0o044) >> 2)

    def give_to(self, file: int | str) -> None:
        """As far as the process and the file system can. It never opens the file to another group."""
        mode, status = self.mode | stat.S_IRUSR | stat.S_IWUSR, os.stat(file)
        if status.st_gid != self.group:
            try:
                os.chown(file, -1, self.group)
            except OSError:
                mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
        with suppress(OSError):
            if self.acl:
                os.setxattr(file, _ACL, self.acl)
            elif hasattr(os, "removexattr"):
                os.removexattr(file, _ACL)  # one that its folder handed down
        with suppress(OSError):
            os.chmod(file, mode)
            if status.st_uid != self.owner:
                os.chown(file, self.owner, -1)  # which only root can, who would else lock the owner out


def _acl_of(path: str) -> bytes | None:
    with suppress(OSError):
        return os.getxattr(path, _ACL) if hasattr(os, "getxattr") else None
    return None
