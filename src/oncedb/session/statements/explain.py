"""EXPLAIN and EXPLAIN ANALYZE."""

from __future__ import annotations

import time
from dataclasses import replace

from oncedb.errors import Error
from oncedb.explain import Profile, plan_report, plan_text, program_text
from oncedb.explain.page import report_page
from oncedb.explain.sharing import sharing_lines
from oncedb.redaction import masked_sql
from oncedb.session.answers import Answer, plan_answer
from oncedb.session.planning.planner import Prepared
from oncedb.session.statements.select import Queries

_Times = tuple[tuple[str, float], ...]  # in milliseconds


def explain(queries: Queries, prepared: Prepared, format: str, text: str) -> Answer:
    """`text` is the statement's, which a page shows."""
    return plan_answer("physical_plan", _explained(queries, prepared, format, text, None, ()))


def explain_run(
    queries: Queries,
    prepared: Prepared,
    linking: float,
    format: str,
    text: str,
) -> Answer:
    """`linking` is the seconds that went on links that were built for this run."""
    started, profile = time.perf_counter(), Profile()
    for outcome in queries.each(prepared, (), profile):
        if isinstance(outcome, Error):
            raise outcome
    seconds = {
        "planning": prepared.planned.planning_seconds,
        "building links": linking,
        "compiling and running": profile.ended - started,
    }
    times = tuple((name, value * 1000) for name, value in seconds.items() if value)
    return plan_answer("analyzed_plan", _explained(queries, prepared, format, text, profile, times))


def _explained(
    queries: Queries, prepared: Prepared, format: str, text: str, profile: Profile | None, times: _Times
) -> str:
    executable = prepared.executable
    assert executable
    plan, program = executable.query.plan, profile.program if profile else executable.program
    if format == "html":
        report = replace(plan_report(plan, program, profile), times=times, sharing=prepared.planned.sharing)
        return report_page(report, masked_sql(text))
    if format == "program":
        lines = [program_text(program, profile)]
    else:
        lines = [
            *queries.summary_lines(prepared),
            *sharing_lines(prepared.planned.sharing),
            plan_text(plan, program, profile),
        ]
    return "\n".join((*lines, *(f"{name}: {ms:.2f} ms" for name, ms in times)))
