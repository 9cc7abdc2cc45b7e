"""Reading and writing `s3://`, against moto."""

import gzip
import os
import socket
from pathlib import Path

import pytest

import oncedb
from oncedb import FileError, UnsupportedError
from oncedb.cli import main
from services import KEY_ID, SECRET

ROWS = "SELECT i, ['a b', 'c/d', NULL][i % 3 + 1] AS k FROM range(6) r(i)"


@pytest.fixture
def db(db, s3, bucket):
    db.sql(s3.secret())
    return db


@pytest.fixture
def stranger(bucket):
    with oncedb.connect() as connection:
        yield connection


@pytest.mark.parametrize("name", ["t.csv", "t.json.gz", "a b/ü+%20#.parquet"])
def test_what_is_written_is_read_back(db, bucket, name):
    url = f"{bucket.url}/{name}"
    db.sql(f"COPY ({ROWS}) TO '{url}'; CREATE TABLE t (i BIGINT, k VARCHAR); COPY t FROM '{url}'")
    assert bucket.keys() == [name]
    assert db.sql(f"FROM '{url}'").fetchall() == db.sql("FROM t").fetchall() == db.sql(ROWS).fetchall()


@pytest.mark.slow
def test_globs_and_folders_name_what_they_do_on_a_disk(db, bucket, tmp_path):
    names = ["d/a.csv", "d/b1.csv", "d/.c.csv", "d/e/f.csv", "d/e/g/h.csv", "d/_tmp/i.csv", "dd/[j].csv"]
    for name in names:
        bucket.put(name, b"x\n1\n")
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text("x\n1\n")
    bucket.put("d/e/", b"")
    for pattern in ["d", "d/", "d/*", "d/?.csv", "*/[ab]*", "d/**/*.csv", "d/e/**", "dd/[j].csv", ""]:
        query = "SELECT filename[length($1) + 1:] FROM read_csv($1 || '/' || $2, filename = true)"
        remote, local = (db.sql(query, [top, pattern]).fetchall() for top in (bucket.url, str(tmp_path)))
        assert remote == local != [], pattern


def test_partitions(db, bucket, s3):
    copy = f"COPY ({ROWS}) TO '{bucket.url}/t' (FORMAT parquet, PARTITION_BY k"
    db.sql(f"{copy})")
    assert db.sql(f"FROM '{bucket.url}/t' ORDER BY i").fetchall() == db.sql(ROWS).fetchall()
    with pytest.raises(FileError, match="not empty"):
        db.sql(f"{copy})")
    db.sql(f"{copy}, APPEND)")
    assert db.sql(f"SELECT sum(i) FROM '{bucket.url}/t/*/*.parquet' WHERE k = 'c/d'").fetchall() == [(10,)]
    db.sql(f"{copy}, OVERWRITE)".replace("range(6)", "range(1)"))
    assert bucket.keys() == ["t/k=a%20b/data_0.parquet"]
    bucket.put("t/notes.txt", b"mine")
    with pytest.raises(FileError, match=r'would delete "notes\.txt"'):
        db.sql(f"{copy}, OVERWRITE)")


def test_a_failed_write_leaves_things_as_they_were(db, bucket, s3):
    url = bucket.put("t.csv", b"x\n1\n")
    with pytest.raises(oncedb.ConversionError):
        db.sql(f"COPY (SELECT if(i < 200000, '1', 'x')::INT FROM range(200001) r(i)) TO '{url}'")
    s3.fault = lambda request: request.method == "PUT" and "HIVE" in request.path and 403
    with pytest.raises(FileError, match=r"cannot write .* access is denied"):
        db.sql(f"COPY ({ROWS}) TO '{bucket.url}/t' (PARTITION_BY k)")
    assert bucket.keys() == ["t.csv"] and db.sql(f"FROM '{url}'").fetchall() == [(1,)]


@pytest.mark.slow
def test_a_large_object_goes_in_parts_and_none_is_left_behind(db, bucket, s3):
    copy = f"COPY (SELECT i, md5(i::VARCHAR) AS m FROM range(600000) r(i)) TO '{bucket.url}/t.csv'"
    s3.fault = lambda request: "partNumber=2" in request.path and 403
    with pytest.raises(FileError, match="access is denied"):
        db.sql(copy)
    assert bucket.keys() == [] and "Uploads" not in bucket.client.list_multipart_uploads(Bucket=bucket.name)
    s3.fault = None
    db.sql(copy)
    assert db.sql(f"SELECT sum(i) FROM '{bucket.url}/t.csv'").fetchall() == [(sum(range(600000)),)]


@pytest.mark.slow
def test_a_listing_of_several_pages(db, bucket):
    for number in range(1005):
        bucket.put(f"t/{number:04}.csv", f"x\n{number}\n")
    assert db.sql(f"SELECT sum(x) FROM '{bucket.url}/t/*0[34].csv'").fetchall() == [(11077,)]


