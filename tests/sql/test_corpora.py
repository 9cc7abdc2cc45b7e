"""Other people's queries, from ../shared/corpora."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from conformance.running import TIMEOUT, files_in, run_file, run_records
from conformance.scripts import PageJudge, read_pages
from conformance.verdicts import Verdict
from oracle import shared

SAMPLE = """
statement ok
CREATE TABLE t AS SELECT 1 AS a

loop i 0 2

query I
SELECT a + ${i} FROM t
----
ignored

endloop

statement error
SELECT nothing
----

statement ok
CREATE TABLE u AS SELECT 'a' COLLATE de AS s

query I
FROM u

query I
SELECT random()
"""


def test_the_runner_tells_verdicts_apart(tmp_path):
    (path := tmp_path / "sample.test").write_text(SAMPLE)
    verdicts = [outcome.verdict for outcome in run_file(path)]
    assert verdicts == [Verdict.AGREES] * 4 + [Verdict.REFUSED] * 2 + [Verdict.WRONG]


@pytest.mark.slow
def test_a_page_counts_only_what_duckdb_runs_in_its_own_folder(tmp_path):
    differs = "approx_count_distinct(i)"
    statements = {
        "COPY (SELECT 1 AS a) TO 'made.csv'": Verdict.AGREES,
        "-- each engine has its own\nFROM glob('*')": Verdict.AGREES,
        "FROM 'absent.csv'": Verdict.UNCHECKED,
        "SELECT 'https://example.invalid'": Verdict.UNCHECKED,
        "SELECT 'a' COLLATE de": Verdict.REFUSED,
        "SELECT current_database() FROM (SELECT 1) WHERE random() >= 0": Verdict.AGREES,
        f"SELECT {differs} FROM range(9999) r(i)": Verdict.WRONG,
        "SELECT random()": Verdict.UNCHECKED,
        f"SELECT {differs} AS sample, 'now' AS version FROM range(9999) r(i)": Verdict.WRONG,
        f'SELECT {differs} AS "Count" FROM range(9999) r(i)': Verdict.WRONG,
        f"CREATE TABLE t AS SELECT {differs} AS n FROM range(9999) r(i)": Verdict.WRONG,
        "DELETE FROM t": Verdict.AGREES,
        f"INSERT INTO t SELECT {differs} FROM range(9999) r(i)": Verdict.WRONG,
    }
    (path := tmp_path / "pages.jsonl").write_text(json.dumps({"page": "p", "statements": [*statements]}))
    [records] = read_pages(path)
    assert [each.verdict for each in run_records(records, PageJudge, TIMEOUT)] == [*statements.values()]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "share", "every"),
    [("duckdb/queries", 0.96, 1), ("duckdb/functions", 0.96, 1), ("sqlite", 1, 36)],
)
def test_corpus_agrees_with_duckdb_or_is_refused(folder, share, every):
    """Of SQLite's queries only a sample: those that join dozens of tables take long to compile."""
    with ThreadPoolExecutor(2) as pool:
        files = list(
            pool.map(lambda file: run_file(file, every=every), files_in([shared(f"corpora/{folder}")]))
        )
    outcomes = [outcome for file in files for outcome in file]
    faults = [str(o) for o in outcomes if o.verdict in (Verdict.WRONG, Verdict.CRASHED)]
    assert not faults, "\n".join(faults)
    queries = Counter(outcome.verdict for outcome in outcomes if outcome.record.is_query)
    assert queries[Verdict.AGREES] >= share * queries.total() > 0
