"""Reading sqlglot's trees: positions, shapes, and refusing by name what the binder does not consume."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from sqlglot import exp

from oncedb.errors import BindError, Error, ParseError, Span, UnsupportedError
from oncedb.plan.expressions import Expr, SortKey
from oncedb.sql.conventions import CONVENTIONS

# By the class of a node, or the key of an argument.
_FEATURES = {
    "Lambda": "a lambda",
    "PropertyEQ": "a named argument",
    "Kwarg": "a named argument",
    "Any": "ANY with this operator",
    "All": "ALL with this operator",
    "CheckColumnConstraint": "CHECK",
    "ComputedColumnConstraint": "a generated column",
    "GeneratedAsIdentityColumnConstraint": "a generated column",
    "WithDataProperty": "WITH [NO] DATA",
    "pivots": "PIVOT or UNPIVOT here",
    "sample": "SAMPLE here",
    "into": "SELECT INTO",
    "when": "time travel (AT)",
    "ordinality": "WITH ORDINALITY here",
    "CurrentTime": "current_time",
    "locks": "FOR UPDATE or FOR SHARE",
    "rollup": "WITH ROLLUP, in place of GROUP BY ROLLUP (...),",
    "cube": "WITH CUBE, in place of GROUP BY CUBE (...),",
    "Property": "WITH (...) in a definition",
}


def span_of(node: exp.Expr) -> Span | None:
    """From the first to the last name or literal in `node`; sqlglot gives operators no position."""
    placed: exp.Expr | None = node
    while placed is not None:
        if known := [part.meta for part in placed.walk() if part.meta.get("start") is not None]:
            return Span(min(meta["start"] for meta in known), max(meta["end"] for meta in known) + 1)
        placed = placed.parent
    return None


@contextmanager
def pointing_at(node: exp.Expr) -> Iterator[None]:
    """An error from within that has no position yet gets that of `node`."""
    try:
        yield
    except Error as error:
        error.span = error.span or span_of(node)
        raise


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
        if any(map(node.args.get, ("alias", "joins", "pivots", "sample"))):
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


def is_call(node: exp.Expr, name: str) -> bool:
    return isinstance(node, exp.Anonymous) and node.name.lower() == name


def named_argument(node: exp.Expr) -> tuple[str, exp.Expr] | None:
    """The parts of `name := value`, `name => value` or, in a struct, `name: value`."""
    return (node.this.name, node.expression) if isinstance(node, exp.PropertyEQ | exp.Kwarg) else None


def sort_key(node: exp.Expr, expr: Expr) -> SortKey:
    only(node, "this", "desc", "nulls_first")
    conventions, direction = CONVENTIONS.get(), node.args.get("desc")
    descending = conventions.descending if direction is None else bool(direction)
    usually_first = conventions.nulls_first[descending] and "nulls_last" not in node.meta
    return SortKey(expr, descending, bool(node.args.get("nulls_first")) or usually_first)


def window_definition(node: exp.Expr) -> tuple[list[exp.Expr], list[exp.Expr], exp.Expr | None]:
    """The partition, order and frame after OVER, with what it takes from a named window."""
    only(node, "this", "alias", "partition_by", "order", "spec", "over")
    order = node.args.get("order")
    own = node.args.get("partition_by") or [], order.expressions if order else [], node.args.get("spec")
    if not node.alias:
        return own
    select = node.find_ancestor(exp.Select)
    named = (select and select.args.get("windows")) or []
    if node.arg_key == "windows":
        named = named[: node.index]
    found = [window for window in named if window.name.lower() == node.alias.lower()]
    if len(found) != 1:
        problem = "is defined twice" if found else "does not exist"
        hint = None if found else did_you_mean(node.alias, (window.name for window in named))
        raise BindError(f'window "{node.alias}" {problem}', span=span_of(node.args["alias"]), hint=hint)
    partition, keys, frame = window_definition(found[0])
    if (partition and own[0]) or (keys and own[1]) or (frame and any(own)):
        message = f'a window that builds on "{node.alias}" cannot change its partition, order or frame'
        raise ParseError(message, span=span_of(node.args["alias"]))
    return partition or own[0], keys or own[1], frame or own[2]


def identifier(node: exp.Expr) -> str:
    """The name that a column list, an alias or the like must have here."""
    if isinstance(node, exp.Identifier) or bare_name(node) is not None:
        return node.name
    raise unsupported(node, "anything but a plain name in this place")
