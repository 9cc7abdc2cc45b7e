"""Binary operators and functions of a value, over grids."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from oncedb.columns.vectors import Array
from oncedb.functions.promql.labels import NAME, label, only_labels, with_label, without_labels
from oncedb.promql.grids.vectors import NeedsPlan, Scalar, Vector, numbered
from oncedb.promql.operators import filters
from oncedb.promql.syntax import Binary

SET_OPERATORS = "and", "or", "unless"
OPERATORS: dict[str, Callable[[Scalar, Scalar], Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.fmod,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


def _greater(a: Scalar, b: Scalar) -> Array:
    return np.where((a > b) | np.isnan(a), a, b)


def _lesser(a: Scalar, b: Scalar) -> Array:
    return np.where((a < b) | np.isnan(a), a, b)


OF_VALUES: dict[str, Callable[..., Array]] = {
    "abs": np.abs,
    "ceil": np.ceil,
    "floor": np.floor,
    "sqrt": np.sqrt,
    "deg": lambda value: value * 180.0 / math.pi,
    "rad": lambda value: value * math.pi / 180.0,
    "round": lambda value, unit=1.0: np.floor(value * (1.0 / unit) + 0.5) / (1.0 / unit),
    "clamp": lambda value, low, high: _greater(low, _lesser(high, value)),
    "clamp_min": _greater,
    "clamp_max": _lesser,
}


def binary(node: Binary, left: Scalar | Vector, right: Scalar | Vector) -> Scalar | Vector:
    if isinstance(left, Vector) and isinstance(right, Vector):
        return (_of_sets if node.operator in SET_OPERATORS else _matched)(node, left, right)
    vector = left if isinstance(left, Vector) else right
    result = OPERATORS[node.operator](*(it.values if isinstance(it, Vector) else it for it in (left, right)))
    if not isinstance(vector, Vector):
        return result.astype(np.float64)
    if filters(node):
        return vector._replace(present=vector.present & result)
    return vector.nameless(result.astype(np.float64, copy=False))


def _matched(node: Binary, left: Vector, right: Vector) -> Vector:
    many, one = (right, left) if node.many == "right" else (left, right)
    if node.copied and len(set(one.signatures(node.matching))) < len(one.labels):
        raise NeedsPlan
    partners = one.relabelled(one.signatures(node.matching))
    places = {signature: at for at, signature in enumerate(partners.labels)}
    signatures = many.signatures(node.matching)
    rows = [at for at, signature in enumerate(signatures) if signature in places]
    theirs = [places[signatures[at]] for at in rows]
    many, partners = many.rows(rows), partners.rows(theirs)
    a, b = (partners.values, many.values) if node.many == "right" else (many.values, partners.values)
    pairs, labels = Vector(many.labels, a, many.present & partners.present), many.labels
    if not node.many:
        pairs.require_no_clash(partners.labels)  # each must have one match at most
        names = sorted(node.matching.labels)
        labels = [(only_labels if node.matching.keeps else without_labels)(it, *names) for it in labels]
    labels = labels if filters(node) else [without_labels(it, NAME) for it in labels]
    for name in node.copied:
        labels = [
            with_label(it, name, label(one.labels[at], name)) for it, at in zip(labels, theirs, strict=True)
        ]
    result = OPERATORS[node.operator](a, b)
    if not filters(node):
        return pairs._replace(values=result.astype(np.float64, copy=False)).relabelled(labels)
    pairs.require_no_clash(labels)  # even if the filter drops it
    return pairs._replace(present=pairs.present & result).relabelled(labels)


def _of_sets(node: Binary, left: Vector, right: Vector) -> Vector:
    tested, other = (right, left) if node.operator == "or" else (left, right)
    distinct, groups = numbered(other.signatures(node.matching) + tested.signatures(node.matching))
    has_any = np.zeros((len(distinct), left.values.shape[1]), np.bool_)
    for group, present in zip(groups.tolist(), other.present, strict=False):
        has_any[group] |= present
    is_matched = has_any[groups[len(other.labels) :]]
    kept = tested._replace(present=tested.present & (is_matched if node.operator == "and" else ~is_matched))
    if node.operator != "or":
        return kept
    labels = [*left.labels, *kept.labels]
    return Vector(
        labels, np.vstack([left.values, kept.values]), np.vstack([left.present, kept.present])
    ).relabelled(labels)
