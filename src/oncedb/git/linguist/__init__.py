"""A file's language, and whether it is vendored, by the data of GitHub Linguist (see NOTICE)."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from oncedb.git.text import is_binary

_EXAMINED_BYTES = 50 * 1024
_SHEBANG = re.compile(rb"#![ \t]*(?:\S*/)?(?:env[ \t]+(?:(?:-\S*|\S+=\S*)[ \t]+)*(?:\S*/)?)?([^\s/]+)")
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]\\])*\]|.")  # of a pattern
_AT_NAME = "(^|/)"

Rule = tuple[list[str], list[tuple[re.Pattern[bytes], bool]]]


@cache
def _data() -> dict[str, Any]:
    data: dict[str, Any] = json.loads(Path(__file__).with_name("data.json").read_bytes())
    return data


@cache
def _vendored() -> re.Pattern[str]:
    """Most of the patterns start where a name does. Testing that once for them all is many times quicker."""
    at_names, others = [], []
    for pattern in _alternatives(_data()["vendor"]):
        rest = pattern.removeprefix(f"(?:{_AT_NAME}")[:-1]
        if pattern.startswith(f"(?:{_AT_NAME}") and len(_alternatives(rest)) == 1:
            at_names.append(rest)
        else:
            others.append(pattern)
    return re.compile("|".join([f"(?:^|/)(?:{'|'.join(at_names)})", *others]))


def _alternatives(pattern: str) -> list[str]:
    found, depth = [""], 0
    for token in _TOKEN.findall(pattern):
        depth += (token == "(") - (token == ")")
        if token == "|" and not depth:
            found.append("")
        else:
            found[-1] += token
    return found


@lru_cache(maxsize=1 << 14)
def is_vendor(path: str) -> bool:
    return _vendored().search(path) is not None


def language(path: str, content: bytes | None = None) -> str | None:
    """Each kind of evidence narrows the candidates. Of those that are left, the likeliest is taken."""
    if content is not None and is_binary(content):
        return None
    candidates: list[str] = []
    for named in _evidence(path.rpartition("/")[2], content):
        candidates = [name for name in named if name in candidates or not candidates] or candidates
        if len(candidates) == 1:
            break
    if not candidates and content and content.startswith(b"<?xml"):
        return "XML"
    return candidates[0] if candidates else None


def _evidence(name: str, content: bytes | None) -> Iterator[list[str]]:
    data = _data()
    yield data["filenames"].get(name, [])
    if content and (shebang := _SHEBANG.match(content, 0, 1024)):
        yield data["interpreters"].get(re.sub(r"\.\d+$", "", shebang[1].decode(errors="replace")), [])
    if extension := _extension(name):
        if extension not in data["generic"]:
            yield data["extensions"][extension]
        for languages, conditions in _rules(extension):
            if all(
                content is not None and bool(pattern.search(content, 0, _EXAMINED_BYTES)) == wanted
                for pattern, wanted in conditions
            ):
                yield languages
                return


@lru_cache(maxsize=1 << 14)
def _extension(name: str) -> str | None:
    """The longest that is known."""
    name = name.lower()
    extensions = (name[dot.start() :] for dot in re.finditer(r"\.", name))
    return next((each for each in extensions if each in _data()["extensions"]), None)


@cache
def _rules(extension: str) -> list[Rule]:
    return [
        (languages, [(re.compile(pattern.encode(), re.MULTILINE), wanted) for pattern, wanted in conditions])
        for languages, conditions in _data()["heuristics"].get(extension, ())
    ]
