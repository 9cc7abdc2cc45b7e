"""Functions that are computed a file at a time, and whose results are Python's lists and tuples."""

from __future__ import annotations

import hashlib
import itertools
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from typing import Any

import numpy as np

from oncedb.columns import nested
from oncedb.columns.datum import from_datums, to_datums
from oncedb.columns.gathering import take
from oncedb.columns.vectors import Text, Vector
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Datum, Kind, SqlType
from oncedb.errors import BindError
from oncedb.functions.git import KEEPING
from oncedb.functions.registry import Bind, Implementation, Values, declare
from oncedb.git.kept import Kept
from oncedb.plan.expressions import Call, Expr, Literal

Row = tuple[Any, ...]
Compute = Callable[[Sequence[Row]], Iterable[Any]]  # a result for each row

_MOST_REMEMBERED = 16  # calls
_MOST_RECENT_BYTES = 1 << 24
_ROW_BYTES = 400


@dataclass(eq=False)
class _Recent:
    """What one thread has lately made of one call."""

    results: dict[Row, Datum] = field(default_factory=dict)
    contents: dict[Row, bytes] = field(default_factory=dict)  # the last, by length and the other arguments
    size: int = 0


_recent: weakref.WeakKeyDictionary[Call, dict[int, _Recent]] = weakref.WeakKeyDictionary()


def refuse(call: Call) -> Expr:
    """The `bind` of a function whose name starts with an underscore: it is for plans, not for SQL."""
    raise BindError(f'function "{call.name}" does not exist')


def declare_kept(
    name: str,
    *signatures: str,
    implementation: Implementation,
    about: str,
    bind: Bind | None = None,
    first: str = "BIGINT",
    can_raise: bool = False,
) -> None:
    """Declares a function, and what `with_session` makes of it, which takes the `first` arguments too."""
    declare(name, *signatures, bind=bind, about=about, can_raise=can_raise)
    KEEPING.update((name, signature.count(",") + 1) for signature in signatures)
    with_more = (f"{first}, {signature}" for signature in signatures)
    declare(f"_{name}", *with_more, implementation=implementation, bind=refuse, can_raise=can_raise)


def budget_of(call: Call) -> int:
    budget = call.args[0]
    assert isinstance(budget, Literal) and isinstance(budget.value, int)
    return budget.value


def vector_of(values: Sequence[Any], type: SqlType) -> Values:
    """A LIST is a list, and a STRUCT a tuple."""
    if not type.is_nested:
        return from_datums(values, type)
    valid = np.array([value is not None for value in values], np.uint8)
    if type.kind is Kind.LIST:
        offsets = nested.offsets_of(np.array([len(value or ()) for value in values], np.int64))
        elements = list(itertools.chain.from_iterable(filter(None, values)))
        return nested.lists(offsets, vector_of(elements, type.element), valid)
    fields = [
        vector_of([value and value[position] for value in values], member)
        for position, (_, member) in enumerate(type.members)
    ]
    return nested.structs(type, fields, len(values), valid)


def datums_of(values: Iterable[Any], type: SqlType) -> list[Datum]:
    return to_datums(vector_of(list(values), type))


def one_by_one(function: Callable[..., Any]) -> Compute:
    return lambda rows: itertools.starmap(function, rows)


def each_row(compute: Compute, call: Call, args: Sequence[Values], rows: int) -> Vector:
    """`compute` gives the datum of each distinct row that has no NULL.

    A call that is in a filter and in the result, or whose fields are read one by one, is computed for the
    same rows again straight away. So a thread keeps its last results.
    """
    columns = [to_datums(arg) * (rows // len(arg)) for arg in args]
    inputs = list(zip(*columns, strict=True))
    return _answer(compute, call, inputs, _recent_of(call), 0)


def each_file(
    kind: str, compute: Compute, content: int, check: Callable[[Sequence[Row]], None] | None = None
) -> Implementation:
    """As `each_row`, for a function of a file, whose results are kept by the hash of its content.

    `compute` gives Python's values. `content` is that argument's position after the budget, and it is passed
    as bytes, even if it is text. `check` sees the rows that are kept too.
    """

    def batch(call: Call, args: Sequence[Values], rows: int) -> Vector:
        kept, recent, others = Kept(budget_of(call)), _recent_of(call), list(args[1:])
        files = others.pop(content)
        columns: list[list[Any]] = [to_datums(arg) * (rows // len(arg)) for arg in others]
        columns.insert(content, _contents(files, columns, recent) * (rows // len(files)))

        def kept_or_computed(wanted: Sequence[Row]) -> Iterable[Any]:
            if check:
                check(wanted)
            if not kept.budget:
                return datums_of(compute(wanted), call.type)
            keys = [_digest(call.name, row, content) for row in wanted]
            results = [kept.load(kind, key, ...) for key in keys]
            if missing := [at for at, result in enumerate(results) if result is ...]:
                computed = datums_of(compute([wanted[at] for at in missing]), call.type)
                for at, result in zip(missing, computed, strict=True):
                    kept.save(kind, keys[at], result)
                    results[at] = result
            return results

        room = min(_MOST_RECENT_BYTES, kept.budget // 16)
        return _answer(kept_or_computed, call, list(zip(*columns, strict=True)), recent, room)

    return Implementation(on_batch=batch, costly=True)


def _digest(name: str, row: Row, content: int) -> bytes:
    """Not git's own hash, for which different contents can be made to agree."""
    digest = hashlib.sha256(repr((name, *row[:content], *row[content + 1 :])).encode())
    digest.update(row[content])
    return digest.digest()


def _contents(files: Values, others: Sequence[Sequence[Any]], recent: _Recent) -> list[bytes | None]:
    """From one commit to the next most files stay, and comparing is far quicker than copying and hashing.

    So content that was last seen with the same length and other arguments is given as that very object.
    """
    assert isinstance(files, Text)
    data, offsets, seen = files.data.data, files.offsets.tolist(), recent.contents
    found: list[bytes | None] = []
    keys = zip(np.diff(files.offsets).tolist(), *others, strict=False)
    for key, start, end in zip(keys, offsets, offsets[1:], strict=False):
        if (content := seen.get(key)) is None or not content.startswith(data[start:end]):
            content = seen[key] = data[start:end].tobytes()
            recent.size += end - start + _ROW_BYTES
        found.append(content)
    for row in () if files.valid is None else np.flatnonzero(files.valid == 0).tolist():
        found[row] = None
    return found


def _recent_of(call: Call) -> _Recent:
    if len(_recent) > _MOST_REMEMBERED:  # cached code keeps its calls alive
        _recent.clear()
    return _recent.setdefault(call, {}).setdefault(threading.get_ident(), _Recent())


def _answer(compute: Compute, call: Call, inputs: list[Row], recent: _Recent, room: int) -> Vector:
    """Once `recent` has outgrown its room, it is left with just this batch's results."""
    positions = dict(zip(dict.fromkeys(inputs), itertools.count()))
    known = recent.results
    if missing := [row for row in positions if row not in known and None not in row]:
        known.update(zip(missing, compute(missing), strict=True))
        recent.size += _ROW_BYTES * len(missing)
    if recent.size > room:
        recent.results = {row: known[row] for row in positions if row in known}
        recent.contents, recent.size = {}, 0
    distinct = from_datums(list(map(known.get, positions)), call.type)
    if len(positions) == len(inputs):
        return distinct
    return take(distinct, np.fromiter(map(positions.__getitem__, inputs), np.int32, len(inputs)))
