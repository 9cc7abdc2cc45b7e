-- Each script runs on both engines, a statement a line. One that starts with ! must fail on both.

# sequences
CREATE SEQUENCE s START 5 INCREMENT BY 2 MAXVALUE 100
! SELECT currval('s')
SELECT nextval('s')
SELECT nextval('s')
SELECT currval('s'), nextval(NULL)
SELECT i, nextval('main.S') FROM range(3) r(i)
SELECT i, CASE WHEN i = 1 THEN nextval('s') END FROM range(3) r(i)
CREATE TABLE t (id INT PRIMARY KEY DEFAULT nextval('s'), name TEXT)
INSERT INTO t (name) VALUES ('a'), ('b'), ('c') RETURNING id, name
INSERT INTO t VALUES (nextval('s'), 'd'), (DEFAULT, 'e'), (nextval('s'), 'f')
BEGIN
INSERT INTO t (name) VALUES ('undone')
ROLLBACK
INSERT INTO t (name) VALUES ('g')
FROM t
! DROP SEQUENCE s
! CREATE SEQUENCE s
CREATE SEQUENCE IF NOT EXISTS s
SELECT sequence_name, start_value, min_value, max_value, increment_by, cycle, last_value, sql FROM duckdb_sequences()
DROP TABLE t
DROP SEQUENCE s
DROP SEQUENCE IF EXISTS s
! SELECT nextval('s')
CREATE SEQUENCE s
SELECT nextval('s')

# sequences_at_their_limits
CREATE SEQUENCE down INCREMENT -3
SELECT i, nextval('down') FROM range(3) r(i)
CREATE SEQUENCE round START WITH 4 MINVALUE 1 MAXVALUE 5 INCREMENT 2 CYCLE
SELECT i, nextval('round') FROM range(8) r(i)
CREATE SEQUENCE back INCREMENT -2 MINVALUE 1 MAXVALUE 6 START 3 CYCLE
SELECT i, nextval('back') FROM range(8) r(i)
CREATE TEMP SEQUENCE short MAXVALUE 2 NO CYCLE
SELECT nextval('short') + nextval('short')
! SELECT nextval('short')
! CREATE SEQUENCE bad INCREMENT 0
! CREATE SEQUENCE bad START 0
! CREATE SEQUENCE bad MINVALUE 5 MAXVALUE 4
! CREATE SEQUENCE bad START 1 START 2
CREATE SEQUENCE many
CREATE TABLE t AS SELECT range AS i FROM range(5000)
ALTER TABLE t ADD COLUMN id BIGINT DEFAULT nextval('many')
SELECT count(DISTINCT id), min(id - i), max(id - i) FROM t
UPDATE t SET id = nextval('many') WHERE i < 3
SELECT * FROM t WHERE i < 5

# macros
CREATE TABLE t AS SELECT range::INT AS i, range % 2 AS g, 'w' || range AS s FROM range(5)
CREATE MACRO add_to(a, b := 3) AS a + b
SELECT add_to(1), add_to(1, 2), add_to(b := 1, a := 2), add_to(1, b => 2) * 2
SELECT i, add_to(i, 10), add_to(add_to(i)), i.add_to(), main.add_to(i) FROM t
SELECT i, add_to(i, 20), add_to(add_to(i)), i.add_to(), main.add_to(i) FROM t
SELECT add_to(g, 1), count(*) FROM t GROUP BY add_to(g, 1)
SELECT i FROM t WHERE add_to(i) > 5
! SELECT add_to()
! SELECT add_to(1, 2, 3)
! SELECT add_to(1, c := 2)
! SELECT add_to(DISTINCT 1)
! CREATE MACRO add_to(x) AS x
CREATE OR REPLACE MACRO add_to(a, b := 100) AS a - b
SELECT i FROM t WHERE add_to(i) > 5
CREATE FUNCTION mean(x) AS sum(x) / count(x)
SELECT g, mean(i * 2) FROM t GROUP BY g
CREATE MACRO below(n) AS (SELECT count(*) FROM t WHERE i < n)
SELECT k, below(k) FROM range(3) r(k)
CREATE MACRO shout(text) AS text.upper() || '!'
SELECT shout(s) FROM t
CREATE MACRO pair(a, x) AS {a: a, x: [x FOR x IN [1, 2]], y: list_transform([1], lambda e: e + a), z: struct_pack(x := x)}
SELECT pair(1, 'b')
CREATE MACRO chained(x, n) AS [e.upper() FOR e IN substr(x, 1, n).string_split('')].list_append(x)
SELECT chained(s, 2) FROM t
CREATE MACRO field(r) AS r.inner.n
SELECT field({'inner': {'n': 4}})
CREATE MACRO later(d, n) AS d + INTERVAL (n) DAY
SELECT later(DATE '2024-02-28', 2)
CREATE MACRO half(x INT) AS x / 2, (x VARCHAR) AS x[:1], (x, y) AS x + y
SELECT half(3), half('ab'), half(1, 2)
! SELECT half(DATE '2020-01-01')
! CREATE MACRO loose(x) AS x + y
! CREATE MACRO twice(x, x) AS x
CREATE TEMP MACRO abs(x) AS 7
SELECT abs(1), system.main.abs(-1)
DROP MACRO abs
SELECT abs(1)
DROP MACRO add_to
! SELECT add_to(1)
! DROP MACRO add_to
DROP FUNCTION IF EXISTS add_to

