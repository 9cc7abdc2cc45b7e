"""Errors under MySQL's numbers, by which clients choose an exception and decide whether to try again."""

from __future__ import annotations

import re
from enum import Enum

from oncedb import errors
from oncedb.errors import Error


class Code(Enum):
    """A number and an SQLSTATE."""

    OUT_OF_MEMORY = 1037, "HY001"
    TOO_MANY_CONNECTIONS = 1040, "08004"
    UNKNOWN_COMMAND = 1047, "08S01"
    NULL = 1048, "23000"
    UNKNOWN_DATABASE = 1049, "42000"
    TABLE_EXISTS = 1050, "42S01"
    UNKNOWN_COLUMN = 1054, "42S22"
    DUPLICATE = 1062, "23000"
    PARSE = 1064, "42000"
    EMPTY_QUERY = 1065, "42000"
    UNKNOWN_THREAD = 1094, "HY000"
    KILL_DENIED = 1095, "HY000"
    UNKNOWN = 1105, "HY000"
    UNKNOWN_CHARACTER_SET = 1115, "42000"
    UNKNOWN_TABLE = 1146, "42S02"
    BAD_STATEMENT = 1149, "42000"
    PACKET_TOO_LARGE = 1153, "08S01"
    COMMIT_FAILED = 1180, "HY000"
    UNKNOWN_VARIABLE = 1193, "HY000"
    WRONG_ARGUMENTS = 1210, "HY000"
    CONFLICT = 1213, "40001"
    DENIED = 1227, "42000"
    WRONG_VALUE = 1231, "42000"
    UNSUPPORTED = 1235, "42000"
    UNKNOWN_STATEMENT = 1243, "HY000"
    OUT_OF_RANGE = 1264, "22003"
    READ_ONLY = 1290, "HY000"
    INTERRUPTED = 1317, "70100"
    CONVERSION = 1366, "22007"
    REFERENCE = 1452, "23000"
    TOO_MANY_STATEMENTS = 1461, "42000"
    IN_TRANSACTION = 1568, "25001"
    MALFORMED_PACKET = 1835, "HY000"
    TIMEOUT = 3024, "HY000"
    INSECURE = 3159, "HY000"


class Refusal(Error):
    """An error of the server's own."""

    def __init__(self, code: Code, message: str, *, hint: str | None = None) -> None:
        super().__init__(message, hint=hint)
        self.code = code


class Breach(Refusal):
    """One after which the connection is closed."""


_LONGEST_MESSAGE = 500  # clients keep 512 bytes
_CODES: tuple[tuple[type[Error], str, Code], ...] = (  # the first whose class and pattern match
    (errors.ParseError, "", Code.PARSE),
    (errors.CatalogError, r"schema .* does not exist", Code.UNKNOWN_DATABASE),
    (errors.CatalogError, r"^(table|view) \".* does not exist", Code.UNKNOWN_TABLE),
    (errors.CatalogError, r"already exists|exists already", Code.TABLE_EXISTS),
    (errors.BindError, r"column .* does not exist", Code.UNKNOWN_COLUMN),
    (errors.InvalidInputError, "", Code.WRONG_ARGUMENTS),
    (errors.ProgrammingError, "", Code.BAD_STATEMENT),
    (errors.ConstraintError, r"(?i)duplicate", Code.DUPLICATE),
    (errors.ConstraintError, r"NOT NULL", Code.NULL),
    (errors.ConstraintError, "", Code.REFERENCE),
    (errors.ConversionError, "", Code.CONVERSION),
    (errors.OutOfRangeError, "", Code.OUT_OF_RANGE),
    (errors.UnsupportedError, "", Code.UNSUPPORTED),
    (errors.OutOfMemoryError, "", Code.OUT_OF_MEMORY),
    (errors.TransactionError, "another connection has committed", Code.CONFLICT),
    (errors.InterruptError, "", Code.INTERRUPTED),
)


def error_packet(error: Error, codec: str = "utf-8") -> bytes:
    codes = (code for kind, pattern, code in _CODES if isinstance(error, kind) and _says(error, pattern))
    number, state = (error.code if isinstance(error, Refusal) else next(codes, Code.UNKNOWN)).value
    message = str(error).encode(codec, "replace")[:_LONGEST_MESSAGE].decode(codec, "ignore")
    return b"\xff" + number.to_bytes(2, "little") + b"#" + state.encode() + message.encode(codec)


def _says(error: Error, pattern: str) -> bool:
    return re.search(pattern, error.message[:_LONGEST_MESSAGE], re.DOTALL) is not None
