"""MySQL text as statements of words, for a server: it answers some itself, without the parser."""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from oncedb.caching import cached_property
from oncedb.data_classes import dataclass
from oncedb.errors import ParseError
from oncedb.sql.grammar.parser import DIALECT
from oncedb.sql.mysql.tokens import Tokenizer, translate, with_comments_opened

NAME, STRING, HEX = "`name`", "'string'", "x'hex'"  # the keys of words that are never keywords

_KEYS = {TokenType.IDENTIFIER: NAME, TokenType.STRING: STRING, TokenType.HEX_STRING: HEX}


class Word(NamedTuple):
    key: str  # in upper case, as it is written; or one of the three above
    value: str  # without quotes and escapes
    start: int
    end: int


@dataclass(frozen=True)
class Sentence:
    """One statement. Its words' positions are in its own text."""

    text: str
    words: tuple[Word, ...]

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(word.key for word in self.words)


def sentences(text: str) -> tuple[Sentence, ...]:
    """Empty statements are left out."""
    text = with_comments_opened(text)
    try:
        tokens = list(translate(Tokenizer(DIALECT).tokenize(text), text))
    except TokenError:
        raise ParseError("unterminated or malformed string, quoted name or comment") from None
    groups = groupby(tokens, lambda token: token.token_type == TokenType.SEMICOLON)
    return tuple(_sentence(text, list(group)) for is_semicolon, group in groups if not is_semicolon)


def _sentence(text: str, tokens: list[Token]) -> Sentence:
    first, words = tokens[0].start, []
    for token in tokens:
        written, key = text[token.start : token.end + 1], _KEYS.get(token.token_type)
        value = token.text if key else written
        words.append(Word(key or written.upper(), value, token.start - first, token.end + 1 - first))
    return Sentence(text[first : tokens[-1].end + 1], tuple(words))


def quoted_name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def quoted_text(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
