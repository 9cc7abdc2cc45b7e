"""The functions of UUID and ENUM."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oncedb.codegen import Code, Int
from oncedb.columns.nested_datum import pack
from oncedb.columns.refined import spelled_uuids
from oncedb.datatypes.types import UINTEGER, USMALLINT, UTINYINT
from oncedb.errors import BindError, InvalidInputError
from oncedb.functions.batches import by_batch, by_row
from oncedb.functions.registry import Values, generated, rewritten
from oncedb.plan.expressions import Call, CastLiteral, Expr


@by_batch("uuid uuidv4 gen_random_uuid", "-> UUID", volatile=True, about="A random UUID.")
def _uuid(call: Call, args: Sequence[Values], rows: int) -> Values:
    raw = np.frombuffer(bytearray(os.urandom(16 * rows)), np.uint8).reshape(rows, 16)
    raw[:, 6], raw[:, 8] = raw[:, 6] & 0x0F | 0x40, raw[:, 8] & 0x3F | 0x80  # the version and the variant
    return spelled_uuids(raw, call.type)


@by_batch("uuidv7", "-> UUID", volatile=True, about="A UUID that starts with the time, and ends at random.")
def _uuid_of_time(call: Call, args: Sequence[Values], rows: int) -> Values:
    raw = np.frombuffer(bytearray(os.urandom(16 * rows)), np.uint8).reshape(rows, 16)
    raw[:, :6] = list((time.time_ns() // 10**6).to_bytes(6))
    raw[:, 6], raw[:, 8] = raw[:, 6] & 0x0F | 0x70, raw[:, 8] & 0x3F | 0x80
    return spelled_uuids(raw, call.type)


@by_row("uuid_extract_version", "UUID -> UINTEGER", about="The version of a UUID.")
def _version(uuid: str) -> int:
    return int(uuid[14], 16)


@by_row(
    "uuid_extract_timestamp", "UUID -> TIMESTAMPTZ", can_raise=True, about="The time in a UUID of version 7."
)
def _time(uuid: str) -> int:
    if _version(uuid) != 7:
        raise InvalidInputError(f"the UUID {uuid} is not of version 7")
    return int(uuid[:8] + uuid[9:13], 16) * 1000


def _labels(call: Call) -> tuple[str, ...]:
    if not (labels := call.args[0].type.labels):
        raise BindError(f"{call.name} takes an ENUM")
    return labels


def _bind_code(call: Call) -> Expr:
    count = len(_labels(call))
    return replace(
        call, type=next(type for type in (UTINYINT, USMALLINT, UINTEGER) if count <= type.bounds[1])
    )


@generated("enum_code", "ENUM -> ?", bind=_bind_code, about="The value's position in its type, from 0.")
def _code(code: Code, call: Call, position: Int) -> Int:
    return position.within(*call.type.bounds)


@rewritten("enum_first", "ENUM -> VARCHAR", about="The first value of the argument's type.")
@rewritten("enum_last", "ENUM -> VARCHAR", about="The last value of the argument's type.")
def _end(call: Call) -> Expr:
    return CastLiteral(_labels(call)[0 if call.name == "enum_first" else -1], call.type)


@rewritten("enum_range", "ENUM -> VARCHAR[]", about="All the values of the argument's type.")
def _range(call: Call) -> Expr:
    return CastLiteral(pack(_labels(call), call.type), call.type)
