"""Two dozen ordinary questions of nycflights13, each asked once."""

from benchmarks.datasets.flights import real_tables as prepare
from benchmarks.harness.cases import Case, asking

__all__ = ["prepare", "run"]

QUESTIONS = {
    "count": "SELECT count(*) FROM flights",
    "peek": "SELECT * FROM flights LIMIT 5",
    "origins": "SELECT DISTINCT origin FROM flights ORDER BY origin",
    "ranges": "SELECT min(dep_delay), max(dep_delay), avg(dep_delay), stddev(dep_delay) FROM flights",
    "missing": "SELECT count(*) - count(dep_time), count(*) - count(tailnum) FROM flights",
    "distinct": "SELECT count(DISTINCT dest), count(DISTINCT tailnum) FROM flights",
    "by month": "SELECT month, count(*), avg(arr_delay) FROM flights GROUP BY month ORDER BY month",
    "routes": "SELECT origin, dest, count(*) AS n FROM flights GROUP BY ALL ORDER BY n DESC, 1, 2 LIMIT 10",
    "worst": "SELECT month, day, carrier, flight, dep_delay FROM flights ORDER BY dep_delay DESC LIMIT 10",
    "one day": "SELECT * FROM flights WHERE month = 7 AND day = 4 AND dest = 'SFO' ORDER BY dep_time",
    "histogram": "SELECT distance // 500 * 500 AS miles, count(*) FROM flights GROUP BY miles ORDER BY miles",
    "quantiles": """SELECT origin, median(dep_delay), quantile_cont(dep_delay, 0.9)
        FROM flights GROUP BY origin ORDER BY origin""",
    "late share": """SELECT hour, avg(CASE WHEN dep_delay > 15 THEN 1 ELSE 0 END) FROM flights
        GROUP BY hour HAVING count(*) > 100 ORDER BY hour""",
    "weekday": """SELECT dayname(make_date(year, month, day)) AS weekday, count(*) AS n
        FROM flights GROUP BY weekday ORDER BY n DESC""",
    "correlation": "SELECT carrier, corr(dep_delay, arr_delay) FROM flights GROUP BY carrier ORDER BY 1",
    "airlines": """SELECT name, count(*), avg(arr_delay) AS delay FROM flights JOIN airlines USING (carrier)
        GROUP BY name ORDER BY delay DESC""",
    "airports": """SELECT name, count(*) AS n FROM flights JOIN airports ON dest = faa
        WHERE name LIKE '%Intl%' GROUP BY name ORDER BY n DESC, name LIMIT 10""",
    "old planes": """SELECT (2013 - p.year) // 5 * 5 AS age, avg(dep_delay), count(*)
        FROM flights LEFT JOIN planes p USING (tailnum) GROUP BY age ORDER BY age""",
    "weather": """SELECT round(visib) AS miles, avg(dep_delay) FROM flights
        JOIN weather USING (origin, time_hour) GROUP BY miles ORDER BY miles""",
    "fleets": """SELECT name, manufacturer, sum(seats) AS seats FROM flights JOIN planes USING (tailnum)
        JOIN airlines USING (carrier) GROUP BY ALL ORDER BY seats DESC LIMIT 10""",
    "unknown": """SELECT dest, count(*) FROM flights
        WHERE NOT EXISTS (SELECT 1 FROM airports WHERE faa = dest) GROUP BY dest ORDER BY dest""",
    "above mean": """SELECT carrier, count(*) FROM flights f
        WHERE air_time > 1.2 * (SELECT avg(air_time) FROM flights WHERE dest = f.dest)
        GROUP BY carrier ORDER BY carrier""",
    "top three": """SELECT origin, dest, count(*) AS n FROM flights GROUP BY origin, dest
        QUALIFY rank() OVER (PARTITION BY origin ORDER BY n DESC) <= 3 ORDER BY origin, n DESC""",
    "moving mean": """WITH days AS (SELECT month, day, count(*) AS n FROM flights GROUP BY ALL)
        SELECT month, day, avg(n) OVER (ORDER BY month, day ROWS 6 PRECEDING) FROM days ORDER BY 1, 2""",
}


def run(bench, database):
    """A trial is one new process, which is asked them all."""
    questions = bench.chosen(QUESTIONS)
    cases = {name: Case(name) for name in questions}
    for _ in range(bench.options.trials):
        with bench.workers(database) as workers:
            for name, sql in questions.items():
                cases[name].turn(workers, asking(sql, limit=bench.limit()))
    yield from cases.values()
