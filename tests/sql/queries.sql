-- One query a line. Each gives DuckDB's column names, types and rows.

-- Literals and expressions
SELECT 1, -1, - -1, -(1), 2147483648, -2147483648, 9223372036854775808, 0.05, 1.50, 1., 00.10, 1e3, 1_000
SELECT 'it''s', $$a$$, e'a\tb', true, NULL, 1.0000000000000000000000000000000000000001 AS long
SELECT A, T.a, main.t.b, (a), -a, +a, a + 1, a / 2, a // 2, a % 2, s || s, "My Col" * 2, year + 1 FROM t
SELECT a <> 1, a == 1, a IS NULL, a IS NOT NULL, a IS TRUE, a IS NOT FALSE, a IS DISTINCT FROM b FROM t
SELECT a IN (1, 2), a NOT IN (1, NULL), a BETWEEN 1 AND 2, a NOT BETWEEN 2 AND b, NOT a FROM t
SELECT a = 1 AND b = 10 AND s = 'x' OR a = 2, a = 2 AND (b = 10 AND true), 1 IN () AS none FROM t
SELECT s LIKE 'x%', s NOT LIKE 'x_', s ILIKE 'z%', s LIKE '%!%' ESCAPE '!' FROM t
SELECT CASE WHEN a = 1 THEN 2 END, CASE a WHEN 1 THEN 2.5 WHEN 2 THEN b ELSE 3 END FROM t
SELECT a::BIGINT, CAST(a AS decimal(5, 2)), a::text, TRY_CAST(s AS int), a::numeric, a::real, a::double FROM t
SELECT DATE '2020-01-01', DATE '2020-1-1'::text, TIMESTAMP '2020-01-01 10:00:00', date(d) FROM t
SELECT d + INTERVAL 1 MONTH, d - INTERVAL '90' day, d + INTERVAL '1 day 2 hours', INTERVAL 2 weeks FROM t
SELECT INTERVAL (a) year, INTERVAL 1.5 second, INTERVAL '1.5' day FROM t
SELECT extract(year FROM d), extract('dow' FROM d), substring(s FROM 2 FOR 1), substring(s, 2) FROM t
SELECT trim(s), trim(LEADING 'x' FROM s), trim(s, 'x'), position('y' IN s), UPPER(s), left(s, 1) FROM t
SELECT coalesce(a, b), ifnull(a, 0), nullif(a, 2), if(a = 1, a, b) FROM t
SELECT (a, b) = (2, NULL), (a, b) <> (1, 10), (a, b) IN ((1, 10), (2, NULL)) FROM t

-- The select list
FROM t
FROM t, v SELECT a, e WHERE b = c
SELECT * EXCLUDE (b, t.s) REPLACE (a + 1 AS a) RENAME (d AS day) FROM t
SELECT u.* EXCLUDE a, v.*, FROM u, v
SELECT a + 1 AS x, x * 2 AS y, (SELECT y), z: y + x FROM t WHERE y > 4
SELECT -a AS a, a AS b FROM t WHERE a > 1 AND b = 10
SELECT * FROM (SELECT a, a, a AS a_1, 1 FROM u)
SELECT unnamed_subquery.a FROM (SELECT 1 a)

