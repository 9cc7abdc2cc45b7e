"""One thing that is timed, with the sides taking turns, and their answers compared."""

import itertools
import statistics
from collections import defaultdict
from dataclasses import dataclass

from benchmarks.harness.comparing import sql_difference
from benchmarks.harness.engines import Engine
from benchmarks.harness.workers import WRONG, Failure

_numbers = itertools.count()


@dataclass(frozen=True)
class Reply:
    worker: object
    answer: object

    @property
    def side(self):
        return self.worker.side


class Case:
    """A side that has a problem takes no more turns, and has no time.

    Cases of one `part` make one line of the table. `combine` makes a side's time from those of its turns.
    """

    def __init__(self, name, part="", combine=statistics.median, differ=sql_difference):
        self.name, self.part, self.note = name, part, ""
        self.turns = defaultdict(list)  # these three are by the side's name
        self.problems = {}
        self.figures = defaultdict(dict)  # besides times
        self._combine, self._differ = combine, differ
        self._expected = None
        self._turn = next(_numbers)

    @property
    def seconds(self):
        return {side: self._combine(each) for side, each in self.turns.items() if side not in self.problems}

    def attempt(self, worker, work, *arguments, **options):
        """What `work` returns; or None, and a problem, if it fails."""
        if worker.side.name not in self.problems:
            try:
                return work(*arguments, **options)
            except Failure as failure:
                self.problems[worker.side.name] = failure.args
        return None

    def turn(self, workers, work, counted=True):
        """`work(worker)` gives the seconds, and an answer or None.

        Answers must be those of the first peer; where that has none, of the old commit. A peer that
        sits out a turn stands by its earlier answer.
        """
        ours = [worker for worker in workers if not worker.side.is_peer]
        peers = [worker for worker in workers if worker.side.is_peer]
        self._turn += 1  # the second of two commits finds the data in the processor's cache, so they swap
        replies = {}
        for worker in ours[:: 1 if self._turn % 2 else -1] + peers:
            if outcome := self.attempt(worker, work, worker):
                seconds, answer = outcome
                if counted:
                    self.turns[worker.side.name].append(seconds)
                if answer is not None:
                    replies[worker] = Reply(worker, answer)
        self._compare([replies[worker] for worker in peers + ours if worker in replies])

    def last_turn(self, name, part):
        """The latest turn as a case of its own."""
        case = Case(name, part)
        case.turns |= {side: seconds[-1:] for side, seconds in self.turns.items()}
        case.problems |= self.problems
        return case

    def _compare(self, replies):
        for reply in replies:
            expected = self._expected
            if not expected or expected.side.name == reply.side.name or expected.side.name in self.problems:
                self._expected = reply
            elif problem := self._differ(reply, expected):
                self.problems[reply.side.name] = WRONG, f"against {expected.side.name}, {problem}"


def asking(*queries, limit):
    """The work of running some queries."""
    return lambda worker: worker.call(Engine.run, queries, limit=limit)


def repeated(bench, workers, case, *arguments, run=Engine.run, limit=None):
    """Times `run(engine, *arguments, digest)` again and again, after a run that is not counted.

    Each peer stops once it has used up the budget, and the two commits when either has. A peer's answer is
    taken from its first run. A large one of OnceDB's is compared in full on the first run that counts.
    """

    def work(worker, number):
        is_peer = worker.side.is_peer
        digest = number == (0 if is_peer else 1)
        seconds, answer = worker.call(run, *arguments, digest, limit=limit or bench.limit())
        return seconds, None if is_peer and number else answer

    def has_budget(worker):
        alike = [worker] if worker.side.is_peer else [each for each in workers if not each.side.is_peer]
        return all(sum(case.turns.get(each.side.name, ())) < bench.options.budget for each in alike)

    for number in range(bench.options.repeats + 1):
        case.turn(list(filter(has_budget, workers)), lambda w, n=number: work(w, n), counted=number > 0)
    return case


def repeated_queries(bench, workers, queries):
    for name, sql in queries.items():
        yield repeated(bench, workers, Case(name), [sql])


def in_new_processes(bench, database, queries, limit):
    """Each query once in each of some new processes. The import and connecting are not timed."""
    for name, sql in queries.items():
        case = Case(name)
        for _ in range(bench.options.trials):
            with bench.workers(database) as workers:
                case.turn(workers, asking(sql, limit=limit))
        yield case
