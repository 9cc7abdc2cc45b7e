"""The grammar of PIVOT and UNPIVOT, as statements and after a table, and that of SAMPLE.

Either form comes out as a table with a `PivotSyntax` or an `UnpivotSyntax` among its `pivots`.
"""

from __future__ import annotations

from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from oncedb.sql.grammar.parser import Parser

_PIVOTS = TokenType.PIVOT, TokenType.UNPIVOT
_STARTS_A_TABLE = {*Parser.TABLE_ALIAS_TOKENS, TokenType.IDENTIFIER, TokenType.STRING, TokenType.L_PAREN}
_STARTS_A_QUERY = TokenType.SELECT, TokenType.FROM, TokenType.WITH
_METHODS = "reservoir", "bernoulli", "system"


class PivotSyntax(exp.Expression):
    """`expressions` are the aggregates, and `keys` are `PivotKey`s."""

    arg_types: ClassVar = {"expressions": False, "keys": False, "group": False, "alias": False}


class PivotKey(exp.Expression):
    """Its values are listed, or are those of a query or an ENUM, or else are all that the rows have."""

    arg_types: ClassVar = {"this": True, "expressions": False, "query": False, "enum": False}


class UnpivotSyntax(exp.Expression):
    """`this` names the column of names, and `values` those of values."""

    arg_types: ClassVar = {"this": True, "values": True, "expressions": True, "nulls": False, "alias": False}


class SampleSyntax(exp.Expression):
    arg_types: ClassVar = {"this": True, "percent": False, "method": False, "seed": False}


