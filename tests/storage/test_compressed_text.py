"""Long text is stored compressed, and that changes no answer."""

import hashlib
import random
import time

import forgery
import numpy as np
import pyarrow as pa
import pytest
from small_database import problems

import oncedb
from oncedb.columns.datum import from_datums, to_datums
from oncedb.columns.symbols import ESCAPE, TABLE_BYTES, Symbols
from oncedb.columns.vectors import Compressed, padded
from oncedb.datatypes.types import VARCHAR
from oncedb.execution import CODEC
from oncedb.storage import Database, compressing
from oncedb.storage.contents import is_well_formed
from oracle import Pair, uses_link

WORDS = ("quick", "special", "requests", "aaab", "abab", "pêche", "日本語", "100%", "under_score", "x")
ODD = ("", None, "\0", "🙂 never seen", "aaaab", "special", "ababa", "quick " * 2000)
ROWS = 3000


@pytest.fixture(autouse=True)
def compress_early(monkeypatch, quick_syncs):
    monkeypatch.setattr(compressing, "_LEAST_BYTES", 20_000)


def prose(count, first=0):
    rng = random.Random(first)
    return [f"{' '.join(rng.choices(WORDS, k=rng.randrange(12)))} {n}" for n in range(first, first + count)]


def add(engine, texts, first=0):
    engine.register("staged", pa.table({"id": range(first, first + len(texts)), "s": texts}))
    engine.execute("INSERT INTO t FROM staged")


def column(path):
    return Database(path, read_only=True).snapshot().table("t").record.columns[1]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "db"


@pytest.fixture
def both(path, duck):
    with oncedb.connect(path) as db:
        pair = Pair(db, duck)
        pair.execute("CREATE TABLE t (id INTEGER, s VARCHAR)")
        add(pair, prose(ROWS))
        add(pair, ODD, ROWS)
        assert column(path).encoding == "compressed"
        yield pair


def test_any_text_comes_back_from_any_symbols():
    rng = random.Random(0)
    alphabet = [chr(point) for point in (*range(128), 0xE9, 0x65E5, 0x1F642, 0x10FFFF)]
    texts = [*prose(50), *("".join(rng.choices(alphabet, k=n)) for n in range(40)), "a" * 999]
    for lesson in ([], texts[:1], texts[:50], texts[50:], texts):
        symbols = CODEC.learn(from_datums(lesson, VARCHAR))
        offsets, stream = CODEC.compress(symbols, from_datums(texts, VARCHAR))
        assert to_datums(Compressed(VARCHAR, offsets, stream, symbols)) == texts


def test_any_bytes_expand_within_their_room():
    rng = np.random.default_rng(0)
    for stored in (bytes(TABLE_BYTES), b"\xff" * TABLE_BYTES, rng.bytes(TABLE_BYTES)):
        stream = padded(rng.choice(np.array([0, 7, 254, ESCAPE], np.uint8), 5000))
        lengths = np.arange(100)
        offsets, _ = CODEC.expand(Symbols(stored, CODEC), stream, lengths.cumsum() - lengths, lengths)
        assert (np.diff(offsets) <= 8 * lengths).all()


@pytest.mark.parametrize(
    ("texts", "encoding"),
    [
        (prose(ROWS), "compressed"),
        (prose(300), "text"),
        ([f"key {n}" for n in range(9000)], "text"),
        ([random.Random(n).randbytes(40).decode("latin1") for n in range(ROWS)], "text"),
        (prose(30) * 100, "coded"),
    ],
    ids=["long", "little", "short", "random", "repeated"],
)
def test_text_is_compressed_only_where_it_pays(path, texts, encoding):
    with oncedb.connect(path) as db:
        db.sql("CREATE TABLE t (id INTEGER, s VARCHAR)")
        add(db, texts)
        assert [s for (s,) in db.sql("SELECT s FROM t").fetchall()] == texts
    assert column(path).encoding == encoding
    if encoding == "compressed":
        assert column(path).parts["bytes"].length < sum(map(len, texts)) / 3


def test_an_append_keeps_the_files_until_the_text_has_changed_its_nature(both, path):
    def files():
        return {part: extent.file for part, extent in column(path).parts.items()}

    before = files()
    add(both, prose(10 * ROWS, 5000), 5000)
    assert files() == before
    add(both, [f"ANOTHER KIND OF TEXT, {n:b}" for n in range(40_000)], 50_000)
    assert column(path).encoding == "compressed" and files()["symbols"] != before["symbols"]
    both.check("SELECT count(*), sum(length(s)), min(s), max(s), count(DISTINCT s) FROM t")


def test_text_that_stops_shrinking_becomes_plain(both, path):
    add(both, [hashlib.sha512(b"%d" % n).digest().decode("latin1") for n in range(4 * ROWS)], 5000)
    assert column(path).encoding == "text"
    both.check("FROM t")


