"""sqlglot's DuckDB tokenizer and parser, made to keep what was written and to reject what is not SQL.

Every call, special syntax such as `EXTRACT(x FROM y)` included, comes out as an `Anonymous` node with
DuckDB's name and order of arguments. A `Placeholder` holds its `Parameter.index`, as text.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NoReturn, TypeVar

from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ParseError as SqlglotParseError
from sqlglot.parsers.duckdb import DuckDBParser
from sqlglot.tokenizer_core import Token, TokenType

from oncedb.datatypes.keywords import RESERVED
from oncedb.sql.expressions.literals import interval_unit
from oncedb.sql.syntax import bare_name

T = TypeVar("T")

DIALECT = DuckDB()

# Clauses come in this order. sqlglot would take them in any, and joins after them.
_CLAUSE_ORDER = {
    **dict.fromkeys((TokenType.JOIN, TokenType.INNER, TokenType.CROSS, TokenType.NATURAL), 0),
    **dict.fromkeys((TokenType.LEFT, TokenType.RIGHT, TokenType.FULL, TokenType.COMMA), 0),
    TokenType.WHERE: 1,
    TokenType.GROUP_BY: 2,
    TokenType.HAVING: 3,
    TokenType.WINDOW: 4,
    TokenType.QUALIFY: 5,
    TokenType.ORDER_BY: 6,
    **dict.fromkeys((TokenType.LIMIT, TokenType.OFFSET, TokenType.FETCH), 7),
}
# `d + 1 MONTH` lacks its INTERVAL; it is not `d + 1` under an alias.
_NEED_AS = "year", "month", "day", "hour", "minute", "second"
_LITERALS = TokenType.NUMBER, TokenType.STRING, TokenType.NULL
_UNCHAINED = (exp.EQ, exp.NEQ), (exp.LT, exp.LTE, exp.GT, exp.GTE), (exp.NullSafeEQ, exp.NullSafeNEQ)
_TRIMS = {"BOTH": "trim", "LEADING": "ltrim", "TRAILING": "rtrim"}


class UnexpectedTokenError(SqlglotParseError):
    """Of sqlglot's class, so that the parser can backtrack from it. `index` may be past the last token."""

    def __init__(self, index: int) -> None:
        super().__init__("syntax error")
        self.index = index


class Tokenizer(DuckDB.Tokenizer):
    HEX_STRINGS: ClassVar = [("x'", "'"), ("X'", "'")]
    COMMANDS: ClassVar = set()  # else all that follows EXPLAIN is one string
    KEYWORDS: ClassVar = {
        **{k: v for k, v in DuckDB.Tokenizer.KEYWORDS.items() if k not in ("?::", "/*+")},
        "PIVOT_LONGER": TokenType.UNPIVOT,
    }


def _in_order(clause: TokenType, parse: Callable[[Any], T]) -> Callable[[Parser], T]:
    def parse_clause(parser: Parser) -> T:
        result = parse(parser)
        rank = _CLAUSE_ORDER.get(clause, 0)
        if _CLAUSE_ORDER.get(parser._curr.token_type, rank) < rank:
            parser.raise_error()
        return result

    return parse_clause


