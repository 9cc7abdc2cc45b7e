"""What ATTACH attaches."""

from __future__ import annotations

import os
from collections.abc import Callable

from oncedb.errors import FileError
from oncedb.git.discovery import find_repositories
from oncedb.git.extra import require
from oncedb.sources.git.tables import GitSnapshot


class GitFolder:
    """It holds nothing open, and each snapshot finds the repositories that are there by then."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        require("pygit2")
        self.path = os.path.abspath(os.path.expanduser(path))
        if not os.fspath(path) or not find_repositories(self.path):
            raise FileError(
                f'there is no git repository in "{os.fspath(path)}"',
                hint="Give a repository's top folder, or a folder that has repositories below it.",
            )

    def snapshot(
        self,
        *,
        max_blob_size: int = 5 << 20,
        skip_unreadable: bool = False,
        progress: Callable[[str, float], None] | None = None,
        budget: int = 0,
    ) -> GitSnapshot:
        """For one statement. `progress` is told of each repository as a scan reaches it.

        `budget` is that of `git/kept.py`.
        """
        return GitSnapshot(find_repositories(self.path), max_blob_size, skip_unreadable, progress, budget)
