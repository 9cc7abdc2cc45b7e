"""Knows a text again, without parsing it, if it differs from an earlier one only in its literals."""

from __future__ import annotations

import re
from collections.abc import Container, Sequence

from sqlglot import exp

from oncedb.data_classes import dataclass
from oncedb.sql.syntax import is_query

MOST_LITERALS = 256  # in a text, and in an IN list; more are data, whose shape seldom comes again

# Only spellings that both dialects read alike. Any other is a part of the text around the literals.
_LITERAL = (
    r"(?<![\w'])'(?:[^'\\\ud800-\udfff]|'')*+'|(?<![\w.$])[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?(?![\w.'])"
)
_LITERALS = re.compile(_LITERAL)
_SLOTS = re.compile(
    rf"""(?=[-/"`'0-9iI])(?:--[^\n]*|/\*.*?(?:\*/|\Z)|"[^"]*"?|`[^`]*`?|({_LITERAL})|'(?:[^']|'')*+'?"""
    rf"|\b[iI][nN]\s*(\(\s*(?:{_LITERAL})(?:\s*,\s*(?:{_LITERAL})){{0,{MOST_LITERALS - 1}}}\s*\)))",
    re.DOTALL,
)

Spelling = str | tuple[str, ...]  # of a literal, or of each member of an IN list
# The text around the literals. Each piece but the last ends in the kind of the next literal.
Outline = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Shape:
    """What the texts of one outline have in common. Each is a single query, or a change of rows."""

    parameters: tuple[int | str, ...]
    tail: int  # the characters after the statement, from its semicolon on
    first: Sequence[Spelling]  # those of the first such text


class SpelledName(str):
    """A column's name with literals of the text in it. It is another for each text of the shape."""

    pieces: Sequence[str | int]  # fixed text, and the slots of spellings

    def with_spellings(self, spellings: Sequence[Spelling]) -> str:
        parts = (piece if isinstance(piece, str) else spellings[piece] for piece in self.pieces)
        return "".join(part if isinstance(part, str) else ", ".join(part) for part in parts)


def names_with(names: tuple[str, ...], spellings: Sequence[Spelling]) -> tuple[str, ...]:
    return tuple([n.with_spellings(spellings) if isinstance(n, SpelledName) else n for n in names])


def is_repeatable(tree: exp.Expr) -> bool:
    """Whether it is a kind of statement whose plan is worth keeping."""
    return is_query(tree) or isinstance(tree, exp.Insert | exp.Update | exp.Delete | exp.Merge)


def outline_of(text: str) -> tuple[Outline, tuple[Spelling, ...]]:
    pieces, end = [], 0
    spellings: list[Spelling] = []
    for found in _SLOTS.finditer(text):
        if group := found.lastindex:
            spelled = found[group]
            pieces.append(text[end : found.start(group)] + (spelled[0] if spelled[0] in "('" else "0"))
            spellings.append(spelled if group == 1 else tuple(_LITERALS.findall(spelled)))
            end = found.end()
    return (*pieces, text[end:]), tuple(spellings)


def number_literals(tree: exp.Expr, text: str) -> bool:
    """Gives the node of each of `outline_of`'s spellings its number, as `meta["slot"]`.

    Returns whether the parser took every one for a token. Another in its place is then a token too.
    """
    tokens: dict[tuple[int, int], list[exp.Expr]] = {}
    for node in tree.find_all(exp.Literal, exp.Identifier):
        if "start" in node.meta:
            tokens.setdefault((node.meta["start"], node.meta["end"] + 1), []).append(node)
    with_sets = {id(each.parent_select) for each in tree.find_all(exp.Rollup, exp.Cube, exp.GroupingSets)}
    for slot, found in enumerate(each for each in _SLOTS.finditer(text) if each.lastindex):
        members = list(_LITERALS.finditer(text, *found.span(found.lastindex or 0)))
        if not all(member.span() in tokens for member in members):
            return False
        nodes = [node for member in members for node in tokens[member.span()]]
        if with_sets and _may_be_a_key(nodes[0], with_sets):
            continue
        if len(nodes) == len(members) and all(map(_is_as_spelled, nodes, (each[0] for each in members))):
            parent = nodes[0].parent
            if found.lastindex == 1:
                nodes[0].meta["slot"] = slot
            elif isinstance(parent, exp.In) and list(map(id, parent.expressions)) == list(map(id, nodes)):
                parent.meta["slot"] = slot
    return True


def unquoted(spelling: str) -> str:
    return spelling[1:-1].replace("''", "'")


def _may_be_a_key(node: exp.Expr, selects: Container[int]) -> bool:
    """Whether an expression is a key of grouping sets decides its value, so unequal ones must stay so."""
    while node.parent:
        if id(node.parent) in selects and node.arg_key not in ("where", "from_", "joins", "with_"):
            return True
        node = node.parent
    return False


def _is_as_spelled(node: exp.Expr, spelling: str) -> bool:
    return isinstance(node, exp.Literal) and node.this == (unquoted(spelling) if node.is_string else spelling)
