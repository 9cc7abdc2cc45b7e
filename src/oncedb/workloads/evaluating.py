"""Runs the steps of a workload: a stretch of them at once where it can, and else one at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache, partial
from itertools import chain, islice
from time import perf_counter

from oncedb.data_classes import dataclass
from oncedb.datatypes.moments import SECOND
from oncedb.errors import Error, InterruptError
from oncedb.functions.promql.labels import NAME, encode
from oncedb.metrics.resampling.cache import WorkloadCache
from oncedb.metrics.times import Period
from oncedb.plan.nodes import Grid
from oncedb.promql.syntax import Selector
from oncedb.promql.timing import LOOKBACK
from oncedb.session import Session
from oncedb.session.answers import Answer
from oncedb.session.requests import PromqlRequest, Request, SqlRequest
from oncedb.workloads.evaluation import Details, Evaluation
from oncedb.workloads.following import machine_time
from oncedb.workloads.reads import can_be_ranged
from oncedb.workloads.rules import Alerter, Output, Recorder
from oncedb.workloads.schedule import Tick
from oncedb.workloads.stages import Stages
from oncedb.workloads.storing import Store, StoredSeries, selector_of
from oncedb.workloads.tasks import Alert, Rule, Task
from oncedb.workloads.vectors import InstantVector, has_labels, instant_vectors, spread

LONGEST_STRETCH = 256  # steps; their results are held in memory

_Times = Mapping[Task, Sequence[int]]
_Outcome = Output | Callable[[], Answer] | Error
_Results = dict[tuple[Task, int], InstantVector | Answer | Error]


@dataclass
class _Memory:
    state: Recorder | Alerter
    time: int  # of its last evaluation


class Evaluator:
    def __init__(self, session: Session, tasks: Sequence[Task]) -> None:
        self.tasks = tasks
        self._session = session
        self._rules = [task for task in tasks if isinstance(task, Rule)]
        self._stages = Stages(tasks)
        self._ranged = {task for task in tasks if can_be_ranged(task)}
        self._repeating = {task for task in tasks if task.every and task.tree is not None}
        self._position = {task: position for position, task in enumerate(tasks)}
        self._stored = StoredSeries(session)
        self._opened: Mapping[Task, frozenset[Selector]] = {}
        self._memories: dict[Rule, _Memory] = {}
        self._recorded = defaultdict[Rule, set[str]](set)
        self._inherited: set[str] = set()  # the series that rules came with, which no new rule takes up
        self._cache = WorkloadCache()
        self._counts: dict[int, int] = {}  # the steps of the last range query with each interval
        self._every: dict[tuple[str, int], int] = {}  # how often each query runs, under any of its names
        for task in sorted(tasks, key=lambda task: -(task.every or 0)):
            self._every |= {(task.text, task.offset): task.every} if task.every else {}

    def evaluate(
        self, steps: Iterable[Tick], fewest: int = 2, *, replaces: bool = True
    ) -> Iterator[Evaluation]:
        """In order of time, then of the file. A rule's series are stored before its evaluation is given.

        Fewer steps than `fewest` are not made a stretch. Where it `replaces`, a rule's samples from an
        earlier evaluation of a step are removed if they no longer arise.
        """
        steps, self._counts = iter(steps), {}
        if not (firsts := list(islice(steps, fewest))):
            return
        self._opened, steps = self._stages.opened(self._stored), chain(firsts, steps)
        sharing = self._session.settings.sharing
        shares = sharing and self._ranged and len(firsts) == fewest
        stages = self._stages.over_a_stretch(self._opened) if shares else None
        exposed = self._stages.exposed(self._opened) if replaces else set()  # with any, there is no stretch
        while stretch := list(islice(steps, LONGEST_STRETCH if stages else 1)):
            times = defaultdict[Task, list[int]](list)
            for time, due in stretch:
                for task in due:
                    times[task].append(time)
            self._withdraw(
                [rule for rule in self._rules if rule in exposed and rule in times], stretch[0].time
            )
            store, done = Store(self._session, self._rules), dict[tuple[Task, int], Evaluation]()
            idle = self._repeating - times.keys() if len(stretch) == 1 and sharing else set()
            for stage in stages if stages and len(stretch) > 1 else self._stages.at_one_time({*times, *idle}):
                if own := {task: times[task] for task in stage if task in times}:
                    done |= self._run_stage(own, [task for task in stage if task in idle], store, replaces)
            yield from (done[task, time] for time, due in stretch for task in due)

    def batches(self, step: Tick) -> list[list[Request]]:
        """What each stage of a step would ask for."""
        self._opened = self._stages.opened(self._stored)
        return [[self._request(task, [step.time]) for task in s] for s in self._stages.at_one_time(step.due)]

    def succeeded(self, tasks: Sequence[Task], heirs: Mapping[Task, Task]) -> Evaluator:
        """One for other tasks, whose heirs have their forerunners' state. The series of the rest go stale."""
        store, successor = Store(self._session, self._rules), Evaluator(self._session, tasks)
        for rule, memory in self._memories.items():
            if rule not in heirs:
                assert rule.every
                time = max(min(memory.time + rule.every, machine_time()), memory.time + 1000) - rule.offset
                nothing = InstantVector((), ())
                store.add(rule, Output(time, nothing, memory.state.live, partial(nothing.answer, time)))
        store.flush()
        for rule, memory in self._memories.items():
            if isinstance(heir := heirs.get(rule), Rule):
                memory.state.rule = heir  # which is of the same kind
                successor._memories[heir], successor._recorded[heir] = memory, self._recorded[rule]
                successor._inherited |= memory.state.live
        return successor

    def _withdraw(self, rules: Sequence[Rule], time: int) -> None:
        """Removes what they have stored for a step that is about to be evaluated again."""
        store = Store(self._session, self._rules)
        for rule in (rule for rule in rules if any(self._stored(known[NAME]) for known in rule.writes)):
            coming = () if isinstance(rule, Alert) else Recorder(rule).labels(self._alone(rule, time))
            store.clear(rule, self._series_of(rule).union(coming), [time])
        store.flush()

    def _run_stage(
        self, times: _Times, idle: Sequence[Task], store: Store, replaces: bool
    ) -> dict[tuple[Task, int], Evaluation]:
        """The `idle` tasks are only planned, so that a stage has one plan and one set of panes."""
        started, outcomes = perf_counter(), dict[tuple[Task, int], _Outcome]()
        results = self._results(times, idle)
        self._resume({task: each[0] for task, each in times.items() if isinstance(task, Rule)}, results)
        for task, time in ((task, time) for task, each in times.items() for time in each):
            outcomes[task, time] = self._outcome(task, time, results[task, time], store)
        for rule in (task for task in times if replaces and isinstance(task, Rule)):
            done = [time for time in times[rule] if not isinstance(outcomes[rule, time], Error)]
            store.clear(rule, self._series_of(rule), done)
        alerts = {key: each.alerts for key, each in outcomes.items() if isinstance(each, Output)}
        try:
            store.flush()
        except InterruptError:
            raise
        except Error as error:
            outcomes |= {(task, time): error for task, time in outcomes if isinstance(task, Rule)}
        seconds = (perf_counter() - started) / len(outcomes)
        return {
            key: Evaluation(
                *key, each.answer if isinstance(each, Output) else each, Details(seconds, alerts.get(key))
            )
            for key, each in outcomes.items()
        }

    def _series_of(self, rule: Rule) -> set[str]:
        """Those that are known to be its own. Others may store a metric of a recording rule's name too."""
        if not isinstance(rule, Alert):
            return self._recorded[rule]
        return {encode(s) for known in rule.writes for s in self._stored(known[NAME]) if has_labels(s, known)}

    def _outcome(
        self, task: Task, time: int, result: InstantVector | Answer | Error, store: Store
    ) -> _Outcome:
        if not isinstance(task, Rule):
            if isinstance(result, InstantVector):
                return partial(result.answer, time)
            if isinstance(result, Error):
                return result
            return (lambda: result) if task.tree is None else partial(spread, result)
        memory = self._memories[task]
        memory.time = time
        if isinstance(result, Error):
            return result
        try:
            output = memory.state.advance(time, _vector(result, time - task.offset))
        except Error as error:
            return error
        store.add(task, output)
        if not isinstance(task, Alert):
            self._recorded[task].update(output.samples.labels, output.ended)
        return output

    def _results(self, times: _Times, idle: Sequence[Task]) -> _Results:
        """A range query that fails is asked again step by step, since only some of its steps may fail."""
        results: _Results = {}
        ranged = {task: each for task, each in times.items() if len(each) > 1 and task in self._ranged}
        requests = [self._request(task, self._padded(_widest(task, ranged))) for task in ranged]
        for (task, each), answer in zip(ranged.items(), self._ask(requests), strict=True):
            if isinstance(answer, Answer):
                vectors = instant_vectors(answer, [time - task.offset for time in each])
                results |= {(task, time): vector for time, vector in zip(each, vectors, strict=True)}
        for time in sorted(
            {time for task, each in times.items() for time in each if (task, time) not in results}
        ):
            due = [task for task, each in times.items() if time in each and (task, time) not in results]
            planned = sorted((*due, *idle), key=self._position.__getitem__)
            skipped = {at for at, task in enumerate(planned) if task not in times}
            answers = self._ask([self._request(task, [time]) for task in planned], skipped)
            results |= {(task, time): answer for task, answer in zip(due, answers, strict=True)}
        return results

    def _padded(self, times: Sequence[int]) -> Sequence[int]:
        """A plan is for one number of steps, and a few steps to spare cost far less than another plan."""
        step = times[1] - times[0]
        count = self._counts[step] = max(self._counts.get(step, 0), 1 << (len(times) - 1).bit_length())
        return range(times[0], times[0] + count * step, step)

    def _ask(self, requests: Sequence[Request], idle: Container[int] = ()) -> list[Answer | Error]:
        return self._session.batch(requests, cache=self._cache, idle=idle) if requests else []

    def _request(self, task: Task, times: Sequence[int]) -> Request:
        if task.tree is None:
            moment = datetime(1970, 1, 1) + timedelta(microseconds=times[0])
            return SqlRequest(task.text, {"time": moment} if task.takes_time else None, task.error, task.name)
        period = _period([time - task.offset for time in times], self._every.get((task.text, task.offset), 0))
        return PromqlRequest(
            task.text,
            period,
            task.error,
            task.name,
            self._opened[task],
            ordered=not isinstance(task, Rule),
            spreads_labels=False,
        )

    def _resume(self, firsts: Mapping[Rule, int], results: _Results) -> None:
        """A rule that does not go on from its last evaluation takes up what the database holds."""
        live, recorded = cache(self._live_at), set[str]()
        recorders: list[tuple[Rule, Recorder, int, Sequence[str]]] = []
        for rule, time in firsts.items():
            assert rule.every
            if rule in self._memories and 0 < time - self._memories[rule].time <= max(rule.every, LOOKBACK):
                continue
            before = live(time - (rule.every if rule.every >= LOOKBACK else 1000) - rule.offset)
            is_first = rule not in self._memories
            stored = [before.having(known, self._inherited if is_first else ()) for known in rule.writes]
            state = Alerter(rule, *stored) if isinstance(rule, Alert) else Recorder(rule)
            self._memories[rule] = _Memory(state, time)
            if isinstance(state, Alerter):
                # After a restart, what an alert last was is needed to tell that it has been resolved.
                reach = max(rule.every, LOOKBACK) if is_first else 0
                present = _vector(results[rule, time], time - rule.offset)
                state.recall(time, present, partial(self._alone, rule), reach)
            elif stored[0].labels:
                recorders.append((rule, state, time - rule.every, stored[0].labels))
                recorded.update(state.labels(_vector(results[rule, time], time - rule.offset)))
        # A series that is no longer recorded has ended, if it was this rule's. Only evaluating it can tell.
        for rule, recorder, earlier, series in recorders:
            is_missing = not recorded.issuperset(series)
            first = _vector(results[rule, firsts[rule]], firsts[rule] - rule.offset)
            recorder.resume(series, self._alone(rule, earlier) if is_missing else first)

    def _alone(self, rule: Rule, time: int) -> InstantVector:
        return _vector(self._ask([self._request(rule, [time])])[0], time - rule.offset)

    def _live_at(self, time: int) -> InstantVector:
        """The stored series of the metrics that the rules write."""
        names = sorted({known[NAME] for rule in self._rules for known in rule.writes})
        if not any(map(self._stored, names)):
            return InstantVector((), ())
        request = PromqlRequest(selector_of(names), _period([time]), spreads_labels=False)
        return _vector(self._session.batch([request])[0], time)


def _vector(result: InstantVector | Answer | Error, time: int) -> InstantVector:
    """Empty for an error."""
    if isinstance(result, Answer):
        return instant_vectors(result, [time])[0]
    return InstantVector((), ()) if isinstance(result, Error) else result


def _period(times: Sequence[int], every: int = 0) -> Period:
    """They are evenly spaced. A single one is followed by another `every` later."""
    if len(times) == 1:
        return Period(Grid(times[0], SECOND, 1, every=every), times[0], is_instant=True)
    return Period(Grid(times[0], times[1] - times[0], len(times)), times[-1], is_instant=False)


def _widest(task: Task, times: _Times) -> Sequence[int]:
    """Its own times, or those of the same query that runs more often: then both ask for the same."""
    same = (each for other, each in times.items() if (other.text, other.offset) == (task.text, task.offset))
    return max((each for each in same if set(each).issuperset(times[task])), key=len)
