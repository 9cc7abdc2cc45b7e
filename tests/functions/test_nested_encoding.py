"""The encoding of lists and structs: it loses nothing, keeps order, and has one spelling."""

import datetime as dt
import math
import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from oncedb.columns import nested
from oncedb.columns.arrow import arrow_type, from_arrow, sql_type, to_arrow
from oncedb.columns.datum import from_datums, show, to_datums, to_python
from oncedb.columns.nested_datum import member_types, pack, unpack
from oncedb.datatypes import types
from oncedb.datatypes.types import Kind, list_of, pack_interval, struct_of
from oncedb.errors import ConversionError, InvalidInputError, UnsupportedError
from oncedb.plan.literals import literal

# Each in ascending order.
LEAVES = {
    types.NULL: [],
    types.BOOLEAN: [False, True],
    types.TINYINT: [-128, -1, 0, 1, 127],
    types.UTINYINT: [0, 128, 255],
    types.INTEGER: [-(2**31), -1, 0, 2, 128, 2**31 - 1],
    types.BIGINT: [-(2**63), 0, 3, 2**63 - 1],
    types.UBIGINT: [0, 2**63, 2**64 - 1],
    types.HUGEINT: [-(2**127), -(2**64), -1, 0, 2**64, 2**127 - 1],
    types.decimal(9, 2): [-999_999_999, 0, 150],
    types.decimal(30, 2): [-(10**29), 0, 150],
    types.FLOAT: [-math.inf, -1.5, 0.0, 0.25, math.inf],
    types.DOUBLE: [-math.inf, -1e300, -5e-324, 0.0, 0.1, math.inf],
    types.VARCHAR: ["", "\0", "\0\0", "\1", "\2a", "\3", "\3\4", "\4", "a", "a\0", "ab", "é"],
    types.BLOB: [b"", b"\0", b"\3\7", b"\x80", b"\xff\0"],
    types.DATE: [-(2**31) + 1, 0, 19_000],
    types.TIMESTAMPTZ: [-1, 0, 10**15],
    types.INTERVAL: [
        pack_interval(*parts)
        for parts in [(-1, 0, 0), (0, -1, 5), (0, 0, -1), (0, 0, 10**11), (1, -2, 0), (0, 31, 0)]
    ],
}


def random_type(rng, depth=2):
    def member():
        return random_type(rng, depth - 1) if depth and rng.random() < 0.4 else rng.choice(list(LEAVES))

    return (
        list_of(member())
        if rng.random() < 0.6
        else struct_of((n, member()) for n in "abc"[: rng.randint(1, 3)])
    )


def random_value(rng, type):
    """A datum, and a key that sorts as it should."""
    if type.kind is Kind.NULL or rng.random() < 0.2:
        return None, (1,)
    if not type.is_nested:
        rank = rng.randrange(len(LEAVES[type]))
        return LEAVES[type][rank], (0, rank)
    count = rng.randrange(4) if type.kind is Kind.LIST else len(type.members)
    members = [random_value(rng, member) for _, member in zip(range(count), member_types(type), strict=False)]
    datum = pack([datum for datum, _ in members], type)
    assert unpack(datum, type) == [datum for datum, _ in members]
    return datum, (0, [key for _, key in members])


@pytest.mark.parametrize("seed", range(150))
def test_values_survive_arrow_and_sort_by_their_bytes(seed):
    rng = random.Random(seed)
    type = random_type(rng)
    values = [random_value(rng, type) for _ in range(rng.choice([0, 1, 40]))]
    datums = [datum for datum, _ in values]
    array = to_arrow(from_datums(datums, type))
    assert array.type == arrow_type(type)
    assert to_datums(from_arrow(array, type)) == datums
    assert to_datums(from_arrow(array[3:], type)) == datums[3:]
    present = [value for value in values if value[0] is not None]
    assert sorted(present) == sorted(present, key=lambda value: value[1])


def test_equal_floats_have_equal_bytes():
    type = list_of(types.DOUBLE)
    datums = to_datums(from_arrow(pa.array([[0.0], [-0.0], [math.nan], [-math.nan], [math.inf]]), type))
    assert datums[0] == datums[1] == pack([-0.0], type)
    assert datums[2] == datums[3] == pack([-math.nan], type) > datums[4]


@pytest.mark.parametrize(
    "arrow",
    [
        pa.large_list(pa.string()),
        pa.list_(pa.string(), 2),
        pa.list_view(pa.large_string()),
        pa.list_(pa.dictionary(pa.int8(), pa.string())),
    ],
)
def test_every_list_layout_of_arrow_is_read(arrow):
    rows = [["a", None], None, ["b", "a"]]
    assert to_arrow(from_arrow(pa.array(rows, arrow), sql_type(arrow))).to_pylist() == rows


def test_bytes_under_a_null_are_ignored():
    vector = from_datums([b"\1\1", pack([7], list_of(types.INTEGER))], list_of(types.INTEGER))
    hidden = type(vector)(vector.type, vector.offsets, vector.data, np.array([0, 1], np.uint8))
    offsets, elements = nested.elements(hidden)
    assert (offsets.tolist(), to_datums(elements)) == ([0, 0, 1], [7])


def test_struct_fields_are_matched_by_name():
    type = struct_of([("a", types.BIGINT), ("b", types.VARCHAR)])
    assert to_arrow(from_arrow(pa.array([{"b": "x"}]), type)).to_pylist() == [{"a": None, "b": "x"}]
    with pytest.raises(ConversionError, match='"c"'):
        from_arrow(pa.array([{"c": 1}]), type)


def test_a_list_of_a_type_that_we_lack_is_refused():
    with pytest.raises(UnsupportedError, match="decimal256"):
        sql_type(pa.list_(pa.decimal256(50, 0)))


@pytest.mark.parametrize(
    "value",
    [
        [],
        [1, None, 2**40],
        (1, 2.5),
        [Decimal("1.5"), 2],
        [[1], [], None, [2.5]],
        ["a b", "", "it's", "NULL", "x,y", " \\"],
        [dt.date(2020, 1, 2), dt.datetime(2020, 1, 2, 3)],
        {"a": [1], "select": {"b c": None}},
        [{"a": 1}, {"a": None}],
    ],
    ids=str,
)
def test_parameters_are_typed_and_spelled_as_in_duckdb(duck, value):
    found = literal(value)
    ours = str(found.type), show(found.value, found.type), to_python(found.value, found.type)
    assert [ours] == duck.execute("SELECT typeof($1), $1::VARCHAR, $1", [value]).fetchall()


def test_a_list_parameter_of_unlike_values_is_refused():
    with pytest.raises(InvalidInputError, match="cannot mix"):
        literal([1, "a"])
