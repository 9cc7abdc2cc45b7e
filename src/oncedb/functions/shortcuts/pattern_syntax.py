"""The plain part of RE2's syntax as a tree. Any other pattern, right or wrong, raises `NoShortcut`."""

from __future__ import annotations

import re
import string
from typing import NamedTuple

from oncedb.functions.shortcuts.attempts import NoShortcut

WIDE = frozenset(range(128, 256))
WORD = frozenset((string.ascii_letters + string.digits + "_").encode())

_ALL = frozenset(range(256))
_FOLLOWING = frozenset(range(0x80, 0xC0))  # the later bytes of a character
_CLASSES = {"d": frozenset(string.digits.encode()), "w": WORD, "s": frozenset(b"\t\n\f\r ")}
_CLASSES |= {letter.upper(): _ALL - members for letter, members in _CLASSES.items()}
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r"}
_ASSERTIONS = {"^": "start", "\\A": "start", "$": "end", "\\z": "end", "\\b": "boundary"}
_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_REPEAT = re.compile(r"([*+?]|\{(0|[1-9][0-9]?)(?:(,)(0|[1-9][0-9]?)?)?\})(\??)")
_LONGEST = 200


class OneOf(NamedTuple):
    """A character, by its first byte. The set has all that are `WIDE`, or none."""

    members: frozenset[int]


class Byte(NamedTuple):
    value: int


class Assertion(NamedTuple):
    where: str


class Chain(NamedTuple):
    parts: tuple[Node, ...]


class Choice(NamedTuple):
    options: tuple[Node, ...]


class Group(NamedTuple):
    body: Node
    number: int


class Repeat(NamedTuple):
    """Its body cannot match the empty text."""

    body: Node
    least: int
    most: int | None
    lazy: bool


Node = OneOf | Byte | Assertion | Chain | Choice | Group | Repeat


def may_be_empty(node: Node) -> bool:
    match node:
        case Chain(parts):
            return all(map(may_be_empty, parts))
        case Choice(options):
            return any(map(may_be_empty, options))
        case Group(body):
            return may_be_empty(body)
        case Repeat(least=least):
            return least == 0
    return isinstance(node, Assertion)


def first_bytes(node: Node) -> frozenset[int]:
    """Those that a match may start with, if it is not empty."""
    match node:
        case OneOf(members):
            return members - _FOLLOWING
        case Byte(value):
            return frozenset([value])
        case Chain(parts):
            reached = next((at + 1 for at, part in enumerate(parts) if not may_be_empty(part)), len(parts))
            return frozenset().union(*map(first_bytes, parts[:reached]))
        case Choice(options):
            return frozenset().union(*map(first_bytes, options))
        case Group(body) | Repeat(body):
            return first_bytes(body)
    return frozenset()


class Pattern:
    """One that cannot match the empty text. If it `ignores_case`, it is right only for texts of ASCII."""

    def __init__(self, text: str, *, ignores_case: bool) -> None:
        self.ignores_case = ignores_case or text.startswith("(?i)")
        self._rest, self.groups, self.has_assertions = text.removeprefix("(?i)"), 0, False
        if len(text) > _LONGEST or (self.ignores_case and not text.isascii()):
            raise NoShortcut
        self.tree = self._choice()
        if self._rest or may_be_empty(self.tree):
            raise NoShortcut

    def _skip(self, mark: str) -> bool:
        found, self._rest = self._rest.startswith(mark), self._rest.removeprefix(mark)
        return found

    def _choice(self) -> Node:
        options = [self._chain()]
        while self._skip("|"):
            options.append(self._chain())
        return Choice(tuple(options)) if options[1:] else options[0]

    def _chain(self) -> Node:
        parts = []
        while self._rest[:1] not in ("", "|", ")"):
            parts.append(self._repeated())
        return Chain(tuple(parts))

    def _repeated(self) -> Node:
        before, body = self._rest, self._atom()
        if not (repeat := _REPEAT.match(self._rest)):
            return body
        spelled, self._rest = before.removesuffix(self._rest), self._rest[repeat.end() :]
        mark, first, comma, last, lazy = repeat.groups()
        least, most = _REPEATS.get(mark) or (int(first), int(last) if last else None if comma else int(first))
        if may_be_empty(body) or (most is not None and most < max(least, 1)) or (first and "{" in spelled):
            raise NoShortcut
        return Repeat(body, least, most, bool(lazy))

    def _atom(self) -> Node:
        for mark, where in _ASSERTIONS.items():
            if self._skip(mark):
                self.has_assertions = True
                return Assertion(where)
        if self._skip("("):
            self.groups += (captures := not self._skip("?:"))
            number, body = self.groups, self._choice()
            if not self._skip(")"):
                raise NoShortcut
            return Group(body, number) if captures else body
        if self._skip("."):
            return OneOf(_ALL - {ord("\n")})
        if self._skip("["):
            return self._class()
        if not (character := self._rest[0]).isascii():
            self._skip(character)
            return Chain(tuple(map(Byte, character.encode())))
        if character in "*+?{}]":
            raise NoShortcut
        return OneOf(self._folded(self._member()))

    def _member(self) -> frozenset[int]:
        is_escaped = self._skip("\\")
        character, self._rest = self._rest[:1], self._rest[1:]
        if is_escaped and character in _CLASSES:
            return _CLASSES[character]
        is_known = not is_escaped or character in _CONTROLS or character in string.punctuation
        if not (character and character.isascii() and is_known):
            raise NoShortcut
        return frozenset([ord(_CONTROLS.get(character, character) if is_escaped else character)])

    def _class(self) -> Node:
        negated, members = self._skip("^"), frozenset[int]()
        while not (members and self._skip("]")):
            if self._rest[:1] in "[]" or (members and self._rest[0] == "-" and self._rest[1:2] != "]"):
                raise NoShortcut
            low = self._member()
            if not self._rest.startswith("-]") and self._skip("-"):
                high = frozenset() if self._rest[:1] in "[]" else self._member()
                if len(low) != 1 or len(high) != 1 or min(high) < min(low):
                    raise NoShortcut
                low = frozenset(range(min(low), min(high) + 1))
            members |= low
        return OneOf(_ALL - self._folded(members) if negated else self._folded(members))

    def _folded(self, members: frozenset[int]) -> frozenset[int]:
        return members | frozenset(bytes(members).swapcase()) if self.ignores_case else members
