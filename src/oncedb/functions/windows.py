"""Window functions: the types that each takes and gives, and the meaning of a frame's offsets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BIGINT, DOUBLE, Kind, SqlType
from oncedb.errors import BindError, UnsupportedError
from oncedb.functions.aggregates.basic import aggregate, is_aggregate
from oncedb.functions.casts import cast
from oncedb.functions.nested.equality import as_keys
from oncedb.functions.resolution import call, unify
from oncedb.functions.traits import aggregate_traits
from oncedb.plan.expressions import (
    WHOLE_PARTITION,
    AggregateCall,
    Bound,
    Column,
    Edge,
    Exclusion,
    Expr,
    Frame,
    FrameUnit,
    Literal,
    SortKey,
    WindowCall,
)


@dataclass(frozen=True)
class WindowFunction:
    name: str
    about: str
    arguments: range
    type: SqlType | None  # None: that of its first argument
    framed: bool = False  # the others see their frame only if they have an ORDER BY among their arguments
    never_null: bool = False
    shifts: bool = False  # it reads another row, and takes `offset` and `default` by name too


_FUNCTIONS = (
    WindowFunction(
        "row_number", "The row's position in its partition, from 1.", range(1), BIGINT, never_null=True
    ),
    WindowFunction("rank", "The position of the row's first peer.", range(1), BIGINT, never_null=True),
    WindowFunction("dense_rank", "The rank without gaps.", range(1), BIGINT, never_null=True),
    WindowFunction("percent_rank", "(rank - 1) / (rows - 1).", range(1), DOUBLE, never_null=True),
    WindowFunction(
        "cume_dist", "The share of the rows up to the last peer.", range(1), DOUBLE, never_null=True
    ),
    WindowFunction("ntile", "ntile(n): which of n even parts holds the row.", range(1, 2), BIGINT),
    WindowFunction(
        "lag", "lag(x, offset = 1, default = NULL): x on an earlier row.", range(1, 4), None, shifts=True
    ),
    WindowFunction(
        "lead", "lead(x, offset = 1, default = NULL): x on a later row.", range(1, 4), None, shifts=True
    ),
    WindowFunction("first_value", "The value on the frame's first row.", range(1, 2), None, framed=True),
    WindowFunction("last_value", "The value on the frame's last row.", range(1, 2), None, framed=True),
    WindowFunction("nth_value", "nth_value(x, n): x on the frame's nth row.", range(2, 3), None, framed=True),
)
WINDOW_FUNCTIONS = {function.name: function for function in _FUNCTIONS}
_ALIASES = {"rank_dense": "dense_rank", "first": "first_value", "last": "last_value"}


def is_window(name: str) -> bool:
    """Whether the function exists only with OVER. Every aggregate may take OVER too."""
    return name in WINDOW_FUNCTIONS or name == "rank_dense"


def shifts(name: str) -> bool:
    return name in WINDOW_FUNCTIONS and WINDOW_FUNCTIONS[name].shifts


def is_never_null(call: WindowCall) -> bool:
    function = WINDOW_FUNCTIONS.get(call.name)
    return function.never_null if function else aggregate_traits(call).counts


def window(
    name: str,
    args: Sequence[Expr],
    define: Callable[[WindowCall], Column],
    *,
    window_order: Sequence[SortKey] = (),
    frame: Frame | None = None,
    distinct: bool = False,
    filter: Expr | None = None,
    order: Sequence[SortKey] = (),
    ignore_nulls: bool = False,
) -> Expr:
    """The function's value, as an expression over calls to which `define` gives columns of a Window.

    `window_order` is the ORDER BY after OVER, and `order` the one among the arguments. The offsets of
    `frame` are as written.
    """
    frame = _bound_frame(frame or Frame(), window_order)
    function = WINDOW_FUNCTIONS.get(name if distinct or filter else _ALIASES.get(name, name))
    if function is None:
        if not is_aggregate(name):
            raise BindError(f'"{name}" is neither a window function nor an aggregate')
        if ignore_nulls:
            raise BindError(f"IGNORE NULLS does not apply to the aggregate {name}")

        def framed(c: AggregateCall) -> Column:
            if c.order and c.name in ("arg_min", "arg_max", "mode"):
                raise UnsupportedError(f"ORDER BY among the arguments of {name} is not supported with OVER")
            return define(WindowCall(c.name, c.args, c.type, frame, c.distinct, c.filter, c.order))

        return aggregate(name, args, framed, distinct=distinct, filter=filter, order=order, in_window=True)
    if distinct or filter:
        raise BindError(
            f"{'DISTINCT' if distinct else 'FILTER'} does not apply to the window function {name}"
        )
    if len(args) not in function.arguments:
        raise BindError(f"{name} does not take {len(args)} arguments", hint=function.about)
    if ignore_nulls and function.type:
        raise BindError(f"IGNORE NULLS does not apply to {name}")
    if order and function.name == "dense_rank":
        raise UnsupportedError(f"ORDER BY among the arguments of {name} is not supported")
    if order and not function.framed and frame.exclusion is not Exclusion.NO_OTHERS:
        raise UnsupportedError(f"EXCLUDE is not supported for {name}")
    return define(
        WindowCall(
            function.name,
            _typed_arguments(function.name, args),
            function.type or args[0].type,
            frame if function.framed or order else WHOLE_PARTITION,
            order=as_keys(order),
            ignore_nulls=ignore_nulls,
        )
    )


def _typed_arguments(name: str, args: Sequence[Expr]) -> tuple[Expr, ...]:
    if name == "ntile":
        return (cast(args[0], BIGINT),)
    if name == "nth_value":
        return args[0], cast(args[1], BIGINT)
    if shifts(name):
        offset = cast(args[1], BIGINT) if len(args) > 1 else Literal(1, BIGINT)
        return args[0], offset, cast(args[2], args[0].type) if len(args) > 2 else Literal(None, args[0].type)
    return tuple(args)


def _bound_frame(frame: Frame, order: Sequence[SortKey]) -> Frame:
    start, end, edges = frame.start, frame.end, list(Edge)
    if start.edge is Edge.UNBOUNDED_FOLLOWING or end.edge is Edge.UNBOUNDED_PRECEDING:
        raise BindError("a frame cannot start at UNBOUNDED FOLLOWING, or end at UNBOUNDED PRECEDING")
    if edges.index(start.edge) > edges.index(end.edge):
        raise BindError(f"a frame that starts at {start.edge.value} cannot end at {end.edge.value}")
    if not frame.expressions:
        by_peers = frame.unit is not FrameUnit.ROWS
        if (start.edge is Edge.UNBOUNDED_PRECEDING and end.edge is Edge.UNBOUNDED_FOLLOWING) or (
            by_peers and not order
        ):
            return replace(WHOLE_PARTITION, exclusion=frame.exclusion)
        return frame
    if frame.unit is not FrameUnit.RANGE:
        return frame.map(lambda offset: cast(offset, BIGINT))
    if len(order) != 1:
        raise BindError("a RANGE frame with an offset needs exactly one ORDER BY expression")
    return _by_values(frame, order[0])


def _by_values(frame: Frame, key: SortKey) -> Frame:
    """`RANGE 5 PRECEDING` starts at the value `key - 5`."""
    if not key.expr.type.is_numeric and key.expr.type.base.kind not in _TEMPORAL:
        raise BindError(f"a RANGE frame with an offset cannot be ordered by {key.expr.type}")

    def value(bound: Bound) -> Expr:
        if not bound.offset:
            return key.expr
        return call(
            "-" if (bound.edge is Edge.PRECEDING) != key.descending else "+", [key.expr, bound.offset]
        )

    common, first, last = unify([key.expr, value(frame.start), value(frame.end)])
    start = Bound(frame.start.edge, frame.start.offset and first)
    return replace(frame, start=start, end=Bound(frame.end.edge, frame.end.offset and last), key=common)


_TEMPORAL = (Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ, Kind.INTERVAL, Kind.NULL)
