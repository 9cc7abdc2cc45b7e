"""SQLAlchemy's statements, definitions and types as OnceDB's SQL."""

from __future__ import annotations

import re
from typing import Any

from sqlalchemy import Column, Sequence, Table, types
from sqlalchemy.dialects.postgresql.base import RESERVED_WORDS, PGCompiler
from sqlalchemy.sql import compiler

# Besides PostgreSQL's.
_RESERVED = """
    anti asof at by collation columns concurrently describe generated glob lambda lateral map pivot
    pivot_longer pivot_wider positional qualify semi show struct summarize tablesample try_cast unpack unpivot
"""


class Preparer(compiler.IdentifierPreparer):
    reserved_words = RESERVED_WORDS | set(_RESERVED.split())


class StatementCompiler(PGCompiler):
    """PostgreSQL's has ON CONFLICT, DISTINCT ON, UPDATE ... FROM and arrays. This is what differs."""

    def visit_regexp_match_op_binary(self, binary: Any, operator: Any, **kw: Any) -> str:
        """`~` would match the whole text."""
        arguments = [self.process(side, **kw) for side in (binary.left, binary.right)]
        if flags := binary.modifiers["flags"]:
            arguments.append(self.render_literal_value(flags, types.String()))
        return f"regexp_matches({', '.join(arguments)})"

    def visit_not_regexp_match_op_binary(self, binary: Any, operator: Any, **kw: Any) -> str:
        return f"NOT {self.visit_regexp_match_op_binary(binary, operator, **kw)}"

    def visit_bitwise_xor_op_binary(self, binary: Any, operator: Any, **kw: Any) -> str:
        return f"xor({self.process(binary.left, **kw)}, {self.process(binary.right, **kw)})"

    def visit_floordiv_binary(self, binary: Any, operator: Any, **kw: Any) -> str:
        """The floor of `/` is a float, which would round large integers."""
        if all(isinstance(side.type, types.Integer) for side in (binary.left, binary.right)):
            return f"{self.process(binary.left, **kw)} // {self.process(binary.right, **kw)}"
        return super().visit_floordiv_binary(binary, operator, **kw)

    def visit_json_getitem_op_binary(self, binary: Any, operator: Any, *_: Any, **kw: Any) -> str:
        arguments = f"{self.process(binary.left, **kw)}, {self.process(binary.right, **kw)}"
        if isinstance(binary.type, types.JSON):
            return f"json_extract({arguments})"
        type = self.dialect.type_compiler_instance.process(binary.type)
        return f"CAST(json_extract_string({arguments}) AS {type})"

    visit_json_path_getitem_op_binary = visit_json_getitem_op_binary

    def visit_try_cast(self, cast: Any, **kw: Any) -> str:
        return f"TRY_CAST({self.process(cast.clause, **kw)} AS {self.process(cast.typeclause, **kw)})"

    def visit_sequence(self, sequence: Sequence, **kw: Any) -> str:  # type: ignore[override]
        return next_value(sequence, self.preparer)


def next_value(sequence: Sequence, preparer: compiler.IdentifierPreparer) -> str:
    return "nextval('" + preparer.format_sequence(sequence).replace("'", "''") + "')"


class DefinitionCompiler(compiler.DDLCompiler):
    """An integer key that counts by itself draws from a sequence, which comes and goes with its table."""

    def visit_create_table(self, create: Any, **kw: Any) -> str:
        text = super().visit_create_table(create, **kw)
        if (counter := counter_of(create.element)) is None:
            return text
        temporary = "TEMP " if re.match(r"\s*CREATE TEMP", text, re.IGNORECASE) else ""
        identity = create.element.autoincrement_column.identity
        options = "" if identity is None else f" {self.get_identity_options(identity)}"
        name = self.preparer.format_sequence(counter)
        return f"CREATE {temporary}SEQUENCE IF NOT EXISTS {name}{options};{text}"

    def visit_drop_table(self, drop: Any, **kw: Any) -> str:
        text = super().visit_drop_table(drop, **kw)
        if (counter := counter_of(drop.element, dropping=True)) is None:
            return text
        return f"{text};\nDROP SEQUENCE IF EXISTS {self.preparer.format_sequence(counter)}"

    def get_column_default_string(self, column: Column[Any]) -> str | None:
        if column is column.table.autoincrement_column and (counter := counter_of(column.table)) is not None:
            return self.sql_compiler.process(counter)
        return super().get_column_default_string(column)

    def visit_drop_table_comment(self, drop: Any, **kw: Any) -> str:
        return f"COMMENT ON TABLE {self.preparer.format_table(drop.element)} IS NULL"


def counter_of(table: Table, *, dropping: bool = False) -> Sequence | None:
    """A reflected table has its counter as a default, so dropping one looks for that."""
    if (column := table.autoincrement_column) is None:
        return None
    name = f"{table.name}_{column.name}_seq"
    default = column.server_default if column.identity is None else None
    if column.default is not None and not getattr(column.default, "optional", False):
        return None
    if default is not None and not (dropping and _bare(name) in _bare(str(getattr(default, "arg", "")))):
        return None
    return Sequence(name, schema=table.schema)


def _bare(text: str) -> str:
    """Without quotes, which are doubled in a default's text, or backslashes."""
    return re.sub(r"""['"\\]""", "", text)


class TypeCompiler(compiler.GenericTypeCompiler):
    def visit_FLOAT(self, type_: Any, **kw: Any) -> str:
        """Python's floats are doubles, and a bare FLOAT would round them."""
        return "FLOAT" if type_.precision and type_.precision <= 24 else "DOUBLE"

    def visit_TIMESTAMP(self, type_: Any, **kw: Any) -> str:
        return "TIMESTAMP WITH TIME ZONE" if type_.timezone else "TIMESTAMP"

    visit_DATETIME = visit_TIMESTAMP

    def visit_TIME(self, type_: Any, **kw: Any) -> str:
        return "TIME WITH TIME ZONE" if type_.timezone else "TIME"

    def visit_CLOB(self, type_: Any, **kw: Any) -> str:
        return "VARCHAR"

    def visit_JSON(self, type_: Any, **kw: Any) -> str:
        return "JSON"

    def visit_INTERVAL(self, type_: Any, **kw: Any) -> str:
        return "INTERVAL"

    def visit_ARRAY(self, type_: Any, **kw: Any) -> str:
        return self.process(type_.item_type, **kw) + "[]" * (type_.dimensions or 1)
