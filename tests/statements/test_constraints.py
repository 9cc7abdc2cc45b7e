"""Keys are enforced as DuckDB enforces them."""

import duckdb
import pytest

import oncedb

SCHEMA = """
CREATE TABLE parent (id INTEGER PRIMARY KEY, code VARCHAR UNIQUE, a INTEGER, b VARCHAR, UNIQUE (a, b));
CREATE TABLE child (n INTEGER NOT NULL, id INTEGER REFERENCES parent (id), a INTEGER, b VARCHAR,
                    FOREIGN KEY (a, b) REFERENCES parent (a, b));
CREATE TABLE staff (id INTEGER PRIMARY KEY, boss INTEGER REFERENCES staff (id));
INSERT INTO parent VALUES (1, 'x', 1, 'p'), (2, 'y', 2, 'q'), (3, NULL, 1, NULL);
INSERT INTO child VALUES (0, 1, 1, 'p');
INSERT INTO staff VALUES (1, NULL)
"""


@pytest.mark.parametrize(
    "sql",
    [
        "INSERT INTO parent (id) VALUES (1)",
        "INSERT INTO parent (id) VALUES (NULL)",
        "INSERT INTO parent (id) VALUES (7), (8), (7)",
        "INSERT INTO parent (id) VALUES (7), (8)",
        "INSERT INTO parent (id, code) VALUES (7, 'x')",
        "INSERT INTO parent (id, code) VALUES (7, 'X'), (8, 'x ')",
        "INSERT INTO parent VALUES (7, NULL, 1, 'p')",
        "INSERT INTO parent VALUES (7, NULL, 1, 'q'), (8, NULL, 1, NULL)",
        "INSERT INTO parent (id) SELECT 2000 - i FROM range(1998) r(i)",
        "INSERT INTO parent (id) SELECT 2000 - i FROM range(1997) r(i)",
        "INSERT INTO parent SELECT * FROM parent",
        "INSERT INTO child (id) VALUES (1)",
        "INSERT INTO child (n, id) VALUES (1, 2), (1, 9)",
        "INSERT INTO child (n, id) VALUES (1, 2), (1, NULL)",
        "INSERT INTO child VALUES (1, NULL, 1, 'q')",
        "INSERT INTO child VALUES (1, NULL, 2, 'q'), (1, NULL, 9, NULL)",
        "INSERT INTO staff VALUES (2, 1)",
        "INSERT INTO staff VALUES (2, 1), (3, 2)",
    ],
)
@pytest.mark.slow
def test_inserts(both, sql):
    both.execute(SCHEMA)
    try:
        both.duck.execute(sql)
    except duckdb.ConstraintException:
        with pytest.raises(oncedb.ConstraintError):
            both.db.sql(sql)
    else:
        both.db.sql(sql)
    both.check(f"FROM {sql.split()[2]}")


def test_a_parent_outlasts_its_children(db):
    db.sql(SCHEMA)
    for sql in ("DROP TABLE parent", "CREATE OR REPLACE TABLE parent (id INTEGER)"):
        with pytest.raises(oncedb.CatalogError, match="child"):
            db.sql(sql)
    db.sql("DROP TABLE child; DROP TABLE parent")


def test_a_key_that_is_added_is_checked(db):
    db.sql("CREATE TABLE p AS FROM (VALUES (1, 5), (2, 5)) v(id, twice); CREATE TABLE c AS SELECT 9 AS id")
    with pytest.raises(oncedb.ConstraintError, match="id: 9"):
        db.sql("ALTER TABLE c ADD FOREIGN KEY (id) REFERENCES p (id)")
    with pytest.raises(oncedb.ConstraintError, match="twice: 5"):
        db.sql("ALTER TABLE c ADD FOREIGN KEY (id) REFERENCES p (twice) NOT ENFORCED")
    db.sql("ALTER TABLE c ADD FOREIGN KEY (id) REFERENCES p (id) NOT ENFORCED; INSERT INTO c VALUES (8), (1)")
    assert db.sql("SELECT origin, orphans FROM oncedb_links()").fetchall() == [("declared", 2)]


def test_keys_are_kept_on_disk(tmp_path):
    with oncedb.connect(tmp_path) as db:
        db.sql(SCHEMA)
    with oncedb.connect(tmp_path) as db:
        for sql in ("INSERT INTO parent (id) VALUES (1)", "INSERT INTO child (n, id) VALUES (1, 9)"):
            with pytest.raises(oncedb.IntegrityError):
                db.sql(sql)
