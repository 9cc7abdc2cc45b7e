"""Computing an expression once per entry, and gathering the result.

An entry is a value of a dictionary, one of a narrow range of integers or dates, or a parent row.
NULL, or no parent, is one more entry after the rest. If any entry raises, the expression is computed row
by row instead, where only the rows that reach it can raise.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

from oncedb import functions
from oncedb.codegen import Int, SqlValue
from oncedb.errors import ConversionError, InvalidInputError, OutOfMemoryError, OutOfRangeError
from oncedb.execution.collecting import collect
from oncedb.execution.kernel import Getter, Kernel
from oncedb.execution.pipeline import Stream
from oncedb.execution.readers import AnyVector, Reader, Reading, Reference
from oncedb.execution.row_scan import RowScan
from oncedb.execution.rows import Row
from oncedb.execution.run import Late, Run
from oncedb.execution.scope import Applied, Binding, Bounds, Derived, Gathered, Scope, Streamed, exact_bounds
from oncedb.execution.sorting import as_binary
from oncedb.functions.python_functions import PYTHON_FUNCTIONS
from oncedb.plan.arrow import from_arrow, numbers_of
from oncedb.plan.expressions import Call, Column, Expr, Parameter, map_args, new_column
from oncedb.plan.gathering import to_text
from oncedb.plan.sizes import size_of
from oncedb.plan.types import BLOB, INTEGER, Form
from oncedb.plan.vectors import MAX_ROWS, Coded, Packed, Text, Vector, integer_dtype, padded, round_range

_COSTLY = 10
_ROWS_PER_ENTRY = 2
_ROWS_PER_STRING = 8
_LEAST_ROWS = 2000  # fewer do not repay another kernel
_ENTRY = new_column("entry", BLOB)


@dataclass(frozen=True)
class _Table:
    entry: Column  # a dictionary column, or a position: a row number, or a distance from the least value
    count: Getter[int]
    values: Late[AnyVector | None]
    vector: Late[AnyVector]
    is_kept: Getter[bool] = lambda _: False  # from an earlier evaluation of a workload, or for a later one

    @cached_property
    def bounds(self) -> Late[Bounds | None]:
        return self.vector.map(exact_bounds)

    @cached_property
    def without_null_entry(self) -> Late[AnyVector]:
        """For an entry that is never NULL. Often that alone has a NULL result, so no flags need be read."""

        def vector(run: Run) -> AnyVector:
            whole = self.vector(run)
            if isinstance(whole, Packed) or whole.valid is None or not whole.valid[: self.count(run)].all():
                return whole
            return replace(whole, valid=None)

        return Late(vector)


def tabulate(row: Row, expr: Expr) -> Reading | None:
    """`expr` gathered from its value per entry, where that is less work."""
    scope, kernel = row.scope, row.kernel
    if not (isinstance(expr, Call) or scope.applied(expr)):
        return None
    if row.expected < _LEAST_ROWS and not kernel.keeps:
        return None
    if expr not in scope.tables:
        scope.tables[expr] = list(_tables(scope, expr))
    for table in scope.tables[expr]:
        if _is_worthwhile(row, table):
            count = kernel.integer(table.count)
            kernel.tabulated[expr] = table.bounds
            entry = row.read(table.entry)
            position = entry.position if isinstance(entry, Reference) else entry.ordinal()
            vector = table.without_null_entry if entry.valid.constant is True else table.vector
            return Reader.of(kernel, vector, expr.type).read(kernel.select(entry.valid, position, count))
    return None


def read_as_key(row: Row, expr: Expr) -> Reading:
    """Where many rows share few stored strings, equal strings come with equal positions."""
    reading, kernel = row.read(expr), row.kernel
    if not isinstance(reading, Reference) or reading.distinct or row.expected < _LEAST_ROWS:
        return reading
    texts, most = reading.entries, row.expected / _ROWS_PER_STRING
    if ("coded", expr) not in kernel.memo:  # once, so that every reading of the key has the same form
        few = kernel.assume(
            lambda run: 0 < len(texts(run)) <= most and run.memory.is_piece(8 * size_of(texts(run)))
        )
        kernel.memo["coded", expr] = (
            texts.map(lambda text: _coded(replace(to_text(text), valid=None))) if few else None
        )
    if (coded := kernel.memo["coded", expr]) is None:
        return reading
    return Reader.of(kernel, coded, expr.type).read(reading.safe_position()).only_if(reading.valid)


def _is_worthwhile(row: Row, table: _Table) -> bool:
    most = row.expected / _ROWS_PER_ENTRY if row.expected >= _LEAST_ROWS else -1
    return row.kernel.assume(
        lambda run: (table.is_kept(run) or table.count(run) <= most) and table.values(run) is not None
    )


def _tables(scope: Scope, expr: Expr) -> Iterator[_Table]:
    if not (leaves := _leaves(scope, expr)) or scope.cost(expr, _COSTLY) < _COSTLY or _compares_codes(expr):
        return
    first, *others = leaves
    if not others and first.type.form is Form.TEXT and isinstance(binding := scope.bindings[first], Gathered):
        yield _per_dictionary_entry(scope, expr, first, binding.vector)
    if not others and (bounds := _known_bounds(scope, first)) and _is_built_in(scope, expr):
        yield _per_value(scope, expr, first, bounds)
    chains = [list(_row_numbers(scope, leaf)) for leaf in leaves]
    for number in chains[0]:
        if number in scope.parent_rows and all(number in chain for chain in chains):
            yield _table(scope, expr, number, scope.parent_rows[number], lambda position: Derived(position))
            return


def _leaves(scope: Scope, expr: Expr) -> frozenset[Column] | None:
    """The columns whose values settle that of `expr`; None if they do not."""
    if expr not in scope.leaves:
        found: frozenset[Column] | None = frozenset()
        if applied := scope.applied(expr):
            found = found if applied.closed and applied.args else None
        elif isinstance(expr, Column) and not isinstance(scope.bindings[expr], Derived):
            found = expr.columns
        elif functions.is_volatile(expr):
            found = None
        for operand in scope.operands(expr):
            if found is not None and isinstance(operand, Column | Call):
                below = _leaves(scope, operand)
                found = None if below is None else found | below
        scope.leaves[expr] = found
    return scope.leaves[expr]


def _compares_codes(expr: Expr) -> bool:
    """Whether it only combines comparisons with constants, which are quicker on the codes themselves."""
    if not isinstance(expr, Call):
        return False
    if expr.name in ("and", "or", "not"):
        return len(expr.args) <= 8 and all(map(_compares_codes, expr.args))
    return (
        expr.name in ("=", "<>", "in")
        and len(expr.args) <= 8
        and not any(isinstance(a, Call) for a in expr.args)
    )


def _row_numbers(scope: Scope, column: Column) -> Iterator[Column]:
    """The row numbers through which a column is gathered, nearest first."""
    while True:
        binding = scope.bindings[column]
        if isinstance(binding, Gathered):
            column = binding.row
        elif isinstance(binding, Derived) and isinstance(binding.expr, Column):
            column = binding.expr
        else:
            return
        yield column


def _per_dictionary_entry(scope: Scope, expr: Expr, column: Column, vector: Late[AnyVector]) -> _Table:
    def entries(of: AnyVector) -> AnyVector:
        return replace(of.entries, valid=None) if isinstance(of, Coded) else of

    texts = vector.map(entries)
    table = _table(
        scope, expr, column, lambda run: len(texts(run)), lambda position: Gathered(texts, position)
    )
    if any(isinstance(part, Parameter) or scope.applied(part) for part in scope.parts(expr)):
        return table
    key = _of_any_entry(scope, expr)

    def store(run: Run) -> dict[Expr, AnyVector | None] | None:
        return (
            run.kept.per_entry.get(of.entries) if run.kept and isinstance(of := vector(run), Coded) else None
        )

    def values(run: Run) -> AnyVector | None:
        if not run.kept or (kept := store(run)) is None:
            return table.values(run)
        if key not in kept:
            result = kept[key] = table.values(run)
            if isinstance(result, Coded):
                run.kept.per_entry[result.entries] = {}
        return kept[key]

    maybe = Late(values)
    return _Table(column, table.count, maybe, maybe.map(_certain), lambda run: store(run) is not None)


def _of_any_entry(scope: Scope, expr: Expr) -> Expr:
    """The same in every plan."""
    expr = scope.resolve(expr)
    return _ENTRY if isinstance(expr, Column) else map_args(expr, lambda arg: _of_any_entry(scope, arg))


def _known_bounds(scope: Scope, column: Column) -> Late[Bounds | None] | None:
    """Those of a table's own column, which cost nothing to find."""
    binding = scope.bindings[column]
    is_stored = isinstance(binding, Streamed) or (isinstance(binding, Gathered) and binding.stored)
    return scope.bounds(column) if is_stored and column.type.form is Form.INT else None