# macros_and_the_names_in_their_arguments
CREATE TABLE t AS FROM (VALUES (1, 10), (2, 20)) v(a, x)
CREATE TABLE u AS FROM (VALUES (1, 100), (5, 200)) v(a, x)
CREATE MACRO looked_up(p) AS (SELECT sum(x) FROM t WHERE a = p)
CREATE MACRO twice_over(q) AS (SELECT max(looked_up(q) + looked_up(a)) FROM (SELECT 2 AS a))
CREATE MACRO added(l, y) AS list_transform(l, lambda x: x + y)
CREATE MACRO listed(l, y) AS [x + y FOR x IN l]
SELECT a, looked_up(a), looked_up(u.a + 1), a.looked_up() FROM u
SELECT a, twice_over(a) FROM u
SELECT a, looked_up(a) FROM t
SELECT looked_up(a) FROM (SELECT 1 AS a)
SELECT looked_up(a) FROM u FULL JOIN u v USING (a)
SELECT looked_up(max(a) - 4) FROM u
SELECT added([1, 2], x), listed([1, 2], x), added([1], [x + a FOR x IN [7]][1]) FROM u
CREATE MACRO without(a) AS TABLE SELECT * EXCLUDE (a) FROM t
FROM without(1)

# checks_in_upserts
CREATE TABLE t (k INT PRIMARY KEY, n INT CHECK (n >= 0))
INSERT INTO t VALUES (1, 5)
INSERT INTO t VALUES (1, -2), (2, 3) ON CONFLICT DO UPDATE SET n = n + excluded.n
INSERT INTO t VALUES (1, -9) ON CONFLICT DO NOTHING
! INSERT INTO t VALUES (1, -9) ON CONFLICT DO UPDATE SET n = n + excluded.n
! INSERT INTO t VALUES (1, 1), (3, -1) ON CONFLICT DO UPDATE SET n = 0
! INSERT OR IGNORE INTO t VALUES (3, -1)
! INSERT OR REPLACE INTO t VALUES (1, -1)
FROM t

# table_macros
CREATE TABLE t AS SELECT range AS i FROM range(6)
CREATE MACRO above(low, step := 1) AS TABLE SELECT i, i * step AS scaled FROM t WHERE i > low
FROM above(3)
FROM above(1)
SELECT x.b FROM above(3, step := 10) x(a, b)
SELECT k, i FROM range(3, 5) r(k), above(k)
CREATE MACRO upto(n) AS TABLE (WITH c AS (FROM range(n)) FROM c UNION ALL SELECT -1)
FROM upto(2) JOIN above(-1) ON range = i
CREATE MACRO named_like(t) AS TABLE SELECT t.i + t FROM t WHERE t.i < 2
FROM named_like(5)
CREATE SCHEMA s
CREATE MACRO s.top(n) AS TABLE FROM main.t ORDER BY i DESC LIMIT n
FROM s.top(2)
! FROM top(2)
! SELECT above(1)
SELECT schema_name, function_name, function_type, parameters FROM duckdb_functions() WHERE NOT internal
! DROP SCHEMA s
DROP SCHEMA s CASCADE
DROP MACRO TABLE above
! FROM above(3)

