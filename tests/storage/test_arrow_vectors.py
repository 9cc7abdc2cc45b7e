"""Conversions between Arrow, vectors and Python values, checked against DuckDB."""

import datetime as dt
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from oncedb.columns.arrow import concat, flat_dtype, from_arrow, sql_type, take, to_arrow
from oncedb.columns.datum import from_datums, show, to_datums, to_python
from oncedb.columns.vectors import Coded, Flat, padded
from oncedb.datatypes import types
from oncedb.errors import ConversionError, InvalidInputError, UnsupportedError
from oncedb.plan.literals import literal

WORDS = ["a", None, "", "naïve text of some length", "a"]
ARRAYS = [
    pa.array([True, None, False, True]),
    *(pa.array([0, None, 2 ** (n - 1) - 1, -(2 ** (n - 1))], f"int{n}") for n in (8, 16, 32, 64)),
    *(pa.array([0, None, 2**n - 1], f"uint{n}") for n in (8, 16, 32, 64)),
    *(pa.array([0.1, None, -0.0, 1e20, 1e-5, float("inf")], t) for t in ("float32", "float64")),
    pa.array([Decimal("-1.25"), None, Decimal("0.05")], pa.decimal32(4, 2)),
    pa.array([Decimal("-1.25"), None, Decimal("0.05")], pa.decimal128(15, 2)),
    pa.array([Decimal("-0.5"), None], pa.decimal64(1, 1)),
    pa.array([Decimal(1 - 10**38), None, Decimal(2**64)], pa.decimal128(38, 0)),
    *(pa.array(WORDS, t) for t in (pa.string(), pa.large_string(), pa.string_view())),
    pa.array(WORDS).dictionary_encode(),
    pa.array(WORDS).dictionary_encode(null_encoding="encode"),
    pa.array([5, None, 5]).dictionary_encode(),
    *(pa.array([b"\x00'", None, b"\xffz"], t) for t in (pa.binary(), pa.binary(2), pa.binary_view())),
    pa.array([0, None, -719163, 4000000, 2**31 - 1], pa.date32()),
    pa.array([86400000, None, -86400000], pa.date64()),
    pa.array([1, None, 86399], pa.time32("s")),
    pa.array([1000, None], pa.time64("ns")),
    *(pa.array([-1000, None, 10**9], pa.timestamp(u, z)) for u in ("s", "ms", "us") for z in (None, "CET")),
    pa.array([-1500, None, 90_000_000], pa.duration("ms")),
    pa.array([(14, -3, -1500000), None, (0, 0, 0), (-1, 1, 0)], pa.month_day_nano_interval()),
    pa.nulls(3),
]


@pytest.fixture(scope="module")
def oracle():
    connection = duckdb.connect()
    connection.execute("SET TimeZone = 'UTC'")
    return connection


@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: str(array.type))
def test_values_and_their_text_are_duckdbs(array, oracle):
    sliced = pa.concat_arrays([array] * 5)[3:]
    chunked = pa.chunked_array([sliced, array[:0], array])
    type = sql_type(array.type)
    oracle.register("t", pa.table({"x": chunked}))
    expected = oracle.sql("SELECT x, coalesce(x::VARCHAR, 'NULL') FROM t").fetchall()

    vector = from_arrow(chunked, type)
    datums = to_datums(vector)
    assert [(to_python(datum, type), show(datum, type)) for datum in datums] == expected
    assert to_datums(from_datums(datums, type)) == datums
    assert to_datums(from_arrow(to_arrow(vector), type)) == datums
    assert to_datums(take(vector, np.array([2, 0, 2]))) == [datums[2], datums[0], datums[2]]
    pieces = [take(vector, slice(2, 5)), take(vector, slice(0, 0)), take(vector, slice(None, None, -1))]
    assert to_datums(concat(pieces)) == datums[2:5] + datums[::-1]
    if isinstance(vector, Flat):
        assert vector.data.dtype == flat_dtype(type)


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, 1, 2**31, 2**63, -(2**100), 1.5, "é", b"\0"),
        *map(Decimal, ("1.50", "-0.001", "1E+3", "0", "1" * 38, "1" * 40, "0." + "1" * 38)),
        *(dt.date(2020, 2, 29), dt.datetime(1969, 1, 1, 1, 1, 1, 5), dt.time(1, 2), dt.timedelta(-1, 5)),
        dt.datetime(2020, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=2))),
    ],
    ids=repr,
)
def test_parameters_are_typed_as_in_duckdb(value, oracle):
    [(name, expected)] = oracle.execute("SELECT typeof($1), $1", [value]).fetchall()
    result = literal(value)
    assert (str(result.type), to_python(result.value, result.type)) == (name.strip('"'), expected)


@pytest.mark.parametrize("repeats", [1, 5000])
def test_codes_are_spelled_out_and_stay_codes_when_gathered(repeats):
    entries = from_datums(["xy", "z"], types.VARCHAR)
    codes, valid = (padded(np.tile(a, repeats), t) for a, t in (([1, 0, 0], "i1"), ([1, 0, 1], "u1")))
    coded = Coded(types.VARCHAR, codes, entries, valid)
    assert to_arrow(coded).equals(pa.array(["z", None, "xy"] * repeats))
    assert isinstance(concat([take(coded, np.array([2])), coded]), Coded)
    assert to_datums(concat([take(coded, slice(0, 2)), entries])) == ["z", None, "xy", "z"]


def test_narrow_integers_widen_to_their_type():
    narrow = padded(np.array([-5, 7], np.int8))
    assert to_arrow(Flat(types.decimal(30, 1), narrow)).to_pylist() == [Decimal("-0.5"), Decimal("0.7")]
    assert to_arrow(Flat(types.HUGEINT, narrow)).equals(pa.array([-5, 7], pa.decimal128(38, 0)))


def test_nulls_hold_nothing():
    mask = pa.py_buffer(b"\x01")
    numbers = pa.Array.from_buffers(pa.int32(), 2, [mask, pa.array([1, 9], pa.int32()).buffers()[1]])
    words = pa.Array.from_buffers(pa.string(), 2, [mask, *pa.array(["a", "junk"]).buffers()[1:]])
    assert from_arrow(numbers, types.INTEGER).data.tolist() == [1, 0]
    assert from_arrow(words, types.VARCHAR).offsets.tolist() == [0, 1, 1]
    assert from_arrow(numbers[:1], types.INTEGER).valid is None
    assert from_arrow(numbers[:1], types.INTEGER, nullable=True).valid.tolist() == [1]


def test_values_that_do_not_fit_are_refused():
    with pytest.raises(UnsupportedError, match="sparse_union"):
        sql_type(pa.sparse_union([pa.field("a", pa.int64())]))
    with pytest.raises(ConversionError, match="300 is out of range for TINYINT"):
        from_arrow(pa.array([300]), types.TINYINT)
    with pytest.raises(ConversionError, match="out of range for DECIMAL"):
        from_arrow(pa.array([2**64], pa.decimal128(38, 0)).view(pa.decimal128(4, 0)), types.decimal(4, 0))
    with pytest.raises(ConversionError, match="out of range for TIMESTAMP"):
        from_arrow(pa.array([2**60], pa.timestamp("s")), types.TIMESTAMP)
    with pytest.raises(ConversionError, match="UTF8"):
        from_arrow(pa.array([b"\xff"]).view(pa.string()), types.VARCHAR)
    with pytest.raises(InvalidInputError, match="NULL"):
        from_arrow(pa.array([1, None]), types.BIGINT, nullable=False)