-- Joins
SELECT * FROM t JOIN u ON t.a = u.a AND b < c
SELECT * FROM t LEFT JOIN u ON t.a = u.a AND c > 10 RIGHT JOIN v ON u.c = v.c
SELECT * FROM t JOIN u USING (a) LEFT OUTER JOIN v USING (c)
SELECT *, t.a, u.a FROM t RIGHT JOIN u USING (a)
SELECT *, a, t.a, u.* FROM t FULL JOIN u USING (a) FULL JOIN u w USING (a)
SELECT * FROM u NATURAL JOIN v
SELECT * FROM u NATURAL FULL JOIN v
SELECT * FROM u SEMI JOIN v USING (c)
SELECT a, c FROM u ANTI JOIN v ON u.c = v.c
SELECT t.a, u.a, e FROM t, u RIGHT JOIN v ON u.c = v.c
SELECT t.a, u.a, e FROM t CROSS JOIN u RIGHT JOIN v ON u.c = v.c
SELECT t.a, e FROM t, u JOIN v ON t.b = v.c AND u.a = 1
SELECT t.a, e FROM t LEFT JOIN (u JOIN v ON u.c = v.c) ON t.a = u.a
SELECT t.a, e FROM t LEFT JOIN u JOIN v ON u.c = v.c ON t.a = u.a
SELECT j.x, j.e FROM (u JOIN v USING (c)) j(x)
SELECT * FROM ((SELECT 1 x) p JOIN (VALUES (1)) q(y) ON x = y), ((SELECT 2)) r
SELECT * FROM u, LATERAL (SELECT e FROM v WHERE v.c <= u.c ORDER BY v.c DESC LIMIT 1) l(best)
SELECT * FROM u LEFT JOIN LATERAL (SELECT e FROM v WHERE v.c = u.c) ON true, (SELECT a + 1)
SELECT * FROM u JOIN v ON v.c = (SELECT min(b) FROM t WHERE t.a = u.a AND b >= v.c)
SELECT * FROM u LEFT JOIN v ON v.c = (SELECT min(b) FROM t WHERE t.a = u.a) AND v.c IN (SELECT b FROM t)

-- Subqueries
SELECT (SELECT 1), (SELECT max(c) FROM u x WHERE x.a = t.a), EXISTS (SELECT * FROM u WHERE c = b) FROM t
SELECT a IN (SELECT a FROM u), a NOT IN (SELECT c FROM v), a > ALL (SELECT a FROM u WHERE c < b) FROM t
SELECT b = ANY (SELECT c FROM v), b < SOME (SELECT c FROM v ORDER BY 1 LIMIT 2) FROM t
SELECT (a, b) IN (SELECT a, c FROM u), (a, b) NOT IN (SELECT 7, NULL) FROM t
SELECT a FROM t WHERE a IN (VALUES (1), (7)) OR NOT EXISTS ((SELECT 1 FROM u WHERE u.a = t.a))
SELECT a FROM t WHERE EXISTS (FROM u WHERE u.a = t.a AND EXISTS (FROM v WHERE v.c = t.b AND v.c <= u.c))
SELECT (SELECT a), (SELECT count(*) FROM (SELECT b UNION SELECT c FROM v)) AS n FROM t
SELECT (SELECT min(c) FROM v) IN (SELECT c FROM u WHERE u.a = t.a) AS x FROM t
SELECT (SELECT sum(u.a) + min(c) FROM v) FROM u
SELECT a, (SELECT count(*) FROM u WHERE u.a = t.a AND c > min(b)) AS n FROM t GROUP BY a
SELECT sum((SELECT max(c) FROM u WHERE u.a = t.a)) AS x FROM t
SELECT (SELECT max(c) FROM u WHERE u.a = t.a) AS m, count(*) FROM t GROUP BY m HAVING m > 10
SELECT (SELECT max(c) FROM u WHERE u.a = t.a) FROM t GROUP BY (SELECT max(c) FROM u WHERE u.a = t.a)
SELECT a, (SELECT max(c) FROM u WHERE u.a = t.a) AS m, count(*) FROM t WHERE m > 10 GROUP BY a
SELECT a FROM t GROUP BY a HAVING sum(b) IN (SELECT c FROM v) AND a IN (SELECT a FROM u)
SELECT year FROM t ORDER BY (SELECT max(c) FROM u WHERE u.a = t.a), year DESC
SELECT * FROM (VALUES ((SELECT max(c) FROM v)), (1), (1 + 1))

-- CTEs
WITH x(p) AS (SELECT a, c FROM u), y AS (SELECT p + 1 AS p FROM x) SELECT * FROM x JOIN y USING (p), x z
WITH u AS MATERIALIZED (SELECT a FROM u WHERE a > 1) SELECT * FROM u, main.u w
WITH RECURSIVE x AS (SELECT 1 AS n), unused AS (SELECT nothing) FROM x
WITH x AS (SELECT 1 AS n) SELECT * FROM x, (WITH x AS (SELECT n + 1 AS m FROM x) FROM x)
SELECT (WITH x AS (SELECT c FROM u WHERE u.a = t.a) SELECT sum(p.c - 2 * q.c) FROM x p, x q) AS n FROM t

