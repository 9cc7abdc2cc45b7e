"""UPDATE, DELETE, upserts, ALTER and VACUUM."""

import shutil

import pytest

import oncedb
from oncedb.cli import main
from oracle import Pair, explain, uses_link

TABLES = """
    CREATE TABLE parent (id INTEGER PRIMARY KEY, name VARCHAR UNIQUE, size INTEGER NOT NULL DEFAULT 7);
    CREATE TABLE child (id INTEGER, parent INTEGER REFERENCES parent (id), note VARCHAR);
    INSERT INTO parent SELECT i, 'p' || i, i FROM range(10) t(i);
    INSERT INTO child SELECT i, i // 4, 'n' || i % 3 FROM range(20) t(i)
"""
JOIN = "SELECT p.id, count(*), sum(c.id + p.id) FROM child c JOIN parent p ON c.parent = p.id GROUP BY ALL"


def column_files(path):
    return {file.name: file.stat().st_size for file in path.glob("*.col")}


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE parent SET (name, size) = (name || '!', DEFAULT) WHERE id > 6 RETURNING *, size + 1 AS more",
        "UPDATE parent SET id = id + 1 WHERE id > 5",
        "UPDATE child SET id = parent, parent = id % 10",
        "WITH last AS (SELECT max(id) AS id FROM child) UPDATE child c SET note = NULL FROM last l"
        " WHERE c.id = l.id",
        "UPDATE child SET note = (SELECT name FROM parent WHERE id = child.parent + 7)",
        "UPDATE child SET note = 'none' WHERE false",
        "DELETE FROM child c USING parent p, range(3) r WHERE c.parent = p.id AND p.size < 2 RETURNING id",
        "DELETE FROM child WHERE rowid IN (SELECT max(rowid) FROM child GROUP BY note)",
        "DELETE FROM parent WHERE id NOT IN (SELECT parent FROM child)",
        "TRUNCATE child",
        "INSERT INTO parent (id) VALUES (1), (30), (30), (31) ON CONFLICT DO NOTHING RETURNING *",
        "INSERT OR IGNORE INTO parent VALUES (30, 'p1', 0), (31, NULL, 0), (32, NULL, 0), (1, 'new', 0)",
        "INSERT INTO parent AS p VALUES (8, 'a', 5), (8, 'b', 6), (9, 'c', 0), (30, 'd', 8) ON CONFLICT (id)"
        " DO UPDATE SET size = p.size + excluded.size WHERE excluded.size > 0 RETURNING *",
        "ALTER TABLE child ADD COLUMN tags INTEGER[] DEFAULT [1, 2]",
        "ALTER TABLE child ADD COLUMN IF NOT EXISTS note INTEGER",
        "ALTER TABLE child DROP COLUMN note",
        "ALTER TABLE child RENAME note TO remark",
        "ALTER TABLE child ALTER note TYPE INTEGER USING id * length(note)",
        "ALTER TABLE child ADD PRIMARY KEY (id)",
        "ALTER TABLE child ALTER note SET NOT NULL",
        "ALTER TABLE child ALTER note SET DEFAULT 'x' || 1; INSERT INTO child (id) VALUES (50)",
        "ALTER TABLE IF EXISTS nothing ADD a INTEGER",
    ],
)
def test_a_change_does_what_duckdb_s_does(both, change):
    both.execute(f"{TABLES}; DELETE FROM child WHERE id = 3")
    if change.startswith("ALTER"):
        both.execute(change)
    else:
        both.check(change)
    both.check("FROM parent")
    both.check("FROM child")


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ("UPDATE parent SET id = 8 WHERE id = 9", oncedb.ConstraintError, 'duplicate key "id: 8"'),
        ("UPDATE parent SET name = 'same' WHERE id > 7", oncedb.ConstraintError, "name: same"),
        ("UPDATE parent SET size = NULL WHERE id = 9", oncedb.ConstraintError, "NOT NULL"),
        ("UPDATE parent SET id = 1 - id WHERE id < 2", oncedb.ConstraintError, "still referenced"),
        ("UPDATE child SET parent = 10 WHERE id = 7", oncedb.ConstraintError, "does not exist"),
        ("UPDATE child SET id = note", oncedb.ConversionError, "cannot cast"),
        ("DELETE FROM parent WHERE id > 3", oncedb.ConstraintError, 'key "id: 4" of "parent" is still'),
        ("TRUNCATE parent", oncedb.ConstraintError, "still referenced"),
        (
            "INSERT INTO parent VALUES (1, 'a', 0), (30, 'p2', 0) ON CONFLICT (id) DO UPDATE SET size = 99",
            oncedb.ConstraintError,
            "name: p2",
        ),
        ("INSERT OR IGNORE INTO parent VALUES (30, 'a', NULL)", oncedb.ConstraintError, "NOT NULL"),
        ("INSERT OR REPLACE INTO parent VALUES (1, 'a', 0)", oncedb.BindError, "several unique keys"),
        ("INSERT OR IGNORE INTO child VALUES (1, 1, 'a')", oncedb.BindError, "no primary or unique key"),
        ("UPDATE parent SET size = 1, size = 2", oncedb.BindError, "listed twice"),
        ("UPDATE parent SET size = sum(size)", oncedb.BindError, "not allowed in SET"),
        ("ALTER TABLE child ADD UNIQUE (note)", oncedb.ConstraintError, "repeats"),
        ("ALTER TABLE child ADD a INTEGER NOT NULL", oncedb.ConstraintError, "NOT NULL"),
        ("ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES parent", oncedb.ConstraintError, "id: 10"),
        ("ALTER TABLE child ADD a INT DEFAULT 99 REFERENCES parent", oncedb.ConstraintError, "a: 99"),
        ("ALTER TABLE parent ADD PRIMARY KEY (size)", oncedb.BindError, "more than one primary key"),
        ("ALTER TABLE parent ALTER size TYPE INT USING NULL", oncedb.ConstraintError, "NOT NULL"),
        ("ALTER TABLE parent DROP name", oncedb.CatalogError, "a unique key depends"),
        ("ALTER TABLE child ALTER parent TYPE TEXT", oncedb.CatalogError, "a foreign key depends"),
        ("ALTER TABLE child RENAME note TO ID", oncedb.CatalogError, "two columns"),
        ("ALTER TABLE child RENAME TO parent", oncedb.CatalogError, "already exists"),
    ],
)
def test_a_refused_change_leaves_nothing_behind(db, change, error, message):
    db.sql(TABLES)
    everything = "FROM parent", "FROM child", "DESCRIBE child"
    before = [db.sql(sql).fetchall() for sql in everything]
    with pytest.raises(error, match=message):
        db.sql(change)
    assert [db.sql(sql).fetchall() for sql in everything] == before


