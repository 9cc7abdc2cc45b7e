-- One query a line, over the tables in conftest.py. Each must give DuckDB's names, types and rows.

-- Windows
SELECT year, sum(b) OVER (PARTITION BY a ORDER BY year DESC ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) FROM t
SELECT year, rank() OVER w, count(*) FILTER (a > 1) OVER (w RANGE UNBOUNDED PRECEDING EXCLUDE TIES) FROM t WINDOW w AS (ORDER BY b)
SELECT year, max(year) OVER v FROM t WINDOW w AS (PARTITION BY b), v AS (w ORDER BY year)
SELECT year, count(*) OVER (ORDER BY d RANGE BETWEEN INTERVAL 40 DAYS PRECEDING AND CURRENT ROW) AS n FROM t
SELECT year, lag(b IGNORE NULLS) OVER (ORDER BY year), lead("default" := -1, col := a) OVER (ORDER BY year) AS z FROM t
SELECT b, sum(sum(a)) OVER (ORDER BY b) AS running, rank() OVER (ORDER BY count(*), grouping(b)) AS r FROM t GROUP BY ROLLUP (b) QUALIFY r > 0 AND grouping(b) = 0
SELECT b, count(*) AS n FROM t GROUP BY b QUALIFY rank() OVER (ORDER BY n DESC) = 1
SELECT year FROM t QUALIFY row_number() OVER (PARTITION BY b ORDER BY year DESC) = 1 ORDER BY rank() OVER (ORDER BY -year)
SELECT year, sum((SELECT count(*) FROM u WHERE u.a = t.a)) OVER (ORDER BY year) AS n FROM t
SELECT year, (SELECT max(r) FROM (SELECT rank() OVER (ORDER BY c) AS r FROM u WHERE u.a <= t.a)) AS n FROM t

-- DISTINCT ON, set operations with ALL, and limits that are not constants
SELECT DISTINCT ON (b) b, year FROM t ORDER BY b, year DESC
SELECT DISTINCT ON (1, a % 2) b, s FROM t ORDER BY year DESC
SELECT b FROM t INTERSECT ALL SELECT c FROM u UNION ALL SELECT 10
SELECT a FROM t EXCEPT ALL VALUES (2), (NULL), (NULL)
SELECT year FROM t ORDER BY year DESC LIMIT (SELECT count(*) FROM v) OFFSET (SELECT 1)
SELECT year FROM t ORDER BY year LIMIT 50% OFFSET 1

-- Recursion
WITH RECURSIVE r(n, f) AS (SELECT 1, 1::BIGINT UNION ALL SELECT n + 1, f * n FROM r WHERE n < 10) FROM r
WITH RECURSIVE r(n) AS (VALUES (0), (0) UNION SELECT (n + 3) % 7 FROM r) FROM r x, r y WHERE x.n = y.n + 1
WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL (WITH p AS (FROM r) SELECT x.n + y.n FROM p x, p y WHERE x.n < 20)) FROM r
WITH RECURSIVE u AS (SELECT a FROM u UNION ALL SELECT a * 4 FROM u WHERE a < 5), w AS (SELECT 1 UNION SELECT 2) FROM u, w
SELECT a, (WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < a) SELECT sum(n) FROM r) AS total FROM t

-- Lists and structs
SELECT [a, b][2], [a, b, year][2:], [a, b, year][:-2], [1, 2, 3][:-:-1] AS back, s[1], s[2:] FROM t
SELECT {'x': a, y: [s]}.y[1] AS p, struct_pack(a, z := b) AS q, (a, s), t, ARRAY[a]::BIGINT[] AS l FROM t
SELECT p.x, q.p.y.z, p.* EXCLUDE (y), p['x'] AS again FROM (SELECT {x: a, y: {z: s}} AS p FROM t) q
SELECT a IN [1, NULL], a = ANY([1, NULL]) AS p, a > ALL([1, year]) AS q, 'x' IN s, s.upper().length() AS n FROM t
SELECT (a, b) < (2, 20), (a, b) < ANY(SELECT a, c FROM u) AS p, (a, b) <> ALL(SELECT a, c FROM u) AS q FROM t
SELECT year, ARRAY(SELECT c FROM u WHERE u.a = t.a ORDER BY c DESC) AS cs FROM t
SELECT [1]::TEXT ARRAY AS l, list[1] AS p FROM (SELECT [1] AS list)
SELECT {a: 1}::STRUCT(a TEXT) AS p, '[1, 2]'::INT[] AS q

