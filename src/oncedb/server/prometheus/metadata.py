"""The series that a request for series, labels or label values is about."""

from __future__ import annotations

import re

from oncedb.columns.datum import to_python
from oncedb.datatypes.types import TIMESTAMP
from oncedb.deep_stack import on_deep_stack
from oncedb.errors import Error
from oncedb.functions.promql.labels import NAME
from oncedb.metrics.schema import SAMPLES, SERIES
from oncedb.metrics.times import EARLIEST, LATEST
from oncedb.promql.patterns import anchored
from oncedb.promql.syntax import Matcher, Selector, Shift, parse
from oncedb.server.prometheus.arguments import Arguments, invalid
from oncedb.session.requests import SqlRequest
from oncedb.sql.mysql.words import quoted_name

_TESTS = {
    "=": "{} = ?",
    "!=": "{} <> ?",
    "=~": "regexp_full_match({}, ?)",
    "!~": "NOT regexp_full_match({}, ?)",
}


def series_query(arguments: Arguments, catalog: str) -> SqlRequest:
    """For their label sets. Without a bound on the time, it reads no samples."""
    place, values = f"{quoted_name(catalog)}.main", list[object]()
    choices = [
        " AND ".join(_test(each, values) for each in _matchers(text)) for text in arguments.all("match[]")
    ]
    text = f"SELECT labels FROM {place}.{SERIES.name} WHERE ({' OR '.join(choices) or 'true'})"
    start, end = arguments.bound("start"), arguments.bound("end")
    if (start, end) != (None, None):
        text += f" AND id IN (SELECT series FROM {place}.{SAMPLES.name} WHERE `timestamp` BETWEEN ? AND ?)"
        bounds = EARLIEST if start is None else start, LATEST if end is None else end
        values += (to_python(bound, TIMESTAMP) for bound in bounds)
    return SqlRequest(text, values)


def _matchers(text: str) -> list[Matcher]:
    """With each pattern anchored."""
    try:
        selector = on_deep_stack(parse, text)
        if isinstance(selector, Selector) and selector.shift == Shift():
            return [
                Matcher(
                    each.label, each.operator, anchored(each.value) if "~" in each.operator else each.value
                )
                for each in selector.matchers
            ]
    except Error as error:
        raise invalid("match[]", error.message) from None
    raise invalid("match[]", "it must be a series selector")


def _test(matcher: Matcher, values: list[object]) -> str:
    subject = "name"
    if matcher.label != NAME:
        subject = "coalesce(json_extract_string(labels, ?), '')"
        values.append("/" + matcher.label.replace("~", "~0").replace("/", "~1"))
    values.append(matcher.value)
    return _TESTS[matcher.operator].format(subject)


def unescaped_name(name: str) -> str:
    """In an address, the label `a.b` is `U__a_2e_b`."""

    def character(escape: re.Match[str]) -> str:
        return chr(int(escape[1], 16)) if escape[1] else "_"

    return re.sub(r"_([0-9a-fA-F]{0,5})_", character, name[3:]) if name.startswith("U__") else name
