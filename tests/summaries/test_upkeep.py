"""Summaries as their tables change, and from one process to the next."""

import gc
import os
import time
from pathlib import Path

import pytest
from summarized import SHOP, from_summary, from_tables, in_another_process, listed, taught, total

import oncedb
from oncedb.learned.summaries import choosing
from oncedb.learned.summaries.upkeep import Keeper
from oracle import Pair

TILE = """SELECT kind, count(*), sum(qty), max(price), sum(weight), stddev(qty)
          FROM sale {} JOIN store ON store = id GROUP BY kind"""
MORE = "INSERT INTO sale SELECT * REPLACE (n + 5000 AS n) FROM sale WHERE n < 50"


def saved(path):
    return sorted(file for file in (path / "summaries").iterdir() if file.suffix == ".summary")


def test_each_change_is_folded_in(shop):
    taught(shop, *[tile := TILE.format("")] * 2)
    changes = [
        MORE,
        "DELETE FROM sale WHERE price > 120",  # the maxima
        "DELETE FROM sale WHERE store IN (SELECT id FROM store WHERE kind = 'kind 1')",  # a group
        "UPDATE sale SET qty = NULL WHERE store % 4 = 2",  # a sum's values
        "INSERT INTO sale (n, store, qty) VALUES (-1, 77, 5), (-2, NULL, 6), (-3, 1, 100000)",
        "INSERT INTO store VALUES (77, 1, 'adopts', 1)",
        "UPDATE store SET kind = 'moved' WHERE id < 5",
        "UPDATE store SET kind = 'again' WHERE id % 3 = 0; UPDATE sale SET qty = 1 WHERE n % 8 = 0",
        "INSERT INTO store VALUES (3, 1, 'twin', 1)",
        f"DELETE FROM store WHERE id = 8; DELETE FROM sale WHERE n % 9 = 0; {MORE}",
    ]
    for number, change in enumerate(changes):
        shop.execute(change)
        before = total(shop.db, "extensions")
        from_summary(shop, tile)
        assert total(shop.db, "extensions") == before + 1, number


def test_changes_that_it_does_not_read_cost_nothing(shop):
    taught(shop, *[tile := TILE.format("LEFT")] * 2)
    for change in (
        "UPDATE sale SET spare = 1",
        "ALTER TABLE sale DROP COLUMN n",
        "ALTER TABLE store ADD COLUMN x INT",
        "INSERT INTO store VALUES (50, 1, 'childless', 1, 1)",
    ):
        shop.execute(change)
        from_summary(shop, tile)
    assert total(shop.db, "extensions") == 0


def test_a_left_joins_orphan_is_adopted(shop):
    shop.execute("INSERT INTO sale (store) VALUES (77)")
    taught(shop, *[tile := TILE.format("LEFT")] * 2)
    shop.execute("INSERT INTO store VALUES (77, 1, 'adopts', 1)")
    assert "adopts" in [row[0] for row in shop.check(tile)]


def test_columns_that_swap_names(shop):
    taught(shop, tile := "SELECT tag, sum(n) FROM sale GROUP BY tag")
    shop.execute("ALTER TABLE sale RENAME n TO m; ALTER TABLE sale RENAME store TO n")
    from_tables(shop, tile)


def test_each_of_two_subqueries_sees_the_new_rows(shop):
    part = "(SELECT sum(qty) FROM sale WHERE store = {})"
    taught(shop, *(f"SELECT {part.format(a)}, {part.format(a + 1)}" for a in (1, 3)))
    shop.execute(MORE)
    from_summary(shop, f"SELECT {part.format(7)}, {part.format(14)}")


