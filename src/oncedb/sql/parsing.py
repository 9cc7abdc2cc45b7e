"""Text to syntax trees, one per statement."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import field
from importlib.machinery import EXTENSION_SUFFIXES
from typing import TYPE_CHECKING

import sqlglot.parser
from sqlglot import exp
from sqlglot.errors import ParseError as SqlglotParseError
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from oncedb.caching import cached_property
from oncedb.data_classes import dataclass
from oncedb.errors import Error, ParseError, Span, UnsupportedError
from oncedb.loading import deferred
from oncedb.redaction import masked_sql
from oncedb.sql import limits
from oncedb.sql.grammar.parser import DIALECT, Tokenizer, UnexpectedTokenError
from oncedb.sql.grammar.statements import StatementParser
from oncedb.sql.shapes import MOST_LITERALS, Shape, Spelling, is_repeatable, number_literals
from oncedb.sql.syntax import did_you_mean, too_deep

if TYPE_CHECKING:
    from oncedb.sql.grammar import scripts
    from oncedb.sql.mysql import grammar as mysql_grammar
    from oncedb.sql.mysql import tokens as mysql
else:
    scripts = deferred("oncedb.sql.grammar.scripts")
    mysql, mysql_grammar = deferred("oncedb.sql.mysql.tokens"), deferred("oncedb.sql.mysql.grammar")

_IS_COMPILED = sqlglot.parser.__file__.endswith(tuple(EXTENSION_SUFFIXES))
_STATEMENTS = (
    *("PIVOT", "PIVOT_WIDER", "UNPIVOT", "PIVOT_LONGER"),
    *("SELECT", "WITH", "FROM", "VALUES", "TABLE", "(", "DESCRIBE", "DESC", "SHOW", "SUMMARIZE", "EXPLAIN"),
    *("CREATE", "INSERT", "DROP", "ALTER", "COPY", "SET", "RESET", "USE", "ATTACH", "DETACH"),
    *("UPDATE", "DELETE", "TRUNCATE", "VACUUM", "BEGIN", "START", "COMMIT", "END", "ROLLBACK", "ABORT"),
    "REFRESH",
)
_NOT_IN_MYSQL = (
    *("MERGE", "IMPORT", "EXPORT", "COMMENT", "CALL", "PRAGMA", "ANALYZE", "ANALYSE", "CHECKPOINT", "FORCE"),
    *("PREPARE", "EXECUTE", "DEALLOCATE", "INSTALL", "LOAD"),
)
# These need the whole grammar.
_OF_SCRIPTS = (*_NOT_IN_MYSQL, "CREATE", "DROP", "ALTER", "SET", "RESET", "COPY", "EXPLAIN")
_REFUSED_STATEMENTS = "SAVEPOINT", "RELEASE"
_OBJECTS_NOT_IN_MYSQL = "SEQUENCE", "MACRO", "FUNCTION"
_REFUSED_OBJECTS = "DATABASE", "TRIGGER", "RECURSIVE"
# Syntax that the parser does not know: it stops at, or just after, one of these words.
_REFUSED_WORDS = {
    "EXPORT_STATE": "EXPORT_STATE",
    "OPERATOR": "OPERATOR(...)",
}
_OFTEN_MISTYPED = (
    *("SELECT", "DISTINCT", "FROM", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "OFFSET", "JOIN", "UNION"),
    *("BETWEEN", "CREATE", "TABLE", "INSERT", "INTO", "VALUES", "DROP", "ALTER", "EXPLAIN", "WITH"),
    *("UPDATE", "DELETE"),
)


@dataclass(frozen=True, eq=False)
class ParsedStatement:
    """A statement's syntax. Binding does not change it, so it can be bound any number of times."""

    text: str = field(repr=False)  # this statement alone; spans point into it
    parameters: tuple[int | str, ...]  # by `Parameter.index`: the position, from 0, or the name
    read_tree: Callable[[], exp.Expr]
    dialect: str = "duckdb"
    shape: Shape | None = None  # if it is known by its outline; its tree is then read only if it is bound
    spellings: Sequence[Spelling] = field(default=(), repr=False)

    @cached_property
    def tree(self) -> exp.Expr:
        return self.read_tree()

    def with_tree(self, tree: exp.Expr) -> ParsedStatement:
        """Another statement, made from this one's syntax. It has no parameters."""
        return ParsedStatement(self.text, (), lambda: tree, self.dialect)


