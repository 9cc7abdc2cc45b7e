"""The common part of Go's templates, as alerts use them in labels and annotations."""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any

from oncedb.errors import ParseError, UnsupportedError
from oncedb.metrics.go_literals import unquoted
from oncedb.workloads.printf import shown
from oncedb.workloads.template_functions import FUNCTIONS, NOT_SUPPORTED

_STRING = r'"(?:[^"\\\n]|\\.)*"|`[^`]*`'
_ACTION = re.compile(rf"\{{\{{(-\s)?(\s*/\*.*?\*/\s*?|(?:{_STRING}|[^\"`])*?)(\s-)?\}}\}}", re.DOTALL)
_TOKEN = re.compile(rf'{_STRING}|:=|[|(),]|[^\s|(),:"`]+|\S')
_OTHER_ACTIONS = ("range", "with", "define", "template", "block", "break", "continue")
_FIELDS = {
    ".Labels": "$labels",
    ".Value": "$value",
    ".ExternalLabels": "$externalLabels",
    ".ExternalURL": "$externalURL",
}

_Variables = dict[str, Any]
_Part = Callable[[_Variables], Any]


class Template:
    """A `lenient` one that needs more than is supported stays as it is written."""

    def __init__(self, text: str, *, lenient: bool = False) -> None:
        self.text = text
        self._whole: _Part
        try:
            self._whole = _Parser(text).whole()
        except UnsupportedError:
            if not lenient:
                raise
            self._whole = _constant(text)

    def expand(self, labels: Mapping[str, str], value: float) -> str:
        """As in Prometheus, a failure becomes the text, since it must not keep an alert from firing."""
        variables = {"$labels": labels, "$value": value, "$externalLabels": {}, "$externalURL": ""}
        try:
            return str(self._whole(variables))
        except (
            ArithmeticError,
            AttributeError,
            LookupError,
            TypeError,
            ValueError,
            UnsupportedError,
        ) as error:
            return f"<error expanding template: {error}>"


def _constant(value: object) -> _Part:
    return lambda _: value


def _pieces(text: str) -> deque[str | deque[str]]:
    """Plain text, and the tokens of each action."""
    pieces, position, trims = deque[str | deque[str]](), 0, False
    while (start := text.find("{{", position)) >= 0:
        if not (action := _ACTION.match(text, start)):
            raise ParseError("a {{ is not closed")
        plain = text[position:start].lstrip() if trims else text[position:start]
        pieces.append(plain.rstrip() if action[1] else plain)
        if not action[2].lstrip().startswith("/*"):
            pieces.append(deque(_TOKEN.findall(action[2])))
        position, trims = action.end(), bool(action[3])
    pieces.append(text[position:].lstrip() if trims else text[position:])
    return pieces


class _Parser:
    def __init__(self, text: str) -> None:
        self._pieces = _pieces(text)
        self._variables = set(_FIELDS.values())

    def whole(self) -> _Part:
        block, ending = self._block()
        if ending:
            raise ParseError(f'"{ending[0]}" has no "if"')
        return block

    def _block(self) -> tuple[_Part, deque[str] | None]:
        """Up to the `else` or `end` that is given with it, or to the end of the text."""
        parts, ending = list[_Part](), None
        while self._pieces and not ending:
            if isinstance(piece := self._pieces.popleft(), str):
                parts.append(_constant(piece))
            elif piece and piece[0] in ("else", "end"):
                ending = piece
            else:
                parts.append(self._action(piece))
        return (lambda variables: "".join(shown(part(variables)) for part in parts)), ending

    def _action(self, tokens: deque[str]) -> _Part:
        if tokens and tokens[0] in _OTHER_ACTIONS:
            raise UnsupportedError(f'"{tokens[0]}" is not supported in a template')
        if tokens and tokens[0] == "if":
            tokens.popleft()
            return self._choice(self._pipeline(tokens))
        if len(tokens) > 1 and tokens[0].startswith("$") and tokens[1] in (":=", "="):
            name, _, value = tokens.popleft(), tokens.popleft(), self._pipeline(tokens)
            self._variables.add(name)
            return lambda variables: variables.update({name: value(variables)}) or ""
        return self._pipeline(tokens)

    def _choice(self, test: _Part) -> _Part:
        then, ending = self._block()
        otherwise = _constant("")
        if ending and ending[0] == "else" and len(ending) > 1:
            ending.popleft()
            otherwise = self._action(ending)  # `else if`, which takes the `end`
        else:
            if ending and ending[0] == "else":
                otherwise, ending = self._block()
            if not ending or list(ending) != ["end"]:
                raise ParseError('"if" has no "end"')
        return lambda variables: (then if test(variables) else otherwise)(variables)

    def _pipeline(self, tokens: deque[str], *, is_bracketed: bool = False) -> _Part:
        value = self._command(tokens, [])
        while tokens and tokens[0] == "|":
            tokens.popleft()
            value = self._command(tokens, [value])
        if is_bracketed != bool(tokens and tokens.popleft()):
            raise ParseError("its brackets do not match")
        return value

    def _command(self, tokens: deque[str], piped: list[_Part]) -> _Part:
        name = tokens.popleft() if tokens and tokens[0] in FUNCTIONS else None
        args = []
        while tokens and tokens[0] not in ("|", ")"):
            args.append(self._operand(tokens))
        if name is None:
            if len(args) != 1 or piped:
                raise ParseError("only a function takes arguments" if args else "a value is missing")
            return args[0]
        function, args = FUNCTIONS[name], args + piped
        try:
            signature(function).bind(*args)
        except TypeError:
            raise ParseError(f'"{name}" has the wrong number of arguments') from None
        return lambda variables: function(*(arg(variables) for arg in args))

    def _operand(self, tokens: deque[str]) -> _Part:
        token = tokens.popleft()
        if token == "(":
            return self._pipeline(tokens, is_bracketed=True)
        if token in NOT_SUPPORTED:
            raise UnsupportedError(f'the function "{token}" is not supported in a template')
        if path := re.fullmatch(r"(?:\$?(\.[A-Za-z]\w*)|(\$\w+))(?:\.(\w+))?", token):
            name, label = _FIELDS.get(path[1], path[1] or path[2]), path[3]
            if name not in self._variables:
                raise ParseError(f'"{name}" is not defined')
            return lambda variables: variables[name] if label is None else variables[name].get(label, "")
        if token in (".", "$"):
            raise UnsupportedError(f'"{token}" alone is not supported in a template')
        try:
            return _constant(unquoted(token) if re.fullmatch(_STRING, token) else json.loads(token))
        except ValueError:
            if re.fullmatch(r"[-+]?\d*\.?\d+\.?", token):
                return _constant(float(token))
            raise ParseError(f"{token} is neither a value nor a function") from None
