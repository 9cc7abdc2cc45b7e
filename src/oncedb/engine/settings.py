"""The settings of a connection: their names, defaults and checks."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import field, replace
from difflib import get_close_matches
from functools import cache
from typing import TYPE_CHECKING, Any

from oncedb.caching import cached_property
from oncedb.columns.zones import usual_name, zone_named
from oncedb.data_classes import dataclass
from oncedb.errors import CatalogError, FileError, InvalidInputError, UnsupportedError
from oncedb.execution import Resources
from oncedb.functions.text.collations import collation_named
from oncedb.loading import deferred, loading
from oncedb.machine import cores, memory_bytes
from oncedb.optimizer import OPTIONAL_RULES
from oncedb.sql.conventions import NULL_ORDERS, Conventions, direction_named, null_order_named
from oncedb.sql.statements import Reset, Set
from oncedb.storage.database import LOCK_TIMEOUT

if TYPE_CHECKING:
    from oncedb.engine import other_settings
else:
    other_settings = deferred("oncedb.engine.other_settings")

MAX_THREADS = 1024
_MAX_INTEGER = 2**63 - 1
_UNITS = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
_BOOLEANS = dict.fromkeys(("true", "on", "1"), True) | dict.fromkeys(("false", "off", "0"), False)
_ONLY_IN_DUCKDB = re.compile(
    r"(allow|arrow|auto|debug|default|disabled?|enable|explain|force|http|max|preserve|profil|s3|scalar)\w*_\w+"
    r"|search_path|schema|\w+_threshold"
)


@cache
def default_memory_limit() -> int:
    return memory_bytes() * 4 // 5


def default_threads() -> int:
    return min(cores(), MAX_THREADS)


@dataclass(frozen=True)
class Settings:
    threads: int = field(default_factory=default_threads)
    memory_limit: int = field(default_factory=default_memory_limit)
    temp_directory: str | None = None
    max_temp_directory_size: int | None = None
    links: bool = True
    learn_links: bool = True
    keep_files: bool = True
    summaries: bool = True
    summary_budget: int = 500 * 10**6
    file_cache: str | None = None
    file_cache_size: int = 10**10
    join_filter_limit: int = 10_000
    partition_joins: bool = True
    sharing: bool = True
    disabled_rules: frozenset[str] = frozenset()
    lock_timeout: float = LOCK_TIMEOUT
    retention: str = ""  # of metrics; empty for ever
    dialect: str = "duckdb"
    timezone: str = "UTC"
    default_order: str = "ASCENDING"
    default_null_order: str = "NULLS_LAST"
    default_collation: str = ""
    integer_division: bool = False
    scalar_subquery_error_on_multiple_rows: bool = True
    git_max_blob_size: int = 5 * 2**20
    git_skip_unreadable: bool = False
    enable_external_access: bool = True
    others: tuple[tuple[str, bool | int | str], ...] = ()  # those of `other_settings` that have been given

    @cached_property
    def resources(self) -> Resources:
        return Resources(self.threads, self.memory_limit, self.temp_directory, self.max_temp_directory_size)

    @cached_property
    def conventions(self) -> Conventions:
        return Conventions(
            self.default_order == "DESC",
            NULL_ORDERS[self.default_null_order],
            self.integer_division,
            self.default_collation,
            not self.scalar_subquery_error_on_multiple_rows,
        )

    @cached_property
    def planning(self) -> tuple[object, ...]:
        """Those that a plan, or the links that it may have, depend on."""
        return (
            self.links,
            self.learn_links,
            self.keep_files,
            self.summaries,
            self.memory_limit,
            self.join_filter_limit,
            self.partition_joins,
            self.sharing,
            self.disabled_rules,
            self.timezone,
            self.conventions,
            self.enable_external_access,
        )

    def changed(self, name: str, value: object) -> Settings:
        """With one setting changed. The value may be of the setting's own type, or text."""
        if (name := _known(name)) not in _READERS:
            return replace(
                self, others=tuple({**dict(self.others), name: other_settings.accepted(name, value)}.items())
            )
        read = _READERS[name]
        try:
            return replace(self, **{name: read(value)})
        except ValueError as expected:
            raise InvalidInputError(f"{name} must be {expected}, not {value!r}") from None

    def reset(self, name: str, original: Settings) -> Settings:
        if (name := _known(name)) not in _READERS:
            return self.changed(name, original.by_name()[name])
        return replace(self, **{name: getattr(original, name)})

    def by_name(self) -> dict[str, object]:
        """Each with a value that `changed` takes, unless it has none."""
        own = {name: getattr(self, name) for name in _READERS} | {
            "disabled_rules": ",".join(sorted(self.disabled_rules))
        }
        every: dict[str, object] = {**own, **other_settings.DEFAULTS, **dict(self.others)}
        return every | {alias: every[name] for alias, name in other_settings.ALIASES.items()}

    def after(self, statement: Set | Reset, original: Settings) -> Settings:
        """As SQL changes them. RESET goes back to `original`. Once shut in, SQL cannot let itself out."""
        name = statement.name
        if (
            name.endswith(("_directory", "_directory_size", "_path", "_cache", "_cache_size"))
            and name not in other_settings.DEFAULTS
        ):
            self.require_external_access(f"change {name}")
        wanted = (
            self.changed(name, statement.value) if isinstance(statement, Set) else self.reset(name, original)
        )
        if not self.enable_external_access and wanted.enable_external_access:
            raise InvalidInputError("enable_external_access cannot be turned on again on this connection")
        return wanted

    def require_external_access(self, action: str) -> None:
        """Asked before the file system is, so that the refusal is the same whatever is there."""
        if not self.enable_external_access:
            raise FileError(f"cannot {action}: enable_external_access is false")


