"""`oncedb demo`: one join, timed with and without its link."""

from __future__ import annotations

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
_TABLES = """
CREATE TABLE customers AS
SELECT i * 7919 + 100003 AS id,
       CASE i % 7 WHEN 0 THEN 'Brazil' WHEN 1 THEN 'Canada' WHEN 2 THEN 'Japan' WHEN 3 THEN 'Kenya'
                  WHEN 4 THEN 'Norway' ELSE 'India' END AS country,
       18 + i * 37 % 61 AS age
FROM range({customers}) AS r(i);

CREATE TABLE sales AS
SELECT (i * 2654435761 % 4294967291 % {customers}) * 7919 + 100003 AS customer_id,
       CAST(0.01 * (100 + i * 7907 % 19901) AS DECIMAL(9, 2)) AS amount
FROM range({sales}) AS r(i)
"""
_QUERY = """\
SELECT country, count(*) AS sales, sum(amount) AS revenue
FROM sales JOIN customers ON sales.customer_id = customers.id
WHERE age < 65
GROUP BY country
ORDER BY revenue DESC"""


def run(arguments: Namespace) -> None:
    sales, customers = arguments.rows, arguments.rows // _SALES_PER_CUSTOMER
    if not _SALES_PER_CUSTOMER <= sales <= _MAX_SALES:
        raise InvalidInputError(f"--rows must be from {_SALES_PER_CUSTOMER} to {_MAX_SALES:,}")
    with connect(**dict(arguments.settings)) as db:
        print(
            f"Making {sales:,} sales and {customers:,} customers in memory. No keys are declared.", flush=True
        )
        db.sql(_TABLES.format(sales=sales, customers=customers))
        db.sql("SET links = false")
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


def _show(heading: str, body: object) -> None:
    print(f"\n{heading}\n\n{textwrap.indent(str(body), '    ')}", flush=True)


def _plan(db: Connection) -> object:
    return db.sql(f"EXPLAIN {_QUERY}")


def _milliseconds(db: Connection) -> float:
    started = time.perf_counter()
    db.sql(_QUERY)
    return (time.perf_counter() - started) * 1000


def _repeat_milliseconds(db: Connection) -> float:
    return statistics.median(_milliseconds(db) for _ in range(_REPEATS))
