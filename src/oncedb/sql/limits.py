"""How large and how deep SQL may be. Past these it is refused before any planning."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from oncedb.errors import Span, UnsupportedError
from oncedb.sql.syntax import span_of

MOST_CHARACTERS = 100_000_000
MOST_TOKENS = 5_000_000
MOST_BRACKETS = 200  # one within another
MOST_DEPTH = 1500  # of operators and calls; the binder counts it, through views too
MOST_ITEMS = 10_000
MOST_CTES = 1500
MOST_TABLES = 256

_ROUGH_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|--.*|/\*(?s:.*?)(?:\*/|\Z)|[\w.]+|\S""")
_OPENING = TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE, TokenType.CASE
_CLOSING = TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE, TokenType.END
_CHAINS = {exp.And: "terms of AND", exp.Or: "terms of OR", exp.SetOperation: "branches of a set operation"}
_DATA = exp.Literal, exp.Null, exp.Boolean, exp.Placeholder


def check_text(text: str) -> None:
    """The tokenizer is slow and its tokens are large, so they are first counted roughly."""
    if len(text) > MOST_CHARACTERS:
        raise _past(MOST_CHARACTERS, "characters", None)
    if len(text) > MOST_TOKENS and any(itertools.islice(_ROUGH_TOKEN.finditer(text), MOST_TOKENS, None)):
        raise _past(MOST_TOKENS, "words, values and symbols", None)


def check_tokens(tokens: Sequence[Token]) -> None:
    depth = 0
    for token in tokens if len(tokens) > MOST_BRACKETS else ():
        if token.token_type in _OPENING:
            if (depth := depth + 1) > MOST_BRACKETS:
                raise UnsupportedError(
                    f"the statement is nested too deeply: the limit is {MOST_BRACKETS} brackets or CASEs",
                    span=Span(token.start, token.end + 1),
                )
        elif token.token_type in _CLOSING:
            depth = max(depth - 1, 0)


def check_tree(tree: exp.Expr, tokens: int) -> None:
    """sqlglot nests a chain of AND, OR or UNION to the left, but to us it is one long list."""
    pending = [(tree, 1)] if tokens > MOST_TABLES else []
    while pending:
        node, length = pending.pop()
        chain = next((kind for kind in _CHAINS if isinstance(node, kind)), None)
        if chain and length >= MOST_ITEMS:
            raise _past(MOST_ITEMS, _CHAINS[chain], span_of(node.expression))
        for key, held in node.args.items():
            if isinstance(held, list):
                _check_list(node, key, held)
            for child in held if isinstance(held, list) else (held,):
                if isinstance(child, exp.Expr) and not isinstance(child, _DATA):
                    pending.append((child, length + 1 if chain and isinstance(child, chain) else 1))


def _check_list(node: exp.Expr, key: str, items: Sequence[exp.Expr]) -> None:
    if key == "joins":
        if len(items) >= MOST_TABLES:
            raise _past(MOST_TABLES, "tables in one FROM", span_of(items[MOST_TABLES - 1]))
    elif isinstance(node, exp.With):
        if len(items) > MOST_CTES:
            raise _past(MOST_CTES, "CTEs in one WITH", span_of(items[MOST_CTES]))
    elif len(items) > MOST_ITEMS and not isinstance(node, exp.Values):
        if isinstance(node, exp.In | exp.Array):  # constants cost no code
            items = [item for item in items if not _is_data(item)]
        if len(items) > MOST_ITEMS:
            raise _past(MOST_ITEMS, "expressions in one list", span_of(items[MOST_ITEMS]))


def _is_data(node: exp.Expr) -> bool:
    return isinstance(node.this if isinstance(node, exp.Neg | exp.Cast) else node, _DATA)


def _past(limit: int, what: str, span: Span | None) -> UnsupportedError:
    return UnsupportedError(f"the SQL is past the limit of {limit:,} {what}", span=span)
