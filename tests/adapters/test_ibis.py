"""What Ibis's suite does not ask: ways to connect, odd names, and changes that fail."""

from pathlib import Path

import ibis
import pytest

import oncedb


def test_ways_to_connect():
    with oncedb.connect("shop.oncedb") as db:
        ibis.oncedb.from_connection(db).create_table("t", {"n": [1, 2]})
    shop = ibis.connect("oncedb://shop.oncedb?read_only=true")
    assert shop.table("t").n.sum().execute() == 3
    assert (shop.list_catalogs(), shop.list_databases(), shop.list_tables()) == (
        ["shop", "temp"],
        ["main"],
        ["t"],
    )
    with pytest.raises(oncedb.Error, match="read-only"):
        shop.drop_table("t")


def test_names_and_options_stay_text():
    backend, odd = ibis.oncedb.connect(), 'it\'s "a"; --'
    Path("it's.csv").write_text("a'b\n1'2\n")
    backend.create_database(odd)
    table = backend.create_table(odd, backend.read_csv("it's.csv", delim="'", quote=""), database=(odd,))
    assert table.to_pyarrow().to_pylist() == [{"a": 1, "b": 2}]
    backend.drop_table(odd, database=(odd,))
    assert backend.list_tables(database=(odd,)) == []


def test_overwriting_reads_the_old_rows_and_keeps_them_if_it_fails():
    backend = ibis.oncedb.connect()
    table = backend.create_table("t", {"n": [1, 2]}, schema={"n": "!int64"})
    backend.insert("t", table.mutate(n=table.n * 10), overwrite=True)
    nulls = table.mutate(n=table.n.nullif(10))
    with pytest.raises(oncedb.ConstraintError):
        backend.insert("t", nulls, overwrite=True)
    with pytest.raises(oncedb.ConstraintError):
        backend.create_table("t", nulls, schema={"n": "!int64"}, overwrite=True)
    assert sorted(table.n.to_list()) == [10, 20]


def test_a_sum_past_64_bits_is_exact():
    assert ibis.oncedb.connect().create_table("t", {"n": [2**62] * 4}).n.sum().execute() == 2**64