def test_only_the_footer_and_the_needed_ranges_are_fetched(db, bucket, s3, wide_parquet):
    url = bucket.put("t.parquet", wide_parquet)
    assert db.sql(f"SELECT count(c) FROM '{url}' WHERE id BETWEEN 20000 AND 20009").fetchall() == [(10,)]
    sizes = [request.size for request in s3.requests if request.range]
    assert len(sizes) == 3 and sum(sizes) < len(wide_parquet) / 6


def test_a_kept_object_is_never_stale_nor_lent_to_other_keys(db, stranger, bucket, s3):
    url = bucket.put("t.csv.gz", gzip.compress(b"x,y\n1,2"))
    query = f"SELECT sum(x) FROM '{url}'"
    for _ in range(3):
        db.sql(query)
    s3.requests.clear()
    assert db.sql(query).fetchall() == [(1,)]
    assert [request.method for request in s3.requests] == ["HEAD"]
    with pytest.raises(FileError, match="no keys were given"):
        stranger.sql(query)
    bucket.put("t.csv.gz", gzip.compress(b"x,y\n3,2"))
    assert db.sql(query).fetchall() == [(3,)]
    db.sql("DROP SECRET __default_s3")
    with pytest.raises(FileError, match="no keys were given"):
        db.sql(query)


def test_keys_that_may_only_list_do_not_get_kept_rows(db, stranger, bucket, s3):
    bucket.put("t/a.csv", b"x\n1\n")
    query = f"SELECT sum(x) FROM '{bucket.url}/t/*.csv'"
    for _ in range(3):
        assert db.sql(query).fetchall() == [(1,)]
    with pytest.raises(FileError, match=r'a\.csv": access is denied'):
        stranger.sql(query)  # moto lets anyone list


def test_an_object_that_changes_in_mid_query(db, bucket, s3, wide_parquet):
    url = bucket.put("t.parquet", wide_parquet)
    db.sql(f"DESCRIBE '{url}'")
    s3.fault = lambda request: request.range and bucket.put("t.parquet", wide_parquet[::-1]) and None
    with pytest.raises(FileError, match=f'^"{url}" changed while it was being read'):
        db.sql(f"SELECT sum(a) FROM '{url}' WHERE id < 5")


@pytest.mark.parametrize(("fault", "message"), [(503, "HTTP 503, SlowDown"), ("cut", "connection was cut")])
def test_a_fault_is_retried_but_not_for_ever(db, bucket, s3, no_pauses, fault, message):
    url, refusals = bucket.put("t.csv", b"x\n1\n"), [fault] * 2
    s3.fault = lambda request: request.range and fault
    with pytest.raises(FileError, match=message):
        db.sql(f"FROM '{url}'")
    s3.fault = lambda request: request.range and refusals and refusals.pop()
    assert db.sql(f"FROM '{url}'").fetchall() == [(1,)] and not refusals


def test_an_endpoint_that_takes_no_connection(db, bucket, s3, no_pauses):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        db.sql(s3.secret().replace(s3.address, address))
        for url in f"{bucket.url}/t.csv", f"http://{address}/t.csv":
            with pytest.raises(FileError, match="cannot connect to"):
                db.sql(f"FROM '{url}'")


def test_clear_errors(db, bucket, s3):
    bucket.put("delta/_delta_log/0.json", b"{}")
    for url, error, message in [
        (f"{bucket.url}/t.csv", FileError, f'cannot read "{bucket.url}/t.csv": there is no such object'),
        (f"{bucket.url}/*.csv", FileError, "no file matches"),
        ("s3://nowhere/t.csv", FileError, "there is no such bucket"),
        ("s3:///t.csv", FileError, "not the URL of an object"),
        (f"{bucket.url}/delta", UnsupportedError, "to_pyarrow_dataset"),
        (f"{bucket.url}/t.csv?s3_region=x", UnsupportedError, "CREATE SECRET"),
        ("ftp://127.0.0.1/t.csv", UnsupportedError, "ftp:// is not supported"),
    ]:
        with pytest.raises(error, match=message):
            db.sql(f"FROM '{url}'")
    with pytest.raises(FileError, match="it names a folder"):
        db.sql(f"COPY ({ROWS}) TO '{bucket.url}'")
    db.sql(s3.secret(key_id="AKIDWRONG"))
    with pytest.raises(FileError, match=r"denied to these keys \(HTTP 403, InvalidAccessKeyId\)") as caught:
        db.sql(f"FROM '{bucket.url}/t.csv'")
    assert "AKID" not in str(caught.value)


def test_the_longest_scope_wins(db, bucket, s3):
    db.sql(s3.secret("narrow", "AKIDWRONG", f", SCOPE ('s3://other', '{bucket.url}/locked')"))
    assert db.cursor().execute("FROM read_csv(?)", [bucket.put("open.csv", b"x\n1\n")]).fetchall() == [(1,)]
    bucket.put("locked.csv", b"x\n1\n")
    with pytest.raises(FileError, match=r'locked\.csv": access is denied to these keys'):
        db.sql(f"FROM '{bucket.url}/*.csv'")


