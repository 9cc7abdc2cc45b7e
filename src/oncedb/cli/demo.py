"""`oncedb demo`: a join with and without its link, and then a dashboard that learns while rows arrive."""

from __future__ import annotations

import random
import statistics
import textwrap
import time
from argparse import Namespace

from oncedb.connection import Connection, connect
from oncedb.errors import InvalidInputError

_SALES_PER_CUSTOMER = 10
_MAX_SALES = 1_000_000_000
_REPEATS = 7

# Customer numbers have gaps, as real ones do, and sales come in no order of customer.
_CUSTOMERS = """
CREATE TABLE customers AS
SELECT i * 7919 + 100003 AS id,
       CASE i % 7 WHEN 0 THEN 'Brazil' WHEN 1 THEN 'Canada' WHEN 2 THEN 'Japan' WHEN 3 THEN 'Kenya'
                  WHEN 4 THEN 'Norway' ELSE 'India' END AS country,
       18 + i * 37 % 61 AS age
FROM range({customers}) AS r(i)
"""
_SALES = """
SELECT (i * 2654435761 % 4294967291 % {customers}) * 7919 + 100003 AS customer_id,
       CAST(0.01 * (100 + i * 7907 % 19901) AS DECIMAL(9, 2)) AS amount,
       DATE '2025-01-01' + CAST(i * 31 % 365 AS INTEGER) AS day
FROM range({first}, {end}) AS r(i)
"""
_QUERY = """\
SELECT country, count(*) AS sales, sum(amount) AS revenue
FROM sales JOIN customers ON sales.customer_id = customers.id
WHERE age < 65
GROUP BY country
ORDER BY revenue DESC"""
_TILES = "country, sum(amount)", "month(day), count(*)", "age // 10, avg(amount)", "dayname(day), max(amount)"
_TILE = """\
SELECT {} FROM sales JOIN customers ON customer_id = id
WHERE day >= DATE '2025-{:02}-{:02}' GROUP BY 1"""
_REFRESHES, _NEW_SALES = 16, 1000


def run(arguments: Namespace) -> None:
    sales, customers = arguments.rows, arguments.rows // _SALES_PER_CUSTOMER
    if not _SALES_PER_CUSTOMER <= sales <= _MAX_SALES:
        raise InvalidInputError(f"--rows must be from {_SALES_PER_CUSTOMER} to {_MAX_SALES:,}")
    with connect(**dict(arguments.settings)) as db:
        print(
            f"Making {sales:,} sales and {customers:,} customers in memory. No keys are declared.", flush=True
        )
        db.sql(_CUSTOMERS.format(customers=customers))
        db.sql("CREATE TABLE sales AS" + _SALES.format(first=0, end=sales, customers=customers))
        db.sql("SET links = false; SET summaries = false")
        _show("The query:", _QUERY)
        _show("Its answer:", db.sql(_QUERY))

        without = _repeat_milliseconds(db)
        _show(f"Without a link, each run matches the keys anew: {without:.1f} ms.", _plan(db))

        db.sql("SET links = true; SET learn_links = true")
        db.sql(_QUERY)
        learning = _milliseconds(db)
        _show(
            "With links on, the second run of a join stores each sale's customer as a row number.\n"
            f"That run took {learning:.0f} ms, to build the link, plan and compile.",
            db.sql("SELECT * FROM oncedb_links()"),
        )

        linked = _repeat_milliseconds(db)
        _show(f"From then on the join follows the link: {linked:.1f} ms.", _plan(db))
        print(
            f"\n{without:.1f} ms without the link, {linked:.1f} ms with it already built: "
            f"{without / linked:.1f} times the speed (medians of {_REPEATS} runs)."
        )
        _dashboard(db, sales, customers)


def _dashboard(db: Connection, sales: int, customers: int) -> None:
    db.sql("SET summaries = true")
    _show(f"Now a dashboard of {len(_TILES)} tiles, such as:", _TILE.format(_TILES[0], 3, 14))
    print(f"\nBefore each refresh {_NEW_SALES:,} sales arrive, and the date changes.\n")
    dates, uses = random.Random(1), 0
    for refresh in range(_REFRESHES):
        first = sales + refresh * _NEW_SALES
        db.sql("INSERT INTO sales" + _SALES.format(first=first, end=first + _NEW_SALES, customers=customers))
        month, day = dates.randint(1, 6), dates.randint(1, 28)
        took = sum(_milliseconds(db, _TILE.format(tile, month, day)) for tile in _TILES)
        before, [(uses,)] = uses, db.sql("SELECT coalesce(sum(uses), 0) FROM oncedb_summaries()").fetchall()
        print(
            f"    refresh {refresh + 1:2}: {took:7.1f} ms, {uses - before} tiles from summaries", flush=True
        )
    listed = "SELECT keys, rows, uses, extensions FROM oncedb_summaries()"
    _show("What it has learned, and has kept up to date from the new rows alone:", db.sql(listed))


def _show(heading: str, body: object) -> None:
    print(f"\n{heading}\n\n{textwrap.indent(str(body), '    ')}", flush=True)


def _plan(db: Connection) -> object:
    return db.sql(f"EXPLAIN {_QUERY}")


def _milliseconds(db: Connection, query: str = _QUERY) -> float:
    started = time.perf_counter()
    db.sql(query)
    return (time.perf_counter() - started) * 1000


def _repeat_milliseconds(db: Connection) -> float:
    return statistics.median(_milliseconds(db) for _ in range(_REPEATS))
