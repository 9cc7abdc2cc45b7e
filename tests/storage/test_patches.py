"""An update writes its rows, and every reader sees the column as if it had been written again."""

import random

import pytest
from small_database import problems

import oncedb
from oncedb.session.opening import open_database
from oracle import Pair, uses_link

pytestmark = pytest.mark.usefixtures("quick_syncs", "small_thresholds")

# By column: its first value in row i, and what it may be set to.
COLUMNS = {
    "n": ("i % 100", ["5", "-70000", "n + 1"]),
    "sorted": ("i", ["0", "sorted + 3"]),
    "x": ("i / 7", ["0.5", "'inf'"]),
    "wide": ("i::HUGEINT * 10000000000000000000", ["1", "wide * -2"]),
    "yes": ("nullif(i % 3, 2) = 0", ["true", "NOT yes"]),
    "kind": ("'kind ' || i % 5", ["'kind 1'", "'k' || id"]),
    "plain": ("'p' || i", ["''", "plain || 'é'", "repeat('long ', 40)"]),
    "packed": ("nullif(repeat('pêche melba ', i % 5), '') || i", ["'needle'", "upper(packed)"]),
}
QUERIES = (
    "SELECT rowid, * FROM t",
    "SELECT id FROM t WHERE n < 0 OR n IS NULL",
    "SELECT id FROM t WHERE sorted = 0",
    "SELECT id, plain FROM t WHERE packed LIKE '%needle%' OR packed = 'PÊCHE MELBA 6'",
    "SELECT kind, yes, count(n), min(plain), max(packed), sum(length(packed)) FROM t GROUP BY ALL",
    "SELECT plain, packed, count(*) FROM t WHERE id % 50 < 2 GROUP BY ALL",
    "SELECT id, packed FROM t ORDER BY packed, plain, id LIMIT 40",
    "SELECT count(*), max(a.kind) FROM t a JOIN t b USING (plain)",
    "SELECT id, lag(plain) OVER (ORDER BY packed, id), md5(plain), [packed] FROM t",
)


def fill(first, end):
    values = ", ".join(f"{value} AS {name}" for name, (value, _) in COLUMNS.items())
    return f"SELECT i AS id, {values} FROM range({first}, {end}) r(i)"


@pytest.fixture
def both(tmp_path, duck, monkeypatch):
    monkeypatch.setattr("oncedb.storage.compressing._LEAST_BYTES", 40_000)
    monkeypatch.setattr("oncedb.storage.encoding._FLAGS_AS_BITS", 3300)
    both = Pair(oncedb.connect(tmp_path), duck)
    both.execute(f"CREATE TABLE t AS {fill(0, 3000)}")
    return both


def sizes(path):
    return {file.name: file.stat().st_size for file in path.glob("*.col")}


def test_one_cell_costs_a_few_bytes_and_leaves_the_files(both, tmp_path):
    before = sizes(tmp_path)
    assignments = ", ".join(f"{name} = {values[0]}" for name, (_, values) in COLUMNS.items())
    both.execute(f"UPDATE t SET {assignments} WHERE id = 7; UPDATE t SET plain = NULL, n = NULL WHERE id = 9")
    after, columns = sizes(tmp_path), open_database(tmp_path).snapshot().table("t").record.columns
    assert (
        before.items() <= after.items() and max(after[name] for name in after.keys() - before.keys()) < 1100
    )
    assert {column.encoding for column in columns if column.patch} == {"flat", "coded", "text", "compressed"}
    for query in QUERIES:
        both.check(query)
    assert both.db.sql("SELECT packed FROM t").to_arrow()[0][7].as_py() == "needle" and not problems(tmp_path)


def test_a_narrower_parameter_finds_its_block_and_a_patch_widens_that(db):
    db.sql("CREATE TABLE t AS SELECT i AS id FROM range(30000) r(i); UPDATE t SET id = 5 WHERE id = 29000")
    assert "blocks_skipped=2" in str(db.sql("EXPLAIN ANALYZE FROM t WHERE id = ?", [5]))
    assert db.sql("SELECT rowid FROM t WHERE ? = id", [5]).fetchall() == [(5,), (29000,)]


