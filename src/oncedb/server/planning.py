"""Whether a batch is worth a plan of its own.

Each new combination of queries is planned and compiled anew, which takes longer than light queries run.
Many clients that ask the same things in any order would make a new one nearly every time.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from statistics import fmean

from oncedb.bounded_cache import BoundedCache
from oncedb.session.requests import Request

LIGHT = 0.05  # seconds for a query, on average

_WEIGHT_OF_WAITING = 0.1
_REMEMBERED_QUERIES = 512
_REMEMBERED_COMBINATIONS = 4


class Experience:
    def __init__(self) -> None:
        self._seconds: BoundedCache[int, float] = BoundedCache(_REMEMBERED_QUERIES)
        self._combinations: deque[frozenset[int]] = deque(maxlen=_REMEMBERED_COMBINATIONS)

    def is_worth_planning(self, requests: Sequence[Request]) -> bool:
        """It is if they have just come together before, or if they may be heavy."""
        texts = _texts(requests)
        if len(texts) == 1:
            return True  # with other values they can share, and the plan is always much the same
        recurs = texts in self._combinations
        if not recurs:
            self._combinations.append(texts)
        known = [seconds for text in texts if (seconds := self._seconds.get(text)) is not None]
        if len(known) < len(texts):
            return True
        return recurs or fmean(known) >= LIGHT

    def timed(self, requests: Sequence[Request], seconds: float, cpu_seconds: float) -> None:
        """On a busy machine all lasts long. Waiting counts a little, since other processes read git."""
        texts = _texts(requests)
        for text in texts:
            self._seconds.put(text, max(cpu_seconds, seconds * _WEIGHT_OF_WAITING) / len(texts))


def _texts(requests: Sequence[Request]) -> frozenset[int]:
    return frozenset(hash(request.text) for request in requests)