# checks
CREATE TABLE t (k INT PRIMARY KEY, a INT CHECK (a > 0), b INT, c INT CHECK (c <> 9), CONSTRAINT ordered CHECK (a < b))
INSERT INTO t VALUES (1, 1, 2, 0), (2, NULL, NULL, 0)
! INSERT INTO t VALUES (3, 1, 2, 0), (4, 0, 2, 0)
INSERT INTO t VALUES (3, 1, 2, 0)
! INSERT INTO t VALUES (4, 3, 2, 0)
! UPDATE t SET b = 1
UPDATE t SET a = 5, b = 6 WHERE k = 2
! INSERT INTO t VALUES (1, 1, 2, 0) ON CONFLICT DO UPDATE SET a = 7
! MERGE INTO t USING (SELECT 1 AS k) USING (k) WHEN MATCHED THEN UPDATE SET a = -1
COPY (SELECT 5, 5, 5, 5) TO 'bad.csv'
! COPY t FROM 'bad.csv'
ALTER TABLE t RENAME COLUMN a TO "first one"
! UPDATE t SET "first one" = 0
! ALTER TABLE t DROP COLUMN b
! ALTER TABLE t ALTER b TYPE BIGINT
ALTER TABLE t DROP COLUMN c
FROM t
! CREATE TABLE u (a INT CHECK (nothing > 0))
! CREATE TABLE u (a INT CHECK (a > (SELECT 1)))
! CREATE TABLE u (a INT CHECK (sum(a) > 0))

# generated_columns
CREATE TABLE t (k INT PRIMARY KEY, total AS (twice + 1), a INT DEFAULT 4, twice DOUBLE GENERATED ALWAYS AS (a * 2) VIRTUAL, z TEXT, up GENERATED ALWAYS AS (upper(z)))
INSERT INTO t VALUES (1, 1, 'x') RETURNING *
INSERT INTO t (k) VALUES (2)
INSERT INTO t BY NAME SELECT 3 AS k, 'y' AS z
UPDATE t SET a = a + 10 WHERE k > 1
INSERT INTO t VALUES (1, 7, 'q') ON CONFLICT DO UPDATE SET a = excluded.a
INSERT OR REPLACE INTO t VALUES (2, 8, 'r')
FROM t
! INSERT INTO t (k, total) VALUES (9, 9)
! UPDATE t SET twice = 1
! ALTER TABLE t DROP COLUMN a
ALTER TABLE t DROP COLUMN total
ALTER TABLE t RENAME z TO word
INSERT INTO t VALUES (4, 4, 'four')
FROM t
! CREATE TABLE u (a INT, b AS (c), c AS (b))
! CREATE TABLE u (a INT, b AS (nothing))

# merge
CREATE TABLE stock (item INT, amount INT, note TEXT DEFAULT 'new')
INSERT INTO stock VALUES (1, 10, 'a'), (2, 20, 'b'), (3, 30, 'c'), (NULL, 0, 'n')
CREATE TABLE moves AS FROM (VALUES (1, 5), (2, -20), (4, 7), (5, -1), (NULL, 3)) v(item, change)
MERGE INTO stock s USING moves m ON s.item = m.item WHEN MATCHED AND amount + change = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET amount = amount + change WHEN NOT MATCHED AND change > 0 THEN INSERT (item, amount) VALUES (item, change) RETURNING merge_action, *
FROM stock
MERGE INTO stock USING (SELECT 3 AS item, 1 AS amount, 'x' AS note UNION ALL SELECT 6, 6, 'y') AS u USING (item) WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT
MERGE INTO stock USING (SELECT 4 AS item, 2 AS amount, 'z' AS note UNION ALL SELECT 7, 6, 'y') AS u USING (item) WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT
FROM stock
WITH c AS (SELECT 'named' AS note, 8 AS item) MERGE INTO stock USING c USING (item) WHEN NOT MATCHED BY TARGET THEN INSERT BY NAME
MERGE INTO stock USING moves USING (item) WHEN MATCHED THEN DO NOTHING WHEN NOT MATCHED BY SOURCE AND item > 6 THEN DELETE WHEN NOT MATCHED BY SOURCE THEN UPDATE SET note = DEFAULT, amount = (SELECT max(change) FROM moves)
FROM stock
MERGE INTO stock USING moves ON stock.item = moves.item + 100 WHEN NOT MATCHED AND change = 7 THEN INSERT DEFAULT VALUES WHEN NOT MATCHED BY SOURCE AND item = 1 THEN DELETE
MERGE INTO stock USING (VALUES (3, 50), (3, 50)) v(item, n) USING (item) WHEN MATCHED THEN UPDATE SET amount = amount + n
MERGE INTO stock USING moves USING (item) WHEN MATCHED THEN DO NOTHING
! MERGE INTO stock USING moves USING (item) WHEN NOT MATCHED THEN INSERT (item) VALUES (item) WHEN MATCHED THEN ERROR 'no ' || change
MERGE INTO stock USING moves USING (item) WHEN MATCHED AND change > 99 THEN ERROR
! MERGE INTO stock USING moves USING (item) WHEN NOT MATCHED THEN INSERT
FROM stock
MERGE INTO stock USING (SELECT 99 AS item) USING (item) WHEN NOT MATCHED BY SOURCE THEN DELETE WHEN NOT MATCHED THEN INSERT BY NAME
FROM stock

