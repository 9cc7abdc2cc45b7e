"""Runs the chosen suites, and prints each case and each suite as it ends."""

import importlib
import json
import platform
import sys
import tempfile
import time
import traceback
from importlib.metadata import version
from pathlib import Path

from benchmarks import rows
from benchmarks.harness import report
from benchmarks.harness.bench import Bench, Unavailable
from benchmarks.harness.options import parse_options
from benchmarks.harness.sides import NEW, OLD, PROJECT, Side, compile_bytecode, copy_source


def main(arguments=None):
    """Returns the exit status: 1 if an answer was wrong, or a suite broke off."""
    options, outcomes = parse_options(arguments), []
    (results := options.data / "results").mkdir(parents=True, exist_ok=True)
    file = options.json or results / time.strftime("%Y%m%d-%H%M%S.json")
    setup = f"DuckDB {version('duckdb')}, {platform.machine()}, {options.threads} threads"
    print(f"{setup}. Each speed is that side's time over OnceDB's.")
    with tempfile.TemporaryDirectory(dir=options.data, prefix="scratch-") as scratch:
        bench = Bench(options, Path(scratch), our_sides(options, Path(scratch)))
        for name in options.suite:
            outcomes.append(outcome := run_suite(bench, name))
            if not options.prepare:
                print(report.table([outcome], bool(options.against)), f"{outcome.seconds:.0f} s", sep="\n")
                figures = {
                    "setup": setup,
                    "options": vars(options),
                    "suites": [o.as_json() for o in outcomes],
                }
                file.write_text(json.dumps(figures, indent=1, default=str) + "\n")
    if not options.prepare:
        if len(outcomes) > 1:
            print(f"\n{report.table(outcomes, bool(options.against))}")
        print(f"\nThe figures are in {file}")
    faults = [line for outcome in outcomes for line in outcome.wrong()]
    faults += [f"{outcome.name} BROKE OFF: {outcome.broken}" for outcome in outcomes if outcome.broken]
    for fault in faults:
        print(fault[:600], file=sys.stderr)
    return 1 if faults else 0


def our_sides(options, scratch):
    sources = {OLD: copy_source(options.against, scratch)} if options.against else {}
    sources[NEW] = PROJECT / "src"
    compile_bytecode(PROJECT / "benchmarks", *sources.values())
    return tuple(Side(name, "oncedb", options.threads, path, options.set) for name, path in sources.items())


def run_suite(bench, name):
    package = "rows" if name in rows.NAMES else "suites"
    suite = importlib.import_module(f"benchmarks.{package}.{name.replace('-', '_')}")
    outcome, started = report.Outcome(name), time.monotonic()
    print(f"\n{name}: {suite.__doc__.splitlines()[0]}", flush=True)
    try:
        bench = bench.without(getattr(suite, "OFF", ()))
        data = suite.prepare(bench) if hasattr(suite, "prepare") else None
        for case in () if bench.options.prepare else suite.run(bench, data):
            outcome.cases.append(case)
            print(report.case_lines(case), flush=True)
    except Unavailable as reason:
        outcome.skipped = str(reason)
        print(f"Skipped: {reason}")
    except Exception as error:  # the other suites still run
        traceback.print_exc()
        outcome.broken = f"{type(error).__name__}: {error}".splitlines()[0]
    outcome.seconds = time.monotonic() - started
    return outcome


if __name__ == "__main__":
    sys.exit(main())
