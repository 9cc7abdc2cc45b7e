"""The statements for which sqlglot has no grammar, or one that takes too much."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from oncedb.sql.grammar.changes import ChangeParser

_STARTS_A_QUERY = (
    *("select", "with", "from", "values", "table", "(", "describe", "desc", "show", "summarize"),
    *("pivot", "unpivot"),
)


class ExplainSyntax(exp.Expression):
    arg_types: ClassVar = {"this": True, "analyze": True, "format": True}


class SecretSyntax(exp.Expression):
    arg_types: ClassVar = {
        "this": False,
        "drop": True,
        "exists": False,
        "replace": False,
        "expressions": False,
    }


class TypeSyntax(exp.Expression):
    """CREATE TYPE; or without the `expression` that defines it, DROP TYPE."""

    arg_types: ClassVar = {
        "this": True,
        "expression": False,
        "exists": False,
        "replace": False,
        "temporary": False,
    }


class RefreshSyntax(exp.Expression):
    arg_types: ClassVar = {"this": True}


class ScriptSyntax(exp.Expression):
    """A statement that only the whole grammar has, in `scripts`. `verb` says which."""

    arg_types: ClassVar = dict.fromkeys(
        (
            "verb",
            "kind",
            "this",
            "expression",
            "expressions",
            "sql",
            "exists",
            "replace",
            "temporary",
            "cascade",
        ),
        False,
    )


class StatementParser(ChangeParser):
    """DESCRIBE, SHOW and SUMMARIZE are queries: each comes out as a SELECT * from its own node.

    A `Create` has the text after its AS as `meta["query"]`.
    """

    def _parse_statement(self) -> exp.Expr | None:
        if self._word() in ("create", "drop") and (own := self._secret() or self._user_type()):
            return own
        if self._match_text_seq("SET", "TIME", "ZONE"):
            value = self._parse_string() or exp.Var(this=self._need(self._parse_id_var()).name)
            return exp.Set(
                expressions=[exp.SetItem(this=exp.EQ(this=exp.to_identifier("timezone"), expression=value))]
            )
        if self._match_text_seq("REFRESH"):
            if not self._match_text_seq("MATERIALIZED", "VIEW"):
                raise self._refuse("REFRESH of anything but a MATERIALIZED VIEW")
            return RefreshSyntax(this=self._parse_table_parts())
        parse = {
            "explain": self._explain,
            "reset": self._reset,
            "copy": self._copy,
            "use": self._use,
            "attach": self._attach,
            "detach": self._detach,
            "create": self._create,
        }.get(word := self._word())
        if parse:
            self._advance()
            return parse()
        if word in ("describe", "desc", "show", "summarize"):
            return self._parse_select()
        return super()._parse_statement()

    def _create(self) -> exp.Expr:
        node = self._parse_create()
        if isinstance(node, exp.Create) and node.kind == "VIEW" and node.expression:
            start = next(k for k, token in enumerate(self._tokens) if token.token_type == TokenType.ALIAS)
            node.meta["query"] = self._text_from(start + 1)
        return node

    def _secret(self) -> exp.Expr | None:
        """CREATE SECRET or DROP SECRET. For any other statement it reads nothing."""
        start, drop = self._index, self._word() == "drop"
        self._advance()
        replace = not drop and self._match_text_seq("OR", "REPLACE")
        is_persistent = self._match_text_seq("PERSISTENT")
        self._match_texts(("TEMP", "TEMPORARY"))
        if self._word() != "secret":
            self._retreat(start)
            return None
        if is_persistent:
            raise self._refuse("a PERSISTENT secret")
        self._advance()
        exists = bool(self._parse_exists(not_=not drop))
        name = self._name() if drop or self._word() not in ("(", "in") else None
        if self._word() in ("in", "from"):
            raise self._refuse(f"{self._word().upper()} a storage of secrets")
        options = [] if drop else self._parse_wrapped_csv(self._secret_option)
        return SecretSyntax(this=name, drop=drop, exists=exists, replace=replace, expressions=options)

    def _user_type(self) -> exp.Expr | None:
        """CREATE TYPE or DROP TYPE. For any other statement it reads nothing."""
        start, drop = self._index, self._word() == "drop"
        self._advance()
        replace = not drop and self._match_text_seq("OR", "REPLACE")
        temporary = not drop and bool(self._match_texts(("TEMP", "TEMPORARY")))
        if not self._match_text_seq("TYPE"):
            self._retreat(start)
            return None
        exists, name = bool(self._parse_exists(not_=not drop)), self._parse_table_parts(schema=True)
        if drop:
            self._match_texts(("CASCADE", "RESTRICT"))
            return TypeSyntax(this=name, exists=exists)
        self._need(self._match(TokenType.ALIAS))
        words = [
            token.text.lower()
            for token in self._tokens[self._index : self._index + 3]
            if token.token_type != TokenType.STRING
        ]
        if words[:2] == ["enum", "("] and words[-1] in ("select", "from", "with"):
            self._advance()
            type = self._need(self._parse_select(nested=True, parse_subquery_alias=False))
        else:
            type = self._need(self._parse_types())
        return TypeSyntax(this=name, expression=type, exists=exists, replace=replace, temporary=temporary)

    def _secret_option(self) -> exp.Expr:
        """Only a bare word before a value is a name, so that no error takes a stray key for one."""
        self._need(self._word().isidentifier() and self._next.text not in (",", ")"))
        name, value = self._option()
        return exp.CopyParameter(this=name, expression=self._need(value))

    def _parse_schema(self, this: exp.Expr | None = None) -> exp.Expr | None:
        """In `INSERT INTO t (VALUES (1))` the parentheses hold no list of columns."""
        self._match_text_seq("BY", "POSITION")  # which is what INSERT does anyway
        words = [token.text.lower() for token in self._tokens[self._index : self._index + 3]]
        if words == ["(", "values", "("] or (words[:1] == ["("] and self._next.token_type == TokenType.FROM):
            return this
        return super()._parse_schema(this)

    def _explain(self) -> exp.Expr:
        analyze, format = bool(self._match_texts(("ANALYZE", "ANALYSE"))), "text"
        if self._curr.token_type == TokenType.L_PAREN and self._next.text.lower() not in _STARTS_A_QUERY:
            for name, value in self._options():
                if name in ("analyze", "analyse") and (value is None or isinstance(value, exp.Boolean)):
                    analyze = value is None or value.this
                elif name == "format" and value and value.name.lower() in ("text", "html", "program"):
                    format = value.name.lower()
                else:
                    raise self._refuse(f"the EXPLAIN option {name} {value.name if value else ''}".strip())
        self._need(self._word() != "explain")
        return ExplainSyntax(this=self._need(self._parse_statement()), analyze=analyze, format=format)

    def _reset(self) -> exp.Expr:
        self._match_texts(("GLOBAL", "SESSION"))
        return exp.Command(this="RESET", expression=self._name().name)

    def _options(self) -> list[tuple[str, exp.Expr | None]]:
        """`(name value, name = value, name)`. A value in parentheses is a list."""
        return self._parse_wrapped_csv(self._option)

    def _option(self) -> tuple[str, exp.Expr | None]:
        name = self._need(self._curr).text.lower()
        self._need(name.isidentifier())
        self._advance()
        if self._curr.token_type in (TokenType.COMMA, TokenType.R_PAREN):
            return name, None
        self._match(TokenType.EQ)
        if self._curr.token_type == TokenType.L_PAREN:
            return name, exp.Array(expressions=self._parse_wrapped_csv(self._parse_bitwise))
        if self._match(TokenType.STAR):
            return name, exp.Var(this="*")
        if self._word().isidentifier() and self._word() not in ("true", "false"):
            return name, exp.Var(this=self._name().name)
        return name, self._need(self._parse_bitwise())

    def _option_nodes(self) -> list[exp.Expr]:
        self._match(TokenType.WITH)
        options = self._options() if self._curr.token_type == TokenType.L_PAREN else []
        return [exp.CopyParameter(this=name, expression=value or exp.true()) for name, value in options]

    def _path(self) -> exp.Expr:
        if self._word() in ("stdin", "stdout", "program"):
            raise self._refuse(f"COPY with {self._word().upper()}")
        return self._need(self._parse_string() or self._parse_placeholder() or self._parse_paren())

    def _copy(self) -> exp.Expr:
        """`kind` is true for COPY FROM."""
        if self._word() == "from":
            raise self._refuse("COPY FROM DATABASE")
        if self._curr.token_type == TokenType.L_PAREN:
            subject = self._need(self._parse_select(nested=True, parse_subquery_alias=False))
        else:
            subject = self._need(self._parse_table_parts(schema=True))
            if self._word() == "(":
                subject = exp.Schema(this=subject, expressions=self._parse_wrapped_csv(self._name))
        reads = bool(self._match(TokenType.FROM))
        self._need(isinstance(subject, exp.Table | exp.Schema) if reads else self._match_text_seq("TO"))
        files, options = [self._path()], self._option_nodes()
        return exp.Copy(this=subject, kind=reads, files=files, params=options or list(self._bare_options()))

    def _bare_options(self) -> Iterator[exp.Expr]:
        """PostgreSQL's older form, as in `CSV HEADER DELIMITER ';'`."""
        while (word := self._word()) in ("csv", "header", "delimiter", "quote", "escape", "null", "encoding"):
            self._advance()
            if word == "csv":
                yield exp.CopyParameter(this="format", expression=exp.Var(this=word))
                continue
            self._match(TokenType.ALIAS)
            value = exp.true() if word == "header" else self._need(self._parse_string())
            yield exp.CopyParameter(this=word, expression=value)

    def _use(self) -> exp.Expr:
        return exp.Use(this=self._need(self._parse_table_parts(schema=True)))

    def _attach(self) -> exp.Expr:
        replace = self._match_text_seq("OR", "REPLACE")
        self._match(TokenType.DATABASE)
        exists = not replace and self._parse_exists(not_=True)
        self._match(TokenType.DATABASE)
        path = self._path()
        subject = exp.Alias(this=path, alias=self._name()) if self._match(TokenType.ALIAS) else path
        node = exp.Attach(this=subject, exists=exists, expressions=self._option_nodes())
        node.meta["replace"] = bool(replace)
        return node

    def _detach(self) -> exp.Expr:
        self._match(TokenType.DATABASE)
        exists = self._parse_exists()
        return exp.Detach(this=self._name(), exists=exists)

    def _parse_select_query(self, *args: Any, **kwargs: Any) -> exp.Expr | None:
        word = self._word()
        if word not in ("describe", "desc", "show", "summarize"):
            return super()._parse_select_query(*args, **kwargs)
        self._advance()
        node: exp.Expr
        if word == "summarize":
            node = exp.Summarize(this=self._described())
        elif word != "describe" and word != "desc" and self._match_text_seq("ALL"):
            self._match_text_seq("TABLES")
            node = exp.Show(this="all")
        elif not self._curr:
            node = exp.Show(this="all")
        elif (listed := self._word()) in ("tables", "databases", "schemas"):
            self._advance()
            within = listed == "tables" and self._match(TokenType.FROM)
            node = exp.Show(this=listed, db=self._parse_table_parts(schema=True) if within else None)
        else:
            node = exp.Describe(this=self._described())
        return all_from(node)

    def _described(self) -> exp.Expr:
        """A query, a table or a file."""
        if self._word() in _STARTS_A_QUERY:
            return self._need(self._parse_select(nested=True))
        return all_from(self._need(self._parse_table_parts()))


def all_from(source: exp.Expr) -> exp.Select:
    return exp.Select(expressions=[exp.Star()], from_=exp.From(this=source))
