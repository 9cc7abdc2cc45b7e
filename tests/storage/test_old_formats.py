"""A database of every format version that was ever released opens whole."""

import pytest
from old_formats import COUNTED_JOIN, FORMATS, JOINS, ODD_SAMPLES, for_duckdb, script, unpack

import oncedb
from oncedb.storage import Database
from oncedb.storage.catalog.stored import FORMAT
from oncedb.storage.records import Encoding, Part
from oracle import Pair, explain, uses_link
from thresholds import sealing

VERSIONS = sorted(int(file.name.partition(".")[0]) for file in FORMATS.glob("*.tar.xz"))
TABLES = ("every_type", "with_nulls", "only_nulls", "no_rows", "texts", "blocks", "parent", "child")


@pytest.fixture(params=VERSIONS)
def path(request, tmp_path, duck):
    duck.execute(f"SET TimeZone = 'UTC'; {for_duckdb(script(request.param))}")
    return unpack(request.param, tmp_path / "db")


def check_everything(both):
    for table in (*TABLES, "shop.sale", "shop.totals"):
        if table == "blocks":
            both.check("SELECT x, ascending, count(*) FROM blocks GROUP BY ALL")
        elif "zoned" in both.db.sql(f"FROM {table} LIMIT 0").columns:
            both.check(f"SELECT * REPLACE (epoch_us(zoned) AS zoned) FROM {table}")
        else:
            both.check(f"FROM {table}")
    for query in (*JOINS, COUNTED_JOIN, "FROM child WHERE code = 'p7'", "FROM child WHERE a = 3"):
        both.check(query)
    rates = both.db.promql("irate(requests_total[1m])", time=120).fetchall()
    assert [(job, rate) for job, _, rate in rates] == [("api", 2), ("web", 5)]


def test_the_current_version_is_among_them():
    assert list(range(1, FORMAT + 1)) == VERSIONS


def test_the_current_version_has_each_encoding(tmp_path):
    database = Database(unpack(FORMAT, tmp_path), read_only=True)
    columns = [column for table in database.snapshot().tables for column in table.record.columns]
    assert {column.encoding for column in columns} == set(Encoding)
    assert {part for column in columns for part in column.parts} == set(Part)
    assert {column.encoding for column in columns if column.patch} >= {
        Encoding.FLAT,
        Encoding.CODED,
        Encoding.TEXT,
    }
    assert database.snapshot().table("moved").has_moved_rows
    forms = {(item.role, len(item.arrays)) for item in database.link_folder.news()}
    assert forms >= {("parents", 0), ("parents", 1), ("children", 2), ("children", 3)}


def test_what_came_with_format_3(tmp_path, duck):
    duck.execute(for_duckdb(script(3)))
    with oncedb.connect(unpack(3, tmp_path), read_only=True) as db:
        Pair(db, duck).check("SELECT *, mood > 'sad'::mood FROM refined")
        Pair(db, duck).check("SELECT count(DISTINCT wide_codes), max(wide_codes) FROM repeated")
        Pair(db, duck).check("FROM patched")
        Pair(db, duck).check("SELECT rowid, * FROM moved")
        odd = "SELECT epoch(timestamp), value FROM samples JOIN series ON series = id WHERE name = 'odd'"
        assert sorted(db.sql(odd).fetchall()) == ODD_SAMPLES
        assert db._session.snapshot().table("samples").blocks


@pytest.mark.parametrize("version", [1, 2])
def test_plain_samples_become_blocks_at_the_next_load(tmp_path, version):
    with oncedb.connect(unpack(version, tmp_path)) as db:
        before = db.sql("FROM samples ORDER BY ALL").fetchall()
        with sealing(rows=len(before)):
            assert db.load_metrics('requests_total{job="api"} 0 0\n') == 0
    with oncedb.connect(tmp_path) as db:
        assert db._session.snapshot().table("samples").rows == 0
        assert db.sql("FROM samples ORDER BY ALL").fetchall() == before


def test_it_is_read_whole_with_its_links(path, duck):
    with oncedb.connect(path, read_only=True, learn_links=False) as db:
        assert uses_link(db, "SELECT p.note, c.id FROM child c JOIN parent p USING (a, b)")  # a learned one
        assert "partition exchange" in explain(db, "FROM shop.totals")
        check_everything(Pair(db, duck))


def test_a_column_declared_json_in_format_2_is_text_whatever_it_holds(tmp_path, duck):
    duck.execute(script("special/2-json").replace("JSON", "VARCHAR"))
    with oncedb.connect(unpack("special/2-json", tmp_path)) as db:
        both = Pair(db, duck)
        assert (2, "oops{") in both.check("FROM event")
        both.execute("INSERT INTO event FROM event")
        both.check("SELECT j, CASE WHEN json_valid(j) THEN j->>'a' END FROM event")


@pytest.mark.slow
def test_it_keeps_its_constraints_and_takes_writes(path, duck):
    with oncedb.connect(path) as db:
        for refused in (
            "parent VALUES (1, 'new', 90, 0, '')",
            "parent VALUES (900, 'p1', 90, 0, '')",
            "parent VALUES (900, 'new', 0, 0, '')",
            "parent VALUES (900, NULL, 90, 0, '')",
            "child (parent_id) VALUES (900)",
        ):
            with pytest.raises(oncedb.ConstraintError):
                db.sql(f"INSERT INTO {refused}")
        both = Pair(db, duck)
        for table in ("with_nulls", "only_nulls", "no_rows", "every_type"):
            both.execute(f"INSERT INTO {table} FROM with_nulls")
        both.execute(
            """
            INSERT INTO texts FROM texts; INSERT INTO blocks VALUES (1.5, 100000);
            INSERT INTO parent (id, code) VALUES (900, 'p203');
            INSERT INTO child VALUES (-1, 900, 'p7', 3, 1);
            INSERT INTO shop.sale VALUES ('r1', 7); DROP INDEX child_by_a;
            DELETE FROM child WHERE id = 20; UPDATE texts SET more = 'less' WHERE sparse IS NULL; VACUUM
            """
        )
        assert db.load_metrics('requests_total{job="api"} 600 300\n# EOF\n') == 1
    with oncedb.connect(path) as db:
        check_everything(Pair(db, duck))
