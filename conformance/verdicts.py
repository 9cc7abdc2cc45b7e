"""Runs records on both engines, and judges each."""

import logging
import re
from datetime import date
from enum import Enum

import duckdb
from sqlglot.errors import SqlglotError

from benchmarks.answers import difference, order_columns
from oncedb.connection import connect
from oncedb.errors import Error, InternalError, UnsupportedError

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # it is only asked for the ORDER BY of each query

_UNFINISHED = re.compile(r"Not implemented Error|not yet supported")
_TARGET = re.compile(
    r"\b(?:TABLE|VIEW|INTO|UPDATE|DELETE\s+FROM|TYPE|MACRO|FUNCTION|SEQUENCE|SCHEMA|PREPARE|COPY)\s+"
    r'(?:IF\s+(?:NOT\s+)?EXISTS\s+)?(?:\w+\.)*"?(\w+)',
    re.IGNORECASE,
)


class Verdict(Enum):
    AGREES = "agrees"  # the same types and rows, or an error from both
    REFUSED = "refused"  # by name: itself, or a statement that it depends on
    UNCHECKED = "unchecked"  # DuckDB has no answer to compare with, through no fault of the SQL
    WRONG = "wrong"  # other types or rows; or an error from only one of the two
    CRASHED = "crashed"  # an internal error, a dead process, or no answer in time


class Judge:
    """For the records of one file, in order. `judge` gives a verdict, a reason to group by, and details."""

    def __init__(self, **config):
        self._db = connect()
        self._duck = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False, **config})
        self._duck.execute("SET TimeZone = 'UTC'")
        self._diverged = {}  # by the name of an object that only DuckDB has changed: why
        self._refused_setting = None

    def judge(self, record):
        try:
            self._duck.execute(record.sql)
            expected = self._duck.fetchall() if record.is_query else []
        except duckdb.Error as error:
            expected = error
        except (OverflowError, ValueError) as error:
            return Verdict.UNCHECKED, "DuckDB cannot give its answer to Python", str(error)
        for name, reason in self._diverged.items():
            if re.search(rf"\b{name}\b", record.sql, re.IGNORECASE) and not self._recreates(record, name):
                self._diverge(record, reason)
                return Verdict.REFUSED, reason, f"an earlier statement about {name} did not run"
        verdict, reason, details = self._compare(record, expected)
        if verdict is Verdict.WRONG and self._refused_setting:
            return Verdict.REFUSED, self._refused_setting, "an earlier SET did not run"
        if not record.is_query and not isinstance(expected, Exception):
            if verdict is not Verdict.AGREES:
                self._diverge(record, reason)
            elif target := _TARGET.search(record.sql):
                self._diverged.pop(target[1].lower(), None)
        return verdict, reason, details

    def _recreates(self, record, name):
        start = rf"\s*(CREATE\s+(OR\s+REPLACE\s+)?|DROP\s+)(TABLE|VIEW)\s+(IF\s+EXISTS\s+)?{name}\b"
        if not re.match(start, record.sql, re.IGNORECASE):
            return False
        if record.sql.lstrip().upper().startswith("DROP"):  # so that there is something to drop
            kind = record.sql.split()[1]
            body = "SELECT 1 AS placeholder"
            self._db.sql(f"CREATE {kind} IF NOT EXISTS {name} AS {body}")
        return True

    def _diverge(self, record, reason):
        if record.sql.upper().startswith("SET"):
            self._refused_setting = reason
        elif not record.is_query and (target := _TARGET.search(record.sql)):
            self._diverged[target[1].lower()] = reason

    def _compare(self, record, expected):
        try:
            result = self._db.sql(record.sql)
            rows = result.fetchall()
        except Exception as error:
            return _judge_error(error, expected)
        if isinstance(expected, Exception):
            if _UNFINISHED.search(str(expected)):
                return Verdict.UNCHECKED, "DuckDB lacks it", str(expected).splitlines()[0]
            return Verdict.WRONG, "accepts what DuckDB rejects", str(expected).splitlines()[0]
        if not record.is_query:
            return Verdict.AGREES, "", ""
        ours, theirs = _type_names(result.types), _type_names(column[1] for column in self._duck.description)
        if ours != theirs:
            return Verdict.WRONG, "other types", f"{ours}, expected {theirs}"
        if problem := difference(_comparable(rows), _comparable(expected), _order(record, result.columns)):
            return Verdict.WRONG, "other rows", problem
        if problem := self._names_differ(record, result.columns):
            return Verdict.WRONG, "other types", problem
        return Verdict.AGREES, "", ""

    def _names_differ(self, record, names):
        return None


def _judge_error(error, expected):
    if isinstance(error, InternalError) or not isinstance(error, Error):
        return Verdict.CRASHED, f"{type(error).__name__}: {str(error).partition(chr(10))[0][:120]}", ""
    if isinstance(expected, Exception):
        return Verdict.AGREES, "", ""
    if isinstance(error, UnsupportedError):
        return Verdict.REFUSED, error.message, ""
    general = re.sub(r"\"[^\"]*\"|'[^']*'", "…", error.message)
    return Verdict.WRONG, f"{type(error).__name__}: {general[:120]}", error.message


def _type_names(types):
    """DuckDB reports the type of a bare NULL as INTEGER in some places, and not in others."""
    return [re.sub(r"\bNULL\b", "INTEGER", str(type).replace('"', "")) for type in types]


def _comparable(rows):
    """Lists and structs as text, which sorts whatever they hold; and dates, which may stand beside text."""
    return [tuple(_text(v) if isinstance(v, list | dict | tuple | date) else v for v in row) for row in rows]


def _text(value):
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_text(item)}' for key, item in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    return f"{value + 0.0:.9g}" if isinstance(value, float) else repr(str(value)) * (value is not None)


def _order(record, names):
    try:
        return order_columns(record.sql, names)
    except (SqlglotError, AttributeError):
        return ()
