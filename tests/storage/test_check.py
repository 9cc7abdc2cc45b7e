"""`oncedb check`"""

import forgery
import numpy as np
import pytest
from old_formats import unpack
from small_database import answers, files

import oncedb
from oncedb.cli import main

pytestmark = pytest.mark.usefixtures("quick_syncs")


@pytest.fixture
def check(small, capsys):
    def run(*options, path=small):
        status = main(["check", "--db", str(path), *options])
        return status, "".join(capsys.readouterr())

    return run


def test_a_sound_database_is_ok_and_is_not_written_to(small, check):
    (small / f"{'0' * 24}.col").write_bytes(b"a leftover")
    before = files(small)
    assert check() == (
        0,
        "checked 3 tables, 6 columns, 5 constraints, 1 index, 1 link, 1 view\n"
        "an unfinished write has bytes in 1 file, which is harmless\nok\n",
    )
    assert files(small) == before


@pytest.mark.slow
def test_every_type_passes(tmp_path, check):
    path = unpack(1, tmp_path / "old")
    with oncedb.connect(path) as db:
        for name in db.sql("FROM with_nulls").columns:
            db.sql(f'CREATE INDEX "by {name}" ON with_nulls ("{name}")')
    status, text = check(path=path)
    assert status == 0 and "26 indexes, 4 links" in text, text


@pytest.mark.parametrize("options", [(), ("--repair",)])
def test_a_missing_database_is_an_error_and_is_not_made(tmp_path, check, options):
    status, text = check(*options, path=tmp_path / "absent")
    assert status == 1 and "there is no database" in text and not (tmp_path / "absent").exists()


def test_a_catalog_that_hides_a_foreign_key_is_reported(small, check):
    with forgery.manifest(small, forgets_claims=True):
        pass
    status, text = check()
    assert status == 1 and "table child: the catalog does not list its keys" in text


def test_each_damaged_column_is_named_once_and_is_beyond_repair(small, check):
    with forgery.manifest(small) as raw:
        forgery.table(raw, "child")["fields"][0] = "\x1b[2J"
        lost = [table["columns"][0]["parts"]["values"]["file"] for table in raw["tables"][:2]]
    for file in lost:
        (small / file).unlink()
    status, text = check("--repair")
    assert status == 1 and [text.count(file) for file in lost] == [1, 1]
    assert "column parent.id: cannot read" in text and "column child.\\x1b[2J: " in text
    assert text.endswith("FileError: found 2 problems\n")


@pytest.mark.parametrize(
    ("claim", "line"),
    [
        ({"not_null": [1]}, "NOT NULL on child (tag): it is NULL in 600 of the rows"),
        ({"unique": [[0, 1]]}, "key child (parent_id, tag): a value repeats"),
        ({"primary_key": [2]}, "key child (n): a value repeats"),
        ({"defaults": [[1, "((("]]}, "DEFAULT of child (tag): its text is refused"),
        (
            {
                "foreign_keys": [
                    {"fields": [0], "parent": "shop.sale", "parent_fields": [0], "enforced": True}
                ]
            },
            "foreign key child (parent_id): a value repeats in shop.sale (region)",
        ),
        (
            {"foreign_keys": [{"fields": [1], "parent": "parent", "parent_fields": [1], "enforced": True}]},
            "foreign key child (tag): no row of parent matches 2,400 of its rows",
        ),
    ],
)
def test_a_constraint_that_the_rows_break_is_reported(small, check, claim, line):
    with forgery.manifest(small) as raw:
        forgery.table(raw, "child").update(claim)
    status, text = check()
    assert status == 1 and text.startswith(line) and "found 1 problem\n" in text


def wrong_index(path):
    with forgery.manifest(path) as raw:
        extent = forgery.table(raw, "child")["built_indexes"][0][3]["parts"]["values"]
        with forgery.array(path, extent, np.int32) as rows:
            rows[:] = rows[::-1]


def wrong_link(path):
    with forgery.link_file(path, "parents") as (_, arrays):
        arrays[0][0] ^= 2


def wrong_outdated_link(path):
    wrong_link(path)
    oncedb.connect(path).sql("INSERT INTO child VALUES (1, 'new', 1); DELETE FROM child WHERE tag = 'new'")


def wrong_children(path):
    with forgery.link_file(path, "children") as (_, arrays):
        arrays[1].view(np.int32)[0] = 1


def cut_link(path):
    next(path.glob("links/*.parents")).write_bytes(b"")


@pytest.mark.parametrize(
    ("harm", "line"),
    [
        (wrong_index, "index by_n: it disagrees with its column"),
        (wrong_link, "link from child (parent_id) to parent (id): it disagrees with the keys"),
        (wrong_outdated_link, "link from child (parent_id) to parent (id): it disagrees with the keys"),
        (wrong_children, "link from child (parent_id) to parent (id): its lists of children disagree"),
        (cut_link, "link cache: "),
    ],
)
def test_a_bad_link_or_index_is_reported_and_repaired(small, check, harm, line):
    expected = answers(oncedb.connect(small))
    harm(small)
    status, text = check()
    assert status == 1 and text.startswith(line) and "No data is lost" in text
    status, text = check("--repair")
    assert status == 0 and text.startswith(f"repaired {line}") and text.endswith("ok\n")
    assert answers(oncedb.connect(small)) == expected


@pytest.mark.slow
def test_rows_are_held_to_their_checks_and_formulas(tmp_path, check):
    with oncedb.connect(path := tmp_path / "db") as db:
        db.create_function("mine", lambda _: True, ["INTEGER"], "BOOLEAN")
        db.sql("""
            CREATE MACRO m(x) AS x > 0; CREATE TYPE mood AS ENUM ('ok');
            CREATE TABLE t (a INT CHECK (a > 0), s TEXT CHECK (s::mood = 'ok'), b AS (a * 2), l AS ([s]),
                CHECK (m(a)), CHECK (mine(a)), CHECK (now() > '2000-01-01'));
            INSERT INTO t VALUES (1, 'ok'), (2, NULL), (3, 'ok'), (NULL, NULL); DELETE FROM t WHERE a = 3;
            CREATE OR REPLACE MACRO m(x) AS false""")
    assert check(path=path)[0] == 0
    with forgery.manifest(path) as raw:
        forgery.table(raw, "t").update(checks=["a > 1", "'x'::INT > a"], generated=[[2, "a * 3"]])
    status, text = check(path=path)
    assert status == 1 and "CHECK (a > 1) on t: it does not hold for 1 of the rows" in text
    assert "generated column t (b): it does not hold for 2 of the rows" in text
    assert "CHECK ('x'::INT > a) on t: it cannot be computed" in text
