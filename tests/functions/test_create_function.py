"""Python functions, called from SQL."""

import datetime as dt
import itertools
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pyarrow.compute as pc
import pytest

import oncedb


def test_types_come_from_annotations_text_or_classes(db):
    def later(day: dt.date, days: int) -> dt.date:
        return day + dt.timedelta(days)

    db.create_function("Later", later)
    db.create_function("half", lambda x: x / 2, ["DECIMAL(4, 1)"], "DECIMAL(5,2)")
    db.create_function("words", str.split, [str], list[str])
    result = db.sql("SELECT later(DATE '2020-02-28', 2), HALF(1.5), words('a b'), half(NULL)")
    assert result.types[:3] == ["DATE", "DECIMAL(5,2)", "VARCHAR[]"]
    assert result.fetchall() == [(dt.date(2020, 3, 1), Decimal("0.75"), ["a", "b"], None)]


def test_it_may_return_whatever_a_parameter_can_be(db):
    values = [Path("/a"), UUID(int=1), np.datetime64("2020-01-02"), np.timedelta64(2000, "ns"), [Path("b")]]
    db.create_function("nth", values.__getitem__, [int], "VARCHAR")
    expected = ["/a", str(UUID(int=1)), "2020-01-02", "00:00:00.000002", "[b]"]
    assert [text for (text,) in db.sql("SELECT nth(i) FROM range(5) r(i) ORDER BY i")] == expected


def test_options(db):
    counter = itertools.count()
    db.create_function("twice", lambda x: pc.multiply(x, 2), [int], int, type="arrow")
    db.create_function("missing", lambda x: x is None, [int], bool, null_handling="special")
    db.create_function("inverse", lambda x: 1 / x, [int], float, exception_handling="return_null")
    db.create_function("ticket", lambda: next(counter), [], int, side_effects=True)
    sql = "SELECT twice(i), missing(i), inverse(i) FROM (VALUES (0), (2), (NULL)) v(i)"
    assert db.sql(sql).fetchall() == [(0, False, None), (4, False, 0.5), (None, True, None)]
    assert db.sql("SELECT count(DISTINCT ticket()) FROM range(50)").fetchone() == (50,)


def test_it_belongs_to_one_connection_until_replaced_or_removed(db):
    for step in (1, 2):
        db.create_function("bump", lambda x, step=step: x + step, [int], int)
        assert db.sql("SELECT sum(bump(i)) FROM range(3) r(i)").fetchone() == (3 + 3 * step,)
    with oncedb.connect() as other, pytest.raises(oncedb.ProgrammingError, match="bump"):
        other.sql("SELECT bump(1)")
    db.remove_function("BUMP")
    for use in (lambda: db.sql("SELECT sum(bump(i)) FROM range(3) r(i)"), lambda: db.remove_function("bump")):
        with pytest.raises(oncedb.ProgrammingError, match="bump"):
            use()


def test_its_exception_is_the_error_s_cause(db):
    db.create_function("inverse", lambda x: 1 / x, [int], float)
    with pytest.raises(oncedb.Error, match="inverse") as caught:
        db.sql("SELECT inverse(i) FROM range(2) r(i)")
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert db.sql("SELECT inverse(i) FROM range(2) r(i) WHERE i > 0").fetchall() == [(1,)]


def test_it_cannot_use_its_own_connection():
    with oncedb.connect(threads=4) as db, oncedb.connect() as other:
        db.create_function("own", lambda x: db.sql("SELECT 1").fetchone()[0], [int], int)
        db.create_function("another", lambda x: other.sql("SELECT ? + 1", [x]).fetchone()[0], [int], int)
        with pytest.raises(oncedb.Error, match="cannot use the connection"):
            db.sql("SELECT sum(own(i)) FROM range(1000000) r(i)")
        assert db.sql("SELECT sum(another(i)) FROM range(3) r(i)").fetchone() == (6,)


@pytest.mark.parametrize(
    "wrong",
    [
        {"name": "lower"},
        {"name": None},
        {"function": 3},
        {"parameters": "INTEGER"},
        {"parameters": ["INTEGR"]},
        {"return_type": None},
        {"return_type": object},
        {"return_type": "INTEGER); SELECT (1"},
        {"type": "pandas"},
    ],
    ids=str,
)
def test_wrong_arguments(db, wrong):
    with pytest.raises(oncedb.ProgrammingError):
        db.create_function(**{"name": "f", "function": lambda x: x, "return_type": int, **wrong})


def test_it_can_take_a_map(db):
    db.create_function("total", lambda counts: sum(counts.values()), ["MAP(VARCHAR, BIGINT)"], "BIGINT")
    assert db.sql("SELECT total(MAP {'a': 1, 'b': 2})").fetchall() == [(3,)]
    with pytest.raises(oncedb.BindError):
        db.sql("SELECT total([1])")
