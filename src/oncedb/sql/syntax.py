"""Reading sqlglot's trees: positions, shapes, and refusing by name what the binder does not consume."""

from __future__ import annotations

import re
from collections.abc import Iterable
from difflib import get_close_matches

from sqlglot import exp

from oncedb.errors import Span, UnsupportedError

# By the class of a node, or the key of an argument.
_FEATURES = {
    "Window": "a window function (OVER)",
    "windows": "a named window (WINDOW)",
    "Array": "a LIST",
    "Comprehension": "a LIST comprehension",
    "Bracket": "indexing or slicing a LIST, STRUCT or string",
    "Struct": "a STRUCT",
    "Tuple": "a row value (STRUCT) outside of =, <> and IN",
    "ToMap": "a MAP",
    "Dot": "a STRUCT field or a qualified or chained call",
    "Lambda": "a lambda",
    "PropertyEQ": "a named argument",
    "Kwarg": "a named argument",
    "Star": "* inside an expression",
    "Any": "ANY over a LIST, or with this operator,",
    "All": "ALL over a LIST, or with this operator,",
    "PositionalColumn": "a column by position (#1)",
    "JSONExtract": "the -> operator",
    "DefaultColumnConstraint": "DEFAULT",
    "CheckColumnConstraint": "CHECK",
    "CollateColumnConstraint": "COLLATE",
    "ComputedColumnConstraint": "a generated column",
    "GeneratedAsIdentityColumnConstraint": "a generated column",
    "WithDataProperty": "WITH [NO] DATA",
    "ColumnDef": "ADD COLUMN",
    "AlterRename": "RENAME",
    "alternative": "INSERT OR REPLACE, or OR IGNORE,",
    "conflict": "ON CONFLICT",
    "field": "IN over a LIST or a string",
    "pivots": "PIVOT or UNPIVOT",
    "into": "SELECT INTO",
    "when": "time travel (AT)",
    "ordinality": "WITH ORDINALITY",
    "key_expressions": "USING KEY",
    "percent": "LIMIT with a percentage",
}


def span_of(node: exp.Expr) -> Span | None:
    """From the first to the last name or literal in `node`; sqlglot gives operators no position."""
    placed: exp.Expr | None = node
    while placed is not None:
        if known := [part.meta for part in placed.walk() if part.meta.get("start") is not None]:
            return Span(min(meta["start"] for meta in known), max(meta["end"] for meta in known) + 1)
        placed = placed.parent
    return None


def unsupported(node: exp.Expr, feature: str | None = None) -> UnsupportedError:
    kind = type(node).__name__
    feature = feature or _FEATURES.get(kind) or re.sub(r"(?<=[a-z])(?=[A-Z])", " ", kind).upper()
    return UnsupportedError(f"{feature} is not supported", span=span_of(node))


def only(node: exp.Expr, *consumed: str) -> None:
    """Refuses `node` if it has an argument besides those."""
    for key, value in node.args.items():
        if value and key not in consumed:
            feature = _FEATURES.get(key) or key.replace("_", " ").strip().upper()
            culprit = value[0] if isinstance(value, list) else value
            raise unsupported(culprit if isinstance(culprit, exp.Expr) else node, feature)


def too_deep(span: Span | None) -> UnsupportedError:
    return UnsupportedError("the statement is nested too deeply", span=span)


def did_you_mean(name: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    spellings = {candidate.lower(): candidate for candidate in candidates}
    close = get_close_matches(name.lower(), spellings, 1, cutoff)
    return f'Did you mean "{spellings[close[0]]}"?' if close else None


def unwrap(node: exp.Expr) -> exp.Expr:
    """`node` without its parentheses."""
    while isinstance(node, exp.Paren):
        node = node.this
    return node


def terms(node: exp.Expr) -> list[exp.Expr]:
    """The operands of a chain of AND, or of OR, of any length."""
    found, pending = [], [node]
    while pending:
        term = unwrap(pending.pop())
        if type(term) is type(node):
            pending += term.expression, term.this
        else:
            found.append(term)
    return found


def is_query(node: exp.Expr) -> bool:
    """False for a table or a join in parentheses, which sqlglot also calls a `Subquery`."""
    while isinstance(node, exp.Subquery | exp.Values):
        if node.args.get("alias") or node.args.get("joins"):
            return False
        if isinstance(node, exp.Values):
            return True
        node = node.this
    return isinstance(node, exp.Select | exp.SetOperation)


def star_of(node: exp.Expr) -> exp.Star | None:
    """The star in `*` or `t.*`."""
    star = node.this if isinstance(node, exp.Column) else node
    return star if isinstance(star, exp.Star) else None


def bare_name(node: exp.Expr) -> str | None:
    """The name, if `node` is a name without a qualifier."""
    if isinstance(node, exp.Column) and isinstance(node.this, exp.Identifier) and not node.args.get("table"):
        return node.name
    return None


def row_items(node: exp.Expr) -> list[exp.Expr] | None:
    """The items, if `node` is `(a, b)` or `row(a, b)`."""
    node = unwrap(node)
    is_row = isinstance(node, exp.Tuple) or (isinstance(node, exp.Anonymous) and node.name.lower() == "row")
    return node.expressions if is_row else None


def identifier(node: exp.Expr) -> str:
    """The name that a column list, an alias or the like must have here."""
    if isinstance(node, exp.Identifier) or bare_name(node) is not None:
        return node.name
    raise unsupported(node, "anything but a plain name in this place")
