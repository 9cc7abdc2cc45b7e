"""A kernel is written while the one before it compiles, perhaps on a forecast of that one's result."""

import pytest

import oncedb
from oncedb.codegen import jit
from oncedb.codegen.assembly import ENTRY_POINT
from oncedb.errors import InternalError
from oncedb.execution import drafts, scheduler
from oracle import Pair

ROWS = """CREATE TABLE t AS SELECT i, i % 7 AS few, i / 8 AS spread, (i % 2) / 2 AS half,
    CASE WHEN i % 5 > 0 THEN 'n' || i % 11 END AS name FROM range(6000) r(i)"""


@pytest.fixture
def both(duck):
    with oncedb.connect(threads=2) as db:
        (pair := Pair(db, duck)).execute(ROWS)
        yield pair


@pytest.fixture
def events(both, monkeypatch):
    """Each write and each compile, as though no code were ever at hand."""
    events, write, compile_kernel = [], scheduler.write, scheduler.compile_kernel

    def writing(pipeline, results, forecasts):
        events.append("forecast" if forecasts else "write")
        return write(pipeline, results, forecasts)

    monkeypatch.setattr(scheduler, "write", writing)
    monkeypatch.setattr(drafts, "begin_compiling", lambda *a, **k: jit.begin_compiling(*a, **k) or True)
    monkeypatch.setattr(
        scheduler, "compile_kernel", lambda *a, **k: events.append("compile") or compile_kernel(*a, **k)
    )
    return events


def test_groups_are_read_by_a_kernel_written_on_a_forecast(both, events):
    both.check("SELECT few, name, count(*), avg(i) FROM t GROUP BY ALL HAVING sum(i) > 5 ORDER BY 1, 2")
    assert events == ["write", "forecast", "compile", "compile"]


def test_a_wrong_forecast_is_written_again(both, events):
    both.check("SELECT spread, count(*) FROM t WHERE (i + few) * 0 = i * 0 AND i + 1 > few GROUP BY spread")
    assert events == ["write", "forecast", "compile", "write", "compile"]


def test_independent_pipelines_compile_side_by_side(both, events):
    both.check("SELECT i + 1 FROM t WHERE few = 1 UNION ALL SELECT i * 2 FROM range(9) r(i)")
    assert events == ["write", "write", "compile", "compile"]


def test_one_thread_writes_nothing_ahead(both, events):
    both.execute("SET threads = 1")
    events.clear()
    both.check("SELECT few, max(spread) FROM t GROUP BY few")
    assert events == ["write", "compile", "write", "compile"]


def test_an_error_leaves_the_kernel_ahead_unused(both, events):
    with pytest.raises(oncedb.ConversionError):
        both.db.sql("SELECT few, sum((name || i)::INT) FROM t GROUP BY few").fetchall()
    assert events == ["write", "forecast", "compile"]
    both.check("SELECT few, sum(i) FROM t GROUP BY few")


@pytest.mark.parametrize("begun, wanted", [(False, False), (False, True), (True, False), (True, True)])
def test_code_that_was_begun_serves_unless_better_is_wanted(monkeypatch, begun, wanted):
    monkeypatch.setenv("ONCEDB_CODE_CACHE", "off")
    for helper in jit.AHEAD:
        helper.wait()
    compiler, text = jit._Compiler(), f"define i32 @{ENTRY_POINT}(ptr %0) {{ ret i32 5 }}"
    assert compiler.begin(text, optimize=begun)
    code = compiler.compile(text, optimize=wanted)
    assert (code.call(0), code.optimized) == (5, begun or wanted)
    assert not compiler.begin(text, optimize=wanted)


def test_faulty_text_is_reported_when_its_code_is_wanted():
    assert not jit.begin_compiling("nonsense", optimize=False)
    with pytest.raises(InternalError, match="does not compile"):
        jit.compile_kernel("nonsense", optimize=False)
