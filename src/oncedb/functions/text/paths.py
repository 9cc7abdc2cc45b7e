"""The parts of a file's path, as text. None of these looks at a file."""

from __future__ import annotations

import re

from oncedb.columns.nested_datum import pack
from oncedb.datatypes.types import VARCHAR, list_of
from oncedb.errors import InvalidInputError
from oncedb.functions.batches import by_row

_SEPARATORS = {"system": "/", "forward_slash": "/", "backslash": "\\"}
_OF_PATH = "VARCHAR -> VARCHAR", "VARCHAR, VARCHAR -> VARCHAR"
_ROOT = re.compile(r"(?:[A-Za-z][\w+.-]*://[^/]*/?|file:/|/)?")


def _split(path: str, separator: str) -> list[str]:
    return re.split(f"[{re.escape(_SEPARATORS.get(separator, '/' + chr(92)))}]", path)


@by_row(
    "parse_path",
    "VARCHAR -> VARCHAR[]",
    "VARCHAR, VARCHAR -> VARCHAR[]",
    about="A path's parts. They end at either slash, or at `'forward_slash'`, `'backslash'` or `'system'`.",
)
def _parts(path: str, separator: str = "") -> bytes | None:
    first, *others = _split(path, separator)
    return pack([part for part in (first or path[:1], *others) if part], list_of(VARCHAR))


@by_row("parse_dirname", *_OF_PATH, about="The first folder of a path.")
def _first_folder(path: str, separator: str = "") -> str:
    first, *others = _split(path, separator)
    return (first or path[0]) if others else ""


@by_row("parse_dirpath", *_OF_PATH, about="A path without its last part.")
def _folder(path: str, separator: str = "") -> str:
    *folders, last = _split(path, separator)
    if not folders:
        return ""
    return path if len(path) == 1 else path[: -len(last) - 1]


@by_row(
    "parse_filename",
    *_OF_PATH,
    "VARCHAR, BOOLEAN -> VARCHAR",
    "VARCHAR, BOOLEAN, VARCHAR -> VARCHAR",
    about="The last part of a path; with true, without its extension.",
)
def _file_name(path: str, trim: bool | str = False, separator: str = "") -> str:
    name = _split(path, trim if isinstance(trim, str) else separator)[-1]
    return name.rpartition(".")[0] if trim is True and "." in name else name


def _rooted(path: str) -> tuple[str, list[str]]:
    """Its root, which may be a bucket or nothing, and its parts with `.` and `..` worked out."""
    root, parts = next(_ROOT.finditer(path))[0], list[str]()
    for part in path[len(root) :].split("/"):
        if part == ".." and parts and parts[-1] != "..":
            parts.pop()
        elif part not in ("", ".") and not (part == ".." and root):
            parts.append(part)
    return root and root.removesuffix("/") + "/", parts


@by_row("path_join", "VARCHAR... -> VARCHAR", can_raise=True, about="The paths as one, without `.` and `..`.")
def _join(*paths: str) -> str:
    root, parts = _rooted(paths[0])
    for path in paths[1:]:
        own_root, own = _rooted(path)
        if not own_root:
            root, parts = _rooted(root + "/".join([*parts, *own]))
        elif own_root == root and own[: len(parts)] == parts:
            parts = own
        else:
            raise InvalidInputError(f'path_join cannot join "{path}" to "{root}{"/".join(parts)}"')
    return root + "/".join(parts) + "/" * (bool(parts) and paths[-1].endswith("/")) or "."
