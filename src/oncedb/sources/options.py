"""The options of a reader or a writer. Each is taken once, and whatever is left over is refused by name."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from difflib import get_close_matches

from oncedb.datatypes.type_names import parse_type
from oncedb.datatypes.types import SqlType
from oncedb.errors import InvalidInputError, UnsupportedError

_FLAGS = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}


class FileOptions:
    """A getter takes an option's name and then its synonyms, and gives None if it is absent."""

    def __init__(self, owner: str, given: Mapping[str, object] | None) -> None:
        self.owner, self.given = owner, dict(given or {})
        self._left = {name.lower(): value for name, value in self.given.items()}
        self._known: list[str] = []

    def flag(self, *names: str) -> bool | None:
        name, value = self._take(names)
        if name is None:
            return None
        if (flag := _FLAGS.get(str(value).lower())) is None:
            raise self.invalid(name, value, "true or false")
        return flag

    def integer(self, *names: str, least: int = 0) -> int | None:
        name, value = self._take(names)
        if name is None:
            return None
        if not isinstance(value, int) or isinstance(value, bool) or not least <= value < 2**63:
            raise self.invalid(name, value, f"a whole number, {least} or more")
        return value

    def text(self, *names: str) -> str | None:
        name, value = self._take(names)
        if name is None:
            return None
        if not isinstance(value, str):
            raise self.invalid(name, value, "a string")
        return value

    def character(self, *names: str) -> str | None:
        """One ASCII character, or the empty string for none."""
        value = self.text(*names)
        if value and (len(value.encode()) > 1 or value in "\r\n\0"):
            raise self.invalid(names[0], value, "one ASCII character")
        return value

    def delimiter(self) -> str | None:
        value = self.text("delim", "sep", "delimiter", "separator")
        if value is not None and (not value or any(character in value for character in "\r\n\0")):
            raise self.invalid("delim", value, "one or more characters, without a line end")
        return value and value.replace("\\t", "\t")

    def line_end(self) -> str | None:
        value = self.text("new_line")
        value = value and value.replace("\\r", "\r").replace("\\n", "\n")
        if value not in (None, "\n", "\r\n", "\r"):
            raise self.invalid("new_line", value, r"'\n', '\r\n' or '\r'")
        return value

    def choice(self, *names: str, among: Collection[str]) -> str | None:
        value = self.text(*names)
        if value is not None and value.lower() not in among:
            raise self.invalid(names[0], value, f"one of {', '.join(map(repr, among))}")
        return value and value.lower()

    def flag_or_text(self, name: str) -> bool | str | None:
        return self.text(name) if isinstance(self._left.get(name), str) else self.flag(name)

    def texts(self, *names: str) -> list[str] | None:
        """A list of strings, or one alone."""
        name, value = self._take(names)
        if name is None:
            return None
        items = list(value) if isinstance(value, list | tuple) else [value]
        if not all(isinstance(item, str) for item in items):
            raise self.invalid(name, value, "a string or a list of strings")
        return list(map(str, items))

    def types(self, *names: str) -> dict[str | int, SqlType] | None:
        """Types by column name from a struct (a dict, or its pairs), or by position from a list."""
        name, value = self._take(names)
        if name is None:
            return None
        items = list(value.items()) if isinstance(value, dict) else value
        if isinstance(items, list | tuple) and items:
            pairs = [item if isinstance(item, tuple) else (at, item) for at, item in enumerate(items)]
            if all(len(pair) == 2 and isinstance(pair[1], str | SqlType) for pair in pairs):
                return {key: parse_type(type) if isinstance(type, str) else type for key, type in pairs}
        raise self.invalid(name, value, "a struct such as {'zip': 'VARCHAR'}")

    def named_types(self, name: str) -> dict[str, SqlType] | None:
        types = self.types(name)
        if types and not all(isinstance(key, str) for key in types):
            raise self.invalid(name, list(map(str, types.values())), "a struct such as {'zip': 'VARCHAR'}")
        return None if types is None else {str(key): type for key, type in types.items()}

    def value(self, name: str) -> object:
        return self._take((name,))[1]

    def without_effect(self, *names: str) -> None:
        """For options that tune how DuckDB reads, and cannot change what is read."""
        for name in names:
            self._take((name,))

    def finish(self) -> None:
        for name in self._left:
            close = get_close_matches(name, self._known, n=1)
            hint = f'Did you mean "{close[0]}"?' if close else None
            raise UnsupportedError(f'the option "{name}" of {self.owner} is not supported', hint=hint)

    def invalid(self, name: str, value: object, expected: str) -> InvalidInputError:
        return InvalidInputError(f'the option "{name}" of {self.owner} must be {expected}, not {value!r:.80}')

    def _take(self, names: tuple[str, ...]) -> tuple[str | None, object]:
        self._known += names
        given = [name for name in names if name in self._left]
        if len(given) > 1:
            raise InvalidInputError(f'"{given[0]}" and "{given[1]}" are the same option of {self.owner}')
        return (given[0], self._left.pop(given[0])) if given else (None, None)