# collations_in_changes
CREATE TABLE t (k INT PRIMARY KEY, s TEXT COLLATE nocase, n INT)
CREATE TABLE u (k INT, s TEXT COLLATE nocase)
INSERT INTO t VALUES (1, 'A', 0); INSERT INTO u VALUES (1, 'B'), (2, 'C')
MERGE INTO t USING u USING (k) WHEN MATCHED THEN UPDATE SET n = (t.s = 'a')::INT + (u.s = 'b')::INT WHEN NOT MATCHED THEN INSERT VALUES (k, s, (s = 'c')::INT)
FROM t
INSERT INTO t VALUES (1, 'D', 0) ON CONFLICT DO UPDATE SET n = 10 * (s = 'a')::INT + (excluded.s = 'd')::INT
FROM t
UPDATE t SET n = (s = 'a')::INT RETURNING n, s = 'c'
CREATE TABLE plain (a TEXT CHECK (a <> 'b'), folded TEXT COLLATE nocase, same AS (a = 'c'), alike AS (folded = 'c'))
INSERT INTO plain SELECT s, s FROM u
INSERT INTO plain SELECT x, x FROM (SELECT 'C' AS x)
INSERT INTO plain VALUES ('B' COLLATE nocase, 'B' COLLATE noaccent)
UPDATE plain SET a = folded
SET default_collation = 'nocase'; INSERT INTO plain SELECT 'C', 'C'; RESET default_collation
FROM plain

# merge_with_keys
CREATE SEQUENCE s
CREATE TABLE t (id INT DEFAULT nextval('s'), k INT PRIMARY KEY, v INT NOT NULL)
INSERT INTO t (k, v) SELECT range, 0 FROM range(3)
MERGE INTO t USING range(5) r(k) USING (k) WHEN MATCHED THEN UPDATE SET v = v + 1 WHEN NOT MATCHED THEN INSERT (k, v) VALUES (k, 0)
MERGE INTO t USING range(5) r(k) USING (k) WHEN MATCHED THEN UPDATE SET v = v + 2 WHEN NOT MATCHED THEN INSERT (k, v) VALUES (k, 0)
! MERGE INTO t USING (VALUES (0), (9), (9)) r(k) USING (k) WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (k, v) VALUES (k, 0)
! MERGE INTO t USING range(5) r(k) USING (k) WHEN MATCHED THEN UPDATE SET v = NULL
SELECT k, v, id IS NULL FROM t
SELECT count(DISTINCT id), max(id) FROM t

# variables_and_prepared_statements
CREATE TABLE t AS SELECT range AS i FROM range(5)
SELECT getvariable('low') IS NULL
SET VARIABLE low = 1 + 1
SELECT count(*) FROM t WHERE i > getvariable('low')
SET VARIABLE LOW TO (SELECT min(i) FROM t)
SELECT count(*) FROM t WHERE i > getvariable('low')
SET VARIABLE both_ends = (SELECT [min(i), max(i)] FROM t)
SET VARIABLE path = 'v.csv'
SET VARIABLE word = plain
COPY t TO 'v.csv'
SELECT count(*), getvariable('both_ends') FROM read_csv(getvariable('path'))
FROM duckdb_variables()
RESET VARIABLE low
SELECT getvariable('low') IS NULL
PREPARE between_ AS SELECT count(*) FROM t WHERE i BETWEEN ? AND ?
EXECUTE between_(1, 1 + 2)
PREPARE named AS SELECT i FROM t WHERE i > $low AND i < $high
EXECUTE named(high := 4, low := 1)
PREPARE put AS INSERT INTO t VALUES ($2), ($1 * 10)
EXECUTE put(7, 8)
PREPARE everything AS FROM t
EXECUTE everything
! EXECUTE put(1)
! EXECUTE named(1, high := 2)
DEALLOCATE put
! EXECUTE put(7, 8)
DEALLOCATE PREPARE put

