"""ClickBench's queries on five million synthetic rows."""

import duckdb

from benchmarks.harness.cases import repeated_queries
from benchmarks.harness.databases import loaded
from benchmarks.harness.engines import quoted

OFF = ("summaries",)

# A copy's number is `n`. About a quarter of the sample's users and texts are distinct, and most copies have
# their own. Some copies get the counter and the hashes that the last queries ask for.
_VARIED = """
    (hash(WatchID, n) >> 1)::BIGINT AS WatchID,
    (hash(UserID, variant) >> 1)::BIGINT AS UserID,
    (hash(ClientIP, variant) >> 33)::INTEGER AS ClientIP,
    if(n % 50 = 1, 62, CounterID + n % 20)::INTEGER AS CounterID,
    EventTime + to_seconds((hash(WatchID, n) % 3600)::INTEGER) + to_microseconds(n) AS EventTime,
    if(URL = '' OR variant = 0, URL, URL || '/' || variant) AS URL,
    if(Referer = '' OR variant = 0, Referer, Referer || '/' || variant) AS Referer,
    if(Title = '' OR variant = 0, Title, Title || ' ' || variant) AS Title,
    if(SearchPhrase = '' OR variant = 0, SearchPhrase, SearchPhrase || ' ' || variant) AS SearchPhrase,
    if(n % 100 = 1, 3594120000172545465, RefererHash) AS RefererHash,
    if(n % 100 = 51, 2868770270353813622, URLHash) AS URLHash
"""


def prepare(bench):
    rows, corpus = bench.sized(5_000_000), bench.corpus("clickbench")

    def generate(file):
        with duckdb.connect(config={"threads": 1}) as duck:  # so that the rows' order is always the same
            duck.execute((corpus / "schema.txt").read_text())
            options = r"DELIMITER '\t', QUOTE '', ESCAPE '', HEADER false, NULLSTR '\N'"
            duck.execute(f"COPY hits FROM {quoted(corpus / 'sample.tsv.gz')} ({options})")
            [(size,)] = duck.execute("SELECT count(*) FROM hits").fetchall()
            copies = f"SELECT i // {size} AS n, i % {size} AS line, if(n % 4 = 0, 0, n) AS variant"
            duck.execute(
                f"""COPY (SELECT hits.* REPLACE ({_VARIED}) FROM ({copies} FROM range({rows}) r(i))
                          LEFT JOIN hits ON line = hits.rowid) TO {quoted(file)}"""
            )

    return loaded(bench, f"hits-{rows}", [bench.kept(f"hits-{rows}/hits.parquet", generate)])


def run(bench, database):
    with bench.workers(database) as workers:
        yield from repeated_queries(bench, workers, bench.chosen(bench.queries("clickbench")))