def shape_of(text: str, statements: Sequence[ParsedStatement], spellings: Sequence[Spelling]) -> Shape | None:
    """If any other text of its outline is sure to be the same statement, but for its literals."""
    if len(statements) != 1 or not 0 < len(spellings) <= MOST_LITERALS:
        return None
    [parsed] = statements
    if not is_repeatable(parsed.tree):
        return None
    if parsed.dialect == "mysql" and "information_schema" in text.lower():  # whose strings are respelled
        return None
    if not text.startswith(parsed.text) or not number_literals(parsed.tree, text):
        return None
    return Shape(parsed.parameters, len(text) - len(parsed.text), spellings)


def of_shape(text: str, dialect: str, shape: Shape, spellings: Sequence[Spelling]) -> ParsedStatement:
    own = text[: len(text) - shape.tail]

    def read_tree() -> exp.Expr:
        [parsed] = parse(own, dialect)
        number_literals(parsed.tree, own)
        return parsed.tree

    return ParsedStatement(own, shape.parameters, read_tree, dialect, shape, spellings)


def parse(text: str, dialect: str = "duckdb") -> list[ParsedStatement]:
    """The statements between the semicolons, empty ones left out. `SET dialect` holds for those after it."""
    if _IS_COMPILED:
        raise UnsupportedError(
            "OnceDB extends sqlglot's parser, which the compiled sqlglot[c] does not allow",
            hint="Run: pip uninstall sqlglotc",
        )
    limits.check_text(text)
    statements = []
    offset = 0
    try:
        for start, end, tokens, own in _split(text, dialect):
            offset = start
            statements.append(_parse_statement(text[start:end], tokens, own))
            offset = 0  # the spans of `_split` are in the whole text already
    except Error as error:
        error.span = error.span and Span(error.span.start + offset, error.span.end + offset)
        error.sql = text
        raise
    return statements


def _tokenize(text: str, dialect: str) -> Iterator[Token]:
    """A malformed token is an error only once it is reached: by then the dialect may be another."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ParseError("the SQL is not valid Unicode", span=Span(error.start, error.end)) from None
    tokenizer = (mysql.Tokenizer if dialect == "mysql" else Tokenizer)(DIALECT)
    malformed = None
    try:
        tokens = tokenizer.tokenize(f" {text[1:]}" if text.startswith("\N{BYTE ORDER MARK}") else text)
    except TokenError:
        tokens = tokenizer.tokens
        malformed = Span(len(text) - len(text[tokens[-1].end + 1 if tokens else 0 :].lstrip()), len(text))
    yield from mysql.translate(tokens, text) if dialect == "mysql" else tokens
    if malformed:
        raise ParseError("unterminated or malformed string, quoted name or comment", span=malformed)


def _split(text: str, dialect: str) -> Iterator[tuple[int, int, list[Token], str]]:
    """Each statement's start and end, its tokens with positions counted from that start, and its dialect."""
    tokens: list[Token] = []
    start: int | None = 0  # the first statement keeps what precedes it, and so its line numbers
    remaining = _tokenize(text, dialect)
    while (token := next(remaining, None)) is not None:
        if token.token_type == TokenType.SEMICOLON:
            if tokens:
                yield start or 0, token.start, tokens, dialect
            if (chosen := _dialect_set_by(tokens) or dialect) != dialect:
                dialect, remaining = chosen, _tokenize(text[token.end + 1 :].rjust(len(text)), chosen)
            tokens, start = [], None
            continue
        start = token.start if start is None else start
        token.start -= start
        token.end -= start
        token.comments = []
        tokens.append(token)
    if tokens:
        yield start or 0, len(text), tokens, dialect


def _dialect_set_by(tokens: Sequence[Token]) -> str | None:
    match [word for token in tokens[:6] if (word := token.text.strip().lower()) not in ("session", "global")]:
        case ["set", "dialect", "=" | "to", "mysql" | "duckdb" as dialect]:
            return dialect
        case ["reset", "dialect"]:
            return "duckdb"
    return None


def _parse_statement(text: str, tokens: list[Token], dialect: str) -> ParsedStatement:
    parameters, parameter_at = _number_parameters(tokens)
    first = tokens[0].text.upper()
    grammar = (
        mysql_grammar.MysqlParser
        if dialect == "mysql"
        else scripts.ScriptParser
        if first in _OF_SCRIPTS
        else StatementParser
    )
    tree = _parse_tree(text, tokens, grammar(parameter_at), dialect)
    return ParsedStatement(text, () if first == "PREPARE" else parameters, lambda: tree, dialect)