def test_a_deleted_row_counts_for_nothing(both):
    both.execute(
        """
        CREATE TABLE t (id INTEGER PRIMARY KEY, text VARCHAR);
        INSERT INTO t VALUES (1, '1'), (2, 'two'), (3, NULL), (4, '1'), (5, '5');
        DELETE FROM t WHERE id IN (2, 3, 4); INSERT INTO t VALUES (2, '2');
        ALTER TABLE t ALTER text SET NOT NULL
        """
    )
    for sql in ("count(*), sum(text::INTEGER) FROM t", "DISTINCT id FROM t", "rowid, id FROM t"):
        both.check(f"SELECT {sql}")
    both.check("FROM t JOIN (VALUES (-5), (0), (1), (100000000)) v(n) ON t.rowid = n")
    both.db.sql("ALTER TABLE t ALTER text TYPE INTEGER; ALTER TABLE t ADD UNIQUE (text)")
    assert both.db.sql("FROM t").fetchall() == [(1, 1), (5, 5), (2, 2)]


@pytest.mark.parametrize("key", ["i", "'k' || i", "i / 4", "[i]", "i::HUGEINT << 80"])
def test_many_keys_are_matched_as_a_few_are(both, key):
    [(type,)] = both.db.sql(f"SELECT typeof({key}) FROM range(1) t(i)").fetchall()
    both.execute(f"CREATE TABLE t (k {type}, n INTEGER); INSERT INTO t SELECT {key}, 0 FROM range(90) t(i)")
    both.db.sql("ALTER TABLE t ADD PRIMARY KEY (k); DELETE FROM t WHERE rowid % 9 = 0")
    for count in (20, 5000):
        rows = f"SELECT {key}, 1 FROM (SELECT j * 7 % {count} AS i FROM range({count * 2}) t(j))"
        assert both.db.sql(f"INSERT INTO t {rows} ON CONFLICT DO UPDATE SET n = n + 1").fetchall() == [
            (count,)
        ]
    assert both.db.sql("SELECT n, count(*) FROM t GROUP BY n ORDER BY n").fetchall() == [(1, 4980), (2, 20)]