class Parser(DuckDBParser):
    FUNCTIONS: ClassVar = {}
    ARRAY_CONSTRUCTORS: ClassVar = {}
    TYPE_CONVERTERS: ClassVar = {}
    FUNCTION_PARSERS: ClassVar = {
        "CAST": lambda self: self._closed(self._parse_cast(True)),
        "TRY_CAST": lambda self: self._closed(self._parse_cast(False, safe=True)),
        "EXTRACT": lambda self: self._special_call(self._extract_arguments),
        "OVERLAY": lambda self: self._special_call(self._overlay_arguments),
        "POSITION": lambda self: self._special_call(self._position_arguments),
        "SUBSTRING": lambda self: self._special_call(self._substring_arguments),
        "TRIM": lambda self: self._special_call(self._trim_arguments),
    }
    NO_PAREN_FUNCTION_PARSERS: ClassVar = {
        name: DuckDBParser.NO_PAREN_FUNCTION_PARSERS[name] for name in ("ANY", "CASE", "@")
    }
    CONSTRAINT_PARSERS: ClassVar = {
        **DuckDBParser.CONSTRAINT_PARSERS,
        "COLLATE": lambda self: exp.CollateColumnConstraint(this=self._collation()),
    }
    PLACEHOLDER_PARSERS: ClassVar = dict.fromkeys(
        (TokenType.PLACEHOLDER, TokenType.PARAMETER), lambda self: self._parameter()
    )
    RANGE_PARSERS: ClassVar = {k: v for k, v in DuckDBParser.RANGE_PARSERS.items() if k != TokenType.FOR}
    UNARY_PARSERS: ClassVar = {
        **DuckDBParser.UNARY_PARSERS,
        TokenType.PLUS: lambda self: exp.Anonymous(this="+", expressions=[self._need(self._parse_unary())]),
    }
    QUERY_MODIFIER_PARSERS: ClassVar = {
        clause: _in_order(clause, parse) for clause, parse in DuckDBParser.QUERY_MODIFIER_PARSERS.items()
    }

    # `x -> y` is always JSON's operator, as it is to DuckDB's parser.
    LAMBDAS: ClassVar = {k: v for k, v in DuckDBParser.LAMBDAS.items() if k != TokenType.ARROW}
    JSON_OPERATORS: ClassVar[dict[TokenType, Any]] = {
        TokenType.ARROW: lambda self, value, path: exp.JSONExtract(
            this=value, expression=self._whole_path(path)
        ),
        TokenType.DARROW: lambda self, value, path: exp.JSONExtractScalar(
            this=value, expression=self._need(path)
        ),
    }

    def __init__(self, parameter_at: Mapping[int, int]) -> None:
        """`parameter_at` gives the index of the parameter that starts at each offset in the text."""
        super().__init__(dialect=DIALECT)
        self._parameter_at = parameter_at

    @property
    def position(self) -> int:
        """The index of the token that parsing has reached."""
        return self._index

    # What sqlglot lets through.

    def raise_error(self, message: str = "", token: Token | None = None) -> NoReturn:
        raise UnexpectedTokenError(self._index)

    def _need(self, parsed: T | None) -> T:
        if not parsed:
            self.raise_error()
        return parsed

    def _closed(self, parsed: T) -> T:
        """After a call with special syntax, sqlglot takes the closing parenthesis as optional."""
        self._need(self._curr.token_type == TokenType.R_PAREN)
        return parsed

    def _parse_as_command(self, *args: Any, **kwargs: Any) -> NoReturn:
        self.raise_error()

    def _warn_unsupported(self) -> NoReturn:
        self.raise_error()

    def _parse_csv(self, parse_method: Callable[[], T | None], sep: TokenType = TokenType.COMMA) -> list[T]:
        """A list may end with its separator, but has no gaps."""
        items = []
        while (item := parse_method()) is not None:
            items.append(item)
            if not self._match(sep):
                return items
        if self._curr.token_type == sep:
            self.raise_error()
        return items

    def _parse_projections(self) -> tuple[list[exp.Expr], list[exp.Expr] | None]:
        return self._need(self._parse_expressions()), None

    def _parse_alias(self, this: exp.Expr | None, explicit: bool = False) -> exp.Expr | None:
        announced = self._curr.token_type == TokenType.ALIAS
        if self._word() in _NEED_AS:
            return this
        aliased = super()._parse_alias(this, explicit)
        if announced and aliased is this:
            self.raise_error()
        return aliased

    def _word(self) -> str:
        """The next token in lower case, unless it is in quotes."""
        quoted = self._curr.token_type in (TokenType.IDENTIFIER, TokenType.STRING)
        return "" if quoted else self._curr.text.lower()

    def _parse_id_var(self, any_token: bool = True, *args: Any, **kwargs: Any) -> exp.Expr | None:
        if not any_token and self._word() in RESERVED:
            return None
        return super()._parse_id_var(any_token, *args, **kwargs)

    def _parse_between(self, this: exp.Expr | None) -> exp.Between:
        symmetric = self._match_text_seq("SYMMETRIC")
        low = self._parse_bitwise()
        self._need(self._match(TokenType.AND))
        return self.expression(
            exp.Between(this=this, low=low, high=self._parse_bitwise(), symmetric=symmetric)
        )

    def _parse_in(self, this: exp.Expr | None, alias: bool = False) -> exp.In:
        if self._curr.token_type == TokenType.L_PAREN:
            return super()._parse_in(this, alias)
        return exp.In(this=this, field=self._need(self._parse_bitwise()))

    def _build_predicate(
        self, klass: type[exp.Binary], this: exp.Expr | None, *args: Any, **kwargs: Any
    ) -> exp.Expr:
        """Comparisons do not chain: `a < b < c` is not what it looks like."""
        self._need(not any(klass in group and type(this) in group for group in _UNCHAINED))
        return super()._build_predicate(klass, this, *args, **kwargs)

    def _parse_group(self, skip_group_by_token: bool = False) -> exp.Group | None:
        group = super()._parse_group(skip_group_by_token)
        if group and (not any(group.args.values()) or group.args.get("all") is False):  # GROUP BY DISTINCT
            self.raise_error()
        if group and group.expressions == [exp.Star()]:
            return exp.Group(all=True)
        return group

    def _parse_join(self, *args: Any, **kwargs: Any) -> exp.Join | None:
        """A join after a comma has no argument but its table. Others need a condition or a reason not to."""
        first = self._curr.token_type
        if self._match(TokenType.COMMA):
            if not self._curr or self._curr.token_type in (TokenType.R_PAREN, *self.QUERY_MODIFIER_PARSERS):
                return None
            return exp.Join(this=self._need(self._parse_table()))
        join = super()._parse_join(*args, **kwargs)
        if join and self._match_text_seq("EXACT") and self._word() != "nearest":
            self.raise_error()
        if join and self._match_text_seq("NEAREST"):
            count = self._parse_number()
            self._need(self._match_text_seq("BY") and self._match_texts(("DISTANCE", "SIMILARITY")))
            greatest = self._prev.text.upper() == "SIMILARITY"
            join.set("nearest", exp.Nearest(this=self._operand(), count=count, similarity=greatest))
        if (
            join
            and first != TokenType.CROSS
            and not any(map(join.args.get, ("on", "using", "method", "nearest")))
        ):
            self.raise_error()
        return join

    def _parse_number(self) -> exp.Expr | None:
        if self._word() == "by" and self._prev.text.upper() == "NEAREST":
            return exp.Literal.number(1)
        return super()._parse_number()

    def _parse_table_alias(self, *args: Any, **kwargs: Any) -> exp.TableAlias | None:
        """The words that start the ranking of a NEAREST join are no alias."""
        at = self._index + (self._word() in ("approx", "exact"))
        words = [token.text.lower() for token in self._tokens[at : at + 3]]
        if words[:1] == ["nearest"] and "by" in words:
            return None
        return super()._parse_table_alias(*args, **kwargs)

    def _parse_using_identifiers(self) -> list[exp.Expr]:
        return self._need(self._parse_wrapped_csv(self._parse_id_var))

    def _parse_case(self) -> exp.Expr | None:
        case = super()._parse_case()
        if isinstance(case, exp.Case) and not case.args.get("ifs"):
            self.raise_error()
        return case

    def _parse_expression(self) -> exp.Expr | None:
        return self._lone_value() or super()._parse_expression()

    def _parse_select_or_expression(self, alias: bool = False) -> exp.Expr | None:
        return self._lone_value() or super()._parse_select_or_expression(alias)

    def _lone_value(self) -> exp.Expr | None:
        """It skips the ladder of precedence, which is most of the time of a long VALUES or IN."""
        kind = self._curr.token_type
        if self._next.token_type not in (TokenType.COMMA, TokenType.R_PAREN):
            return None
        if kind == TokenType.PLACEHOLDER:
            return self._parse_placeholder()
        return self._parse_primary() if kind in _LITERALS else None

    # What sqlglot lacks.

    def _parse_ordered(self, parse_method: Callable[[], exp.Expr | None] | None = None) -> exp.Ordered | None:
        if self._prev.token_type == TokenType.ORDER_BY and self._match(TokenType.ALL):
            ordered = super()._parse_ordered(lambda: exp.Var(this="ALL"))
            self._need(self._curr.token_type != TokenType.COMMA)
        else:
            ordered = super()._parse_ordered(parse_method)
        if ordered and [t.text.upper() for t in self._tokens[self._index - 2 : self._index]] == [
            "NULLS",
            "LAST",
        ]:
            ordered.meta["nulls_last"] = True
        return ordered

    def _parse_factor_operand(self) -> exp.Expr | None:
        """COLLATE binds more tightly than any other operator, and takes a name that may have dots."""
        operand = super()._parse_factor_operand()
        while operand and self._match(TokenType.COLLATE):
            operand = exp.Collate(this=operand, expression=self._collation())
        return operand

    def _collation(self) -> exp.Expr:
        parts = self._need(
            self._parse_csv(lambda: self._parse_string() or self._parse_id_var(), TokenType.DOT)
        )
        return exp.Var(this=".".join(part.name for part in parts))

    def _parse_bitwise(self) -> exp.Expr | None:
        """`n!` is a factorial, unless the `!` starts an operator such as `!~`."""
        node = super()._parse_bitwise()
        if node and self._word() == "!" and not self._next.text.startswith("~"):
            self._advance()
            return exp.Anonymous(this="factorial", expressions=[node])
        return node

    def _whole_path(self, path: exp.Expr | None) -> exp.Expr:
        """`||` binds more tightly than `->`, though not than `->>`."""
        whole = self._need(path)
        while self._match(TokenType.DPIPE):
            whole = exp.DPipe(this=whole, expression=self._need(self._parse_term()))
        return whole

    def _parse_escape(self, this: exp.Expr | None) -> exp.Expr | None:
        if not self._match(TokenType.ESCAPE):
            return this
        return exp.Escape(this=this, expression=self._need(self._parse_bitwise()))

    def _parse_bracket(self, this: exp.Expr | None = None) -> exp.Expr | None:
        """Brackets straight after `::type` would be part of the type."""
        if isinstance(this, exp.Cast) and self._curr.token_type == TokenType.L_BRACKET:
            self._need(self._prev.token_type in (TokenType.R_PAREN, TokenType.STRING))
        if this and self._curr.token_type == TokenType.L_BRACE:  # sqlglot would drop what came before it
            self._need(bare_name(this) and this.name.lower() == "map")
            self._advance()
            entries = self._parse_csv(self._parse_map_entry)
            self._need(self._match(TokenType.R_BRACE))
            return self._parse_bracket(exp.ToMap(this=exp.Struct(expressions=entries)))
        return super()._parse_bracket(this)

    def _parse_bracket_key_value(self, is_map: bool = False, is_subscript: bool = False) -> exp.Expr | None:
        """In `[x > 1 FOR x IN l]`, FOR follows the whole expression. To sqlglot it binds as LIKE does."""
        item = super()._parse_bracket_key_value(is_map, is_subscript)
        return self._need(self._parse_comprehension(item)) if item and self._match(TokenType.FOR) else item

    def _parse_map_entry(self) -> exp.Expr | None:
        """Its key is any expression, where that of a struct's field is a name."""
        if (key := self._parse_disjunction()) is None:
            return None
        self._need(self._match(TokenType.COLON))
        return exp.Tuple(expressions=[key, self._need(self._parse_disjunction())])

    def _parse_primary(self) -> exp.Expr | None:
        if self._match_pair(TokenType.DOT, TokenType.NUMBER):  # whose type has no digit before the point
            return exp.Literal(this=f".{self._prev.text}", is_string=False)
        if self._curr.token_type == TokenType.ARRAY and self._next.token_type == TokenType.L_BRACKET:
            self._advance()
            return self._parse_bracket(None)
        if self._match_pair(TokenType.ALL, TokenType.L_PAREN, advance=False) or self._match_pair(
            TokenType.SOME, TokenType.L_PAREN, advance=False
        ):
            quantifier = exp.All if self._curr.token_type == TokenType.ALL else exp.Any
            self._advance()
            return quantifier(this=self._need(self._parse_paren()))
        return super()._parse_primary()

    def _parse_star_ops(self) -> exp.Expr | None:
        """`*COLUMNS(...)` is marked as unpacked. ILIKE is left to be an operator, as LIKE is."""
        if self._curr.token_type == TokenType.ILIKE:
            return exp.Star().update_positions(self._prev)
        node = super()._parse_star_ops()
        if isinstance(node, exp.Anonymous):
            node.meta["unpacked"] = True
        return node

    # What sqlglot rewrites.

    def _parse_unnest(self, with_alias: bool = True) -> None:
        """It is a call like any other."""

    def _parameter(self) -> exp.Expr | None:
        token = self._prev
        if token.start not in self._parameter_at:
            return None
        if token.token_type == TokenType.PARAMETER:
            self._advance()
        node = exp.Placeholder(this=str(self._parameter_at[token.start]))
        node.meta.update(start=token.start, end=self._prev.end)
        return node

    def _parse_types(self, check_func: bool = False, *args: Any, **kwargs: Any) -> exp.Expr | None:
        """Keeps the type's position, and takes a typed literal whole: `DATE '…'::text` is text."""
        token = self._curr
        nested = token.token_type in self.NESTED_TYPE_TOKENS or token.token_type == TokenType.ROW
        if check_func and (nested or self._next.token_type == TokenType.L_BRACKET):  # `row(1) < x`, `text[1]`
            return None
        if check_func and self._next.token_type == TokenType.L_PAREN and not self._has_size():
            return None  # `date(date(...))` would be parsed twice at every level
        type = super()._parse_types(check_func, *args, **kwargs)
        if isinstance(type, exp.DataType):
            if self._prev.token_type == TokenType.ARRAY and type.this is not exp.DType.ARRAY:  # `INT ARRAY`
                type = exp.DataType(this=exp.DType.ARRAY, expressions=[type])
            type.update_positions(token)
            if check_func and self._curr.token_type == TokenType.STRING:
                return exp.Cast(this=self._parse_string(), to=type)
        return type

    def _has_size(self) -> bool:
        """Whether the name that comes next is followed by `(n)` or `(n, m)`."""
        kinds = [token.token_type for token in self._tokens[self._index + 2 : self._index + 6]]
        size = [TokenType.NUMBER, TokenType.R_PAREN]
        return size in (kinds[:2], kinds[2:]) and kinds[0] == TokenType.NUMBER

    def _parse_interval(self, *args: Any, **kwargs: Any) -> Any:
        """`INTERVAL amount unit` is an `Interval`; `INTERVAL 'text'` is a cast."""
        start, token = self._index, self._curr
        if not self._match(TokenType.INTERVAL):
            return None
        amount = self._parse_primary() or self._parse_placeholder()
        if amount and self._curr.token_type != TokenType.STRING and (unit := interval_unit(self._curr.text)):
            self._advance()
            return exp.Interval(this=amount, unit=exp.Var(this=unit))
        if amount and amount.is_string:
            return exp.Cast(this=amount, to=exp.DataType(this=exp.DType.INTERVAL).update_positions(token))
        self._retreat(start)
        return None

    def _special_call(self, parse_arguments: Callable[[], tuple[str, list[exp.Expr]]]) -> exp.Expr:
        token = self._tokens[self._index - 2]
        name, arguments = self._closed(parse_arguments())
        return exp.Anonymous(this=name, expressions=arguments).update_positions(token)

    def _operand(self) -> exp.Expr:
        return self._need(self._parse_disjunction())

    def _extract_arguments(self) -> tuple[str, list[exp.Expr]]:
        part = self._need(self._curr)
        self._advance()
        self._need(self._match(TokenType.FROM))
        unit = part.token_type != TokenType.STRING and interval_unit(part.text)
        name = exp.Literal.string(unit.upper() if unit else part.text).update_positions(part)
        return "date_part", [name, self._operand()]

    def _overlay_arguments(self) -> tuple[str, list[exp.Expr]]:
        arguments = self._parse_csv(self._parse_lambda)
        if len(arguments) == 1 and self._match_text_seq("PLACING"):
            arguments.append(self._operand())
            self._need(self._match(TokenType.FROM))
            arguments.append(self._operand())
            arguments += [self._operand()] if self._match(TokenType.FOR) else []
        return "overlay", arguments

    def _position_arguments(self) -> tuple[str, list[exp.Expr]]:
        needle = self._need(self._parse_bitwise())
        self._need(self._match(TokenType.IN))
        return "position", [self._operand(), needle]

    def _substring_arguments(self) -> tuple[str, list[exp.Expr]]:
        arguments = self._parse_csv(self._parse_disjunction)
        if len(arguments) == 1:
            start = self._operand() if self._match(TokenType.FROM) else None
            if self._match(TokenType.FOR):
                length = self._operand()
                start = start or (self._operand() if self._match(TokenType.FROM) else exp.Literal.number(1))
                arguments += [start, length]
            elif start:
                arguments.append(start)
        return "substring", arguments

    def _trim_arguments(self) -> tuple[str, list[exp.Expr]]:
        name = _TRIMS[self._prev.text.upper()] if self._match_texts(_TRIMS) else "trim"
        first = [] if self._curr.token_type == TokenType.FROM else self._parse_csv(self._parse_disjunction)
        return name, [self._operand(), *first] if self._match(TokenType.FROM) else first
