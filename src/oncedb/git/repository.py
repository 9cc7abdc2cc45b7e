"""One open repository: its refs and raw objects.

Objects are taken raw and parsed here, since libgit2 refuses commits that git itself reads.
"""

from __future__ import annotations

import os
import re
import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import field
from pathlib import Path

import pygit2
from pygit2.enums import ObjectType, ReferenceType, RepositoryOpenFlag

from oncedb.caching import cached_property
from oncedb.data_classes import dataclass
from oncedb.errors import FileError
from oncedb.git.discovery import Location
from oncedb.git.text import decode, escape_name, unescape_name

COMMIT, TREE, BLOB, TAG = map(int, (ObjectType.COMMIT, ObjectType.TREE, ObjectType.BLOB, ObjectType.TAG))
_NAMES = {COMMIT: "commit", TREE: "tree", BLOB: "blob", TAG: "tag"}
_PROMISOR = re.compile(r"remote\..*\.promisor|extensions\.partialclone")


class DamageError(Exception):
    """Something that a repository should hold is missing or malformed."""


@contextmanager
def reading(location: Location) -> Iterator[None]:
    """Whatever is wrong with the repository becomes an error that names it."""
    try:
        yield
    except (DamageError, pygit2.GitError, OSError, KeyError, ValueError, RecursionError) as error:
        reason = "its folders nest too deeply" if isinstance(error, RecursionError) else str(error)
        hint = "SET git_skip_unreadable = true leaves such repositories out of the tables, with a warning."
        if "sha256" in reason.lower():
            reason = "it uses SHA-256, which pygit2 cannot read"
        elif "extensions.refstorage" in reason:
            reason = "it keeps its refs as a reftable, which pygit2 cannot read"
            hint = f"`git refs migrate --ref-format=files` converts it. {hint}"
        elif "is not owned by current user" in reason or _is_closed(location):
            reason = "it belongs to another user"
            hint = f"If you can read it and trust it, add its path to git's setting safe.directory. {hint}"
        raise FileError(
            f'cannot read the git repository "{location.id}": {decode(os.fsencode(reason))}', hint=hint
        ) from None


def _is_closed(location: Location) -> bool:
    """libgit2 takes a `.git` that it may not enter for no repository at all."""
    dot_git = os.path.join(location.path, ".git")
    return os.path.isdir(dot_git) and not os.access(dot_git, os.R_OK | os.X_OK)


@dataclass(frozen=True)
class Pinned:
    """A repository as one statement sees it: what can change is read when first needed, and stays put."""

    location: Location
    head: list[str | None] = field(default_factory=list)  # of threads that race, the first one's counts
    refs: list[dict[str, str]] = field(default_factory=list)
    shallow: list[frozenset[str]] = field(default_factory=list)
    store: list[tuple[bytes, int]] = field(default_factory=list)  # see `stores.kept_of`
    attributes: dict[str, bool | None] = field(default_factory=dict)  # see `diffs_as_text`


