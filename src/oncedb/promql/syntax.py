"""PromQL's syntax tree, as plain values, and the one use of the parser. Times are microseconds."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal

import promql_parser as parser

from oncedb.data_classes import dataclass
from oncedb.errors import OutOfRangeError, ParseError, UnsupportedError
from oncedb.functions.promql.labels import NAME
from oncedb.metrics.go_literals import unquoted
from oncedb.metrics.times import LATEST, whole_milliseconds
from oncedb.plan.expressions import Parameter
from oncedb.promql.patterns import anchored, is_found

_MOST_OPERATORS = 2000  # the parser recurses, and would overflow the machine's stack on some thousands more
_MOST_CHARACTERS = 1_000_000
_STRING_OR_COMMENT = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`[^`]*`|#[^\r\n]*"""
_NO_OFFSET = r"(?<![\w:])(?i:offset)\s+(?:-?(?:0+(?:ms|[smhdwy]))+|0+)(?![\w.])"
_DIGITS = r"\d+(?:_\d+)*+"
_GROUPED_NUMBER = rf"(?<![\w:.])(?=[\d.]++_){_DIGITS}(?:\.{_DIGITS})?(?![\w.])"
_RESPELLED = re.compile(rf"[=!]~|{_STRING_OR_COMMENT}|{_NO_OFFSET}|{_GROUPED_NUMBER}")


@dataclass(frozen=True)
class Matcher:
    label: str
    operator: str
    value: str


@dataclass(frozen=True)
class Shift:
    """The `@` and `offset` modifiers."""

    at: int | Literal["start", "end"] | None = None
    offset: int = 0
    is_open: bool = False  # whether a window leaves out the instant at which it closes


@dataclass(frozen=True)
class Selector:
    matchers: tuple[Matcher, ...]
    shift: Shift


@dataclass(frozen=True)
class Range:
    """A range selector."""

    selector: Selector
    width: int


@dataclass(frozen=True)
class Subquery:
    body: Node
    width: int
    step: int | None
    shift: Shift


@dataclass(frozen=True)
class Grouping:
    """`by` and `on` keep just these labels. `without` and `ignoring` drop them, and the metric's name."""

    labels: frozenset[str]
    keeps: bool


@dataclass(frozen=True)
class Aggregation:
    operator: str
    operand: Node
    parameter: Node | None
    grouping: Grouping


@dataclass(frozen=True)
class Binary:
    operator: str
    left: Node
    right: Node
    as_bool: bool = False
    matching: Grouping = Grouping(frozenset(), keeps=False)
    many: Literal["left", "right"] | None = None
    copied: tuple[str, ...] = ()  # the labels of `group_left(...)`


@dataclass(frozen=True)
class Function:
    name: str
    args: tuple[Node, ...]


Node = float | str | Selector | Range | Subquery | Aggregation | Binary | Function | Parameter  # see `shapes`

_MATCH_OPERATORS = (
    (parser.MatchOp.Equal, "="),
    (parser.MatchOp.NotEqual, "!="),
    (parser.MatchOp.Re, "=~"),
    (parser.MatchOp.NotRe, "!~"),
)


def parts_of(node: Node) -> tuple[Node, ...]:
    match node:
        case Range():
            return (node.selector,)
        case Subquery():
            return (node.body,)
        case Binary():
            return node.left, node.right
        case Aggregation():
            return (node.operand,) if node.parameter is None else (node.parameter, node.operand)
        case Function():
            return node.args
    return ()


def all_parts(tree: Node) -> list[Node]:
    """The tree itself is the first."""
    parts = [tree]
    for part in parts:
        parts += parts_of(part)
    return parts


def parse(text: str, opened: frozenset[Selector] = frozenset()) -> Node:
    """The `opened` selectors do not see samples at the very instant that they are read for."""
    if len(text) > _MOST_CHARACTERS:
        raise UnsupportedError(f"the query has more than {_MOST_CHARACTERS:,} characters")
    bare = re.sub(_STRING_OR_COMMENT, "", text)
    if len(re.findall(r"(?i)[-+*/%^<>(\[]|[=!]=|\b(?:and|or|unless|atan2)\b", bare)) > _MOST_OPERATORS:
        raise UnsupportedError(f"the query has more than {_MOST_OPERATORS:,} operators and brackets")
    try:
        respelled, patterns = _respelled(text)
        tree = _converted(parser.parse(respelled))
        return _completed(tree, patterns, opened) if patterns or opened else tree
    except ValueError as error:
        raise ParseError(f"invalid PromQL: {error}") from None
    except OverflowError:
        raise OutOfRangeError("a duration in the query is too long") from None
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        raise ParseError(f"invalid PromQL: {error}") from None


