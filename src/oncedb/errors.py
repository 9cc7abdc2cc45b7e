"""The error classes. Everything that OnceDB raises is an `Error`."""

from __future__ import annotations

from oncedb.data_classes import dataclass
from oncedb.redaction import masked_sql, redacted


@dataclass(frozen=True)
class Span:
    """The characters `start` up to, but not including, `end` of a statement's text."""

    start: int
    end: int


class Error(Exception):
    """Says what went wrong, where in the SQL if that is known, and what to try. It shows no credentials."""

    def __init__(self, message: str, *, span: Span | None = None, hint: str | None = None) -> None:
        self.message = redacted(message)
        super().__init__(self.message)
        self.span = span
        self.hint = hint and redacted(hint)
        self._sql: str | None = None

    @property
    def sql(self) -> str | None:
        """The text that `span` points into; set by whoever has it."""
        return self._sql

    @sql.setter
    def sql(self, text: str | None) -> None:
        self._sql = text and masked_sql(text)

    def __str__(self) -> str:
        return "\n".join(part for part in (self.message, self._excerpt(), self.hint) if part)

    def _excerpt(self) -> str | None:
        """The offending line, cut to a screen's width, with carets under the span."""
        if self.span is None or self.sql is None:
            return None
        start = min(self.span.start, len(self.sql))
        line_start = self.sql.rfind("\n", 0, start) + 1
        first = max(line_start, start - 60)
        line = self.sql[first : start + 60].split("\n")[0].replace("\t", " ")
        number = self.sql.count("\n", 0, start) + 1
        prefix = f"LINE {number}: " + ("..." if first > line_start else "")
        width = max(1, min(self.span.end, first + len(line)) - start)
        return f"{prefix}{line}\n{' ' * (len(prefix) + start - first)}{'^' * width}"


# The classes of PEP 249, which group those below them.


class Warning(Exception):
    """Never raised."""


class InterfaceError(Error):
    """Never raised."""


class DatabaseError(Error):
    """The base of every error that is raised."""


class DataError(DatabaseError):
    """A value is at fault."""


class IntegrityError(DatabaseError):
    """A constraint is in the way."""


class NotSupportedError(DatabaseError):
    """A feature is missing."""


class OperationalError(DatabaseError):
    """The work was stopped from outside the statement."""


class ProgrammingError(DatabaseError):
    """The statement or the call is at fault."""


class ParseError(ProgrammingError):
    """The text is not SQL."""


class BindError(ProgrammingError):
    """A name is unknown or ambiguous, or types do not fit."""


class CatalogError(ProgrammingError):
    """A table or another object is missing, or exists already."""


class ConversionError(DataError):
    """A value cannot be cast to a type."""


class ConstraintError(IntegrityError):
    """A change would break NOT NULL, a key or a reference."""


class OutOfRangeError(DataError):
    """Overflow, division by zero, or an argument outside a function's domain."""


class InvalidInputError(ProgrammingError):
    """An argument, a setting or a subquery's result is not acceptable."""


class ClosedError(InvalidInputError):
    """The connection or the cursor has been closed."""


class OutOfMemoryError(OperationalError):
    """A query needs more than `memory_limit`."""


class FileError(OperationalError):
    """A file cannot be read or written, or is damaged."""


class UnsupportedError(NotSupportedError):
    """Valid SQL that OnceDB does not run; the message names the feature."""


class TransactionError(OperationalError):
    """A statement does not fit the transaction's state, or another writer's commit is in the way."""


class InterruptError(OperationalError):
    """The query was cancelled."""


class InternalError(DatabaseError):
    """A bug in OnceDB."""


# DuckDB's names. Where it draws a finer line than we do, several stand for one class.

BinderException = BindError
CatalogException = DependencyException = CatalogError
ConnectionException = ClosedError
ConstraintException = ConstraintError
ConversionException = TypeMismatchException = ConversionError
FatalException = InternalException = InternalError
HTTPException = IOException = PermissionException = SerializationException = FileError
InterruptException = InterruptError
InvalidInputException = InvalidTypeException = InvalidInputError
NotImplementedException = UnsupportedError
OutOfMemoryException = OutOfMemoryError
OutOfRangeException = SequenceException = OutOfRangeError
ParserException = SyntaxException = ParseError
TransactionException = TransactionError
