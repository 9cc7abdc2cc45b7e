"""MySQL's quotes, escapes, comments and operators, as the tokens that mean the same in DuckDB's grammar."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import ClassVar

from sqlglot.tokenizer_core import Token, TokenType

from oncedb.errors import Span, UnsupportedError
from oncedb.sql.grammar import parser as grammar

VERSION_NUMBER = 80029  # the MySQL that this dialect follows

# Any other character stands for itself. The last two keep their backslash, which LIKE then reads.
_ESCAPES = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a", "%": r"\%", "_": r"\_"}
_CLOCK_UNITS = "DAY", "HOUR", "MINUTE", "SECOND", "MICROSECOND"
_PAIRED_UNITS = "YEAR_MONTH", *map("_".join, combinations(_CLOCK_UNITS, 2))  # each would pass for an alias
_REFUSED_WORDS = {"^": "the operator ^", "XOR": "XOR", **{unit: f"the unit {unit}" for unit in _PAIRED_UNITS}}
_SYNONYMS = {"EXPLODE": "unnest", "CURDATE": "today"}  # of functions
# What the parser would only call a syntax error, by one of its words. `;` stands for a statement's start.
_PHRASES = {
    "DUPLICATE": (r"ON DUPLICATE KEY", "ON DUPLICATE KEY UPDATE"),
    "INSERT": (r"; INSERT IGNORE", "INSERT IGNORE"),
    "REPLACE": (r"; REPLACE .*", "REPLACE"),
    "LOCK": (r"; LOCK TABLES?", "LOCK TABLES"),
    "UNLOCK": (r"; UNLOCK TABLES?", "UNLOCK TABLES"),
}
_QUOTED = r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|`[^`]*+`?"""
_QUOTED_OR_COMMENT = re.compile(
    rf"{_QUOTED}|(?:#|--(?=\s))[^\n]*"
    rf"|/\*!(?P<version>[0-9]{{5}})?(?P<body>(?:{_QUOTED}|(?!/\*|\*/).)*+)\*/|/\*.*?(?:\*/|\Z)",
    re.DOTALL,
)


class Tokenizer(grammar.Tokenizer):
    QUOTES: ClassVar = ["'", '"']
    IDENTIFIERS: ClassVar = ["`"]
    IDENTIFIER_ESCAPES: ClassVar = ["`"]
    STRING_ESCAPES: ClassVar = ["'", '"', "\\"]
    COMMENTS: ClassVar = ["--", "#", ("/*", "*/")]
    NESTED_COMMENTS = False
    DASH_COMMENT_REQUIRES_BOUNDARY = True  # drivers turn `a-%s` and -1 into `a--1`
    COMMENTS_TERMINATE_AT_NEWLINE_ONLY = True
    KEYWORDS: ClassVar = {
        **grammar.Tokenizer.KEYWORDS,
        "||": TokenType.OR,
        "&&": TokenType.AND,
        "<=>": TokenType.NULLSAFE_EQ,
        "DIV": TokenType.DIV,
        "REGEXP": TokenType.RLIKE,
        "RLIKE": TokenType.RLIKE,
    }

    def tokenize(self, sql: str) -> list[Token]:
        return super().tokenize(with_comments_opened(sql))


def with_comments_opened(text: str) -> str:
    """MySQL runs what is in `/*! … */`, unless that names a later version. The marks become spaces."""

    def opened(found: re.Match[str]) -> str:
        if found["body"] is None or int(found["version"] or 0) > VERSION_NUMBER:
            return found[0]
        return f"{found['body']}  ".rjust(len(found[0]))

    return _QUOTED_OR_COMMENT.sub(opened, text) if "/*!" in text else text


def translate(tokens: Sequence[Token], text: str) -> Iterator[Token]:
    """Changes them in place, one at a time: after a `SET dialect` the rest is not MySQL."""
    for position, token in enumerate(tokens):
        written = text[token.start : token.end + 1]
        following = tokens[position + 1].token_type if position + 1 < len(tokens) else None
        if token.token_type == TokenType.STRING:
            token.text = _unquoted(written)
            is_standard = written == "'" + token.text.replace("'", "''") + "'"
            if position and tokens[position - 1].token_type == TokenType.DEFAULT and not is_standard:
                # It is stored as text.
                raise _refused("a DEFAULT in double quotes or with backslashes", token)
        elif written.upper() in _REFUSED_WORDS and _may_be_keyword(tokens, position):
            raise _refused(_REFUSED_WORDS[written.upper()], token)
        elif written.upper() == "SQL_NO_CACHE":  # no result is kept anyway
            continue
        elif (
            written.upper() == "MOD" and following != TokenType.L_PAREN and _may_be_keyword(tokens, position)
        ):
            token.token_type = TokenType.MOD
        elif following == TokenType.L_PAREN and written.upper() in _SYNONYMS:
            token.text = _SYNONYMS[written.upper()]
        elif following and (phrase := _PHRASES.get(written.upper())):
            around = [text[each.start : each.end + 1] for each in tokens[max(position - 1, 0) : position + 2]]
            if re.fullmatch(phrase[0], " ".join([";", *around][-3:]).upper()):
                raise _refused(phrase[1], token)
        yield token


def _may_be_keyword(tokens: Sequence[Token], position: int) -> bool:
    return tokens[position - 1].token_type not in (TokenType.DOT, TokenType.ALIAS)


def _refused(feature: str, token: Token) -> UnsupportedError:
    return UnsupportedError(
        f"{feature} is not supported in the MySQL dialect", span=Span(token.start, token.end + 1)
    )


def _unquoted(written: str) -> str:
    quote = written[0]
    return re.sub(
        rf"(?s)\\(.)|{quote}{quote}", lambda found: _ESCAPES.get(found[1], found[1] or quote), written[1:-1]
    )