def _respelled(text: str) -> tuple[str, dict[str, str]]:
    """For the parser, whose strings and patterns are not Go's, and which refuses `offset 0s` and `1_000`.

    Each matcher's pattern gets a stand-in, which matches the empty text if the pattern does.
    """
    patterns: dict[str, str] = {}
    is_pattern = False

    def respelled(token: re.Match[str]) -> str:
        nonlocal is_pattern
        if token[0][0].isdigit():
            return token[0].replace("_", "")
        if token[0][0] not in "\"'`":
            is_pattern = is_pattern or token[0][0] in "=!"
            return token[0] if token[0][0] in "=!" else " "
        value = unquoted(token[0])
        if is_pattern:
            stand_in, is_pattern = f"{len(patterns)}{'|' * is_found(anchored(value), '')}", False
            patterns[stand_in], value = value, stand_in
        return json.dumps(value, ensure_ascii=False)

    return _RESPELLED.sub(respelled, text), patterns


def _completed(node: Any, patterns: Mapping[str, str], opened: frozenset[Selector]) -> Any:
    """With its matchers' own patterns again, and those selectors opened."""
    if isinstance(node, Selector):
        matchers = (replace(m, value=patterns[m.value]) if "~" in m.operator else m for m in node.matchers)
        node = replace(node, matchers=tuple(matchers))
        return replace(node, shift=replace(node.shift, is_open=node in opened))
    if isinstance(node, tuple):
        return tuple([_completed(each, patterns, opened) for each in node])
    if isinstance(node, Range | Subquery | Aggregation | Binary | Function):
        fields = dict(vars(node))
        for name, each in fields.items():
            fields[name] = _completed(each, patterns, opened)
        return type(node)(**fields)
    return node


def _converted(node: Any) -> Node:
    match node:
        case parser.NumberLiteral() | parser.StringLiteral():
            return node.val
        case parser.ParenExpr():
            return _converted(node.expr)
        case parser.UnaryExpr():
            return Binary("*", _converted(node.expr), -1.0)
        case parser.VectorSelector():
            return _selector(node)
        case parser.MatrixSelector():
            return Range(_selector(node.vector_selector), _width(node.range))
        case parser.SubqueryExpr():
            step = None if node.step is None else _width(node.step)
            return Subquery(_converted(node.expr), _width(node.range), step, _shift(node))
        case parser.Call():
            return Function(node.func.name, tuple(map(_converted, node.args)))
        case parser.AggregateExpr():
            parameter, modifier = None if node.param is None else _converted(node.param), node.modifier
            keeps = not modifier or modifier.type == parser.AggModifierType.By
            grouping = Grouping(frozenset(modifier.labels if modifier else ()), keeps)
            return Aggregation(str(node.op), _converted(node.expr), parameter, grouping)
        case parser.BinaryExpr():
            return _binary(node)
    raise UnsupportedError(f"the PromQL expression {type(node).__name__} is not supported")


def _selector(node: parser.VectorSelector) -> Selector:
    if node.matchers.or_matchers:
        raise ParseError('invalid PromQL: "or" cannot join label matchers')
    matchers = [Matcher(NAME, "=", node.name)] if node.name else []
    for each in node.matchers.matchers:
        operator = next(text for kind, text in _MATCH_OPERATORS if kind == each.op)
        matchers.append(Matcher(each.name, operator, each.value))
    return Selector(tuple(matchers), _shift(node))


def _binary(node: parser.BinaryExpr) -> Binary:
    operands = str(node.op), _converted(node.lhs), _converted(node.rhs)
    if (modifier := node.modifier) is None:
        return Binary(*operands)
    if modifier.fill_values.lhs is not None or modifier.fill_values.rhs is not None:
        raise UnsupportedError('the experimental modifier "fill" is not supported')
    matching, cardinality = modifier.matching, parser.VectorMatchCardinality
    keeps = matching is not None and matching.type == parser.LabelModifierType.Include
    to_one, to_many = modifier.card == cardinality.ManyToOne, modifier.card == cardinality.OneToMany
    return Binary(
        *operands,
        modifier.return_bool,
        Grouping(frozenset(matching.labels if matching else ()), keeps),
        "left" if to_one else "right" if to_many else None,
        tuple(modifier.group_labels or ()),
    )


def _shift(node: parser.VectorSelector | parser.SubqueryExpr) -> Shift:
    offset = _duration(node.offset)
    if node.at is None:
        return Shift(None, offset)
    if node.at.type != parser.AtModifierType.At:
        return Shift("start" if node.at.type == parser.AtModifierType.Start else "end", offset)
    # Reading `node.at.at` panics before 1970. A subquery's own time is the last that its repr shows.
    seconds, nanoseconds = re.findall(r"\n *tv_sec: (-?\d+),\n *tv_nsec: (\d+)", repr(node))[-1]
    if abs(at := whole_milliseconds(int(seconds) * 10**6 + int(nanoseconds) // 1000)) > LATEST:
        raise OutOfRangeError(f"the time {seconds} after @ is out of range")
    return Shift(at, offset)


def _duration(duration: timedelta | None) -> int:
    micros = whole_milliseconds((duration or timedelta()) // timedelta(microseconds=1))
    if abs(micros) > LATEST:
        raise OverflowError
    return micros


def _width(duration: timedelta | None) -> int:
    if (micros := _duration(duration)) <= 0:
        raise ParseError("invalid PromQL: a range or a step must be at least 1ms")
    return micros
