"""`oncedb check`"""

from __future__ import annotations

from argparse import Namespace

from oncedb.cli import printable
from oncedb.cli.progress import progress_bar
from oncedb.deep_stack import deep_recursion
from oncedb.engine.runner import Runner
from oncedb.engine.settings import Settings
from oncedb.errors import FileError
from oncedb.session.opening import open_database
from oncedb.session.verification import Report, check_database


def run(arguments: Namespace) -> None:
    settings = Settings()
    for name, value in arguments.settings:
        settings = settings.changed(name, value)
    runner = Runner(settings)
    report = _check(arguments.db, runner)
    if arguments.repair:
        database = open_database(arguments.db)
        for problem in report.problems:
            if problem.repair:
                problem.repair(database)
                print(printable(f"repaired {problem.subject}: {problem.message}"))
        report = _check(arguments.db, runner)
    for problem in report.problems:
        print(printable(f"{problem.subject}: {problem.message}"))
    print(f"checked {', '.join(_counted(count, kind) for kind, count in report.counts.items())}")
    if report.leftovers:
        print(
            f"an unfinished write has bytes in {_counted(len(report.leftovers), 'file')}, which is harmless"
        )
    if not report.problems:
        print("ok")
    elif all(problem.repair for problem in report.problems):
        hint = "No data is lost. Links and indexes can be rebuilt, by --repair."
        raise FileError(f"found {_counted(len(report.problems), 'problem')}", hint=hint)
    else:
        raise FileError(f"found {_counted(len(report.problems), 'problem')}")


def _check(path: str, runner: Runner) -> Report:
    with deep_recursion, progress_bar() as bar:
        runner.begin(bar)
        try:
            return check_database(open_database(path, read_only=True), runner)
        finally:
            runner.end()


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('x') else 's'}"
