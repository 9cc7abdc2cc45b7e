"""A small database to do harm to, each kind of commit, and ways to see what has become of it."""

import shutil
from contextlib import ExitStack
from unittest.mock import patch

import oncedb
from oncedb.columns.arrow import to_arrow
from oncedb.columns.vectors import PADDING
from oncedb.engine.runner import Runner
from oncedb.engine.settings import Settings
from oncedb.metrics.blocks.listing import Listing
from oncedb.session.opening import open_database
from oncedb.session.verification import check_database
from oncedb.storage import Database
from thresholds import sealing

SCRIPT = """
CREATE TABLE parent (id INTEGER PRIMARY KEY, name VARCHAR NOT NULL DEFAULT 'new');
INSERT INTO parent SELECT i, 'pêche ' || i FROM range(-1, 300) r(i);
DELETE FROM parent WHERE id = -1;
CREATE TABLE child (parent_id INTEGER REFERENCES parent (id), tag VARCHAR, n INTEGER);
INSERT INTO child SELECT i * 7 % 100, nullif('tag ' || i % 5, 'tag 0'), i % 90 FROM range(3000) r(i);
CREATE INDEX by_n ON child (n);
CREATE SCHEMA shop;
CREATE TABLE shop.sale PARTITIONED BY (region) AS SELECT i % 3 AS region FROM range(9) r(i);
CREATE VIEW tags AS SELECT DISTINCT tag FROM child
"""
JOIN = "SELECT name, count(*), sum(n) FROM child JOIN parent ON parent_id = id GROUP BY name ORDER BY name"
FEW_PARENTS = (
    "SELECT name, tag, n FROM child JOIN parent ON parent_id = id WHERE name LIKE '% 7' ORDER BY ALL"
)
LOOKUP = "FROM child WHERE n = 5 ORDER BY ALL"
QUERIES = (JOIN, FEW_PARENTS, LOOKUP, "FROM parent ORDER BY id", "FROM shop.sale ORDER BY ALL")

# With these, small columns are patched and small tables compacted.
THRESHOLDS = {
    "oncedb.storage.rewriting._LEAST_PATCHED": 0,
    "oncedb.storage.records._WASTED_BYTES": 0,
    "oncedb.storage.compaction._STEP_BYTES": 14_000,
    "oncedb.session.rows.reclaiming._TURN": 0,
}

# SQL, or a function of a connection. Each is one commit.
COMMITS = {
    "create table": "CREATE TABLE other (x INTEGER)",
    "create table as": "CREATE TABLE other AS SELECT n, tag FROM child",
    "replace table": "CREATE OR REPLACE TABLE shop.sale AS SELECT 'x' AS region",
    "insert": "INSERT INTO parent VALUES (300, 'late')",
    "insert that widens": "INSERT INTO child VALUES (NULL, 'a new tag', 100000)",
    "insert that recodes": "INSERT INTO child SELECT 1, 'tag ' || i, 2 FROM range(4000) r(i)",
    "insert into partitions": "INSERT INTO shop.sale VALUES (7), (1)",
    "executemany": lambda db: db.executemany("INSERT INTO parent (id) VALUES (?)", [(300,), (301,)]),
    "load metrics": lambda db: db.load_metrics('up{job="a"} 1 0\nup{job="b"} 0 0\n# EOF\n'),
    "seal and merge blocks": lambda db: sealed(db),
    "drop table": "DROP TABLE child",
    "create view": "CREATE OR REPLACE VIEW tags AS SELECT 1",
    "drop view": "DROP VIEW tags",
    "create schema": "CREATE SCHEMA other",
    "drop schema": "DROP SCHEMA shop CASCADE",
    "create index": "CREATE INDEX by_tag ON child (tag)",
    "drop index": "DROP INDEX by_n",
    "add foreign key": "ALTER TABLE child ADD FOREIGN KEY (n) REFERENCES parent (id)",
    "update": "UPDATE child SET n = n + 1000, parent_id = 5 WHERE n < 9",
    "first delete": "DELETE FROM child WHERE n = 5",
    "later delete": "DELETE FROM parent WHERE id > 290",
    "truncate": "TRUNCATE child",
    "upsert": "INSERT INTO parent VALUES (299, 'x'), (300, 'y') ON CONFLICT DO UPDATE SET name = 'z'",
    "add column": "ALTER TABLE parent ADD note VARCHAR DEFAULT 'none'",
    "drop column": "ALTER TABLE child DROP tag",
    "change type": "ALTER TABLE child ALTER tag TYPE INTEGER USING length(tag)",
    "rename": "ALTER TABLE parent RENAME TO elder",
    "vacuum": "VACUUM",
    "patch": lambda db: with_thresholds(db.sql, "UPDATE child SET n = 1000, tag = 'new' WHERE n = 9"),
    "patch of text": lambda db: with_thresholds(db.sql, "UPDATE parent SET name = 'x' WHERE id = 7"),
    "new catalog": lambda db: with_thresholds(
        db.sql,
        "INSERT INTO parent VALUES (300, 'late')",
        **{"oncedb.storage.catalog.stored._LEAST_WASTE": -(10**6)},
    ),
    "transaction": lambda db: transaction(
        db,
        "INSERT INTO parent (id) VALUES (300)",
        "DROP TABLE shop.sale",
        "DELETE FROM child WHERE n = 1",
        JOIN,
    ),
}


