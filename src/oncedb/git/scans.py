"""The rows of each table in one repository, a batch at a time.

A scan may give rows whose keys were not asked for, but gives every row whose keys were.
"""

from __future__ import annotations

import itertools
import marshal
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from oncedb.data_classes import dataclass
from oncedb.git import commits
from oncedb.git.commits import Commit
from oncedb.git.repository import BLOB, COMMIT, TREE, Pinned, Repository, reading
from oncedb.git.trees import TreeWalker, entries

T = TypeVar("T")
Columns = dict[str, list[Any]]  # at least those asked for, and never none

_BATCH_ROWS = 1 << 16
_BATCH_OBJECTS = 1 << 12  # a batch ends after so many reads, even without rows, so that a query can stop
_BATCH_COMMITS = 1 << 10  # few, so that threads can share a costly function of one repository's commits
_BATCH_BYTES = 1 << 23
_REMEMBERED_BYTES = 1 << 24
_REMOTE_SETTING = re.compile(r"remote\.(.+)\.(url|pushurl|fetch|push)", re.DOTALL)


@dataclass(frozen=True)
class Request:
    table: str
    fields: tuple[str, ...]  # without repository_id
    keys: Mapping[str, frozenset[str]]  # the only values of a field that are wanted; hashes are well-formed
    max_blob_size: int


class ScannedRows(NamedTuple):
    rows: int
    columns: Columns
    warnings: list[str]
    commits: bytes = b""  # packed, for a later scan


def scan(pinned: Pinned, request: Request, known: bytes = b"", room: int = 0) -> Iterator[ScannedRows]:
    """`known` commits are not read. A last, empty batch has those and about `room` bytes of others."""
    with reading(pinned.location):
        repository = Repository(pinned)
        repository.commits, repository.room_for_commits = marshal.loads(known) if known else {}, room
        told = 0
        for columns in _SCANS[request.table](repository, request):
            warnings = list(repository.warnings.values())[told:]
            told += len(warnings)
            rows = len(next(iter(columns.values())))
            yield ScannedRows(rows, {field: columns[field] for field in request.fields}, warnings)
        warnings = list(repository.warnings.values())[told:]
        packed = marshal.dumps(repository.commits) if repository.room_for_commits < room else b""
        if warnings or packed:
            yield ScannedRows(0, {field: [] for field in request.fields}, warnings, packed)


def _chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(itertools.islice(remaining, size)):
        yield chunk


def _gathered(parts: Iterable[Columns]) -> Iterator[Columns]:
    """Small parts put end to end."""
    batch: Columns = defaultdict(list)
    for count, part in enumerate(parts, 1):
        for field, values in part.items():
            batch[field] += values
        if count % _BATCH_OBJECTS == 0 or len(next(iter(batch.values()))) >= _BATCH_ROWS:
            yield batch
            batch = defaultdict(list)
    if batch:
        yield batch


def _hashes(repository: Repository, kind: int, among: frozenset[str] | None) -> Iterator[str]:
    return (hash for hash, _ in repository.objects(kind, among))


def _reachable(repository: Repository, request: Request) -> Iterator[Commit]:
    """Being in the store is not enough for a commit that is looked up: it must be found in the history."""
    if (hashes := request.keys.get("commit_hash")) is None:
        return commits.history(repository)
    return commits.search(repository, set(_hashes(repository, COMMIT, hashes)), itemgetter(0))


def _peeled_refs(repository: Repository, request: Request) -> dict[str, str | None]:
    names = request.keys.get("ref_name")
    if names == frozenset(["HEAD"]):
        return {"HEAD": repository.peel(head)} if (head := repository.head()) else {}
    refs = repository.refs().items()
    return {name: repository.peel(target) for name, target in refs if names is None or name in names}


def _repositories(repository: Repository, request: Request) -> Iterator[Columns]:
    yield {"repository_id": [repository.pinned.location.id]}