class Repository:
    """Hashes are 40 lower-case hex digits. Use it within `reading`."""

    def __init__(self, pinned: Pinned) -> None:
        self.pinned = pinned
        self.warnings: dict[str, str] = {}  # the first of each kind
        self.commits: dict[str, bytes] = {}  # that need not be read
        self.room_for_commits = 0  # in bytes; while there is any, those that are read are added
        if "partialclone" not in (extensions := pygit2.settings.extensions):
            pygit2.settings.set_extensions([*extensions, "partialclone"])  # it means only "objects may lack"
        self.git = pygit2.Repository(pinned.location.path, RepositoryOpenFlag.NO_SEARCH)
        weakref.finalize(self, self.git.free)  # it is in a cycle, and would keep its packs open
        self._odb = self.git.odb
        self.folder = Path(self.git.path)
        with suppress(FileNotFoundError):
            self.folder /= os.fsdecode((self.folder / "commondir").read_bytes().strip())
        # Asked directly, the packs neither look for a loose copy of each object nor rescan after each miss.
        self._packs = pygit2.OdbBackendPack(os.fspath(self.folder / "objects"))

    def warn(self, kind: str, message: str) -> None:
        self.warnings.setdefault(kind, f'git repository "{self.pinned.location.id}": {message}')

    # Refs

    def head(self) -> str | None:
        """What HEAD names, if that is there."""
        if not self.pinned.head:
            try:
                target: str | None = str(self.git.lookup_reference("HEAD").resolve().target)
            except KeyError:
                target = None
            self.pinned.head.append(target if target and self._odb.exists(target) else None)
        return self.pinned.head[0]

    def refs(self) -> dict[str, str]:
        """What HEAD and each ref that is not symbolic names."""
        if not self.pinned.refs:
            refs = {"HEAD": head} if (head := self.head()) else {}
            for ref in self.git.references.iterator():
                if ref.type == ReferenceType.DIRECT:
                    refs[escape_name(ref.raw_name)] = str(ref.target)
            self.pinned.refs.append(refs)
        return self.pinned.refs[0]

    def peel(self, hash: str) -> str | None:
        """The commit behind any number of tags. None for a tree or a blob."""
        while header := self.header(hash):
            if header[0] != TAG:
                return hash if header[0] == COMMIT else None
            hash = self.read(hash, TAG)[7:47].decode()
        self.lacks(hash)
        return None

    @cached_property
    def settings(self) -> list[tuple[str, str]]:
        """The configuration, in order."""
        return [(decode(entry.raw_name), decode(entry.raw_value or b"")) for entry in self.git.config]

    def diffs_as_text(self, path: str) -> bool | None:
        """What the attribute `diff`, or its driver, says of a file. None leaves it to the content."""
        if path not in (known := self.pinned.attributes):
            known.setdefault(path, self._diffs_as_text(path))
        return known[path]

    def has_attributes(self, answers: dict[str, bool | None]) -> bool:
        """Whether `diffs_as_text` gives these."""
        return answers.items() <= self.pinned.attributes.items() or all(
            self.diffs_as_text(path) is answer for path, answer in answers.items()
        )

    def _diffs_as_text(self, path: str) -> bool | None:
        driver = self.git.get_attr(unescape_name(path), "diff")
        if not isinstance(driver, str):
            return driver
        setting = f"diff.{driver}.binary"
        is_set = setting in self.git.config and self.git.config[setting] != "auto"
        return not self.git.config.get_bool(setting) if is_set else None

    @cached_property
    def shallow(self) -> frozenset[str]:
        """The commits whose parents a shallow clone has cut off."""
        if not self.pinned.shallow:
            hashes = []
            with suppress(FileNotFoundError):
                hashes = (self.folder / "shallow").read_text().split()
            self.pinned.shallow.append(frozenset(hashes))
        return self.pinned.shallow[0]

    # Objects

    def read(self, hash: str, kind: int) -> bytes:
        """Raises KeyError if it is not there."""
        try:
            found, content = self._packs.read(hash)
        except KeyError:
            found, content = self._odb.read(hash)
        if found != kind:
            raise DamageError(f"the object {hash} is not a {_NAMES[kind]}")
        return content

    def read_commit(self, hash: str) -> bytes:
        if (raw := self.commits.get(hash)) is None:
            raw = self.read(hash, COMMIT)
            if self.room_for_commits > 0:
                self.commits[hash] = raw
                self.room_for_commits -= len(hash) + len(raw) + 8
        return raw

    def read_promised(self, hash: str, kind: int) -> bytes | None:
        """None, with a warning, if a partial clone has not fetched it."""
        try:
            return self.read(hash, kind)
        except KeyError:
            self.lacks(hash)
            return None

    def header(self, hash: str) -> tuple[int, int] | None:
        """An object's kind and size; None if it is not there."""
        try:
            return self._odb.read_header(hash)
        except KeyError:
            return None

    def lacks(self, hash: str) -> None:
        """An object is referred to but is not there: damage, unless this is a partial clone."""
        if not self._is_partial:
            raise DamageError(f"the object {hash} is missing")
        self.warn("partial", "it is a partial clone, and the objects that it lacks are not fetched")

    def objects(self, kind: int, among: Collection[str] | None) -> Iterator[tuple[str, int]]:
        """The hash and size of each object of a kind in the store, or of just those `among` some hashes."""
        if among is not None and len(among) <= 4 * self.pinned.location.objects:
            hashes = sorted(self._present(among))
        else:
            hashes = [h for h in dict.fromkeys(map(str, self._odb)) if among is None or h in among]
        for hash in hashes:
            if (header := self.header(hash)) and header[0] == kind:
                yield hash, header[1]

    def _present(self, hashes: Collection[str]) -> Iterator[str]:
        """Most may be another repository's, and a miss in the whole store costs several system calls."""
        store = self.folder / "objects"
        if len(hashes) < 16 or (store / "info/alternates").exists():
            return iter(hashes)
        loose: set[str] = set()
        for folder in (name for name in os.listdir(store) if len(name) == 2):
            with suppress(FileNotFoundError):
                loose.update(folder + name for name in os.listdir(store / folder))
        self._packs.refresh()  # after the listing, in case git has just packed what was loose
        return (hash for hash in hashes if hash in loose or self._packs.exists(hash))

    @cached_property
    def _is_partial(self) -> bool:
        return any(_PROMISOR.fullmatch(name) and value != "false" for name, value in self.settings)
