"""Reading `http://`, from servers that offer more or less."""

import base64
import io
import random
import subprocess
import sys
import threading
import zipfile

import pytest

import oncedb
from oncedb import FileError
from oncedb.sources.remote import fetching

SERVERS = [
    {},
    {"validator": "weak"},
    {"validator": "date"},
    {"validator": None},
    {"has_ranges": False},
    {"has_ranges": False, "has_lengths": False, "validator": None},
]


@pytest.mark.parametrize("traits", SERVERS, ids=str)
def test_any_server_gives_the_rows_as_they_are_now(db, web, wide_parquet, traits):
    vars(web).update(traits)
    assert db.sql(f"SELECT max(id + 1) FROM '{web.put('data', wide_parquet)}?v=1.csv'").fetchone() == (80000,)
    for value in 1, 1, 1, 2:
        url = web.put("t.csv", f"x\n{value}\n")
        assert db.sql(f"SELECT sum(x) FROM '{url}'").fetchall() == [(value,)]
        if value == 1:
            kept = db.sql("FROM oncedb_kept() WHERE file = ?", [url]).fetchall()
    assert bool(kept) == (web.validator == "strong")
    with pytest.raises(FileError, match="it is empty"):
        db.sql(f"FROM '{web.put('empty.csv', '')}'")


def test_redirects_lists_and_archives(db, web):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("t.csv", "x\n1\n")
    web.put("t.csv.zip", file.getvalue())
    urls = [f"http://{web.address}/moved/t.csv.zip", web.put("k=1/u.csv", "x\n2\n")]
    assert db.sql("FROM read_csv(?)", [urls]).fetchall() == [(1,), (2,)]
    assert db.sql(f"FROM '{urls[1]}?to=a/b=c/d'").fetchall() == [(2, 1)]


@pytest.mark.parametrize("format", ["csv", "json"])
@pytest.mark.parametrize("rows", [10, 30_000])
def test_a_whole_read_of_text_fetches_it_about_once(db, web, format, rows):
    text = "x\n" + "12345\n" * rows if format == "csv" else '{"x": 12345}\n' * rows
    assert db.sql(f"SELECT sum(x) FROM '{web.put(f't.{format}', text)}'").fetchone() == (12345 * rows,)
    assert sum(request.size for request in web.requests) < 1.2 * len(text)


def test_footers_and_ranges_are_fetched_at_once(db, web, wide_parquet):
    urls = [web.put(f"{name}.parquet", wide_parquet) for name in "ab"]
    pair = threading.Barrier(2, timeout=10)
    web.fault = lambda _: pair.wait() and None
    db.sql(f"DESCRIBE FROM read_parquet({urls})")
    web.fault = None
    db.sql(f"DESCRIBE '{urls[0]}'")
    web.fault = lambda request: (request.size > 1 and pair.wait() and None) or None
    assert db.sql(f"SELECT count(c) FROM '{urls[0]}' WHERE id < 5").fetchall() == [(5,)]
    assert not pair.broken


@pytest.mark.parametrize("fault", [503, 429, "cut"])
@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_passing_fault_is_retried_and_a_lasting_one_is_an_error(db, web, fault, has_ranges, no_pauses):
    query = f"SELECT sum(x) FROM '{web.put('t.csv', 'x' + chr(10) + '11')}'"
    web.has_ranges, web.fault = has_ranges, lambda _: fault
    with pytest.raises(FileError, match="the connection was cut" if fault == "cut" else f"HTTP {fault}"):
        db.sql(query)
    web.fault = lambda _: fault if len(web.requests) % 2 else None
    assert db.sql(query).fetchall() == [(11,)]


@pytest.mark.parametrize("traits", [{}, {"heeds_conditions": False}, {"validator": "weak"}], ids=str)
def test_a_file_that_changes_in_mid_query(db, web, wide_parquet, traits):
    vars(web).update(traits)
    url = web.put("t.parquet", wide_parquet)
    web.fault = lambda request: request.size > 100_000 and web.put("t.parquet", wide_parquet[::-1])
    with pytest.raises(FileError, match=f'^"{url}" changed while it was being read'):
        db.sql(f"SELECT sum(a) FROM '{url}'")


