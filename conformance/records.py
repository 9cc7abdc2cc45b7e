"""Reading sqllogictest files. The results in them are left out, since DuckDB gives the expected ones."""

import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Record:
    path: Path
    line: int
    is_query: bool
    sql: str


def read_records(path):
    return list(_records(path, list(enumerate(path.read_text(errors="replace").splitlines(), 1))))


def _records(path, lines):
    position = 0
    while position < len(lines):
        number, line = lines[position]
        word, *arguments = line.split() or [""]
        position += 1
        if word in ("loop", "foreach"):
            end = _end_of_loop(lines, position)
            name, *values = arguments
            for value in range(*map(int, values)) if word == "loop" else values:
                fill = re.compile(rf"\$?\{{{re.escape(name)}\}}")
                body = [(n, fill.sub(lambda _, v=value: str(v), text)) for n, text in lines[position:end]]
                yield from _records(path, body)
            position = end + 1
        elif word in ("statement", "query"):
            start = position
            while position < len(lines) and lines[position][1]:
                position += 1
            sql = "\n".join(text for _, text in lines[start:position] if not text.startswith("#"))
            yield Record(path, number, word == "query", re.split(r"^----\s*$", sql, flags=re.M)[0].strip())


def _end_of_loop(lines, start):
    depth = 1
    for position in range(start, len(lines)):
        line = lines[position][1]
        depth += line.startswith(("loop ", "foreach ")) - line.startswith("endloop")
        if not depth:
            return position
    return len(lines)
