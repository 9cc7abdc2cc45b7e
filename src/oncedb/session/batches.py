"""Runs a list of queries on one snapshot. Each has its own answer or its own error."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from oncedb.errors import Error, InterruptError, InvalidInputError
from oncedb.optimizer.sketches import guarantee_of
from oncedb.session.answers import Answer
from oncedb.session.dispatch import Dispatcher
from oncedb.session.parameters import parameter_literals
from oncedb.session.planner import Approximate
from oncedb.session.requests import Member, Request, SqlRequest
from oncedb.sql.statements import Select
from oncedb.storage import Snapshot


def run_batch(dispatcher: Dispatcher, requests: Sequence[Request]) -> list[Answer | Error]:
    """Only an interrupt is raised."""
    snapshot = dispatcher.database.snapshot()
    outcomes: list[Answer | Error] = []
    for request in requests:
        try:
            outcomes.append(_alone(dispatcher, _member(dispatcher, request, snapshot), snapshot))
        except InterruptError:
            raise
        except Error as error:
            outcomes.append(error)
    return outcomes


def _member(dispatcher: Dispatcher, request: Request, snapshot: Snapshot) -> Member:
    if not isinstance(request, SqlRequest):
        from oncedb.session.promql import promql_member

        return promql_member(request.text, request.period, snapshot, request.opened)
    if len(statements := dispatcher.planner.parse(request.text)) != 1:
        raise InvalidInputError(f"each text of a batch must be one query, not {len(statements)} statements")
    query = Approximate(statements[0], request.error) if request.error else statements[0]
    return Member(query, parameter_literals(statements[0].parameters, request.parameters))


def _alone(dispatcher: Dispatcher, member: Member, snapshot: Snapshot) -> Answer:
    prepared = dispatcher.planner.prepare(member.query, member.parameters, snapshot)
    if not isinstance(prepared.statement, Select):
        raise InvalidInputError("a batch takes only queries")
    query = prepared.statement.query
    answer = member.answer(query.names, dispatcher.queries.rows(prepared, member.parameters))
    return (
        replace(answer, guarantee=guarantee_of(query.plan))
        if isinstance(member.query, Approximate)
        else answer
    )