def test_a_reader_sees_its_own_snapshot_and_a_rollback_leaves_no_trace(shop, path):
    taught(shop, tile := "SELECT tag, count(*) FROM sale GROUP BY tag ORDER BY tag")
    before, files = shop.check(tile), [file.read_bytes() for file in saved(path)]
    shop.execute("BEGIN; INSERT INTO sale (tag) VALUES ('undone')")
    assert from_summary(shop, tile) != before
    with oncedb.connect(path) as other:
        assert other.sql(tile).fetchall() == before
        shop.execute("ROLLBACK")
        assert [file.read_bytes() for file in saved(path)] == files
        other.sql("BEGIN")
        other.sql(tile)
        shop.execute("INSERT INTO sale (tag) VALUES ('kept')")
        after = from_summary(shop, tile)
        assert other.sql(tile).fetchall() == before
    assert from_summary(shop, tile) == after != before


@pytest.mark.slow
def test_processes_that_each_ask_once_learn_together(shop, path):
    tile = "SELECT count(*) FROM sale WHERE store = {}"
    in_another_process(path, tile.format(1))
    shop.check(tile.format(2))
    assert len(saved(path)) == 1
    shop.execute(MORE)
    figures = "SELECT keys, extensions FROM oncedb_summaries()"
    assert in_another_process(path, tile.format(3), figures) == "[('store', 1)]"
    from_summary(shop, tile.format(3))


def test_a_read_only_connection_learns_in_memory(shop, path):
    with oncedb.connect(path, read_only=True) as db:
        taught(Pair(db, shop.duck), TILE.format(""))
    assert not (path / "summaries").exists()


def test_learning_does_not_wait_for_a_writer(shop, path):
    with oncedb.connect(path) as writer:
        writer.sql("BEGIN; DELETE FROM sale WHERE n < 5")
        shop.db.sql("SET lock_timeout = 0")
        taught(shop, TILE.format(""))


@pytest.mark.slow
def test_damage_costs_no_answer(path, duck):
    tile = "SELECT tag, count(*), sum(weight) FROM sale GROUP BY tag"
    with oncedb.connect(path) as db:
        Pair(db, duck).execute(SHOP)
        taught(Pair(db, duck), tile)
    [file] = saved(path)
    whole = file.read_bytes()
    filled = [at for at, byte in enumerate(whole) if byte]
    for damaged in (
        b"",
        whole[:-1],
        *(whole[:at] + b"\x7f" + whole[at + 1 :] for at in (*filled[::-37][:6], 40, 400)),
    ):
        file.write_bytes(damaged)
        with oncedb.connect(path) as db:
            Pair(db, duck).check(tile)
    file.write_bytes(whole)
    with oncedb.connect(path) as db:
        from_summary(Pair(db, duck), tile)


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM sale WHERE tag = 'secret'; VACUUM",
        "UPDATE sale SET tag = 'other' WHERE tag = 'secret'",
        "DELETE FROM sale",
        "ALTER TABLE sale DROP COLUMN tag",
        "DROP TABLE sale",
    ],
)
def test_values_leave_summaries_when_they_leave_the_table(shop, path, change):
    shop.execute("INSERT INTO sale (tag) VALUES ('secret')")
    taught(shop, "SELECT tag, count(*) FROM sale WHERE tag <> 'x' GROUP BY tag")
    assert b"secret" in saved(path)[0].read_bytes()
    shop.db.sql(change)
    assert not [file for file in path.rglob("*") if file.is_file() and b"secret" in file.read_bytes()]
    assert change.startswith("UPDATE") or listed(shop.db) == []


def test_the_budget_evicts(shop):
    shop.db.sql("SET summary_budget = '60kB'")
    for shift in range(4):
        taught(shop, f"SELECT n + {shift}, count(*) FROM sale WHERE n >= {shift} GROUP BY 1")
        assert 0 < total(shop.db, "size_bytes") <= 60_000
    assert len(listed(shop.db)) < 4


