"""Stands between OnceDB and the system calls that change a folder: to fail them, or to see what a crash
before each one could leave.

The model of a loss of power is the harshest that POSIX allows. A file keeps the bytes of its last fsync, and
a folder the names of its last fsync. Each later change may be kept or lost, whatever becomes of the others.
"""

import errno
import os
import random
import stat
import threading
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

CALLS = ("open", "pwrite", "ftruncate", "fsync", "replace", "unlink", "mkdir")
_NEED_ROOM = ("open", "pwrite", "fsync", "replace", "mkdir")
_open = os.open


@contextmanager
def _intercepting(before, after=lambda name, args: None):
    """Calls are made one at a time. A long write is cut short, so that a fault can fall inside it."""
    lock, inside = threading.RLock(), threading.local()

    def wrap(name, real):
        def call(*args, **options):
            if getattr(inside, "call", False) or (name == "open" and not args[1] & os.O_CREAT):
                return real(*args, **options)
            if name == "pwrite" and len(args[1]) > 1024:
                args = args[0], args[1][:-512], args[2]
            with lock:
                inside.call = True
                try:
                    before(name, args)
                    result = real(*args, **options)
                    after(name, args)
                    return result
                finally:
                    inside.call = False

        return call

    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, ONCEDB_CODE_CACHE="off"))  # whose calls are not a commit's
        for name in CALLS:
            stack.enter_context(patch.object(os, name, wrap(name, getattr(os, name))))
        yield


@contextmanager
def failing(number, *, full):
    """Fails the call of that number with an I/O error; or it and all later ones that need room.

    Yields a list of the calls that were failed.
    """
    made, failed = [], []

    def before(name, args):
        made.append(name)
        if (len(made) > number and name in _NEED_ROOM) if full else len(made) == number + 1:
            failed.append(name)
            code = errno.ENOSPC if full else errno.EIO
            raise OSError(code, os.strerror(code))

    with _intercepting(before):
        yield failed


@contextmanager
def no_room():
    """No file can be made, or grow."""

    def before(name, args):
        grows = name == "pwrite" and args[2] + len(args[1]) > os.fstat(args[0]).st_size
        if grows or name == "mkdir" or (name == "open" and not os.path.exists(args[0])):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with _intercepting(before):
        yield


class Recorder:
    """Watches a folder, all of which is taken to be on the disk at first.

    An image is what a crash leaves: a dict of names to bytes, or to the images of folders.
    """

    def __init__(self, root):
        self.images = []  # of a crash while recording, each with a description
        self.final_images = []  # of a crash after it
        self._descriptors = {}  # by inode: to read a file without a name, and so that no number is reused
        self._random = random.Random(0)
        self._root_inode = self._hold(root)
        self._synced = self._present()

    @contextmanager
    def recording(self):
        def before(name, args):
            self.images += self._crashes(f"before {name}")

        def after(name, args):
            if name == "fsync" and (inode := os.fstat(args[0]).st_ino) in (present := self._present()):
                self._synced[inode] = present[inode]

        try:
            with _intercepting(before, after):
                yield self
            self.final_images = self._crashes("at the end")
        finally:
            for descriptor in self._descriptors.values():
                os.close(descriptor)

    def _hold(self, path, folder=None):
        inode = os.lstat(path, dir_fd=folder).st_ino
        if inode not in self._descriptors:
            self._descriptors[inode] = _open(path, os.O_RDONLY, dir_fd=folder)
        return inode

    def _present(self):
        """By inode: a file's bytes, or a folder's names and their inodes."""
        present = {}
        while unread := self._descriptors.keys() - present.keys():
            for inode in unread:
                status = os.fstat(descriptor := self._descriptors[inode])
                if stat.S_ISDIR(status.st_mode):
                    present[inode] = {name: self._hold(name, descriptor) for name in os.listdir(descriptor)}
                else:
                    present[inode] = os.pread(descriptor, status.st_size, 0)
        return present

    def _crashes(self, when):
        present, toss = self._present(), lambda name: self._random.random() < 0.5

        def image(inode, keeps_name, keeps_bytes):
            now = present[inode]
            then = self._synced.get(inode, type(now)())
            if isinstance(now, bytes):
                kept = keeps_bytes(inode)
                return now if kept else then if kept is False else then.ljust(len(now), b"\xa5")
            inodes = {name: (now if keeps_name(name) else then).get(name) for name in sorted({*now, *then})}
            return {name: image(each, keeps_name, keeps_bytes) for name, each in inodes.items() if each}

        def kept(_):
            return True

        def lost(_):
            return False

        ways = {
            "a kill": (kept, kept),
            "unsynced bytes lost": (kept, lost),
            "unsynced bytes garbled": (kept, lambda _: None),
            "unsynced names lost": (lost, kept),
            "all that is unsynced lost": (lost, lost),
            "only the manifest's name kept": (lambda name: name == "oncedb.manifest", kept),
            "only the manifest's name lost": (lambda name: name != "oncedb.manifest", kept),
            "some of it lost": (toss, toss),
        }
        return [(f"{way} {when}", image(self._root_inode, *choices)) for way, choices in ways.items()]


def distinct(images):
    def frozen(image):
        return image if isinstance(image, bytes) else tuple((name, frozen(image[name])) for name in image)

    return list({frozen(image): (how, image) for how, image in images}.values())


def restore(image, path):
    """Makes a folder hold exactly an image."""
    path.mkdir(exist_ok=True)
    for name in set(os.listdir(path)) - image.keys():
        if (path / name).is_dir():
            restore({}, path / name)
            (path / name).rmdir()
        else:
            (path / name).unlink()
    for name, content in image.items():
        if isinstance(content, dict):
            restore(content, path / name)
        elif not (path / name).exists() or (path / name).read_bytes() != content:
            (path / name).unlink(missing_ok=True)  # it may still be mapped
            (path / name).write_bytes(content)
    return path
