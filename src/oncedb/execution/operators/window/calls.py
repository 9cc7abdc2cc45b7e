"""The value of a window call on the current row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from oncedb.codegen import Bool, Int, SqlValue, choose
from oncedb.columns.vectors import MAX_ROWS
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BIGINT, DOUBLE
from oncedb.errors import InvalidInputError, UnsupportedError
from oncedb.execution.kernels.readers import Reader, Reading, fetched
from oncedb.execution.operators.window.counted import (
    Counted,
    counted,
    first_occurrences,
    total_size,
    without_repeats,
)
from oncedb.execution.operators.window.current_row import CurrentRow
from oncedb.execution.operators.window.frames import frame_spans, only_grows
from oncedb.execution.operators.window.listing import listed
from oncedb.execution.operators.window.moving import is_short, sorted_standings
from oncedb.execution.operators.window.ranking import Ranking
from oncedb.execution.operators.window.sliding import distinct_aggregate, distinct_quantile, mode
from oncedb.execution.operators.window.states import Totals
from oncedb.execution.structures.sorted_rows import SortedRows
from oncedb.functions import aggregate_traits
from oncedb.functions.aggregates import QUANTILES, as_written
from oncedb.physical.values import Value
from oncedb.plan.expressions import WHOLE_PARTITION, Literal, WindowCall

BY_PEERS = ("rank", "dense_rank", "percent_rank", "cume_dist")
_FIRST, _LAST = ("first_value", "first"), ("last_value", "last")
_CHOOSING = QUANTILES | {*_FIRST, *_LAST, "nth_value"}
_KEEPING_NULLS = {*_FIRST, *_LAST, "nth_value", "lag", "lead", "ntile", "list"}


@dataclass(frozen=True)
class WindowFunction:
    evaluate: Callable[[CurrentRow], Reading]
    needs: Sequence[Value[Any]]  # besides the sorted rows and their partitions


def window_function(rows: SortedRows, call: WindowCall) -> WindowFunction:
    among, slides = _counted(rows, call), call.distinct and not only_grows(call.frame)
    if call.name in ("list", "string_agg"):
        lists = rows.once(listed, call, among, slides)
        return WindowFunction(
            lambda place: Reader.of(place.kernel, lists, call.type).read(place.position), [lists]
        )
    if slides and call.name in ("last", "mode"):
        raise UnsupportedError(f"DISTINCT in {call.name} is not supported over a frame whose start moves")
    if slides or call.name == "mode":
        needs: list[Value[Any]] = [among.mask, rows.once(first_occurrences, among, call.args)]
        if aggregate_traits(call).quantile:
            needs.append(rows.once(Ranking, among, call.order).order)
            return WindowFunction(partial(_distinct_quantile, call=call, among=among), needs)
        return WindowFunction(partial(distinct_aggregate if slides else mode, call=call, among=among), needs)
    if call.name in _FROM_LINEUP:
        needs = [among.mask]
        if call.order:
            ranking = rows.once(Ranking, among, call.order)
            needs.append(ranking.equal_keys if call.name in BY_PEERS else ranking.order)
        return WindowFunction(lambda place: _FROM_LINEUP[call.name](place, call, _Lineup(place, call)), needs)
    totals = rows.once(Totals, call.aggregate, among)
    return WindowFunction(partial(totals.over, frame=call.frame), [among.mask, totals.states_for(call.frame)])


def _distinct_quantile(place: CurrentRow, call: WindowCall, among: Counted) -> Reading:
    return distinct_quantile(place, call, among, lambda size: _index(place, call, size)[0])


def _counted(rows: SortedRows, call: WindowCall) -> Counted:
    """Where frames only grow, DISTINCT just leaves out each value's later occurrences."""
    skips_nulls = call.args and (call.ignore_nulls or call.name not in _KEEPING_NULLS)
    among = rows.once(counted, call.args[0] if skips_nulls else None, call.filter)
    return rows.once(without_repeats, among, call.args) if call.distinct and only_grows(call.frame) else among


def _number(value: Int) -> SqlValue:
    return SqlValue.of(BIGINT, (value + 1).within(0, MAX_ROWS + 1))


def _share(part: Int, whole: Int) -> SqlValue:
    return SqlValue.of(
        DOUBLE, part.code.select(whole > 0, part.to_float() / whole.to_float(), part.code.float(0.0))
    )


