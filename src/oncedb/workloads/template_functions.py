"""The functions of alerts' templates, with the results that Go and Prometheus give."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from typing import Any

NOT_SUPPORTED = (
    *("query", "first", "label", "value", "strvalue", "sortByLabel", "args", "tmpl", "safeHtml", "now"),
    *("graphLink", "tableLink", "pathPrefix", "externalURL", "parseDuration", "toTime", "toDuration"),
    *("stripDomain", "urlQueryEscape", "urlquery", "html", "js", "slice", "call", "println"),
)
_NOT_FINITE = {"nan": "NaN", "inf": "+Inf", "-inf": "-Inf"}
_SMALL_PREFIXES = "munpfazy"


def shown(value: object) -> str:
    """As Go's `%v`."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Mapping):
        return f"map[{' '.join(f'{name}:{value[name]}' for name in sorted(value))}]"
    if not isinstance(value, float):
        return str(value)
    if not math.isfinite(value):
        return _NOT_FINITE[str(value)]
    digits = Decimal(repr(value)).normalize()
    if -4 <= digits.adjusted() < 6:
        return f"{digits:f}"
    return f"{value:.{len(digits.as_tuple().digits) - 1}e}"


def _printf(format: str, *args: Any) -> str:
    left = list(args)

    def field(match: re.Match[str]) -> str:
        flags, verb = match.groups()
        if verb == "%":
            return "%"
        if not left:
            return f"%!{verb}(MISSING)"
        value = left.pop(0)
        kind = {float: "float64", str: "string"}.get(type(value), type(value).__name__)
        if verb not in {"float64": "veEfFgG", "string": "vsq", "int": "vdxXo"}.get(kind, "vst"):
            return f"%!{verb}({kind}={shown(value)})"
        if verb == "q":
            return json.dumps(value, ensure_ascii=False)
        if verb in "vst" or not math.isfinite(value) or (verb == "g" and "." not in flags):
            return f"%{flags if verb == 's' else flags.partition('.')[0]}s" % shown(value)
        return str(f"%{flags}{verb}" % value)

    return re.sub(r"%([-+ #0]*\d{0,3}(?:\.\d{0,3})?)([a-zA-Z%])", field, format)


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


def _replace_all(pattern: str, replacement: str, text: str) -> str:
    def replaced(found: re.Match[str]) -> str:
        groups = {str(n): group for n, group in enumerate((found[0], *found.groups()))} | found.groupdict()
        return re.sub(
            r"\$(?:(\$)|\{(\w+)\}|(\w+))",
            lambda ref: ref[1] or groups.get(ref[2] or ref[3]) or "",
            replacement,
        )

    return re.sub(pattern, replaced, text)


FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    "printf": _printf,
    "print": _print,
    "humanize": _of_finite(_humanize),
    "humanize1024": _of_finite(lambda value: _scaled(value, 1024, "kMGTPEZY", "i")),
    "humanizeDuration": _of_finite(_duration),
    "humanizePercentage": lambda value: _printf("%.4g%%", float(value) * 100),
    "humanizeTimestamp": _of_finite(_timestamp),
    "title": lambda text: re.sub(r"\b\w", lambda first: first[0].upper(), text),
    "toUpper": lambda text: text.upper(),
    "toLower": lambda text: text.lower(),
    "stripPort": lambda text: re.sub(r"^(?:\[(.*)\]|([^:]*)):[^:]*$", r"\1\2", text),
    "match": lambda pattern, text: bool(re.search(pattern, text)),
    "reReplaceAll": _replace_all,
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
