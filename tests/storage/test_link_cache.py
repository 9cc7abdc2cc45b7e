"""Links and join counts, as kept between connections."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from oncedb.columns.datum import from_datums
from oncedb.columns.tables import Children, Field, Link, LinkKey, TableRef
from oncedb.columns.vectors import Packed, padded
from oncedb.datatypes import types
from oncedb.storage import Database, TableSchema

KEY = LinkKey(TableRef("stored", "child"), (0,), TableRef("stored", "parent"), (0,))
LINK = Link(Packed(padded(np.array([0b10_00_01], np.uint8)), 3, 2, nullable=True), orphans=1, null_keys=0)
CHILDREN = Children(padded(np.array([0, 1, 2], np.int32)), padded(np.array([1, 0], np.int32)))
TRUSTING = SimpleNamespace(surveyor=None, check=lambda link: True)


def filled(path):
    db = Database(path)
    with db.begin() as transaction:
        for name, values in ("parent", [10, 20]), ("child", [20, 10, 30]):
            transaction.create_table(name, TableSchema((Field("k", types.BIGINT),)))
            transaction.append(name, [pa.record_batch({"k": values})])
    return db


def entry(db):
    return db.links.entries(db.snapshot()).get(KEY)


def load(db, check=lambda link: True):
    return db.links.load(entry(db), SimpleNamespace(surveyor=None, check=check))


def test_links_and_counts_reach_other_connections(tmp_path):
    writer, other = filled(tmp_path), Database(tmp_path)
    assert [db.links.count_join(db.snapshot(), KEY) for db in (writer, other, writer)] == [1, 2, 3]
    assert not entry(other).linked and load(other) is None
    with writer.begin():  # the writer's lock is not needed
        other.links.put(other.snapshot(), KEY, LINK)
    found = entry(writer)
    assert (found.linked, found.has_children, found.orphans, found.size, found.joins) == (
        True,
        False,
        1,
        1,
        3,
    )

    checked = []
    link = load(writer, lambda link: checked.append(link) or True)
    assert link.parents.data.tolist() == [0b10_00_01] and link.parents.nullable
    assert load(writer, checked.append) is link and len(checked) == 1
    other.links.put_children(other.snapshot(), KEY, CHILDREN)
    assert load(writer).parents is link.parents and load(writer).children.rows.tolist() == [1, 0]
    assert entry(writer).size == 21
    assert writer.links.entries(writer.snapshot()) is writer.links.entries(writer.snapshot())


@pytest.mark.parametrize("on_disk", [True, False])
def test_an_append_outdates_a_link_and_keeps_what_was_learned(tmp_path, on_disk):
    db = filled(tmp_path if on_disk else None)
    db.links.put(db.snapshot(), KEY, LINK)
    db.links.mark_not_unique(db.snapshot(), KEY)
    assert db.links.count_children_wanted(db.snapshot(), KEY) == 1
    earlier = entry(db)
    assert earlier.not_unique and earlier.children_wanted == 1
    with db.begin() as transaction:
        transaction.append("parent", [pa.record_batch({"k": [30]})])
        assert not db.links.entries(transaction.snapshot())[KEY].linked
    later = entry(db)
    assert later.outdated and later.not_unique and later.children_wanted == 1 and load(db) is None
    assert db.links.load_earlier(db.snapshot(), later, TRUSTING).link is LINK
    assert db.links.load(earlier, TRUSTING) is LINK
    with db.begin() as transaction:
        transaction.update("parent", np.array([0]), {0: from_datums([11], types.BIGINT)})
    assert not entry(db).not_unique and not db.links.load_earlier(db.snapshot(), entry(db), TRUSTING)
    with db.begin() as transaction:
        transaction.drop_table("parent")
    assert entry(db) is None and not list(tmp_path.glob("links/*"))


@pytest.mark.parametrize("commit", [True, False])
def test_a_link_made_in_a_transaction_shares_its_fate(tmp_path, commit):
    db = filled(tmp_path)
    transaction = db.begin()
    transaction.append("child", [pa.record_batch({"k": [10]})])
    db.links.put(transaction.snapshot(), KEY, replace(LINK, parents=replace(LINK.parents, rows=4)))
    transaction.commit() if commit else transaction.rollback()
    if not commit:  # as many rows again, but another
        with db.begin() as transaction:
            transaction.append("child", [pa.record_batch({"k": [20]})])
    for each in (db, Database(tmp_path)):
        assert entry(each).linked == commit
        assert commit or not each.links.load_earlier(each.snapshot(), entry(each), TRUSTING)


@pytest.mark.parametrize("read_only", [True, False])
def test_links_stay_in_memory_where_they_cannot_be_written(tmp_path, read_only):
    filled(tmp_path)
    if not read_only:
        (tmp_path / "links").write_text("in the way")
    files = sorted(tmp_path.rglob("*"))
    db = Database(tmp_path, read_only=read_only)
    db.links.put(db.snapshot(), KEY, LINK)
    assert [db.links.count_join(db.snapshot(), KEY) for _ in range(2)] == [1, 2]
    assert load(db) is LINK and sorted(tmp_path.rglob("*")) == files


@pytest.mark.parametrize("damage", ["header", "data", "cut", "refused"])
def test_a_damaged_link_is_dropped(tmp_path, damage):
    db = filled(tmp_path)
    db.links.put(db.snapshot(), KEY, LINK)
    [file] = tmp_path.glob("links/*")
    data = bytearray(file.read_bytes())
    if damage in ("header", "data"):
        data[50 if damage == "header" else -1025] ^= 1
    file.write_bytes(data[:-1] if damage == "cut" else data)
    db = Database(tmp_path)
    assert entry(db) is None or load(db, lambda link: damage != "refused") is None
    assert entry(db) is None and not file.exists()


@pytest.mark.parametrize(("offsets", "rows"), [([0, 1, 2], [3, 0]), ([0, 2, 1], [1, 0]), ([0, 1, 4], None)])
def test_children_out_of_range_are_dropped_and_the_link_stays(tmp_path, offsets, rows):
    db = filled(tmp_path)
    children = Children(np.array(offsets, np.int32), rows and np.array(rows, np.int32))
    db.links.put(db.snapshot(), KEY, replace(LINK, children=children))
    db = Database(tmp_path)
    assert entry(db).has_children and load(db).children is None
    assert entry(db).linked and not entry(db).has_children
