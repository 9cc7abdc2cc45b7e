"""SET TimeZone, against DuckDB."""

import pytest

import oncedb

INSTANTS = (
    *("2024-03-30 01:30:00", "2024-03-31 00:30:00", "2024-03-31 01:30:00", "2024-10-26 00:30:00"),
    *("2024-10-27 00:30:00", "2024-10-27 01:30:00", "2023-12-31 23:30:00.5", "2024-03-10 06:45:00"),
    "1880-01-01 00:00:00",
)
VALUES = (
    "t::VARCHAR, t::DATE, epoch(t::DATE::TIMESTAMPTZ), epoch(t::TIMESTAMP::VARCHAR::TIMESTAMPTZ)",
    "year(t), hour(t), epoch(t), timezone(t), timezone_minute(t), dayname(t), strftime(t, '%d %H:%M')",
    "[date_trunc('day', t), date_trunc('hour', t), date_trunc('minute', t), date_trunc('month', t)]::VARCHAR",
    "[t + INTERVAL 1 DAY, t - INTERVAL '1 day 1 hour', INTERVAL 1 HOUR + t]::VARCHAR",
    "to_json({'t': t}), [t]::DATE[], t >= DATE '2024-01-01', t < '2024-03-31 02:00', t || ''",
    "strftime('%d %H:%M %z %Z', t)",
    "date_diff('day', t, '2025-01-01'::TIMESTAMPTZ), ('2025-01-01 12:00'::TIMESTAMPTZ - t)::VARCHAR",
)


@pytest.fixture
def zoned(both):
    rows = ", ".join(f"('{instant}+00')" for instant in INSTANTS)
    both.execute(f"CREATE TABLE z (t TIMESTAMPTZ); INSERT INTO z VALUES {rows}, (NULL)")
    both.execute("SET TimeZone = 'Europe/Berlin'")
    return both


@pytest.mark.parametrize(
    "zone",
    [
        "Europe/Berlin",
        *(pytest.param(z, marks=pytest.mark.slow) for z in ("America/New_York", "Asia/Kolkata")),
    ],
)
def test_casts_parts_and_arithmetic(zoned, zone):
    zoned.execute(f"SET TIME ZONE '{zone}'")
    for values in VALUES:
        zoned.check(f"SELECT epoch_us(t), {values} FROM z ORDER BY 1")


def test_a_plan_is_not_served_under_another_zone(tmp_path):
    query = "SELECT t::VARCHAR, hour(t), t FROM z"
    with (
        oncedb.connect(tmp_path / "db") as db,
        oncedb.connect(tmp_path / "db", timezone="asia/tokyo") as other,
    ):
        db.sql("CREATE TABLE z AS SELECT TIMESTAMPTZ '2024-01-01 00:00:00' AS t")
        for connection, change, expected in (
            (db, "SELECT 1", "00:00:00+00"),
            (other, "SELECT 1", "09:00:00+09"),
            (db, "SET TimeZone = 'UTC+5:30'", "05:30:00+05:30"),
            (db, "RESET TimeZone", "00:00:00+00"),
        ):
            connection.sql(change)
            [(text, hour, moment)] = (result := connection.sql(query)).fetchall()
            assert (text, hour) == (f"2024-01-01 {expected}", int(expected[:2]))
            assert moment.hour == result.to_pandas()["t"][0].hour == hour
            assert repr(result).count(expected) == 2
        with pytest.raises(oncedb.InvalidInputError, match="not a time zone"):
            db.sql("SET TimeZone = 'Europe/Nowhere'")


@pytest.mark.slow
def test_writes_files_and_the_clock(zoned, tmp_path):
    zoned.execute("INSERT INTO z VALUES ('2024-06-01'), (TIMESTAMP '2024-06-02')")
    for side in (zoned.db, zoned.duck):
        side.executemany("INSERT INTO z VALUES (?)", [["2024-06-03"], ["2024-06-04 10:00:00Z"]])
    (path := tmp_path / "t.csv").write_text("t\n2024-06-05 00:00:00\n2024-06-06 00:00:00+05\n")
    zoned.execute(f"COPY z FROM '{path}'")
    texts = zoned.check("SELECT t::VARCHAR FROM z WHERE t IS NOT NULL ORDER BY t")
    zoned.db.sql(f"COPY (FROM z WHERE t IS NOT NULL ORDER BY t) TO '{path}'")
    assert path.read_text().splitlines()[1:] == [text for (text,) in texts]
    zoned.check("SELECT current_date = now()::DATE, hour(now()) = hour(localtimestamp)")
    zoned.check("SELECT t::VARCHAR FROM range(TIMESTAMPTZ '2024-03-30', '2024-04-02', INTERVAL 1 DAY) r(t)")


@pytest.mark.slow
def test_declared_instants_in_files(zoned, tmp_path):
    """Without an offset, those of CSV and folders are in the connection's zone, and JSON's in UTC."""
    (folder := tmp_path / "k=2024-01-01").mkdir()
    (folder / "t.csv").write_text("t,l\n2024-06-05 00:00:00,[2024-06-05]\n2024-06-06 00:00:00+05,[]\n")
    (folder / "f.csv").write_text("t\n13/02/2024 10:00 +05\n")
    (folder / "t.json").write_text('{"t": "2024-06-05 00:00:00", "l": ["2024-06-05 00:00:00"]}')
    columns, hive = "{t: 'TIMESTAMPTZ', l: 'TIMESTAMPTZ[]'}", "hive_types = {k: 'TIMESTAMPTZ'}"
    for zone in ("Asia/Tokyo", "UTC", "Europe/Berlin"):
        zoned.execute(f"SET TimeZone = '{zone}'; CREATE OR REPLACE TABLE c (t TIMESTAMPTZ, l TIMESTAMPTZ[])")
        for source in (
            f"read_csv('{folder}/t.csv', types = {columns}, {hive})",
            f"read_json('{folder}/t.json', columns = {columns}, {hive})",
        ):
            zoned.check(
                f"SELECT epoch(t), epoch(l[1]), epoch(k), hour(t) FROM {source} WHERE k < '2024-02-01'"
            )
            zoned.execute(f"INSERT INTO c SELECT t, l FROM {source}")
        zoned.execute(f"COPY c FROM '{folder}/t.csv' (HEADER); COPY c FROM '{folder}/t.json'")
        zoned.db.sql(f"COPY c (t) FROM '{folder}/f.csv' (HEADER, TIMESTAMPFORMAT '%d/%m/%Y %H:%M %z')")
        zoned.duck.execute("INSERT INTO c (t) VALUES ('2024-02-13 10:00:00+05')")
        zoned.check("SELECT epoch(t), epoch(l[1]) FROM c")


@pytest.mark.parametrize("zone", ["America/St_Johns", "Australia/Lord_Howe", "Europe/Berlin"])
def test_every_few_minutes_of_the_days_when_clocks_change(both, zone):
    """St John's changed its clocks at a minute past midnight."""
    moments = "range(TIMESTAMP '2006-03-20', TIMESTAMP '2006-11-01', INTERVAL 7 MINUTES) r(t)"
    shifts = f"epoch(timezone('{zone}', t::TIMESTAMPTZ)) - epoch(t), epoch(timezone('{zone}', t)) - epoch(t)"
    for _ in range(2):  # the second run finds the offsets that the first looked up
        both.check(f"SELECT {shifts}, count(*), min(t), max(t) FROM {moments} GROUP BY ALL")