class ReshapingParser(Parser):
    def _parse_select_query(self, *args: Any, **kwargs: Any) -> exp.Expr | None:
        if self._next.token_type in _STARTS_A_TABLE and self._match_set(_PIVOTS):
            return self._pivot_statement(self._prev.token_type == TokenType.UNPIVOT)
        return super()._parse_select_query(*args, **kwargs)

    def _parse_simplified_pivot(self, is_unpivot: bool | None = None) -> Any:
        return self._pivot_statement(bool(is_unpivot))

    def _pivot_statement(self, is_unpivot: bool) -> exp.Expr | None:
        source = self._need(self._parse_table(joins=True))
        pivot = self._unpivot_clauses() if is_unpivot else self._pivot_clauses()
        table = exp.Subquery(this=source, pivots=[pivot])
        self._need(self._word() not in (",", "join", "where", "having", "qualify", "group by"))
        select = exp.Select(expressions=[exp.Star()], from_=exp.From(this=table))
        return self._parse_set_operations(self._parse_query_modifiers(select))

    def _pivot_clauses(self) -> exp.Expr:
        keys = self._need(self._parse_csv(self._pivot_key)) if self._match(TokenType.ON) else []
        using = self._need(self._parse_expressions()) if self._match(TokenType.USING) else []
        return PivotSyntax(expressions=using, keys=keys, group=self._pivot_group())

    def _pivot_group(self) -> list[exp.Expr]:
        if not self._match(TokenType.GROUP_BY):
            return []
        return self._need(self._parse_wrapped_csv(self._parse_column, optional=True))

    def _pivot_key(self) -> exp.Expr | None:
        if (key := self._parse_bitwise()) is None:
            return None
        operators: dict[TokenType, Any] = {**self.COMPARISON, **self.EQUALITY}
        if operator := operators.get(self._curr.token_type):
            self._advance()
            key = operator(this=key, expression=self._need(self._parse_bitwise()))
        if not self._match(TokenType.IN):
            return PivotKey(this=key)
        if not self._match(TokenType.L_PAREN):
            return PivotKey(this=key, enum=self._need(self._parse_types()))
        query = self._parse_select()
        values = [] if query else self._need(self._parse_expressions())
        self._need(self._match(TokenType.R_PAREN))
        return PivotKey(this=key, expressions=values, query=query)

    def _unpivot_clauses(self) -> exp.Expr:
        self._need(self._match(TokenType.ON))
        entries = self._need(self._parse_expressions())
        name: exp.Expr = exp.to_identifier("name")
        values: list[exp.Expr] = [exp.to_identifier("value")]
        if self._match(TokenType.INTO):
            self._need(self._match_text_seq("NAME"))
            name = self._label()
            self._need(self._match_texts(("VALUE", "VALUES")))
            values = self._parse_wrapped_csv(self._label, optional=True)
        return UnpivotSyntax(this=name, values=values, expressions=entries)

    def _label(self) -> exp.Expr:
        return self._need(self._parse_string_as_identifier() or self._parse_id_var())

    def _parse_pivot(self) -> Any:
        """After the table of an INSERT, the word may start the query instead."""
        following = self._tokens[self._index + 1 : self._index + 3]
        if self._curr.token_type not in _PIVOTS or any(
            each.token_type in _STARTS_A_QUERY for each in following
        ):
            return None
        if self._next.text.lower() not in ("(", "include", "exclude") or not self._match_set(_PIVOTS):
            return None
        pivot = (
            self._standard_pivot() if self._prev.token_type == TokenType.PIVOT else self._standard_unpivot()
        )
        self._need(self._match(TokenType.R_PAREN))
        if self._curr.token_type not in _PIVOTS:
            pivot.set("alias", self._parse_table_alias())
        return pivot

    def _standard_pivot(self) -> exp.Expr:
        self._need(self._match(TokenType.L_PAREN))
        using, keys = self._need(self._parse_csv(self._pivot_aggregate)), []
        self._need(self._match(TokenType.FOR))
        while self._curr.token_type not in (TokenType.R_PAREN, TokenType.GROUP_BY):
            keys.append(self._need(self._pivot_key()))
        return PivotSyntax(expressions=using, keys=self._need(keys), group=self._pivot_group())

    def _pivot_aggregate(self) -> exp.Expr | None:
        """Not any expression, since sqlglot would read `sum(x) FOR y IN (...)` as a comprehension."""
        return None if self._curr.token_type == TokenType.FOR else self._parse_alias(self._parse_bitwise())

    def _standard_unpivot(self) -> exp.Expr:
        nulls = self._match_text_seq("INCLUDE", "NULLS")
        self._match_text_seq("EXCLUDE", "NULLS")
        self._need(self._match(TokenType.L_PAREN))
        values = self._parse_wrapped_csv(self._label, optional=True)
        self._need(self._match(TokenType.FOR))
        name = self._parse_wrapped(self._label, optional=True)
        self._need(self._match(TokenType.IN))
        entries = self._need(self._parse_wrapped(self._parse_expressions))
        return UnpivotSyntax(this=name, values=values, expressions=entries, nulls=nulls)

    def _parse_table_sample(self, as_modifier: bool = False) -> Any:
        """`10%`, `10 ROWS (method, seed)` or `method(10 PERCENT)`, and then perhaps `REPEATABLE (seed)`."""
        if not self._match(TokenType.TABLE_SAMPLE) and not (
            as_modifier and self._match_text_seq("USING", "SAMPLE")
        ):
            return None
        method, seed = self._sample_method(), None
        wrapped = self._match(TokenType.L_PAREN)
        amount = self._need(self._parse_primary() or self._parse_placeholder())
        percent = bool(self._match_set((TokenType.PERCENT, TokenType.MOD)))
        if not percent:
            self._match(TokenType.ROWS)
        self._need(not wrapped or self._match(TokenType.R_PAREN))
        if not method and self._match(TokenType.L_PAREN):
            method = self._need(self._sample_method())
            seed = self._need(self._parse_number()) if self._match(TokenType.COMMA) else None
            self._need(self._match(TokenType.R_PAREN))
        elif self._match_text_seq("REPEATABLE"):
            seed = self._need(self._parse_wrapped(self._parse_number))
        self._need(percent or method != "bernoulli")
        return SampleSyntax(this=amount, percent=percent, method=method, seed=seed)

    def _sample_method(self) -> str:
        return self._prev.text.lower() if self._word() in _METHODS and self._advance_any() else ""
