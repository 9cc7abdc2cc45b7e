"""The positions in a row's frame: one span, or up to three if some rows are excluded."""

from __future__ import annotations

from oncedb.codegen import Bool, Int, SqlValue
from oncedb.columns.vectors import MAX_ROWS
from oncedb.errors import OutOfRangeError
from oncedb.execution.operators.window.current_row import CurrentRow
from oncedb.execution.structures.sorted_rows import Span, run_start
from oncedb.plan.expressions import Bound, Edge, Exclusion, Frame, FrameUnit, SortKey


def only_grows(frame: Frame) -> bool:
    """Whether every frame is a prefix of its partition."""
    return frame.start.edge is Edge.UNBOUNDED_PRECEDING and frame.exclusion is Exclusion.NO_OTHERS


def needs_peers(frame: Frame) -> bool:
    return frame.unit is not FrameUnit.ROWS or frame.exclusion in (Exclusion.GROUP, Exclusion.TIES)


def frame_spans(place: CurrentRow, frame: Frame) -> list[Span]:
    first = _edge(place, frame, frame.start, is_end=False)
    end = _edge(place, frame, frame.end, is_end=True).greatest(first)
    if frame.exclusion is Exclusion.NO_OTHERS:
        return [(first, end)]

    def clipped(span: Span) -> Span:
        return span[0].greatest(first).least(end), span[1].greatest(first).least(end)

    current = clipped((place.position, place.position + 1))
    gap = current if frame.exclusion is Exclusion.CURRENT_ROW else clipped(place.peers())
    return [(first, gap[0]), *([current] if frame.exclusion is Exclusion.TIES else []), (gap[1], end)]


def _edge(place: CurrentRow, frame: Frame, bound: Bound, *, is_end: bool) -> Int:
    if bound.edge in (Edge.UNBOUNDED_PRECEDING, Edge.UNBOUNDED_FOLLOWING):
        return place.end if is_end else place.start
    if bound.offset is None:
        return place.position + int(is_end) if frame.unit is FrameUnit.ROWS else place.peers()[is_end]
    offset, kernel = place.value(bound.offset), place.kernel
    if frame.key:
        return _by_value(place, frame, bound.edge, offset, is_end=is_end)
    what = f"the offset of {frame.unit.value} ... {bound.edge.value}"
    kernel.fail_if(~offset.valid, OutOfRangeError, f"{what} cannot be NULL")
    kernel.fail_if(offset.ordinal() < 0, OutOfRangeError, what + " cannot be negative, as {} is", offset)
    step = offset.ordinal().least(MAX_ROWS).within(0, MAX_ROWS)
    step = (-step if bound.edge is Edge.PRECEDING else step) + int(is_end)
    if frame.unit is FrameUnit.ROWS:
        return (place.position + step).greatest(place.start).least(place.end)
    id = (place.peer_id() + step).greatest(place.peer_id(place.start)).least(place.peer_id(place.end - 1) + 1)
    return run_start(kernel, place.rows.peers, id)


def _by_value(place: CurrentRow, frame: Frame, edge: Edge, target: SqlValue, *, is_end: bool) -> Int:
    """A binary search of the partition. A row whose key or offset is NULL has its peers as the limit."""
    assert frame.key
    kernel, key, peers = place.kernel, place.rows.keys[0], place.peers()
    current = place.value(frame.key)
    first, end = kernel.counter(peers[is_end]), kernel.counter(peers[is_end])
    with kernel.when(target.valid):
        ahead, behind = _in_order(key, current, target)
        wrong_way = ahead if edge is Edge.PRECEDING else behind
        kernel.fail_if(wrong_way, OutOfRangeError, f"the offset of RANGE ... {edge.value} cannot be negative")
        if edge is Edge.PRECEDING:
            first.value = place.start
        else:
            end.value = place.end
    with kernel.loop() as search:
        search.exit_if(first.value >= end.value)
        middle = (first.value + end.value) >> 1
        value = place.rows.value(kernel, frame.key, middle)
        before, after = _in_order(key, value, target)
        passed = kernel.select(value.valid, ~after if is_end else before, kernel.bool(key.nulls_first))
        first.value = kernel.select(passed, middle + 1, first.value)
        end.value = kernel.select(passed, end.value, middle)
    return first.value.within(0, MAX_ROWS)


def _in_order(key: SortKey, a: SqlValue, b: SqlValue) -> tuple[Bool, Bool]:
    """Whether `a` sorts before `b`, and whether after."""
    return (b.less(a), a.less(b)) if key.descending else (a.less(b), b.less(a))