def _is_built_in(scope: Scope, expr: Expr) -> bool:
    """A user's function is called only on values that the table has."""
    calls = (part for part in scope.parts(expr) if isinstance(part, Call))
    return not any(call.name in PYTHON_FUNCTIONS for call in calls)


def _per_value(scope: Scope, expr: Expr, column: Column, bounds: Late[Bounds | None]) -> _Table:
    ends = bounds.map(lambda known: known or (0, MAX_ROWS))

    def least(kernel: Kernel) -> Int:
        return kernel.integer(lambda run: ends(run)[0], *kernel.assume(lambda run: round_range(*ends(run))))

    def distance(row: Row) -> SqlValue:
        number, valid = row.number(column)
        return SqlValue(INTEGER, (number - least(row.kernel)).within(0, MAX_ROWS), valid)

    def value(position: Column, row: Row) -> SqlValue:
        number, valid = row.number(position)
        low, high = row.kernel.assume(lambda run: round_range(*ends(run)))
        within = row.kernel.select(valid, number, row.kernel.int(0)) + least(row.kernel)
        return SqlValue(
            column.type,
            within.within(max(low, column.type.bounds[0]), min(high, column.type.bounds[1])),
            valid,
        )

    table = _table(
        scope,
        expr,
        column,
        lambda run: ends(run)[1] - ends(run)[0] + 1,
        lambda position: Applied((position,), partial(value, position)),
    )
    return replace(table, entry=scope.define("entry", INTEGER, Applied((column,), distance, closed=False)))


