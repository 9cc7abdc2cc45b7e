"""Where a piece of syntax stands: its statement, the queries around it, and its clause."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from sqlglot import exp

from oncedb import functions
from oncedb.errors import BindError, Error, UnsupportedError
from oncedb.plan.expressions import AggregateCall, Column, Expr, Literal, Parameter, columns_of, new_column
from oncedb.plan.nodes import Join, Plan, Query
from oncedb.sql.names import Names
from oncedb.sql.rows import Reusable, one_row, outer_columns
from oncedb.sql.scope import Scope

T = TypeVar("T")


@dataclass(eq=False)
class Context:
    """What holds for one whole statement."""

    text: str
    names: Names
    parameter_keys: Sequence[int | str]
    parameters: Sequence[Literal]
    bind_query: Callable[[exp.Expr, Environment], Query]  # queries and their parts contain each other
    assumed: set[int] = field(default_factory=set)
    depth: int = 0  # of the expression being bound

    def assume(self, index: int) -> Literal:
        """A parameter's value, on which the statement then depends."""
        self.assumed.add(index)
        return self.parameters[index]

    def typed(self, build: Callable[[Sequence[Expr]], T], args: Sequence[Expr]) -> T:
        """`build(args)`. Parameters give way to their values where only a literal will do."""
        try:
            return build(args)
        except (BindError, UnsupportedError):
            if not any(isinstance(arg, Parameter) for arg in args):
                raise
        return build([self.assume(arg.index) if isinstance(arg, Parameter) else arg for arg in args])

    def call(self, name: str, *args: Expr) -> Expr:
        return self.typed(lambda operands: functions.call(name, operands), args)


@dataclass(frozen=True, eq=False)
class Cte:
    rows: Reusable
    outputs: tuple[Column, ...]
    names: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Environment:
    """What a query can see besides its own FROM clause."""

    context: Context
    ctes: Mapping[str, Cte | Error] = field(default_factory=dict)  # an error counts once the CTE is read
    outer: Clause | None = None

    def bind_query(self, node: exp.Expr) -> Query:
        return self.context.bind_query(node, self)


class Subqueries:
    """Subqueries that expressions read as columns. Each is a join that still lacks its left side."""

    def __init__(self) -> None:
        self.joins: dict[Column, Join] = {}  # each comes after those that it reads
        self._reads: dict[Column, frozenset[Column]] = {}

    def add(self, column: Column, join: Join) -> Column:
        self.joins[column] = join
        self._reads[column] = outer_columns(join)
        return column

    def reads(self, exprs: Iterable[Expr]) -> set[Column]:
        """The columns that `exprs` read, directly or through subqueries."""
        found = set(columns_of(exprs))
        pending = list(found) if self.joins else []
        while pending:
            more = self._reads.get(pending.pop(), frozenset()) - found
            found |= more
            pending += more
        return found

    def attach(self, plan: Plan, exprs: Iterable[Expr]) -> Plan:
        """`plan`, joined to each subquery that `exprs` need and that it does not have yet."""
        if self.joins:
            needed = self.reads(exprs)
            for column, join in self.joins.items():
                if column in needed and column not in plan.columns:
                    plan = replace(join, left=plan)
        return plan


@dataclass(eq=False)
class Aggregates:
    """The aggregates and `grouping` calls of one SELECT, which expressions read as columns."""

    calls: dict[AggregateCall, Column] = field(default_factory=dict)
    groupings: dict[tuple[Expr, ...], Column] = field(default_factory=dict)
    mentions: dict[Column, exp.Expr] = field(default_factory=dict)  # to point at a column that is not grouped

    def define(self, call: AggregateCall) -> Column:
        if call not in self.calls:
            self.calls[call] = new_column(call.name, call.type)
        return self.calls[call]

    @property
    def columns(self) -> set[Column]:
        return {*self.calls.values(), *self.groupings.values()}


@dataclass(frozen=True, eq=False)
class Clause:
    """What an expression can refer to. A name is sought in `scope`, in `aliases`, then in outer clauses."""

    name: str  # for messages
    environment: Environment
    scope: Scope = field(default_factory=lambda: Scope(one_row()))
    subqueries: Subqueries = field(default_factory=Subqueries)
    aggregates: Aggregates | None = None  # None: not allowed here
    aliases: Mapping[str, Expr] = field(default_factory=dict)
    grouped: frozenset[Expr] | None = None  # if given, an alias hides a column that is not among these
    constant: bool = False  # the value is needed while binding

    @property
    def context(self) -> Context:
        return self.environment.context

    def inner(self) -> Environment:
        """The environment of a query inside this clause."""
        return Environment(self.context, self.environment.ctes, self)