-- UNNEST and LATERAL
SELECT year, unnest([a, b]), unnest([s]) || '!' AS loud FROM t
SELECT unnest([1, 2]), unnest([[1], [2, 3]], recursive := true) AS deep, unnest({p: 1, q: {r: 2}}), unnest([{z: 1}], recursive := true)
SELECT b, unnest(list(year ORDER BY year)) AS y, count(*) OVER () AS n FROM t GROUP BY b
SELECT x, count(*) FROM (SELECT unnest([a, b]) AS x FROM t) GROUP BY x
SELECT year, x, i FROM t, unnest([a, b]) WITH ORDINALITY AS e(x, i)
SELECT year, e FROM t LEFT JOIN unnest(CASE WHEN a > 1 THEN [a, b] END) e ON e > 2
SELECT year, n FROM t, LATERAL range(a) r(n)
SELECT year, c FROM t, LATERAL (SELECT c FROM u WHERE u.a = t.a ORDER BY c DESC LIMIT 1)
FROM generate_series(DATE '2020-01-31', DATE '2020-02-02', INTERVAL 1 DAY), range(5, 7) WITH ORDINALITY

-- Stars, positions and aliases
SELECT min(COLUMNS('^(a|b)$')), max(COLUMNS(['s', 'd'])) AS "last_\0" FROM t
SELECT COLUMNS(lambda name: name LIKE '_') FROM t WHERE COLUMNS('^[ab]$') > 1 ORDER BY COLUMNS('^[ab]$') DESC
SELECT * SIMILAR TO '(y)ea(r)' AS '\2\1', * NOT ILIKE '%A%', coalesce(*COLUMNS('^[ab]$')) AS either FROM t
SELECT year, struct_pack(*COLUMNS('^[ab]$')) AS p, greatest(unpack(COLUMNS('^[ab]$') + 1)) AS q FROM t GROUP BY *
SELECT * EXCLUDE (u.a) FROM t FULL JOIN u USING (a)
SELECT a + 1, (SELECT c FROM u WHERE u.a + 1 = t.a + 1 AND c > 5 ORDER BY c LIMIT 1) AS c FROM t GROUP BY a + 1
SELECT #2, a + 1 AS a, alias.a * 2 AS twice, rowid, main.t.s, memory.main.t.d FROM t
FROM (SELECT unnamed_subquery.a FROM (SELECT 1 AS a)), (SELECT unnamed_subquery.b FROM (SELECT 2 AS b))
SELECT unnamed_subquery.a, unnamed_subquery2.a AS b FROM (SELECT 1 AS a), (SELECT 2 AS a)

-- Aggregates' modifiers, and other syntax
SELECT string_agg(DISTINCT s, '|' ORDER BY s DESC) FILTER (a > 0) AS p, first(a ORDER BY year DESC) FROM t
SELECT quantile_cont(year, 1 / 4) AS p, string_agg(s, '-' || '+' ORDER BY year) AS q FROM t
SELECT percentile_cont(0.25) WITHIN GROUP (ORDER BY year DESC) AS p, mode() WITHIN GROUP (ORDER BY b) AS q FROM t
SELECT (d::TIMESTAMP AT TIME ZONE 'Asia/Tokyo') AT TIME ZONE 'UTC' AS p, try(s::INT) AS q, s SIMILAR TO 'x.' AS r, .5 AS h FROM t

-- Exploring
DESCRIBE t
DESCRIBE SELECT a + 1, [s] AS l FROM t
SELECT column_name FROM (SHOW u) WHERE column_type = 'BIGINT'
SHOW TABLES
SHOW ALL TABLES
SELECT * EXCLUDE (q25, q50, q75, std) FROM (SUMMARIZE SELECT a, s, d, "My Col" FROM t)
SELECT table_name, column_name, ordinal_position, is_nullable, data_type, numeric_precision, numeric_scale FROM information_schema.columns
