"""Which lines of a source file are code, comment or blank."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache

KINDS = "Code", "Comment", "Blank", "Other"


def _block(start: str, end: str) -> str:
    return rf"{start}(?s:.*?)(?:{end}|\Z)"


def _quoted(quote: str, *, multiline: bool = False) -> str:
    """One that is not closed runs to the end of its line, or of the file."""
    stops = "" if multiline else r"\n"
    return rf"{quote}(?:[^{quote}\\{stops}]++|\\(?s:.))*+{quote}?"


_C = rf"//.*|{_block(r'/[*]', r'[*]/')}"
_HASH = r"(?<![^\s;])#.*"
_DOUBLE = _quoted('"')
_CHARACTER = r"'(?:[^'\\\n]|\\.[^'\n]{0,8})'"
_EITHER = f"{_DOUBLE}|{_quoted(chr(39))}"
_TRIPLE = "|".join(_block(quotes, quotes) for quotes in ('"""', "'''"))
_PLAIN = r"[^\n\"'`/#;%<={(-]"  # no comment or literal starts with one, unless it starts the line too

# Languages, the pattern of their comments, and that of the literals in which nothing starts a comment.
_SYNTAX = [
    ("C,C++,C#,Objective-C,Objective-C++,Cuda,D,Verilog,SystemVerilog,Zig", _C, f"{_DOUBLE}|{_CHARACTER}"),
    ("Java,Kotlin,Scala,Swift", _C, f"{_TRIPLE}|{_DOUBLE}|{_CHARACTER}"),
    ("Dart,Groovy,Gradle,Solidity,Protocol Buffer,JSON with Comments,JSON5", _C, f"{_TRIPLE}|{_EITHER}"),
    ("Go", _C, f"{_DOUBLE}|{_CHARACTER}|`[^`]*`"),
    ("Rust", _C, f"{_CHARACTER}|{_quoted(chr(34), multiline=True)}"),
    ("JavaScript,TypeScript,TSX", _C, f"{_EITHER}|{_quoted('`', multiline=True)}"),
    ("PHP,Hack", rf"{_C}|#(?!\[).*", _EITHER),
    ("CSS", _block(r"/[*]", r"[*]/"), _EITHER),
    ("SCSS,Less,Sass", _C, _EITHER),
    ("HCL", f"{_C}|#.*", _DOUBLE),
    ("Python,Cython,Starlark", rf"#.*|^[ \t]*[rR]?(?>{_TRIPLE})(?=[ \t]*\r?$)", f"{_TRIPLE}|{_EITHER}"),
    ("Ruby", f"#.*|{_block('^=begin', '^=end.*')}", _EITHER),
    ("Perl", f"{_HASH}|{_block('^=[a-z]', '^=cut.*')}", _EITHER),
    ("Shell,Makefile,Dockerfile,YAML,TOML,R,CMake,Elixir,Nim,Awk,Tcl,GraphQL,CoffeeScript", _HASH, _EITHER),
    ("Julia", f"{_block('#=', '=#')}|#.*", _DOUBLE),
    ("PowerShell", f"{_block('<#', '#>')}|#.*", _EITHER),
    ("SQL,PLSQL,PLpgSQL,TSQL,SQLPL", f"--.*|{_block(r'/[*]', r'[*]/')}", "'[^']*'"),
    ("Lua", _block(r"--\[\[", "]]") + "|--.*", _EITHER),
    ("Haskell,Elm,PureScript", f"{_block('[{]-', '-[}]')}|--.*", _DOUBLE),
    ("OCaml,Standard ML", _block("[(][*]", "[*][)]"), _DOUBLE),
    ("HTML,XML,SVG,XSLT,Vue,Svelte,Markdown", _block("<!--", "-->"), "(?!)"),
    ("Clojure,Common Lisp,Emacs Lisp,Scheme,Racket,Assembly,INI", ";.*", _DOUBLE),
    ("Erlang,MATLAB,Prolog,TeX", r"(?<!\\)%.*", _DOUBLE),
]


@cache
def _scanner(language: str) -> re.Pattern[bytes] | None:
    """It matches all up to the next comment, and that comment."""
    for languages, comments, literals in _SYNTAX:
        if language in languages.split(","):
            code = rf"(?:(?!{comments})(?:{literals}|\n|.{_PLAIN}*+))*+"
            return re.compile(rf"({code})({comments}|\Z)".encode(), re.MULTILINE)
    return None


def split_lines(content: bytes) -> list[bytes]:
    """As git counts them: only a line feed ends one."""
    return content.removesuffix(b"\n").split(b"\n") if content else []


class Source:
    """A line with any code on it is code. In an unknown language, every line is of the kind Other."""

    def __init__(self, content: bytes, language: str | None) -> None:
        self._is_known = language is not None
        self._lines = self._code = split_lines(content)
        if scanner := _scanner(language) if language else None:
            parts = [code + b"\n" * comment.count(b"\n") for code, comment in scanner.findall(content)]
            self._code = b"".join(parts).split(b"\n")[: len(self._lines)]

    def count(self, runs: Iterable[range] | None = None) -> tuple[int, ...]:
        """How many lines of each of `KINDS` there are in some runs of lines, or in all."""
        total = written = code = 0
        for run in [range(len(self._lines))] if runs is None else runs:
            total += len(run)
            written += _not_blank(self._lines[run.start : run.stop])
            code += _not_blank(self._code[run.start : run.stop])
        return (code, written - code, total - written, 0) if self._is_known else (0, 0, 0, total)


def _not_blank(lines: list[bytes]) -> int:
    return len(lines) - lines.count(b"") - sum(map(bytes.isspace, lines))
