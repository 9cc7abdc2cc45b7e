"""Covers for parts of a group, so that one demanding reader does not spoil sharing for the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

Need = TypeVar("Need")

_TRIED = 4  # the subgroups that grew last
_NEARLY_FREE = 0.3  # of what a reader costs alone; it then looks for no better subgroup


def subgroups(
    readers: Iterable[tuple[Need, float]],
    cover: Callable[[Sequence[Need]], Need | None],
    costs: Callable[[Need], tuple[float, float]],
) -> list[Need]:
    """Each reader in turn joins the subgroup to which it adds the least, if that is less than it costs alone.

    A reader is a need and that cost. `costs` gives those of a cover's producer, and of each of its readers.
    """

    def total(need: Need, count: int) -> float:
        producing, deriving = costs(need)
        return producing + count * deriving

    found: list[tuple[Need, int]] = []
    for need, alone in readers:
        least, chosen, grown = alone, None, (need, 1)
        for at in range(len(found))[: -_TRIED - 1 : -1]:
            present, count = found[at]
            wider = cover((present, need))
            if wider is not None and (added := total(wider, count + 1) - total(present, count)) < least:
                least, chosen, grown = added, at, (wider, count + 1)
                if added < _NEARLY_FREE * alone:
                    break
        if chosen is not None:
            del found[chosen]
        found.append(grown)
    return [need for need, count in found if count > 1]
