"""Any file flipped, cut short or removed: the right answer, or an error that names the file."""

import os

import pytest
from small_database import (
    FEW_PARENTS,
    JOIN,
    LOOKUP,
    QUERIES,
    answers,
    commit,
    contents,
    copy,
    files,
    problems,
)

import oncedb
from oncedb.columns.vectors import PADDING
from oncedb.storage import Database
from oncedb.storage.catalog.stored import FORMAT
from oracle import explain, uses_link

pytestmark = pytest.mark.usefixtures("quick_syncs")


def flipped(data, position, bit=0):
    return data[:position] + bytes([data[position] ^ 1 << bit]) + data[position + 1 :]


def used(name, data):
    """How many of a file's bytes mean anything."""
    return len(data) - (PADDING if name.endswith((".col", ".parents", ".children")) else 0)


HARMS = {
    "last bit": lambda name, data: flipped(data, used(name, data) - 1, 7),
    "some bit": lambda name, data: flipped(data, min(used(name, data) // 2, 100), 3),
    "overwritten": lambda name, data: b"\xa5" * len(data),
    "a byte short": lambda name, data: data[:-1],
    "half": lambda name, data: data[: used(name, data) // 2],
    "removed": lambda name, data: None,
}
QUICK = ("last bit",)


def harm(path, name, how):
    data = HARMS[how](name, (path / name).read_bytes())
    (path / name).unlink()
    if data is not None:
        (path / name).write_bytes(data)


def index_files(path):
    [index] = Database(path).snapshot().manifest.tables["child"].indexes.values()
    return [e.file for column in (index.keys, index.offsets, index.rows) for e in column.parts.values()]


@pytest.mark.parametrize("how", [h if h in QUICK else pytest.param(h, marks=pytest.mark.slow) for h in HARMS])
def test_harm_to_any_file(pristine, small, how):
    expected, disposable = answers(oncedb.connect(small)), index_files(small)
    for name in sorted(files(pristine).keys() - {"oncedb.lock"}):
        harm(copy(pristine, small), name, how)
        if name.endswith(".catalog"):  # it has tests of its own
            continue
        if name == "oncedb.manifest":
            with pytest.raises(oncedb.FileError, match=name):
                oncedb.connect(small)
            continue
        found = problems(small)
        if not (how == "removed" and name.startswith("links")):
            assert len(found) == 1 and name in found[0].message

        db, errors = oncedb.connect(small), 0
        for query, rows in zip(QUERIES, expected, strict=True):
            try:
                assert db.sql(query).fetchall() == rows, name
            except oncedb.FileError as error:
                assert name in str(error)
                errors += 1
        assert errors < len(QUERIES), "other tables stay readable"
        assert (errors == 0) == (name in disposable or name.startswith("links")), name


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["insert that widens", "update", "vacuum"])
def test_no_write_turns_damage_into_a_wrong_answer(pristine, small, kind):
    commit(db := oncedb.connect(small), kind)
    expected = answers(db)
    for name in sorted(files(pristine).keys() - {"oncedb.lock", "oncedb.manifest"}):
        harm(copy(pristine, small), name, "some bit")
        try:
            commit(oncedb.connect(small), kind)
            assert answers(oncedb.connect(small)) == expected, name
        except oncedb.FileError as error:
            assert name in str(error)


def test_damage_anywhere_in_the_catalog_is_named_or_harmless(small):
    expected, [file] = contents(Database(small)), small.glob("*.catalog")
    data, length, noticed = file.read_bytes(), Database(small).snapshot().manifest.catalog.length, 0
    for harmed in (*(flipped(data, at) for at in range(0, length, 97)), data[: length - 1], b""):
        file.write_bytes(harmed)
        before = files(small)
        try:
            assert contents(Database(small)) == expected and len(harmed) >= length
        except oncedb.FileError as error:
            assert file.name in str(error)
            noticed += 1
        assert files(small) == before
    assert noticed > 20
    file.unlink()
    with pytest.raises(oncedb.FileError, match=file.name):
        oncedb.connect(small)


@pytest.mark.slow
def test_every_bit_of_the_manifests_first_line_counts(small):
    manifest = small / "oncedb.manifest"
    data = manifest.read_bytes()
    for position in range(data.index(b"\n") + 1):
        for bit in range(8):
            manifest.write_bytes(flipped(data, position, bit))
            with pytest.raises(oncedb.FileError, match=manifest.name):
                Database(small)
    for older in range(1, FORMAT):
        manifest.write_bytes(data.replace(b"%d" % FORMAT, b"%d" % older, 1))
        with pytest.raises(oncedb.FileError, match=manifest.name):
            Database(small)


@pytest.mark.parametrize("script", ["", "CREATE VIEW v AS SELECT 1", "CREATE TABLE t AS SELECT 1"])
@pytest.mark.parametrize("read_only", [False, True])
def test_a_database_without_its_manifest_is_not_a_new_one(tmp_path, script, read_only):
    db = oncedb.connect(tmp_path)
    db.sql(script)
    (tmp_path / "oncedb.manifest").unlink()
    before = files(tmp_path)
    with pytest.raises(oncedb.FileError, match=r'oncedb\.manifest" is missing'):
        oncedb.connect(tmp_path, read_only=read_only)
    with pytest.raises(oncedb.FileError, match=r"oncedb\.manifest"):
        db.sql("CREATE TABLE u AS SELECT 2")
    assert files(tmp_path) == before


def test_a_newer_format_is_refused_by_name_and_left_alone(small):
    db = oncedb.connect(small)
    (small / "oncedb.manifest").write_bytes(b"oncedb %d anything\n" % (FORMAT + 1))
    before = files(small)
    for attempt in (lambda: oncedb.connect(small), lambda: db.sql(JOIN), lambda: db.sql("DROP TABLE child")):
        with pytest.raises(oncedb.FileError, match=f"format version {FORMAT + 1}.*up to {FORMAT}"):
            attempt()
    assert files(small) == before


@pytest.mark.parametrize("how", ["last bit", "removed"])
def test_a_damaged_index_is_rebuilt(small, how):
    harm(small, index_files(small)[-1], how)
    before = files(small)
    reader, db = oncedb.connect(small, read_only=True), oncedb.connect(small)
    assert len(reader.sql(LOOKUP)) == 34 and "index" not in explain(reader, LOOKUP, analyze=True)
    with Database(small).begin():  # while another writes, it neither waits nor mends
        assert len(db.sql(LOOKUP)) == 34 and files(small) == before
    assert len(db.sql(LOOKUP)) == 34
    assert "index" in explain(reader, LOOKUP, analyze=True) and not problems(small)


@pytest.mark.parametrize("role", ["parents", "children"])
def test_a_damaged_link_is_rebuilt(small, role):
    [file] = small.glob(f"links/*.{role}")
    original = file.read_bytes()
    harm(small, f"links/{file.name}", "last bit")
    db = oncedb.connect(small)
    for _ in range(3):
        assert len(db.sql(FEW_PARENTS)) == 30
    assert uses_link(db, FEW_PARENTS) and file.read_bytes() == original


def test_a_file_that_comes_back_is_read_by_the_same_connection(small):
    [file, *_] = Database(small).snapshot().manifest.tables["parent"].columns[1].parts.values()
    os.rename(small / file.file, small.with_name("away"))
    db = oncedb.connect(small)
    with pytest.raises(oncedb.FileError, match=file.file):
        db.sql("FROM parent")
    os.rename(small.with_name("away"), small / file.file)
    assert len(db.sql("FROM parent")) == 300


@pytest.mark.parametrize("how", ["last bit", "removed"])
def test_a_damaged_table_can_be_dropped(small, how):
    for column in Database(small).snapshot().manifest.tables["child"].columns:
        harm(small, next(iter(column.parts.values())).file, how)
    with oncedb.connect(small) as db:
        with pytest.raises(oncedb.FileError, match=r"\.col"):
            db.sql("INSERT INTO child VALUES (1, 'a', 1)")
        db.sql("INSERT INTO parent VALUES (300, 'late'); DROP TABLE child")
    assert not problems(small)
