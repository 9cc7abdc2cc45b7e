"""Paths of the executor that depend on sizes and ranges, against DuckDB."""

import pytest

import oncedb
from oncedb.codegen import jit
from oncedb.execution.runtime.results import Again
from oracle import uses_link


@pytest.fixture
def shop(both):
    """Item 0 has the label that cannot be cast, and no sale. Sales of item 40 and up are orphans."""
    both.execute(
        """CREATE TABLE item AS SELECT i AS id, CASE WHEN i = 0 THEN 'x' ELSE (i * 3)::TEXT END AS label,
                  i % 4 AS kind FROM range(40) r(i);
           CREATE TABLE sale AS SELECT i // 3 AS basket, nullif(i * 7 % 44, 0) AS item, i % 101 - 50 AS n,
                  'note ' || i * 7919 % 30011 AS note FROM range(40000) r(i)"""
    )
    both.db.sql("ALTER TABLE sale ADD FOREIGN KEY (item) REFERENCES item (id) NOT ENFORCED")
    return both


def test_a_batch_function_between_a_join_and_an_aggregate(shop):
    shop.check(
        """SELECT regexp_extract(note || label, '(\\d)\\d$', 1) AS digit, sum(n)
           FROM sale JOIN item ON item = id WHERE regexp_matches(label || note, '^1.*7') GROUP BY digit"""
    )


def test_work_on_a_parent_is_done_once_per_parent_row(shop):
    seen = []
    shop.db.create_function("twice", lambda n: seen.append(n) or 2 * n, ["BIGINT"], "BIGINT")
    sql = "SELECT sum({} * n) FROM sale JOIN item ON item = id"
    assert shop.db.sql(sql.format("twice(id)")).fetchall() == shop.check(sql.format("2 * id"))
    assert len(seen) <= 40 and uses_link(shop.db, sql.format("twice(id)"))


def test_a_parent_that_no_row_reaches_raises_nothing(shop):
    sql = "SELECT sum(label::INT) FROM sale JOIN item ON item = id"
    shop.check(sql)
    shop.execute("INSERT INTO sale VALUES (0, 0, 0, '')")
    with pytest.raises(oncedb.ConversionError):
        shop.db.sql(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT coalesce(upper(label), 'none'), count(*) FROM sale LEFT JOIN item ON item = id GROUP BY 1",
        "SELECT item, count(kind) FROM sale LEFT JOIN item ON item = id AND kind > n GROUP BY item",
        "SELECT count(one) FROM sale LEFT JOIN (SELECT id, 1 AS one FROM item WHERE kind = 1) ON item = id",
        "SELECT count(*) FROM sale WHERE item NOT IN (SELECT id FROM item)",
        "SELECT count(*) FROM item WHERE id NOT IN (SELECT item FROM sale)",
        "SELECT basket, sum(n), max(note) FROM sale WHERE n <> 7 GROUP BY basket HAVING sum(n) > 100",
        "SELECT count(*), sum(c), min(m) FROM (SELECT count(*) c, min(n) m FROM sale GROUP BY note, n % 2)",
        "SELECT sum(n * 92233720368547758), sum(n * 1267650600228229401496703205376), avg(n / 7) FROM sale",
        "SELECT note, n FROM sale ORDER BY note DESC, n, basket LIMIT 9 OFFSET 3",
        "SELECT item, basket, n FROM sale ORDER BY item NULLS FIRST, n / 3 DESC, basket LIMIT 1200",
        "SELECT basket, n FROM sale WHERE n > 45 LIMIT 5 OFFSET 1500",
        "SELECT count(*), sum(a.n * b.n) FROM sale a JOIN sale b USING (note)",
        "SELECT count(*) FROM sale WHERE n <> 0 AND 100 // n > 3",
        "SELECT count((random() + n)::TEXT), count(if(random() < 0.5, upper(note), note)) FROM sale",
    ],
)
def test_agrees_with_duckdb(shop, sql):
    shop.check(sql)


def test_a_repeated_query_generates_no_code(shop, monkeypatch):
    sql = "SELECT kind, sum(n) FROM sale JOIN item ON item = id WHERE n > ? GROUP BY kind"
    for _ in range(2):
        shop.check(sql, [5])
    monkeypatch.setattr("oncedb.execution.drafts.Kernel", None)
    shop.check(sql, [9])


def test_the_code_cache_is_bounded(db, monkeypatch):
    monkeypatch.setattr(jit, "CACHED_KERNELS", 3)
    monkeypatch.setattr("oncedb.execution.scheduler.compile_kernel", (compiler := jit._Compiler()).compile)
    for terms in range(1, 8):
        assert db.sql(f"SELECT sum({' + '.join('i' * terms)}) FROM range(5) r(i)").fetchall() == [
            (10 * terms,)
        ]
    assert len(compiler._cache) == 3


