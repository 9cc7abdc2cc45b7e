"""Samples in blocks are the same samples: to PromQL, to SQL, and through every kind of change."""

import math
import random
from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest
from promql_scripts import STALE

import oncedb
from oncedb.engine.runner import Runner
from oncedb.engine.settings import Settings
from oncedb.metrics.blocks.block import Block
from oncedb.metrics.blocks.listing import Listing
from oncedb.metrics.runs import Rows
from oncedb.session.opening import open_database
from oncedb.session.verification import check_database
from oncedb.storage.backup import back_up
from thresholds import sealing

DAY = 86_400
STORED = "SELECT (labels->>'s')::INTEGER, epoch(timestamp), value FROM samples JOIN series ON series = id"
EVERYTHING = "FROM samples ORDER BY ALL"


def load(db, samples):
    """Each is a series' number, a time and a value."""
    series, times, values = zip(*samples, strict=True)
    columns = {"__name__": ["m"] * len(times), "s": list(map(str, series)), "timestamp": times}
    return db.load_metrics(pa.table({**columns, "value": np.array(values, np.float64)}))


def blocks(db):
    snapshot = db._session.snapshot()
    return Listing(snapshot, snapshot.table("samples")).entries


def problems(path):
    return [
        it.message for it in check_database(open_database(path, read_only=True), Runner(Settings())).problems
    ]


@pytest.fixture
def db(tmp_path):
    """Two blocks, and a head."""
    with oncedb.connect(tmp_path / "db") as connection:
        with sealing(**{"blocks.merging._BUSY_DAY": 10}):
            for day in range(2):
                load(
                    connection,
                    [(s, day * DAY + t * 15, s * t) for s in range(3) for t in range(300 + 400 * day)],
                )
        load(connection, [(s, 2 * DAY, 7) for s in range(2, 5)])
        assert len(blocks(connection)) == 2
        yield connection


VALUES = {
    "constant": (lambda draw, n: np.full(n, 1 / 3), 0.3),
    "a counter in hundredths": (lambda draw, n: draw.poisson(50, n).cumsum() / 100, 1.1),
    "milliseconds times 0.001": (lambda draw, n: draw.poisson(50, n).cumsum() * 0.001, 1.5),
    "pages": (lambda draw, n: draw.integers(10**6, 10**6 + 60, n) * 4096.0, 1.3),
    "fractions": (lambda draw, n: draw.random(n), 8),
    "any bits": (lambda draw, n: draw.integers(-(2**63), 2**63, n).view(np.float64), 9),
    "oddities": (
        lambda draw, n: draw.choice(
            [0.0, -0.0, STALE, math.nan, -math.inf, 5e-324, 2.0**63, -(2.0**63), 0.1], n
        ),
        17,
    ),
}


