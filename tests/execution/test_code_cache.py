"""Machine code kept on disk, and code that is optimized after its first use."""

import errno
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import oncedb
from oncedb.codegen import code_files, jit
from oncedb.codegen.assembly import ENTRY_POINT
from oncedb.codegen.background import BACKGROUND


def returning(value):
    return f"define i32 @{ENTRY_POINT}(ptr %0) {{ ret i32 {value} }}"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    BACKGROUND.wait()
    monkeypatch.setenv("ONCEDB_CODE_CACHE", str(tmp_path / "code"))
    return tmp_path / "code"


@pytest.fixture
def compiled(folder, monkeypatch):
    """For each real compile, whether it optimized. Queries start with no code in memory."""
    calls, real, compiler = [], jit.Translation, jit._Compiler()
    monkeypatch.setattr(jit, "Translation", lambda *args: calls.append(args[1]) or real(*args))
    monkeypatch.setattr("oncedb.execution.scheduler.compile_kernel", compiler.compile)
    monkeypatch.setattr("oncedb.execution.drafts.begin_compiling", compiler.begin)
    return calls


def run_afresh(value=7, optimize=False):
    """As a new process would."""
    code = jit._Compiler().compile(returning(value), optimize=optimize)
    assert code.call(0) == value


def run_script(script):
    environment = os.environ | {"PYTHONPATH": str(Path(oncedb.__file__).parents[1])}
    return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True, timeout=60)


@pytest.mark.slow
def test_a_second_process_compiles_nothing_and_imports_little(folder):
    script = """if True:
        import sys, oncedb
        slow = 'pandas numpy.random aiohttp distributed promql_parser oncedb.workloads'
        {}
        print(oncedb.connect().sql('''
            SELECT (a.i % 3)::TEXT || 'x' AS s, count(*), max(round(exp(b.i / 100)))
            FROM range(100) a(i) JOIN range(50) b(i) ON a.i::TEXT = b.i::TEXT GROUP BY s ORDER BY s
        ''').fetchall(), [name for name in slow.split() if name in sys.modules])
    """
    expected = "[('0x', 17, 2.0), ('1x', 17, 2.0), ('2x', 16, 2.0)] []\n"
    assert run_script(script.format("")) == expected
    assert run_script(script.format("from oncedb.codegen import jit; jit.Translation = None")) == expected
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_optimized_code_serves_for_quick_but_not_the_reverse(compiled):
    for optimize in (False, False, True, True):
        run_afresh(1, optimize)
    run_afresh(2, optimize=True)
    run_afresh(2, optimize=False)
    assert compiled == [False, True, True]


@pytest.mark.parametrize(
    "name, other",
    [
        ("__version__", "0"),
        ("llvm.llvm_version_info", (1, 0, 0)),
        ("llvm.get_host_cpu_name", lambda: "other"),
        ("host_features", frozenset),
    ],
)
def test_code_from_another_toolchain_or_processor_is_not_used(compiled, monkeypatch, name, other):
    run_afresh()
    monkeypatch.setattr(jit, "_toolchain", jit._toolchain.__wrapped__)
    monkeypatch.setattr(f"oncedb.codegen.jit.{name}", other)
    run_afresh()
    assert len(compiled) == 2


def swap_for_link(file):
    file.symlink_to(file.rename(file.with_name("elsewhere")))


def swap_for_other_kernel(file):
    run_afresh(8)
    (other,) = set(file.parent.iterdir()) - {file}
    other.replace(file)


SPOILERS = {
    "empty": lambda file: file.write_bytes(b""),
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:-1]),
    "changed": lambda file: file.write_bytes(file.read_bytes().replace(b"ELF", b"ELG") + b"\0"),
    "writable by the group": lambda file: file.chmod(0o620),
    "writable by all": lambda file: file.chmod(0o602),
    "a link": swap_for_link,
    "another kernel": swap_for_other_kernel,
    "a pipe": lambda file: (file.unlink(), os.mkfifo(file, 0o600)),
}


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_a_file_that_cannot_be_trusted_is_replaced(folder, compiled, spoil):
    run_afresh()
    spoil(*folder.iterdir())
    compiled.clear()
    run_afresh()
    run_afresh()
    assert len(compiled) == 1


@pytest.mark.parametrize("problem", ["writable", "foreign"])
def test_a_folder_that_is_not_private_is_neither_read_nor_written(folder, compiled, monkeypatch, problem):
    run_afresh()
    if problem == "writable":
        folder.chmod(0o777)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    run_afresh()
    run_afresh(8)
    assert len(compiled) == 3 and len(list(folder.iterdir())) == 1