def with_thresholds(work, *arguments, **more):
    with ExitStack() as stack:
        for name, value in (THRESHOLDS | more).items():
            stack.enter_context(patch(name, value))
        return work(*arguments)


def sealed(db):
    """Each load makes a block, and some are merged."""
    try:
        db.begin()
        with sealing():
            for time in (0, 1, 2, 1.5):
                db.load_metrics(f"up 1 {time}\n")
    except oncedb.Error:
        db.rollback()
        raise
    db.sql("COMMIT")


def transaction(db, *statements):
    try:
        db.sql(f"BEGIN; {'; '.join(statements)}")
    except oncedb.Error:
        db.rollback()
        raise
    db.sql("COMMIT")


def commit(db, kind):
    change = COMMITS[kind]
    return db.sql(change) if isinstance(change, str) else change(db)


def make(path):
    """With its link, and the link's lists of children."""
    with oncedb.connect(path) as db:
        db.sql(SCRIPT)
        for query in (JOIN, *[FEW_PARENTS] * 3):
            db.sql(query)
    assert {".parents", ".children"} <= {file.suffix for file in path.glob("links/*")}
    return path


def copy(source, path):
    shutil.rmtree(path, ignore_errors=True)
    return shutil.copytree(source, path)


def files(path):
    """Without the lock's bytes, which differ between a folder and its copy."""
    found = {str(file.relative_to(path)): file.read_bytes() for file in path.rglob("*") if file.is_file()}
    return {name: b"" if name == "oncedb.lock" else data for name, data in found.items()}


def answers(db):
    return [db.sql(query).fetchall() for query in QUERIES]


def contents(database):
    """All that a database holds, without the names and versions that are chosen at random."""
    snapshot = database.snapshot()
    tables = {
        table.name: (
            table.schema,
            [to_arrow(table.vector(field)) for field in range(len(table.fields))],
            table.deleted_rows().tolist(),
            [series.tolist() for series in Listing(snapshot, table).verified(lambda: None)],
            [
                index and index.rows.tobytes()
                for index in (table.index(i.field) for i in table.schema.indexes)
            ],
        )
        for table in snapshot.tables
    }
    return tables, dict(snapshot.manifest.views), snapshot.manifest.schemas


def spelled_out(path):
    """The `contents` in a form in which a NaN equals itself."""
    tables, *rest = contents(open_database(path, read_only=True))
    return {
        name: (a, [it.to_string(window=9999) for it in b], *c) for name, (a, b, *c) in tables.items()
    }, rest


def excess(path):
    """The files that the manifest does not name, or that are longer than it says."""
    expected = Database(path, read_only=True).snapshot().manifest.lengths()
    return [
        file.name
        for file in path.iterdir()
        if file.name not in ("oncedb.manifest", "oncedb.lock", "links")
        and not (file.suffix == ".catalog" and file.name in expected)
        and file.stat().st_size - PADDING != expected.get(file.name)
    ]


def problems(path):
    return check_database(open_database(path, read_only=True), Runner(Settings())).problems
