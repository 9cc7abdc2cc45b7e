"""The same programs, with `import duckdb` and with `import oncedb as duckdb`."""

import pickle
import subprocess
import sys

import duckdb
import pandas as pd
import pytest
from duckdb_programs import PROGRAMS

import oncedb

QUICK = ("the_default_connection", "fetching_after_execute", "relations_by_name", "cursors", "errors")


def plain(value):
    if isinstance(value, pd.DataFrame):
        return [(n, str(c.dtype), c.astype(object).where(c.notna(), None).tolist()) for n, c in value.items()]
    return list(map(plain, value)) if isinstance(value, list | tuple) else value


@pytest.mark.filterwarnings("ignore:Arrow output")
@pytest.mark.parametrize(
    "program",
    [
        pytest.param(it, id=it.__name__, marks=[pytest.mark.slow] * (it.__name__ not in QUICK))
        for it in PROGRAMS
    ],
)
def test_a_program_finds_the_same(program, tmp_path, monkeypatch):
    found = []
    for module in (duckdb, oncedb):
        (folder := tmp_path / module.__name__).mkdir()
        monkeypatch.chdir(folder)
        found.append(list(map(plain, program(module))))
    assert found[1] == found[0]
    assert found[0] and all(each is not False for each in found[0])


def test_every_exception_name_is_there():
    names = {name for name in dir(duckdb) if name.endswith("Exception")} - {"ResourceInUseException"}
    assert [name for name in names if not issubclass(getattr(oncedb, name), oncedb.Error)] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "first", ["from oncedb import sql, cursor", "import oncedb.sql.names, oncedb.cursor"]
)
def test_functions_that_share_a_name_with_a_module(first):
    script = f"""{first}
import oncedb
from oncedb import cursor, sql
rows = sql("SELECT 7")
print(oncedb.sql("FROM rows").fetchall(), cursor().execute("FROM rows").fetchall(), oncedb.sql.names.MAIN)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("[(7,)] [(7,)] main\n", "")


def test_the_module_and_its_functions_can_be_sent_to_another_process():
    cloudpickle = pytest.importorskip("cloudpickle")
    task = pickle.loads(cloudpickle.dumps(lambda: oncedb.connect().sql("SELECT 1").fetchall()))
    assert task() == [(1,)]
    functions = [it for name in dir(oncedb) if name[0].islower() and callable(it := getattr(oncedb, name))]
    assert oncedb.sql in functions
    assert pickle.loads(pickle.dumps(functions)) == functions


def test_the_error_for_a_duckdb_file_has_a_line_that_moves_it(tmp_path):
    path = tmp_path / "it's.duckdb"
    with duckdb.connect(path) as theirs:
        theirs.execute("CREATE TABLE t (a INT PRIMARY KEY, s TEXT); INSERT INTO t VALUES (1, 'x'), (2, NULL)")
        theirs.execute("CREATE VIEW v AS FROM t WHERE a > 1")
    before = path.read_bytes()
    with pytest.raises(oncedb.UnsupportedError, match="is a DuckDB database") as raised:
        oncedb.connect(path)
    exec(raised.value.hint.splitlines()[-1], {})
    with oncedb.connect(tmp_path / "it's.oncedb") as ours:
        assert ours.sql("FROM t UNION ALL FROM v").fetchall() == [(1, "x"), (2, None), (2, None)]
    assert path.read_bytes() == before
