"""The functions of alerts' templates, with the results that Go and Prometheus give."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise
from typing import Any

from oncedb.promql.patterns import is_found, replace_all
from oncedb.workloads.printf import printf, shown

NOT_SUPPORTED = (
    *("query", "first", "label", "value", "strvalue", "sortByLabel", "args", "tmpl", "safeHtml", "now"),
    *("graphLink", "tableLink", "pathPrefix", "externalURL", "parseDuration", "toTime", "toDuration"),
    *("stripDomain", "urlQueryEscape", "urlquery", "html", "js", "slice", "call", "println"),
)
_SMALL_PREFIXES = "munpfazy"


def _print(*args: object) -> str:
    """With a space between two values if neither is text."""
    gaps = ("" if isinstance(a, str) or isinstance(b, str) else " " for a, b in pairwise(("", *args)))
    return "".join(gap + shown(value) for gap, value in zip(gaps, args, strict=True))


def _of_finite(spell: Callable[[float], str]) -> Callable[[Any], str]:
    return lambda value: spell(float(value)) if math.isfinite(float(value)) else shown(float(value))


def _scaled(value: float, base: int, prefixes: str, suffix: str = "") -> str:
    unit = ""
    for prefix in prefixes:
        if abs(value) >= base:
            value, unit = value / base, prefix + suffix
    return f"{value:.4g}{unit}"


def _humanize(value: float) -> str:
    if not 0 < abs(value) < 1:
        return _scaled(value, 1000, "kMGTPEZY")
    unit = ""
    for prefix in _SMALL_PREFIXES:
        if abs(value) < 1:
            value, unit = value * 1000, prefix
    return f"{value:.4g}{unit}"


def _duration(seconds: float) -> str:
    if abs(seconds) < 60:
        return f"{_humanize(seconds)}s"
    whole = int(abs(seconds))
    parts = [f"{whole // 86_400}d", f"{whole // 3600 % 24}h", f"{whole // 60 % 60}m", f"{whole % 60}s"]
    return "-" * (seconds < 0) + " ".join(parts[(whole < 86_400) + (whole < 3600) :])


def _timestamp(seconds: float) -> str:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=int(seconds * 1000))
    return f"{moment:%Y-%m-%d %H:%M:%S.%f}".rstrip("0").rstrip(".") + " +0000 UTC"


def _each_character(change: Callable[[str], str], text: str) -> str:
    """As in Go, one never becomes two: ß has no capital."""
    return "".join(changed if len(changed := change(each)) == 1 else each for each in text)


FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    "printf": printf,
    "print": _print,
    "humanize": _of_finite(_humanize),
    "humanize1024": _of_finite(lambda value: _scaled(value, 1024, "kMGTPEZY", "i")),
    "humanizeDuration": _of_finite(_duration),
    "humanizePercentage": lambda value: printf("%.4g%%", float(value) * 100),
    "humanizeTimestamp": _of_finite(_timestamp),
    "title": lambda text: re.sub(r"\b\w", lambda first: first[0].upper(), text),
    "toUpper": partial(_each_character, str.upper),
    "toLower": partial(_each_character, str.lower),
    "stripPort": lambda text: re.sub(r"^(?:\[(.*)\]|([^:]*)):[^:]*$", r"\1\2", text),
    "match": is_found,
    "reReplaceAll": replace_all,
    "index": lambda labels, name: labels.get(name, ""),
    "len": lambda value: len(value.encode() if isinstance(value, str) else value),
    "eq": lambda value, other, *others: value in (other, *others),
    "ne": lambda a, b: a != b,
    "lt": lambda a, b: a < b,
    "le": lambda a, b: a <= b,
    "gt": lambda a, b: a > b,
    "ge": lambda a, b: a >= b,
    "not": lambda value: not value,
    "and": lambda first, *rest: next((each for each in (first, *rest) if not each), (first, *rest)[-1]),
    "or": lambda first, *rest: next(filter(None, (first, *rest)), (first, *rest)[-1]),
}
