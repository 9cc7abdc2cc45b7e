"""MySQL's quotes, escapes, comments and operators, as the tokens that mean the same in DuckDB's grammar."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from string import ascii_letters
from typing import ClassVar

from sqlglot.tokenizer_core import Token, TokenType

from oncedb.errors import Span, UnsupportedError
from oncedb.sql import grammar

# Any other character stands for itself. The last two keep their backslash, which LIKE then reads.
_ESCAPES = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a", "%": r"\%", "_": r"\_"}
_OPERATORS = {"^": "the operator ^", "XOR": "XOR"}
_SYNONYMS = {"EXPLODE": "unnest", "CURDATE": "today"}  # of functions
# What the parser would only call a syntax error, by one of its words. `;` stands for a statement's start.
_PHRASES = {
    "DUPLICATE": (r"ON DUPLICATE KEY", "ON DUPLICATE KEY UPDATE"),
    "INSERT": (r"; INSERT IGNORE", "INSERT IGNORE"),
    "REPLACE": (r"; REPLACE .*", "REPLACE"),
    "LOCK": (r"; LOCK TABLES?", "LOCK TABLES"),
    "UNLOCK": (r"; UNLOCK TABLES?", "UNLOCK TABLES"),
    "SEPARATOR": (r"""(?s)(?!(AS|SELECT|,) ).* SEPARATOR ['"].*""", "SEPARATOR"),
}


class Tokenizer(grammar.Tokenizer):
    QUOTES: ClassVar = ["'", '"']
    IDENTIFIERS: ClassVar = ["`"]
    IDENTIFIER_ESCAPES: ClassVar = ["`"]
    STRING_ESCAPES: ClassVar = ["'", '"', "\\"]
    COMMENTS: ClassVar = ["--", *(f"--{first}" for first in ascii_letters + "-=*#_"), "#", ("/*", "*/")]
    NESTED_COMMENTS = False
    DASH_COMMENT_REQUIRES_BOUNDARY = True  # drivers turn `a-%s` and -1 into `a--1`; but `--word` is one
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


def translate(tokens: Sequence[Token], text: str) -> Iterator[Token]:
    """Changes them in place, one at a time: after a `SET dialect` the rest is not MySQL."""
    for position, token in enumerate(tokens):
        written = text[token.start : token.end + 1]
        following = tokens[position + 1].token_type if position + 1 < len(tokens) else None
        if token.token_type == TokenType.STRING:
            token.text = _unquoted(written)
            is_standard = written == "'" + token.text.replace("'", "''") + "'"
            if position and tokens[position - 1].token_type == TokenType.DEFAULT and not is_standard:
                raise _refused(
                    "a DEFAULT in double quotes or with backslashes", token
                )  # it is stored as text
        elif written.upper() in _OPERATORS:
            raise _refused(_OPERATORS[written.upper()], token)
        elif following == TokenType.L_PAREN and written.upper() in _SYNONYMS:
            token.text = _SYNONYMS[written.upper()]
        elif following and (phrase := _PHRASES.get(written.upper())):
            around = [text[each.start : each.end + 1] for each in tokens[max(position - 1, 0) : position + 2]]
            if re.fullmatch(phrase[0], " ".join([";", *around][-3:]).upper()):
                raise _refused(phrase[1], token)
        yield token


def _refused(feature: str, token: Token) -> UnsupportedError:
    return UnsupportedError(
        f"{feature} is not supported in the MySQL dialect", span=Span(token.start, token.end + 1)
    )


def _unquoted(written: str) -> str:
    quote = written[0]
    return re.sub(
        rf"(?s)\\(.)|{quote}{quote}", lambda found: _ESCAPES.get(found[1], found[1] or quote), written[1:-1]
    )
