"""Where a piece of syntax stands: its statement, the queries around it, and its clause."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from sqlglot import exp

from oncedb import functions
from oncedb.caching import cached_property
from oncedb.columns.zones import offset_at_instant, zone_named
from oncedb.data_classes import dataclass
from oncedb.datatypes.moments import DAY
from oncedb.datatypes.types import DATE, TIME, TIMESTAMPTZ, Datum, SqlType
from oncedb.errors import BindError, Error, Span, UnsupportedError
from oncedb.functions.dates.connection_zone import ZONE, binding_in
from oncedb.functions.text.collations import collating, own_collation, pass_on, values_of
from oncedb.loading import deferred
from oncedb.plan.expressions import (
    AggregateCall,
    Column,
    Expr,
    Literal,
    Parameter,
    SortKey,
    WindowCall,
    columns_of,
    map_args,
    new_column,
)
from oncedb.plan.nodes import Join, Plan, Query
from oncedb.plan.tracing import FIRST_SPELLING, NOW, Trace, pinned
from oncedb.sql.building import one_row, outer_columns
from oncedb.sql.names import Name, Names
from oncedb.sql.scope import Scope
from oncedb.sql.shapes import Shape

if TYPE_CHECKING:
    from oncedb.sql.mysql import calls as mysql
    from oncedb.sql.mysql import conversions
else:
    mysql, conversions = deferred("oncedb.sql.mysql.calls"), deferred("oncedb.sql.mysql.conversions")

T = TypeVar("T")


@dataclass(eq=False)
class Context:
    """What holds for one whole statement."""

    text: str
    names: Names
    parameter_keys: Sequence[int | str]
    parameters: Sequence[Literal]
    bind_query: Callable[[exp.Expr, Environment], Query]  # queries and their parts contain each other
    bind_expr: Callable[[exp.Expr, Clause], Expr]  # and so do expressions
    dialect: str
    writes: bool = False
    trace: Trace | None = None
    shape: Shape | None = None
    first_place: int = FIRST_SPELLING  # in the trace, of this text's spellings
    assumed: set[int] = field(default_factory=set)
    depth: int = 0  # of the expression being bound
    macros: int = 0  # how many are being expanded, one within another
    calls_macros: bool = True  # False in a generated column, which one that is made later must not change
    self_contained: str = ""  # what is being bound, if it may read no table even through a macro

    def of_text(self, text: str, dialect: str) -> Context:
        """For stored SQL that the statement reads: a view, or a DEFAULT."""
        return replace(self, text=text, dialect=dialect, writes=False, parameter_keys=(), parameters=())

    @cached_property
    def mysql(self) -> conversions.Conversions | None:
        """None in the default dialect."""
        return conversions.Conversions(strict=self.writes) if self.dialect == "mysql" else None

    @cached_property
    def _lower_text(self) -> str:
        return self.text.lower()

    def mentions(self, word: str) -> bool:
        """False spares the search for a feature that few statements use."""
        return word in self._lower_text

    def value(self, expr: Expr) -> Datum:
        """Of an expression that reads no column and no parameter."""
        with binding_in("UTC"), collating(None):
            return expr.value if isinstance(expr, Literal) else self.names.evaluate(pinned(expr))

    def place_of(self, node: exp.Expr) -> int | None:
        """In the trace, of a literal's spelling or an IN list's. None if it is not traced."""
        slot = node.meta.get("slot") if self.trace and self.shape else None
        return None if slot is None else self.first_place + int(slot)

    def rely_on_spelling(self, *nodes: exp.Expr) -> None:
        """For what reads the literals within these from the syntax itself."""
        for part in (part for node in nodes for part in node.find_all(exp.Literal, exp.In)):
            if self.trace and (place := self.place_of(part)) is not None:
                self.trace.pin(place)

    def now(self, type: SqlType) -> Literal:
        """The statement's time, as a TIMESTAMPTZ, a TIMESTAMP, a DATE or a TIME."""
        zone = ZONE.get()
        if self.trace and (
            now := self.trace.literal(self.trace.step(_part_of_time, [NOW], type, zone), type)
        ):
            return now
        return Literal(_part_of_time(self.names.now(), type, zone), type)

    def assume(self, index: int) -> Literal:
        """A parameter's value, on which the statement then depends."""
        self.assumed.add(index)
        return self.parameters[index]

    def typed(self, build: Callable[[Sequence[Expr]], T], args: Sequence[Expr]) -> T:
        """`build(args)`. Parameters and constants give way to their values where only a literal will do."""
        try:
            return build(args)
        except (BindError, UnsupportedError) as error:
            folds = isinstance(error, UnsupportedError)
            values = [self._literal(arg) if folds or isinstance(arg, Parameter) else arg for arg in args]
            if all(value is arg for value, arg in zip(values, args, strict=True)):
                raise
        return build(values)

    def _literal(self, expr: Expr) -> Expr:
        if isinstance(expr, Parameter):
            return self.assume(expr.index)
        if isinstance(expr, Literal) or expr.columns or functions.is_volatile(expr) or own_collation([expr]):
            return expr
        return Literal(self.value(map_args(expr, self._literal)), expr.type)

    def call(self, name: str, *args: Expr) -> Expr:
        call = partial(mysql.call, self.mysql) if self.mysql else functions.call
        return self.typed(lambda operands: call(name, operands), args)

    def aggregate(self, name: str, args: Sequence[Expr], build: Callable[[Sequence[Expr]], Expr]) -> Expr:
        """`build` makes the aggregate or window function of that name."""
        return self.typed(
            partial(mysql.aggregate, self.mysql, name, build=build) if self.mysql else build, args
        )

    def convert(self, value: Expr, type: SqlType) -> Expr:
        """The cast that a column or a condition implies."""
        return self.mysql.to(value, type) if self.mysql else functions.cast(value, type)


