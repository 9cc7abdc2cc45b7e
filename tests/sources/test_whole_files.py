"""`glob`, `read_text` and `read_blob`; and the numbers that COPY gives to Parquet's fields."""

import pytest

import oncedb


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "below").mkdir()
    for name, content in {
        "a.txt": b"one",
        ".b.txt": b"",
        "below/c.txt": b"\xc3\xa9",
        "d.bin": b"\xff",
    }.items():
        (tmp_path / name).write_bytes(content)


def test_files_are_listed_and_read_as_they_are_now(both, tmp_path):
    texts = "SELECT filename, content, size FROM read_text(['**/*.txt', 'none'])"
    assert len(both.check(texts)) == 3
    (tmp_path / "a.txt").write_text("another")
    (tmp_path / "e.txt").write_text("new")
    assert len(both.check(texts)) == 4
    both.check("FROM glob('*')")
    assert both.check("SELECT content FROM read_blob('*.bin')") == [(b"\xff",)]


def test_errors(db):
    with pytest.raises(oncedb.Error, match="read_blob"):
        db.sql("FROM read_text('d.bin')").fetchall()
    db.sql("SET enable_external_access = false")
    for function in ("glob", "read_text", "read_blob"):
        with pytest.raises(oncedb.Error, match="enable_external_access"):
            db.sql(f"FROM {function}('*')")


@pytest.mark.slow
@pytest.mark.parametrize(
    "ids", ["'auto'", "{s: {__duckdb_field_id: 4, i: 5}, l: {element: 1}, m: {key: 7}, j: 9}"]
)
def test_field_ids(db, duck, ids):
    found = []
    for name, run in (("ours", db.sql), ("theirs", duck.execute)):
        run(f"COPY (SELECT {{i: 1}} s, [1] l, MAP {{1: 2}} m, 2 j) TO '{name}.parquet' (FIELD_IDS {ids})")
        found.append(
            duck.execute(f"SELECT name, field_id FROM parquet_schema('{name}.parquet')").fetchall()[1:]
        )
    assert found[0] == found[1]
    with pytest.raises(oncedb.Error, match='names "k"'):
        db.sql("COPY (SELECT 1 AS j) TO 'x.parquet' (FIELD_IDS {k: 1})")