class _Lineup:
    """The counted rows of the current frame, in the order of the call's own ORDER BY or else the window's."""

    def __init__(self, place: CurrentRow, call: WindowCall) -> None:
        self._place, self._among, self._frame = place, _counted(place.rows, call), call.frame
        self._ranks = self._among.ranks(place.kernel, frame_spans(place, call.frame))
        self._moving = None if call.frame == WHOLE_PARTITION else self._ranks
        self._ranking = place.rows.once(Ranking, self._among, call.order) if call.order else None
        self.size = total_size(self._ranks)

    def index(self) -> Int:
        """How many come before the current row. Here and in `ties`, a frame needs an order of its own."""
        place = self._place
        if self._ranking:
            return self._ranking.count_below(place, self._moving, self._ranking.standing(place))
        return self._among.rank(place.kernel, place.position) - self._ranks[0][0]

    def ties(self, *, end: bool) -> Int:
        """How many come before the rows that tie with the current one, or up to their `end`."""
        place = self._place
        if self._ranking:
            return self._ranking.count_below(place, self._moving, self._ranking.ties(place)[end])
        return place.peers()[end] - place.start

    def counts_current(self) -> Bool:
        return self._among.includes(self._place.kernel, self._place.position)

    def nth(self, index: Int) -> tuple[Int, Bool]:
        """The position of the one that `index` others come before, and whether there is one."""
        exists, index = (index >= 0) & (index < self.size), index.within(0, MAX_ROWS)
        place, kernel = self._place, self._place.kernel
        if self._ranking and is_short(kernel, self._frame):
            standings = sorted_standings(place, self._frame, self._among, self._ranking)
            standing = standings[kernel.select(exists, index, kernel.int(0))]
            return self._ranking.nth(place, None, standing, exists), exists
        if self._ranking:
            return self._ranking.nth(place, self._moving, index, exists), exists
        return self._among.nth(kernel, self._ranks, index, exists), exists


def _ntile(place: CurrentRow, call: WindowCall, lineup: _Lineup) -> SqlValue:
    """The first `rows % parts` parts have one row more than the others."""
    kernel, given = place.kernel, place.value(call.args[0])
    kernel.fail_if(
        given.valid & (given.ordinal() < 1), InvalidInputError, "ntile needs at least 1 part, not {}", given
    )
    rows, index = lineup.size, lineup.index()
    parts = given.ordinal().least(rows).greatest(1)
    size, larger = rows.quotient(parts), rows.remainder(parts)
    early = index < larger * (size + 1)
    part = kernel.select(early, index.quotient(size + 1), (index - larger).quotient(size))
    return _number(part).only_if(given.valid)


def _shifted(place: CurrentRow, call: WindowCall, lineup: _Lineup) -> Reading:
    kernel, (x, offset, default) = place.kernel, call.args
    given = place.value(offset)
    step = -given.ordinal() if call.name == "lag" else given.ordinal()
    step = step.least(MAX_ROWS).greatest(-MAX_ROWS)
    position, found = lineup.nth(lineup.index() + step - ((step > 0) & ~lineup.counts_current()).to_int())
    if not call.order:  # even under IGNORE NULLS
        position, found = kernel.select(step.equals(0), place.position, position), found | step.equals(0)
    value = place.read_at(x, position, found)
    if default != Literal(None, default.type):
        value = choose(found, fetched(kernel, value), place.value(default))
    return value.only_if(given.valid)


def _chosen(place: CurrentRow, call: WindowCall, lineup: _Lineup) -> Reading:
    index, given = _index(place, call, lineup.size)
    return place.read_at(call.args[0], *lineup.nth(index)).only_if(given)


_FROM_LINEUP: dict[str, Callable[[CurrentRow, WindowCall, _Lineup], Reading]] = {
    "count": lambda place, call, lineup: SqlValue.of(BIGINT, lineup.size),
    "row_number": lambda place, call, lineup: _number(lineup.index()),
    "rank": lambda place, call, lineup: _number(lineup.ties(end=False)),
    "dense_rank": lambda place, call, lineup: _number(place.peer_id() - place.peer_id(place.start)),
    "percent_rank": lambda place, call, lineup: _share(lineup.ties(end=False), lineup.size - 1),
    "cume_dist": lambda place, call, lineup: _share(lineup.ties(end=True), lineup.size),
    "ntile": _ntile,
    "lag": _shifted,
    "lead": _shifted,
    **dict.fromkeys(_CHOOSING, _chosen),
}


def _index(place: CurrentRow, call: WindowCall, size: Int) -> tuple[Int, Bool]:
    """Which of a frame's `size` rows the call takes, from 0, and whether it takes any."""
    kernel, always = place.kernel, place.kernel.bool(True)
    if call.name in _FIRST:
        return kernel.int(0), always
    if call.name in _LAST:
        return size - 1, always
    if call.name == "nth_value":
        given = place.value(call.args[1])
        return given.ordinal() - 1, given.valid
    assert isinstance(call.args[1], Literal)
    fraction = call.args[1].value
    assert isinstance(fraction, float)
    if call.name == "quantile_disc":
        exact = as_written(fraction)
        return ((size * exact.numerator - 1) // exact.denominator).greatest(0), always
    rounded = ((size - 1).to_float() * fraction).apply("floor" if call.name == "quantile_below" else "ceil")
    return rounded.to_int(-1, MAX_ROWS), always
