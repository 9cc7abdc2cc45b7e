"""Small changes to a large keyed table, and queries after a thousand appends against after one load."""

from benchmarks.harness.cases import Case
from benchmarks.harness.comparing import rows_difference
from benchmarks.harness.databases import stored
from benchmarks.harness.engines import Engine

OFF = ("summaries",)
SCHEMA = """
    CREATE TABLE shop (id INTEGER PRIMARY KEY, town INTEGER);
    CREATE TABLE sale (id BIGINT PRIMARY KEY, shop INT REFERENCES shop (id), kind VARCHAR, amount INTEGER);
    INSERT INTO shop SELECT i, i * 7919 % 1000 FROM range(100000) r(i)
"""
LOAD = "INSERT INTO sale SELECT i, i * 1009 % 100000, 'kind ' || i % 20, i % 997 FROM range({}, {}) r(i)"
JOIN = "SELECT town, sum(amount) FROM sale JOIN shop ON shop = shop.id GROUP BY town ORDER BY town"
QUERIES = {
    "join": JOIN,
    "group": "SELECT kind, count(*), sum(amount) FROM sale GROUP BY kind ORDER BY kind",
    "lookup": "FROM sale WHERE id = 777",
}
INSERT = "INSERT INTO sale VALUES (?, 5, 'kind 3', ?)"


def prepare(bench):
    rows = bench.sized(2_000_000)
    return rows, stored(bench, f"sales-{rows}", (Engine.execute, SCHEMA, LOAD.format(0, rows)))


def run(bench, data):
    rows, database = data
    runs = 4 * bench.options.repeats + 1  # each is short

    def timed(name, part, workers, statements):
        """`statements(number)` gives those of a run, with their parameters. The first run is not counted."""
        case = Case(name, part, differ=rows_difference)
        for number in range(runs):
            case.turn(workers, lambda w, n=number: w.call(Engine.fetch, *statements(n)), counted=number > 0)
        return case

    def change(name, part, sql, first_key, *then):
        return timed(name, part, workers, lambda number: [(sql, [first_key + number, number]), *then])

    def queries(part, workers):
        return (timed(name, part, workers, lambda _, sql=sql: [(sql,)]) for name, sql in QUERIES.items())

    loaded_once = bench.ours[-1].having("one load")
    with (
        bench.workers(database, sides=[loaded_once], writing=True) as peers,
        bench.workers(None, (append, rows, bench.sized(1000, least=10)), sides=bench.ours) as appended,
    ):
        yield from queries("after many appends", appended + peers)
    with bench.workers(database, writing=True) as workers:
        part = "one row, committed"
        yield change("insert", part, INSERT, rows)
        yield change("insert, then the join", part, INSERT, rows + runs, (JOIN,))
        yield change("insert or ignore", part, f"{INSERT} ON CONFLICT DO NOTHING", rows + 2 * runs)
        yield change("update", part, "UPDATE sale SET amount = $2 WHERE id = $1", rows // 2)
        yield change("delete", part, "DELETE FROM sale WHERE id = ? AND ? >= 0", rows // 8)
        for worker in workers:
            worker.call(Engine.execute, "BEGIN")
        yield change("insert", "one row, in a transaction", INSERT, rows + 3 * runs)
        for worker in workers:
            worker.call(Engine.execute, "COMMIT")
        yield from queries("with deleted rows", workers)


def append(engine, rows, appends):
    engine.connect("appended")
    engine.execute(SCHEMA)
    for number in range(appends):
        engine.execute(LOAD.format(rows * number // appends, rows * (number + 1) // appends))
        if number % 10 == 9:  # so that the link is extended all along
            engine.execute(JOIN)
