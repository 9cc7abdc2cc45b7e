"""Reads the statements that the server answers itself, a word at a time."""

from __future__ import annotations

from oncedb.errors import Error, ParseError, Span
from oncedb.sql.mysql.words import NAME, STRING, Sentence, Word


class Phrase:
    def __init__(self, sentence: Sentence) -> None:
        self._sentence, self._position = sentence, 0

    @property
    def next_key(self) -> str:
        """Empty at the end."""
        return "".join(self._sentence.keys[self._position : self._position + 1])

    def accept(self, *choices: str) -> str | None:
        """Passes the first of these that comes next. Each is one or more keywords."""
        for choice in choices:
            keys = tuple(choice.split())
            if self._sentence.keys[self._position : self._position + len(keys)] == keys:
                self._position += len(keys)
                return choice
        return None

    def expect(self, *choices: str) -> str:
        if (choice := self.accept(*choices)) is None:
            raise self.error()
        return choice

    def word(self) -> Word:
        if not self.next_key:
            raise self.error()
        self._position += 1
        return self._sentence.words[self._position - 1]

    def name(self) -> str:
        if self.next_key not in (NAME, STRING) and not self.next_key.isidentifier():
            raise self.error()
        return self.word().value

    def expression(self) -> Sentence:
        """Up to the next comma outside parentheses."""
        words, depth = [self.word()], 0
        while (depth := depth + (words[-1].key == "(") - (words[-1].key == ")")) or self.next_key not in (
            ",",
            "",
        ):
            words.append(self.word())
        start = words[0].start
        moved = (word._replace(start=word.start - start, end=word.end - start) for word in words)
        return Sentence(self._sentence.text[start : words[-1].end], tuple(moved))

    def rest(self) -> str:
        start = self.word().start
        self._position = len(self._sentence.words)
        return self._sentence.text[start:]

    def end(self) -> None:
        if self.next_key:
            raise self.error()

    def error(self) -> Error:
        if not self.next_key:
            return ParseError("syntax error at end of input")
        text, word = self._sentence.text, self._sentence.words[self._position]
        near = text[word.start : word.end][:40]
        error = ParseError(f'syntax error at or near "{near}"', span=Span(word.start, word.end))
        error.sql = text
        return error
