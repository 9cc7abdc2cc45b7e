"""A conversion of literals is a literal, which an index can look up and a function can require."""

from __future__ import annotations

from contextlib import suppress

from oncedb.columns.datum import from_datums, to_datums
from oncedb.errors import Error
from oncedb.functions.resolution import compute_batch
from oncedb.plan.expressions import Call, CastLiteral, Expr, Literal


def folded(call: Call) -> Expr:
    """The `bind` of a function on batches. One that fails does so only if it is reached."""
    vectors = [from_datums([arg.value], arg.type) for arg in call.args if isinstance(arg, Literal)]
    if len(vectors) == len(call.args):
        with suppress(Error):
            return CastLiteral(to_datums(compute_batch(call, vectors, 1))[0], call.type)
    return call
