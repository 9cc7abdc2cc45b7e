"""Authors' proper addresses. libgit2's own mailmap minds the case of letters, which git does not."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from oncedb.git.repository import BLOB, Repository
from oncedb.git.text import decode

_LINE = re.compile(r"(?m)^(?!#)[^<\n]*<(?P<proper>[^>\n]+)>(?P<name>[^<\n]*)<(?P<recorded>[^>\n]*)>")


class Mailmap:
    def __init__(self, repository: Repository) -> None:
        lines = (line for source in _sources(repository) for line in _LINE.finditer(decode(source)))
        self._proper = {(m["name"].strip().lower(), m["recorded"].lower()): m["proper"] for m in lines}

    def address(self, name: str, recorded: str) -> str:
        """A line that gives the name too comes first."""
        known = recorded.lower()
        return self._proper.get((name.lower(), known)) or self._proper.get(("", known), recorded)


def _sources(repository: Repository) -> Iterator[bytes]:
    """A later one overrides an earlier."""
    git, settings = repository.git, dict(repository.settings)
    top = Path(git.workdir or git.path)
    if not git.is_bare and (own := top / ".mailmap").is_file() and not own.is_symlink():
        yield own.read_bytes()
    if blob := settings.get("mailmap.blob", "HEAD:.mailmap" if git.is_bare else ""):
        with suppress(KeyError):
            yield repository.read(str(git.revparse_single(blob).id), BLOB)
    if (named := top / Path(settings.get("mailmap.file", "")).expanduser()).is_file():
        yield named.read_bytes()