def test_a_row_is_skipped_only_for_one_that_is_stored(db):
    db.sql("CREATE TABLE t (a INTEGER UNIQUE, b INTEGER UNIQUE)")
    db.sql("INSERT OR IGNORE INTO t VALUES (1, 3), (2, 3), (2, 4)")
    assert db.sql("FROM t").fetchall() == [(1, 3), (2, 4)]


def test_every_type_is_updated_and_vacuumed(both):
    values = "i % 2 = 0, i::HUGEINT << 90, i / 3, 'v' || i, [i, NULL], {a: i}, INTERVAL (i) DAY, i * 1.5"
    names = "a, b, c, d, e, f, g, h"
    both.execute(f"CREATE TABLE t AS FROM (SELECT i, {values} FROM range(600) t(i)) t(i, {names})")
    both.execute(
        f"UPDATE t SET i = 1000 - i WHERE i % 7 = 0; UPDATE t SET ({names}) = ({values}) WHERE i > 300"
    )
    both.execute(f"UPDATE t SET ({names}) = ({', '.join(['NULL'] * 8)}) WHERE i % 11 = 0")
    both.execute("DELETE FROM t WHERE i % 5 = 0; VACUUM")
    both.check("FROM t")


def test_keys_and_indexes_follow_renamed_and_dropped_columns(tmp_path):
    with oncedb.connect(tmp_path) as db:
        db.sql(
            """
            CREATE TABLE a (spare INT, id INT PRIMARY KEY, up INT REFERENCES a (id), n INT DEFAULT 4);
            CREATE TABLE b (spare INT, a INT REFERENCES a (id)); CREATE INDEX by_a ON b (a);
            INSERT INTO a (id) VALUES (1), (2); INSERT INTO b VALUES (0, 1);
            ALTER TABLE a DROP spare; ALTER TABLE b DROP spare; ALTER TABLE a RENAME id TO key;
            ALTER TABLE a RENAME TO c; INSERT INTO c (key, up) VALUES (3, 2)
            """
        )
    with oncedb.connect(tmp_path) as db:
        for sql in ("DELETE FROM c WHERE key = 1", "DELETE FROM c WHERE key = 2", "INSERT INTO b VALUES (4)"):
            with pytest.raises(oncedb.ConstraintError):
                db.sql(sql)
        assert db.sql("FROM b JOIN c ON a = key WHERE a = 1").fetchall() == [(1, 1, None, 4)]


def test_a_prepared_insert_follows_its_table(db):
    db.sql("CREATE TABLE t (a INTEGER, b INTEGER DEFAULT 1)")
    for change in ("SET DEFAULT 2", "TYPE DOUBLE", "SET DEFAULT 2.5", "DROP DEFAULT"):
        count = db.sql("INSERT INTO t (a) VALUES (?) RETURNING (SELECT count(*) FROM t)", [0]).fetchall()
        assert count == db.sql("SELECT count(*) - 1 FROM t").fetchall()
        db.sql("INSERT INTO t (a) VALUES (?)", [1])
        db.sql(f"ALTER TABLE t ALTER b {change}")
    assert db.sql("SELECT b FROM t WHERE a = 1").fetchall() == [(1,), (2,), (2,), (2.5,)]


def test_each_set_of_executemany_sees_the_last(both):
    both.execute("CREATE TABLE t (k INTEGER PRIMARY KEY, n INTEGER)")
    for action, first in (("UPDATE SET n = n + excluded.n", 1), ("NOTHING", 2)):
        for each in (both.db, both.duck):
            sets = [(first + k % 2, k) for k in range(5)]
            each.executemany(f"INSERT INTO t VALUES (?, ?) ON CONFLICT DO {action}", sets)
        both.check("FROM t")