# indexes
CREATE TABLE t (z INT, a INT, b INT, c INT)
INSERT INTO t VALUES (0, 1, 1, 0), (0, 1, 2, 0), (0, NULL, 2, 0), (0, NULL, 2, 0)
! CREATE UNIQUE INDEX u ON t (a)
CREATE UNIQUE INDEX u ON t USING ART (a, b)
CREATE INDEX several ON t (c, b)
! INSERT INTO t VALUES (0, 1, 2, 0)
! UPDATE t SET b = 1
INSERT INTO t VALUES (0, 1, 2, 5), (0, 2, 2, 0) ON CONFLICT (a, b) DO UPDATE SET z = 9
! ALTER TABLE t DROP COLUMN b
SELECT index_name, is_unique, expressions FROM duckdb_indexes()
SELECT a, b, count(*) FROM t GROUP BY ALL
DROP INDEX u
INSERT INTO t VALUES (0, 1, 2, 0)
SELECT a, b, count(*) FROM t GROUP BY ALL
FROM t WHERE c = 0 AND b = 2

# fields_of_structs
CREATE TABLE t (k INT, s STRUCT(i INT, n STRUCT(a TEXT, b INT)))
INSERT INTO t VALUES (1, {i: 1, n: {a: 'x', b: 2}}), (2, NULL), (3, {i: NULL, n: NULL})
ALTER TABLE t ADD COLUMN s.k DATE
ALTER TABLE t ADD COLUMN IF NOT EXISTS s.k INT
! ALTER TABLE t ADD COLUMN s.k INT
ALTER TABLE t RENAME s.n.a TO first
ALTER TABLE t DROP COLUMN s.n.b
ALTER TABLE t DROP COLUMN IF EXISTS s.gone
! ALTER TABLE t DROP COLUMN s.gone
! ALTER TABLE t DROP COLUMN s.n.first
! ALTER TABLE t ADD COLUMN k.x INT
FROM t

# other_definitions
CREATE TABLE t AS FROM (VALUES ('b'), (NULL), ('a'), ('b')) v(x)
CREATE TYPE letters AS ENUM (SELECT x FROM t)
SELECT enum_range(NULL::letters)
CREATE TABLE shape AS FROM t WITH NO DATA
CREATE TABLE whole AS FROM t WITH DATA
SELECT (SELECT count(x) FROM shape), (SELECT count(x) FROM whole)
CREATE OR REPLACE SCHEMA s
CREATE OR REPLACE SCHEMA s
CREATE TYPE s.own AS ENUM ('p')
CREATE SEQUENCE s.ids
CREATE TABLE s.u (id INT DEFAULT nextval('ids'), o own, w TEXT USING COMPRESSION fsst NOT NULL)
INSERT INTO s.u (o, w) VALUES ('p', 'w') RETURNING *
! CREATE OR REPLACE SCHEMA s
COPY t TO 'old.txt' WITH CSV HEADER DELIMITER ';' NULL AS 'none'
COPY shape FROM 'old.txt' DELIMITER ';' NULL 'none' CSV HEADER
FROM shape

# housekeeping
CREATE TABLE t (a INT)
PRAGMA enable_progress_bar
PRAGMA disable_progress_bar
PRAGMA disable_profiling
PRAGMA threads = 2
PRAGMA memory_limit = '1GB'
SET preserve_insertion_order = false
SELECT current_setting('threads'), current_setting('memory_limit'), current_setting('preserve_insertion_order')
RESET preserve_insertion_order
SELECT current_setting('preserve_insertion_order')
! SELECT current_setting('nothing')
! PRAGMA nothing
! SET preserve_insertion_order = 'perhaps'
CHECKPOINT
FORCE CHECKPOINT memory
! CHECKPOINT nothing
ANALYZE
ANALYZE t
! ANALYZE nothing
LOAD json
CREATE SCHEMA s
SET search_path = 's'
CREATE TABLE u (b INT)
SELECT current_schema(), current_setting('schema')
RESET search_path
SELECT current_schema(), count(*) FROM s.u
! SET schema = 'nothing'

