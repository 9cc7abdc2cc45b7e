"""How links come and go, as a user sees it."""

import csv

import pytest
from commands import output

import oncedb
from oracle import explain, uses_link

TABLES = """
CREATE TABLE parent AS SELECT i * 1009 AS id, 'k' || i AS code, i % 7 AS kind FROM range(3000) r(i);
CREATE TABLE child AS SELECT nullif(i * 37 % 3100, 5) * 1009 AS id, 'k' || (i * 37 % 3100) AS code, i AS n
FROM range(31000) r(i)
"""
JOIN = (
    "SELECT kind, count(*), sum(n) FROM child JOIN parent ON child.id = parent.id GROUP BY kind ORDER BY kind"
)
DECLARE = "ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES parent (id) NOT ENFORCED"
LINKS = "SELECT child, child_columns, parent, parent_columns, origin FROM oncedb_links()"
LEARNED = [("child", "id", "parent", "id", "learned")]


def files(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*")}


def test_a_link_is_learned_on_the_second_run(both):
    both.execute(TABLES)
    for _ in range(3):
        assert "not learned yet" in explain(both.db, JOIN)  # explaining is not running
    both.check(JOIN)
    assert not both.db.sql(LINKS).fetchall()
    both.check(JOIN)
    assert both.db.sql(LINKS).fetchall() == LEARNED
    assert uses_link(both.db, JOIN)
    [(size, orphans)] = both.db.sql("SELECT size_bytes, orphans FROM oncedb_links()").fetchall()
    assert 31000 * 12 // 8 <= size < 31000 * 2  # 3,000 parents need 12 bits
    assert orphans == 1000  # ten for each of the 100 missing parents; the ten NULL keys are not orphans


@pytest.mark.parametrize("condition", ["c.code = p.code", "c.code = p.code AND p.id = c.id"])
def test_text_and_composite_keys_are_learned(both, condition):
    both.execute(TABLES)
    sql = f"SELECT kind, count(*) FROM child c LEFT JOIN parent p ON {condition} GROUP BY kind"
    for _ in range(3):
        both.check(sql)
    assert uses_link(both.db, sql)


def test_a_declared_link_is_used_at_once(both):
    both.execute(TABLES)
    both.db.sql(f"SET learn_links = false; {DECLARE}")
    assert uses_link(both.db, JOIN)
    both.check(JOIN)
    assert both.db.sql("SELECT origin FROM oncedb_links()").fetchall() == [("declared",)]
    both.db.sql("SET links = false")
    assert "switched off" in explain(both.db, JOIN)
    both.check(JOIN)


def test_the_same_command_twice_learns_a_link(tmp_path):
    query = "query", "--db", tmp_path, "--format", "csv"
    output(*query, TABLES)
    answer = output(*query, JOIN)
    assert "learned" not in output(*query, LINKS)
    assert output(*query, JOIN) == answer
    assert ["child", "id", "parent", "id", "learned"] in csv.reader(output(*query, LINKS).splitlines())
    assert "method=link" in output(*query, f"EXPLAIN {JOIN}")
    assert output(*query, JOIN) == answer


@pytest.mark.parametrize("declared", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("change", "linked_again"),
    [
        ("INSERT INTO child VALUES (1009, 'k1', 1000000), (1, 'none', 5)", True),
        ("INSERT INTO parent VALUES (3050 * 1009, 'adopts orphans', 99)", True),
        ("INSERT INTO parent VALUES (1009, 'repeats a key', 99)", False),
        ("CREATE OR REPLACE TABLE parent AS FROM parent ORDER BY id DESC", True),
    ],
)
def test_a_stale_link_is_never_used(both, declared, change, linked_again):
    both.execute(TABLES)
    if declared:
        both.db.sql(DECLARE)
    before = [both.check(JOIN) for _ in range(2)]
    assert uses_link(both.db, JOIN)
    both.execute(change)
    after = [both.check(JOIN) for _ in range(3)]
    assert (after[0] == before[0]) == ("REPLACE" in change)
    assert uses_link(both.db, JOIN) == linked_again
    assert linked_again or "not unique" in explain(both.db, JOIN)


def test_another_connection_s_insert_is_seen(tmp_path, duck):
    with oncedb.connect(tmp_path) as reader, oncedb.connect(tmp_path) as writer:
        for sql in (TABLES, "INSERT INTO parent VALUES (3050 * 1009, 'new', 99)"):
            writer.sql(sql)
            duck.execute(sql)
            for _ in range(3):
                assert reader.sql(JOIN).fetchall() == duck.execute(JOIN).fetchall()
            assert uses_link(reader, JOIN)


def test_read_only_learns_in_memory_and_writes_nothing(tmp_path):
    output("query", "--db", tmp_path, TABLES)
    before = files(tmp_path)
    with oncedb.connect(tmp_path, read_only=True) as db:
        assert db.sql(JOIN).fetchall() == db.sql(JOIN).fetchall()
        assert db.sql(LINKS).fetchall() == LEARNED
        for sql in (DECLARE, "DROP TABLE child", "INSERT INTO child FROM child"):
            with pytest.raises(oncedb.InvalidInputError, match="read-only"):
                db.sql(sql)
    assert files(tmp_path) == before


@pytest.mark.parametrize("harm", ["delete", "cut", "garble"])
def test_no_answer_depends_on_the_files_of_links(tmp_path, harm):
    query = "query", "--db", tmp_path
    output(*query, TABLES)
    tables = files(tmp_path)
    answer = output(*query, JOIN)
    output(*query, JOIN)
    made = [file for file in files(tmp_path) if file not in tables and file.is_file()]
    assert made
    for file in made:
        data = file.read_bytes()
        half = len(data) // 2
        file.unlink()
        if harm != "delete":
            file.write_bytes(data[:half] + b"\xff" * (len(data) - half) * (harm == "garble"))
    assert [output(*query, JOIN) for _ in range(3)] == [answer] * 3


def test_learning_can_be_switched_off_and_a_dropped_table_takes_its_links(db):
    db.sql(f"{TABLES}; SET learn_links = false; {JOIN}; {JOIN}; {JOIN}")
    assert not db.sql(LINKS).fetchall()
    db.sql(f"RESET learn_links; {JOIN}; {JOIN}")
    assert db.sql(LINKS).fetchall() == LEARNED
    db.sql("DROP TABLE parent")
    assert not db.sql(LINKS).fetchall()


def test_past_their_budget_the_least_used_learned_links_go_and_are_learned_again(both, monkeypatch):
    both.execute(
        """CREATE TABLE day AS SELECT i AS id FROM range(1000) r(i);
           CREATE TABLE trip AS SELECT i * 7 % 1000 AS booked, i * 11 % 1000 AS begun, i * 13 % 1000 AS ended
           FROM range(20000) r(i)"""
    )
    both.db.sql("ALTER TABLE trip ADD FOREIGN KEY (booked) REFERENCES day (id) NOT ENFORCED")
    monkeypatch.setattr("oncedb.learned.links.budget_for_links", lambda _: 1)

    def linked_after(column, runs):
        for _ in range(runs):
            both.check(f"SELECT sum(id) FROM trip JOIN day ON {column} = id")
        return {row[0] for row in both.db.sql("SELECT child_columns FROM oncedb_links()").fetchall()}

    assert linked_after("begun", 2) == {"booked", "begun"}
    assert linked_after("ended", 2) == {"booked", "ended"}
    assert linked_after("begun", 1) == {"booked", "ended"}
    assert linked_after("begun", 1) == {"booked", "begun"}