def test_a_public_bucket_needs_no_keys_and_no_metadata_service(stranger, bucket, s3, monkeypatch):
    asked = []
    monkeypatch.setattr("botocore.credentials.InstanceMetadataProvider.load", lambda _: asked.append(1))
    monkeypatch.setenv("AWS_EXECUTION_ENV", "new")  # so that no earlier client serves
    url = bucket.put("t.csv", b"x\n1\n", ACL="public-read")
    assert stranger.sql(f"FROM '{url}'").fetchall() == [(1,)]
    assert s3.requests[-1].login is None and not asked
    stranger.sql(f"CREATE SECRET (TYPE s3, PROVIDER credential_chain); FROM '{url}'")
    assert asked


def test_keys_from_aws_files(stranger, bucket, monkeypatch, tmp_path):
    url = bucket.put("t.csv", b"x,y\n1,2")
    query = f"FROM '{url}'"
    (tmp_path / ".aws").mkdir()
    keys = "[{}]\naws_access_key_id = {}\naws_secret_access_key = s\n".format
    (tmp_path / ".aws/credentials").write_text(keys("default", "AKIDWRONG") + keys("work", KEY_ID))
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(FileError, match="denied to these keys"):
        stranger.sql(query)
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert stranger.sql(query).fetchall() == [(1, 2)]
    monkeypatch.setenv("AWS_PROFILE", "play")
    with pytest.raises(FileError, match=r"profile \(play\) could not be found"):
        stranger.sql(query)
    stranger.sql("CREATE SECRET (TYPE s3, PROVIDER credential_chain, PROFILE 'work')")
    assert stranger.sql(query).fetchall() == [(1, 2)]


def test_load_with_keys_from_variables(bucket, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    assert not main(["load", "--db", str(tmp_path / "db"), bucket.put("in/sales.csv", b"x\n1\n")])
    with oncedb.connect(tmp_path / "db") as db:
        assert db.sql("FROM sales").fetchall() == [(1,)]


def test_google_by_its_s3_protocol(stranger, bucket, s3):
    stranger.sql(s3.secret().replace("TYPE s3", "TYPE gcs"))
    stranger.sql(f"COPY (SELECT 1 AS x) TO 'gs://{bucket.name}/t.csv'")
    assert stranger.sql(f"FROM 'gs://{bucket.name}/*.csv'").fetchall() == [(1,)]
    with pytest.raises(FileError, match="no keys were given"):
        stranger.sql(f"FROM '{bucket.url}/t.csv'")


def test_external_access_closes_all_of_it(db, bucket, s3):
    db.sql(f"FROM '{(url := bucket.put('t.csv', b'x,y'))}'; SET enable_external_access = false")
    s3.requests.clear()
    for text in f"FROM '{url}'", f"COPY ({ROWS}) TO '{url}'", f"FROM '{s3.endpoint}/t.csv'", s3.secret():
        with pytest.raises(FileError, match="enable_external_access is false"):
            db.sql(text)
    assert s3.requests == []


def test_no_secret_reaches_the_database(bucket, s3, tmp_path):
    url = bucket.put("t.csv", b"x\n1\n")
    with oncedb.connect(tmp_path / "db") as db:
        db.sql(f"{s3.secret()}; CREATE VIEW v AS FROM '{url}'; CREATE TABLE t AS FROM v")
    stored = [path.read_bytes() for path in Path(tmp_path / "db").rglob("*") if path.is_file()]
    assert stored and not any(word.encode() in data for data in stored for word in (KEY_ID, SECRET))
    with oncedb.connect(tmp_path / "db") as db, pytest.raises(FileError, match="no keys were given"):
        db.sql("FROM v")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_reads_too(db, bucket):
    db.sql(f"FROM '{bucket.put('a.csv', b'x,y')}'")
    url = bucket.put("b.csv", b"x\n7\n")
    if not (child := os.fork()):
        try:
            os._exit(db.sql(f"FROM '{url}'").fetchone()[0])
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_a_statement_lists_a_folder_and_meets_a_refusal_sparingly(db, s3, bucket):
    def requests(part):
        return sum(part in request.path for request in s3.requests)

    sql = f"SELECT sum(x) FROM '{bucket.url}/f/*.csv'"
    bucket.put("f/a.csv", b"x\n1\n")
    for value in 1, 1, 1, 2:
        bucket.put("f/b.csv", b"x\n%d\n" % value)
        s3.requests.clear()
        assert db.sql(sql).fetchall() == [(1 + value,)]
        assert requests("list-type") <= 1 + value  # for the old state, a new one, and after keeping
    bucket.put("f/c.csv", b"x\n1\n")
    s3.requests.clear()
    s3.fault = lambda request: request.path.endswith("c.csv") and 403
    with pytest.raises(FileError, match="access is denied"):
        db.sql(sql)
    assert requests("c.csv") == 1
