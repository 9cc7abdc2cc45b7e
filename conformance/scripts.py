"""Runs pages of SQL on both engines, and counts the statements that give DuckDB's result.

A file has a page a line, as `{"page": name, "statements": [...]}`. Each engine runs a page in an empty folder
of its own. Only statements that DuckDB runs there count, and only those are run on OnceDB.
"""

import argparse
import json
import os
import re
import sys
from collections import Counter
from pathlib import Path

import duckdb

from conformance.records import Record
from conformance.reports import CORPORA, print_reasons
from conformance.running import TIMEOUT, run_records
from conformance.verdicts import Judge, Verdict

_COMMENTS = re.compile(r"\A(?:\s+|--[^\n]*|/\*.*?\*/)*", re.DOTALL)
# A URL or a bucket; a server; a path outside the page's folder; or getting an extension.
_REACHES_OUT = re.compile(
    r"\w://|'(?:md|motherduck|postgres|mysql|ducklake):|\bhost\s*="
    r"|\A(?:COPY|ATTACH|EXPORT|IMPORT|LOAD|SET|PRAGMA|CALL)\b[\s\S]*'(?:~|\.\./|/\w)"
    r"|\A(?:FORCE\s+)?INSTALL\b|\AUPDATE\s+EXTENSIONS\b|auto(?:install|load)_",
    re.IGNORECASE,
)
_VARYING = re.compile(
    r"\b(?:random|uuid(?:v\d)?|gen_random_uuid|now|get_current_time\w*|transaction_timestamp|txid_current)\(\)"
    r"|\b(?:current_(?:local)?time(?:stamp)?|localtime(?:stamp)?|USING\s+SAMPLE|TABLESAMPLE)\b",
    re.IGNORECASE,
)
_WRITES = re.compile(
    r"(?:CREATE\s+(?:OR\s+REPLACE\s+)?(?:TEMP\w*\s+)?TABLE|ALTER\s+TABLE|(?:INSERT|MERGE)\b.*?\bINTO|UPDATE"
    r'|DELETE\s+FROM|COPY)\s+(?:IF\s+(?:NOT\s+)?EXISTS\s+)?((?:[\w.]|"[^"]*")+)',
    re.IGNORECASE,
)
_MOST_ROWS = 20_000  # of a written table that is compared; of a larger one, only their number is
_BY_CHANCE = "it is random, or reads the clock"
_FILLS = re.compile(r"CREATE\s+(?:OR\s+REPLACE\s+)?TABLE\s+\w+\s+AS\b", re.IGNORECASE)
_EXPLAINS = re.compile(r"EXPLAIN\b", re.IGNORECASE)
_QUERIES = re.compile(
    r"(?:\(|(?:SELECT|WITH|FROM|VALUES|TABLE|(?:UN)?PIVOT\w*|DESC\w*|SHOW|SUMMARIZE|CALL|PRAGMA|EXECUTE)\b)"
    r"|.*\bRETURNING\b",
    re.IGNORECASE | re.DOTALL,
)


