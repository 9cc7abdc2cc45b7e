"""A YAML file, read strictly. Every scalar stays the text that was written, and knows its line."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches

import yaml

from oncedb.data_classes import dataclass
from oncedb.errors import Error, FileError, InterruptError, InvalidInputError


@dataclass(frozen=True)
class Entry:
    """A node of the document. `owner` is the query, group or rule that it is part of."""

    node: yaml.Node
    source: str  # for messages
    file: str = ""
    owner: str = ""

    @property
    def place(self) -> str:
        return ", ".join(filter(None, (self.source, f"line {self.node.start_mark.line + 1}", self.owner)))

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_null(self) -> bool:
        return self.node.tag == "tag:yaml.org,2002:null"

    def error(self, cause: str, hint: str | None = None) -> Error:
        return InvalidInputError(f"{self.place}: {cause}", hint=hint)

    def within(self, owner: str) -> Entry:
        return replace(self, owner=", ".join(filter(None, (self.owner, owner))))

    def text(self, what: str) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error(f"{what} must be text", "Put it in quotes." if self.is_mapping else None)
        try:
            return "" if self.is_null else str(self.node.value.encode().decode())
        except UnicodeError:
            raise self.error(f"{what} is not valid Unicode") from None

    def items(self, what: str) -> list[Entry]:
        if not (self.is_null or isinstance(self.node, yaml.SequenceNode)):
            raise self.error(f"{what} must be a list")
        return [] if self.is_null else [replace(self, node=node) for node in self.node.value]

    def members(self, what: str, known: Collection[str] | None = None) -> dict[str, Entry]:
        """With those of any `<<` key, which its own override."""
        if not (self.is_null or self.is_mapping):
            raise self.error(f"{what} must be a mapping")
        merged, own = dict[str, Entry](), dict[str, Entry]()
        for pair in () if self.is_null else self.node.value:
            key, value = (replace(self, node=node) for node in pair)
            if key.node.tag == "tag:yaml.org,2002:merge":
                for other in [value] if value.is_mapping else value.items("<<"):
                    merged = other.members(what, known) | merged
            elif (name := key.text("a key")) in own:
                raise key.error(f'"{name}" is given twice')
            elif known is not None and name not in known:
                close = get_close_matches(name, known, n=1)
                hint = f'Did you mean "{close[0]}"?' if close else f"It takes {', '.join(known)}."
                raise key.error(f'{what} has no field "{name}"', hint)
            else:
                own[name] = value
        return merged | own


@contextmanager
def blamed(place: str) -> Iterator[None]:
    try:
        yield
    except InterruptError:
        raise
    except Error as error:
        raise at_place(error, place) from None


def at_place(error: Error, place: str) -> Error:
    placed = type(error)(f"{place}: {error.message}", span=error.span, hint=error.hint)
    placed.sql = error.sql
    return placed


def read_document(given: object) -> Entry:
    """From a path, or from text that has a line break in it."""
    if isinstance(given, str) and "\n" in given:
        source, file, data = "the workload", "", given.encode(errors="surrogatepass")
    elif isinstance(given, str | os.PathLike):
        file = os.fsdecode(given)
        source = f'"{file}"'
        try:
            with open(given, "rb") as stream:
                data = stream.read()
        except (OSError, ValueError) as error:
            raise FileError(f"cannot read {source}: {getattr(error, 'strerror', None) or error}") from None
    else:
        raise InvalidInputError(f"a workload must be a path or YAML text, not {type(given).__name__}")
    try:
        root = yaml.compose(data, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise InvalidInputError(f"{source}{line}: invalid YAML: {cause}") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise InvalidInputError(f"{source}: invalid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise InvalidInputError(f"{source}: invalid YAML: it is nested too deeply") from None
    if root is None:
        raise InvalidInputError(f'{source} is empty: a workload has "queries" or "groups"')
    return Entry(root, source, file)
