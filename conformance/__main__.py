"""Counts the queries that agree with DuckDB, and groups the others by reason."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from conformance.reports import CORPORA, print_reasons
from conformance.running import TIMEOUT, files_in, run_file
from conformance.verdicts import Verdict


def main():
    parser = argparse.ArgumentParser(prog="python -m conformance", description=__doc__)
    parser.add_argument(
        "paths",
        nargs="*",
        default=["duckdb", "sqlite"],
        help="files or folders, such as duckdb/queries/window; also sought in ../shared/corpora",
    )
    parser.add_argument("--examples", type=int, default=2, help="for each reason (default 2)")
    parser.add_argument("--only", choices=[verdict.value for verdict in Verdict][1:], action="append")
    parser.add_argument("--jobs", type=int, default=1, help="files to run at a time")
    parser.add_argument("--timeout", type=float, default=TIMEOUT, help="seconds for one record")
    parser.add_argument("--every", type=int, default=1, help="run only every nth query of a file")
    options = parser.parse_args()
    paths = [Path(path) if Path(path).exists() else CORPORA / path for path in options.paths]
    if missing := [path for path in paths if not path.exists()]:
        parser.error(f"{missing[0]} does not exist")
    with ThreadPoolExecutor(options.jobs) as pool:
        files = pool.map(lambda file: run_file(file, options.timeout, options.every), files_in(paths))
        outcomes = [outcome for file in files for outcome in file]
    for verdict in list(Verdict)[1:]:
        if not options.only or verdict.value in options.only:
            print_reasons(verdict, outcomes, options.examples)
    for kind, is_query in (("statements", False), ("queries", True)):
        counts = Counter(o.verdict for o in outcomes if o.record.is_query == is_query)
        share = counts[Verdict.AGREES] / max(counts.total(), 1)
        print(
            f"{counts.total()} {kind}: {share:.1%} agree;",
            ", ".join(f"{v.value} {counts[v]}" for v in Verdict),
        )
    return any(outcome.verdict in (Verdict.WRONG, Verdict.CRASHED) for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
