"""The folder of `oncedb run --out`: a file for each query's name, which gains the rows of each evaluation."""

from __future__ import annotations

import csv
import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from oncedb.columns.datum import from_datums
from oncedb.columns.vectors import Relation
from oncedb.datatypes.types import VARCHAR
from oncedb.errors import FileError
from oncedb.formats import csv_lines, distinct_names, json_objects
from oncedb.session.answers import Answer
from oncedb.sources.arrays import array_of
from oncedb.sources.formulas import unescaped
from oncedb.sources.writing.atomic import new_file

_LONGEST_NAME = 200  # bytes
_CELL = re.compile(r'((?:"[^"]*"|[^,"\n])*)([,\n])')


def file_name(query: str) -> str:
    """A name for each query's that is no path, no hidden file and no option."""
    name = re.sub(r"^[-.]|[^\w.: -]", lambda found: "".join(f"%{b:02X}" for b in found[0].encode()), query)
    if len(name.encode()) <= _LONGEST_NAME:
        return name
    start = name.encode()[: _LONGEST_NAME - 17].decode(errors="ignore")
    return f"{start}~{hashlib.sha256(query.encode()).hexdigest()[:16]}"


def made_folder(path: str) -> Path:
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f'cannot make the folder "{path}": {error.strerror}') from None
    return Path(path)


class ResultFiles:
    def __init__(self, folder: str, *, as_json: bool, keeps_rows: bool) -> None:
        """Unless it `keeps_rows`, a file from before is replaced when its query first has a result."""
        self._folder = made_folder(folder)
        self._as_json = as_json
        self._keeps_rows = keeps_rows
        self._headers: dict[Path, list[str]] = {}

    def add(self, query: str, answer: Answer) -> None:
        path = self._folder / f"{file_name(query)}.{'jsonl' if self._as_json else 'csv'}"
        try:
            if path not in self._headers:
                self._headers[path] = self._begin(path)
            lines = json_objects(answer) if self._as_json else self._csv_rows(path, answer)
            with path.open("a", encoding="utf-8", newline="") as file:
                file.write("".join(f"{line}\n" for line in lines))
        except (OSError, UnicodeError, csv.Error) as error:
            raise FileError(f'cannot write "{path}": {getattr(error, "strerror", None) or error}') from None

    def _begin(self, path: Path) -> list[str]:
        """The header that the file has."""
        with path.open("a+" if self._keeps_rows else "w+", encoding="utf-8", newline="") as file:
            file.seek(0)
            return [] if self._as_json else unescaped(array_of(next(csv.reader(file), []))).to_pylist()

    def _csv_rows(self, path: Path, answer: Answer) -> Iterable[str]:
        """In the file's columns. A label that is new adds one."""
        rows, header = answer.relation.rows, self._headers[path]
        vectors = dict(zip(distinct_names(answer.names), answer.relation.vectors, strict=True))
        if not vectors.keys() <= set(header):
            self._headers[path] = wider = [*(name for name in header if name not in vectors), *vectors]
            _widen(path, header, header := wider)
        absent = from_datums([None] * rows, VARCHAR)
        relation = Relation(tuple(vectors.get(name, absent) for name in header), rows)
        return list(csv_lines(Answer(tuple(header), relation)))[1:]


def _widen(path: Path, old: Sequence[str], new: Sequence[str]) -> None:
    """Cells are moved as they are spelled, which keeps NULL apart from empty text."""
    with path.open(encoding="utf-8", newline="") as file:
        cells = [cell for cell, _ in _CELL.findall(file.read())]
    [header] = csv_lines(Answer(tuple(new), Relation(tuple(from_datums([], VARCHAR) for _ in new), 0)))
    with new_file(os.fspath(path)) as draft:
        draft.write(f"{header}\n".encode())
        for first in range(len(old), len(cells), len(old) or 1):
            row = dict(zip(old, cells[first : first + len(old)], strict=False))
            draft.write(",".join(row.get(name, "") for name in new).encode() + b"\n")
