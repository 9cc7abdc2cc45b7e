"""A cluster gives the local answers, from the same snapshot, and EXPLAIN says what stays local and why."""

import random
import shutil

import pyarrow as pa
import pytest

import oncedb
from benchmarks.datasets.repositories import generate
from oncedb.cli import main
from oracle import explain
from partitioned import PARTITION_WISE, create, fact, random_relation

REMOTE = "runs_on=cluster"
TOTALS = "SELECT p, count(*), sum(v) FROM a GROUP BY p ORDER BY p"


@pytest.mark.slow
def test_stored_tables(parts):
    others = [
        "SELECT k, count(*), avg(v), min(v::TEXT), count(DISTINCT p) FROM a GROUP BY k",
        "SELECT v FROM a ORDER BY v DESC LIMIT 3",
        "SELECT * FROM a WHERE v % 7 = 1",
        "SELECT count(*) FROM a WHERE v < 0",
        "SELECT v::TEXT FROM a WHERE v * v = 2",
        "SELECT x FROM plain WHERE k IN (SELECT max(w) % 6 FROM b GROUP BY k)",
    ]
    for sql in [*PARTITION_WISE, *others]:
        parts.check(sql)
        assert REMOTE in explain(parts.db, sql), sql
    parts.check("SELECT p, sum(v * ?) FROM a WHERE k::TEXT <> ? GROUP BY p", [3, "2"])


@pytest.mark.slow
def test_every_type_comes_back(parts):
    values = """v::HUGEINT << 100, v / 7, (v / 4)::DECIMAL(30, 2), v > 9, 'é' || nullif(k, 1),
        (v::TEXT)::BLOB, DATE '2020-01-01' + v::INT, INTERVAL 1 DAY * v, [v, NULL],
        {'k': k, 's': [p::TEXT]}, NULL::INT, label, MAP {v: label}, [v, 1]::FLOAT[2]"""
    create(parts, "d", "p", "SELECT *, ['x', 'y', NULL][1 + v % 3] AS label FROM a")
    parts.check(sql := f"SELECT {values} FROM d WHERE v % 5 > 0")
    assert REMOTE in explain(parts.db, sql)


@pytest.mark.slow
def test_refined_types_and_the_time_zone_reach_the_workers(parts):
    values = """{'v': v}::JSON AS j, md5(v::TEXT)::UUID AS u, ['b', 'a'][1 + v % 2]::ENUM('b', 'a') AS e,
        make_timestamp_ns(v) AS ns, to_timestamp(v * 9999) AS t"""
    create(parts, "refined", "p", f"SELECT p, {values} FROM a")
    parts.execute("SET TimeZone = 'Asia/Kolkata'")
    try:
        parts.check(sql := "SELECT p, e, max(j.v), min(u), max(ns), max(t::TEXT) FROM refined GROUP BY ALL")
    finally:
        parts.execute("SET TimeZone = 'UTC'")
    assert REMOTE in explain(parts.db, sql)


@pytest.mark.slow
def test_random_trees_of_joins(parts):
    rng = random.Random(0)
    relations = [random_relation(rng, rng.randint(1, 2)) for _ in range(8)]
    queries = [f"SELECT k, count(*), sum(n), sum(p) FROM {relation} GROUP BY k" for relation in relations]
    for sql in queries:
        parts.check(sql)
    assert any(REMOTE in explain(parts.db, sql) for sql in queries)


@pytest.mark.slow
def test_joins_that_have_links_here(parts):
    for _ in range(3):
        parts.check(sql := "SELECT p, sum(x) FROM a JOIN plain USING (k) GROUP BY p")
    assert parts.db.sql("SELECT child FROM oncedb_links()").fetchall() == [("a",)]
    assert "workers follow no links" in explain(parts.db, sql, analyze=True)


