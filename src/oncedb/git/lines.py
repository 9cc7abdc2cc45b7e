"""Which lines of a source file are code, comment or blank."""

from __future__ import annotations

import re
from functools import cache

CODE, COMMENT, BLANK, OTHER = "Code", "Comment", "Blank", "Other"


def _block(start: str, end: str) -> str:
    return rf"{start}(?s:.*?)(?:{end}|\Z)"


def _quoted(quote: str, *, multiline: bool = False) -> str:
    """One that is not closed runs to the end of its line, or of the file."""
    stops = "" if multiline else r"\n"
    return rf"{quote}(?:[^{quote}\\{stops}]|\\(?s:.))*+{quote}?"


_C = rf"//.*|{_block(r'/[*]', r'[*]/')}"
_HASH = r"(?<![^\s;])#.*"
_DOUBLE = _quoted('"')
_CHARACTER = r"'(?:[^'\\\n]|\\.[^'\n]{0,8})'"
_EITHER = f"{_DOUBLE}|{_quoted(chr(39))}"
_TRIPLE = "|".join(_block(quotes, quotes) for quotes in ('"""', "'''"))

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
    for languages, comments, literals in _SYNTAX:
        if language in languages.split(","):
            return re.compile(f"(?P<comment>{comments})|{literals}".encode(), re.MULTILINE)
    return None


def split_lines(content: bytes) -> list[bytes]:
    """As git counts them: only a line feed ends one."""
    return content.removesuffix(b"\n").split(b"\n") if content else []


def classify(content: bytes, language: str | None) -> list[str]:
    """A line with any code on it is code. In an unknown language, every line is OTHER."""
    lines = split_lines(content)
    if language is None:
        return [OTHER] * len(lines)
    if scanner := _scanner(language):
        content = scanner.sub(lambda t: b"\n" * t[0].count(b"\n") if t["comment"] else t[0], content)
    pairs = zip(lines, content.split(b"\n"), strict=False)
    return [CODE if code.strip() else COMMENT if line.strip() else BLANK for line, code in pairs]
