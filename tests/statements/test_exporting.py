"""EXPORT DATABASE and IMPORT DATABASE, within OnceDB and to and from DuckDB."""

import duckdb
import pytest

import oncedb

SHOP = """
CREATE SCHEMA "my schema";
CREATE TYPE mood AS ENUM ('sad', 'it''s ok');
CREATE SEQUENCE ids START 10 INCREMENT 5;
CREATE MACRO gross(x, rate := 2) AS x * rate;
CREATE TABLE item (id INT PRIMARY KEY DEFAULT nextval('ids'), name TEXT NOT NULL UNIQUE, note TEXT, m mood,
    price DECIMAL(6, 2) CHECK (price > 0), doubled AS (price * 2), tags TEXT[], "at" TIMESTAMP, b BLOB,
    s STRUCT(x INT, "y z" TEXT), f DOUBLE);
INSERT INTO item (name, note, m, price, tags, "at", b, s, f) VALUES
    ('', '', 'sad', 1.5, ['a,b', NULL, ''], '2024-01-02 03:04:05.678',
        '\\x00\\xFFa', {x: 1, "y z": 'q''"'}, 0.1),
    ('a "b",\n c', NULL, 'it''s ok', NULL, [], NULL, NULL, NULL, 'inf');
CREATE TABLE sale (item INT REFERENCES item (id), n INT);
INSERT INTO sale VALUES (10, 1), (15, NULL);
CREATE TABLE "my schema"."a/b" AS FROM (VALUES (NULL), (''), ('x')) v("select");
CREATE TABLE empty (a INT);
CREATE INDEX by_n ON sale (n);
CREATE UNIQUE INDEX once ON sale (item, n);
CREATE VIEW base AS SELECT 1 AS n;
CREATE VIEW top (total) AS SELECT sum(gross(n)) FROM base;
CREATE MACRO sales(least) AS TABLE SELECT n FROM sale WHERE n >= least;
"""
QUERIES = (
    *("FROM item", "FROM sale", 'FROM "my schema"."a/b"', "FROM empty", "FROM top", "FROM sales(1)"),
    *("SELECT nextval('ids')", "SELECT sql FROM duckdb_indexes() ORDER BY 1", "SELECT 'sad'::mood"),
)
VIOLATIONS = (
    "INSERT INTO item (name, price) VALUES ('x', -1)",
    "INSERT INTO sale VALUES (11, 1)",
    "INSERT INTO sale VALUES (10, 1)",
)


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", "(FORMAT parquet, COMPRESSION zstd)", "(FORMAT csv, DELIMITER '|')"])
@pytest.mark.parametrize(("writer", "reader"), [(oncedb, oncedb), (duckdb, oncedb), (oncedb, duckdb)])
def test_an_export_is_read_back_from_wherever_it_has_moved(tmp_path, writer, reader, options):
    with writer.connect() as source, reader.connect() as target:
        source.execute(SHOP)
        source.execute(f"EXPORT DATABASE '{tmp_path}/written' {options}")
        (tmp_path / "written").rename(tmp_path / "moved")
        target.execute(f"IMPORT DATABASE '{tmp_path}/moved'")
        for sql in QUERIES:
            assert target.execute(sql).fetchall() == source.execute(sql).fetchall(), sql
        for sql in VIOLATIONS:
            with pytest.raises(reader.IntegrityError):
                target.execute(sql)


@pytest.mark.slow
def test_what_only_oncedb_has_is_exported_too(tmp_path):
    listings = "tables()", "views()", "columns()"
    with oncedb.connect() as source, oncedb.connect() as target:
        source.sql("""
            CREATE TABLE staff (id INT PRIMARY KEY, boss INT REFERENCES staff (id), k INT) PARTITIONED BY (k);
            INSERT INTO staff VALUES (1, NULL, 1); INSERT INTO staff VALUES (2, 1, 1);
            CREATE VIEW old AS SELECT 1 AS n; CREATE MATERIALIZED VIEW new AS SELECT count(*) AS n FROM staff;
            CREATE OR REPLACE VIEW old AS FROM new;
            COMMENT ON TABLE staff IS 'it''s'; COMMENT ON COLUMN old.n IS 'a count';
            CREATE SEQUENCE spent MAXVALUE 2; SELECT nextval('spent') FROM range(2);
            CREATE TEMP TABLE passing (a INT)""")
        source.sql("EXPORT DATABASE ?", [str(tmp_path / "out")])
        source.sql("DROP TABLE passing")
        target.sql("IMPORT DATABASE ?", [str(tmp_path / "out")])
        for sql in ("FROM staff", "FROM old", *(f"FROM duckdb_{each}" for each in listings)):
            assert target.sql(sql).fetchall() == source.sql(sql).fetchall(), sql
        with pytest.raises(oncedb.OutOfRangeError, match="MAXVALUE"):
            target.sql("SELECT nextval('spent')")


@pytest.mark.parametrize(
    ("load", "error"),
    [("COPY t FROM 'gone.csv'", oncedb.FileError), ("COPY t TO 'x.csv'", oncedb.InvalidInputError)],
)
def test_an_import_that_fails_leaves_nothing(tmp_path, load, error):
    (tmp_path / "schema.sql").write_text("CREATE TABLE t (a INT);")
    (tmp_path / "load.sql").write_text(load)
    with oncedb.connect() as db:
        with pytest.raises(error):
            db.sql(f"IMPORT DATABASE '{tmp_path}'")
        assert db.sql("SHOW TABLES").fetchall() == []


@pytest.mark.slow
@pytest.mark.parametrize("sql", ["USE m; IMPORT DATABASE '{}'", "COPY FROM DATABASE memory TO m"])
def test_odd_names_are_restored_and_temporary_tables_are_left_alone(tmp_path, sql):
    name = '''"a'b""; --"'''
    with oncedb.connect() as db:
        db.sql(f"""CREATE TABLE {name} ({name} INT CHECK ({name} > 0)); INSERT INTO {name} VALUES (1);
            CREATE INDEX {name} ON {name} ({name}); COMMENT ON TABLE {name} IS 'it''s';
            CREATE TEMP TABLE {name} (a INT); EXPORT DATABASE '{tmp_path}'; ATTACH ':memory:' AS m""")
        db.sql(sql.format(tmp_path))
        assert [db.sql(f"FROM {each}.{name}").fetchall() for each in ("m", "temp")] == [[(1,)], []]
        listing = "SELECT database_name, comment, index_count FROM duckdb_tables() ORDER BY 1"
        assert db.sql(listing).fetchall() == [("m", "it's", 1), ("memory", "it's", 1), ("temp", None, 0)]