# listings
CREATE TABLE p (id INT PRIMARY KEY, name TEXT NOT NULL UNIQUE DEFAULT 'x', n DECIMAL(6, 2) CHECK (n > 0))
CREATE TABLE c (p INT REFERENCES p (id))
CREATE INDEX i ON c (p)
CREATE VIEW v AS SELECT id FROM p
CREATE TEMP TABLE tmp AS SELECT 1 AS one
CREATE TYPE mood AS ENUM ('a', 'b')
CREATE SEQUENCE s
CREATE MACRO m(x) AS x
COMMENT ON TABLE p IS 'it''s the parent'
COMMENT ON COLUMN main.p.name IS 'a name'
COMMENT ON COLUMN p.n IS 'gone'
COMMENT ON COLUMN p.n IS NULL
COMMENT ON VIEW v IS 'a view'
COMMENT ON COLUMN v.id IS 'its key'
COMMENT ON SEQUENCE s IS 'numbers'
COMMENT ON MACRO m IS 'the same'
! COMMENT ON TABLE nothing IS 'x'
! COMMENT ON COLUMN p.nothing IS 'x'
SELECT database_name, schema_name, table_name, comment, tags, internal, temporary, has_primary_key, estimated_size, column_count, index_count, check_constraint_count FROM duckdb_tables()
SELECT view_name, comment, column_count FROM duckdb_views
SELECT table_name, column_name, column_index, comment, column_default, is_nullable, data_type, numeric_precision, numeric_scale FROM duckdb_columns() WHERE NOT internal AND table_name <> 'v'
SELECT c.comment FROM duckdb_columns() c JOIN duckdb_views() v ON table_oid = view_oid WHERE NOT v.internal
SELECT table_name, constraint_type, constraint_column_indexes, constraint_column_names, constraint_name, referenced_table, referenced_column_names FROM duckdb_constraints()
SELECT index_name, table_name, is_unique, expressions, sql FROM duckdb_indexes()
SELECT type_name, logical_type, labels FROM duckdb_types() WHERE NOT internal
SELECT comment FROM duckdb_sequences() UNION ALL SELECT comment FROM duckdb_functions() WHERE NOT internal
SELECT database_name, path, readonly FROM duckdb_databases() WHERE NOT internal
SELECT type, name, tbl_name FROM sqlite_master
PRAGMA table_info('p')
PRAGMA table_info(v)
CALL pragma_table_info('main.c')
FROM pragma_show('p')
PRAGMA show_tables
! PRAGMA table_info('nothing')

# attached_databases
CREATE TABLE t AS SELECT 1 AS a
ATTACH 'other.db'
ATTACH ':memory:' AS scratch
! ATTACH 'other.db' AS again
! ATTACH ':memory:' AS scratch
ATTACH IF NOT EXISTS ':memory:' AS scratch
CREATE TABLE other.t (a INT PRIMARY KEY, b TEXT)
INSERT INTO other.t SELECT a + range, 'x' FROM t, range(3)
CREATE SCHEMA other.s
CREATE TABLE other.s.u AS FROM other.t
CREATE TABLE scratch.t AS SELECT 2 AS a
UPDATE other.t SET b = 'y' WHERE a IN (FROM scratch.t)
DELETE FROM other.s.u WHERE a = 1
SELECT * FROM other.t LEFT JOIN other.s.u USING (a) LEFT JOIN memory.t m USING (a)
USE other
CREATE VIEW v AS SELECT count(*) AS n FROM t
CREATE SEQUENCE numbers
CREATE MACRO plus(x) AS x + 1
CREATE INDEX i ON t (b)
DROP INDEX i
ALTER TABLE t ADD COLUMN c INT DEFAULT 3
SELECT current_database(), *, plus(a) FROM t
USE scratch
DROP TABLE t
DROP TABLE IF EXISTS t
! FROM t
USE memory
SELECT *, nextval('other.numbers'), other.plus(a) FROM t, other.v
SHOW DATABASES
SHOW ALL TABLES
BEGIN
INSERT INTO other.t VALUES (9, 'undone', 0)
! INSERT INTO t VALUES (9)
ROLLBACK
! CREATE TABLE child (a INT REFERENCES other.t (a))
DETACH other
! FROM other.t
ATTACH 'other.db' AS o (READ_ONLY)
FROM o.t
! INSERT INTO o.t VALUES (9, 'z', 0)
! SELECT nextval('o.numbers')
ATTACH OR REPLACE ':memory:' AS scratch
COPY FROM DATABASE o TO scratch
SELECT *, scratch.plus(a) FROM scratch.s.u, scratch.v
! INSERT INTO scratch.t VALUES (1, 'again', 0)
