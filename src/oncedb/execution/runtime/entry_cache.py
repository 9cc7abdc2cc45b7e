"""Results for each entry of a dictionary, kept between runs by a caller that repeats its queries."""

from __future__ import annotations

from collections.abc import Container, Hashable, Sequence
from weakref import WeakKeyDictionary

from oncedb.columns.gathering import concat_text, to_text
from oncedb.columns.vectors import Entries, Packed, Text, Vector
from oncedb.plan.expressions import Expr


class EntryCache:
    """For one thread at a time. It holds results only for dictionaries that it was told to `keep`."""

    def __init__(self, lasting: Container[bytes] = ()) -> None:
        """A dictionary whose one entry is among the `lasting` strings counts as kept, when it is stacked."""
        self._lasting = lasting
        self._results: WeakKeyDictionary[Entries, dict[Expr, Vector | Packed | None]] = WeakKeyDictionary()
        self._stacks: dict[Hashable, Text] = {}

    def keep(self, entries: Entries) -> None:
        self._results[entries] = {}

    def results_for(self, entries: Entries) -> dict[Expr, Vector | Packed | None] | None:
        """By expression; None unless the dictionary is kept."""
        return self._results.get(entries)

    def stacked(self, texts: Sequence[Entries]) -> Text | None:
        """One kept dictionary that has these end to end, if each of them is kept."""
        key = tuple([text if text in self._results else self._only_entry(text) for text in texts])
        if None in key or not any(isinstance(part, Text) for part in key):
            return None
        if key not in self._stacks:
            self._stacks[key] = concat_text(list(map(to_text, texts)))
            self.keep(self._stacks[key])
        return self._stacks[key]

    def forget_stacks(self) -> None:
        """For when a kept dictionary is replaced, since a stack would hold on to it."""
        self._stacks.clear()

    def _only_entry(self, text: Entries) -> bytes | None:
        entry = (
            text.data[slice(*text.offsets)].tobytes() if isinstance(text, Text) and len(text) == 1 else None
        )
        return entry if entry in self._lasting else None