-- Grouping
SELECT count(*), count(), COUNT(a), count(DISTINCT a), sum(a) FILTER (WHERE b > 10), avg(b), min(s) FROM t
SELECT a + 1, (t.a + 1) * 2, sum(b ORDER BY s DESC NULLS FIRST) FROM t GROUP BY A + 1
SELECT a % 2 AS odd, b, count(*) FROM t GROUP BY odd, 2
SELECT a, 5, sum(b) + 1, s FROM t GROUP BY ALL
SELECT 1 FROM u GROUP BY ALL
SELECT 1 FROM u HAVING true
SELECT count(*) FROM u WHERE false GROUP BY ()
SELECT -a AS a, sum(b) AS b FROM t GROUP BY t.a HAVING b = 10 AND a = 1
SELECT a, b, sum(year), grouping(a, b), grouping(b) FROM t GROUP BY ROLLUP (a, b)
SELECT a, b, s, count(*) FROM t GROUP BY s, CUBE (a, b) HAVING grouping(a) = 1
SELECT a + 1, b, count(*) FROM t GROUP BY GROUPING SETS ((a + 1, b), b, b, (), ROLLUP ((a + 1, b)))
SELECT count(*), grouping(a) FROM t WHERE false GROUP BY ROLLUP (a)
SELECT x, y FROM (SELECT a AS x, a AS y FROM u) GROUP BY ROLLUP (x, y)
SELECT 1 AS k, sum(a) FROM u GROUP BY ROLLUP (k)
SELECT (SELECT sum(n) FROM (SELECT count(*) n FROM u WHERE u.a = t.a GROUP BY CUBE (a, c))) AS x FROM t
SELECT DISTINCT a, a, 1 FROM t ORDER BY a DESC
SELECT DISTINCT b FROM t ORDER BY -b

-- Order and limits
SELECT -a AS a, c FROM u ORDER BY a, 2 DESC
SELECT -a AS a FROM u ORDER BY a + 1 NULLS FIRST
SELECT a, c FROM u ORDER BY ALL DESC LIMIT 3 OFFSET 1
SELECT a FROM u GROUP BY a ORDER BY sum(c) DESC LIMIT 1 + 1
SELECT u.a FROM t JOIN u ON b = c ORDER BY a
SELECT c FROM v ORDER BY c OFFSET 1 ROWS FETCH FIRST ROW ONLY
SELECT c FROM v ORDER BY c LIMIT ALL
SELECT c FROM v ORDER BY c LIMIT NULL OFFSET '1'
(SELECT c FROM v ORDER BY c LIMIT 2) ORDER BY -c

-- VALUES, series and set operations
VALUES (1, 'a'), (2.5, NULL), ('3', 'c') ORDER BY col0 DESC LIMIT 2
SELECT * FROM (VALUES (1, 2), (3, 4)) x(p), (VALUES (NULL))
SELECT * FROM range(3), generate_series(1, 2), range(10, 0, -4) r(i), generate_series(6, 0, -3) g
SELECT range, r.range, r FROM range(2) r
SELECT * FROM range(1, NULL) UNION ALL FROM range(3, 1)
SELECT a FROM t UNION ALL SELECT a FROM u UNION SELECT 2.5 UNION ALL SELECT 1 UNION ALL SELECT NULL
SELECT a FROM t UNION SELECT e FROM v
SELECT true UNION SELECT 2.5
SELECT a FROM t EXCEPT SELECT 1 UNION ALL SELECT a FROM u INTERSECT SELECT a FROM t
SELECT a, b FROM t INTERSECT SELECT a, c FROM u
SELECT a + 1 FROM u UNION SELECT c FROM v ORDER BY c DESC LIMIT 3
SELECT u.a + 1 FROM u UNION SELECT c FROM v ORDER BY u.a + 1
FROM u UNION ALL BY NAME FROM v
