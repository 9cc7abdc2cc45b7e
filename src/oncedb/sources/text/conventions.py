"""Decides between the conventions that one text may fit: `1.234`, `03/04/2024`."""

from __future__ import annotations

from collections.abc import Iterable

from oncedb.sources.text.columns import Column
from oncedb.sources.text.spellings import Convention, Spelling

_MARKS = {Convention.POINT, Convention.COMMA}


def shown_by(columns: Iterable[Column], delimiter: str) -> set[Convention]:
    """Those that some column keeps to, while it fits no other."""
    fitted = (_fitted(each) for each in columns if each.found["values"] and not _is_doubtful(each, delimiter))
    return {conventions.pop() for conventions in fitted if len(conventions) == 1}


def presumed(
    column: Column, near: set[Convention], anywhere: set[Convention], delimiter: str
) -> list[Spelling]:
    """The column's spellings that are likely, given what its file and all files show.

    More than one convention is left where the text is ambiguous, and none where it is not numbers after all.
    """
    fitted = _fitted(column)
    family = _MARKS if fitted <= _MARKS else set(Convention) - _MARKS
    shown = near & family or anywhere & family
    as_if = "," if fitted == _MARKS and shown == {Convention.POINT} else delimiter  # no decimal commas here
    if _is_doubtful(column, as_if) and Convention.COMMA not in fitted & shown:
        return [] if column.is_guessed else [column.offered[0]]
    if fitted == _MARKS and not column.found[","]:
        if not column.found["."] or (not shown and delimiter != ";"):
            shown = {Convention.POINT}
        elif delimiter == "," and Convention.POINT not in shown:
            shown = set()
    if delimiter == ";" and not shown and column.spellings[0].option.endswith("'%d.%m.%y'"):
        shown = {Convention.DAY_FIRST}
    chosen = fitted & shown or fitted
    return [spelling for spelling in column.spellings if spelling.convention in (None, *chosen)]


def _fitted(column: Column) -> set[Convention]:
    if not column.spellings or not column.spellings[0].convention:
        return set()
    return {spelling.convention for spelling in column.spellings if spelling.convention}


def _is_doubtful(column: Column, delimiter: str) -> bool:
    """Whether it may be no numbers at all: `192.168.100.200`, or lists such as `101,102` and `"7,10"`."""
    fitted, signs = _fitted(column), column.found
    if not fitted or not {spelling.convention for spelling in column.offered} >= _MARKS:
        return False
    if fitted == {Convention.COMMA} and column.spellings[0].type.is_integer:
        return True
    if not column.is_guessed or not signs[","] or signs["number"] or signs["."]:
        return False
    if fitted == {Convention.COMMA}:
        return delimiter == ","
    return signs["list"] >= signs["group"] and (delimiter == "," or fitted == {Convention.POINT})
