"""What EXPLAIN says after a node: its method, and given a profile what came of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from oncedb.execution.operators.exchange import Exchanged
from oncedb.execution.operators.join.filters import Decision, FilterKind
from oncedb.explain.profile import Profile
from oncedb.physical.methods import (
    BackwardJoinMethod,
    ExchangeMethod,
    GroupMethod,
    LinkJoinMethod,
    Measure,
    Method,
    NamedMethod,
    ScanMethod,
    SortMethod,
    TableJoinMethod,
)
from oncedb.plan.nodes import Join, JoinKind, Plan

Note = tuple[str, str]


def notes_on(
    node: Plan, methods: Sequence[Method], profile: Profile | None, sent: Exchanged | None
) -> Iterator[Note]:
    """`sent` is the exchange that had a cluster's workers run the node. What happened there is not known."""
    measures = Counter[str]()
    for method in methods:
        if isinstance(method, ScanMethod):
            yield from _scan(method, profile, sent) if profile else ()
        elif isinstance(method, Measure):
            measures.update({method.name: profile.totals[method.count]} if profile else {})
        else:
            yield from _method(node, method, None if sent else profile)
    yield from ((name, str(total)) for name, total in measures.items())


def _method(node: Plan, method: Method, profile: Profile | None) -> Iterator[Note]:
    match method, node:
        case NamedMethod(name), _:
            yield "method", name
        case LinkJoinMethod() as link, Join() as join:
            yield "method", "link"
            yield from _filter(profile, link.passing, _link_decision(join, link, profile)) if profile else ()
        case BackwardJoinMethod(), _:
            yield "method", "link+backward"
            yield from _kept("few rows reach it, so each looks among its own children") if profile else ()
        case TableJoinMethod() as table, Join() as join:
            yield from _table_join(join, table, profile)
        case SortMethod(sorts), _ if profile:
            yield from _spilled(sum(profile.spilled_ranges[each] for each in sorts), "sorted ranges")
        case GroupMethod(groups), _ if profile:
            yield from _spilled(profile.totals[groups], "tables")
        case ExchangeMethod(loop), _ if profile and (exchanged := profile.firsts.get(loop)):
            yield "partitions", str(len(exchanged.keys))
            if remote := exchanged.remote:
                yield from (("tasks", str(remote.tasks)), ("workers", str(remote.workers)))
            else:
                yield "batches", str(len(exchanged.results))


def _scan(method: ScanMethod, profile: Profile, sent: Exchanged | None) -> Iterator[Note]:
    scan = profile.savings.scans[method.row]
    if method.partitions and (method.by_key or not sent):
        count, read = method.partition_count, len(profile.partitions_read[method.partitions])
        if sent and method.by_key:
            read = sum(len(profile.firsts[method.by_key].get(key, ())) for key in sent.keys)
        elif scan.rows_read and not read:  # its vectors were taken whole
            read = count
        yield from (("partitions", str(count)), ("partitions skipped", str(count - read)))
    if scan.access:
        yield "access", scan.access
    if scan.rows_read and scan.access != "backward":
        yield "rows read", str(scan.rows_read)
    if scan.units:
        yield from ((scan.unit, str(scan.units)), (f"{scan.unit} skipped", str(scan.skipped)))


def _link_decision(join: Join, method: LinkJoinMethod, profile: Profile) -> Decision:
    kind = FilterKind.KEPT
    if join.kind not in (JoinKind.INNER, JoinKind.SEMI):
        reason = _needs_unmatched(join)
    elif not method.filters_allowed:
        reason = "join_filter_limit is 0"
    elif not method.filters_parents:
        reason = "every parent passes"
    elif method.few_children:
        reason = "few children reach it, so each tests its own parent"
    elif method.is_read:
        kind, reason = FilterKind.PARTIAL, "its columns are read"
    else:
        kind, reason = FilterKind.FULL, "nothing reads its columns"
    passing = profile.firsts.get(method.passing)
    return Decision(kind, passing.count if passing else method.parents, reason)


def _table_join(join: Join, method: TableJoinMethod, profile: Profile | None) -> Iterator[Note]:
    name = "loop" if not join.keys else "array" if profile and profile.firsts.get(method.bitmap) else "hash"
    if method.sorted and (profile.firsts.get(method.sorted) if profile else not join.keys):
        name = f"{name}+range" if join.keys else "range"
    yield "method", f"link+{name}" if join.linked and join.kind is not JoinKind.FULL else name
    if not profile:
        return
    if method.decision:
        if decision := profile.firsts.get(method.decision):
            yield from _filter(profile, method.decision, decision)
    elif method.is_partitioned and join.kind is not JoinKind.FULL:
        yield from _kept("its right side is larger than memory")
    else:
        yield from _kept(
            "it has no key" if join.kind in (JoinKind.INNER, JoinKind.SEMI) else _needs_unmatched(join)
        )
    if method.is_partitioned:
        yield "spilled", "both sides, by partition"
    if method.reductions:
        yield "right rows saved", str(sum(profile.savings.rows[each] for each in method.reductions))


def _filter(profile: Profile, origin: object, decision: Decision) -> Iterator[Note]:
    yield from (("filter", decision.kind.value), ("keys", str(decision.keys)), ("reason", decision.reason))
    yield "rows saved", str(profile.savings.rows[origin])
    yield "blocks saved", str(profile.savings.blocks[origin])


def _kept(reason: str) -> Sequence[Note]:
    return ("filter", FilterKind.KEPT.value), ("reason", reason)


def _needs_unmatched(join: Join) -> str:
    return f"a {join.kind.value} join needs the rows without a match"


def _spilled(count: int, what: str) -> Sequence[Note]:
    return [("spilled", f"{count} {what}")] if count else ()