def _remotes(repository: Repository, request: Request) -> Iterator[Columns]:
    """What is not set for pushing is as for fetching."""
    remotes: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, value in repository.settings:
        if setting := _REMOTE_SETTING.fullmatch(name):
            remotes[setting[1]][setting[2]].append(value)
    for name, remote in remotes.items():
        columns: Columns = {
            "remote_push_url": remote["pushurl"] or remote["url"],
            "remote_fetch_url": remote["url"],
            "remote_push_refspec": remote["push"] or remote["fetch"],
            "remote_fetch_refspec": remote["fetch"],
        }
        rows = max(map(len, columns.values()))
        padded = {field: values + [None] * (rows - len(values)) for field, values in columns.items()}
        yield {"remote_name": [name] * rows, **padded}


def _refs(repository: Repository, request: Request) -> Iterator[Columns]:
    refs = _peeled_refs(repository, request)
    yield {"ref_name": list(refs), "commit_hash": list(refs.values())}


def _commits(repository: Repository, request: Request) -> Iterator[Columns]:
    for chunk in _chunks(_reachable(repository, request), _BATCH_COMMITS):
        hashes, trees, parents, raws = map(list, zip(*chunk, strict=True))
        columns: Columns = {"commit_hash": hashes, "tree_hash": trees, "commit_parents": parents}
        for prefix, role in (("commit_author", commits.AUTHOR), ("committer", commits.COMMITTER)):
            if f"{prefix}_name" in request.fields or f"{prefix}_email" in request.fields:
                people = [commits.person(raw, role) for raw in raws]
                columns[f"{prefix}_name"], columns[f"{prefix}_email"] = map(list, zip(*people, strict=True))
            if f"{prefix}_when" in request.fields:
                columns[f"{prefix}_when"] = [commits.microseconds(raw, role) for raw in raws]
        if "commit_message" in request.fields:
            columns["commit_message"] = list(map(commits.message, raws))
        yield columns


def _ref_commits(repository: Repository, request: Request) -> Iterator[Columns]:
    hashes = request.keys.get("commit_hash")
    wanted = None if hashes is None else set(_hashes(repository, COMMIT, hashes))
    parents = cache(lambda hash: commits.read_commit(repository, hash)[2])

    def of_ref(name: str, tip: str) -> Columns:
        depths = commits.depths(tip, parents)
        if wanted is not None:
            depths = {hash: depths[hash] for hash in sorted(wanted & depths.keys())}
        return {
            "commit_hash": list(depths),
            "ref_name": [name] * len(depths),
            "history_index": list(depths.values()),
        }

    refs = _peeled_refs(repository, request) if wanted != set() else {}
    return _gathered(of_ref(name, tip) for name, tip in refs.items() if tip)


def _tree_entries(repository: Repository, request: Request) -> Iterator[Columns]:
    def of_tree(tree: str) -> Columns:
        found = entries(repository, tree)
        return {
            "tree_entry_name": [entry.name for entry in found],
            "blob_hash": [entry.hash for entry in found],
            "tree_hash": [tree] * len(found),
            "tree_entry_mode": [entry.mode for entry in found],
        }

    return _gathered(map(of_tree, _hashes(repository, TREE, request.keys.get("tree_hash"))))


def _walker(repository: Repository, request: Request) -> TreeWalker:
    return TreeWalker(repository, request.keys.get("file_path"), request.keys.get("blob_hash"))


def _commit_trees(repository: Repository, request: Request) -> Iterator[Columns]:
    walker = _walker(repository, request)

    def of_commit(commit: Commit) -> Columns:
        trees = walker.trees(commit[1])
        return {"commit_hash": [commit[0]] * len(trees), "tree_hash": trees}

    return _gathered(map(of_commit, _reachable(repository, request)))


def _commit_blobs(repository: Repository, request: Request) -> Iterator[Columns]:
    walker = _walker(repository, request)

    def of_commit(commit: Commit) -> Columns:
        blobs = list(dict.fromkeys(walker.files(commit[1]).blobs))
        return {"commit_hash": [commit[0]] * len(blobs), "blob_hash": blobs}

    return _gathered(map(of_commit, _reachable(repository, request)))


