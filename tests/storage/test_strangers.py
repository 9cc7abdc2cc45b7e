"""A database from a stranger is only data."""

import os
import subprocess
import sys
from pathlib import Path

import forgery
import numpy as np
import pytest
from small_database import answers, commit, files, problems

import oncedb
from oncedb.datatypes.types import SqlType
from oncedb.storage import Database

pytestmark = pytest.mark.usefixtures("quick_syncs")


def test_a_foreign_key_from_numbers_to_text_is_refused(small):
    with forgery.manifest(small) as raw:
        forgery.table(raw, "child")["foreign_keys"][0]["parent_fields"] = [1]
    with pytest.raises(oncedb.FileError, match="a bad key"):
        oncedb.connect(small).sql("FROM child")


def test_two_tables_cannot_share_a_file(small):
    with oncedb.connect(small) as db:
        db.sql("CREATE TABLE twin AS FROM shop.sale")
    with forgery.manifest(small) as raw:
        ours, theirs = (forgery.table(raw, name)["columns"][0] for name in ("twin", "shop.sale"))
        ours["parts"] = theirs["parts"]
    with pytest.raises(oncedb.FileError, match="two tables share it"):
        oncedb.connect(small).sql("FROM twin, shop.sale")


@pytest.mark.parametrize(
    "forge",
    [
        lambda column: column["patch"][0].update(bounds=[0, 10**6]),
        lambda column: column["patch"][0].update(bounds=[0, 1]),
        lambda column: column["patch"][1].update(bounds=[0, 127]),
        lambda column: column["patch"][1].update(type=["BIGINT", 0, 0]),
        lambda column: column["patch"].pop(),
    ],
)
def test_a_patch_stays_within_its_column(small, small_thresholds, forge):
    oncedb.connect(small).sql("UPDATE child SET n = 8 WHERE n = 7")
    with forgery.manifest(small) as raw:
        forge(forgery.table(raw, "child")["columns"][2])
    with pytest.raises(oncedb.FileError, match="is damaged"):
        oncedb.connect(small).sql("SELECT sum(n) FROM child")


def test_a_copy_that_lacks_rows_does_not_replace_its_table(small, small_thresholds):
    db = oncedb.connect(small)
    db.sql("DELETE FROM child WHERE rowid < 749")
    db.sql("DELETE FROM child WHERE rowid = 749")
    with forgery.manifest(small) as raw:
        forgery.table(raw, "child")["compaction"]["passed"] = 2990
    db = oncedb.connect(small)
    db.sql("DELETE FROM child WHERE rowid = 2900")
    assert db.sql("SELECT count(n) FROM child").fetchall() == [(2249,)]


def test_a_table_is_listed_where_it_is_looked_for(small, monkeypatch):
    with monkeypatch.context() as patch, forgery.manifest(small, forgets_claims=True):
        patch.setattr("oncedb.storage.catalog.pages._bucket_of", lambda key: 0)
    with pytest.raises(oncedb.FileError, match="is damaged"):
        oncedb.connect(small).sql("VACUUM")


def test_stored_sql_reads_no_file_until_it_is_asked_for(small, tmp_path, monkeypatch):
    (secret := tmp_path / "secret.csv").write_text("word\nswordfish\n")
    oncedb.connect(small).sql(f"CREATE VIEW peek AS FROM '{secret}'")
    opened = []
    monkeypatch.setattr("oncedb.session.catalog.external._open", opened.append)
    db = oncedb.connect(small)
    assert answers(db) and ("peek",) in db.sql("SHOW TABLES").fetchall() and not problems(small)
    with pytest.raises(oncedb.FileError, match="enable_external_access"):
        oncedb.connect(small, enable_external_access=False).sql("FROM peek")
    assert not opened


@pytest.mark.parametrize(
    "default",
    [
        "(SELECT max(word) FROM '{secret}')",
        "(FROM read_csv('{secret}') LIMIT 1)",
        "word FROM '{secret}'",
        "'a' IN (FROM '{secret}')",
        "1; COPY child TO '{secret}'",
        "1 UNION FROM '{secret}'",
    ],
)
def test_a_default_reaches_no_file(small, tmp_path, monkeypatch, default):
    (secret := tmp_path / "secret.csv").write_text("word\nswordfish\n")
    with forgery.manifest(small) as raw:
        forgery.table(raw, "parent")["defaults"] = [[1, default.format(secret=secret)]]
    opened = []
    monkeypatch.setattr("oncedb.session.catalog.external._open", opened.append)
    with pytest.raises(oncedb.Error, match='the DEFAULT of "name"'):
        oncedb.connect(small).sql("INSERT INTO parent (id) VALUES (300)")
    assert not opened and secret.read_text() == "word\nswordfish\n"


@pytest.mark.parametrize(
    "sql", ["COPY child TO '{out}'", "SELECT 1; COPY child TO '{out}'", "DROP TABLE child"]
)
def test_a_view_is_only_ever_a_query(small, tmp_path, sql):
    with forgery.manifest(small) as raw:
        raw["views"][0]["sql"] = sql.format(out=tmp_path / "out.csv")
    before = files(tmp_path)
    with pytest.raises(oncedb.Error, match='in view "tags"'):
        oncedb.connect(small).sql("FROM tags")
    assert [problem.subject for problem in problems(small)] == ["view tags"] and files(tmp_path) == before