def test_a_cache_that_cannot_be_written_fails_nothing(folder, monkeypatch):
    folder.write_text("a file is in the way")
    run_afresh()
    folder.unlink()

    def full(*args, **options):
        raise OSError(errno.ENOSPC, "no space")

    monkeypatch.setattr(os, "replace", full)
    run_afresh()
    assert not list(folder.iterdir())


def test_where_the_cache_is(monkeypatch):
    def place(**variables):
        for name in ("ONCEDB_CODE_CACHE", "XDG_CACHE_HOME"):
            monkeypatch.setenv(name, variables.get(name, ""))
        return code_files.folder()

    BACKGROUND.wait()
    monkeypatch.setenv("HOME", "/home/someone")
    assert place() == place(XDG_CACHE_HOME="relative") == "/home/someone/.cache/oncedb/code"
    assert place(XDG_CACHE_HOME="/caches") == "/caches/oncedb/code"
    assert place(XDG_CACHE_HOME="/caches", ONCEDB_CODE_CACHE="/code") == "/code"
    assert place(ONCEDB_CODE_CACHE="off") is None


def test_the_files_used_longest_ago_go_and_others_stay(folder, monkeypatch):
    monkeypatch.setattr(code_files, "MOST_BYTES", 3 * 4096)
    keys = [bytes([number]) * 16 for number in range(1, 7)]
    for age, key in enumerate(keys):
        code_files.store(key, b"code")
        os.utime(folder / f"{key.hex()}.code", (age, age))
    (folder / "notes.txt").write_text("not the cache's")
    os.utime(folder / "notes.txt", (0, 0))
    assert code_files.load(keys[0]) == b"code"
    code_files.store(bytes(16), b"this key asks for a trim")
    assert [bool(code_files.load(key)) for key in keys] == [True, False, False, False, True, True]
    assert (folder / "notes.txt").exists()


def test_no_text_of_a_query_or_a_table_is_written(db, folder, compiled):
    db.sql("CREATE TABLE zqzqtable AS SELECT 'zqzq' || i % 9 AS zqzqcolumn FROM range(5000) r(i)")
    db.sql(
        """SELECT zqzqcolumn || 'zqzq', count(*) FROM zqzqtable
        WHERE zqzqcolumn IN ('zqzq1', 'zqzq2') OR zqzqcolumn LIKE 'zqzq%zqzq_' OR zqzqcolumn > ?
           OR contains(zqzqcolumn, 'zqzq') OR starts_with(zqzqcolumn, 'zqzq') GROUP BY ALL""",
        ["zqzq"],
    )
    assert compiled and not any(b"zqzq" in path.read_bytes() for path in folder.iterdir())


def test_code_is_optimized_once_it_is_used_again(db, compiled):
    sql, expected = "SELECT i FROM range(100000) r(i) WHERE i * i = 49", [(7,)]
    assert db.sql(sql).fetchall() == expected
    BACKGROUND.wait()
    assert compiled == [False]
    for _ in range(2):
        assert db.sql(sql).fetchall() == expected
        BACKGROUND.wait()
        assert compiled == [False, True]


@pytest.mark.parametrize("condition, at_once", [("i < 9", False), ("i >= 9", True)])
def test_a_long_scan_that_few_rows_pass_is_optimized_only_after_its_query(
    db, request, monkeypatch, condition, at_once
):
    db.sql("CREATE TABLE t AS SELECT i * 7919 % 100000 AS i FROM range(100000) r(i)")
    monkeypatch.setattr("oncedb.execution.drafts._OPTIMIZED_AT_ONCE_FROM", 50_000)
    compiled = request.getfixturevalue("compiled")
    rows = db.sql(f"SELECT i + 1 FROM t WHERE {condition}").to_arrow().num_rows
    BACKGROUND.wait()
    assert (rows, compiled) == ((99_991, [True]) if at_once else (9, [False, True]))


@pytest.mark.slow
def test_a_process_can_fork_and_exit_while_code_is_being_optimized(folder):
    script = """if True:
        import os, warnings, oncedb
        warnings.simplefilter("ignore")
        db = oncedb.connect(threads=1)
        def twice(terms):
            sql = f"SELECT sum({' + '.join(f'i % {n}' for n in range(2, terms))}) > 0 FROM range(30000) r(i)"
            return db.sql(sql).fetchall() + db.sql(sql).fetchall()
        twice(20)
        if os.fork():
            print(os.wait()[1], end=" ")
        print(twice(21), end=" ")
    """
    assert run_script(script) == "[(True,), (True,)] 0 [(True,), (True,)] "