def _part_of_time(micros: int, type: SqlType, zone: str) -> int:
    if zone and type != TIMESTAMPTZ:
        micros += offset_at_instant(micros, zone_named(zone))
    return micros // DAY if type == DATE else micros % DAY if type == TIME else micros


@dataclass(frozen=True, eq=False)
class Cte:
    read: Callable[[], tuple[Plan, dict[Column, Column]]]  # one more reading, and its name for each output
    outputs: tuple[Column, ...]
    names: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Environment:
    """What a query can see besides its own FROM clause."""

    context: Context
    ctes: Mapping[str, Cte | Error] = field(default_factory=dict)  # an error counts once the CTE is read
    outer: Clause | None = None
    views: tuple[Name, ...] = ()  # those whose definitions this is in, outermost first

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


def _column_of(call: AggregateCall | WindowCall) -> Column:
    return pass_on(new_column(call.name, call.type), values_of(call.name, call.args))


@dataclass(eq=False)
class Aggregates:
    """The aggregates and `grouping` calls of one SELECT, which expressions read as columns."""

    calls: dict[AggregateCall, Column] = field(default_factory=dict)
    groupings: dict[tuple[Expr, ...], Column] = field(default_factory=dict)
    mentions: dict[Column, exp.Expr] = field(default_factory=dict)  # to point at a column that is not grouped

    def define(self, call: AggregateCall) -> Column:
        if call not in self.calls:
            self.calls[call] = _column_of(call)
        return self.calls[call]

    @property
    def columns(self) -> set[Column]:
        return {*self.calls.values(), *self.groupings.values()}


Over = tuple[tuple[Expr, ...], tuple[SortKey, ...]]


@dataclass(eq=False)
class Windows:
    """The window functions of one SELECT, by partition and order."""

    calls: dict[Over, dict[WindowCall, Column]] = field(default_factory=dict)

    def define(self, partition: tuple[Expr, ...], order: tuple[SortKey, ...], call: WindowCall) -> Column:
        calls = self.calls.setdefault((partition, order), {})
        return calls.get(call) or calls.setdefault(call, _column_of(call))

    @property
    def columns(self) -> set[Column]:
        return {column for calls in self.calls.values() for column in calls.values()}


@dataclass(eq=False)
class Unnests:
    """The lists that one SELECT unnests, each with the number of levels that are unnested within it."""

    columns: dict[tuple[Expr, int], Column] = field(default_factory=dict)

    def define(self, list: Expr, depth: int) -> Column:
        return self.columns.setdefault(
            (list, depth), pass_on(new_column("unnest", list.type.element), [list])
        )


@dataclass(frozen=True, eq=False)
class Clause:
    """What an expression can refer to. A name is sought in `scope`, in `aliases`, then in outer clauses."""

    name: str  # for messages
    environment: Environment
    scope: Scope = field(default_factory=lambda: Scope(one_row()))
    subqueries: Subqueries = field(default_factory=Subqueries)
    aggregates: Aggregates | None = None  # None: not allowed here
    windows: Windows | None = None  # likewise
    unnests: Unnests | None = None  # likewise
    star: Expr | None = None  # what COLUMNS(...) stands for, this time round
    aliases: Mapping[str, Expr] = field(default_factory=dict)
    grouped: frozenset[Expr] | None = None  # if given, an alias hides a column that is not among these
    constant: bool = False  # the value is needed while binding
    lambdas: tuple[Mapping[str, Column], ...] = ()  # the parameters of those around it, innermost first
    assumes: bool = False  # parameters are so many that they are better taken as literals

    @property
    def context(self) -> Context:
        return self.environment.context

    def bind(self, node: exp.Expr) -> Expr:
        return self.context.bind_expr(node, self)

    def refuse_later_columns(self, exprs: Iterable[Expr], select: Clause, span: Span | None = None) -> None:
        """What cannot be written in this clause cannot come into it by an alias from `select` either."""
        read = self.subqueries.reads(exprs)
        if select.aggregates and not self.aggregates and read & select.aggregates.columns:
            raise BindError(f"aggregates are not allowed in {self.name}", span=span)
        if select.windows and not self.windows and read & select.windows.columns:
            raise BindError(f"window functions are not allowed in {self.name}", span=span)
        if select.unnests and not self.unnests and not read.isdisjoint(select.unnests.columns.values()):
            raise BindError(f"UNNEST is not allowed in {self.name}", span=span)
        if any(not read.isdisjoint(parameters.values()) for parameters in select.lambdas):
            raise BindError(f"a lambda's parameters are not allowed in {self.name}", span=span)

    def inner(self) -> Environment:
        """The environment of a query inside this clause."""
        return replace(self.environment, outer=self)
