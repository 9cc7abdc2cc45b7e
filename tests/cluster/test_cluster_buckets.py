"""Workers read buckets and web servers, with the client's secrets."""

import pytest

import oncedb
from oracle import explain

pytestmark = pytest.mark.slow


def test_a_partitioned_folder_in_a_bucket(db, s3, bucket, small_tasks, meanwhile):
    copy = f"COPY (SELECT i % 3 AS p, i FROM range({{}}) r(i)) TO '{bucket.url}/t' (FORMAT parquet, {{}})"
    db.sql(f"{s3.secret()}; {copy.format(9, 'PARTITION_BY p')}")
    query = f"SELECT p, sum(i) FROM '{bucket.url}/t' GROUP BY p ORDER BY p"
    assert "runs_on=cluster" in explain(db, query)
    assert db.sql(query).fetchall() == [(0, 9), (1, 12), (2, 15)]
    meanwhile(lambda: bucket.put("t/p=1/data_0.parquet", b"another"))
    with pytest.raises(oncedb.FileError, match=r"on the worker .* changed while it was being read"):
        db.sql(query)


@pytest.mark.parametrize("has_ranges", [True, False])
def test_files_on_a_web_server(db, web, small_tasks, has_ranges):
    web.has_ranges = has_ranges
    urls = [web.put(f"p={p}/t.csv", f"i\n{p}\n5\n") + "?sig=1" for p in range(2)]
    query = f"SELECT p, sum(i) FROM read_csv({urls}) GROUP BY p ORDER BY p"
    assert "runs_on=cluster" in explain(db, query)
    assert db.sql(query).fetchall() == [(0, 5), (1, 6)]
