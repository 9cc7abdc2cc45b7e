"""What a database holds besides rows and keys, in the one form that both SQL and storage know."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field, replace

from oncedb.data_classes import dataclass

MACRO, TABLE_MACRO, SEQUENCE = "macro", "table macro", "sequence"  # each kind has names of its own


@dataclass(frozen=True)
class Macro:
    name: str  # as it is stored
    kind: str
    sql: str  # all that follows the name in CREATE MACRO
    comment: str | None = None


@dataclass(frozen=True)
class NumberSequence:
    """Its state is how many numbers it has given, which only grows, even if the numbers go round."""

    name: str  # as it is stored
    id: str  # tells it from an earlier one of the same name
    start: int
    step: int
    least: int
    greatest: int
    cycles: bool
    drawn: int = field(default=0, compare=False)
    comment: str | None = None

    @property
    def kind(self) -> str:
        return SEQUENCE

    def number(self, position: int) -> int | None:
        """The one that it gives after so many others. None if it has run out by then."""
        first, last = (self.least, self.greatest) if self.step > 0 else (self.greatest, self.least)
        if (beyond := position - (last - self.start) // self.step - 1) < 0:
            return self.start + position * self.step
        return first + beyond % ((last - first) // self.step + 1) * self.step if self.cycles else None


Definition = Macro | NumberSequence
Definitions = Mapping[tuple[str, str], Definition]  # by kind and lower-case name


@dataclass(frozen=True)
class Remarks:
    """What COMMENT ON has said of a table or a view, and of its columns by position."""

    whole: str | None = None
    columns: tuple[tuple[int, str], ...] = ()

    def saying(self, text: str | None, column: int | None) -> Remarks:
        if column is None:
            return replace(self, whole=text)
        said = {**dict(self.columns), column: text}
        return replace(self, columns=tuple((at, each) for at, each in said.items() if each is not None))


@dataclass(frozen=True)
class RowRules:
    """SQL over a table's own columns, which the binder puts into each statement that writes a row."""

    checks: tuple[str, ...] = ()
    generated: tuple[tuple[int, str], ...] = ()  # by field; each comes after those that it reads
    collations: tuple[tuple[int, str], ...] = ()  # by field; these bear on reading it, not on writing

    def __bool__(self) -> bool:
        return bool(self.checks or self.generated)


NO_REMARKS, NO_RULES = Remarks(), RowRules()


def without_field(pairs: tuple[tuple[int, str], ...], dropped: int) -> tuple[tuple[int, str], ...]:
    return tuple((at - (at > dropped), text) for at, text in pairs if at != dropped)
