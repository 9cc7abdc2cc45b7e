"""From a plan to pipelines. Nothing runs here: each result is a `Late`, which a run asks for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, assert_never

from oncedb import functions
from oncedb.errors import InternalError
from oncedb.execution.aggregation.planning import lower_aggregate
from oncedb.execution.collecting import collect
from oncedb.execution.entries import tabulate
from oncedb.execution.fanning import Fan
from oncedb.execution.joins.arms import base_scan
from oncedb.execution.joins.filters import Pending, destinations
from oncedb.execution.joins.planning import lower_join
from oncedb.execution.joins.verdicts import Fact
from oncedb.execution.kernel import Getter
from oncedb.execution.partitions.choice import PartitionChoice
from oncedb.execution.partitions.exchange import PartitionExchange, lower_exchange
from oncedb.execution.pipeline import Stream
from oncedb.execution.recursion import lower_previous_round, lower_recursive
from oncedb.execution.resampling import lower_resample
from oncedb.execution.resampling.chains import Chain
from oncedb.execution.resampling.inputs import Samples
from oncedb.execution.run import Late, Run, fixed
from oncedb.execution.scans import PieceScan, SeriesScan, over
from oncedb.execution.scope import Derived, Scope
from oncedb.execution.selection import Condition
from oncedb.execution.sorting import MOST_TOP_ROWS, KeepTop, sorted_rows
from oncedb.execution.spilling.pieces import concatenated
from oncedb.execution.stacking import with_common_entries
from oncedb.execution.table_scan import TableScan
from oncedb.execution.unnest import lower_unnest
from oncedb.execution.windows import lower_window
from oncedb.execution.windows.leaders import ranks_wanted
from oncedb.execution.writers import checked_rows
from oncedb.plan.arrow import take
from oncedb.plan.datum import from_datums
from oncedb.plan.expressions import Column, Expr, columns_of, predicate
from oncedb.plan.nodes import (
    Aggregate,
    Compute,
    Exchange,
    Filter,
    Join,
    JoinKind,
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
from oncedb.plan.tables import Catalog, LinkKey, ResidentTable, StreamedTable
from oncedb.plan.traversal import feeds_readers_in_one_pass, inputs, nodes
from oncedb.plan.vectors import Relation

Describe = Callable[[Run | None], Iterable[Fact]]


class Advice(Protocol):
    """What the optimizer can tell about a plan. The numbers are estimates; the rest is certain."""

    def rows(self, plan: Plan) -> float: ...

    def distinct(self, plan: Plan, expr: Expr) -> float: ...

    def values(self, plan: Plan, expr: Expr) -> float:
        """How many values `expr` is drawn from, before filters on other columns."""

    def selectivity(self, plan: Plan, conjuncts: Iterable[Expr]) -> float: ...

    def nullable(self, plan: Plan, expr: Expr) -> bool: ...

    def has_at_most_one_row(self, plan: Plan) -> bool: ...


class Lowering:
    def __init__(self, root: Plan, catalog: Catalog, advice: Advice, join_filter_limit: int) -> None:
        self.catalog, self.advice, self.join_filter_limit = catalog, advice, join_filter_limit
        self.root = root
        self.partitioned: frozenset[Join] | None = None  # see `spilling.joins`; None if runs cannot restart
        self.descriptions: defaultdict[Plan, list[Describe]] = defaultdict(list)
        self.wanted_children: set[LinkKey] = set()
        self.rounds: dict[int, Late[Relation]] = {}  # the previous round of each recursion
        self._pending: defaultdict[Plan, list[Pending]] = defaultdict(list)
        self.exchanges: list[PartitionExchange] = []  # those around the node being lowered
        self.chains: dict[Panes, tuple[Samples, Late[Chain]]] = {}  # for each one's readers
        self.last_ranks: dict[Plan, int | None] = {}  # the last that is wanted of a window's ranks
        self._spines: set[Plan] = set()
        self._shared_columns: defaultdict[Plan, dict[Column, None]] = defaultdict(dict)
        self._shared: dict[Plan, Late[Relation]] = {}
        self._fans: dict[Plan, Fan] = {}
        for node in nodes(root):
            if isinstance(node, Shared):
                self._shared_columns[node.input].update(dict.fromkeys(source for _, source in node.outputs))

    over = staticmethod(over)

    def stream(self, plan: Plan, needed: frozenset[Column]) -> Stream:
        """The rows of `plan`. What reads them reads no columns but `needed`."""
        return _detached(self.branch(plan, needed), needed & plan.columns)

    def branch(self, plan: Plan, needed: frozenset[Column]) -> Stream:
        """The same, but it may be a branch of a `Fan`: for a caller that gives it straight to `result_of`."""
        landed = []
        for pending in self._pending.pop(plan, ()):
            below = destinations(plan, pending.expr)
            if pending.keys.varies:  # what is the same for all partitions must stay so
                below = [each for each in below if self.varies(each[0]) and self.varies(below[0][0])]
            if any(_is_branch(destination) for destination, _ in below):
                below = []  # the keys may come from another branch
            for destination, expr in below:
                self.push(destination, Pending(pending.keys, expr))
            landed += [] if below else [pending]
        needed = (needed | columns_of(pending.expr for pending in landed)) & plan.columns
        stream = self._lower(plan, needed)
        if landed:
            stream = _detached(stream, needed)
        for pending in landed:
            stream.require(pending.keys.condition(stream.scope, pending.expr))
        return stream

    def relation(self, plan: Plan, exprs: Sequence[Expr]) -> Late[Relation]:
        return collect(self.branch(plan, columns_of(exprs)), exprs)

    # For operators

    def push(self, plan: Plan, pending: Pending) -> None:
        """Has a filter applied to `plan`, which is yet to be lowered."""
        self._pending[plan].append(pending)

    def arm(self, plan: Plan, needed: frozenset[Column]) -> Stream:
        """The stream of an arm, whose source is sure to be its base scan."""
        node = plan
        while isinstance(node, Filter | Compute | Join):
            self._spines.add(node)
            node = node.left if isinstance(node, Join) else node.input
        return self.stream(plan, needed)

    def varies(self, plan: Plan) -> bool:
        """Whether `plan` yields other rows for each batch of the exchange around it."""
        if not self.exchanges or isinstance(plan, Exchange):
            return False
        return plan.split is not None if isinstance(plan, Scan) else any(map(self.varies, inputs(plan)))

    def is_in_arm(self, join: Join) -> bool:
        return join in self._spines

    def rows_scanned(self, arm: Plan) -> float:
        return self.advice.rows(base_scan(arm) or arm)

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

    def concatenated(self, parts: Getter[Sequence[Relation]], columns: Sequence[Column]) -> Stream:
        def whole(run: Run) -> Relation:
            relations = parts(run)
            relations = [relation for relation in relations if relation.rows] or relations[:1]
            if len(relations) == 1:
                return relations[0]
            checked_rows(sum(relation.rows for relation in relations))
            return concatenated(run, with_common_entries(run, relations))

        return over(Late(whole), columns, "union")

    def describe(self, plan: Plan, facts: Describe) -> None:
        """Adds to what EXPLAIN says of a node, given a profiled run or none."""
        self.descriptions[plan].append(facts)

    def describe_spills(self, plan: Plan, what: str, owner: object = None) -> None:
        """Shows a tally of the node's, or of its `owner`'s, unless it is 0."""
        self.describe(
            plan,
            lambda run: (
                [("spilled", f"{n} {what}")] if run and (n := run.tallies[owner or plan, what]) else ()
            ),
        )

    # Each kind of node

    def _lower(self, plan: Plan, needed: frozenset[Column]) -> Stream:
        match plan:
            case Scan():
                return self._scan(plan)
            case Values():
                by_column = ([row[at] for row in plan.rows] for at in range(len(plan.outputs)))
                vectors = tuple(map(from_datums, by_column, (column.type for column in plan.outputs)))
                return over(fixed(Relation(vectors, len(plan.rows))), plan.outputs, "values")
            case Series():
                return Stream(SeriesScan(scope := Scope(tabulate), plan), scope)
            case Filter():
                self.last_ranks[plan.input] = ranks_wanted(plan)
                stream = self.branch(plan.input, needed | columns_of(plan.conjuncts))
                self.require(stream, plan.input, plan.conjuncts)
                return stream
            case Compute():
                return self._compute(plan, needed)
            case Join():
                return lower_join(self, plan, needed)
            case Aggregate():
                return lower_aggregate(self, plan)
            case Sort():
                return self._sort(plan, sorted(needed), None)
            case Limit():
                return self._limit(plan, sorted(needed))
            case UnionAll():
                kept = [at for at, column in enumerate(plan.outputs) if column in needed]
                branches = zip(plan.inputs, plan.sources, strict=True)
                parts = [self.relation(branch, [source[at] for at in kept]) for branch, source in branches]
                return self.concatenated(
                    lambda run: [part(run) for part in parts], [plan.outputs[at] for at in kept]
                )
            case Exchange():
                return lower_exchange(self, plan, needed)
            case Shared():
                return self._tap(plan) if _is_branch(plan) else self._reading(plan)
            case Together():
                raise InternalError("queries that are planned together have a stream each")
            case Window():
                return lower_window(self, plan, needed)
            case Unnest():
                return lower_unnest(self, plan, needed)
            case Resample():
                return lower_resample(self, plan)
            case Panes():  # they are made for the Resamples that read them
                return self.stream(plan.input, needed)
            case Recursive():
                return lower_recursive(self, plan)
            case PreviousRound():
                return lower_previous_round(self, plan)
            case _:
                assert_never(plan)

    def _scan(self, plan: Scan) -> Stream:
        scope, table = Scope(tabulate), self.catalog.table(plan.table)
        assert isinstance(table, StreamedTable | ResidentTable)
        batch = self.exchanges[-1].batch if plan.split else None
        choice = PartitionChoice(plan, table, batch) if table.partitioned_by else None
        if choice and batch:
            self.exchanges[-1].scans.append(choice)
        source = (
            PieceScan(scope, plan, table, choice)
            if isinstance(table, StreamedTable)
            else TableScan(scope, plan, table, choice)
        )

        def facts(run: Run | None) -> Iterable[Fact]:
            if run and choice:
                yield "partitions", str(count := len(table.partitions()))
                yield "partitions skipped", str(count - run.tallies[choice, "read"])
            if run and source in run.notes:
                yield "access", run.notes[source]
            if run and run.notes.get(source) != "backward" and run.tallies[source, "rows read"]:
                yield "rows read", str(run.tallies[source, "rows read"])
            for unit, counted in (("blocks", "blocks"), ("row groups", "pieces")):
                if run and run.tallies[source, counted]:
                    yield unit, str(run.tallies[source, counted])
                    yield f"{unit} skipped", str(run.tallies[source, f"{counted} skipped"])

        self.describe(plan, facts)
        stream = Stream(source, scope)
        if isinstance(source, TableScan) and isinstance(table, ResidentTable):
            stream.conditions += source.without_deleted(scope, table)
        if choice:
            choice.watch(stream)
        return stream

    def _compute(self, plan: Compute, needed: frozenset[Column]) -> Stream:
        definitions = {column: expr for column, expr in plan.definitions if column in needed}
        stream = self.branch(plan.input, needed | columns_of(definitions.values()))
        for column, expr in definitions.items():
            stream.scope.derive(column, expr)
        if any(
            map(functions.is_volatile, definitions.values())
        ):  # each must have one value, however often read
            return over(collect(stream, columns := sorted(needed)), columns)
        return stream

    def _sort(self, plan: Sort, columns: Sequence[Column], limit: int | None) -> Stream:
        exprs = list(dict.fromkeys([*columns, *(key.expr for key in plan.keys)]))
        stream = self.branch(plan.input, columns_of(exprs))
        first = plan.keys[0] if plan.keys else None
        if (
            first
            and limit
            and limit <= min(MOST_TOP_ROWS, self.advice.rows(plan.input) / 8)
            and not functions.is_volatile(first.expr)
        ):
            stream.steps.append(KeepTop(first, limit))
        unsorted = collect(stream, exprs)
        keys = [(exprs.index(key.expr), key.descending, key.nulls_first) for key in plan.keys]
        ordered = Late(lambda run: sorted_rows(run, run.consume(unsorted), keys, len(columns), limit, plan))
        self.describe_spills(plan, "sorted ranges")
        return over(ordered, columns, "sorted")

    def _limit(self, plan: Limit, columns: Sequence[Column]) -> Stream:
        end = None if plan.count is None else plan.offset + plan.count
        if isinstance(plan.input, Sort):
            stream = self._sort(plan.input, columns, end)
        else:
            stream = self.stream(plan.input, frozenset(columns))

        def cut(relation: Relation) -> Relation:
            kept = range(relation.rows)[plan.offset : end]
            if len(kept) == relation.rows:
                return relation
            return Relation(tuple(take(v, slice(kept.start, kept.stop)) for v in relation.vectors), len(kept))

        return over(collect(stream, columns, end).map(cut), columns, "limit")

    def _tap(self, plan: Shared) -> Stream:
        if plan.input not in self._fans:
            self._fans[plan.input] = Fan(self.branch(plan.input, frozenset(self._shared_columns[plan.input])))
        self.describe(plan, lambda _: [("method", "one_pass")])
        return self._fans[plan.input].branch(plan.outputs)

    def _reading(self, plan: Shared) -> Stream:
        sources = list(self._shared_columns[plan.input])
        if plan.input not in self._shared:
            self._shared[plan.input] = self.relation(plan.input, sources)
        positions = [sources.index(source) for _, source in plan.outputs]
        read = self._shared[plan.input].map(
            lambda kept: Relation(tuple(kept.vectors[at] for at in positions), kept.rows)
        )
        return over(read, [column for column, _ in plan.outputs], plan.name or "shared")


def _is_branch(plan: Plan) -> bool:
    while isinstance(plan, Filter | Compute):
        plan = plan.input
    return isinstance(plan, Shared) and plan.producer and feeds_readers_in_one_pass(plan.input)


def _detached(stream: Stream, needed: frozenset[Column]) -> Stream:
    """A stream that any operator can extend. A branch must first keep its own rows."""
    if not isinstance(stream.source, Fan):
        return stream
    return over(collect(stream, columns := sorted(needed)), columns)
