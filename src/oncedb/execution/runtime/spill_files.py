"""Spill files. Each holds one array and has no name, so it goes with the array or with the process."""

from __future__ import annotations

import errno
import os
import shutil

from oncedb.columns.mapping import unnamed_file
from oncedb.columns.vectors import Array
from oncedb.errors import FileError

_SHARE_OF_FREE_DISK = 0.9
_HINT = "Choose another folder with SET temp_directory, or raise memory_limit."


def spill_file(folder: str, size: int, held: int, most: int | None) -> Array:
    """`size` zero bytes, for a query that has `held` on disk already and may have `most`."""
    if most is not None and held + size > most:
        raise FileError(
            f'the query needs more than max_temp_directory_size ({most:,} bytes) in "{folder}": '
            f"it holds {held:,} and asked for {size:,} more",
            hint="Raise it, or memory_limit.",
        )
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        if most is None and held + size > (shutil.disk_usage(folder).free + held) * _SHARE_OF_FREE_DISK:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return unnamed_file(folder, size)
    except OSError as error:
        reason = "the disk is full" if error.errno in (errno.ENOSPC, errno.EDQUOT) else error.strerror
    raise FileError(f'cannot spill {size:,} bytes to "{folder}": {reason}', hint=_HINT)
