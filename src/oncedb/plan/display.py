"""Plans and expressions as text, for EXPLAIN and for tests."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import assert_never

from oncedb.columns.datum import show
from oncedb.datatypes.types import Form
from oncedb.plan.expressions import (
    WHOLE_PARTITION,
    AggregateCall,
    Bound,
    Call,
    Column,
    Exclusion,
    Expr,
    Literal,
    Parameter,
    SortKey,
    WindowCall,
)
from oncedb.plan.nodes import (
    Aggregate,
    Compute,
    Exchange,
    Filter,
    Join,
    Limit,
    Panes,
    Plan,
    PreviousRound,
    Recursive,
    Resample,
    Scan,
    Series,
    Shared,
    Sort,
    Together,
    UnionAll,
    Unnest,
    Values,
    Window,
)
from oncedb.plan.traversal import inputs, nodes

_MAX_LISTED = 12  # operands or conjuncts shown before the rest are only counted
_INFIX = {symbol: symbol for symbol in ("=", "<>", "<", "<=", ">", ">=", "+", "-", "*", "/", "//", "%", "||")}
_INFIX |= {"and": "AND", "or": "OR", "like": "LIKE", "is_not_distinct": "IS NOT DISTINCT FROM"}
_POSTFIX = {"is_null": "IS NULL", "is_not_null": "IS NOT NULL"}


def show_expr(expr: Expr) -> str:
    return _Printer({}).expr(expr)


def show_aggregate(call: AggregateCall) -> str:
    return _Printer({}).aggregate(call)


def show_plan(plan: Plan, describe: Callable[[Plan], str] = lambda _: "") -> str:
    """An indented tree, a node to a line; `describe` adds text to a node's line."""
    lines = ("  " * depth + f"{text}  {describe(node)}".rstrip() for node, depth, text in plan_lines(plan))
    return "\n".join(lines)


def plan_lines(plan: Plan) -> Iterator[tuple[Plan, int, str]]:
    """Each node with its depth and text. The input of Shared nodes comes under the first of them only."""
    printer = _Printer(_distinct_names(plan))
    shown: set[Plan] = set()
    pending = [(plan, 0)]
    while pending:
        node, depth = pending.pop()
        if isinstance(node, Shared) and node.input in shown:
            yield node, depth, f"{printer.node(node)} (as above)"
        else:
            yield node, depth, printer.node(node)
            pending.extend((child, depth + 1) for child in reversed(inputs(node)))
            shown.update(inputs(node))


def _distinct_names(plan: Plan) -> dict[Column, str]:
    """Names for the columns that share a label: with their table's alias, and then with a number."""
    aliases: dict[Column, str] = {}
    by_label: defaultdict[str, set[Column]] = defaultdict(set)
    for node in nodes(plan):
        for column in node.columns:
            by_label[column.label].add(column)
            if isinstance(node, Scan):
                aliases[column] = f"{node.alias or node.table.name}."
    names: dict[Column, str] = {}
    uses: defaultdict[str, int] = defaultdict(int)
    for label, columns in by_label.items():
        for column in sorted(columns) if len(columns) > 1 else ():
            name = aliases.get(column, "") + label
            uses[name] += 1
            names[column] = name if uses[name] == 1 else f"{name}#{uses[name]}"
    return names


def _listed(parts: Iterable[str], separator: str = ", ") -> str:
    listed = list(parts)
    if len(listed) > _MAX_LISTED:
        listed[_MAX_LISTED - 1 :] = [f"... {len(listed) - _MAX_LISTED + 1} more"]
    return separator.join(listed)


def _literal(literal: Literal) -> str:
    if literal.value is None:
        return "NULL"
    text = show(literal.value, literal.type)
    if literal.type.is_numeric or literal.type.form is Form.BOOL:
        return text
    quoted = "'" + text.replace("'", "''") + "'"
    return quoted if literal.type.form is Form.TEXT else f"{literal.type} {quoted}"


