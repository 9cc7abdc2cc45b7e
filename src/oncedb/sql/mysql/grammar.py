"""Where MySQL's grammar reads the same words otherwise than DuckDB's, and the few forms that only it has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from oncedb.sql.expressions.literals import interval_unit
from oncedb.sql.grammar.statements import StatementParser
from oncedb.sql.mysql.tokens import with_comments_opened
from oncedb.sql.syntax import unsupported, unwrap

_EXTRACTED = "YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND", "MICROSECOND"
_ORDERINGS = exp.LT, exp.LTE, exp.GT, exp.GTE
# From the loosest. A shift is two tokens.
_BIT_OPERATORS: tuple[dict[tuple[TokenType, ...], type[exp.Expr]], ...] = (
    {(TokenType.PIPE,): exp.BitwiseOr},
    {(TokenType.AMP,): exp.BitwiseAnd},
    {(TokenType.LT, TokenType.LT): exp.BitwiseLeftShift, (TokenType.GT, TokenType.GT): exp.BitwiseRightShift},
)
# A DEFAULT is stored as text, and read in the default dialect. These mean the same in both.
_IN_A_DEFAULT = (
    *(exp.Literal, exp.HexString, exp.Boolean, exp.Null, exp.Neg, exp.Paren, exp.Add, exp.Sub, exp.Mul),
    *(exp.Cast, exp.DataType, exp.DataTypeParam, exp.Interval, exp.Var, exp.Array),
    *(exp.CurrentDate, exp.CurrentTimestamp, exp.Localtimestamp),
)
_CALLS_IN_A_DEFAULT = "now", "current_timestamp", "uuid"
# The case in which information_schema spells these columns' values. MySQL compares them in any.
_KEYWORD_COLUMNS: dict[str, Callable[[str], str]] = {
    **dict.fromkeys(("is_nullable", "table_type", "column_key", "constraint_type"), str.upper),
    **dict.fromkeys(("data_type", "column_type"), str.lower),
}


class MysqlParser(StatementParser):
    """`GROUP_CONCAT` comes out with our arguments: a value, and perhaps a separator."""

    FUNCTION_PARSERS: ClassVar = {
        **StatementParser.FUNCTION_PARSERS,
        "CAST": lambda self: self._closed(self._cast(TokenType.ALIAS)),
        "CONVERT": lambda self: self._closed(self._cast(TokenType.COMMA)),
        "GROUP_CONCAT": lambda self: self._special_call(self._group_concat_arguments),
    }
    COLUMN_OPERATORS: ClassVar = {
        **StatementParser.COLUMN_OPERATORS,
        TokenType.ARROW: lambda self, value, path: exp.JSONExtract(this=value, expression=path),
        TokenType.DARROW: lambda self, value, path: exp.JSONExtractScalar(this=value, expression=path),
    }
    RANGE_PARSERS: ClassVar = {
        **StatementParser.RANGE_PARSERS,
        TokenType.RLIKE: lambda self, text: _call("regexp_like", text, self._need(self._parse_bitwise())),
    }

    def parse(self, raw_tokens: list[Token], sql: str) -> list[exp.Expr | None]:
        trees = super().parse(raw_tokens, with_comments_opened(sql))
        if "information_schema" in sql.lower():
            for tree in filter(None, trees):
                _respell_keywords(tree)
        return trees

    # Operators

    def _parse_unary(self) -> exp.Expr | None:
        """`!` binds tightly, unlike NOT."""
        if self._word() != "!":
            return super()._parse_unary()
        self._advance()
        return exp.Paren(this=exp.Not(this=self._need(self._parse_unary())))

    def _parse_bitwise(self, level: int = 0) -> exp.Expr | None:
        if level == len(_BIT_OPERATORS):
            return self._parse_term()
        node = self._parse_bitwise(level + 1)
        while node and (operator := self._bit_operator(level)):
            node = operator(this=node, expression=self._need(self._parse_bitwise(level + 1)))
        return node

    def _bit_operator(self, level: int) -> type[exp.Expr] | None:
        for tokens, operator in _BIT_OPERATORS[level].items():
            if (self._curr.token_type, self._next.token_type)[: len(tokens)] == tokens:
                self._advance(len(tokens))
                return operator
        return None

    def _build_predicate(
        self, klass: type[exp.Binary], this: exp.Expr | None, *args: Any, **kwargs: Any
    ) -> exp.Expr:
        """`a = b < c` is `(a = b) < c`, which is not what it looks like."""
        self._need(not (args and isinstance(args[0], _ORDERINGS)))
        return super()._build_predicate(klass, this, *args, **kwargs)

    def _parse_ordered(self, parse_method: Callable[[], exp.Expr | None] | None = None) -> exp.Ordered | None:
        key = super()._parse_ordered(parse_method)
        if key:
            key.meta["places_nulls"] = self._tokens[self._index - 2].text.upper() == "NULLS"
        return key

    def _parse_order(self, *args: Any, **kwargs: Any) -> exp.Expr | None:
        """NULL is less than any value, and `ORDER BY NULL` asks for no order."""
        order = super()._parse_order(*args, **kwargs)
        if not isinstance(order, exp.Order):
            return order
        for key in order.expressions:
            if not key.meta.get("places_nulls"):
                key.set("nulls_first", not key.args.get("desc"))
        unordered: exp.Expr | None = order.this
        return unordered if [key.this for key in order.expressions] == [exp.Null()] else order

    # Types

    def _parse_types(self, check_func: bool = False, *args: Any, **kwargs: Any) -> exp.Expr | None:
        word = self._word()
        type = super()._parse_types(check_func, *args, **kwargs)
        if isinstance(type, exp.DataType) and not type.expressions:
            if word == "real":
                type.set("this", exp.DType.DOUBLE)
            elif type.this is exp.DType.DECIMAL:
                type.set("expressions", [exp.DataTypeParam(this=exp.Literal.number(10))])
        return type

    def _cast(self, separator: TokenType) -> exp.Expr:
        """`meta["whole_seconds"]` says whether it is to DATETIME or TIME without a precision."""
        value = self._need(self._parse_assignment())
        self._need(self._match(separator))
        token, word = self._curr, self._word()
        if self._match_texts(("SIGNED", "UNSIGNED")):
            self._match(TokenType.INT)
            type: exp.Expr = exp.DataType(this=exp.DType.BIGINT if word == "signed" else exp.DType.UBIGINT)
            type.update_positions(token)
        else:
            type = self._need(self._parse_types())
        cast = exp.Cast(this=value, to=type)
        cast.meta["whole_seconds"] = word in ("datetime", "time") and not type.expressions
        if word in ("char", "nchar") and len(type.expressions) == 1:
            return _call("left", cast, type.expressions[0].this.copy())
        return cast

    def _parse_interval(self, *args: Any, **kwargs: Any) -> Any:
        """The amount is any expression. A fraction is rounded, unless it is in quotes or of seconds."""
        start = self._index
        if not self._match(TokenType.INTERVAL):
            return None
        is_quoted = self._curr.token_type == TokenType.STRING
        amount = None if is_quoted else self._try_parse(self._parse_term)
        if not (amount and (unit := interval_unit(self._word()))):
            self._retreat(start)
            return super()._parse_interval(*args, **kwargs)
        self._advance()
        if unit != "second" and not amount.is_int:
            amount = _call("round", amount)
        return exp.Interval(this=amount, unit=exp.Var(this=unit))

    # Calls

    def _extract_arguments(self) -> tuple[str, list[exp.Expr]]:
        name, (part, value) = super()._extract_arguments()
        return (part.name.lower(), [value]) if part.name in _EXTRACTED else (name, [part, value])

    def _group_concat_arguments(self) -> tuple[str, list[exp.Expr]]:
        is_distinct = self._match(TokenType.DISTINCT)
        parts = self._need(self._parse_csv(self._parse_disjunction))
        order = self._parse_order()
        arguments = [_call("concat", *parts) if parts[1:] else parts[0]]
        if self._match_text_seq("SEPARATOR"):
            arguments.append(self._need(self._parse_string()))
        if is_distinct:
            arguments = [exp.Distinct(expressions=arguments)]
        for key in order.expressions if order else ():
            if key.this.is_int:
                self._need(0 < key.this.to_py() <= len(parts))
                key.set("this", parts[key.this.to_py() - 1].copy())
        if order:
            order.set("this", arguments.pop())
            arguments.append(order)
        return "group_concat", arguments

    def _default(self) -> exp.Expr:
        node = super()._default()
        for part in node.this.walk():
            is_call = isinstance(part, exp.Anonymous) and part.name.lower() in _CALLS_IN_A_DEFAULT
            if not isinstance(part, _IN_A_DEFAULT) and not (is_call and not part.expressions):
                raise unsupported(part, "in the MySQL dialect, a DEFAULT with this function or operator")
        value = unwrap(node.this)
        is_now = isinstance(value, exp.Anonymous) and value.name.lower() != "uuid"
        if is_now or isinstance(value, exp.CurrentTimestamp | exp.Localtimestamp):
            node.meta["sql"] = "date_trunc('second', localtimestamp)"  # or it would be later than NOW()
        return node


def _call(name: str, *arguments: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=name, expressions=list(arguments))


def _respell_keywords(tree: exp.Expr) -> None:
    """So that `IS_NULLABLE = 'yes'` holds, as drivers expect, in a query of nothing but the catalog."""
    if all(table.db.lower() == "information_schema" for table in tree.find_all(exp.Table)):
        for test in tree.find_all(exp.EQ, exp.NEQ, exp.In, exp.Like):
            if isinstance(test.this, exp.Column) and (
                respell := _KEYWORD_COLUMNS.get(test.this.name.lower())
            ):
                for value in (test.expression, *test.expressions):
                    if value and value.is_string:
                        value.set("this", respell(value.name))
