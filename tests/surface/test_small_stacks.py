"""Deep statements on threads whose stacks are small."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import small_stacks
from commands import spawn

import oncedb
from oncedb import deep_stack


@pytest.mark.parametrize(
    ("cases", "kilobytes"),
    [("QUICK", 512), *(pytest.param("SLOW", size, marks=pytest.mark.slow) for size in (512, 8192))],
)
def test_deep_statements_run(cases, kilobytes):
    status, out, err = spawn(kilobytes, cases, command=[sys.executable, small_stacks.__file__])
    assert status == 0, err
    expected = {name: [value, value] for name, (_, value) in getattr(small_stacks, cases).items()}
    assert json.loads(out) == expected | {
        "parameter": False,
        "batch": 1400,
        "promql sum": 900,
        "promql brackets": 1,
    }


@pytest.fixture
def small_thread():
    usual = threading.stack_size(512 * 1024)
    with ThreadPoolExecutor(1) as pool:
        is_deep = pool.submit(deep_stack.has_deep_stack).result()
        threading.stack_size(usual)
        assert not is_deep
        yield lambda work, *args: pool.submit(work, *args).result()


def test_a_repeated_statement_stays_on_its_thread(small_thread):
    with oncedb.connect(threads=1) as db:
        db.sql("CREATE TABLE t AS SELECT 'a' AS s")
        db.create_function("thread", threading.get_ident, [], "HUGEINT", side_effects=True)
        seen = [
            small_thread(
                db.sql, "SELECT thread() + ? FROM t WHERE s IN ('a', 'b') AND s LIKE 'a%'", [0]
            ).fetchone()[0]
            for _ in range(3)
        ]
    assert [ident == small_thread(threading.get_ident) for ident in seen] == [False, True, True]


def test_a_cursor_s_transaction_belongs_to_the_thread_that_asked(db, small_thread):
    cursor = db.cursor()
    small_thread(cursor.execute, "BEGIN; CREATE TABLE t AS SELECT 1")
    small_thread(db.commit)
    assert db.sql("FROM t").fetchall() == [(1,)]
