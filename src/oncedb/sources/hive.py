"""Hive's folders: `year=2024/city=Oslo/part.parquet` gives its rows the columns `year` and `city`."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from urllib.parse import quote, unquote

from oncedb.columns.tables import Field
from oncedb.datatypes.types import BIGINT, DATE, TIMESTAMP, VARCHAR, Datum, SqlType
from oncedb.errors import BindError, ConversionError, FileError
from oncedb.functions.parsing import parse
from oncedb.sources.file import File
from oncedb.sources.formats import without_query

_NULL = "__HIVE_DEFAULT_PARTITION__"
_GUESSES = {
    BIGINT: r"0|-?[1-9]\d*",
    DATE: r"\d{4}-\d\d-\d\d",
    TIMESTAMP: r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?",
}


def folder_name(key: str, value: str | None) -> str:
    """One component of a path, whatever the key and the value hold."""
    name = _escaped(key, first=key[:1] in "._")  # readers pass over hidden folders
    if value is None:
        return f"{name}={_NULL}"
    return f"{name}={_escaped(value, first=value == _NULL)}"


def folder_columns(
    files: Sequence[File],
    own: Collection[str],
    known: Mapping[str, SqlType],
    given: Mapping[str, SqlType],
    required: bool,
    guess: bool,
) -> Iterator[tuple[Field, list[Datum]]]:
    """The keys in alphabetical order, each with its value for every file.

    `own` has the lower-case names of the files' columns. A folder replaces such a column only if it lies
    below what the user spelled out: one that happens to hold all the files says nothing of their rows.
    A key's type is the `given` one, or the `known` one if its values fit that, or else a guess.
    """
    texts = [_folder_keys(file.path) for file in files]
    for file, keys in zip(files, texts, strict=True):
        if keys.keys() != texts[0].keys():
            if not required:
                return
            raise FileError(f'"{file.path}" and "{files[0].path}" are not partitioned by the same keys')
    types = {name.lower(): type for name, type in given.items()}
    if strangers := types.keys() - {key.lower() for key in texts[0]}:
        raise BindError(
            f'the option "hive_types" names "{min(strangers)}", which is not a key of the folders'
        )
    above = _folder_keys(os.path.join(files[0].root, "") if os.path.isdir(files[0].root) else files[0].root)
    for key in sorted({key.lower(): key for key in texts[0]}.values()):
        if key.lower() in own and key in above and not required:
            continue
        column = [keys[key] for keys in texts]
        distinct = [text for text in dict.fromkeys(column) if text is not None]
        noted = [type for name, type in known.items() if name.lower() == key.lower()]
        type = types.get(key.lower()) or (_guessed(distinct, noted) if guess else VARCHAR)
        values = {text: _value(text, type) for text in distinct}
        for text, value in values.items():
            if value is None and text.upper() != "NULL":
                path = files[column.index(text)].path
                raise ConversionError(f'"{path}": {text!r} does not fit the key "{key}", which is {type}')
        yield Field(key, type), [None if text is None else values[text] for text in column]


def _guessed(texts: Sequence[str], noted: Sequence[SqlType]) -> SqlType:
    """`NULL`, which older writers put for a NULL, is one unless the key is text."""
    texts = [text for text in texts if text.upper() != "NULL"]
    plain = [t for t, form in _GUESSES.items() if texts and all(re.fullmatch(form, text) for text in texts)]
    if any(type.is_integer for type in noted) and any("." in text for text in texts):
        noted = []  # a cast would round them
    return next((t for t in (*noted, *plain) if all(_value(text, t) is not None for text in texts)), VARCHAR)


def _value(text: str, type: SqlType) -> Datum:
    value = text if type == VARCHAR else parse(text, type)
    return math.nan if value != value else value  # one object, so that as a key it equals itself


def _folder_keys(path: str) -> dict[str, str | None]:
    """The values that the folders of a file's path give, by key."""
    pairs = (folder.partition("=") for folder in without_query(path).split(os.sep)[:-1])
    return {_plain(key): None if text == _NULL else _plain(text) for key, mark, text in pairs if key and mark}


def _escaped(text: str, *, first: bool) -> str:
    return f"%{ord(text[0]):02X}{quote(text[1:], safe='')}" if text and first else quote(text, safe="")


def _plain(text: str) -> str:
    try:
        return unquote(os.fsencode(text).decode(), errors="strict")
    except UnicodeError:
        return os.fsencode(text).decode(errors="backslashreplace")
