"""Finding the repositories under a folder, and judging their size without opening them."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from oncedb.caching import cached_property
from oncedb.data_classes import dataclass
from oncedb.errors import FileError
from oncedb.git.text import escape_name

_INDEX_HEADER, _INDEX_ENTRY = 1072, 28  # bytes of a pack's index: fixed, and per object
_PACKED_REF = 70  # bytes per line, roughly
_SAMPLED_FOLDERS = 4
_LONGEST_PATH = 8192
_PARTS = frozenset(("HEAD", "objects", "refs", "commondir"))  # of a git folder


@dataclass(frozen=True)
class Location:
    id: str
    path: str

    @cached_property
    def objects(self) -> int:
        """An estimate."""
        store = self._shared_folder / "objects"
        stores = [store]
        with suppress(OSError, ValueError):
            stores += [store / line for line in (store / "info/alternates").read_text().splitlines()]
        return max(sum(map(_count_objects, stores)), 1)

    @cached_property
    def refs(self) -> int:
        """An estimate."""
        with suppress(OSError):
            return 2 + (self._shared_folder / "packed-refs").stat().st_size // _PACKED_REF
        return 2

    @property
    def commits(self) -> int:
        """An estimate: a commit brings a few trees and blobs with it."""
        return self.objects // 5 + 1

    @cached_property
    def _shared_folder(self) -> Path:
        """Where objects and refs are kept. A linked worktree shares that of its main one."""
        folder = Path(self.path, ".git")
        with suppress(OSError, ValueError):
            folder = _followed(folder) if _leads_to_repository(folder) else folder.parent
            folder /= (folder / "commondir").read_text().strip()
        return folder


def _count_objects(store: Path) -> int:
    count = 0
    with suppress(OSError):
        if folders := [name for name in os.listdir(store) if len(name) == 2]:
            sample = folders[:_SAMPLED_FOLDERS]
            count += sum(len(os.listdir(store / name)) for name in sample) * len(folders) // len(sample)
        for index in (store / "pack").glob("*.idx"):
            count += max(index.stat().st_size - _INDEX_HEADER, 0) // _INDEX_ENTRY
    return count


def find_repositories(folder: str) -> list[Location]:
    """By id. Nothing is looked for inside a repository, and one that has several paths is listed once."""
    try:
        os.listdir(folder)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise FileError(f'cannot read the folder "{folder}": {reason}') from None
    found = [Location(_id(folder, path), path) for path in _search(folder)]
    return sorted(found, key=lambda location: location.id)


def _id(folder: str, path: str) -> str:
    name = os.path.basename(folder) if path == folder else os.path.relpath(path, folder)
    return escape_name(os.fsencode(name))


def _leads_to_repository(dot_git: Path) -> bool:
    """A stray `.git` does not. A repository that is damaged, or not ours to read, is one all the same."""
    try:
        return len(_PARTS.intersection(os.listdir(_followed(dot_git)))) > 1
    except (OSError, ValueError) as error:
        return isinstance(error, PermissionError)


def _followed(dot_git: Path) -> Path:
    """In a worktree or a submodule it is a file, which names the folder."""
    if not dot_git.is_file():
        return dot_git
    with dot_git.open("rb") as file:
        line = os.fsdecode(file.readline(_LONGEST_PATH))
    return dot_git.parent / line.removeprefix("gitdir:").strip() if line.startswith("gitdir:") else dot_git


def _search(folder: str) -> Iterator[str]:
    """Symbolic links are followed last, so that a repository is known by its real path if it has one here."""
    pending, links = deque([folder]), deque[str]()
    seen: set[tuple[int, int]] = set()
    while pending or links:
        path = (pending or links).popleft()
        try:
            status = os.stat(path)
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            with os.scandir(path) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError:  # a link to a file, to itself or to nothing; a folder that is not ours to read
            continue
        dot_git = entries.pop(".git", None)
        if (dot_git and _leads_to_repository(Path(dot_git))) or {"HEAD", "objects"} <= entries.keys():
            yield path
            continue
        for _, entry in sorted(entries.items()):
            if entry.is_symlink():
                links.append(entry.path)
            elif entry.is_dir():
                pending.append(entry.path)