def _parse_tree(text: str, tokens: list[Token], parser: StatementParser, dialect: str) -> exp.Expr:
    words = [text[token.start : token.end + 1].upper() for token in tokens[:6]] + [""] * 6
    _refuse_by_first_words(words, tokens, dialect == "mysql")
    if words[0] not in _STATEMENTS and words[0] not in _NOT_IN_MYSQL:
        raise _syntax_error(text, tokens, 0)
    if words[0] == "INSERT" and words[1] not in ("INTO", "OR"):
        raise _syntax_error(text, tokens, 1)
    limits.check_tokens(tokens)
    try:
        [tree] = parser.parse(tokens, text)
    except UnexpectedTokenError as error:
        raise _syntax_error(text, tokens, error.index) from None
    except SqlglotParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise too_deep(_span(tokens[0])) from None
        raise _syntax_error(text, tokens, parser.position) from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:  # sqlglot trips over some bad SQL
        raise _syntax_error(text, tokens, parser.position) from error
    if tree is None:
        raise _syntax_error(text, tokens, 0)
    limits.check_tree(tree, len(tokens))
    return tree


def _refuse_by_first_words(words: Sequence[str], tokens: Sequence[Token], is_mysql: bool) -> None:
    if words[0] in _REFUSED_STATEMENTS or (is_mysql and words[0] in _NOT_IN_MYSQL):
        raise UnsupportedError(f"{words[0]} is not supported", span=_span(tokens[0]))
    kind = 3 if words[1] == "OR" else 1
    kind += words[kind] in ("TEMP", "TEMPORARY")
    refused = _REFUSED_OBJECTS + _OBJECTS_NOT_IN_MYSQL * is_mysql
    if words[0] in ("CREATE", "DROP", "ALTER") and words[kind] in refused:
        raise UnsupportedError(f"{words[0]} {words[kind]} is not supported", span=_span(tokens[kind]))


def _number_parameters(tokens: Sequence[Token]) -> tuple[tuple[int | str, ...], dict[int, int]]:
    """The distinct parameters in order of appearance, and the index of the one at each offset."""
    indexes: dict[int | str, int] = {}
    parameter_at = {}
    next_position = 0
    for number, token in enumerate(tokens):
        key: int | str
        if token.token_type == TokenType.PLACEHOLDER:
            key = next_position
        elif token.token_type == TokenType.PARAMETER and token.text == "$" and number + 1 < len(tokens):
            name = tokens[number + 1].text
            key = int(name) - 1 if name.isdecimal() and len(name) < 10 else name
            if key == -1 or (isinstance(key, str) and not key.isidentifier()):
                raise ParseError(f'"${name}" is not a parameter', span=_span(token), hint="The first is $1.")
        else:
            continue
        if isinstance(key, int):
            next_position = max(next_position, key + 1)
        parameter_at[token.start] = indexes.setdefault(key, len(indexes))
        if type(key) is not type(next(iter(indexes))):
            raise ParseError("named and positional parameters cannot be mixed", span=_span(token))
    return tuple(indexes), parameter_at


def _span(token: Token) -> Span:
    return Span(token.start, token.end + 1)


def _syntax_error(text: str, tokens: Sequence[Token], index: int) -> Error:
    for token in tokens[max(index - 1, 0) : index + 1]:
        if feature := _REFUSED_WORDS.get(text[token.start : token.end + 1].upper()):
            return UnsupportedError(f"{feature} is not supported", span=_span(token))
    # A mistyped keyword passes for an alias, so the parser stops a token or two after it.
    words = [t.text for t in tokens[max(index - 2, 0) : index + 1] if t.token_type == TokenType.VAR]
    hints = (
        did_you_mean(word, _OFTEN_MISTYPED, 0.75) for word in words if word.upper() not in _OFTEN_MISTYPED
    )
    hint = next(filter(None, hints), None)
    if index >= len(tokens):
        end = tokens[-1].end + 1
        return ParseError("syntax error at end of input", span=Span(end, end + 1), hint=hint)
    span = _span(tokens[index])
    near = masked_sql(text)[span.start : span.end][:40]
    return ParseError(f'syntax error at or near "{near}"', span=span, hint=hint)