def test_a_null_float_can_be_the_result_of_several_branches(both):
    both.check("SELECT CASE i % 3 WHEN 0 THEN 1.5::FLOAT WHEN 1 THEN NULL::FLOAT END FROM range(9) r(i)")


def test_an_outer_join_pads_with_the_text_of_an_empty_table(shop):
    shop.execute("CREATE TABLE gift (id BIGINT, label TEXT)")
    sql = "SELECT label, count(*) FROM sale LEFT JOIN gift ON item = id GROUP BY label"
    for _ in range(3):
        assert shop.check(sql) == [(None, 40000)]
    shop.execute("CREATE TABLE padded AS SELECT label FROM sale LEFT JOIN gift ON item = id")
    assert shop.check("SELECT count(*), count(label) FROM padded") == [(40000, 0)]


@pytest.mark.parametrize(
    "sold", ["item JOIN sale ON item = id", "item WHERE id IN (SELECT item FROM sale WHERE n > 0)"]
)
def test_a_key_is_not_parsed_from_rows_that_an_earlier_join_drops(shop, sold):
    sql = f"SELECT DISTINCT id FROM (SELECT id, label FROM {sold}) JOIN range(7) r(i) ON label::INT = i"
    for _ in range(3):
        assert sorted(shop.db.sql(sql).fetchall()) == [(1,), (2,)]


def test_rows_in_the_order_of_their_hashes_are_grouped_with_another_seed(both, monkeypatch):
    seeds, begin = [], Again.__init__
    monkeypatch.setattr(Again, "__init__", lambda *given: seeds.append(given) or begin(*given))
    both.db.sql("SET threads = 1")
    both.execute("CREATE TABLE u AS SELECT DISTINCT i * 1000000007 % 99999999977 AS n FROM range(20000) r(i)")
    assert not seeds
    both.check("SELECT n, count(*) FROM u GROUP BY n")
    assert len(seeds) == 1


@pytest.mark.parametrize("stretch", [2, 4096])
def test_the_tables_of_many_threads_are_merged(shop, stretch, monkeypatch):
    monkeypatch.setattr("oncedb.execution.operators.aggregate.merging._STRETCH_RECORDS", stretch)
    monkeypatch.setattr("oncedb.execution.runtime.morsels._LEAST_MORSEL_WORK", 1)
    shop.db.sql("SET threads = 9")
    shop.check("SELECT note[:9] || '', n / 2 > 0, count(*), min(note), sum(n) FROM sale GROUP BY 1, 2")


@pytest.mark.parametrize("threads", [1, 5])
@pytest.mark.parametrize("groups", [3001, 30011])
@pytest.mark.slow
def test_full_tables_are_emptied_into_runs(both, monkeypatch, threads, groups):
    monkeypatch.setattr("oncedb.execution.operators.aggregate.hashing._CACHED_BYTES", 1 << 16)
    both.execute(f"CREATE TABLE t AS SELECT i, i * 7919 % {groups} / 4 AS k FROM range(90000) r(i)")
    both.db.sql(f"SET threads = {threads}")
    both.check("SELECT k, 'k' || k, count(*), sum(i), max(i::TEXT) FROM t GROUP BY ALL")


def test_many_sums_of_one_value_still_overflow(both):
    both.execute("CREATE TABLE t AS SELECT (i * 40)::TINYINT AS x FROM range(-3, 4) r(i)")
    sums = "SELECT sum(x + 1), sum(x + 2), sum(x - 3), sum(x + 4), sum(x {}) FROM t"
    both.check(sums.format("+ 7"))
    for shift in ("+ 8", "- 9"):
        with pytest.raises(oncedb.OutOfRangeError):
            both.db.sql(sums.format(shift))


def test_counts_and_extremes_of_a_whole_table_read_no_rows_while_its_statistics_tell(both):
    sql = "SELECT count(*), count(a), min(a), max(a), min(d), max(d), max(m), min(h) FROM t"
    both.execute("CREATE TABLE t (a INT, d DATE, m DECIMAL(9,2), h HUGEINT)")
    rows = "SELECT i, DATE '2024-01-01' + nullif(i, 9)::INT, i / 4, -1e25::HUGEINT - i"
    for change, reads_rows in [
        ("SELECT 1", True),
        (f"INSERT INTO t {rows} FROM range(3, 10) r(i)", False),
        ("BEGIN; INSERT INTO t (a) VALUES (99); ROLLBACK", False),
        ("UPDATE t SET a = 5, m = 1 WHERE a IN (3, 9)", None),
        ("ALTER TABLE t ALTER a TYPE BIGINT USING a % 3", None),
        ("DELETE FROM t WHERE a = 2", None),
        ("INSERT INTO t (a) VALUES (NULL)", True),
    ]:
        both.execute(change)
        both.check(sql)
        program = str(both.db.sql(f"EXPLAIN (ANALYZE, FORMAT program) {sql}"))
        assert reads_rows in (None, "assumes" in program), change