class _Printer:
    def __init__(self, names: Mapping[Column, str]) -> None:
        self._names = names

    def expr(self, expr: Expr) -> str:
        match expr:
            case Column():
                return self._names.get(expr, expr.label)
            case Literal():
                return _literal(expr)
            case Parameter():
                return f"${expr.index + 1}"
            case Call():
                return self._call(expr)
            case _:
                assert_never(expr)

    def node(self, plan: Plan) -> str:
        match plan:
            case Scan():
                alias = f" as {plan.alias}" if plan.alias not in ("", plan.table.name) else ""
                return f"scan {plan.table.name}{alias} [{self._list(column for column, _ in plan.slots)}]"
            case Values():
                return f"values [{self._list(plan.outputs)}] {len(plan.rows)} rows"
            case Series():
                return f"series [{self.expr(plan.output)}] {plan.count} from {plan.start} by {plan.step}"
            case Filter():
                return f"filter ({self._conjunction(plan.conjuncts)})"
            case Compute():
                return f"compute [{self._definitions(plan.definitions)}]"
            case Join():
                return self._join(plan)
            case Aggregate():
                calls = (f"{self.expr(column)} := {self.aggregate(call)}" for column, call in plan.aggregates)
                keys = f" by [{self._definitions(plan.keys)}]" if plan.keys else ""
                return f"aggregate [{_listed(calls)}]{keys}"
            case Sort():
                return f"sort [{_listed(map(self._sort_key, plan.keys))}]"
            case Limit():
                offset = f" offset {plan.offset}" if plan.offset else ""
                return f"limit {'all' if plan.count is None else plan.count}{offset}"
            case Exchange():
                return "partition exchange"
            case Together():
                return f"together [{len(plan.inputs)} queries]"
            case UnionAll():
                return f"union all [{self._list(plan.outputs)}]"
            case Window():
                calls = (f"{self.expr(column)} := {self._window_call(call)}" for column, call in plan.calls)
                partition = f" by [{self._list(plan.partition)}]" if plan.partition else ""
                order = f" order [{_listed(map(self._sort_key, plan.order))}]" if plan.order else ""
                return f"window [{_listed(calls)}]{partition}{order}"
            case Unnest():
                return f"unnest [{self._definitions(plan.lists)}]"
            case Panes():
                held = ", ".join(("count", *sorted(plan.parts)))
                panes = f"{plan.grid.count} of {plan.grid.step / 1e6:g} s"
                return f"panes [{held}] of {plan.stored.selector}, {panes}"
            case Resample():
                width, step = (
                    f"{micros / 1e6:g} s" if isinstance(micros, int) else self._list([micros])
                    for micros in (plan.width, plan.grid.step)
                )
                count = plan.grid.count
                windows = (
                    f"a window of {width}" if count == 1 else f"{count} windows of {width}, every {step}"
                )
                source = plan.stored.selector if plan.stored else f"[{self._list(plan.sample)}]"
                return f"resample [{self._definitions(plan.calls)}] of {source} in {windows}"
            case Recursive():
                union = "union" if plan.distinct else "union all"
                enough = "" if plan.enough is None else f" until {plan.enough} rows"
                return f"recursive {union} {plan.name} [{self._list(plan.outputs)}]{enough}"
            case PreviousRound():
                return f"previous round of {plan.name} [{self._list(column for column, _ in plan.slots)}]"
            case Shared():
                return " ".join(filter(None, ("shared", plan.name, f"[{self._definitions(plan.outputs)}]")))
            case _:
                assert_never(plan)

    def _call(self, call: Call) -> str:
        name, args = call.name, call.args
        if name in _INFIX and (len(args) == 2 or name in ("and", "or")):
            return _listed(map(self._operand, args), f" {_INFIX[name]} ")
        if name in _POSTFIX:
            return f"{self._operand(args[0])} {_POSTFIX[name]}"
        if name == "not":
            return f"NOT {self._operand(args[0])}"
        if name == "in":
            return f"{self._operand(args[0])} IN ({self._list(args[1:])})"
        if name in ("cast", "try_cast"):
            return f"{name.upper()}({self.expr(args[0])} AS {call.type})"
        if name == "case":
            pairs = zip(args[:-1:2], args[1::2], strict=True)
            branches = (f"WHEN {self.expr(when)} THEN {self.expr(then)}" for when, then in pairs)
            return f"CASE {_listed(branches, ' ')} ELSE {self.expr(args[-1])} END"
        return f"{name}({self._list(args)})"

    def _operand(self, expr: Expr) -> str:
        bare = not isinstance(expr, Call) or expr.name not in (*_INFIX, *_POSTFIX, "in", "not")
        return self.expr(expr) if bare else f"({self.expr(expr)})"

    def _list(self, exprs: Iterable[Expr]) -> str:
        return _listed(map(self.expr, exprs))

    def _conjunction(self, conjuncts: tuple[Expr, ...]) -> str:
        def term(expr: Expr) -> str:
            loose = len(conjuncts) > 1 and isinstance(expr, Call) and expr.name == "or"
            return self._operand(expr) if loose else self.expr(expr)

        return _listed(map(term, conjuncts), " AND ")

    def _definitions(self, definitions: Iterable[tuple[Column, Expr]]) -> str:
        return _listed(
            self.expr(expr)
            if isinstance(expr, Column) and expr.label == column.label
            else f"{self.expr(column)} := {self.expr(expr)}"
            for column, expr in definitions
        )

    def _join(self, join: Join) -> str:
        parts = [f"join {join.kind.value}"]
        if join.conjuncts:
            parts.append(f"({self._conjunction(join.conjuncts)})")
        if join.mark:
            value = f"any({self.expr(join.test)})" if join.test else "exists"
            parts.append(f"[{self.expr(join.mark)} := {value}]")
        return " ".join(parts)

    def aggregate(self, call: AggregateCall) -> str:
        distinct = "DISTINCT " if call.distinct else ""
        order = f" ORDER BY {_listed(map(self._sort_key, call.order))}" if call.order else ""
        condition = f" FILTER ({self.expr(call.filter)})" if call.filter else ""
        args = self._list(call.args) or "*" * (call.name == "count")
        return f"{call.name}({distinct}{args}{order}){condition}"

    def _window_call(self, call: WindowCall) -> str:
        text, frame = self.aggregate(call.aggregate) + " IGNORE NULLS" * call.ignore_nulls, call.frame
        if frame == WHOLE_PARTITION:
            return text
        excluded = "" if frame.exclusion is Exclusion.NO_OTHERS else f" EXCLUDE {frame.exclusion.value}"
        start, end = (self._bound(bound, by_value=bool(frame.key)) for bound in (frame.start, frame.end))
        return f"{text} {frame.unit.value} {start} TO {end}{excluded}"

    def _bound(self, bound: Bound, *, by_value: bool) -> str:
        if not bound.offset:
            return bound.edge.value
        return self._operand(bound.offset) + ("" if by_value else f" {bound.edge.value}")

    def _sort_key(self, key: SortKey) -> str:
        return self.expr(key.expr) + " DESC" * key.descending + " NULLS FIRST" * key.nulls_first