def _commit_files(repository: Repository, request: Request) -> Iterator[Columns]:
    walker, roots = _walker(repository, request), request.keys.get("tree_hash")

    def of_commit(commit: Commit) -> Columns:
        paths, blobs, _ = walker.files(commit[1]) if roots is None or commit[1] in roots else ([], [], [])
        rows = len(paths)
        return {
            "commit_hash": [commit[0]] * rows,
            "file_path": paths,
            "blob_hash": blobs,
            "tree_hash": [commit[1]] * rows,
        }

    return _gathered(map(of_commit, _reachable(repository, request)))


def _root_trees(repository: Repository, among: frozenset[str] | None) -> Iterator[str]:
    if among is None:
        reachable = commits.history(repository)
    else:
        reachable = commits.search(repository, set(_hashes(repository, TREE, among)), itemgetter(1))
    seen: set[str] = set()
    for _, tree, _, _ in reachable:
        if tree not in seen:
            seen.add(tree)
            yield tree


def _files(repository: Repository, request: Request) -> Iterator[Columns]:
    walker = _walker(repository, request)

    def of_root(tree: str) -> Columns:
        paths, blobs, modes = walker.files(tree)
        return {
            "file_path": paths,
            "blob_hash": blobs,
            "tree_hash": [tree] * len(paths),
            "tree_entry_mode": modes,
        }

    for columns in _gathered(map(of_root, _root_trees(repository, request.keys.get("tree_hash")))):
        if "blob_size" in request.fields or "blob_content" in request.fields:
            sizes = {hash: _size(repository, hash) for hash in set(columns["blob_hash"])}
            columns["blob_size"] = [sizes[hash] for hash in columns["blob_hash"]]
        yield from _with_content(repository, request, columns)


def _size(repository: Repository, blob: str) -> int | None:
    if header := repository.header(blob):
        return header[1]
    repository.lacks(blob)
    return None


def _blobs(repository: Repository, request: Request) -> Iterator[Columns]:
    for chunk in _chunks(repository.objects(BLOB, request.keys.get("blob_hash")), _BATCH_OBJECTS):
        hashes, sizes = map(list, zip(*chunk, strict=True))
        yield from _with_content(repository, request, {"blob_hash": hashes, "blob_size": sizes})


def _with_content(repository: Repository, request: Request, columns: Columns) -> Iterator[Columns]:
    """Adds the content if it is asked for, and cuts the batch so that no part holds too much of it."""
    if "blob_content" not in request.fields or not columns["blob_hash"]:
        yield {**columns, "blob_content": []}
        return
    hashes, sizes, limit = columns["blob_hash"], columns["blob_size"], request.max_blob_size
    ends = list(itertools.accumulate(size if size and size <= limit else 0 for size in sizes))
    known: dict[str, bytes | None] = {}  # the next commit has most of these files too
    start = held = 0
    while start < len(hashes):
        end = bisect_left(ends, (ends[start - 1] if start else 0) + _BATCH_BYTES) + 1
        part = {field: values[start:end] for field, values in columns.items()}
        if held > _REMEMBERED_BYTES:
            known, held = {}, 0
        for hash, size in dict(zip(part["blob_hash"], part["blob_size"], strict=True)).items():
            if hash not in known:
                known[hash] = content = _content(repository, hash, size, limit)
                held += len(content or b"")
        yield {**part, "blob_content": list(map(known.__getitem__, part["blob_hash"]))}
        start = end


def _content(repository: Repository, hash: str, size: int | None, limit: int) -> bytes | None:
    if size is None:
        return None
    if size > limit:
        repository.warn(
            "large",
            f"blob_content is NULL for blobs over git_max_blob_size ({limit:,} bytes), "
            f"such as {hash} ({size:,} bytes)",
        )
        return None
    return repository.read(hash, BLOB)


_SCANS: dict[str, Callable[[Repository, Request], Iterator[Columns]]] = {
    "repositories": _repositories,
    "remotes": _remotes,
    "refs": _refs,
    "commits": _commits,
    "blobs": _blobs,
    "tree_entries": _tree_entries,
    "files": _files,
    "ref_commits": _ref_commits,
    "commit_trees": _commit_trees,
    "commit_blobs": _commit_blobs,
    "commit_files": _commit_files,
}
