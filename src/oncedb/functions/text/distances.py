"""How alike two texts are. RapidFuzz, which is imported when first needed, does the work."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from oncedb.errors import InvalidInputError, OutOfRangeError
from oncedb.functions.batches import by_row

_DISTANCE = "VARCHAR, VARCHAR -> BIGINT"
_SIMILARITY = "VARCHAR, VARCHAR -> DOUBLE"
_FEW_PAIRS, _MOST_PAIRS = 1 << 24, 1 << 36  # of characters; the most take some seconds, at 64 a step


def _metric(name: str) -> Any:
    return getattr(importlib.import_module("rapidfuzz.distance"), name)


def _compared(scorer: Any, a: str, b: str, most_pairs: int = _MOST_PAIRS) -> float:
    """The work grows with the product of the lengths, and cannot be interrupted."""
    if (pairs := len(a) * len(b)) > most_pairs:
        raise OutOfRangeError(f"texts of {len(a):,} and {len(b):,} characters are too long to compare")
    if pairs <= _FEW_PAIRS:
        return float(scorer(a, b))
    pairwise = importlib.import_module("rapidfuzz.process").cpdist  # which lets other threads run
    return float(pairwise([a], [b], scorer=scorer, dtype=np.float64)[0])


@by_row("levenshtein editdist3", _DISTANCE, about="The fewest insertions, deletions and replacements.")
def _levenshtein(a: str, b: str) -> int:
    return int(_compared(_metric("Levenshtein").distance, a, b))


@by_row("damerau_levenshtein", _DISTANCE, about="As levenshtein, but swapping two neighbours counts as one.")
def _damerau_levenshtein(a: str, b: str) -> int:
    return int(_compared(_metric("DamerauLevenshtein").distance, a, b, _MOST_PAIRS // 64))


@by_row(
    "hamming mismatches", _DISTANCE, can_raise=True, about="The places at which texts of one length differ."
)
def _hamming(a: str, b: str) -> int:
    if not a or len(a) != len(b):
        raise InvalidInputError(f"hamming needs texts of one length, which is not 0: {a!r} and {b!r}")
    return int(_metric("Hamming").distance(a, b))


@by_row(
    "jaccard", _SIMILARITY, can_raise=True, about="The share of their distinct characters that both have."
)
def _jaccard(a: str, b: str) -> float:
    if not a or not b:
        raise InvalidInputError("jaccard cannot take an empty text")
    return len({*a} & {*b}) / len({*a, *b})


def _jaro(name: str, metric: str, called: str) -> None:
    about = f"The {called} similarity, from 0 to 1; 0 if it is under a cutoff."

    @by_row(name, _SIMILARITY, "VARCHAR, VARCHAR, DOUBLE -> DOUBLE", about=about)
    def similarity(a: str, b: str, cutoff: float = 0.0) -> float:
        score = _compared(_metric(metric).similarity, a, b) if a and b else 0.0
        return score if score >= cutoff else 0.0


_jaro("jaro_similarity", "Jaro", "Jaro")
_jaro("jaro_winkler_similarity", "JaroWinkler", "Jaro-Winkler")
