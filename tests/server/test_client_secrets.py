"""A client's secrets are its own, and no other client sees them."""

import pytest
from servers import error_of, rows, running


@pytest.mark.slow
def test_a_secret_serves_only_its_client(own_shop, s3, bucket):
    query = f"SELECT * FROM '{bucket.url}/t.csv'"
    bucket.put("t.csv", b"x\n1\n")
    with (
        running(own_shop, allow_writes=True, settings={"enable_external_access": True}) as server,
        server.connect() as owner,
        server.connect() as other,
    ):
        rows(owner, s3.secret())
        assert rows(owner, query) == [(1,)]
        assert "no keys were given" in error_of(other, query)[1]


def test_neither_errors_nor_the_process_list_show_credentials(writable):
    with writable.connect() as client:
        for text in "'hush')", "'hush' 'hush' hush)", "'hush":
            assert "hush" not in error_of(client, f"CREATE SECRET (TYPE s3, KEY_ID 'a', SECRET {text}")[1]
        listed = str(rows(client, "SHOW /* 'http://ann:hush@h/' */ FULL PROCESSLIST"))
        assert "http://********@h/" in listed
