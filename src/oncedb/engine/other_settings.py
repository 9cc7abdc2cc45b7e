"""DuckDB's settings that mean nothing here. One that could change an answer is taken only at its default."""

from __future__ import annotations

from collections.abc import Mapping

from oncedb.errors import InvalidInputError, UnsupportedError

ALIASES = {
    "max_memory": "memory_limit",
    "worker_threads": "threads",
    "time_zone": "timezone",
    "null_order": "default_null_order",
}

# They tune DuckDB's own machinery, or permit what is not taken up. Any value of the default's type will do.
_IDLE: Mapping[str, bool | int | str] = {
    **dict.fromkeys(("enable_progress_bar", "enable_object_cache", "enable_http_metadata_cache"), False),
    **dict.fromkeys(("enable_verification", "parquet_metadata_cache", "prefer_range_joins"), False),
    **dict.fromkeys(
        ("allow_unsigned_extensions", "allow_community_extensions", "arrow_large_buffer_size"), False
    ),
    **dict.fromkeys(("autoinstall_known_extensions", "autoload_known_extensions"), False),
    **dict.fromkeys(("allocator_background_threads", "enable_fsst_vectors"), False),
    **dict.fromkeys(
        ("enable_progress_bar_print", "preserve_insertion_order", "checkpoint_on_shutdown"), True
    ),
    **dict.fromkeys(("enable_external_file_cache", "http_keep_alive"), True),
    **dict.fromkeys(("checkpoint_threshold", "wal_autocheckpoint"), "16.0 MiB"),
    "allocator_flush_threshold": "128.0 MiB",
    "custom_user_agent": "",
    "explain_output": "physical_only",
    "external_threads": 1,
    "max_expression_depth": 1000,
    "merge_join_threshold": 1000,
    "nested_loop_join_threshold": 5,
    "partitioned_write_flush_threshold": 524288,
    "partitioned_write_max_open_files": 100,
    "perfect_ht_threshold": 12,
    "progress_bar_time": 2000,
}
# How OnceDB always behaves, in each spelling.
_FIXED: Mapping[str, tuple[bool | str, ...]] = {
    **dict.fromkeys(("old_implicit_casting", "order_by_non_integer_literal"), (False,)),
    **dict.fromkeys(
        ("enable_profiling", "binary_as_string", "errors_as_json", "lock_configuration"), (False,)
    ),
    **dict.fromkeys(("ieee_floating_point_ops", "preserve_identifier_case"), (True,)),
    "calendar": ("gregorian",),
    "lambda_syntax": ("DEFAULT", "DISABLE_SINGLE_ARROW"),
}
DEFAULTS = {**_IDLE, **{name: spellings[0] for name, spellings in _FIXED.items()}}
BOOLEANS = dict.fromkeys(("true", "on", "1"), True) | dict.fromkeys(("false", "off", "0"), False)


def accepted(name: str, value: object) -> bool | int | str:
    """The value that one of the `DEFAULTS` takes."""
    text, default = str(value).strip(), DEFAULTS[name]
    if name in _FIXED:
        if BOOLEANS.get(text.lower()) is default or text.lower() in (
            str(each).lower() for each in _FIXED[name]
        ):
            return default
        raise UnsupportedError(f'the setting "{name}" is not supported, except as {default!r}')
    if isinstance(default, str):
        return text
    if isinstance(default, bool):
        if text.lower() in BOOLEANS:
            return BOOLEANS[text.lower()]
        raise InvalidInputError(f"{name} must be true or false, not {value!r}")
    if text.isdecimal() and len(text) < 19:
        return int(text)
    raise InvalidInputError(f"{name} must be a whole number, not {value!r}")