class PageJudge(Judge):
    """Every statement is tried, whatever became of those before it."""

    def __init__(self):
        self._ours, self._theirs = folders = [Path(name).resolve() for name in ("oncedb", "duckdb")]
        for folder in folders:
            folder.mkdir()
        own = {name: str(Path(name).resolve()) for name in ("extension_directory", "secret_directory")}
        super().__init__(autoload_known_extensions=False, **own)
        self._first_refusal = None
        self._varying = set()  # the tables that have been written with chance or the clock

    def judge(self, record):
        if _REACHES_OUT.search(record.sql):
            return Verdict.UNCHECKED, "it reaches outside its folder", ""
        os.chdir(self._theirs)
        try:
            expected = self._duck.execute(record.sql).fetchall()
        except (duckdb.Error, OverflowError, ValueError) as error:
            return Verdict.UNCHECKED, "DuckDB does not run it", str(error).partition("\n")[0]
        os.chdir(self._ours)
        verdict, reason, details = self._compare(record, expected)
        if verdict is Verdict.AGREES and (written := _WRITES.match(record.sql)):
            verdict, reason, details = self._compare_table(record, written[1])
        if reason == "other rows" and _VARYING.search(record.sql):
            return Verdict.UNCHECKED, _BY_CHANCE, details
        if verdict is Verdict.WRONG and reason not in ("other rows", "other types"):
            verdict = Verdict.REFUSED  # an error, though not one that names a feature
        if verdict is Verdict.WRONG and self._first_refusal:
            details += f" (after: {self._first_refusal})"
        if verdict is Verdict.REFUSED and not record.is_query:
            self._first_refusal = self._first_refusal or reason
        return verdict, reason, details

    def _compare_table(self, record, table):
        """A change agrees only if its table then does."""
        try:
            [(rows,)] = self._duck.execute(f"SELECT count(*) FROM {table}").fetchall()
        except duckdb.Error:  # it has been renamed
            return Verdict.AGREES, "", ""
        if _VARYING.search(record.sql) and not _FILLS.match(record.sql):
            self._varying.add(table)
        is_chance = table in self._varying or _VARYING.search(record.sql)
        sql = f"SELECT count(*) FROM {table}" if is_chance or rows > _MOST_ROWS else f"FROM {table}"
        expected = self._duck.execute(sql).fetchall()
        judgement = super()._compare(Record(record.path, record.line, True, sql), expected)
        if _VARYING.search(record.sql) and _FILLS.match(record.sql):
            self._take_rows(table)
        return judgement

    def _take_rows(self, table):
        """Both engines go on with DuckDB's random rows, so that what reads them can be compared."""
        self._db.register("their_rows", self._duck.sql(f"FROM {table}").to_arrow_table())
        self._db.sql(f"DELETE FROM {table}; INSERT INTO {table} FROM their_rows")
        self._db.unregister("their_rows")

    def _compare(self, record, expected):
        """A statement for which DuckDB has no columns but its mark of success need only run."""
        names = [column[0] for column in self._duck.description or ()]
        is_query = record.is_query and names not in ([], ["Success"])
        return super()._compare(Record(record.path, record.line, is_query, record.sql), expected)

    def _names_differ(self, record, names):
        """Where the names come from the data, they are part of the answer."""
        theirs = [column[0] for column in self._duck.description]
        return "PIVOT" in record.sql.upper() and list(names) != theirs and f"{names}, expected {theirs}"


def read_pages(path):
    """The records of each page. A record's line is its position in the page."""
    for line in filter(str.strip, path.read_text().splitlines()):
        page = json.loads(line)
        texts = (_COMMENTS.sub("", sql) for sql in page["statements"])
        yield [
            Record(Path(page["page"]), number, bool(_QUERIES.match(sql)) and not _EXPLAINS.match(sql), sql)
            for number, sql in enumerate(texts, 1)
            if sql
        ]


def main():
    parser = argparse.ArgumentParser(prog="python -m conformance.scripts", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="default: those of ../shared/corpora/scripts")
    parser.add_argument("--page", default="", help="only the pages whose names match this regular expression")
    parser.add_argument("--examples", type=int, default=2, help="for each cause of refusal (default 2)")
    parser.add_argument("--timeout", type=float, default=TIMEOUT, help="seconds for one statement")
    options = parser.parse_args()
    paths = options.paths or sorted((CORPORA / "scripts").glob("*.jsonl"))
    pages = [
        run_records(records, PageJudge, options.timeout)
        for path in paths
        for records in read_pages(path)
        if records and re.search(options.page, str(records[0].path))
    ]
    outcomes = [outcome for page in pages for outcome in page]
    print_reasons(Verdict.REFUSED, outcomes, options.examples)
    for verdict in (Verdict.WRONG, Verdict.CRASHED):
        print_reasons(verdict, outcomes, len(outcomes))
    counts = Counter(outcome.verdict for outcome in outcomes)
    left_out = counts.pop(Verdict.UNCHECKED, 0)
    whole = sum(all(o.verdict in (Verdict.AGREES, Verdict.UNCHECKED) for o in page) for page in pages)
    share = counts[Verdict.AGREES] / max(counts.total(), 1)
    print(
        f"{counts.total()} statements that DuckDB runs: {share:.1%}",
        f"agree; {', '.join(f'{v.value} {counts[v]}' for v in Verdict if v is not Verdict.UNCHECKED)}.",
        f"{left_out} others are left out, {sum(o.reason == _BY_CHANCE for o in outcomes)} of them as random.",
        f"{whole} of {len(pages)} pages agree throughout.",
    )
    return bool(counts[Verdict.WRONG] or counts[Verdict.CRASHED])


if __name__ == "__main__":
    sys.exit(main())
