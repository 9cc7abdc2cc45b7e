"""NULL flags as bits, and links that are restored from less than their row numbers."""

import forgery
import numpy as np
import pytest
from small_database import problems

import oncedb
from oncedb.session.opening import open_database
from oncedb.storage import encoding, flags
from oncedb.storage.links import forms
from oracle import Pair, explain, uses_link

JOIN = "SELECT name, count(*), sum(n) FROM child JOIN parent ON parent_id = id GROUP BY name"
FEW_PARENTS = "SELECT name, n FROM child JOIN parent ON parent_id = id WHERE name LIKE '% 7'"
CHILDREN = (
    "INSERT INTO child SELECT CASE WHEN i % 13 > 0 THEN i // 10 * 7 % 310 - 5 END, i FROM range({}) r(i)"
)


@pytest.fixture(autouse=True)
def compact_early(monkeypatch, quick_syncs):
    monkeypatch.setattr(encoding, "_FLAGS_AS_BITS", 100)
    monkeypatch.setattr(forms, "_LEAST_ROWS", 100)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "db"


@pytest.fixture
def linked(path, duck):
    """Its parents' keys count up from -3. Some children are orphans on either side, and some have no key."""
    with oncedb.connect(path) as db:
        both = Pair(db, duck)
        both.execute("CREATE TABLE parent AS SELECT i AS id, 'p ' || i AS name FROM range(-3, 300) r(i)")
        both.execute(f"CREATE TABLE child (parent_id INTEGER, n INTEGER); {CHILDREN.format(6003)}")
        for query in (JOIN, *[FEW_PARENTS] * 4):
            db.sql(query)
    return path


def reopened(path, duck):
    return Pair(oncedb.connect(path, learn_links=False), duck)


@pytest.mark.slow
@pytest.mark.parametrize("room", [1 << 20, 0], ids=["in memory", "in a file"])
def test_flags_become_bits_and_take_appends_of_any_length(path, duck, monkeypatch, room):
    monkeypatch.setattr(flags, "_IN_MEMORY", room)
    both = reopened(path, duck)
    both.execute("CREATE TABLE t (early INTEGER, late VARCHAR, x DOUBLE)")
    rows = 0
    for count in (95, 6, 1, 2, 8, 3, 1500, 7, 9000):
        values = "nullif(i % 3, 1), CASE WHEN i < 110 OR i % 5 > 0 THEN 'v' || i END, nullif(i % 7, 0)"
        both.db.sql("BEGIN; INSERT INTO t SELECT NULL, NULL, NULL FROM range(11); FROM t; ROLLBACK")
        both.execute(f"INSERT INTO t SELECT {values} FROM range({rows}, {(rows := rows + count)}) r(i)")
        both.check("FROM t")
    reopened(path, duck).check("FROM t")
    for column in open_database(path).snapshot().table("t").record.columns:
        assert "valid" not in column.parts and column.parts["valid_bits"].length == rows // 8


@pytest.mark.parametrize("forged", ["bits", "spare bits", "length"])
def test_forged_bits_are_refused(linked, forged):
    with forgery.manifest(linked) as raw:
        column = forgery.table(raw, "child")["columns"][0]
        if forged == "bits":
            with forgery.array(linked, column["parts"]["valid_bits"]) as data:
                data[5] = 0
        elif forged == "spare bits":
            column["spare_bits"] = 0
        else:
            column["parts"]["valid_bits"]["length"] -= 1
    with pytest.raises(oncedb.FileError, match="is damaged"):
        oncedb.connect(linked).sql("SELECT sum(parent_id) FROM child")


def test_a_link_is_restored_from_its_keys_and_runs(linked, duck):
    sizes = {file.suffix: file.stat().st_size for file in linked.glob("links/*") if file.suffix != ".notes"}
    assert sizes[".parents"] < 1500 and sizes[".children"] < 6003 * 4 * 0.6
    both = reopened(linked, duck)
    assert uses_link(both.db, JOIN) and "backward" in explain(both.db, FEW_PARENTS, analyze=True)
    both.check(JOIN)
    both.check(FEW_PARENTS)
    assert not problems(linked)


@pytest.mark.parametrize(
    "change",
    [
        CHILDREN.format(3),
        CHILDREN.format(1000),
        "INSERT INTO parent SELECT i, 'p ' || i FROM range(300, 303) r(i)",
        "INSERT INTO parent VALUES (-4, 'out of order')",
        "DELETE FROM parent WHERE id % 20 = 0",
        "DELETE FROM child WHERE n % 2 = 0",
    ],
)
def test_a_restored_link_is_extended(linked, duck, change):
    reopened(linked, duck).execute(change)
    for _ in range(2):
        both = reopened(linked, duck)
        assert uses_link(both.db, JOIN)
        both.check(JOIN)
    assert not problems(linked)


@pytest.mark.parametrize("order", ["i * 7 % 500", "i // 8"], ids=["scattered", "in order"])
def test_a_notable_link_is_built_again_from_a_small_file(tmp_path, duck, monkeypatch, order):
    monkeypatch.setattr("oncedb.storage.links.forms._REBUILT_ROWS", range(1000, 10**6))
    both = Pair(oncedb.connect(tmp_path), duck)
    both.execute("CREATE TABLE p AS SELECT i * 3 AS id, i % 50 AS kind FROM range(600) r(i)")
    both.execute(f"CREATE TABLE c AS SELECT ({order}) * 3 AS id, i FROM range(4000) r(i)")
    query = "SELECT id, sum(i) FROM c JOIN p USING (id) WHERE kind = 7 GROUP BY id"
    for _ in range(5):
        both.check(query)
    assert sum(file.stat().st_size for file in tmp_path.glob("links/*")) < (8000 if "%" in order else 3500)
    for change in "INSERT INTO c VALUES (1521, 5)", "SELECT 1":
        with oncedb.connect(tmp_path, read_only=True) as db:
            assert uses_link(db, query)
            for _ in range(3):
                Pair(db, duck).check(query)
            assert "backward" in explain(db, query, analyze=True)
        assert not problems(tmp_path)
        both.execute(change)


def test_a_damaged_key_restores_no_link(linked):
    extent = open_database(linked).snapshot().table("child").record.columns[0].parts["values"]
    with (linked / extent.file).open("r+b") as stream:
        stream.seek(100)
        stream.write(b"\x09\0")
    with pytest.raises(oncedb.FileError, match=extent.file):
        oncedb.connect(linked).sql(JOIN)


def test_a_false_claim_about_a_restored_link_drops_it(linked, duck):
    with forgery.link_file(linked, "parents") as (facts, _):
        facts["nullable"], facts["ascending"] = 0, 1
    both = reopened(linked, duck)
    assert not uses_link(both.db, JOIN)
    both.check(JOIN)


@pytest.mark.parametrize(("array", "value"), [(1, 2**31 - 1), (1, -1), (1, 6003), (2, 2**31 - 1), (2, -1)])
def test_forged_runs_are_dropped(linked, duck, array, value):
    with forgery.link_file(linked, "children") as (_, arrays):
        arrays[array].view(np.int32)[3] = value
    reopened(linked, duck).check(FEW_PARENTS)
    assert not list(linked.glob("links/*.children"))
