"""How alike two texts are. RapidFuzz, which is imported when first needed, does the work."""

from __future__ import annotations

import importlib
from typing import Any

from oncedb.errors import InvalidInputError
from oncedb.functions.batches import by_row

_DISTANCE = "VARCHAR, VARCHAR -> BIGINT"
_SIMILARITY = "VARCHAR, VARCHAR -> DOUBLE"


def _metric(name: str) -> Any:
    return getattr(importlib.import_module("rapidfuzz.distance"), name)


@by_row("levenshtein editdist3", _DISTANCE, about="The fewest insertions, deletions and replacements.")
def _levenshtein(a: str, b: str) -> int:
    return int(_metric("Levenshtein").distance(a, b))


@by_row("damerau_levenshtein", _DISTANCE, about="As levenshtein, but swapping two neighbours counts as one.")
def _damerau_levenshtein(a: str, b: str) -> int:
    return int(_metric("DamerauLevenshtein").distance(a, b))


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
        score = float(_metric(metric).similarity(a, b)) if a and b else 0.0
        return score if score >= cutoff else 0.0


_jaro("jaro_similarity", "Jaro", "Jaro")
_jaro("jaro_winkler_similarity", "JaroWinkler", "Jaro-Winkler")
