"""The name of a result column that has no alias: its expression, written the way DuckDB writes it."""

from __future__ import annotations

import re
from collections.abc import Iterable

from sqlglot import exp

from oncedb.data_classes import dataclass
from oncedb.datatypes.names import quoted_if_needed
from oncedb.datatypes.types import DOUBLE
from oncedb.sql.context import Context, Environment
from oncedb.sql.expressions.literals import INTERVAL_UNITS, signed_number
from oncedb.sql.shapes import SpelledName
from oncedb.sql.syntax import is_query, terms, unwrap, window_definition
from oncedb.sql.type_names import data_type

_MARK = "\0"
_INFIX: dict[type[exp.Expr], str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.IntDiv: "//",
    exp.Mod: "%",
    exp.DPipe: "||",
    exp.Pow: "^",
    exp.BitwiseAnd: "&",
    exp.BitwiseOr: "|",
    exp.BitwiseLeftShift: "<<",
    exp.BitwiseRightShift: ">>",
    exp.StartsWith: "^@",
    exp.Glob: "~~~",
    exp.ArrayContainsAll: "@>",
    exp.ArrayContainedBy: "<@",
    exp.ArrayOverlaps: "&&",
    exp.Distance: "<->",
    exp.CosineDistance: "<=>",
    exp.JSONExtractScalar: "->>",
    exp.JSONExtract: "->",
    exp.EQ: "=",
    exp.NEQ: "!=",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
}
_OPPOSITES = {"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
# `{key}` stands for the node's argument of that key.
_TEMPLATES: dict[type[exp.Expr], str] = {
    exp.Null: "NULL",
    exp.CurrentDate: "current_date",
    exp.CurrentTimestamp: "current_timestamp",
    exp.Paren: "{this}",
    exp.Collate: "{this} COLLATE {expression}",
    exp.Neg: "(-({this}))",
    exp.BitwiseNot: "(~({this}))",
    exp.Abs: "(@({this}))",
    exp.Not: "(NOT {this})",
    exp.Between: "({this} BETWEEN {low} AND {high})",
    exp.RegexpLike: "regexp_matches({this}, {expression})",
    exp.RegexpFullMatch: "regexp_full_match({this}, {expression})",
    exp.AtTimeZone: "timezone({zone}, {this})",
    exp.Cast: "CAST({this} AS {to})",
    exp.TryCast: "TRY_CAST({this} AS {to})",
    exp.Exists: "EXISTS({this})",
    exp.Filter: "{this} FILTER ({expression})",
    exp.Tuple: '"row"({expressions})',
    exp.Array: "list_value({expressions})",
    exp.Struct: "struct_pack({expressions})",
    exp.Bracket: "{this}[{expressions}]",
    exp.PositionalColumn: "#{this}",
    exp.IgnoreNulls: "{this} IGNORE NULLS",
    exp.RespectNulls: "{this}",
    exp.SimilarTo: "regexp_full_match({this}, {expression})",
    exp.Qualify: "QUALIFY {this}",
    exp.Alias: "{this} AS {alias}",
    exp.Star: "*",
    exp.With: "WITH {expressions}",
    exp.CTE: "{alias} AS ({this})",
    exp.Where: "WHERE {this}",
    exp.Group: "GROUP BY {expressions}",
    exp.Rollup: "ROLLUP({expressions})",
    exp.Cube: "CUBE({expressions})",
    exp.GroupingSets: "GROUPING SETS ({expressions})",
    exp.Having: "HAVING {this}",
    exp.Limit: "LIMIT {expression}",
    exp.Offset: "OFFSET {expression}",
    exp.Distinct: "DISTINCT {expressions}",
}
_RENAMED = {"coalesce": "COALESCE", "ifnull": "COALESCE", "grouping": "GROUPING", "grouping_id": "GROUPING"}
# The types that are part of SQL's grammar get one spelling; others stay as they were written.
_TYPE_SPELLINGS = {
    **{word: word.upper() for word in ("smallint", "bigint", "float", "boolean", "varchar")},
    **{word: word.upper() for word in ("time", "timestamp", "interval")},
    **dict.fromkeys(("int", "integer"), "INTEGER"),
    **dict.fromkeys(("decimal", "numeric", "dec"), "DECIMAL"),
    **dict.fromkeys(("char", "character"), "VARCHAR"),
    "real": "FLOAT",
    "double precision": "DOUBLE",
}


def column_name(node: exp.Expr, context: Context, *, is_read: bool = True) -> str:
    """The plan holds only for the literals in a name that the statement itself may read."""
    if isinstance(node := unwrap(node), exp.Column):
        return node.name
    name = _Writer(context).write(node)
    if not any(context.place_of(part) is not None for part in node.find_all(exp.Literal, exp.In)):
        return name
    if is_read or _MARK in name:
        context.rely_on_spelling(node)
        return name
    spelled, marked = SpelledName(name), _Writer(context, marks_slots=True).write(node).split(_MARK)
    spelled.pieces = [int(piece) if at % 2 else piece for at, piece in enumerate(marked)]
    if {part.meta.get("slot") for part in node.find_all(exp.Literal, exp.In)} - {None, *spelled.pieces}:
        context.rely_on_spelling(node)  # one of them is written in another way
    return spelled


@dataclass(frozen=True)
class _Writer:
    context: Context
    marks_slots: bool = False  # in place of each traced spelling

    def write(self, node: exp.Expr) -> str:
        if signed := signed_number(node):
            return "-" * signed[1] + (self._slot(signed[0]) or self._as_written(signed[0]) or signed[0].name)
        match node:
            case exp.Identifier():
                return quoted_if_needed(node.name)
            case exp.Column():
                return ".".join(map(self.write, node.parts))
            case exp.Literal() | exp.RawString() | exp.ByteString():
                return self._slot(node) or "'" + node.name.replace("'", "''") + "'"
            case exp.Boolean():
                return "true" if node.this else "false"
            case exp.Placeholder():
                key = self.context.parameter_keys[int(node.this)]
                return f"${key + 1 if isinstance(key, int) else key}"
            case exp.And() | exp.Or():
                return f"({self._list(terms(node), f' {node.key.upper()} ')})"
            case exp.Is():
                return self._is(node, negated=False)
            case exp.Not(this=exp.Is() as test):
                return self._is(test, negated=True)
            case exp.Like() | exp.ILike() | exp.Escape():
                return self._like(node)
            case exp.In():
                if container := node.args.get("field"):
                    return f"contains({self._list((container, node.this))})"
                if query := node.args.get("query"):
                    return self._quantified(node.this, "=", query)
                return f"({self.write(node.this)} IN ({self._slot(node) or self._list(node.expressions)}))"
            case exp.Case():
                return self._case(node)
            case exp.DataType():
                return self._type(node)
            case exp.Interval():
                plural, type = INTERVAL_UNITS[node.text("unit").lower()]
                amount = f"CAST({self.write(node.this)} AS DOUBLE)"
                return f"to_{plural}({amount if type == DOUBLE else f'CAST(trunc({amount}) AS {type})'})"
            case exp.Anonymous():
                return self._call(node)
            case exp.Values():
                rows = ", ".join(f"({self._list(row.expressions)})" for row in node.expressions)
                text = f"SELECT * FROM (VALUES {rows}) AS valueslist"
                if not isinstance(node.parent, exp.From | exp.Join):
                    return text
                return f"({text})" + (f" AS {self.write(node.args['alias'])}" if node.alias else "")
            case exp.Window():
                return self._window(node)
            case exp.WithinGroup():
                call = self.write(node.this).replace("percentile_", "quantile_", 1)
                return f"{call[:-1]} {self.write(node.expression)})".replace("( ", "(")
            case exp.Dot(expression=exp.Anonymous() as method):
                return (
                    f"{quoted_if_needed(method.name.lower())}({self._list((node.this, *method.expressions))})"
                )
            case exp.Dot():
                named = isinstance(node.this, exp.Column | exp.Identifier | exp.Dot)
                return ("{}.{}" if named else "({}).{}").format(
                    self.write(node.this), self.write(node.expression)
                )
            case exp.PropertyEQ() | exp.Kwarg():
                return f"{quoted_if_needed(node.this.name)} := {self.write(node.expression)}"
            case exp.Slice():
                keys = "this", "expression", *(["step"] if node.args.get("step") else [])
                return ":".join(self._argument(node, key) for key in keys)
            case exp.Order():
                return f"{self._argument(node, 'this')} ORDER BY {self._list(node.expressions)}".lstrip()
            case exp.Ordered():
                direction = {None: "", False: " ASC", True: " DESC"}[node.args.get("desc")]
                return self.write(node.this) + direction + " NULLS FIRST" * bool(node.args.get("nulls_first"))
            case exp.Select() | exp.SetOperation():
                return self._query(node)
            case exp.Subquery() | exp.Table() | exp.Lateral() | exp.TableAlias():
                return self._table(node)
        if operator := _INFIX.get(node.__class__):
            return self._infix(node, operator)
        if template := _TEMPLATES.get(node.__class__):
            return re.sub(r"\{(\w+)\}", lambda key: self._argument(node, key[1]), template)
        return node.name or node.key.upper()

    def _slot(self, node: exp.Expr) -> str:
        return f"{_MARK}{node.meta['slot']}{_MARK}" if self.marks_slots and "slot" in node.meta else ""

    def _argument(self, node: exp.Expr, key: str) -> str:
        value = node.args.get(key) or []
        return self._list(value if isinstance(value, list) else [value])

    def _list(self, nodes: Iterable[exp.Expr], separator: str = ", ") -> str:
        return separator.join(map(self.write, nodes))

    def _as_written(self, node: exp.Expr) -> str:
        start = node.meta.get("start")
        return "" if start is None else self.context.text[start : node.meta["end"] + 1]

    def _infix(self, node: exp.Expr, operator: str) -> str:
        right = node.expression
        if isinstance(right, exp.Any):
            return self._quantified(node.this, operator, right.this)
        if isinstance(right, exp.All) and operator in _OPPOSITES:
            return f"(NOT {self._quantified(node.this, _OPPOSITES[operator], right.this)})"
        return f"({self.write(node.this)} {operator} {self.write(right)})"

    def _quantified(self, left: exp.Expr, operator: str, query: exp.Expr) -> str:
        return f"({self.write(left)} {operator} ANY({self.write(query.unnest())}))"

    def _is(self, node: exp.Expr, negated: bool) -> str:
        value = self.write(node.this)
        if isinstance(node.expression, exp.Null):
            return f"({value} IS {'NOT ' * negated}NULL)"
        truth = self.write(node.expression)
        return f"(CAST({value} AS BOOLEAN) IS {'NOT ' * (not negated)}DISTINCT FROM {truth})"

    def _like(self, node: exp.Expr) -> str:
        like = node.this if isinstance(node, exp.Escape) else node
        negated = bool(like.args.get("negate"))
        if like is not node:
            arguments = self._list((like.this, like.expression, node.expression))
            return f"{'not_' * negated}{like.key}_escape({arguments})"
        return self._infix(like, "!" * negated + ("~~" if isinstance(like, exp.Like) else "~~*"))

    def _case(self, node: exp.Expr) -> str:
        text = "CASE "
        for branch in node.args["ifs"]:
            test = self.write(branch.this)
            test = f"({self.write(node.this)} = {test})" if node.this else test
            text += f" WHEN ({test}) THEN ({self._argument(branch, 'true')})"
        return f"{text} ELSE {self._argument(node, 'default') or 'NULL'} END"

    def _type(self, node: exp.Expr) -> str:
        if node.this in (exp.DType.ARRAY, exp.DType.STRUCT, exp.DType.UNION):
            return str(data_type(node, Environment(self.context)))
        written = self._as_written(node)
        name = _TYPE_SPELLINGS.get(written.lower(), written)
        if node.this is exp.DType.TIMESTAMPTZ and name == "TIMESTAMP":
            return "TIMESTAMP WITH TIME ZONE"
        sizes = [size.sql() if size.is_string else size.name for size in node.expressions]
        return f"{name}({', '.join(sizes)})" if sizes else name

    def _call(self, node: exp.Expr) -> str:
        name, arguments = node.name.lower(), self._list(node.expressions)
        if name == "count" and arguments in ("", "*"):
            return "count_star()"
        if name == "+":
            return f"(+({arguments}))"
        if name == "date":
            return f"CAST({arguments} AS DATE)"
        return f"{_RENAMED.get(name) or quoted_if_needed(name)}({arguments})"

    def _window(self, node: exp.Expr) -> str:
        partition, order, frame = window_definition(node)
        parts = [
            f"{word} BY {self._list(keys)}"
            for word, keys in (("PARTITION", partition), ("ORDER", order))
            if keys
        ]
        if frame:
            start, end = (self._frame_end(frame, key) for key in ("start", "end"))
            parts.append(f"{frame.text('kind').upper()} BETWEEN {start} AND {end}")
            parts += [f"EXCLUDE {frame.text('exclude').upper()}"] if frame.args.get("exclude") else []
        return f"{self.write(node.this).replace('count_star(', 'count(', 1)} OVER ({' '.join(parts)})"

    def _frame_end(self, frame: exp.Expr, key: str) -> str:
        value = frame.args.get(key) or "CURRENT ROW"
        text = value if isinstance(value, str) else self.write(value)
        return f"{text} {frame.text(f'{key}_side').upper()}".strip()

    def _query(self, node: exp.Expr) -> str:
        if isinstance(node, exp.SetOperation):
            operator = node.key.upper() + " ALL" * (not node.args.get("distinct"))
            body = f"({self.write(node.this.unnest())}) {operator} ({self.write(node.expression.unnest())})"
        else:
            body = f"SELECT {'DISTINCT ' * bool(node.args.get('distinct'))}{self._list(node.expressions)}"
            if source := node.args.get("from_"):
                body += f" FROM {self._joined(self.write(source.this), node)}"
        clauses = (
            self._argument(node, key)
            for key in ("where", "group", "having", "qualify", "order", "limit", "offset")
        )
        return " ".join(filter(None, (self._argument(node, "with_"), body, *clauses)))

    def _table(self, node: exp.Expr) -> str:
        text = self._argument(node, "this")
        if isinstance(node, exp.Subquery) and is_query(node.this):
            text = f"({text})"
        if columns := self._argument(node, "columns"):
            text += f"({columns})"
        if alias := self._argument(node, "alias"):
            text += f" AS {alias}"
        return self._joined(text, node)

    def _joined(self, text: str, node: exp.Expr) -> str:
        for join in node.args.get("joins") or ():
            table = self.write(join.this)
            kind = join.side or join.kind or "INNER"
            if on := self._argument(join, "on"):
                text = f"({text} {kind} JOIN {table} ON ({on}))"
            elif using := self._argument(join, "using"):
                text = f"({text} {kind} JOIN {table} USING ({using}))"
            else:
                text = f"({text} NATURAL {kind} JOIN {table})" if join.method else f"{text} , {table}"
        return text
