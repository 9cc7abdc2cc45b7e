"""Hive's folders: `year=2024/city=Oslo/part.parquet` gives its rows the columns `year` and `city`."""

from __future__ import annotations

import os
from urllib.parse import quote, unquote

_NULL = "__HIVE_DEFAULT_PARTITION__"


def folder_name(key: str, value: str | None) -> str:
    """One component of a path, whatever the key and the value hold."""
    name = _escaped(key, first=key[:1] in "._")  # readers pass over hidden folders
    if value is None:
        return f"{name}={_NULL}"
    return f"{name}={_escaped(value, first=value == _NULL)}"


def folder_keys(path: str) -> dict[str, str | None]:
    """The values that the folders of a file's path give, by key."""
    pairs = (folder.partition("=") for folder in path.split(os.sep)[:-1])
    return {_plain(key): None if text == _NULL else _plain(text) for key, mark, text in pairs if key and mark}


def _escaped(text: str, *, first: bool) -> str:
    return f"%{ord(text[0]):02X}{quote(text[1:], safe='')}" if text and first else quote(text, safe="")


def _plain(text: str) -> str:
    try:
        return unquote(os.fsencode(text).decode(), errors="strict")
    except UnicodeError:
        return os.fsencode(text).decode(errors="backslashreplace")