def _table(
    outer: Scope, expr: Expr, entry: Column, count: Getter[int], bind: Callable[[Column], Binding]
) -> _Table:
    scope = Scope(tabulate if entry in outer.parent_rows else None)
    scope.bindings.update(outer.bindings)
    source = RowScan(scope, lambda run: count(run) + 1, f"each {entry.label}")

    def position(row: Row) -> SqlValue:
        number = row.number(source.row)[0]
        return SqlValue(INTEGER, number, number < row.kernel.integer(count))

    scope.bindings[entry] = bind(scope.define("entry", INTEGER, Applied((source.row,), position)))
    computed = collect(Stream(source, scope), [expr])

    def values(run: Run) -> Vector | None:
        try:
            (vector,) = computed(run).vectors
        except (ConversionError, InvalidInputError, OutOfRangeError, OutOfMemoryError):
            return None
        return _coded(vector) if isinstance(vector, Text) else vector

    maybe = Late(values)
    return _Table(entry, count, maybe, maybe.map(_certain))


def _certain(vector: AnyVector | None) -> AnyVector:
    assert vector is not None
    return vector


def _coded(text: Text) -> Coded:
    """So that equal results have equal codes, and can be grouped and compared as numbers."""
    encoded = as_binary(text).dictionary_encode()
    entries = from_arrow(encoded.dictionary, BLOB)
    assert isinstance(entries, Text)
    codes = padded(numbers_of(encoded.indices), integer_dtype(0, len(entries)))
    return Coded(text.type, codes, replace(entries, type=text.type), text.valid)