def test_small_changes_write_little_and_vacuum_gives_the_room_back(tmp_path):
    with oncedb.connect(tmp_path) as db:
        db.sql("CREATE TABLE t AS SELECT i, i % 100 AS a, 'row ' || i AS b FROM range(300000) t(i)")
        loaded = column_files(tmp_path)
        db.sql("DELETE FROM t WHERE i = 5; UPDATE t SET i = i, b = b WHERE i < 9")
        assert [size < 2000 for _, size in column_files(tmp_path).items() - loaded.items()] == [True]
        db.sql("UPDATE t SET a = 0 WHERE i IN (7, 299999)")
        assert [size < 2000 for _, size in column_files(tmp_path).items() - loaded.items()] == [True] * 3
        db.sql("DELETE FROM t WHERE i BETWEEN 9 AND 299998")
        assert db.sql("SELECT rowid FROM t WHERE a = 0").fetchall() == [(0,), (7,), (299999,)]
        db.sql("VACUUM")
        assert db.sql("SELECT rowid FROM t WHERE a = 0").fetchall() == [(0,), (6,), (8,)]
        assert sum(column_files(tmp_path).values()) < 10_000


def test_an_index_finds_new_rows_and_no_deleted_ones(both):
    both.execute("CREATE TABLE t AS SELECT i, i * 7919 % 5000 AS k FROM range(20000) t(i)")
    both.db.sql("CREATE INDEX by_k ON t (k)")
    for change in (
        "INSERT INTO t VALUES (-1, 77), (-2, 78), (-3, 9999)",
        "DELETE FROM t WHERE k = 77 AND i > 10000",
        "UPDATE t SET k = 77 WHERE i = 5",
        "VACUUM",
    ):
        both.execute(change)
        both.check("FROM t WHERE k IN (77, 9999)")
        assert "access=index" in explain(both.db, "FROM t WHERE k = 77", analyze=True)


def test_vacuum_brings_each_partition_together(db):
    db.sql("CREATE TABLE t (k INTEGER, n INTEGER) PARTITIONED BY (k)")
    db.sql("INSERT INTO t VALUES (1, 1), (2, 2); INSERT INTO t VALUES (1, 3), (2, 4), (3, 5)")
    db.sql("UPDATE t SET k = 1 WHERE n = 5; DELETE FROM t WHERE n = 2; VACUUM t")
    assert db.sql("SELECT k, n FROM t ORDER BY rowid").fetchall() == [(1, 1), (1, 3), (1, 5), (2, 4)]


@pytest.mark.parametrize("reopen", [False, True])
def test_a_link_is_extended_and_not_built_again(tmp_path, duck, monkeypatch, reopen):
    db = oncedb.connect(tmp_path)

    def step(change, orphans):
        nonlocal db
        duck.execute(change)
        db.sql(change)
        db = oncedb.connect(tmp_path) if reopen else db
        assert sorted(db.sql(JOIN).fetchall()) == sorted(duck.execute(JOIN).fetchall())
        assert db.sql("SELECT orphans FROM oncedb_links()").fetchall() == orphans
        assert uses_link(db, JOIN) == bool(orphans)

    step(
        "CREATE TABLE parent AS SELECT i AS id FROM range(600) t(i); CREATE TABLE child (id INT, parent INT)",
        [],
    )
    step("INSERT INTO child SELECT i, i // 200 FROM range(100000) t(i)", [(0,)])
    monkeypatch.delattr("oncedb.learned.linker.build_link")
    step("INSERT INTO child VALUES (1, 499), (2, 550)", [(0,)])
    step("INSERT INTO parent VALUES (600); INSERT INTO child VALUES (3, 600)", [(0,)])
    assert "in_order" in explain(db, JOIN)
    step("INSERT INTO child VALUES (4, 700), (5, 700), (6, 701)", [(3,)])
    step("INSERT INTO parent VALUES (700)", [(1,)])
    step("DELETE FROM parent WHERE id = 7", [(201,)])
    step("DELETE FROM child WHERE parent = 701", [(200,)])
    step("INSERT INTO parent VALUES (7)", [(0,)])
    step("INSERT INTO parent VALUES (7)", [])
    monkeypatch.undo()
    step("DELETE FROM parent WHERE rowid = (SELECT max(rowid) FROM parent)", [(0,)])


def test_metrics_can_be_deleted_and_loaded_again(db):
    text = 'up{job="a"} 1 10\nup{job="a"} 2 20\nup{job="b"} 3 20\n# EOF\n'

    def totals():
        return sorted((row[0], row[-1]) for row in db.promql("sum_over_time(up[1m])", time=30).fetchall())

    db.load_metrics(text)
    assert totals() == [("a", 3), ("b", 3)]
    db.sql("DELETE FROM samples WHERE value > 1; DELETE FROM series WHERE labels LIKE '%\"b\"%'")
    assert totals() == [("a", 1)]
    assert db.load_metrics(text) == 2
    db.sql("UPDATE samples SET value = 10 WHERE value = 1")
    assert totals() == [("a", 12), ("b", 3)]
    assert db.load_metrics(text) == 1
    assert totals() == [("a", 3), ("b", 3)]


