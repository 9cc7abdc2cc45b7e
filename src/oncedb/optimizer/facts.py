"""What is certain about the rows of a plan. Each answer is worked out once per node."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set
from typing import assert_never

from oncedb.columns.tables import Catalog, LinkKey, RowNumber, Slot, Subfield, TableRef
from oncedb.datatypes.types import Form
from oncedb.functions import aggregate_traits, traits_of
from oncedb.functions.windows import is_never_null
from oncedb.optimizer.predicates import equated_columns, merge_classes, rejects_nulls, without_widening
from oncedb.plan.expressions import Call, Column, Expr, Literal, Parameter, columns_of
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
from oncedb.plan.patterns import (
    case_results,
    column_test,
    is_row_number,
)
from oncedb.plan.traversal import expressions, inputs

ColumnSets = tuple[frozenset[Column], ...]

_NO_COLUMNS = frozenset[Column]()
_MAX_KEYS = 8  # per node; joins multiply them


def origin(plan: Plan, column: Column) -> tuple[Scan, Slot] | None:
    """The scan and slot that `column` is read from, if only renames, filters, joins and sorts lie between."""
    while column in plan.columns:
        if isinstance(plan, Scan):
            return plan, next(slot for read, slot in plan.slots if read.id == column.id)
        if isinstance(plan, Join):
            plan = plan.left if column in plan.left.columns else plan.right
        elif isinstance(plan, Compute) and column not in plan.input.columns:
            source = dict(plan.definitions)[column]
            if not isinstance(source, Column):
                break
            plan, column = plan.input, source
        elif isinstance(plan, Compute | Filter | Sort | Limit):
            plan = plan.input
        else:
            break
    return None


class Facts:
    """Nullability, keys and equivalences, for one statement's tables."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._surveyed: set[Plan] = set()
        self._links: dict[TableRef, Sequence[LinkKey]] = {}
        self._parent_keys: dict[TableRef, set[tuple[int, ...]]] = {}
        self._nullable: dict[tuple[Plan, Column], bool] = {}
        self._keys: dict[Plan, ColumnSets] = {}
        self._classes: dict[Plan, ColumnSets] = {}
        self._outer: dict[Plan, frozenset[Column]] = {}

    def survey(self, plan: Plan) -> None:
        """Notes the links from the tables in `plan`, whose parent keys are unique wherever they are scanned.

        The catalog lists links by child. So survey the whole query before asking about a part of it
        that holds a parent without its child.
        """
        if plan not in self._surveyed:
            self._surveyed.add(plan)
            if isinstance(plan, Scan):
                self.links(plan.table)
            for child in inputs(plan):
                self.survey(child)

    def links(self, child: TableRef) -> Sequence[LinkKey]:
        if (links := self._links.get(child)) is None:
            links = self._links[child] = self._catalog.links(child)
            for link in links:
                self._parent_keys.setdefault(link.parent, set()).add(link.parent_fields)
                self._keys.clear()
        return links

    def table_keys(self, table: TableRef) -> list[tuple[int, ...]]:
        """The sets of fields that are declared unique, or that a surveyed link has proved to be."""
        return [*self._catalog.table(table).unique_keys, *sorted(self._parent_keys.get(table, ()))]

    def outer_columns(self, plan: Plan) -> frozenset[Column]:
        """The columns that `plan` reads from an enclosing query."""
        if (outer := self._outer.get(plan)) is None:
            children = inputs(plan)
            outer = columns_of(expressions(plan)).union(*map(self.outer_columns, children))
            outer = self._outer[plan] = outer.difference(*(child.columns for child in children))
        return outer

    def is_dependent(self, join: Join) -> bool:
        """Whether the right side reads columns of the left."""
        outer = self.outer_columns(join.right)
        return bool(outer) and not outer.isdisjoint(join.left.columns)

    def nullable(self, plan: Plan, expr: Expr) -> bool:
        """False only if `expr` is NULL on no row of `plan`."""
        match expr:
            case Column():
                if (known := self._nullable.get((plan, expr))) is None:
                    known = expr not in plan.columns or self._column_nullable(plan, expr)
                    self._nullable[plan, expr] = known
                return known
            case Literal():
                return expr.is_null
            case Parameter():
                return False
            case Call("coalesce", args):
                return all(self.nullable(plan, arg) for arg in args)
            case Call("case"):
                return any(self.nullable(plan, result) for result in case_results(expr))
        if (traits := traits_of(expr)).null_only_from_null:
            return any(self.nullable(plan, arg) for arg in expr.args)
        return not traits.never_null

    def unique_keys(self, plan: Plan) -> ColumnSets:
        """Sets of columns on which no two rows agree, except that rows with a NULL in the set may repeat.

        The empty set says that there is at most one row.
        """
        if (keys := self._keys.get(plan)) is None:
            self.survey(plan)
            minimal: list[frozenset[Column]] = []
            for key in sorted(self._derive_keys(plan), key=len):
                if len(minimal) < _MAX_KEYS and not any(smaller <= key for smaller in minimal):
                    minimal.append(key)
            keys = self._keys[plan] = tuple(minimal)
        return keys

    def is_unique(self, plan: Plan, columns: Set[Column]) -> bool:
        """Whether `columns`, or their equivalents, include one of the `unique_keys`."""
        if not (keys := self.unique_keys(plan)):
            return False
        equal = (members for members in self.equivalences(plan) if not members.isdisjoint(columns))
        known = frozenset(columns).union(*equal)
        return any(key <= known for key in keys)

    def has_at_most_one_row(self, plan: Plan) -> bool:
        return _NO_COLUMNS in self.unique_keys(plan)

    def matches_at_most_once(self, join: Join) -> bool:
        """Whether no left row can match two right rows."""
        return self._is_unique_on(join.right, [(key.right, key.null_safe) for key in join.keys])

    def equivalences(self, plan: Plan) -> ColumnSets:
        """Disjoint classes of columns that hold the very same value, NULL included, on every row."""
        if (classes := self._classes.get(plan)) is None:
            classes = self._classes[plan] = self._derive_classes(plan)
        return classes

    def _column_nullable(self, plan: Plan, column: Column) -> bool:
        match plan:
            case Scan():
                slot = dict(plan.slots)[column]
                if isinstance(slot, LinkKey):
                    return self._catalog.link(slot).parents.nullable
                if isinstance(slot, int):
                    return self._catalog.table(plan.table).statistics(slot).nullable
                return isinstance(slot, Subfield)
            case Values():
                position = plan.outputs.index(column)
                return any(row[position] is None for row in plan.rows)
            case Series() | Resample():
                return False
            case Filter():
                return self.nullable(plan.input, column) and not _rejected(column, plan.conjuncts)
            case Compute():
                return self.nullable(plan.input, dict(plan.definitions).get(column, column))
            case Join():
                return self._joined_nullable(plan, column)
            case Aggregate():
                if (call := dict(plan.aggregates).get(column)) is None:
                    return self.nullable(plan.input, dict(plan.keys)[column])
                if plan.keys and not call.filter and aggregate_traits(call).null_only_from_null:
                    return self.nullable(plan.input, call.args[0])
                return not aggregate_traits(call).counts
            case Sort() | Limit() | Exchange() | Panes():
                return self.nullable(plan.input, column)
            case Window():
                if (window_call := dict(plan.calls).get(column)) is None:
                    return self.nullable(plan.input, column)
                return not is_never_null(window_call)
            case Unnest():
                return self.nullable(plan.input, column)
            case PreviousRound() | Together():
                return True
            case UnionAll() | Recursive():
                position = plan.outputs.index(column)
                branches = zip(plan.inputs, plan.sources, strict=True)
                return any(self.nullable(branch, source[position]) for branch, source in branches)
            case Shared():
                return self.nullable(plan.input, dict(plan.outputs)[column])
            case _:
                assert_never(plan)

    def _joined_nullable(self, join: Join, column: Column) -> bool:
        if column == join.mark:
            return join.test is not None
        on_left = column in join.left.columns
        if join.kind is JoinKind.FULL or not (on_left or join.kind is JoinKind.INNER):
            return True
        if join.kind in (JoinKind.INNER, JoinKind.SEMI) and _rejected(column, join.conjuncts):
            return False
        return self.nullable(join.left if on_left else join.right, column)

    def _derive_keys(self, plan: Plan) -> Iterable[frozenset[Column]]:
        match plan:
            case Scan():
                read = {slot: column for column, slot in plan.slots}
                keys: list[tuple[Slot, ...]] = [(RowNumber.SLOT,), *self.table_keys(plan.table)]
                return [frozenset(read[s] for s in key) for key in keys if all(s in read for s in key)]
            case Values():
                return [_NO_COLUMNS] if len(plan.rows) <= 1 else []
            case Series():
                return [plan.columns] if plan.step else []
            case Filter():
                tests = filter(None, map(column_test, plan.conjuncts))
                fixed = {column for column, operator, _ in tests if operator == "="}
                return [key - fixed for key in self.unique_keys(plan.input)]
            case Compute():
                return [*self.unique_keys(plan.input), *self._renamed_keys(plan.input, plan.definitions)]
            case Join():
                return self._joined_keys(plan)
            case Aggregate():
                return [frozenset(dict(plan.keys)), *self._renamed_keys(plan.input, plan.keys)]
            case Exchange() | Together():
                return []
            case Limit(count=0 | 1):
                return [_NO_COLUMNS]
            case Sort() | Limit():
                return self.unique_keys(plan.input)
            case Window():
                return [*self.unique_keys(plan.input), *_numbered_keys(plan)]
            case Recursive():
                return [plan.columns] if plan.distinct else []
            case Resample():
                return [frozenset((plan.series, plan.step))]
            case UnionAll() | Unnest() | PreviousRound() | Panes():
                return []
            case Shared():
                return self._renamed_keys(plan.input, plan.outputs)
            case _:
                assert_never(plan)

    def _renamed_keys(self, plan: Plan, names: Iterable[tuple[Column, Expr]]) -> list[frozenset[Column]]:
        renamed = {source: column for column, source in names if isinstance(source, Column)}
        keys = self.unique_keys(plan)
        return [frozenset(renamed[column] for column in key) for key in keys if key <= renamed.keys()]

    def _joined_keys(self, join: Join) -> Iterable[frozenset[Column]]:
        left = self.unique_keys(join.left)
        if not join.kind.keeps_right_columns:
            return left
        right = self.unique_keys(join.right)
        if join.kind is JoinKind.FULL:
            return [ours | theirs for ours in left for theirs in right if ours and theirs]
        keys = [ours | theirs for ours in left for theirs in right]
        if join.kind is JoinKind.SINGLE or self.matches_at_most_once(join):
            keys += left
        left_is_unique = self._is_unique_on(join.left, [(key.left, key.null_safe) for key in join.keys])
        if right and left_is_unique and not self.is_dependent(join):
            keys += (key for key in right if key or join.kind is JoinKind.INNER)  # padding adds rows
        return keys

    def _is_unique_on(self, side: Plan, keys: Iterable[tuple[Expr, bool]]) -> bool:
        """Null-safe keys count only where there is no NULL, as rows with one may repeat."""
        exprs = (expr for expr, null_safe in keys if not (null_safe and self.nullable(side, expr)))
        return self.is_unique(side, {e for e in map(without_widening, exprs) if isinstance(e, Column)})

    def _derive_classes(self, plan: Plan) -> ColumnSets:
        match plan:
            case Scan() | Values() | Series() | UnionAll() | Recursive() | PreviousRound() | Resample():
                return ()
            case Together():
                return ()
            case Filter():
                return merge_classes((*self.equivalences(plan.input), *_identical(plan, plan.conjuncts)))
            case Compute():
                return self._with_renames(plan, plan.input, plan.definitions)
            case Join():
                left = self.equivalences(plan.left)
                if not plan.kind.keeps_right_columns:
                    return left
                equal = _identical(plan, plan.conjuncts) if plan.kind is JoinKind.INNER else ()
                classes = (*left, *self.equivalences(plan.right))
                return merge_classes((*classes, *equal)) if equal else classes
            case Aggregate():
                return self._with_renames(plan, plan.input, plan.keys)
            case Sort() | Limit() | Exchange() | Window() | Unnest() | Panes():
                return self.equivalences(plan.input)
            case Shared():
                return self._with_renames(plan, plan.input, plan.outputs)
            case _:
                assert_never(plan)

    def _with_renames(self, plan: Plan, source: Plan, names: Iterable[tuple[Column, Expr]]) -> ColumnSets:
        renames = (frozenset((new, old)) for new, old in names if isinstance(old, Column))
        classes = merge_classes((*self.equivalences(source), *renames))
        return tuple(visible for members in classes if len(visible := members & plan.columns) > 1)


def _numbered_keys(window: Window) -> list[frozenset[Column]]:
    """A row's number is unique within its partition."""
    if not all(isinstance(expr, Column) for expr in window.partition):
        return []
    numbers = (column for column, call in window.calls if is_row_number(call))
    return [columns_of((*window.partition, number)) for number in numbers]


def _rejected(column: Column, conjuncts: Iterable[Expr]) -> bool:
    return any(rejects_nulls(conjunct, column.columns) for conjunct in conjuncts)


def _identical(plan: Plan, conjuncts: Iterable[Expr]) -> list[frozenset[Column]]:
    """Equal floats and intervals need not be the same: 0.0 and -0.0, a month and thirty days."""
    return [
        pair
        for pair in equated_columns(conjuncts)
        if pair <= plan.columns and all(c.type.is_ordinal or c.type.form is Form.TEXT for c in pair)
    ]
