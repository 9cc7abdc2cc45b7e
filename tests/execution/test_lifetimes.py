"""Memory lives as long as a kernel has its address, and caches keep nothing that is outdated."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from oncedb.codegen import Buffer
from oncedb.columns.tables import Link
from oncedb.columns.vectors import address
from oncedb.execution.scheduler import compute
from oncedb.execution.structures.parallel_for import parallel_for
from oncedb.metrics import directory, head
from oncedb.metrics.runs import Rows
from oncedb.physical.values import NOTHING, Constant, Fact


def test_a_kernel_holds_an_array_that_nothing_else_does(db):
    made, alive = [], []

    def fresh():
        made.append(weakref.ref(array := np.zeros(4, np.int64)))
        return array

    def body(kernel, index):
        Buffer(kernel.pointer(Fact(fresh)), 8)[index] = index
        kernel.request(lambda *_: alive.append(made[-1]() is not None))
        return NOTHING

    compute(db._session._runner.new_run(), parallel_for("fill", Constant(4), body, ()))
    assert alive == [True] * 4
    assert made[-1]() is None


def test_two_queries_that_index_a_segment_at_once_each_keep_their_index(monkeypatch):
    both_inside, index, made = threading.Barrier(2, timeout=30), head.Index, {}

    def together(runs, listed, addresses):
        made[address(listed)] = weakref.ref(listed)
        both_inside.wait()
        return index(runs, listed, addresses)

    monkeypatch.setattr(head, "Index", together)
    rows = np.arange(100)
    samples = directory.Directory(head.Head(Rows(rows % 10, rows // 10, rows.astype(np.float64))))
    with ThreadPoolExecutor(2) as pool:
        places = list(pool.map(lambda _: samples.places(range(10), -1, 10), range(2)))
    listed = [each.words[directory.LEADING_WORDS + directory.OFFSETS] for each in places]
    assert [made[each]() is not None for each in listed] == [True, True]


@pytest.mark.slow
def test_plans_for_other_tables_keep_no_outdated_link(db):
    def links():
        gc.collect()
        return sum(type(each) is Link for each in gc.get_objects())

    db.sql(
        """CREATE TABLE other AS SELECT 1 AS n;
           CREATE TABLE shop AS SELECT i AS id FROM range(100) r(i);
           CREATE TABLE sale AS SELECT i % 100 AS shop FROM range(10000) r(i);
           ALTER TABLE sale ADD FOREIGN KEY (shop) REFERENCES shop (id) NOT ENFORCED"""
    )
    counts = []
    for turn in range(8):
        db.sql("INSERT INTO sale VALUES (7)")
        assert db.sql("SELECT count(*) FROM sale JOIN shop ON shop = id").fetchall() == [(10001 + turn,)]
        db.sql(f"SELECT n + {turn} FROM other").fetchall()
        counts.append(links())
    assert 0 < counts[-1] <= counts[1]
