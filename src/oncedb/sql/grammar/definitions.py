"""Macros, sequences, comments, CHECK and generated columns. Their text is stored, so MySQL's lacks them."""

from __future__ import annotations

from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from oncedb.datatypes.definitions import MACRO, SEQUENCE, TABLE_MACRO
from oncedb.sql.grammar.statements import ScriptSyntax, StatementParser

_KINDS = {"sequence": SEQUENCE, "macro": MACRO, "function": MACRO}
_NUMBERS = {
    "increment": "BY",
    "start": "WITH",
    "minvalue": "",
    "maxvalue": "",
}  # and the word that may follow


class OverloadSyntax(exp.Expression):
    """One form of a macro: its body, and a `ColumnDef` for each parameter, with any type and `default`."""

    arg_types: ClassVar = {"this": True, "expressions": False}


class DefinitionParser(StatementParser):
    """A CHECK and a generated column have their expression's text as `meta["sql"]`."""

    CONSTRAINT_PARSERS: ClassVar = {**StatementParser.CONSTRAINT_PARSERS, "CHECK": lambda self: self._check()}

    def _parse_statement(self) -> exp.Expr | None:
        if self._word() in ("create", "drop") and (own := self._definition()):
            return own
        return self._comment() if self._match_text_seq("COMMENT", "ON") else super()._parse_statement()

    def _with_text(self, kind: type[exp.Expr]) -> exp.Expr:
        self._need(self._match(TokenType.L_PAREN))
        start = self._index
        node = kind(this=self._need(self._parse_disjunction()))
        node.meta["sql"] = self._text_from(start)
        self._need(self._match(TokenType.R_PAREN))
        return node

    def _check(self) -> exp.Expr | None:
        return self._with_text(exp.CheckColumnConstraint) if self._word() == "(" else None

    def _parse_column_def(self, this: exp.Expr | None, *args: Any, **kwargs: Any) -> exp.Expr | None:
        start = self._index
        type = None if self._word() in ("generated", "as") else self._parse_types(schema=True)
        self._match_text_seq("GENERATED", "ALWAYS")
        if not (this and self._match(TokenType.ALIAS) and self._word() == "("):
            self._retreat(start)
            return super()._parse_column_def(this, *args, **kwargs)
        constraints: list[exp.Expr] = [
            exp.ColumnConstraint(kind=self._with_text(exp.ComputedColumnConstraint))
        ]
        self._match_texts(("VIRTUAL", "STORED"))
        while constraint := self._parse_column_constraint():
            constraints.append(constraint)
        name = this.this if isinstance(this, exp.Column) else this
        return exp.ColumnDef(this=name, kind=type, constraints=constraints)

    def _parse_column_constraint(self) -> exp.Expr | None:
        """Storage chooses each column's form by its values, whatever is asked for."""
        if self._match_text_seq("USING", "COMPRESSION"):
            self._name()
        return super()._parse_column_constraint()

    def _path_of_names(self) -> list[exp.Expr]:
        return self._need(self._parse_csv(self._name, TokenType.DOT))

    def _object_name(self) -> exp.Expr:
        parts = self._path_of_names()
        self._need(len(parts) <= 3)
        return exp.Table(**dict(zip(("this", "db", "catalog"), reversed(parts), strict=False)))

    def _kind(self) -> str | None:
        if kind := _KINDS.get(self._word()):
            self._advance()
        return TABLE_MACRO if kind == MACRO and self._match(TokenType.TABLE) else kind

    def _definition(self) -> exp.Expr | None:
        """CREATE or DROP of a macro or a sequence. For any other statement it reads nothing."""
        start, drop = self._index, self._word() == "drop"
        self._advance()
        replace = not drop and self._match_text_seq("OR", "REPLACE")
        temporary = not drop and bool(self._match_texts(("TEMP", "TEMPORARY")))
        if not (kind := self._kind()):
            self._retreat(start)
            return None
        exists, name = not replace and bool(self._parse_exists(not_=not drop)), self._object_name()
        node = ScriptSyntax(
            verb="drop" if drop else "create",
            kind=kind,
            this=name,
            exists=exists,
            replace=replace,
            temporary=temporary,
        )
        if drop:
            node.set("cascade", not self._match_text_seq("RESTRICT") and self._match_text_seq("CASCADE"))
        elif kind == SEQUENCE:
            while self._curr:
                node.append("expressions", self._sequence_option())
        else:
            start, overloads = self._index, self._need(self._parse_csv(self._overload))
            self._need(kind == MACRO and len({each.meta["kind"] for each in overloads}) == 1)
            node.set("expressions", overloads)
            node.set("kind", overloads[0].meta["kind"])
            node.set("sql", self._text_from(start))
        return node

    def _sequence_option(self) -> exp.Expr:
        """A number has its value, and NO gives a number NULL and CYCLE false."""
        negated, name = self._match_text_seq("NO"), self._word()
        if name in ("as", "cache", "owned", "restart"):
            raise self._refuse(f"{name.upper()} in CREATE SEQUENCE")
        self._need(name in ("minvalue", "maxvalue", "cycle") or (name in _NUMBERS and not negated))
        self._advance()
        if name == "cycle" or negated:
            return exp.CopyParameter(
                this=name, expression=exp.Boolean(this=not negated) if name == "cycle" else exp.Null()
            )
        if self._word().upper() == (_NUMBERS[name] or None):
            self._advance()
        return exp.CopyParameter(this=name, expression=self._need(self._parse_unary()))

    def _overload(self) -> exp.Expr:
        parameters = self._parse_wrapped_csv(self._macro_parameter)
        self._need(self._match(TokenType.ALIAS))
        is_table = self._match(TokenType.TABLE)
        start = self._index
        body = (
            self._parse_select(nested=True, parse_subquery_alias=False)
            if is_table
            else self._parse_disjunction()
        )
        node = OverloadSyntax(this=self._need(body), expressions=parameters)
        node.meta.update(kind=TABLE_MACRO if is_table else MACRO, sql=self._text_from(start))
        return node

    def _macro_parameter(self) -> exp.Expr | None:
        if self._word() == ")":
            return None
        name = self._name()
        type = None if self._word() in (",", ")", ":=", "=>") else self._need(self._parse_types())
        default = self._need(self._parse_disjunction()) if self._match_texts((":=", "=>")) else None
        return exp.ColumnDef(this=name, kind=type, default=default)

    def _comment(self) -> exp.Expr:
        if not (kind := self._kind()):
            if (kind := self._need(self._word())) not in ("table", "view", "column"):
                raise self._refuse(f"COMMENT ON {kind.upper()}")
            self._advance()
        path = self._path_of_names()
        self._need(self._match(TokenType.IS))
        text = self._need(self._parse_null() or self._parse_string())
        return ScriptSyntax(verb="comment", kind=kind, expressions=path, expression=text)
