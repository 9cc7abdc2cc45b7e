"""Pairs deleted files with added ones as `git diff` does. libgit2 judges likeness differently."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from oncedb.git.text import is_binary
from oncedb.git.trees import SYMLINK, Entry

_MOST_PAIRS = 1000 * 1000  # beyond which git looks only for files that have not changed
_CHUNK = re.compile(rb"[^\n]{0,63}\n|[^\n]{1,64}")

Pair = tuple[Entry, Entry]


def find_renames(deleted: list[Entry], added: list[Entry], content: Callable[[str], bytes]) -> list[Pair]:
    """Unchanged files first; then those of one name that are three quarters alike; then any half alike."""
    old, new = dict.fromkeys(deleted), dict.fromkeys(added)
    renames: list[Pair] = []

    def accept(pairs: Iterable[Pair]) -> None:
        for source, target in list(pairs):
            if source in old and target in new:
                del old[source], new[target]
                renames.append((source, target))

    @cache
    def chunks(hash: str) -> Counter[bytes]:
        text = content(hash)
        return Counter(_CHUNK.findall(text if is_binary(text) else text.replace(b"\r\n", b"\n")))

    size = cache(lambda hash: len(content(hash)))

    def likeness(source: Entry, target: Entry) -> float:
        smaller, larger = sorted((size(source.hash), size(target.hash)))
        if SYMLINK in (source.mode, target.mode) or not smaller or 2 * smaller < larger:
            return 0.0
        one, other = chunks(source.hash), chunks(target.hash)
        return sum(len(chunk) * min(one[chunk], other[chunk]) for chunk in one.keys() & other.keys()) / larger

    accept(_identical(deleted, added))
    sources, targets = _by_unique_name(old), _by_unique_name(new)
    namesakes = ((sources[name], targets[name]) for name in sources if name in targets)
    accept(pair for pair in namesakes if likeness(*pair) >= 0.75)
    if len(old) * len(new) <= _MOST_PAIRS:
        scores = {(s, t): score for t in new for s in old if (score := likeness(s, t)) >= 0.5}
        accept(sorted(scores, key=lambda pair: (-scores[pair], _name(pair[0]) != _name(pair[1]))))
    return renames


def _name(entry: Entry) -> str:
    return entry.name.rpartition("/")[2]


def _identical(deleted: list[Entry], added: list[Entry]) -> Iterator[Pair]:
    sources = defaultdict(list)
    for entry in deleted:
        sources[entry.hash, entry.mode == SYMLINK].append(entry)
    for target in added:
        if same := sources[target.hash, target.mode == SYMLINK]:
            source = next((each for each in same[:100] if _name(each) == _name(target)), same[0])
            same.remove(source)
            yield source, target


def _by_unique_name(entries: Iterable[Entry]) -> dict[str, Entry]:
    counts = Counter(map(_name, entries))
    return {_name(entry): entry for entry in entries if counts[_name(entry)] == 1}
