"""`enable_external_access = false` closes every way from SQL to files."""

import subprocess

import pyarrow as pa
import pytest

import oncedb

CLOSE = "SET enable_external_access = false"
REFUSAL = "enable_external_access is false"
READS = [
    "FROM '{}.csv'",
    'FROM "{}.parquet"',
    "FROM '{}*'",
    "FROM '{}'",
    "FROM read_csv('{}.csv')",
    "FROM read_csv_auto(['{}.csv'], header = true)",
    "FROM read_json('{}.json')",
    "FROM read_ndjson('{}.json')",
    "FROM read_parquet('{}*.parquet')",
    "FROM parquet_scan('{}.parquet')",
    "FROM read_file('{}.csv')",
    "SELECT (SELECT max(a) FROM '{}.csv')",
    "WITH c AS (FROM '{}.csv') FROM c",
    "DESCRIBE '{}.csv'",
    "DESCRIBE FROM read_parquet('{}.parquet')",
    "SUMMARIZE '{}.csv'",
    "EXPLAIN FROM '{}.csv'",
    "EXPLAIN ANALYZE FROM '{}.csv'",
    "CREATE TABLE u AS FROM '{}.csv'",
    "CREATE VIEW v AS FROM '{}.csv'",
    "INSERT INTO t FROM '{}.csv'",
    "COPY t FROM '{}.csv'",
    "COPY t FROM '{}.parquet' (FORMAT parquet)",
    "COPY t TO '{}.csv'",
    "COPY (SELECT 1 AS a, 2 AS b) TO '{}' (FORMAT parquet, PARTITION_BY (a))",
    "ATTACH '{}' AS g (TYPE git)",
    "ATTACH IF NOT EXISTS '{}' AS memory (TYPE git)",
]


@pytest.fixture
def db(tmp_path):
    with oncedb.connect() as db:
        db.sql("CREATE TABLE t AS SELECT 7 AS a")
        for ending in ("csv", "json", "parquet"):
            db.sql(f"COPY t TO '{tmp_path}/there.{ending}'")
        yield db


@pytest.mark.parametrize("template", READS)
def test_the_refusal_is_the_same_whether_or_not_the_file_exists(db, tmp_path, template):
    before = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    db.sql(CLOSE)
    messages = set()
    for name in ("there", "other"):
        with pytest.raises(oncedb.FileError, match=REFUSAL) as caught:
            db.sql(template.format(tmp_path / name))
        messages.add(str(caught.value).replace(name, "?"))
    assert len({message.split("\n")[0] for message in messages}) == 1
    assert {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()} == before
    assert db.sql("FROM t").fetchall() == [(7,)]


def test_views_and_plans_from_before_are_closed_too(db, tmp_path):
    db.sql(f"CREATE VIEW v AS FROM '{tmp_path}/there.csv'")
    queries = [("FROM v", None), ("DESCRIBE v", None), ("FROM read_csv(?)", [f"{tmp_path}/there.csv"])]
    for query in queries * 2:
        assert len(db.sql(*query).fetchall()) == 1
    db.sql(CLOSE)
    for query in queries:
        with pytest.raises(oncedb.FileError, match=REFUSAL):
            db.sql(*query)
    assert db.sql("SELECT table_name FROM information_schema.columns").fetchall() == [("t",)]


@pytest.mark.parametrize(
    "statement",
    [
        "SET enable_external_access = true",
        "SET GLOBAL Enable_External_Access TO 'on'",
        "SET enable_external_access = DEFAULT",
        "RESET enable_external_access",
    ],
)
def test_sql_cannot_open_it_again(db, tmp_path, statement):
    db.sql(CLOSE)
    with pytest.raises(oncedb.InvalidInputError, match="cannot be turned on again"):
        db.sql(statement)
    db.sql(f"{CLOSE}; SET threads = 1; RESET threads")
    with pytest.raises(oncedb.FileError, match=REFUSAL):
        db.sql(f"FROM '{tmp_path}/there.csv'")


def test_it_is_an_argument_of_connect(db, tmp_path):
    closed = oncedb.connect(enable_external_access=False)
    closed.sql("RESET enable_external_access")
    for statement in (f"FROM '{tmp_path}/there.csv'", f"SET temp_directory = '{tmp_path}'"):
        with pytest.raises(oncedb.FileError, match=REFUSAL):
            closed.sql(statement)


def test_variables_are_hidden_but_what_python_hands_over_is_not(db):
    frame = pa.table({"a": [1]})
    with pytest.raises(oncedb.CatalogError, match='"frame" does not exist'):
        db.sql(f"FROM frame; {CLOSE}; FROM frame")
    db.register("given", frame)
    db.executemany("INSERT INTO t VALUES (?)", [[8], [9]])
    assert db.sql("SELECT sum(a) FROM (FROM given UNION ALL FROM t)").fetchall() == [(25,)]


def test_only_folders_attached_beforehand_are_read(db, tmp_path):
    pytest.importorskip("pygit2")
    for name in ("open/one", "shut"):
        git = ["git", "-C", tmp_path / name, "-c", "user.name=A", "-c", "user.email=a@example.com"]
        (tmp_path / name).mkdir(parents=True)
        subprocess.run([*git, "init", "-q"], check=True)
        subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "First"], check=True)
    db.sql(f"ATTACH '{tmp_path}/open' AS git (TYPE git); {CLOSE}")
    query = "SELECT repository_id, commit_stats(repository_id, commit_hash).Files FROM git.commits"
    assert db.sql(query).fetchall() == [("one", 0)]
    for id in (tmp_path / "shut", "../shut", "../absent"):
        with pytest.raises(oncedb.InvalidInputError, match="no attached git repository"):
            db.sql(f"SELECT commit_stats('{id}', 'HEAD')")
    with pytest.raises(oncedb.BindError, match="does not exist"):
        db.sql(f"""SELECT _commit_stats(0, '["{tmp_path}/shut"]', now()::TIMESTAMP, 'shut', 'HEAD')""")