def test_partitions_are_skipped_shared_out_and_batched(parts, monkeypatch):
    assert (fact(parts.db, TOTALS, "tasks"), fact(parts.db, TOTALS, "workers")) == ([6], [2])
    assert fact(parts.db, "SELECT sum(v) FROM a WHERE p IN (1, 2)", "tasks") == [2]
    create(parts, "many", "p", "SELECT i AS p, i AS v FROM range(500) r(i)")
    assert fact(parts.db, "SELECT v FROM many WHERE v % 2 = 0 LIMIT 1", "tasks")[0] < 250
    monkeypatch.undo()
    assert fact(parts.db, "SELECT sum(v) FROM many", "tasks") == [1]


@pytest.mark.parametrize("format", ["parquet", pytest.param("csv", marks=pytest.mark.slow)])
def test_folders_of_files_by_a_relative_path(parts, tmp_path, monkeypatch, format):
    monkeypatch.chdir(tmp_path)
    parts.db.sql(f"COPY (FROM a WHERE p > 0) TO 'files' (FORMAT {format}, PARTITION_BY (p))")
    source = f"read_{format}('files/*/*.{format}', filename = true)"
    parts.check(sql := f"SELECT filename, count(*), sum(w) FROM {source} JOIN b USING (p, k) GROUP BY ALL")
    assert fact(parts.db, sql, "tasks") == [3]


@pytest.fixture
def repositories(tmp_path):
    pytest.importorskip("pygit2")
    (folder := tmp_path / "git").mkdir()
    for seed in range(3):
        generate(folder / f"r{seed}", seed, 10 + seed, 3)
    return folder


@pytest.mark.slow
def test_git(db, repositories, small_tasks):
    local = oncedb.connect()
    for each in (db, local):
        each.sql(f"ATTACH '{repositories}' AS git (TYPE git); USE git")
    for sql in (
        "SELECT commit_author_email, count(*) FROM commits GROUP BY 1",
        "SELECT * FROM refs",
        "SELECT file_path, count(*) FROM commits NATURAL JOIN commit_files GROUP BY 1",
        "SELECT sum(commit_stats(repository_id, commit_hash).Total.Additions) FROM commits",
    ):
        assert sorted(db.sql(sql).fetchall()) == sorted(local.sql(sql).fetchall()) != []
        assert fact(db, sql, "tasks") == [3]


def test_workers_read_the_refs_that_the_statement_saw(db, repositories, meanwhile):
    db.sql(f"ATTACH '{repositories}' AS git (TYPE git); USE git")
    [(first,)] = db.sql(
        "SELECT commit_hash FROM commits WHERE repository_id = 'r0' ORDER BY committer_when LIMIT 1"
    ).fetchall()
    meanwhile(lambda: (repositories / "r0/refs/heads/main").write_text(f"{first}\n"))
    assert [db.sql("SELECT count(*) FROM ref_commits WHERE ref_name = 'HEAD'").fetchall() for _ in "12"] == [
        [(33,)],
        [(24,)],
    ]


def test_a_worker_s_warnings_reach_the_client(db, repositories):
    shutil.rmtree(repositories / "r1/objects/pack")
    db.sql(f"ATTACH '{repositories}' AS git (TYPE git); USE git")
    with pytest.raises(oncedb.FileError, match='"r1"'):
        db.sql("SELECT count(*) FROM commits")
    with pytest.warns(UserWarning, match='"r1".* it is skipped'):
        assert db.sql("SET git_skip_unreadable = true; SELECT count(*) FROM commits").fetchall() == [(22,)]


@pytest.mark.parametrize(
    ("change", "on_workers"),
    [("INSERT INTO a VALUES (1, 1, 50), (2, 2, 9)", True), ("DROP TABLE a", False)],
)
def test_a_commit_during_a_query_is_not_seen(parts, tmp_path, meanwhile, change, on_workers):
    """Where the writer has removed the files, only the client still has them."""
    writer = oncedb.connect(tmp_path / "db")
    meanwhile(lambda: writer.sql(change))
    parts.check(TOTALS)
    writer.sql("DROP TABLE IF EXISTS a; CREATE TABLE a PARTITIONED BY (p) AS SELECT p, k, w AS v FROM b")
    meanwhile(lambda: writer.sql(change))
    assert bool(fact(parts.db, TOTALS, "tasks")) == on_workers


