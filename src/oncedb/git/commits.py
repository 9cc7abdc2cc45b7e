"""Walking history, and the fields of a raw commit."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from oncedb.git.repository import DamageError, Repository
from oncedb.git.text import decode

AUTHOR, COMMITTER = b"\nauthor ", b"\ncommitter "  # the roles
_START = re.compile(rb"tree ([0-9a-f]{40})\n(?:parent ([0-9a-f]{40})\n((?:parent [0-9a-f]{40}\n)*))?")
_ENCODING = re.compile(rb"\nencoding ([!-~]+)")
_TIME = re.compile(rb"\s*(-?[0-9]{1,12})(?![0-9])")
_ENDS_WITH_TIME = re.compile(rb"(.*?)( -?[0-9]+ [-+][0-9]+)?", re.DOTALL)
_SECONDS = range(-62_135_596_800, 253_402_300_800)  # the years 1 to 9999

# Hash, root tree, parents, and the raw object. A plain tuple: there may be millions.
Commit = tuple[str, str, list[str], bytes]


class Person(NamedTuple):
    name: str | None
    email: str | None


def read_commit(repository: Repository, hash: str) -> Commit:
    try:
        raw = repository.read_commit(hash)
    except KeyError:
        raise DamageError(f"the commit {hash} is missing") from None
    if not (start := _START.match(raw)):
        raise DamageError(f"the commit {hash} is malformed")
    tree, first, others = start.groups()
    parents = [first.decode()] if first and hash not in repository.shallow else []
    if others and parents:
        parents += others.decode().split()[1::2]
    return hash, tree.decode(), parents, raw


def history(repository: Repository) -> Iterator[Commit]:
    """Each commit that a ref reaches: HEAD's, then the other tips, then older ones. Nothing is read ahead."""
    pending: deque[str] = deque()
    seen: set[str] = set()
    for tip in _tips(repository):
        if tip and tip not in seen:
            seen.add(tip)
            yield (commit := read_commit(repository, tip))
            pending += commit[2]
    while pending:
        if (hash := pending.popleft()) not in seen:
            seen.add(hash)
            yield (commit := read_commit(repository, hash))
            pending += commit[2]


def _tips(repository: Repository) -> Iterator[str | None]:
    if head := repository.head():
        yield repository.peel(head)
    yield from map(repository.peel, repository.refs().values())


def search(repository: Repository, wanted: set[str], key: Callable[[Commit], str]) -> Iterator[Commit]:
    """The first commit of `history` with each of the keys. The walk ends when all are found."""
    for commit in history(repository) if wanted else ():
        if (found := key(commit)) in wanted:
            yield commit
            wanted.remove(found)
            if not wanted:
                return


def depths(tip: str, parents: Callable[[str], Sequence[str]]) -> dict[str, int]:
    """The depth at which a depth-first walk, first parents first, meets each commit."""
    found: dict[str, int] = {}
    pending = [(tip, 0)]
    while pending:
        hash, depth = pending.pop()
        while hash not in found:
            found[hash] = depth
            depth += 1
            if before := parents(hash):
                hash = before[0]
                if len(before) > 1:
                    pending += [(other, depth) for other in before[:0:-1]]
    return found


def person(raw: bytes, role: bytes) -> Person:
    return _person(_signature(raw, role)[0], _encoding(raw) if b"\nencoding " in raw else None)


def microseconds(raw: bytes, role: bytes) -> int | None:
    """The time is in UTC already, so the offset, however odd, does not matter."""
    time = _TIME.match(_signature(raw, role)[1])
    return seconds * 1_000_000 if time and (seconds := int(time[1])) in _SECONDS else None


def message(raw: bytes) -> str:
    return decode(raw.partition(b"\n\n")[2], _encoding(raw))


def _encoding(raw: bytes) -> str | None:
    header = _ENCODING.search(raw.partition(b"\n\n")[0])
    return header[1].decode() if header else None


def _signature(raw: bytes, role: bytes) -> tuple[bytes | None, bytes]:
    """Who, and when."""
    if (start := raw.find(role)) < 0 or raw.find(b"\n\n", 0, start + 1) >= 0:
        return None, b""
    end = raw.find(b"\n", start + 1)
    who, bracket, when = raw[start + len(role) : end if end > 0 else None].rpartition(b">")
    if bracket:
        return who, when
    parts = _ENDS_WITH_TIME.fullmatch(when)
    assert parts
    return parts[1], parts[2] or b""


@lru_cache(maxsize=4096)
def _person(who: bytes | None, encoding: str | None) -> Person:
    if who is None:
        return Person(None, None)
    name, bracket, email = decode(who, encoding).partition("<")
    return Person(name.rstrip(" \t"), email.partition(">")[0] if bracket else None)
