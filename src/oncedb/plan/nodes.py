"""Plan nodes: frozen data, compared by identity, that derive their own columns.

Each column is defined by one node. Columns have no order, and an unread column costs nothing.
"""

from __future__ import annotations

import itertools
from enum import Enum

from oncedb.caching import cached_property
from oncedb.columns.tables import Slot, TableRef
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BIGINT, Datum
from oncedb.plan.expressions import (
    AggregateCall,
    Call,
    Column,
    Expr,
    Literal,
    Parameter,
    SortKey,
    WindowCall,
    is_equality,
    is_null_safe,
)


@dataclass(frozen=True)
class Split:
    """Says that a scan reads just the partitions that the Exchange above it is working on."""

    fields: tuple[int, ...]  # the part of its table's partition key that the exchange goes by
    required: bool  # a partition that it lacks yields nothing


@dataclass(frozen=True, eq=False)
class Scan:
    """The rows of a table. Each column reads a field, the row's number, or a link."""

    table: TableRef
    slots: tuple[tuple[Column, Slot], ...]
    alias: str = ""
    split: Split | None = None
    notes: tuple[tuple[str, str], ...] = ()  # for EXPLAIN

    @cached_property
    def columns(self) -> frozenset[Column]:
        return frozenset(column for column, _ in self.slots)


@dataclass(frozen=True, eq=False)
class Values:
    """Constant rows. With no rows it is the empty relation; one row of no columns is a missing FROM."""

    outputs: tuple[Column, ...]
    rows: tuple[tuple[Datum, ...], ...]

    @cached_property
    def columns(self) -> frozenset[Column]:
        return frozenset(self.outputs)


@dataclass(frozen=True, eq=False)
class Series:
    """The BIGINTs `start`, `start + step`, ...: `count` of them."""

    output: Column
    start: int
    step: int
    count: int

    @cached_property
    def columns(self) -> frozenset[Column]:
        return self.output.columns


@dataclass(frozen=True, eq=False)
class Filter:
    """The rows of `input` for which every conjunct is TRUE.

    A conjunct that can raise sees only the rows that passed those before it.
    """

    input: Plan
    conjuncts: tuple[Expr, ...]

    @cached_property
    def columns(self) -> frozenset[Column]:
        return self.input.columns


@dataclass(frozen=True, eq=False)
class Compute:
    """The columns of `input`, and more that are computed from those."""

    input: Plan
    definitions: tuple[tuple[Column, Expr], ...]

    @cached_property
    def columns(self) -> frozenset[Column]:
        return self.input.columns.union(column for column, _ in self.definitions)


class JoinKind(Enum):
    """There is no RIGHT: the binder swaps the sides of a LEFT."""

    INNER = "inner"
    LEFT = "left"
    FULL = "full"
    SINGLE = "single"  # LEFT, but a second match is an error: a scalar subquery
    SEMI = "semi"
    ANTI = "anti"
    MARK = "mark"  # every left row once, with `mark`: EXISTS, IN, ANY

    @property
    def keeps_right_columns(self) -> bool:
        return self not in (JoinKind.SEMI, JoinKind.ANTI, JoinKind.MARK)


@dataclass(frozen=True)
class JoinKey:
    """An equality between an expression over each side, both of one type."""

    left: Expr
    right: Expr
    null_safe: bool = False


@dataclass(frozen=True, eq=False)
class Join:
    """Two rows match when every conjunct is TRUE. `left` streams past `right`, which is prepared first.

    As bound, `right` may read columns of `left` (a correlated subquery, or LATERAL); the optimizer
    removes that. A MARK join's `mark` is the OR of `test` over a left row's matches, so it may be
    NULL; without a test it says whether there is a match.
    """

    kind: JoinKind
    left: Plan
    right: Plan
    conjuncts: tuple[Expr, ...] = ()
    mark: Column | None = None
    test: Expr | None = None
    linked: bool = False  # a key is a pair of row numbers, from a link
    notes: tuple[tuple[str, str], ...] = ()  # for EXPLAIN: what it does not do, and why

    @cached_property
    def columns(self) -> frozenset[Column]:
        if self.kind.keeps_right_columns:
            return self.left.columns | self.right.columns
        return self.left.columns | self.mark.columns if self.mark else self.left.columns

    def key_of(self, conjunct: Expr) -> JoinKey | None:
        if is_equality(conjunct):
            for left, right in (conjunct.args, conjunct.args[::-1]):
                ours, theirs = left.columns, right.columns
                if ours and theirs and ours <= self.left.columns and theirs <= self.right.columns:
                    return JoinKey(left, right, is_null_safe(conjunct))
        return None

    @cached_property
    def keys(self) -> tuple[JoinKey, ...]:
        return tuple(key for conjunct in self.conjuncts if (key := self.key_of(conjunct)))

    @cached_property
    def residual(self) -> tuple[Expr, ...]:
        """The conjuncts that are not keys."""
        return tuple(conjunct for conjunct in self.conjuncts if not self.key_of(conjunct))


