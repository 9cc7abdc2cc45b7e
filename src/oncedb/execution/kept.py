"""What a workload keeps from one evaluation to the next. A plain query has none of it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from oncedb.plan.expressions import Expr
from oncedb.plan.gathering import concat_text, to_text
from oncedb.plan.vectors import Packed, Strings, Text, Vector

if TYPE_CHECKING:
    from oncedb.execution.resampling.chains import Chain
    from oncedb.execution.resampling.slots import Selection


class Kept:
    """For one thread at a time. Whoever uses a part first checks it against the tables."""

    def __init__(self) -> None:
        self.chains: dict[Hashable, Chain] = {}
        self.selections: dict[Hashable, tuple[Hashable, Selection]] = {}  # with the state of their table
        # For dictionaries that are kept, such as a selection's label sets: expressions over each entry.
        self.per_entry: WeakKeyDictionary[Strings, dict[Expr, Vector | Packed | None]] = WeakKeyDictionary()
        self.stacks: dict[Hashable, Text] = {}  # such dictionaries end to end, until a selection changes
        self.samples_read = 0

    def stacked(self, texts: Sequence[Strings]) -> Text | None:
        """One kept dictionary, if each of these is kept or has just the empty label set."""
        key = tuple([text if text in self.per_entry else _is_no_labels(text) for text in texts])
        if False in key or not any(isinstance(part, Text) for part in key):
            return None
        if key not in self.stacks:
            stack = self.stacks[key] = concat_text(list(map(to_text, texts)))
            self.per_entry[stack] = {}
        return self.stacks[key]

    @property
    def size(self) -> int:
        """The bytes that panes take."""
        return sum(chain.records.nbytes for chain in self.chains.values())


def _is_no_labels(text: Strings) -> bool:
    return isinstance(text, Text) and len(text) == 1 and text.data[slice(*text.offsets)].tobytes() == b"{}"
