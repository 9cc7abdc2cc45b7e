"""Finds a pattern's first match by backtracking, which prefers the same match as RE2.

It gives up after a few steps for each byte of the text, so that no pattern is much slower than in RE2.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import assert_never

import numpy as np

from oncedb.codegen import Bool, Buffer, Bytes, Int
from oncedb.codegen.assembly import Block
from oncedb.functions.shortcuts.attempts import Attempt, NoShortcut
from oncedb.functions.shortcuts.pattern_syntax import (
    WIDE,
    WORD,
    Assertion,
    Byte,
    Chain,
    Choice,
    Group,
    Node,
    OneOf,
    Pattern,
    Repeat,
    first_bytes,
)

_MOST_NODES = 200  # for which code is written, with each copy of a counted repeat
_MOST_RETRIES = 1024  # that are open at once
_STEPS_PER_BYTE, _FREE_STEPS = 3, 128
_RETRY, _POSITION, _DETAIL = _FIELDS = range(3)


def _first_node(node: Node) -> Node:
    """The one that every match starts with."""
    while isinstance(node, Group) or (isinstance(node, Chain) and node.parts):
        node = node.body if isinstance(node, Group) else node.parts[0]
    return node


class Search:
    """In one text. Group 0 is the whole match; of the others, only those that are `wanted` are noted."""

    def __init__(self, attempt: Attempt, pattern: Pattern, text: Bytes, wanted: Iterable[int] = ()) -> None:
        code = attempt.code
        self._attempt, self._code, self._tree, self._text = attempt, code, pattern.tree, text
        self._spans = {number: (code.counter(0), code.counter(0)) for number in sorted({0, *wanted})}
        if max(self._spans) > pattern.groups:
            raise NoShortcut
        if pattern.ignores_case:
            attempt.require_ascii(text)
        self._steps = code.counter(text.length * _STEPS_PER_BYTE + _FREE_STEPS, -(2**40))
        self._at, self._next_start, self._open = code.counter(0), code.counter(0), code.counter(0)
        self._passed = code.counter(0)
        self._stack = attempt.workspace(4 * len(_FIELDS) * _MOST_RETRIES)
        self._retries: list[Callable[[Int], None]] = []
        self._failed, self._nodes = code.assembly.new_block(), 0
        self._tables: dict[frozenset[int], Buffer] = {}

    def span(self, number: int = 0) -> tuple[Int, Int]:
        """Where a group of the latest match starts and ends. It is empty if it took no part."""
        start, end = self._spans[number]
        return start.value, end.value

    def group(self, number: int) -> Bytes:
        start, end = self.span(number)
        return self._text.slice(start, end - start)

    @property
    def rest(self) -> Bytes:
        """What follows the last of the `matches`."""
        return self._text.slice(self._passed.value)

    @contextmanager
    def matches(self, *, only_first: bool = False) -> Iterator[Bytes]:
        """For each match, the text since the one before."""
        with self._code.loop() as loop:
            loop.exit_unless(self.find(first := self._passed.value))
            start, self._passed.value = self.span()
            yield self._text.slice(first, start - first)
            if only_first:
                loop.exit()

    def find(self, first: Int) -> Bool:
        """Whether a match starts at `first` or later. It is written once, but may be in a loop."""
        code, done, (start, end) = self._code, self._code.junction(), self._spans[0]
        for variable in (self._open, *(each for span in self._spans.values() for each in span)):
            variable.value = code.int(0)
        self._next_start.value, leading = first, _first_node(self._tree)
        is_anchored = isinstance(leading, Assertion) and leading.where == "start"
        with code.loop() as starts:
            at = start.value = self._at.value = self._next_start.value
            starts.exit_if((at >= self._text.length) | (code.bool(is_anchored) & (at > 0)))
            self._next_start.value = at + 1
            starts.repeat_if(~self._has(first_bytes(self._tree), at))
            self._match(self._tree, is_first=True)
            end.value = self._at.value
            done.arrive(code.bool(True))
            self._place(self._failed)
            starts.repeat_if(self._open.value.equals(0))
            self._backtrack()
        return done.finish(code.bool(False))

    def _place(self, label: Block) -> None:
        self._code.assembly.jump(label, label)

    def _new_label(self) -> Block:
        return self._code.assembly.new_block()

    def _go_to(self, label: Block) -> None:
        self._code.assembly.jump(label)

    def _fail_unless(self, condition: Bool) -> None:
        self._code.jump_if(~condition, self._failed)

    def _spend(self, steps: Int | int) -> None:
        self._steps.value -= steps
        self._attempt.require(self._steps.value >= 0)

    def _entry(self) -> Buffer:
        return Buffer(self._stack.plus(self._open.value, 4 * len(_FIELDS)), 4, 0)

    def _on_failure(self, retry: Callable[[Int], None], detail: Int | None = None) -> None:
        """A later failure comes back to this position, and to the code that `retry(detail)` writes."""
        self._attempt.require(self._open.value < _MOST_RETRIES)
        entry = self._entry()
        entry[_RETRY], entry[_POSITION] = self._code.int(len(self._retries)), self._at.value
        if detail is not None:
            entry[_DETAIL] = detail
        self._open.value += 1
        self._retries.append(retry)

    def _or_else(self, label: Block) -> None:
        self._on_failure(lambda _: self._go_to(label))

    def _backtrack(self) -> None:
        self._spend(1)
        self._open.value -= 1
        entry = self._entry()
        self._at.value, which, detail = entry[_POSITION], entry[_RETRY], entry[_DETAIL]
        for number, retry in enumerate(self._retries):
            with self._code.when(which.equals(number)):
                retry(detail)

    def _has(self, members: frozenset[int], at: Int) -> Bool:
        """Whether the byte there is a member. The position is at most the text's length."""
        byte = self._text[at]
        if len(members) == 1:
            return byte.equals(min(members)) & (at < self._text.length)
        if members not in self._tables:
            flags = np.array([value in members for value in range(256)], np.int8)
            self._tables[members] = Buffer(self._attempt.table(flags), 1, 0, 1)
        return (self._tables[members][byte] > 0) & (at < self._text.length)

    def _is_within_character(self, at: Int) -> Bool:
        return (self._text[at] >> 6).equals(2)

    def _match(self, node: Node, *, is_first: bool = False) -> None:
        """Goes on after what it matches, or fails."""
        if (nodes := self._nodes + 1) > _MOST_NODES:
            raise NoShortcut
        self._nodes, at = nodes, self._at.value
        match node:
            case Byte(value):
                self._fail_unless(self._has(frozenset([value]), at))
                self._at.value = at + 1
            case OneOf(members):
                self._fail_unless(self._has(members, at))
                leads = (0xC0, 0xE0, 0xF0) if members >= WIDE else ()
                self._at.value = sum(((self._text[at] >= lead).to_int() for lead in leads), at + 1)
            case Assertion("boundary"):
                self._fail_unless(((at > 0) & self._has(WORD, (at - 1).greatest(0))) ^ self._has(WORD, at))
            case Assertion(where):
                self._fail_unless(at.equals(0 if where == "start" else self._text.length))
            case Chain(parts):
                for position, part in enumerate(parts):
                    self._match(part, is_first=is_first and not position)
            case Choice(options):
                self._match_any(options)
            case Group(body, number):
                self._note(number, 0)
                self._match(body, is_first=is_first)
                self._note(number, 1)
            case Repeat(OneOf(members), least, most, False) if not members >= WIDE or (
                least < 2 and not most
            ):
                self._match_run(members, least, most, is_first=is_first)
            case Repeat():
                self._match_repeat(node)
            case _:
                assert_never(node)

    def _match_any(self, options: tuple[Node, ...]) -> None:
        matched = self._new_label()
        for option in options[:-1]:
            self._or_else(following := self._new_label())
            self._match(option)
            self._go_to(matched)
            self._place(following)
        self._match(options[-1])
        self._place(matched)

    def _note(self, number: int, side: int) -> None:
        def undo(before: Int) -> None:
            self._spans[number][side].value = before
            self._go_to(self._failed)

        if number in self._spans:
            self._on_failure(undo, self._spans[number][side].value)
            self._spans[number][side].value = self._at.value

    def _match_repeat(self, repeat: Repeat) -> None:
        for _ in range(repeat.least):
            self._match(repeat.body)
        after = self._new_label()
        for _ in range(1 if repeat.most is None else repeat.most - repeat.least):
            self._place(again := self._new_label())
            self._spend(1)
            if repeat.lazy:
                self._or_else(more := self._new_label())
                self._go_to(after)
                self._place(more)
            else:
                self._or_else(after)
            self._match(repeat.body)
            if repeat.most is None:
                self._go_to(again)
        self._place(after)

    def _match_run(self, members: frozenset[int], least: int, most: int | None, *, is_first: bool) -> None:
        """Takes all the bytes that it may, and gives a character back at each failure."""
        code, at, first = self._code, self._at, self._at.value
        with code.loop() as loop:
            loop.exit_unless(self._has(members, at.value))
            at.value += 1
            if most:
                loop.exit_if((at.value - first).equals(most))
        self._spend(at.value - first)
        if is_first and not most:  # a match from within the run would be one from its start too
            self._next_start.value = self._next_start.value.greatest(at.value)
        shortest, taken = code.counter(first + least), self._new_label()

        def give_back(end: Int) -> None:
            shortest.value = end
            with code.loop() as bytes_back:
                at.value -= 1
                bytes_back.exit_unless(code.bool(members >= WIDE) & self._is_within_character(at.value))
            self._go_to(taken)

        self._place(taken)
        self._fail_unless(at.value >= shortest.value)
        with code.when(at.value > shortest.value):
            self._on_failure(give_back, shortest.value)