QUERIES = (
    "FROM t",
    "SELECT upper(s), s || s, regexp_extract(s, 'q[a-z]+'), s IS NULL FROM t WHERE id % 7 = 1 OR id > 2990",
    "FROM t ORDER BY s DESC, id LIMIT 9",
    "SELECT s, id FROM t WHERE id > 5 ORDER BY s, id",
    "SELECT s, count(*) FROM (FROM t UNION ALL FROM t WHERE id % 2 = 0) GROUP BY s",
    "SELECT s, count(*) FROM t, range(3) GROUP BY s",
    "SELECT id % 5, min(s), max(s), arg_min(s, id), arg_max(id, s), count(DISTINCT s) FROM t GROUP BY ALL",
    "SELECT a.id, b.s FROM t a LEFT JOIN (FROM t WHERE id % 3 = 0) b ON a.s = b.s",
    "SELECT a.id, max(b.s) FROM t a JOIN t b ON a.s < b.s WHERE a.id < 9 GROUP BY ALL",
    "SELECT min(s) OVER (ORDER BY id ROWS 3 PRECEDING), lag(s) OVER (ORDER BY id), max(s) OVER () FROM t "
    "WHERE id < 3007",
    "SELECT id, rank() OVER (ORDER BY s), min(s) OVER () FROM t",
    "SELECT quantile_disc(s, 0.5), string_agg(s, ',' ORDER BY id) FROM t",
)


@pytest.mark.parametrize("limit", ["1GB", pytest.param("300kB", marks=pytest.mark.slow)])
def test_queries_read_it(both, limit):
    both.db.sql(f"SET memory_limit = '{limit}'")
    for query in QUERIES[: None if limit == "1GB" else -1]:
        both.check(query)


def test_rows_that_are_ruled_out_unexpanded_do_not_match(both):
    rng, texts = random.Random(1), prose(ROWS)
    patterns = ["%", "", "_", "%aaab%", "%abab_abab%", "%special%requests%", "%🙂%", "%%q%q%q%q%", "aaaab"]
    for text in rng.sample(texts, 40):
        cuts = sorted(rng.choices(range(len(text) + 1), k=4))
        patterns += [text, f"%{text[cuts[0] : cuts[1]]}%{text[cuts[2] : cuts[3]]}%"]
    for pattern in patterns:
        both.check("SELECT sum(id), count(*) FROM t WHERE s LIKE ?", [pattern])
        both.check("SELECT sum(id), count(*) FROM t WHERE s = ?", [pattern])
    both.check("SELECT id, s NOT LIKE '%special%requests%', s <> 'special', s LIKE 'x%' FROM t")


def test_it_takes_changes_keys_indexes_and_links(both, path):
    both.execute(
        """
        UPDATE t SET s = s || '!' WHERE id % 100 = 0; DELETE FROM t WHERE id % 9 = 0; VACUUM;
        CREATE TABLE parent (s VARCHAR PRIMARY KEY, n INTEGER);
        INSERT INTO parent SELECT s, id FROM t WHERE s IS NOT NULL;
        CREATE TABLE child (s VARCHAR REFERENCES parent (s)); INSERT INTO child SELECT s FROM t;
        INSERT INTO parent VALUES ('late', 1); INSERT INTO child VALUES ('late'), ('special');
        CREATE TABLE other AS FROM t; ALTER TABLE other ALTER s TYPE INTEGER USING length(s);
        CREATE INDEX by_s ON t (s)
        """
    )
    assert column(path).encoding == "compressed"
    for refused in ("parent VALUES ('special', 0)", "child VALUES ('none')"):
        with pytest.raises(oncedb.ConstraintError):
            both.db.sql(f"INSERT INTO {refused}")
    join = "SELECT n, child.s FROM child JOIN parent USING (s)"
    for query in ("FROM t", "FROM other", "FROM t WHERE s = 'special'", join):
        both.check(query)
    assert uses_link(both.db, join) and not problems(path)


@pytest.mark.parametrize(
    ("rows", "is_text"),
    [
        ([b"\0\xffa", b"", b"\xffb\0"], True),
        ([b"\0\xff\xc3\xff\xa9", b"\0"], True),
        ([b"\0\xff\xc3", b"\xff\xa9"], False),
        ([b"\0\xff", b"a"], False),
        ([b"\0", b"\xffa\xff"], False),
        ([b"\xff\xffa"], False),
        ([b"\xffa\x01"], False),
    ],
)
def test_escaped_bytes_must_make_utf8_within_their_row(rows, is_text):
    stored = (b"ab".ljust(8, b"\xff") + b"\x80").ljust(TABLE_BYTES, b"\xff")
    offsets = padded(np.cumsum([0, 1, *map(len, rows)]))
    stream = padded(np.frombuffer(b"".join([b"\0", *rows]), np.uint8))
    assert is_well_formed(Compressed(VARCHAR, offsets, stream, Symbols(stored, CODEC)), 1) == is_text


def forge_symbols(data):
    data[::8] = 0x80


def forge_escape(stream):
    stream[:2] = ESCAPE


def forge_last_escape(stream):
    stream[-2:] = 0, ESCAPE


def forge_offsets(data):
    data[4:8] = 127


@pytest.mark.parametrize(
    ("part", "forge"),
    [
        ("symbols", forge_symbols),
        ("bytes", forge_escape),
        ("bytes", forge_last_escape),
        ("offsets", forge_offsets),
    ],
)
def test_a_forged_file_is_named(both, path, part, forge):
    time.sleep(0.02)  # a tick of the file system's clock, since the first connection is still open
    with forgery.manifest(path) as raw:
        extent = forgery.table(raw, "t")["columns"][1]["parts"][part]
        with forgery.array(path, extent) as data:
            forge(data)
    with pytest.raises(oncedb.FileError, match=extent["file"]):
        oncedb.connect(path).sql("SELECT max(s) FROM t")


def test_damaged_symbols_are_not_appended_with(both, path):
    file = path / column(path).parts["symbols"].file
    with file.open("r+b") as stream:
        stream.write(b"\xfe")
    with pytest.raises(oncedb.FileError, match=file.name):
        oncedb.connect(path).sql("INSERT INTO t VALUES (1, 'more')")