def test_one_that_outgrows_the_budget_is_dropped(shop):
    shop.db.sql("SET summary_budget = '20kB'")
    taught(shop, tile := "SELECT spare, count(*) FROM sale GROUP BY spare")
    shop.execute("INSERT INTO sale (spare) FROM range(5000)")
    shop.check(tile)
    assert listed(shop.db) == []
    taught(shop, tile := "SELECT store, count(*) FROM sale GROUP BY store")
    shop.db.sql("SET summary_budget = 10")
    shop.check(tile)
    assert listed(shop.db) == []


def test_idle_summaries_keep_few_old_columns_mapped(shop, path):
    for shift in range(5):
        taught(shop, f"SELECT sum(n + {shift}) FROM sale")
        shop.execute("UPDATE sale SET n = n + 1 WHERE n < 50")
    gc.collect()
    mapped = {
        line.split()[-2] for line in Path("/proc/self/maps").read_text().splitlines() if "(deleted)" in line
    }
    assert len([name for name in mapped if name.startswith(str(path)) and name.endswith(".col")]) <= 2


def test_a_value_that_was_looked_up_and_erased_is_not_noted_again(shop, path, monkeypatch):
    monkeypatch.setattr("oncedb.learned.summaries.answering._NOTES_APART", 0)
    shop.execute("INSERT INTO sale (tag) VALUES ('secret')")
    shop.check("SELECT count(*) FROM sale WHERE tag = 'secret'")
    shop.db.sql("DELETE FROM sale WHERE tag = 'secret'; VACUUM; SELECT sum(qty) FROM sale")
    [notes] = (path / "summaries").iterdir()
    assert b"qty" in notes.read_bytes() and b"secret" not in notes.read_bytes()


def test_an_interrupted_build_leaves_nothing(shop, monkeypatch):
    shop.check(tile := "SELECT tag, count(*) FROM sale GROUP BY tag")
    with monkeypatch.context() as patch, pytest.raises(oncedb.InterruptError):
        made = Keeper.made
        patch.setattr(Keeper, "made", lambda *given: (shop.db.interrupt(), made(*given))[1])
        shop.db.sql(tile)
    assert listed(shop.db) == []
    taught(shop, tile, tile)


def test_one_that_proves_too_large_is_tried_once(shop, monkeypatch):
    monkeypatch.setattr(choosing, "ROWS_PER_GROUP", 8)
    built, build = [], shop.db._session.check_open().learned.summaries.keeping._build
    monkeypatch.setattr(
        shop.db._session.check_open().learned.summaries.keeping, "_build", lambda *a: built.append(build(*a))
    )
    for _ in range(5):
        shop.check("SELECT n, count(*) FROM sale GROUP BY n")
    assert not built
    for _ in range(5):
        shop.check("SELECT n * 2, count(*) FROM sale GROUP BY 1")
    assert (len(built), listed(shop.db)) == (1, [])


@pytest.mark.parametrize("format", ["parquet", "csv"])
@pytest.mark.slow
def test_only_new_files_are_read(shop, tmp_path, format):
    def write(number, shift=0):
        rows = f"SELECT store, qty + {shift} AS qty FROM sale WHERE n % 5 = {number}"
        shop.duck.execute(f"COPY ({rows}) TO '{tmp_path}/{number}.{format}'")
        time.sleep(0.03)  # until a later change would have another time

    tile = f"SELECT kind, sum(qty) FROM '{tmp_path}/*.{format}' JOIN store ON store = id GROUP BY kind"
    write(0), write(2)
    taught(shop, tile, tile)
    write(1)
    shop.execute("INSERT INTO store VALUES (1, 1, 'twin', 1)")
    from_summary(shop, tile)
    assert total(shop.db, "extensions") == 1
    write(1, shift=1)
    taught(shop, tile, tile)
    os.remove(tmp_path / f"0.{format}")
    shop.check(tile)
    shop.db.sql("SET enable_external_access = false")
    assert listed(shop.db) == []
    assert not (tmp_path / "shop.oncedb" / "summaries").exists()
