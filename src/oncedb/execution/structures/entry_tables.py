"""Computing an expression once per entry, and gathering the result.

An entry is a value of a dictionary, one of a narrow range of integers or dates, or a parent row.
NULL, or no parent, is one more entry after the rest. If any entry raises, the expression is computed row
by row instead, where only the rows that reach it can raise.

Whether a table pays depends on how many rows reach the expression, which is known only as the kernel is
written. So these are the only pipelines that a program does not list beforehand; see `Kernel.guess`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from oncedb import functions
from oncedb.caching import cached_property
from oncedb.codegen import Int, SqlValue
from oncedb.columns.datum import from_datums
from oncedb.columns.gathering import to_text
from oncedb.columns.sizes import size_of
from oncedb.columns.vectors import (
    MAX_ROWS,
    Coded,
    Flat,
    Relation,
    Strings,
    Text,
    Vector,
    padded,
    round_range,
)
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BLOB, INTEGER, Form, SqlType
from oncedb.errors import ConversionError, InvalidInputError, OutOfMemoryError, OutOfRangeError
from oncedb.execution.arrays.dictionaries import dictionary_coded
from oncedb.execution.arrays.numbers import Bounds, exact_bounds
from oncedb.execution.kernels.expressions import Row
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.pipeline import Stream
from oncedb.execution.kernels.readers import AnyVector, Reader, Reading, Reference
from oncedb.execution.kernels.row_scan import RowScan
from oncedb.execution.kernels.scope import Applied, Binding, Derived, Gathered, Scope, Streamed
from oncedb.execution.runtime.run import RUN, Run
from oncedb.execution.structures.collect import collect
from oncedb.functions.python_functions import PYTHON_FUNCTIONS
from oncedb.physical.tasks import Attempt, Choice, Task
from oncedb.physical.values import Constant, Fact, Value, is_present, plus
from oncedb.plan.expressions import Call, Column, Expr, Literal, Parameter, map_args, new_column

_COSTLY = 10
_ROWS_PER_ENTRY = 2
_ROWS_PER_STRING = 8
_LEAST_ROWS = 2000  # fewer do not repay another kernel
_ENTRY = new_column("entry", BLOB)
_NEVER = Constant(False)
_ENTRY_ERRORS = ConversionError, InvalidInputError, OutOfRangeError, OutOfMemoryError


@dataclass(frozen=True)
class _Table:
    entry: Column  # a dictionary column, or a position: a row number, or a distance from the least value
    count: Value[int]
    vector: Task[Any]  # None if an entry raises
    is_cached: Value[bool] = _NEVER

    @cached_property
    def without_null_entry(self) -> Value[AnyVector]:
        return Fact(without_null_entry, self.vector, self.count)


def tabulate(row: Row, expr: Expr) -> Reading | None:
    """`expr` gathered from its value per entry, where that is less work."""
    scope, kernel = row.scope.original or row.scope, row.kernel
    if not (isinstance(expr, Call) or scope.applied(expr)):
        return None
    if row.expected < _LEAST_ROWS and not kernel.has_cache:
        return None
    if expr not in scope.tables:
        scope.tables[expr] = list(_tables(scope, expr))
    for table in scope.tables[expr]:
        if _is_worthwhile(row, table, expr):
            count = kernel.integer(table.count)
            kernel.tabulated[expr] = table.vector.map(exact_bounds)
            row.scope.bindings.setdefault(table.entry, scope.bindings[table.entry])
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
    if ("coded", expr) not in kernel.memo:  # once, so that every reading of the key has the same form
        few = kernel.assume(Fact(are_few_strings, RUN, reading.entries, most=row.expected / _ROWS_PER_STRING))
        kernel.memo["coded", expr] = reading.entries.map(coded_entries) if few else None
    if (coded := kernel.memo["coded", expr]) is None:
        return reading
    return Reader.of(kernel, coded, expr.type).read(reading.safe_position()).only_if(reading.valid)


def _is_worthwhile(row: Row, table: _Table, expr: Expr) -> bool:
    most = row.expected / _ROWS_PER_ENTRY if row.expected >= _LEAST_ROWS else -1
    if not row.kernel.assume(Fact(is_worth_tabulating, table.count, table.is_cached, most=most)):
        return False
    row.kernel.guess(table.vector, partial(_likely_results, expr.type, row.scope.applied(expr)))
    return row.kernel.assume(table.vector.map(is_present))


def _likely_results(type: SqlType, applied: Applied | None) -> Vector:
    """Its layout is that of most conditions' tables, whose kernels are therefore written only once."""
    vector = replace(from_datums([None], type), valid=padded(np.ones(1, np.uint8)))
    if isinstance(vector, Flat):
        if applied and applied.likely_range:
            return replace(vector, valid=None, bounds=applied.likely_range)
        return replace(vector, bounds=(0, 1)) if type.form is Form.BOOL else vector
    return dictionary_coded(to_text(vector))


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


