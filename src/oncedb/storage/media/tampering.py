"""Notices changes to an open database's files that no commit would make, without reading them."""

from __future__ import annotations

import os
from contextlib import suppress

from oncedb.storage.media.disk_file import DiskFile
from oncedb.storage.media.folder import Folder

LinkStates = dict[str, os.stat_result]


def link_states(folder: str) -> LinkStates:
    """Of the files of links that are mapped when they are used."""
    states = {}
    with suppress(OSError), os.scandir(os.path.join(folder, "links")) as entries:
        for entry in entries:
            if entry.name.endswith((".parents", ".children")):
                with suppress(FileNotFoundError):  # a writer has just removed it
                    states[entry.name] = entry.stat(follow_symlinks=False)
    return states


def are_links_intact(before: LinkStates, now: LinkStates) -> bool:
    return all(_has_only_grown(before.get(name, status), status) for name, status in now.items())


def are_verified_files_intact(folder: Folder) -> bool:
    """Any other is verified when it is first read."""
    for file in (ref() for ref in folder.verified.valuerefs()):
        if isinstance(file, DiskFile) and file.status:
            try:
                before, file.status = file.status, os.lstat(file.path)
            except OSError:
                if file.kept is None:
                    return False
            else:
                if not _has_only_grown(before, file.status):
                    return False
    return True


def _has_only_grown(before: os.stat_result, now: os.stat_result) -> bool:
    is_unchanged = (now.st_size, now.st_ctime_ns) == (before.st_size, before.st_ctime_ns)
    return now.st_ino == before.st_ino and (is_unchanged or now.st_size > before.st_size)