@dataclass(frozen=True, eq=False)
class Aggregate:
    """One row per distinct value of the keys; without keys, always exactly one row."""

    input: Plan
    keys: tuple[tuple[Column, Expr], ...]
    aggregates: tuple[tuple[Column, AggregateCall], ...] = ()

    @cached_property
    def columns(self) -> frozenset[Column]:
        return frozenset(column for column, _ in (*self.keys, *self.aggregates))


@dataclass(frozen=True, eq=False)
class Sort:
    """`input` in order. Filter, Compute and Limit above it keep that order."""

    input: Plan
    keys: tuple[SortKey, ...]

    @cached_property
    def columns(self) -> frozenset[Column]:
        return self.input.columns


@dataclass(frozen=True, eq=False)
class Limit:
    input: Plan
    count: int | None
    offset: int = 0

    @cached_property
    def columns(self) -> frozenset[Column]:
        return self.input.columns


@dataclass(frozen=True, eq=False)
class UnionAll:
    """The rows of each input in turn; `outputs[k]` comes from `sources[i][k]` of input `i`."""

    inputs: tuple[Plan, ...]
    sources: tuple[tuple[Column, ...], ...]
    outputs: tuple[Column, ...]

    @cached_property
    def columns(self) -> frozenset[Column]:
        return frozenset(self.outputs)


@dataclass(frozen=True, eq=False)
class Shared:
    """One reading of `input`, which is evaluated once for all the Shared nodes that hold that same object.

    Each reading has columns of its own: `outputs` pairs them with those of `input`. This is the only
    place where a plan is a DAG.
    """

    input: Plan
    outputs: tuple[tuple[Column, Column], ...]
    name: str = ""
    producer: bool = False  # sharing chose it by cost, so it is never copied for each reader
    materialized: bool = False  # it reads the materialized view that is stored under `name`

    @cached_property
    def columns(self) -> frozenset[Column]:
        return frozenset(column for column, _ in self.outputs)


@dataclass(frozen=True, eq=False)
class Window:
    """The rows of `input`, each with the value of every call over the rows that share its partition.

    Without keys of either kind the rows keep their order.
    """

    input: Plan
    partition: tuple[Expr, ...]
    order: tuple[SortKey, ...]
    calls: tuple[tuple[Column, WindowCall], ...]

    @cached_property
    def columns(self) -> frozenset[Column]:
        return self.input.columns.union(column for column, _ in self.calls)


@dataclass(frozen=True, eq=False)
class Unnest:
    """Each row of `input` once per element of its longest list; shorter lists are padded with NULL."""

    input: Plan
    lists: tuple[tuple[Column, Expr], ...]

    @cached_property
    def columns(self) -> frozenset[Column]:
        return self.input.columns.union(column for column, _ in self.lists)


EPOCH = Literal(0, BIGINT)


@dataclass(frozen=True)
class Grid:
    """The instants `start`, `start + step`, ...: `count` of them, in microseconds. `step` is positive.

    They count from `origin`, a constant BIGINT.
    """

    start: int
    step: int
    count: int
    origin: Expr = EPOCH
    every: int = 0  # if the plan is to run again and again, how much later its origin is each time

    @property
    def end(self) -> int:
        return self.start + self.step * (self.count - 1)


@dataclass(frozen=True)
class GivenGrid:
    """A Grid whose numbers are given to each run. It has `instants` of them, which is `count` at most.

    If `count` is more than 1, so is `instants`.
    """

    start: int | Parameter
    step: int | Parameter
    instants: int | Parameter
    count: int
    origin: Expr = EPOCH


AnyGrid = Grid | GivenGrid


