"""A process loads only what its statements need, and may load the rest from any thread."""

import gc
import subprocess
import sys

import pytest

import oncedb
from oncedb.functions.families import RARE_FAMILIES
from oncedb.loading import loading

NOT_FOR_A_JOIN = (
    *("pyarrow", "pandas", "regex", "yaml", "promql_parser", "sqlglot.dialects.mysql", "boto3", "urllib3"),
    *(f"oncedb.{name}" for name in ("sources", "git", "promql", "metrics", "workloads", "cluster", "server")),
    *(f"oncedb.{name}" for name in ("explain", "formats", "sql.mysql", "session.batches")),
    *(f"oncedb.session.statements.{name}" for name in ("writes", "copy", "load")),
    *(f"oncedb.functions.{family}" for family in RARE_FAMILIES if family != "promql.numbers"),
)


def printed_by(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_a_first_join_loads_nothing_that_it_does_not_need(tmp_path):
    with oncedb.connect(tmp_path) as db:
        db.sql("CREATE TABLE p AS SELECT i AS id, 'kind ' || i % 2 AS kind FROM range(10) r(i)")
        db.sql("CREATE TABLE c AS SELECT i % 10 AS p, DATE '2024-01-01' + i::INT AS day FROM range(100) r(i)")
    script = """
import sys, oncedb
db = oncedb.connect(sys.argv[1])
print(db.sql("SELECT count(*) FROM range(9) a(i) JOIN range(3) b(j) ON i % 3 = j").fetchall())
print(db.sql('''SELECT kind, count(*), round(avg(p)) FROM c JOIN p ON c.p = p.id
                WHERE year(day) = 2024 AND kind LIKE 'k%' GROUP BY kind ORDER BY kind DESC''').fetchall())
print(*sys.modules)
"""
    ranges, stored, modules = printed_by(script, tmp_path)
    assert (ranges, stored) == ("[(9,)]", "[('kind 1', 50, 5.0), ('kind 0', 50, 4.0)]")
    assert set(NOT_FOR_A_JOIN) & set(modules.split()) == set()


def test_each_module_imports_alone_what_it_needs_and_declares_no_function_unlisted():
    script = """
import importlib, pkgutil, oncedb, oncedb.loading
from oncedb.functions.families import all_functions
from oncedb.functions.registry import FUNCTIONS

def refuse(self, attribute):
    raise AssertionError(f"{self._name}.{attribute} is read during an import")

def overloads():
    return {name: len(function.overloads) for name, function in FUNCTIONS.items()}

oncedb.loading.deferred.__getattr__ = refuse
common = overloads()
all_functions()
listed = overloads()
print([name for name in common if common[name] != listed[name]], len(listed) > len(common))
for module in pkgutil.walk_packages(oncedb.__path__, "oncedb."):
    if not module.name.startswith(("oncedb.__main__", "oncedb.adapters.", "oncedb.git.", "oncedb.cluster")):
        importlib.import_module(module.name)
print(overloads().items() - listed.items())
"""
    assert printed_by(script) == ["[] True", "set()"]


def test_threads_and_forks_meet_no_half_loaded_module(tmp_path):
    (tmp_path / "t.csv").write_text("a\n1\n2\n")
    script = """
import os, sys, threading, warnings, oncedb
warnings.simplefilter("ignore", DeprecationWarning)
QUERIES = {
    "SELECT levenshtein('ab', 'b')": 1,
    "SELECT len(regexp_replace('ab', 'a', ''))": 1,
    f"SELECT sum(a) FROM '{sys.argv[1]}'": 3,
    "SET dialect = 'mysql'; SELECT `a` FROM (SELECT 7 DIV 2 AS a) t": 3,
    "CREATE TABLE t AS SELECT 5 AS a; FROM t": 5,
}
right = []

def ask(db, sql):
    right.append(db.sql(sql).fetchall() == [(QUERIES[sql],)])

threads = [threading.Thread(target=ask, args=(oncedb.connect(), sql)) for sql in [*QUERIES] * 2]
for thread in threads:
    thread.start()
if not (child := os.fork()):
    right.clear()
    for sql in QUERIES:
        ask(oncedb.connect(), sql)
    os._exit(right.count(True))
for thread in threads:
    thread.join()
print(right.count(True), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
    assert printed_by(script, tmp_path / "t.csv") == ["10 5"]


@pytest.mark.parametrize("enabled", [False, True])
def test_loading_leaves_the_collector_as_it_was(enabled):
    try:
        (gc.enable if enabled else gc.disable)()
        with pytest.raises(ImportError), loading():
            assert not gc.isenabled()
            raise ImportError
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
