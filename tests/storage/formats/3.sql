CREATE TABLE every_type AS SELECT
    i::INTEGER AS id, i % 2 = 0 AS "boolean", (i - 9)::TINYINT AS tiny, (i * 1000)::SMALLINT AS small,
    (i * -100000)::INTEGER AS "integer", i * 10000000000 AS big, i::HUGEINT * 10000000000000000000000 AS huge,
    (i + 230)::UTINYINT AS utiny, (i + 65000)::USMALLINT AS usmall, (i + 4000000000)::UINTEGER AS uinteger,
    (i::HUGEINT + 18000000000000000000)::UBIGINT AS ubig, (i / 4)::FLOAT AS "float",
    CASE i WHEN 1 THEN 'nan'::DOUBLE WHEN 2 THEN '-inf'::DOUBLE ELSE i / 3 END AS "double",
    (i * 1.25)::DECIMAL(4, 2) AS price, (i * 1234567890123456789.0123)::DECIMAL(38, 4) AS wide,
    'pêche ' || i % 3 AS "text", ('\x00\xFF' || i)::BLOB AS "blob", DATE '2024-02-20' + i::INTEGER AS "date",
    TIME '10:00:00.5' + INTERVAL (i) MINUTE AS "time", TIMESTAMP '1969-12-31 20:00:00' + INTERVAL (i) HOUR AS stamp,
    (TIMESTAMP '2024-03-01' + INTERVAL (i) DAY)::TIMESTAMPTZ AS zoned,
    INTERVAL (i) MONTH + INTERVAL (i) DAY + INTERVAL (i) SECOND AS "interval",
    [i, NULL, -i] AS "list", {a: i, b: ['x' || i], c: {d: i / 2}} AS "struct"
FROM range(20) r(i);
CREATE TABLE with_nulls AS SELECT e.* FROM range(25) r(i) LEFT JOIN every_type e ON id = i AND i % 3 > 0 ORDER BY i;
CREATE TABLE only_nulls AS FROM with_nulls WHERE id IS NULL;
CREATE TABLE no_rows AS FROM every_type WHERE id < 0;

CREATE TABLE texts AS SELECT
    'one byte ' || i % 5 AS few, 'two bytes ' || i % 200 AS more, 'row ' || i AS narrow_offsets,
    repeat('long ', 20) || i AS wide_offsets, CASE WHEN i % 7 > 0 THEN 'row ' || i END AS sparse, '' AS empty,
    [i] AS lists, CASE WHEN i % 9 > 0 THEN repeat('pêche melba ', 12) || i || chr(200 + i::INTEGER) END AS compressed
FROM range(600) r(i);
CREATE TABLE blocks AS SELECT (i // 5000)::DOUBLE AS x, i // 1000 AS ascending FROM range(50000) r(i);
INSERT INTO blocks SELECT 0.5, 40 FROM range(30000);

CREATE TABLE parent (
    id INTEGER PRIMARY KEY, code VARCHAR NOT NULL UNIQUE, a INTEGER, b INTEGER, note VARCHAR DEFAULT 'none',
    UNIQUE (a, b)
);
INSERT INTO parent (id, code, a, b) SELECT i, 'p' || i, i // 4, i % 4 FROM range(200) r(i);
CREATE TABLE child (id INTEGER, parent_id INTEGER REFERENCES parent (id), code VARCHAR, a INTEGER, b INTEGER);
INSERT INTO child SELECT i, i // 15, 'p' || i * 7 % 210, i * 3 % 50, nullif(i % 5, 4) FROM range(3000) r(i);
ALTER TABLE child ADD FOREIGN KEY (code) REFERENCES parent (code) NOT ENFORCED;
CREATE INDEX child_by_code ON child (code);
CREATE INDEX child_by_a ON child (a);

CREATE SCHEMA shop;
CREATE TABLE shop.sale (region VARCHAR, amount INTEGER) PARTITIONED BY (region);
INSERT INTO shop.sale SELECT nullif('r' || i % 3, 'r2'), i FROM range(30) r(i);
INSERT INTO shop.sale VALUES ('r0', 100), ('r9', 1);
CREATE VIEW shop.totals (region, total) AS SELECT region, sum(amount) FROM shop.sale GROUP BY region;

DELETE FROM child WHERE id % 11 = 3;
DELETE FROM child WHERE id = 0;
INSERT INTO child VALUES (3000, 199, 'p7', 3, 2);
INSERT INTO parent (id, code) VALUES (500, 'p201'), (501, 'p202');
DELETE FROM parent WHERE id = 500;
UPDATE parent SET note = 'updated' WHERE id % 50 = 0;
UPDATE texts SET few = NULL, lists = [] WHERE narrow_offsets = 'row 5';
ALTER TABLE texts ADD COLUMN added INTEGER DEFAULT 4;
DELETE FROM shop.sale WHERE region = 'r9';

CREATE TYPE mood AS ENUM ('sad', 'fine');
CREATE TABLE refined AS SELECT
    (['sad', 'fine'][i % 3])::mood AS mood, ('{"n": ' || i || '}')::JSON AS "json", md5(i::TEXT)::UUID AS id,
    TIMESTAMP_S '2024-01-01 10:00:00' AS seconds, [[i], [], NULL] AS lists
FROM range(9) r(i);
CREATE TABLE repeated AS SELECT 'v' || i // 3 AS wide_codes FROM range(99000) r(i);

CREATE TABLE moved AS SELECT (i % 4)::DOUBLE AS x FROM range(40000) r(i);
DELETE FROM moved WHERE x > 0 OR rowid < 1000;
CREATE TABLE patched AS SELECT i, 'kind ' || i % 3 AS kind, 'row ' || i AS words FROM range(600) r(i);
UPDATE patched SET i = -i, kind = NULL, words = 'new' WHERE i % 90 = 7;