@pytest.mark.parametrize("kind", VALUES)
def test_a_block_gives_back_every_bit_in_little_room(kind):
    draw, (make, most_bytes) = np.random.default_rng(1), VALUES[kind]
    sizes = [1, 2, 16, 17, 18, 255, 256, 257, 10_000]
    series = np.arange(-3, len(sizes) - 3, dtype=np.int32).repeat(sizes)
    regular = np.arange(len(series)) * 15_000_000
    for times in (np.sort(draw.integers(-(2**60), 2**60, len(series))), regular // 30_000_000, regular):
        rows = Rows(series, times, make(draw, len(series)))
        block = Block.of(rows)
        assert [it.tobytes() for it in block.rows(np.arange(len(sizes)))] == [it.tobytes() for it in rows]
    assert len(block.data) <= most_bytes * rows.size


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 9))])
def test_random_loads_and_changes(seed, tmp_path):
    pick, stored, now = random.Random(seed), {}, 0
    moved = {"blocks.merging._BUSY_DAY": 30, "blocks.block.PIECE": 300, "blocks.merging.PIECE": 400}
    moved |= {"changing.MOST_IN_HEAD": 500, "changing.MOST_UNWRITTEN": 3000, "sample_table._MORSEL": 200}

    def arrive(places):
        new = {place: pick.choice([1.0, 2.5, pick.random()]) for place in places}
        assert load(db, [(*place, value) for place, value in new.items()]) == len(
            new.items() - stored.items()
        )
        stored.update(new)

    def scrape():
        nonlocal now
        first, now = now, now + pick.choice([15, 15, 300, 9000])
        arrive([(s, t) for s in range(now // 20_000, now // 20_000 + 4) for t in range(first, now, 15)])

    def come_late():
        old = pick.sample(sorted(stored), min(len(stored), 5))
        arrive([*old, *((pick.randrange(6), pick.randrange(-3 * DAY, now + 1)) for _ in range(5))])

    def change():
        series, low = pick.randrange(6), pick.randrange(now + 1)
        chosen = [(s, t) for s, t in stored if s != series and low <= t < low + 700]
        where = f"epoch(timestamp) >= {low} AND timestamp < make_timestamp({(low + 700) * 10**6})"
        where += f" AND series NOT IN (SELECT id FROM series WHERE labels->>'s' = '{series}')"
        is_delete = pick.random() < 0.5
        statement = "DELETE FROM samples" if is_delete else "UPDATE samples SET value = value + 1"
        assert db.sql(f"{statement} WHERE {where}").fetchall() == [(len(chosen),)]
        for place in chosen:
            stored.pop(place) if is_delete else stored.update({place: stored[place] + 1})

    def roll_back():
        before = dict(stored)
        db.begin()
        scrape(), come_late(), change(), check()
        db.rollback()
        stored.clear(), stored.update(before)

    def reopen():
        nonlocal db
        db.close()
        db = oncedb.connect(tmp_path, disabled_rules=pick.choice(["", "use_grids"]))

    def check():
        assert sorted(db.sql(STORED).fetchall()) == sorted((*place, value) for place, value in stored.items())
        steps = range(now // 300 * 300 - 12_000, now, 300)
        sums = {}
        for (s, t), value in stored.items():
            if (step := -(-t // 300) * 300) in steps:
                sums[str(s), step] = sums.get((str(s), step), 0) + value
        found = db.promql("sum_over_time(m[5m])", start=steps[0], end=steps[-1], step=300).fetchall()
        assert {(s, (at - datetime(1970, 1, 1)).total_seconds()): v for s, at, v in found} == pytest.approx(
            sums
        )

    db = oncedb.connect(tmp_path)
    with sealing(pick.choice([10, 40, 150]), **moved):
        scrape()
        for _ in range(25 if seed == 0 else 70):
            pick.choice([scrape, scrape, scrape, come_late, come_late, change, roll_back, reopen])()
            check()
    assert 0 < len(blocks(db)) < 30
    db.close()
    assert problems(tmp_path) == []
    assert open_database(tmp_path, read_only=True).leftovers() == []


def test_a_changed_sample_costs_its_block_and_a_late_one_none(db):
    before = blocks(db)["number"].tolist()
    assert load(db, [(1, 7, 5), (1, 15, 1)]) == 1
    assert blocks(db)["number"].tolist() == before
    assert load(db, [(1, 15, 5)]) == 1
    assert [number in before for number in blocks(db)["number"].tolist()] == [False, True]
    assert [row[-1] for row in db.promql('m{s="1"}[31s]', time=30)] == [0, 5, 5, 2]


def test_blocks_stay_few_and_within_a_day_beside_scattered_late_samples():
    pick = random.Random(0)
    with oncedb.connect() as db, sealing(**{"blocks.merging._BUSY_DAY": 10}):
        for hour in range(10 * 24):
            late = 3, pick.randrange(hour * 3600 + 1), 1
            load(db, [late, *((s, hour * 3600 + t, 1) for s in range(3) for t in range(0, 3600, 900))])
        entries = blocks(db)
    is_long = entries["latest"] - entries["earliest"] >= DAY * 10**6
    assert 10 <= len(entries) <= 40 and entries["samples"][is_long].sum() <= 10 * 24


def test_retention_drops_old_samples_and_their_series(tmp_path):
    with oncedb.connect(tmp_path, retention="2d") as db, sealing(20):
        for hour in range(0, 8 * 24, 3):
            load(db, [(s, hour * 3600 + t, hour) for s in (0, 1 + hour // 24) for t in range(0, 10_800, 900)])
            newest = hour * 3600 + 9900
            times = [time for s, time, _ in db.sql(STORED).fetchall() if s == 0]
            assert set(range(max(newest - 2 * DAY, 0), newest + 1, 900)) <= set(times)
            assert min(times) >= newest - 2.2 * DAY
        assert sorted({row[0] for row in db.sql(STORED).fetchall()}) == [0, 6, 7, 8]
        assert db.sql("SELECT count(*) FROM series").fetchall() == [(4,)]
        assert load(db, [(1, newest, 1)]) == 1 == len(db.promql('m{s="1"}', time=newest))
    assert problems(tmp_path) == []


def test_nothing_expires_unasked_or_for_a_sample_from_the_future(db):
    now, count = datetime.now().timestamp(), len(db.sql(EVERYTHING))
    load(db, [(0, now - DAY, 1), (0, now + 5000 * DAY, 1)])
    assert len(db.sql(EVERYTHING)) == count + 2
    db.sql("SET retention = '30d'")
    load(db, [(0, now - 29 * DAY, 1)])
    assert len(db.sql(EVERYTHING)) == 3
    for wrong in ("30", "0d", "a month"):
        with pytest.raises(oncedb.InvalidInputError, match="such as '30d'"):
            db.sql(f"SET retention = '{wrong}'")


@pytest.mark.parametrize("mend", ["DELETE FROM samples", "UPDATE samples SET timestamp = '1970-01-03'"])
def test_retention_does_not_count_from_a_time_that_is_gone(db, mend):
    load(db, [(0, 900 * DAY, 1)])
    db.sql(f"{mend} WHERE timestamp > '1971-01-01'; SET retention = '30d'")
    count = len(db.sql(EVERYTHING))
    assert load(db, [(0, 3 * DAY, 1)]) == 1 and len(db.sql(EVERYTHING)) == count + 1


@pytest.mark.parametrize("time", ["infinity", "-infinity", "200000-01-01"])
def test_retention_keeps_a_series_whose_last_sample_is_beyond_any_window(db, time):
    db.sql(f"UPDATE samples SET timestamp = '{time}' WHERE series = 1 AND value = 400; SET retention = '1h'")
    load(db, [(0, 3 * DAY, 1)])
    assert db.sql("SELECT id FROM series WHERE id = 1").fetchall() == [(1,)]
    assert db.sql("FROM samples ANTI JOIN series ON series + 0 = id").fetchall() == []


def test_a_sample_that_comes_too_late_to_be_kept_costs_no_block(db):
    db.sql("SET retention = '47h'")
    before = blocks(db).tolist(), db.sql(EVERYTHING).fetchall()
    for _ in range(2):
        load(db, [(0, -5 * DAY, 1)])
        assert (blocks(db).tolist(), db.sql(EVERYTHING).fetchall()) == before


STATEMENTS = [
    "SELECT count(*), min(timestamp), max(timestamp), max(series), sum(value) FROM samples",
    "SELECT name, series, count(*) FROM samples JOIN series ON series = id GROUP BY ALL",
    "FROM samples WHERE series IN (1, 4) AND timestamp BETWEEN '1970-01-01 01:00' AND '1970-01-02 00:01'",
    "FROM samples WHERE series = 2 AND timestamp = '1970-01-02 00:00:15'",
    "SELECT count(*) FROM samples WHERE series > 100000000000 OR timestamp > 'infinity'",
    "SELECT count(DISTINCT rowid) FROM samples",
    "SELECT table_name, table_type, is_insertable_into FROM information_schema.tables",
    "DESCRIBE samples",
    "SELECT table_name, estimated_size, sql FROM duckdb_tables()",
    "DELETE FROM samples WHERE value > 500 RETURNING *",
    "DELETE FROM samples USING series WHERE series = id AND labels LIKE '%2%'",
    "DELETE FROM samples WHERE value < (SELECT avg(value) FROM samples)",
    "DELETE FROM samples WHERE value < 0",
    "TRUNCATE samples",
    "UPDATE samples SET value = 1, timestamp = timestamp + INTERVAL 1 SECOND WHERE series = 2 RETURNING *",
    "UPDATE samples SET series = 4 WHERE series = 0 AND value < 0",
    "UPDATE samples SET value = NULL WHERE series = 1",
    "UPDATE samples SET series = 99 WHERE series = 1",
    "INSERT INTO samples SELECT series, timestamp + INTERVAL 9 DAY, value FROM samples RETURNING value",
    "INSERT INTO samples VALUES (99, '2000-01-01', 1)",
    """MERGE INTO samples USING (SELECT i % 3 AS s, make_timestamp(i * 7500000) AS t FROM range(99) r(i))
       ON series = s AND timestamp = t WHEN MATCHED AND s = 0 THEN DELETE
       WHEN MATCHED THEN UPDATE SET value = -1 WHEN NOT MATCHED THEN INSERT VALUES (s, t, 5) RETURNING *""",
    "DELETE FROM series WHERE id = 0",
    "UPDATE series SET id = 50 WHERE id = 1",
    "DROP TABLE series",
    "ALTER TABLE samples ADD note VARCHAR DEFAULT 'n'",
    "ALTER TABLE samples ALTER value TYPE INTEGER USING value + series",
    "ALTER TABLE samples DROP value",
    "ALTER TABLE samples RENAME TO k; DELETE FROM k WHERE value = 4; ALTER TABLE k RENAME TO samples",
    "CREATE UNIQUE INDEX one ON samples (series)",
    "CREATE INDEX by_value ON samples (value); FROM samples WHERE value = 4",
    "CREATE OR REPLACE TABLE samples AS FROM samples WHERE series = 1",
    "CREATE MATERIALIZED VIEW totals AS SELECT series, sum(value) FROM samples GROUP BY ALL; FROM totals",
    "COMMENT ON TABLE samples IS 'all'; VACUUM",
]


@pytest.mark.parametrize(
    "statement",
    [pytest.param(it, marks=[pytest.mark.slow] * (at % 4 > 0)) for at, it in enumerate(STATEMENTS)],
)
def test_sql_sees_an_ordinary_table(db, statement, tmp_path):
    def outcome(connection):
        try:
            found = sorted(connection.sql(statement).fetchall(), key=repr)
        except oncedb.Error as error:
            found = type(error)
        return found, connection.sql(EVERYTHING).fetchall()

    with oncedb.connect() as plain:
        load(plain, db.sql(STORED).fetchall())
        assert not len(blocks(plain))
        assert outcome(db) == outcome(plain)
    assert problems(tmp_path / "db") == []


def test_a_table_with_an_index_stays_plain(db):
    db.sql("CREATE INDEX by_value ON samples (value)")
    with sealing():
        load(db, [(0, 3 * DAY, 12345)])
        assert len(db.sql("FROM samples WHERE value = 12345")) == 1 and not len(blocks(db))
        db.sql("DROP INDEX by_value")
        load(db, [(0, 4 * DAY, 1)])
    assert len(blocks(db))


def test_a_load_that_would_seal_keeps_another_foreign_key(db):
    db.sql("CREATE TABLE known (id INTEGER PRIMARY KEY); INSERT INTO known SELECT id FROM series")
    db.sql("ALTER TABLE samples ADD FOREIGN KEY (series) REFERENCES known (id)")
    with sealing(), pytest.raises(oncedb.ConstraintError, match="known"):
        load(db, [(9, 3 * DAY, 1)])


def test_a_load_that_replaces_every_sample_keeps_a_unique_key():
    with oncedb.connect() as db:
        load(db, [(0, 0, 1), (0, 1, 2)])
        db.sql("CREATE UNIQUE INDEX one ON samples (value)")
        with pytest.raises(oncedb.ConstraintError, match="duplicate key"):
            load(db, [(0, 0, 3), (0, 1, 3)])
        assert load(db, [(0, 0, 2), (0, 1, 1)]) == 2


def test_an_infinite_time_keeps_the_head_plain_only_while_it_is_there():
    with oncedb.connect() as db:
        load(db, [(0, t, t) for t in range(99)])
        db.sql("UPDATE samples SET timestamp = 'infinity' WHERE value = 0")
        with sealing():
            load(db, [(0, 100, 1)])
            assert not len(blocks(db))
            db.sql("DELETE FROM samples WHERE value = 0")
            load(db, [(0, 101, 1)])
        assert len(blocks(db)) == 1


@pytest.mark.parametrize("seed", range(4))
def test_of_samples_that_sql_puts_on_one_instant_the_greatest_counts_wherever_they_lie(seed):
    draw = random.Random(seed)
    with oncedb.connect() as db:
        for turn in range(24):
            s, time, value = (
                draw.randrange(2),
                f"make_timestamp({draw.randrange(9)}000000)",
                draw.randint(-9, 9),
            )
            change = draw.choice(
                [
                    f"UPDATE samples SET timestamp = {time} WHERE abs(value) % 3 = {turn % 3}",
                    f"UPDATE samples SET value = {value} WHERE abs(value) = {draw.randrange(9)}",
                    f"INSERT INTO samples VALUES (0, {time}, {value})",
                ]
            )
            new = {draw.randrange(9): draw.choice([STALE, *range(-4, 5)]) for _ in range(3)}
            with sealing(
                draw.choice([1, 10**6]) if seed else 10**6, **{"blocks.merging._GROWTH": 1.5 * seed}
            ):
                load(db, [(s, *each) for each in new.items()])
                db.sql(change)
            greatest = db.sql(
                f"SELECT s, t, max(v) FROM ({STORED}) r(s, t, v) WHERE NOT isnan(v) GROUP BY ALL"
            )
            for rules in ("", "use_grids"):
                db.sql(f"SET disabled_rules = '{rules}'")
                found = db.promql("sum_over_time(m[1s])", start=0, end=8, step=1).fetchall()
                assert sorted((int(row[0]), row[1].second, row[2]) for row in found) == sorted(greatest)


def test_two_samples_for_an_instant_both_stay_once_they_are_sealed(db):
    db.sql("UPDATE samples SET timestamp = '1970-01-02 00:00:15' WHERE series = 1 AND value = 400")
    count = len(db.sql(EVERYTHING))
    for added, early in enumerate((-1, -2, -3), 1):  # which make blocks that are listed first
        with sealing():
            load(db, [(1, early, 0)])
        assert [row[-1] for row in db.promql('m{s="1"}', time=DAY + 15)] == [400]
        assert len(db.sql(EVERYTHING)) == count + added
    load(db, [(1, DAY + 15, 0)])
    assert [row[-1] for row in db.promql('m{s="1"}', time=DAY + 15)] == [0]


def test_many_samples_for_an_instant_go_through_a_seal_in_pieces(db):
    db.sql("INSERT INTO samples SELECT i % 2, make_timestamp(i % 3 * 1000000), i FROM range(60) r(i)")
    with sealing(**{"changing.MOST_IN_HEAD": 4}):
        load(db, [(0, -1, 0)])
    assert [row[-1] for row in db.promql('m{s=~"0|1"}', start=0, end=2, step=1)] == [54, 58, 56, 57, 55, 59]


def test_it_is_attached_exported_backed_up_and_dropped_whole(db, tmp_path):
    expected = db.sql(EVERYTHING).fetchall()
    back_up(open_database(tmp_path / "db", read_only=True), str(tmp_path / "copy"), lambda *_: None)
    db.sql(f"EXPORT DATABASE '{tmp_path / 'export'}' (FORMAT parquet)")
    with oncedb.connect() as other:
        other.sql(f"ATTACH '{tmp_path / 'copy'}' AS copy; IMPORT DATABASE '{tmp_path / 'export'}'")
        assert (
            other.sql(EVERYTHING).fetchall()
            == other.sql("FROM copy.samples ORDER BY ALL").fetchall()
            == expected
        )
        assert other.sql("DELETE FROM copy.samples WHERE series = 0").fetchall() == [(1000,)]
    db.sql("DROP TABLE samples; DROP TABLE series")
    assert not list((tmp_path / "db").glob("*.col"))


def test_a_reader_keeps_its_blocks_through_changes(db, tmp_path):
    expected = db.sql(EVERYTHING).fetchall()
    with oncedb.connect(tmp_path / "db") as reader:
        reader.begin()
        reader.sql("FROM series")
        db.sql("DELETE FROM samples")
        assert reader.sql(EVERYTHING).fetchall() == expected


@pytest.mark.slow
def test_any_damage_to_a_block_is_an_error_that_names_its_file(db, tmp_path):
    snapshot, query = db._session.snapshot(), {"start": 0, "end": 2 * DAY, "step": 300}
    record = snapshot.block(snapshot.table("samples"), int(blocks(db)["number"][0])).record
    [(name, length)], expected = (
        record.lengths.items(),
        db.promql("sum(sum_over_time(m[5m]))", **query).fetchall(),
    )
    del snapshot
    db.close()
    whole = (file := tmp_path / "db" / name).read_bytes()
    for at in range(length):
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        with oncedb.connect(tmp_path / "db", read_only=True) as damaged:
            for read in (
                lambda: damaged.sql(EVERYTHING),
                lambda: damaged.promql("sum(sum_over_time(m[5m]))", **query),
            ):
                with pytest.raises(oncedb.FileError, match=name):
                    read()
    assert name in problems(tmp_path / "db")[0]
    file.write_bytes(whole)
    with oncedb.connect(tmp_path / "db") as mended:
        assert mended.promql("sum(sum_over_time(m[5m]))", **query).fetchall() == expected
