"""Runs a list of queries on one snapshot. Each has its own answer or its own error.

Those that share run as one program. The others, and any that fail there, run as they would alone.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from oncedb.columns.vectors import Relation
from oncedb.errors import Error, InterruptError, InvalidInputError
from oncedb.loading import deferred
from oncedb.optimizer.sketches import guarantee_of
from oncedb.plan.nodes import Query
from oncedb.session.answers import Answer
from oncedb.session.dispatch import Dispatcher
from oncedb.session.parameters import parameter_literals
from oncedb.session.planning.stages import Approximate
from oncedb.session.planning.together import BatchSelect, QueryBatch, require_query, spellings_of
from oncedb.session.requests import Member, Request, SqlRequest
from oncedb.session.statements.explain import explain, explain_run
from oncedb.sql.shapes import names_with
from oncedb.storage import Snapshot

if TYPE_CHECKING:
    from oncedb.session import promql
else:
    promql = deferred("oncedb.session.promql")

T = TypeVar("T")


def run_batch(
    dispatcher: Dispatcher,
    requests: Sequence[Request],
    idle: Container[int] = (),
    jointly: bool = True,
    *,
    recurs: bool = False,
) -> list[Answer | Error]:
    """Only an interrupt is raised. Unless they are planned `jointly`, only equal queries share.

    The plans of a batch that `recurs` keep their literals, by which a workload's cache knows its parts.
    Only such a batch has `idle` requests.
    """
    snapshot = dispatcher.database.snapshot()
    if recurs:
        return _planned(dispatcher, requests, snapshot, idle, jointly, recurs=True)
    outcomes = [_outcome(partial(_on_grids, dispatcher, request, snapshot)) for request in requests]
    rest = [request for request, outcome in zip(requests, outcomes, strict=True) if outcome is None]
    planned = iter(_planned(dispatcher, rest, snapshot, (), jointly, recurs=False) if rest else ())
    return [outcome or next(planned) for outcome in outcomes]


def _on_grids(dispatcher: Dispatcher, request: Request, snapshot: Snapshot) -> Answer | None:
    if isinstance(request, SqlRequest) or request.opened:
        return None
    if (runs := promql.on_grids(dispatcher.runner, request.text, request.period, snapshot)) is None:
        return None
    rows = runs.relation()
    return (
        promql.with_label_columns((), rows)
        if request.spreads_labels
        else Answer(("labels", "timestamp", "value"), rows)
    )


def _planned(
    dispatcher: Dispatcher,
    requests: Sequence[Request],
    snapshot: Snapshot,
    idle: Container[int],
    jointly: bool,
    *,
    recurs: bool,
) -> list[Answer | Error]:
    member_of = partial(_member, dispatcher, snapshot=snapshot)
    members = [_outcome(partial(member_of, request, as_written=recurs), request) for request in requests]
    good = {at: member for at, member in enumerate(members) if isinstance(member, Member)}
    repeats = _repeats(dispatcher, good, snapshot) if dispatcher.settings.sharing else {}
    good = {at: member for at, member in good.items() if at not in repeats}
    due = {repeats.get(at, at) for at in range(len(requests)) if at not in idle}
    shares = jointly and len(good) > 1 and dispatcher.settings.sharing
    shared = {}
    if shares:
        written = {
            at: member if recurs or isinstance(requests[at], SqlRequest) else member_of(requests[at])
            for at, member in good.items()
        }
        shared = _together(dispatcher, written, due, snapshot, is_traced=not recurs)
    outcomes = {
        at: shared.get(at) or _outcome(partial(_alone, dispatcher, member, snapshot), requests[at])
        for at, member in good.items()
        if at in due
    }
    return [
        member if isinstance(member, Error) else outcomes[repeats.get(at, at)]
        for at, member in enumerate(members)
        if at not in idle
    ]


def explain_batch(
    dispatcher: Dispatcher, requests: Sequence[Request], *, analyze: bool, html: bool
) -> Answer:
    """One plan of them all, after what is shared and why. The first error of any is raised."""
    if not requests:
        raise InvalidInputError("there is no query to explain")
    snapshot, linking_before = dispatcher.database.snapshot(), dispatcher.learned.seconds
    members = [_member(dispatcher, request, snapshot) for request in requests]
    names = tuple(request.name or f"query {number}" for number, request in enumerate(requests, 1))
    batch, parameters = QueryBatch.of([(member.query, member.parameters) for member in members])
    prepared = dispatcher.planner.prepare(replace(batch, explained=names), parameters, snapshot)
    texts = (f"-- {name}\n{request.text.strip()}" for name, request in zip(names, requests, strict=True))
    format, text = "html" if html else "text", "\n\n".join(texts)
    if not analyze:
        return explain(dispatcher.queries, prepared, format, text)
    linking = dispatcher.learned.seconds - linking_before
    return explain_run(dispatcher.queries, prepared, linking, format, text)


def _outcome(work: Callable[[], T], request: Request | None = None) -> T | Error:
    try:
        return work()
    except InterruptError:
        raise
    except Error as error:
        error.sql = error.sql or (request.text if isinstance(request, SqlRequest) else None)
        return error


def _member(
    dispatcher: Dispatcher, request: Request, snapshot: Snapshot, *, as_written: bool = True
) -> Member:
    if not isinstance(request, SqlRequest):
        member = promql.promql_member(
            request.text,
            request.period,
            snapshot,
            request.opened,
            ordered=request.ordered,
            as_written=as_written,
        )
        return member if request.spreads_labels else replace(member, answer=Answer)
    if len(statements := dispatcher.planner.parse(request.text)) != 1:
        raise InvalidInputError(f"each text of a batch must be one query, not {len(statements)} statements")
    query = Approximate(statements[0], request.error) if request.error else statements[0]
    return Member(query, parameter_literals(statements[0].parameters, request.parameters))


def _repeats(dispatcher: Dispatcher, members: dict[int, Member], snapshot: Snapshot) -> dict[int, int]:
    """Members that can take an earlier one's answer unplanned, as those of a server's clients often can."""
    places = defaultdict[object, list[int]](list)
    for at, member in members.items():
        places[member.query, *member.parameters].append(at)
    is_steady = partial(dispatcher.planner.is_steady, snapshot=snapshot)
    return {
        at: first
        for first, *others in places.values()
        if others and _outcome(partial(is_steady, members[first].query, members[first].parameters)) is True
        for at in others
    }


def _together(
    dispatcher: Dispatcher,
    members: dict[int, Member],
    due: Container[int],
    snapshot: Snapshot,
    *,
    is_traced: bool,
) -> dict[int, Answer]:
    """The answers of those that share. Whose fault an error is shows when each of the rest runs alone."""
    batch, parameters = QueryBatch.of([(member.query, member.parameters) for member in members.values()])
    batch = replace(batch, is_traced=is_traced)
    prepared = _outcome(partial(dispatcher.planner.prepare, batch, parameters, snapshot))
    if isinstance(prepared, Error) or not prepared.executable:
        return {}
    assert isinstance(prepared.statement, BatchSelect)
    places = list(members)
    skipped = {number for number, at in enumerate(prepared.statement.members) if places[at] not in due}
    results = dispatcher.queries.each(prepared, skipped)
    return {
        places[at]: _answer(members[places[at]], query, rows)
        for (at, query), rows in zip(prepared.statement.members.items(), results, strict=True)
        if isinstance(rows, Relation)
    }


def _alone(dispatcher: Dispatcher, member: Member, snapshot: Snapshot) -> Answer:
    prepared = dispatcher.planner.prepare(member.query, member.parameters, snapshot)
    query = require_query(prepared.statement).query
    return _answer(member, query, dispatcher.queries.rows(prepared))


def _answer(member: Member, query: Query, rows: Relation) -> Answer:
    answer = member.answer(names_with(query.names, spellings_of(member.query)), rows)
    return (
        replace(answer, guarantee=guarantee_of(query.plan))
        if isinstance(member.query, Approximate)
        else answer
    )