def test_two_processes_may_give_deleted_children_different_parents(tmp_path, duck, monkeypatch):
    """The folder is left with a link that one extended, and the backward index of one that another built."""
    monkeypatch.setattr("oncedb.storage.links.cache._SAVED_EVERY", 10**9)
    few = JOIN.replace("GROUP BY", "WHERE p.name IN ('p7', 'p8', 'p300') GROUP BY")
    Pair(oncedb.connect(tmp_path), duck).execute(
        "CREATE TABLE parent AS SELECT i AS id, 'p' || i AS name FROM range(600) t(i);"
        f"CREATE TABLE child AS SELECT i AS id, i // 200 AS parent FROM range(100000) t(i); {few}; {few};"
        f"DELETE FROM child WHERE parent = 7; DELETE FROM parent WHERE id = 7; {few};"
        f"INSERT INTO parent VALUES (7, 'p7'); {few}"
    )
    [file] = tmp_path.glob("links/*.parents")
    extended = file.read_bytes()
    shutil.rmtree(tmp_path / "links")
    oncedb.connect(tmp_path).sql(f"{few}; {few}; {few}; {few}")
    file.unlink()
    file.write_bytes(extended)

    assert main(["check", "--db", str(tmp_path)]) == 0
    both = Pair(oncedb.connect(tmp_path), duck)
    both.execute("INSERT INTO child VALUES (1, 7)")
    both.check(few)
    assert uses_link(both.db, few)


def test_changes_whose_rows_spill(both):
    both.execute(
        "CREATE TABLE t (i INT PRIMARY KEY, few VARCHAR, s VARCHAR);"
        "INSERT INTO t SELECT i, 'f' || i % 3, CASE WHEN i % 7 > 0 THEN repeat('x', 90) || i END"
        " FROM range(6000) r(i)"
    )
    both.db.sql("SET memory_limit = '200kB'")
    both.check("UPDATE t SET s = o.s, few = o.few FROM t o WHERE t.i = o.i * 7 % 6000 RETURNING *")
    both.check("INSERT OR REPLACE INTO t SELECT 9000 - i, few, s FROM t RETURNING *")
    both.check("DELETE FROM t WHERE i < 1500 OR i % 5 = 0 OR i BETWEEN 4000 AND 6500 OR i > 7900 RETURNING *")
    both.execute(
        "ALTER TABLE t ALTER s TYPE VARCHAR USING i || s; BEGIN; INSERT INTO t VALUES (0, 'new', '')"
    )
    held, expected = both.db.sql("FROM t"), both.check("FROM t")
    both.execute("ROLLBACK; INSERT INTO t VALUES (1, 'other', 'x'); VACUUM")
    assert held.fetchall() == expected
    both.check("FROM t")


@pytest.mark.parametrize("change", ["DELETE FROM child", "UPDATE child SET note = NULL"])
def test_a_cte_does_not_pass_for_the_table_that_it_hides(db, change):
    db.sql(TABLES)
    with pytest.raises(oncedb.BindError, match="is a CTE"):
        db.sql(f"WITH child AS (FROM child WHERE id = 1) {change}")
    assert db.sql("SELECT count(note) FROM child").fetchall() == [(20,)]


@pytest.mark.parametrize("appends", [40, pytest.param(1000, marks=pytest.mark.slow)])
def test_small_appends_leave_what_one_load_does(tmp_path, monkeypatch, appends):
    """The same bytes in as many files, and so the same work for a query."""
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    rows = [(i, i // 50, f"n{i % 7}" if i % 11 else None) for i in range(5 * appends)]
    found = []
    for size in (5, len(rows)):
        with oncedb.connect(path := tmp_path / str(size)) as db:
            db.sql("CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent FROM range(100)")
            db.sql("CREATE TABLE child (id INT PRIMARY KEY, parent INT REFERENCES parent, note VARCHAR)")
            db.sql(JOIN)
            for at in range(0, len(rows), size):
                db.executemany("INSERT INTO child VALUES (?, ?, ?)", rows[at : at + size])
            found.append((sorted(file.read_bytes() for file in path.glob("*.col")), explain(db, JOIN)))
    assert found[0] == found[1]
