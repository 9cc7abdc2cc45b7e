"""How far a result may be from the exact one."""

from __future__ import annotations

from oncedb.data_classes import dataclass


@dataclass(frozen=True)
class Guarantee:
    """Each bound holds for each value with a probability of `confidence`."""

    rank_error: float = 0.0  # of a quantile, as a fraction of its group's values
    count_error: float = 0.0  # of a distinct count, as a fraction of that count
    confidence: float = 1.0

    @property
    def exact(self) -> bool:
        return not (self.rank_error or self.count_error)

    def __str__(self) -> str:
        bounds = (("rank error", self.rank_error), ("distinct count error", self.count_error))
        stated = " and ".join(f"{name} at most {error:.3g}" for name, error in bounds if error)
        return f"{stated}, with {self.confidence:.0%} confidence" if stated else "exact"


EXACT = Guarantee()