def _per_dictionary_entry(scope: Scope, expr: Expr, column: Column, vector: Value[AnyVector]) -> _Table:
    texts = vector.map(entries_of)
    table = _table(scope, expr, column, texts.map(len), lambda position: Gathered(texts, position))
    if any(map(scope.applied, scope.parts(expr))):
        return table
    key, cached = Fact(with_values, RUN, expr=_of_any_entry(scope, expr)), Fact(cached_results, RUN, vector)
    stored = Fact(store_results, RUN, cached, table.vector, key)
    values = Choice(Fact(has_results, cached, key), Fact(results_of, cached, key), stored)
    return _Table(column, table.count, values, cached.map(is_present))


def _of_any_entry(scope: Scope, expr: Expr) -> Expr:
    """The same in every plan."""
    expr = scope.resolve(expr)
    return _ENTRY if isinstance(expr, Column) else map_args(expr, lambda arg: _of_any_entry(scope, arg))


def _known_bounds(scope: Scope, column: Column) -> Value[Bounds | None] | None:
    """Those of a table's own column, which cost nothing to find."""
    binding = scope.bindings[column]
    is_stored = isinstance(binding, Streamed) or (isinstance(binding, Gathered) and binding.stored)
    return scope.bounds(column) if is_stored and column.type.form is Form.INT else None


def _is_built_in(scope: Scope, expr: Expr) -> bool:
    """A user's function is called only on values that the table has."""
    calls = (part for part in scope.parts(expr) if isinstance(part, Call))
    return not any(call.name in PYTHON_FUNCTIONS for call in calls)


def _per_value(scope: Scope, expr: Expr, column: Column, bounds: Value[Bounds | None]) -> _Table:
    ends = bounds.map(or_widest)

    def least(kernel: Kernel) -> Int:
        return kernel.integer(ends.item(0), *kernel.assume(ends.map(rounded)))

    def distance(row: Row) -> SqlValue:
        number, valid = row.number(column)
        return SqlValue(INTEGER, (number - least(row.kernel)).within(0, MAX_ROWS), valid)

    def value(position: Column, row: Row) -> SqlValue:
        number, valid = row.number(position)
        low, high = row.kernel.assume(ends.map(rounded))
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
        ends.map(count_between),
        lambda position: Applied((position,), partial(value, position), needs=(ends,)),
    )
    return replace(table, entry=scope.define("entry", INTEGER, Applied((column,), distance, closed=False)))


def _table(
    outer: Scope, expr: Expr, entry: Column, count: Value[int], bind: Callable[[Column], Binding]
) -> _Table:
    scope = Scope(tabulate if entry in outer.parent_rows else None)
    scope.bindings.update(outer.bindings)
    source = RowScan(scope, count.map(plus, amount=1), f"each {entry.label}")

    def position(row: Row) -> SqlValue:
        number = row.number(source.row)[0]
        return SqlValue(INTEGER, number, number < row.kernel.integer(count))

    scope.bindings[entry] = bind(scope.define("entry", INTEGER, Applied((source.row,), position)))
    computed = collect(Stream(source, scope), [expr])

    return _Table(entry, count, Attempt(computed.map(results_per_entry), _ENTRY_ERRORS))


# The facts of a table


def is_worth_tabulating(entries: int, is_cached: bool, most: float) -> bool:
    return is_cached or entries <= most


def results_per_entry(computed: Relation) -> Vector:
    (vector,) = computed.vectors
    return dictionary_coded(vector) if isinstance(vector, Text) else vector


def without_null_entry(results: Vector, count: int) -> Vector:
    """For an entry that is never NULL. Often that alone has a NULL result, so no flags need be read."""
    if results.valid is None or not results.valid[:count].all():
        return results
    return replace(results, valid=None)


def entries_of(vector: AnyVector) -> AnyVector:
    return replace(vector.entries, valid=None) if isinstance(vector, Coded) else vector


def are_few_strings(run: Run, texts: Strings, most: float) -> bool:
    return 0 < len(texts) <= most and run.memory.is_piece(8 * size_of(texts))


def coded_entries(texts: Strings) -> Coded:
    return dictionary_coded(replace(to_text(texts), valid=None))


def or_widest(bounds: Bounds | None) -> Bounds:
    return bounds or (0, MAX_ROWS)


def rounded(bounds: Bounds) -> Bounds:
    return round_range(*bounds)


def count_between(bounds: Bounds) -> int:
    return bounds[1] - bounds[0] + 1


_Cached = dict[Expr, AnyVector | None] | None


def with_values(run: Run, expr: Expr) -> Expr:
    """In place of its parameters. Only a run that has a cache needs them."""
    if isinstance(expr, Parameter):
        return Literal(run.parameters[expr.index], expr.type)
    return map_args(expr, partial(with_values, run)) if run.cache else expr


def cached_results(run: Run, vector: AnyVector) -> _Cached:
    return run.cache.results_for(vector.entries) if run.cache and isinstance(vector, Coded) else None


def has_results(cached: _Cached, key: Expr) -> bool:
    return cached is not None and key in cached


def results_of(cached: _Cached, key: Expr) -> AnyVector | None:
    return cached[key] if cached else None


def store_results(run: Run, cached: _Cached, results: AnyVector | None, key: Expr) -> AnyVector | None:
    if run.cache and cached is not None:
        cached[key] = results
        if isinstance(results, Coded):
            run.cache.keep(results.entries)
    return results
