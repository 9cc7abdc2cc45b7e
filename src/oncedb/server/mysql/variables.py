"""A client's system variables and settings, and SET. No client can raise a limit."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from copy import copy
from dataclasses import fields, replace

from mysql_mimic.charset import CharacterSet

from oncedb.engine.settings import Settings
from oncedb.errors import UnsupportedError
from oncedb.server.mysql.errors import Code, Refusal
from oncedb.server.mysql.phrases import Phrase
from oncedb.server.options import Limits
from oncedb.sql.mysql.catalog import COLLATION
from oncedb.sql.mysql.words import Sentence

Value = str | int | None
Evaluate = Callable[[Sentence], Awaitable[str | None]]  # an expression, as text

NO_LIMIT = 2**64 - 1
VERSION = "8.0.29-OnceDB"  # clients choose their ways by the number
CHARSETS = dict.fromkeys(("utf8mb4", "utf8mb3", "utf8", "ascii", "binary"), CharacterSet.utf8mb4) | {
    "latin1": CharacterSet.latin1
}

_ISOLATION_LEVELS = "READ UNCOMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"
_ALIASES = {"tx_isolation": "transaction_isolation", "tx_read_only": "transaction_read_only"}
_SWITCHES = {"on": 1, "true": 1, "1": 1, "off": 0, "false": 0, "0": 0}
_UTC = "utc", "system", "+00:00", "+0:00", "-00:00", "gmt"
# Each asks for what holds anyway, or is about something that we refuse. Any other would change a meaning.
_MODES = {
    *("ONLY_FULL_GROUP_BY", "STRICT_ALL_TABLES", "STRICT_TRANS_TABLES", "TRADITIONAL", "IGNORE_SPACE"),
    *("NO_ZERO_DATE", "NO_ZERO_IN_DATE", "ERROR_FOR_DIVISION_BY_ZERO", "NO_AUTO_VALUE_ON_ZERO"),
    *("NO_ENGINE_SUBSTITUTION", "NO_AUTO_CREATE_USER", "NO_DIR_IN_CREATE", "NO_UNSIGNED_SUBTRACTION"),
}
_FREE_SETTINGS = (
    *("links", "learn_links", "partition_joins", "sharing", "disabled_rules", "join_filter_limit"),
    "git_skip_unreadable",
)
_LOWERABLE_SETTINGS = "threads", "memory_limit", "max_temp_directory_size", "git_max_blob_size"
_SETTINGS = tuple(field.name for field in fields(Settings))


def _defaults(limits: Limits, *, writes: bool, tls: bool) -> dict[str, Value]:
    return {
        "auto_increment_increment": 1,
        "autocommit": 1,
        **{
            f"character_set_{of}": "utf8mb4"
            for of in ("client", "connection", "database", "results", "server")
        },
        **{f"collation_{of}": COLLATION for of in ("connection", "database", "server")},
        "default_storage_engine": "OnceDB",
        "init_connect": "",
        "interactive_timeout": int(limits.idle_time),
        "license": "MIT",
        "lower_case_table_names": 0,
        "max_allowed_packet": limits.request_bytes,
        "max_connections": limits.connections,
        "max_execution_time": int(limits.query_time * 1000),
        "max_prepared_stmt_count": limits.prepared_statements,
        "net_buffer_length": 16_384,
        "net_read_timeout": int(limits.transfer_time),
        "net_write_timeout": int(limits.transfer_time),
        "performance_schema": 0,
        "read_only": int(not writes),
        "require_secure_transport": int(tls),
        "sql_auto_is_null": 0,
        "sql_mode": "ONLY_FULL_GROUP_BY,STRICT_ALL_TABLES",
        "sql_safe_updates": 0,
        "sql_select_limit": NO_LIMIT,
        "system_time_zone": "UTC",
        "time_zone": "+00:00",
        "transaction_isolation": "READ-COMMITTED",
        "transaction_read_only": 0,
        "version": VERSION,
        "version_comment": "OnceDB",
        "wait_timeout": int(limits.idle_time),
    }


class Variables:
    def __init__(self, settings: Settings, limits: Limits, *, writes: bool, tls: bool) -> None:
        self.settings = self._first_settings = settings
        self._first_values = _defaults(limits, writes=writes, tls=tls)
        self._values = dict(self._first_values)
        self.once: dict[str, Value] = {}  # from SET TRANSACTION, until a transaction has ended

    def __getitem__(self, name: str) -> Value:
        name = _ALIASES.get(name.lower(), name.lower())
        if name in self._values:
            return self._values[name]
        if name not in (*_FREE_SETTINGS, *_LOWERABLE_SETTINGS, "dialect", "enable_external_access"):
            raise Refusal(Code.UNKNOWN_VARIABLE, f'there is no system variable "{name}"')
        value = getattr(self.settings, name)
        return (
            ",".join(sorted(value))
            if isinstance(value, frozenset)
            else int(value)
            if isinstance(value, bool)
            else value
        )

    def of_transaction(self, name: str) -> Value:
        return self.once.get(name, self._values[name])

    def names(self) -> list[str]:
        return sorted((*self._values, *_FREE_SETTINGS, *_LOWERABLE_SETTINGS))

    def charset(self, of: str) -> CharacterSet:
        """Of the `client`, or of `results`."""
        return CHARSETS[str(self._values[f"character_set_{of}"] or "utf8mb4")]

    def use_charset(self, name: str) -> None:
        for of in ("client", "connection", "results"):
            self.assign(f"character_set_{of}", name)

    async def after_set(self, phrase: Phrase, evaluate: Evaluate) -> Variables:
        """A copy, so that a statement changes all of its variables or none."""
        changed = copy(self)
        changed._values, changed.once = dict(self._values), dict(self.once)
        if phrase.accept("RESET"):
            phrase.accept("SESSION")
            changed.reset(phrase.name().lower())
        else:
            phrase.expect("SET")
            await changed._read_assignment(phrase, evaluate)
            while phrase.accept(","):
                await changed._read_assignment(phrase, evaluate)
        phrase.end()
        return changed

    async def _read_assignment(self, phrase: Phrase, evaluate: Evaluate) -> None:
        if phrase.accept("GLOBAL", "PERSIST", "PERSIST_ONLY", "@ @ GLOBAL", "@ @ PERSIST"):
            raise Refusal(Code.DENIED, "a client can change only its own variables, not the server's")
        scope = phrase.accept("SESSION", "LOCAL", "@ @ SESSION .", "@ @ LOCAL .", "@ @")
        if phrase.accept("@"):
            raise UnsupportedError("user variables are not supported")
        if phrase.accept("NAMES", "CHARACTER SET", "CHARSET"):
            self.use_charset("utf8mb4" if phrase.accept("DEFAULT") else phrase.name())
            if phrase.accept("COLLATE"):
                self.assign("collation_connection", phrase.name())
        elif phrase.accept("TRANSACTION"):
            values = self._values if scope else self.once
            values.update([self._characteristic(phrase)])
            while phrase.accept(","):
                values.update([self._characteristic(phrase)])
        else:
            name = phrase.name().lower()
            phrase.expect("=", ":=", "TO")
            if phrase.accept("DEFAULT"):
                self.reset(name)
            elif len((value := phrase.expression()).words) > 1:
                self.assign(name, await evaluate(value))
            else:
                self.assign(name, None if value.keys == ("NULL",) else value.words[0].value)

    def _characteristic(self, phrase: Phrase) -> tuple[str, Value]:
        if phrase.accept("ISOLATION LEVEL"):
            return "transaction_isolation", phrase.expect(*_ISOLATION_LEVELS).replace(" ", "-")
        return "transaction_read_only", int(phrase.expect("READ ONLY", "READ WRITE") == "READ ONLY")

    def reset(self, name: str) -> None:
        name = _ALIASES.get(name, name)
        if name in self._values:
            self._values[name] = self._first_values[name]
        else:
            self._change_setting(name, self.settings.reset(name, self._first_settings))

    def assign(self, name: str, text: str | None) -> None:
        name = _ALIASES.get(name, name)
        if name in self._values:
            self._values[name] = self._checked(name, text)
        elif name in _SETTINGS:
            self._change_setting(name, self.settings.changed(name, text))
        else:
            raise Refusal(Code.UNKNOWN_VARIABLE, f'there is no system variable "{name}"')

    def _change_setting(self, name: str, wanted: Settings) -> None:
        value, first = getattr(wanted, name), getattr(self._first_settings, name)
        if name in _LOWERABLE_SETTINGS and value > first:
            raise Refusal(Code.DENIED, f"{name} can be at most {first}, as the server has it")
        if name not in _FREE_SETTINGS + _LOWERABLE_SETTINGS and value != first:
            raise Refusal(Code.DENIED, f"a client cannot change {name}")
        self.settings = replace(self.settings, **{name: value})

    def _checked(self, name: str, text: str | None) -> Value:
        word, first = str(text).lower(), self._first_values[name]
        match name:
            case "autocommit" | "transaction_read_only" if word in _SWITCHES:
                return _SWITCHES[word]
            case "character_set_results" if text is None:
                return None
            case "character_set_client" | "character_set_connection" | "character_set_results":
                if word not in CHARSETS:
                    message = f'the character set "{text}" is not supported'
                    raise Refusal(Code.UNKNOWN_CHARACTER_SET, message, hint="Use utf8mb4.")
                return word
            case "collation_connection" if word.partition("_")[0] in CHARSETS:
                return word
            case "transaction_isolation" if word.upper().replace("-", " ") in _ISOLATION_LEVELS:
                return word.upper().replace(" ", "-")
            case "sql_mode" if text is not None:
                modes = dict.fromkeys(filter(None, map(str.strip, text.upper().split(","))))
                if foreign := sorted(modes.keys() - _MODES):
                    raise Refusal(Code.WRONG_VALUE, f'the sql_mode "{foreign[0]:.40}" is not supported')
                return ",".join(modes)
            case "sql_select_limit" if word.isdecimal() and len(word) <= 20:
                return min(int(word), NO_LIMIT)
            case "net_write_timeout" if word.isdecimal():  # Connector/J asks for more before it streams
                return first
            case "time_zone" if word in _UTC:
                return first
            case "max_execution_time" if word.isdecimal() and len(word) < 20 and int(word) <= int(first or 0):
                return int(word) or first
        if word == str(first).lower() or _SWITCHES.get(word, "") == first:
            return first
        raise Refusal(
            Code.WRONG_VALUE, f'{name} cannot be set to "{text}" here', hint=f"The server has {first!r}."
        )
