"""What a workload keeps from one evaluation to the next. A plain query has none of it."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from oncedb.plan.expressions import Expr
from oncedb.plan.vectors import Packed, Strings, Vector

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
        self.samples_read = 0

    @property
    def size(self) -> int:
        """The bytes that panes take."""
        return sum(chain.records.nbytes for chain in self.chains.values())