def test_extremes_that_were_updated_away_are_gone(both):
    both.execute("UPDATE t SET sorted = 5, wide = NULL WHERE id IN (0, 2999)")
    for name in ("sorted", "wide"):
        both.check(f"SELECT min({name}), max({name}), count(*) FROM t")


def test_a_patch_that_has_grown_is_folded_into_its_column(both, tmp_path):
    held = []
    for first in range(0, 700, 100):
        both.execute(f"UPDATE t SET n = n + 1 WHERE id BETWEEN {first} AND {first + 99}")
        patch = open_database(tmp_path).snapshot().table("t").record.columns[1].patch
        held.append(patch[0].rows if patch else 0)
    assert held == [100, 0, 100, 0, 100, 0, 100]
    both.check("FROM t")


@pytest.mark.parametrize(
    "history",
    [
        "UPDATE t SET plain = 'secret', kind = 'secret' WHERE id = 5; UPDATE t SET plain = '', kind = ''"
        " WHERE id = 5",
        "CREATE VIEW v AS SELECT 'secret'; DROP VIEW v",
    ],
)
def test_vacuum_leaves_no_trace_of_what_has_gone(both, tmp_path, history):
    both.execute(f"{history}; VACUUM")
    assert not [file for file in tmp_path.iterdir() if file.is_file() and b"secret" in file.read_bytes()]
    both.check("FROM t")
    assert not problems(tmp_path)


def test_results_and_transactions_keep_their_state_while_memory_is_used_again(both, tmp_path):
    kept = []
    for number in range(12):
        both.db.sql(f"UPDATE t SET n = {number}, plain = 'v{number}' WHERE id = 2000")
        if number % 4 == 0:
            (reader := oncedb.connect(tmp_path)).sql("BEGIN; SELECT count(*) FROM t")
            kept.append((number, both.db.sql("SELECT n, plain FROM t"), reader))
    for number, result, reader in kept:
        assert result.fetchall()[2000] == (number, f"v{number}")
        assert reader.sql("SELECT n, plain FROM t WHERE id = 2000").fetchall() == [(number, f"v{number}")]


def test_what_was_rolled_back_is_not_used_again(both):
    both.execute("UPDATE t SET n = 1, plain = 'a' WHERE id = 1")
    for row in (2, 3, 4):
        change = f"UPDATE t SET n = 9, plain = 'b' WHERE id = {row}; DELETE FROM t WHERE id = {row + 10}"
        both.execute(f"BEGIN; {change}; FROM t; {'ROLLBACK' if row < 4 else 'COMMIT'}")
        both.check("FROM t")


def test_a_link_outlives_an_update_of_another_column(both, tmp_path):
    both.execute("CREATE TABLE p AS SELECT i AS n, 'name ' || i AS name FROM range(100) r(i)")
    query = "SELECT name, max(plain) FROM t JOIN p USING (n) GROUP BY name"
    for _ in range(3):
        both.check(query)
    both.execute("UPDATE t SET plain = 'z' WHERE id = 5; UPDATE p SET name = 'y' WHERE n = 5")
    assert uses_link(oncedb.connect(tmp_path, read_only=True, learn_links=False), query)
    both.execute("UPDATE t SET n = 6 WHERE id = 5")
    both.check(query)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_random_updates_between_appends_and_deletions(both, tmp_path, seed):
    rng, rows = random.Random(seed), 3000
    for step in range(60):
        name, where = rng.choice(list(COLUMNS)), f"id % {rng.choice((97, 400, 1500))} = {rng.randrange(9)}"
        update = f"UPDATE t SET {name} = {rng.choice([*COLUMNS[name][1], 'NULL'])} WHERE {where}"
        if (roll := rng.random()) < 0.15:
            both.execute(f"INSERT INTO t {fill(rows, rows := rows + rng.choice((1, 50, 900)))}")
        elif roll < 0.3:
            both.execute(f"DELETE FROM t WHERE id % 23 = {step % 23} OR id % 17 = {step % 17}")
        elif roll < 0.4:
            both.execute(f"BEGIN; {update}; FROM t; ROLLBACK")
        else:
            both.execute(update)
        both.check(rng.choice(QUERIES))
    with oncedb.connect(tmp_path, read_only=True) as db:
        for query in QUERIES:
            Pair(db, both.duck).check(query)
    assert not problems(tmp_path)
