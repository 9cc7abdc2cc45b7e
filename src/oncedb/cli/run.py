"""`oncedb run`"""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterable
from contextlib import closing

from oncedb.cli import print_error
from oncedb.cli.output import print_answer
from oncedb.cli.result_files import ResultFiles, made_folder
from oncedb.columns.datum import from_datums
from oncedb.columns.vectors import Relation
from oncedb.datatypes.types import TIMESTAMP, VARCHAR, Datum, SqlType
from oncedb.errors import InvalidInputError
from oncedb.formats import printable
from oncedb.metrics.times import instant
from oncedb.session import Session
from oncedb.session.answers import Answer
from oncedb.workloads import Evaluation, Workload
from oncedb.workloads.evaluation import answer_of
from oncedb.workloads.workload import replayed, tasks_of

_TERMINAL_ROWS = 40


def run(arguments: Namespace) -> None:
    _check_options(arguments)
    # Only a follower may make the database. Opening it read-only says that there is none.
    is_missing = arguments.db is not None and not arguments.follow and not os.path.exists(arguments.db)
    with closing(Session(arguments.db, read_only=is_missing, settings=dict(arguments.settings))) as session:
        workload = Workload(session, arguments.file)
        if arguments.explain:
            _explain(workload, arguments)
            return
        failed, total = _report(workload, arguments)
    if failed:
        raise InvalidInputError(f"{failed:,} of {total:,} evaluation{'s' * (total != 1)} failed")


def _check_options(arguments: Namespace) -> None:
    start, end = arguments.start is not None, arguments.end is not None
    if arguments.time is not None and (start or end or arguments.follow):
        raise InvalidInputError("--time is for one evaluation, and cannot go with --from, --to or --follow")
    if end if arguments.follow else start != end:
        raise InvalidInputError("--from goes with either --to or --follow, and --to needs --from")
    for option, given in (("--time", arguments.time), ("--from", arguments.start), ("--to", arguments.end)):
        if given is not None:
            instant(option, given)
    if arguments.format == "html" and not arguments.explain:
        raise InvalidInputError("--format html is for --explain")
    if arguments.explain and arguments.format in ("csv", "json"):
        raise InvalidInputError("--explain gives text, or a page with --format html")


def _explain(workload: Workload, arguments: Namespace) -> None:
    """Of one evaluation: at the given time, or the last that the options name."""
    is_html = arguments.format == "html"
    text = workload.explain(arguments.time or arguments.end or arguments.start, html=is_html)
    if arguments.out is None:
        print("\n".join(map(printable, text.split("\n"))))
    else:
        (made_folder(arguments.out) / f"plan.{'html' if is_html else 'txt'}").write_text(f"{text}\n", "utf-8")


def _evaluations(workload: Workload, arguments: Namespace) -> Iterable[Evaluation]:
    if arguments.follow:
        return workload.follow(arguments.start)
    if arguments.start is not None:
        return replayed(workload, arguments.start, arguments.end)
    return workload.run(arguments.time)


def _report(workload: Workload, arguments: Namespace) -> tuple[int, int]:
    """Returns how many evaluations failed, of how many."""
    tasks, repeats = tasks_of(workload), arguments.follow or arguments.start is not None
    timeless = {task.name for task in tasks if task.tree is None and repeats}
    inexact = {task.name for task in tasks if task.error}
    files = None
    if arguments.out is not None:
        files = ResultFiles(arguments.out, as_json=arguments.format == "json", keeps_rows=arguments.follow)
    failed = total = 0
    for evaluation in _evaluations(workload, arguments):
        total += 1
        if evaluation.error:
            failed += 1
            print_error(evaluation.error, f"At {evaluation.time}: ")
            continue
        answer = answer_of(evaluation)
        name, guarantee = evaluation.name, answer.guarantee
        if not files and arguments.format == "table":
            print(f"-- {printable(name)} at {evaluation.time}" + f" ({guarantee})" * (name in inexact))
            print_answer(answer, "table", _TERMINAL_ROWS)
            continue
        if name in inexact:
            answer = _with_column(answer, "guarantee", str(guarantee))
        if name in timeless:
            answer = _with_column(answer, "evaluated_at", instant("time", evaluation.time), TIMESTAMP)
        if files:
            files.add(name, answer)
        else:
            print_answer(_with_column(answer, "query", name), arguments.format, _TERMINAL_ROWS)
    return failed, total


def _with_column(answer: Answer, name: str, value: Datum, type: SqlType = VARCHAR) -> Answer:
    """A first column that has one value."""
    rows = answer.relation.rows
    vectors = (from_datums([value] * rows, type), *answer.relation.vectors)
    return Answer((name, *answer.names), Relation(vectors, rows))