def test_files_that_change_during_a_query(parts, tmp_path, meanwhile):
    parts.db.sql(f"COPY a TO '{tmp_path}/files' (FORMAT parquet, PARTITION_BY (p))")
    sql, [old] = f"SELECT count(*) FROM '{tmp_path}/files'", (tmp_path / "files/p=1").iterdir()
    meanwhile(lambda: shutil.copy(old, old.with_name("new.parquet")))
    assert [parts.db.sql(sql).fetchall() for _ in "12"] == [[(120,)], [(140,)]]
    meanwhile(lambda: shutil.copy(next((tmp_path / "files/p=2").iterdir()), old))
    with pytest.raises(oncedb.FileError, match="has changed since the query began"):
        parts.db.sql(sql)


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT sum(v) FROM passing", "passing is a temporary table"),
        ("SELECT sum(v) FROM a JOIN frame USING (k)", "frame is a data frame"),
        ("SELECT sum(twice(v)) FROM a", "twice is a Python function"),
        ("SELECT sum(x) FROM plain", "plain is not partitioned"),
        ("SELECT v FROM a", "its rows are needed here as they are"),
        ("SELECT sum(v) FROM a LEFT JOIN (FROM plain LIMIT 9) USING (k)", "workers might disagree"),
    ],
)
def test_what_cannot_be_sent_runs_locally(parts, sql, reason):
    parts.db.sql("CREATE TEMP TABLE passing PARTITIONED BY (p) AS FROM a")
    parts.duck.execute("CREATE TABLE passing AS FROM a; CREATE MACRO twice(x) AS 2 * x")
    parts.db.create_function("twice", lambda x: 2 * x, ["BIGINT"], "BIGINT")
    parts.register("frame", pa.table({"k": [1, 2]}))
    parts.check(sql)
    assert f'runs_locally="{reason}' in (plan := explain(parts.db, sql)) and REMOTE not in plan


def test_a_database_in_memory_runs_locally(cluster):
    with oncedb.connect(cluster=cluster.scheduler_address) as db:
        db.sql("CREATE TABLE a PARTITIONED BY (p) AS SELECT 1 AS p, 2 AS v")
        assert db.sql(TOTALS).fetchall() == [(1, 1, 2)]
        assert 'runs_locally="a is in memory"' in explain(db, TOTALS)


def test_a_worker_s_error_keeps_its_class(parts):
    with pytest.raises(oncedb.ConversionError, match="x"):
        parts.db.sql("SELECT sum(('x' || v)::INT) FROM a")
    parts.check(TOTALS)


def test_the_command_line(parts, cluster, tmp_path, capsys):
    options = ["--db", str(tmp_path / "db"), "--cluster", cluster.scheduler_address, "--format", "csv"]
    assert main(["query", *options, f"EXPLAIN ANALYZE {TOTALS}"]) == 0
    assert "tasks=6" in capsys.readouterr().out


def test_a_batch(parts):
    queries = [TOTALS, "SELECT k, max(v) FROM a GROUP BY k ORDER BY k", "SELECT sum(v) FROM a WHERE k = 1"]
    expected = [parts.duck.sql(sql).fetchall() for sql in queries]
    assert [result.fetchall() for result in parts.db.batch(queries)] == expected


def test_a_few_small_repositories_are_shared_out(db, repositories):
    db.sql(f"ATTACH '{repositories}' AS git (TYPE git)")
    assert fact(db, "SELECT commit_author_email, count(*) FROM git.commits GROUP BY 1", "tasks") == [3]
