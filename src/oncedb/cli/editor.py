"""The shell's prompt: editing, history, colours and completion."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.application import get_app
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.formatted_text.utils import split_lines
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.output import create_output

from oncedb.cli.completion import KEYWORDS, completions
from oncedb.cli.scripts import is_command, is_complete, tokens
from oncedb.redaction import masked_sql

Tables = Mapping[str, Sequence[str]]  # each one's columns

_PROMPT, _CONTINUATION = "oncedb> ", "   ...> "
_STYLES = {
    "keyword": "ansiblue bold",
    "string": "ansigreen",
    "unclosed": "ansigreen",
    "number": "ansimagenta",
    "comment": "ansibrightblack italic",
}


class Editor:
    def __init__(self, commands: Sequence[str], list_tables: Callable[[], Tables]) -> None:
        self._completer = _Completer(commands, list_tables)
        self._prompt = PromptSession[str](
            _PROMPT,
            multiline=True,
            prompt_continuation=_CONTINUATION,
            history=_history(),
            lexer=_Lexer(),
            completer=self._completer,
            complete_while_typing=False,
            key_bindings=_keys(),
            enable_suspend=True,
            output=create_output(always_prefer_tty=True),
        )

    def read(self) -> str:
        """The next entry. Ctrl-C drops the one being typed, and Ctrl-D raises EOFError."""
        self._completer.forget_tables()
        while True:
            with suppress(KeyboardInterrupt):
                return self._prompt.prompt()


def _history() -> History:
    """Statements may hold private data, so only its owner can read the file."""
    try:
        path = os.environ.get("ONCEDB_HISTORY", "~/.oncedb_history")
        if path:
            file = Path(path).expanduser()
            os.close(os.open(file, os.O_RDWR | os.O_CREAT, 0o600))
            return _History(file)
    except (OSError, RuntimeError) as error:
        print(f"History will not be saved: {error}", file=sys.stderr)
    return InMemoryHistory()


class _History(FileHistory):
    def store_string(self, string: str) -> None:
        if masked_sql(string) != string:  # it has credentials in it
            return
        with suppress(OSError, UnicodeError):  # a full disk must not cost the statement
            super().store_string(string)


def _keys() -> KeyBindings:
    """Enter runs a whole statement, and otherwise starts a line as it does by default."""
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching & Condition(lambda: is_complete(get_app().current_buffer.text)))
    def _run(event: KeyPressEvent) -> None:
        event.current_buffer.validate_and_handle()

    return keys


class _Lexer(Lexer):
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        styled: StyleAndTextTuples = [
            (_STYLES.get("keyword" if text.lower() in KEYWORDS else kind, ""), text)
            for kind, text in tokens(document.text)
        ]
        return list(split_lines(styled)).__getitem__


class _Completer(Completer):
    def __init__(self, commands: Sequence[str], list_tables: Callable[[], Tables]) -> None:
        self._commands = commands
        self._list_tables = list_tables
        self._tables: Tables | None = None

    def forget_tables(self) -> None:
        self._tables = None

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor
        if is_command(before):
            command, space, argument = before.lstrip().partition(" ")
            if not space:
                yield from (Completion(c, -len(command)) for c in self._commands if c.startswith(command))
            if command != ".schema" or not space:
                return
            before = f"DESCRIBE {argument}"
        if self._tables is None:
            self._tables = self._list_tables()
        for typed, replacement, meaning in completions(before, document.text_after_cursor, self._tables):
            yield Completion(replacement, -len(typed), display_meta=meaning)