def _known(name: str) -> str:
    """Its usual name."""
    if name not in _READERS:
        if name in other_settings.ALIASES or name in other_settings.DEFAULTS:
            return other_settings.ALIASES.get(name, name)
        close = get_close_matches(name, _READERS, n=1)
        hint = f'Did you mean "{close[0]}"?' if close else f"The settings are {', '.join(_READERS)}."
        if _ONLY_IN_DUCKDB.fullmatch(name):
            raise UnsupportedError(f'the setting "{name}" is not supported', hint=hint)
        raise CatalogError(f'there is no setting "{name}"', hint=hint)
    return name


# Each reader returns the value that is meant, or raises a ValueError that says what it expected.


def _integer(low: int, high: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        if re.fullmatch(r"[0-9]{1,19}", text := str(value).strip()) and low <= int(text) <= high:
            return int(text)
        raise ValueError(f"a whole number from {low}" + (f" to {high}" if high < _MAX_INTEGER else " up"))

    return read


def _boolean(value: object) -> bool:
    if (text := str(value).strip().lower()) in _BOOLEANS:
        return _BOOLEANS[text]
    raise ValueError("true or false")


def _size(value: object) -> int:
    match = re.fullmatch(r"([0-9]{1,19}(?:\.[0-9]*)?) *([a-z]*)", str(value).strip().lower())
    if match and (size := int(float(match[1]) * _UNITS.get(match[2], 0))):
        return min(size, _MAX_INTEGER)
    raise ValueError("a size such as '500MB' or '2GiB'")


def _seconds(value: object) -> float:
    if match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]*)?) *(|s|ms|min)", str(value).strip().lower()):
        return float(match[1]) * {"ms": 0.001, "min": 60}.get(match[2], 1)
    raise ValueError("a number of seconds, or a time such as '500ms' or '2min'")


def _retention(value: object) -> str:
    """A bare number is refused: taken for seconds, it would remove nearly everything."""
    with loading():
        from oncedb.metrics.times import DURATION, duration

    with suppress(InvalidInputError):
        if not (text := str(value).strip()) or (DURATION.fullmatch(text) and duration("retention", text)):
            return text
    raise ValueError("a duration such as '30d', or '' for ever")


def _folder(value: object) -> str:
    if isinstance(value, str | os.PathLike) and "\0" not in (path := os.fsdecode(value)):
        return path and os.path.abspath(os.path.expanduser(path))
    raise ValueError("a folder's path, or '' for none")


def _dialect(value: object) -> str:
    if (name := str(value).strip().lower()) in ("duckdb", "mysql"):
        return name
    raise ValueError("'duckdb' or 'mysql'")


def _rules(value: object) -> frozenset[str]:
    listed = value if isinstance(value, list | tuple | set | frozenset) else str(value).split(",")
    names = frozenset(str(name).strip().lower() for name in listed) - {""}
    if not names.issubset(OPTIONAL_RULES):
        raise ValueError(f"a comma-separated choice of {', '.join(sorted(OPTIONAL_RULES))}")
    return names


_READERS: dict[str, Callable[[object], Any]] = {
    "threads": _integer(1, MAX_THREADS),
    "memory_limit": _size,
    "temp_directory": _folder,
    "max_temp_directory_size": _size,
    "links": _boolean,
    "learn_links": _boolean,
    "keep_files": _boolean,
    "summaries": _boolean,
    "summary_budget": _size,
    "file_cache": _folder,
    "file_cache_size": _size,
    "partition_joins": _boolean,
    "sharing": _boolean,
    "join_filter_limit": _integer(0, _MAX_INTEGER),
    "disabled_rules": _rules,
    "lock_timeout": _seconds,
    "retention": _retention,
    "dialect": _dialect,
    "timezone": lambda value: usual_name(zone_named(str(value))),
    "default_order": direction_named,
    "default_null_order": null_order_named,
    "default_collation": lambda value: collation_named(str(value)) if value else "",
    "integer_division": _boolean,
    "scalar_subquery_error_on_multiple_rows": _boolean,
    "git_max_blob_size": _size,
    "git_skip_unreadable": _boolean,
    "enable_external_access": _boolean,
}
