"""A program is data: it can be printed, and writing a kernel runs none of its tasks."""

import re
from functools import partial

import pytest

from oncedb.execution import NoTables, Resources, Run, scheduler
from oncedb.execution.kernels.pipeline import FusedPipeline
from oncedb.execution.runtime.results import Results, Unfinished
from oncedb.physical.tasks import Action, LoopVariable, either
from oncedb.physical.values import Constant, Fact, plus

JOIN = "SELECT town, sum(price) FROM sale JOIN store ON store = id WHERE size > 2 GROUP BY town ORDER BY 1"
QUERIES = [
    JOIN,
    "SELECT count(*) FROM sale WHERE store IN (SELECT id FROM store WHERE town LIKE '%1')",
    "SELECT upper(town), median(price), count(DISTINCT price) FROM sale JOIN store ON store = id GROUP BY 1",
    "SELECT id, sum(size) OVER (ORDER BY id ROWS 2 PRECEDING), min(size) OVER (PARTITION BY town) FROM store",
    "SELECT count(id), count(price) FROM sale FULL JOIN store ON store = id + 1 AND price < size",
    "WITH RECURSIVE t(n) AS (SELECT 1 UNION SELECT n + 1 FROM t JOIN store ON n = id) SELECT max(n) FROM t",
]


@pytest.fixture
def shop(both):
    both.execute(
        """CREATE TABLE store AS SELECT i AS id, 'town ' || i % 3 AS town, i % 7 AS size FROM range(100) r(i);
           CREATE TABLE sale AS SELECT i * 7 % 100 AS store, i % 97 AS price FROM range(20000) r(i)"""
    )
    return both


def program(db, sql, options=""):
    return db.sql(f"EXPLAIN ({options}FORMAT program) {sql}").fetchall()[0][1].splitlines()


@pytest.fixture
def written(monkeypatch):
    """Each pipeline whose kernel is written, with the kernel. Nothing may be called in the meantime."""
    seen, writing = [], []
    write, call = FusedPipeline.write, scheduler.call_in_chunks

    def watched(pipeline, kernel):
        seen.append((pipeline, kernel))
        writing.append(pipeline)
        try:
            return write(pipeline, kernel)
        finally:
            writing.pop()

    def checked(*arguments):
        assert not writing
        return call(*arguments)

    monkeypatch.setattr(FusedPipeline, "write", watched)
    monkeypatch.setattr(scheduler, "call_in_chunks", checked)
    return seen


def test_a_hash_join_waits_for_its_side_and_may_wait_for_a_bitmap_or_a_table(shop, written):
    assert program(shop.db, JOIN) == [
        "1. store -> filter -> collect",
        "2. keys of store -> bitmap; waits for 1",
        "3. keys of store -> join table; waits for 1; may wait for 2",
        "4. sale -> filter -> probe store -> aggregate; waits for 1; may wait for 2, 3",
        "5. groups -> collect; waits for 4",
        "6. sort; waits for 5",
        "7. pick from sorted; waits for 6",
        "result: #7",
    ]
    assert written == []


def test_a_link_join_is_no_step(shop):
    shop.db.sql("ALTER TABLE sale ADD FOREIGN KEY (store) REFERENCES store (id) NOT ENFORCED")
    assert program(shop.db, JOIN)[:2] == [
        "1. store -> filter -> bitmap",
        "2. sale -> filter -> aggregate; waits for 1",
    ]


def test_analyze_says_what_each_kernel_assumed_and_which_did_not_run(shop):
    lines = [line.strip() for line in program(shop.db, JOIN, "ANALYZE, ")]
    assert "assumes sale.price.layout = flat, 1-byte, 0 to 127" in lines
    assert "assumes keys of store are unique" in lines
    assert lines[lines.index("3. keys of store -> join table; waits for 1; may wait for 2") + 1] == "not run"


def test_a_recursion_repeats_its_step(shop):
    text = "\n".join(program(shop.db, QUERIES[-1]))
    step = re.search(r"(\d+)\. previous round ", text)[1]
    assert re.search(rf"recursion; waits for \d+; repeats (\d+, )*{step}\b", text)


@pytest.mark.parametrize("sql", QUERIES)
def test_writing_a_kernel_runs_no_pipeline_and_reads_only_named_facts(shop, written, sql):
    shop.check(sql)
    signatures = [kernel.signature for _, kernel in written]
    pending = [fact for each in signatures for fact in each.assumptions]
    pending += [fact for each in signatures for _, fact in (*each.integers, *each.words, *each.addresses)]
    assert pending
    while pending:
        if type(fact := pending.pop()) is Fact:
            function = fact.function.func if isinstance(fact.function, partial) else fact.function
            assert "<" not in function.__qualname__
        pending += fact.inputs


def test_a_kernel_is_written_once_if_it_guesses_a_table_s_layout_and_else_twice(shop, written):
    def writings(sql):
        written.clear()
        shop.check(sql)
        assert any(pipeline.source.label.startswith("each ") for pipeline, _ in written)
        return sum(pipeline.source.label == "sale" for pipeline, _ in written)

    assert writings("SELECT count(*) FROM sale WHERE price::TEXT LIKE '%7'") == 1
    assert writings("SELECT max(length(price::TEXT)) FROM sale") == 2


def counting(calls, name):
    return lambda run, *numbers: calls.append(name) or sum(numbers)


def test_a_fact_cannot_be_read_before_its_task_is_finished():
    task = Action("one", counting(calls := [], "one"), Constant(1))
    with pytest.raises(Unfinished):
        Results()[task.map(plus, amount=1)]
    assert calls == []


def test_only_the_chosen_task_runs_and_what_a_loop_does_not_change_runs_once():
    calls, run, number = [], Run(NoTables(), Resources(1, 2**30)), LoopVariable("number")
    steady = Action("steady", counting(calls, "steady"), Constant(10))
    varying = Action("varying", counting(calls, "varying"), steady, number)
    body = either(number, varying, Action("never", counting(calls, "never")))
    with scheduler.Scheduler(run) as running:
        assert [running.iterate(run, number, n, body) for n in (1, 2, 3)] == [11, 12, 13]
    assert calls == ["steady", "varying", "varying", "varying"]