def test_a_server_that_stops_sending_ranges(db, web, wide_parquet):
    web.fault = lambda request: setattr(web, "has_ranges", request.size == 1)
    assert db.sql(f"SELECT sum(id) FROM '{web.put('t.pq', wide_parquet)}'").fetchone() == (sum(range(80000)),)


def test_clear_errors(db, web):
    with pytest.raises(FileError, match=r'cannot read ".*/t\.csv": the server answered HTTP 404 Not Found'):
        db.sql(f"FROM 'http://{web.address}/t.csv'")
    with pytest.raises(FileError, match="not a valid URL"):
        db.sql("FROM 'http:///t.csv'")
    with pytest.raises(oncedb.UnsupportedError, match="cannot write"):
        db.sql(f"COPY (SELECT 1) TO 'http://{web.address}/t.csv'")


def test_a_password_and_a_signature_are_sent_and_never_shown(db, web):
    url = web.put("t.csv", "x\n1\n").replace("//", "//ann:sw%40ordfish@") + "?e=1&X-Amz-Signature=a/ordfish"
    shown = [
        db.sql(text.format(f"'{url}'")).fetchall()
        for text in [
            "FROM read_csv({}, filename = true)",
            *["FROM {}"] * 3,
            *[f"EXPLAIN {how} FROM {{0}}, {{0}} u" for how in ("", "ANALYZE", "(FORMAT html)")],
            "EXPLAIN (ANALYZE, FORMAT program) FROM {}",
            "FROM oncedb_kept()",
            "CREATE TEMP VIEW v AS FROM {}",
        ]
    ]
    assert shown[0] == [(1, f"http://***@{web.address}/t.csv?***")]
    assert web.requests[-1].path == "/t.csv?e=1&X-Amz-Signature=a/ordfish"
    assert web.requests[-1].login == f"Basic {base64.b64encode(b'ann:sw@ordfish').decode()}"
    for text in (
        "CREATE VIEW w AS FROM {}",
        "SELECT y FROM {}",
        "FROM {} t {}",
        "COPY (SELECT 1) TO {}",
        "FROM v",
    ):
        web.fault = lambda _, text=text: (text == "FROM v" and 403) or None
        with pytest.raises(oncedb.Error) as caught:
            db.sql(text.replace("{}", f"'{url}'"))
        shown += str(caught.value), repr(caught.value), vars(caught.value)
    assert "ordfish" not in str(shown) and "ann:" not in str(shown)


def test_a_view_may_compare_with_a_signed_url(db):
    db.sql("CREATE VIEW v AS SELECT 'http://h/?token=1' AS url")
    assert db.sql("FROM v").fetchall() == [("http://h/?token=1",)]


@pytest.mark.parametrize("seed", range(5))
def test_ranges_read_as_a_file_does(seed, monkeypatch):
    monkeypatch.setattr(fetching, "LEAST_BYTES", 8)
    monkeypatch.setattr(fetching, "MOST_BYTES", 64)
    chance = random.Random(seed)
    file = io.BytesIO(data := chance.randbytes(3000))
    announced = [range(at := chance.randrange(3000), at + chance.randrange(200)) for _ in range(seed * 2)]
    reader = fetching.RangeReader(lambda start, stop: data[start:stop], len(data), announced)
    for _ in range(300):
        if chance.random() < 0.2:
            reader.seek(file.seek(chance.randrange(3100)))
        size = chance.choice([-1, 0, 1, 5, 5, 30, 30, 400])
        assert reader.read(size) == file.read(size)


def test_reading_through_fetches_each_byte_once_in_few_requests():
    asked = []
    reader = fetching.RangeReader(
        lambda start, stop: asked.append(stop - start) or bytes(stop - start), 10**8, ()
    )
    while reader.read(1 << 16):
        pass
    assert sum(asked) == 10**8 and len(asked) < 25


@pytest.mark.slow
def test_local_files_load_no_library_for_urls(tmp_path):
    script = """import sys, oncedb
oncedb.connect().sql("COPY (SELECT 1) TO 't.parquet'; FROM 't.parquet'")
print({"boto3", "botocore", "urllib3", "pyarrow.dataset"} & sys.modules.keys())"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "set()\n"
