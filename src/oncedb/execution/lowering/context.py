"""What the lowering of each kind of node shares: the way down to its inputs, and the filters on their way."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import field
from typing import Any, Protocol

from oncedb.caching import cached_property
from oncedb.columns.tables import Catalog, LinkKey
from oncedb.columns.vectors import Relation
from oncedb.data_classes import dataclass
from oncedb.execution.kernels.pipeline import Source, Stream
from oncedb.execution.kernels.scope import Derived
from oncedb.execution.kernels.selection import Condition
from oncedb.execution.lowering.pushdown import PushedFilter, destinations
from oncedb.execution.operators.exchange import ExchangeScan
from oncedb.execution.runtime.remote import PartitionKey
from oncedb.execution.structures.collect import collect
from oncedb.execution.structures.relations import over
from oncedb.execution.structures.shared_scan import SharedScan
from oncedb.physical.methods import Method
from oncedb.physical.tasks import LoopVariable
from oncedb.physical.values import Value
from oncedb.plan.expressions import Column, Expr, columns_of, predicate
from oncedb.plan.nodes import (
    Compute,
    Exchange,
    Extension,
    Filter,
    Join,
    JoinKind,
    Plan,
    PreviousRound,
    Scan,
    Shared,
)
from oncedb.plan.traversal import feeds_readers_in_one_pass, inputs, nodes


class Advice(Protocol):
    """What the optimizer can tell about a plan. The numbers are estimates; the rest is certain."""

    def rows(self, plan: Plan) -> float: ...

    def distinct(self, plan: Plan, expr: Expr) -> float: ...

    def values(self, plan: Plan, expr: Expr) -> float:
        """How many values `expr` is drawn from, before filters on other columns."""

    def selectivity(self, plan: Plan, conjuncts: Iterable[Expr]) -> float: ...

    def nullable(self, plan: Plan, expr: Expr) -> bool: ...

    def has_at_most_one_row(self, plan: Plan) -> bool: ...


LowerNode = Callable[["Lowering", Any, frozenset[Column]], Stream]  # given the columns that will be read
Extensions = Mapping[type[Extension], LowerNode]


@dataclass(frozen=True, eq=False)
class OpenExchange:
    """One whose subplan is being lowered."""

    batch: LoopVariable[Sequence[PartitionKey]] = field(default_factory=lambda: LoopVariable("batch"))
    scans: list[ExchangeScan] = field(default_factory=list)


class Lowering:
    def __init__(
        self,
        root: Plan,
        catalog: Catalog,
        advice: Advice,
        join_filter_limit: int,
        lower_node: LowerNode,
        partitioned: frozenset[Join] | None,
    ) -> None:
        """`partitioned` is the joins that proved too large for memory; None if a run cannot start again."""
        self.root, self.catalog, self.advice, self.join_filter_limit = (
            root,
            catalog,
            advice,
            join_filter_limit,
        )
        self._lower_node, self.partitioned = lower_node, partitioned
        self.methods: defaultdict[Plan, list[Method]] = defaultdict(list)
        self.wanted_children: set[LinkKey] = set()
        self.rounds: dict[int, LoopVariable[Relation]] = {}  # the previous round of each recursion
        self.round_scans: dict[PreviousRound, Source] = {}
        self.exchanges: list[OpenExchange] = []  # those around the node being lowered
        self.last_ranks: dict[Plan, int | None] = {}  # the last that is wanted of a window's ranks
        self.shared: dict[Hashable, Any] = {}  # what has been made of each node that has several readers
        self._pushed: defaultdict[Plan, list[PushedFilter]] = defaultdict(list)
        self._addressed: set[Plan] = set()
        self._at_end: list[Callable[[], None]] = []

    @cached_property
    def shared_columns(self) -> Mapping[Plan, Collection[Column]]:
        """Of each node that has several readers, the columns that any of them reads."""
        columns = defaultdict[Plan, dict[Column, None]](dict)
        for node in nodes(self.root):
            if isinstance(node, Shared):
                columns[node.input].update(dict.fromkeys(source for _, source in node.outputs))
        return columns

    # Lowering a node's input

    def stream(self, plan: Plan, needed: frozenset[Column]) -> Stream:
        """The rows of `plan`. What reads them reads no columns but `needed`."""
        return _detached(self.branch(plan, needed), needed & plan.columns)

    def branch(self, plan: Plan, needed: frozenset[Column]) -> Stream:
        """The same, but it may be a branch of a `SharedScan`: for a caller that gives it to `result_of`."""
        landed = []
        for pushed in self._pushed.pop(plan, ()):
            below = destinations(plan, pushed.expr)
            if pushed.filter.keys.varies:  # what is the same for all partitions must stay so
                below = [each for each in below if self.varies(each[0]) and self.varies(below[0][0])]
            if any(is_branch(destination) for destination, _ in below):
                below = []  # the keys may come from another branch
            for destination, expr in below:
                self.push(destination, PushedFilter(pushed.filter, expr))
            landed += [] if below else [pushed]
        needed = (needed | columns_of(pushed.expr for pushed in landed)) & plan.columns
        stream = self._lower_node(self, plan, needed)
        if landed:
            stream = _detached(stream, needed)
        for pushed in landed:
            pushed.apply_to(stream)
        return stream

    def relation(self, plan: Plan, exprs: Sequence[Expr]) -> Value[Relation]:
        return collect(self.branch(plan, columns_of(exprs)), exprs)

    def addressed(self, plan: Plan, needed: frozenset[Column]) -> Stream:
        """The stream of an addressable plan, whose source is sure to be its base scan."""
        node = plan
        while isinstance(node, Filter | Compute | Join):
            self._addressed.add(node)
            node = node.left if isinstance(node, Join) else node.input
        return self.stream(plan, needed)

    def is_addressed(self, join: Join) -> bool:
        return join in self._addressed

    def push(self, plan: Plan, pushed: PushedFilter) -> None:
        """Has a filter applied to `plan`, which is yet to be lowered."""
        self._pushed[plan].append(pushed)

    def varies(self, plan: Plan) -> bool:
        """Whether `plan` yields other rows for each batch of the exchange around it."""
        if not self.exchanges or isinstance(plan, Exchange):
            return False
        return plan.split is not None if isinstance(plan, Scan) else any(map(self.varies, inputs(plan)))

    # Extending a stream

    def require(self, stream: Stream, plan: Plan, conjuncts: Iterable[Expr]) -> None:
        for conjunct in conjuncts:
            stream.require(Condition(conjunct, self.advice.selectivity(plan, (conjunct,))))

    def conclude(self, stream: Stream, join: Join, exists: Expr) -> None:
        """Finishes a SEMI, ANTI or MARK join."""
        if join.mark:
            stream.scope.bindings[join.mark] = Derived(exists)
        else:
            passing = self.advice.rows(join) / self.advice.rows(join.left)
            stream.require(
                Condition(exists if join.kind is JoinKind.SEMI else predicate("not", exists), passing)
            )

    # Forward references

    def at_end(self, define: Callable[[], None]) -> None:
        """For a value that depends on how the nodes above are lowered. The latest is defined first."""
        self._at_end.append(define)

    def finish(self) -> None:
        while self._at_end:
            self._at_end.pop()()


def is_branch(plan: Plan) -> bool:
    """Whether it is lowered to a branch of a `SharedScan`."""
    while isinstance(plan, Filter | Compute):
        plan = plan.input
    return isinstance(plan, Shared) and plan.producer and feeds_readers_in_one_pass(plan.input)


def _detached(stream: Stream, needed: frozenset[Column]) -> Stream:
    """A stream that any operator can extend. A branch must first keep its own rows."""
    if not isinstance(stream.source, SharedScan):
        return stream
    return over(collect(stream, columns := sorted(needed)), columns)