@dataclass(frozen=True)
class StoredSamples:
    """Those of some series in a table of (series, time, value). Other series have another `selector`."""

    table: TableRef
    selector: str


class Extension:
    """A kind of node that the executor does not know. Whoever makes a program supplies its lowering."""


@dataclass(frozen=True, eq=False)
class Panes(Extension):
    """The rows of `input`, which are series as for a Resample of `stored` samples.

    It summarises each series' samples in `(t, t + grid.step]` for each instant t of `grid`. A Resample that
    reads it merges its windows from those panes.
    """

    input: Plan
    sample: tuple[Expr, ...]
    stored: StoredSamples
    grid: Grid
    parts: frozenset[str]  # what a summary holds besides its count: see `functions.promql.folds`

    @cached_property
    def columns(self) -> frozenset[Column]:
        return self.input.columns


@dataclass(frozen=True, eq=False)
class Resample(Extension):
    """A row for each series and each instant t of `grid` at which every call has a value.

    A call is a range function (`functions.promql.ranges`) of the series' samples in `(t - width, t]`; its
    arguments are constants. `step` counts the grid's instants from 0.

    `input` has a row for each sample, and `sample` is a VARCHAR that tells series apart, microseconds and a
    DOUBLE. With `stored` it has a row for each series, and `sample` is that VARCHAR and the series' id.
    """

    input: Plan
    sample: tuple[Expr, ...]  # never NULL
    grid: AnyGrid
    width: int | Parameter
    series: Column
    step: Column
    calls: tuple[tuple[Column, Call], ...]
    stored: StoredSamples | None = None

    @cached_property
    def columns(self) -> frozenset[Column]:
        return frozenset((self.series, self.step, *(column for column, _ in self.calls)))


@dataclass(frozen=True, eq=False)
class Exchange:
    """The rows that `input` yields for each batch of partitions. It may stop once it has `enough`."""

    input: Plan
    enough: int | None = None
    remote: bool = False  # a cluster's workers can run `input`, which then reads nothing from above it
    notes: tuple[tuple[str, str], ...] = ()  # for EXPLAIN

    @cached_property
    def columns(self) -> frozenset[Column]:
        return self.input.columns


@dataclass(frozen=True, eq=False)
class Together:
    """The root of several queries that are planned as one. Each input gives a result of its own."""

    inputs: tuple[Plan, ...]

    @cached_property
    def columns(self) -> frozenset[Column]:
        return frozenset[Column]().union(*(each.columns for each in self.inputs))


new_recursion_id = itertools.count(1).__next__


@dataclass(frozen=True, eq=False)
class Recursive:
    """The rows of `inputs[0]`, then those of `inputs[1]` round after round, until a round has none.

    `sources` and `outputs` are as in UnionAll. With `distinct`, a row that has been seen is dropped.
    """

    id: int  # from `new_recursion_id`; the PreviousRound nodes within `inputs[1]` name it
    inputs: tuple[Plan, ...]
    sources: tuple[tuple[Column, ...], ...]
    outputs: tuple[Column, ...]
    distinct: bool = False
    name: str = ""
    enough: int | None = None  # it may stop once it has this many rows that pass `wanted`
    wanted: tuple[Expr, ...] = ()  # conjuncts over `outputs`
    shows_all: bool = False  # its PreviousRound nodes have the rows of every round so far

    @cached_property
    def columns(self) -> frozenset[Column]:
        return frozenset(self.outputs)


@dataclass(frozen=True, eq=False)
class PreviousRound:
    """The rows that the last round of a Recursive added. Each column reads the output at a position."""

    id: int
    slots: tuple[tuple[Column, int], ...]
    name: str = ""

    @cached_property
    def columns(self) -> frozenset[Column]:
        return frozenset(column for column, _ in self.slots)


Leaf = Scan | Values | Series | PreviousRound
Plan = (
    Leaf
    | Filter
    | Compute
    | Join
    | Aggregate
    | Window
    | Unnest
    | Resample
    | Panes
    | Sort
    | Limit
    | UnionAll
    | Recursive
    | Shared
    | Exchange
    | Together
)


@dataclass(frozen=True, eq=False)
class Query:
    """A plan, and which of its columns the user sees, under which names."""

    plan: Plan
    outputs: tuple[Column, ...]
    names: tuple[str, ...]