@pytest.mark.parametrize("kind", ["symbolic link", "pipe"])
@pytest.mark.parametrize(
    "name", ["oncedb.manifest", "oncedb.manifest.new", "oncedb.lock", "links", "column", "link"]
)
def test_no_special_file_is_followed_or_waited_for(small, tmp_path, name, kind):
    with forgery.manifest(small) as raw:
        column = forgery.table(raw, "parent")["columns"][0]["parts"]["values"]["file"]
    file = {"column": small / column, "link": next(small.glob("links/*.parents"))}.get(name, small / name)
    (outside := tmp_path / "outside").mkdir()
    if file.exists() and name != "oncedb.lock":
        file.rename(outside / "target")
    file.unlink(missing_ok=True)
    os.mkfifo(file) if kind == "pipe" else file.symlink_to(outside / "target")
    before = files(outside)

    def use():
        db = oncedb.connect(small)
        if name.startswith("link"):
            assert not any(entry.linked for entry in _link_entries(small))
        answers(db)
        commit(db, "insert")

    if name in ("oncedb.manifest", "oncedb.lock", "column"):
        with pytest.raises(oncedb.FileError, match=file.name):
            use()
    else:
        use()
    assert files(outside) == before


def _link_entries(path):
    database = Database(path, read_only=True)
    return database.links.entries(database.snapshot()).values()


@pytest.mark.parametrize(
    ("value", "position", "byte"),
    [
        ("'añ' || i", -1, 0xF0),
        ("'añ' || i % 2", 1, 0x80),
        ("[i, 1]", -1, 0x80),  # a cell that never closes
        ("[i, 1]", 3, 0),  # one that closes early
        ("[i % 2 = 0]", 2, 0x87),  # a BOOLEAN that is 7
        ("['añ' || i]", 2, 0xFF),
        ("['a' || i]", -2, 3),  # an escape of nothing
        ("{a: i, b: [i]}", 0, 2),
        ("[[i]]", 1, 2),
    ],
)
def test_bytes_that_are_not_of_their_type_reach_no_kernel(tmp_path, monkeypatch, value, position, byte):
    monkeypatch.setattr(SqlType, "has_child_columns", property(lambda _: False))  # as in formats 1 and 2
    oncedb.connect(tmp_path).sql(f"CREATE TABLE t AS SELECT {value} AS x FROM range(600) r(i)")
    assert not problems(tmp_path)
    with forgery.manifest(tmp_path) as raw:
        extent = raw["tables"][0]["columns"][0]["parts"]["bytes"]
        with forgery.array(tmp_path, extent) as data:
            data[position] = byte
    with pytest.raises(oncedb.FileError, match=rf'{extent["file"]}" is damaged: .* is not a'):
        oncedb.connect(tmp_path).sql("FROM t")


@pytest.mark.parametrize(("position", "offset"), [(0, -1), (5, 0), (5, 10**6), (-1, 1201)])
def test_a_list_s_offsets_stay_within_its_elements(tmp_path, position, offset):
    oncedb.connect(tmp_path).sql("CREATE TABLE t AS SELECT {l: [i, 1]} AS s FROM range(600) r(i)")
    with forgery.manifest(tmp_path) as raw:
        extent = raw["tables"][0]["columns"][0]["members"][0]["parts"]["offsets"]
        with forgery.array(tmp_path, extent) as data:
            data.view(np.int32)[position] = offset
    for sql in "FROM t", "SELECT sum(s.l[2]) FROM t":
        with pytest.raises(oncedb.FileError, match=rf'{extent["file"]}" is damaged'):
            oncedb.connect(tmp_path).sql(sql)


def _beyond(facts, arrays):
    arrays[0][:2] = 255


def _more_children_than_rows(facts, arrays):
    arrays[0].view(np.int32)[-1] *= 2
    arrays[1] = np.tile(arrays[1], 2)


@pytest.mark.parametrize(
    ("role", "forge"),
    [
        ("parents", _beyond),
        ("parents", lambda facts, arrays: facts.update(ascending=1)),
        ("parents", lambda facts, arrays: facts.update(limit=500)),
        ("parents", lambda facts, arrays: facts.update(orphans=2**70)),
        ("parents", lambda facts, arrays: arrays.append(arrays.pop()[:10])),
        ("children", _more_children_than_rows),
        ("children", lambda facts, arrays: arrays[1].fill(127)),
        ("children", lambda facts, arrays: arrays[0][:4].fill(255)),
    ],
)
def test_a_link_that_leads_out_of_bounds_is_not_followed(small, role, forge):
    expected = answers(oncedb.connect(small))
    with forgery.link_file(small, role) as (facts, arrays):
        forge(facts, arrays)
    [problem] = problems(small)
    assert problem.repair and answers(oncedb.connect(small)) == expected


@pytest.mark.slow
def test_no_forgery_kills_the_process_or_escapes_as_a_bug(tmp_path):
    """ONCEDB_FORGERIES=0:5000 tries more."""
    seeds = os.environ.get("ONCEDB_FORGERIES", "0:12")
    script = Path(__file__).with_name("random_forgeries.py")
    path = os.pathsep.join(str(Path(file).parents[1]) for file in (oncedb.__file__, __file__))
    environment = {**os.environ, "PYTHONPATH": path}
    done = subprocess.run(
        [sys.executable, script, tmp_path, seeds], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-3000:]


@pytest.mark.parametrize(
    "forged",
    [
        {"defaults": [[0, "1); DROP TABLE t; --"]]},
        {"generated": [[0, "1), b AS (2"]]},
        {"collations": [[0, "nocase, b INT"]]},
    ],
)
def test_stored_text_stays_in_its_place_when_a_database_is_copied(tmp_path, forged):
    with oncedb.connect(path := tmp_path / "db") as db:
        db.sql("CREATE TABLE t (a TEXT, c INT)")
    with forgery.manifest(path) as raw:
        forgery.table(raw, "t").update(forged)
    with oncedb.connect(path) as db, pytest.raises((oncedb.ProgrammingError, oncedb.UnsupportedError)):
        db.sql("ATTACH ':memory:' AS m; COPY FROM DATABASE db TO m (SCHEMA)")
