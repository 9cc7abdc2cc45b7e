"""Decides between the conventions that one text may fit: `1.234`, `03/04/2024`."""

from __future__ import annotations

from collections.abc import Iterable

from oncedb.sources.text.columns import Column
from oncedb.sources.text.spellings import Convention, Spelling

_MARKS = {Convention.POINT, Convention.COMMA}


def shown_by(columns: Iterable[Column]) -> set[Convention]:
    """Those that some column keeps to, while it fits no other."""
    fitted = (_fitted(column) for column in columns if column.found.values and not _is_dotted(column))
    return {conventions.pop() for conventions in fitted if len(conventions) == 1}


def presumed(
    column: Column, nearby: set[Convention], everywhere: set[Convention], delimiter: str
) -> list[Spelling]:
    """The column's spellings that are likely, given what its file and all files show.

    More than one convention is left where the text is ambiguous, and none where it is not numbers after all.
    """
    fitted = _fitted(column)
    family = _MARKS if fitted <= _MARKS else set(Convention) - _MARKS
    shown = nearby & family or everywhere & family
    if _is_dotted(column) and Convention.COMMA not in shown:  # 192.168.100.200
        return [] if column.is_guessed else [column.offered[0]]
    if fitted == {Convention.COMMA} and delimiter == "," and Convention.POINT in shown and column.has_choice:
        return [] if column.is_guessed else [column.offered[0]]  # "1,2" is a list here
    if fitted == _MARKS and "," not in column.found.marks:
        if "." not in column.found.marks:
            shown = {Convention.POINT}  # either would do
        elif not shown and delimiter != ";":
            shown = {Convention.POINT}
        elif delimiter == "," and Convention.POINT not in shown:
            shown = set()
    chosen = fitted & shown or fitted
    return [spelling for spelling in column.spellings if spelling.convention in (None, *chosen)]


def _fitted(column: Column) -> set[Convention]:
    if not column.spellings or not column.spellings[0].convention:
        return set()
    return {spelling.convention for spelling in column.spellings if spelling.convention}


def _is_dotted(column: Column) -> bool:
    """Whether it is numbers only if points separate thousands, and has no decimal comma to show for that."""
    return column.has_choice and _fitted(column) == {Convention.COMMA} and column.spellings[0].type.is_integer
