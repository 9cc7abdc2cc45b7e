"""Runs deep statements on a thread with a stack of so many kB, and prints what became of each."""

import faulthandler
import functools
import json
import sys
import tempfile
import threading

import pytest

import oncedb


def nested(before, core, after, depth):
    return before * depth + core + after * depth


def chain(count, step):
    ctes = ", ".join(f"c{n + 1} AS ({step.format(f'c{n}')})" for n in range(count))
    return f"WITH c0 AS (FROM t), {ctes} SELECT sum(a) FROM c{count}"


SUM = " + ".join(["a"] * 1400)
# Each with its one value. The table t has the one row a = 1.
QUICK = {
    "sum": (f"SELECT {SUM} FROM t", 1400),
    "deep text": (f"SELECT json_valid('{'[' * 20000}' || a::VARCHAR) FROM t", False),
    "short sum": (f"SELECT {' + '.join(['a'] * 48)} FROM t", 48),
}
SLOW = {
    "constant sum": (f"SELECT {' + '.join(['1'] * 1400)}", 1400),
    "view": (f"CREATE OR REPLACE VIEW v AS SELECT {SUM} FROM t; FROM v", 1400),
    "brackets": (f"SELECT {nested('abs(', 'a', ')', 190)} FROM t", 1),
    "cases": (f"SELECT {nested('CASE WHEN a > 0 THEN ', 'a', ' END', 190)} FROM t", 1),
    "subqueries": (nested("SELECT a FROM (", "FROM t", ") LIMIT 5", 190), 1),
    "joins": ("SELECT count(*) FROM t" + "".join(f" LEFT JOIN t t{n} USING (a)" for n in range(100)), 1),
    "few joins": ("SELECT count(*) FROM t" + "".join(f" LEFT JOIN t t{n} USING (a)" for n in range(12)), 1),
    "unions": (" UNION ".join(["FROM t"] * 500), 1),
    "ctes": (chain(1000, "SELECT a + 1 AS a FROM {}"), 1001),
    "few ctes": (chain(14, "SELECT sum(a) AS a FROM {}"), 1),
    "list": (f"SELECT len({nested('[', 'a', ']', 190)}) FROM t", 1),
    "update": (f"UPDATE t SET a = {SUM} - 1399", 1),
}
PROMQL = {"sum": " + ".join(["1"] * 900), "brackets": nested("(", "1", ")", 1900)}


def outcome(run):
    try:
        return run()
    except oncedb.UnsupportedError:
        return "refused"


def main(cases):
    db = oncedb.connect()
    db.sql("CREATE TABLE t AS SELECT 1 AS a")
    found = {}
    for name, (sql, _) in cases.items():
        print(name, file=sys.stderr)
        found[name] = [outcome(lambda sql=sql: db.sql(sql).fetchone()[0]) for _ in range(2)]
    found["batch"] = outcome(lambda: db.batch([QUICK["sum"][0]])[0].fetchone()[0])
    deep_list = functools.reduce(lambda inner, _: [inner], range(900), 1)
    found["parameter"] = outcome(lambda: db.sql("SELECT ? IS NULL", [deep_list]).fetchone()[0])
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file, pytest.raises(oncedb.Error):
        print('{"a": ' + nested("[", "", "]", 50000) + "}", file=file, flush=True)
        db.sql(f"FROM '{file.name}'")
    for name, query in PROMQL.items():
        found[f"promql {name}"] = outcome(lambda query=query: db.promql(query, time=0).fetchone()[-1])
    print(json.dumps(found))


if __name__ == "__main__":
    faulthandler.enable()
    threading.stack_size(int(sys.argv[1]) * 1024)
    thread = threading.Thread(target=main, args=[globals()[sys.argv[2]]])
    thread.start()
    thread.join()
