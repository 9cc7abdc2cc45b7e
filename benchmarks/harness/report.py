"""The figures as text. A speed is another side's time over OnceDB's, so above 1 OnceDB is faster."""

import statistics
from collections import Counter
from dataclasses import dataclass, field

from benchmarks.harness.sides import NEW, OLD
from benchmarks.harness.workers import WRONG

_OTHER_RULES = ("Hyper", "Polars", "VictoriaMetrics")  # where these differ, they are only left out
TIMES = "\N{MULTIPLICATION SIGN}"


@dataclass
class Outcome:
    """Of one suite."""

    name: str
    cases: list = field(default_factory=list)
    skipped: str = ""
    broken: str = ""
    seconds: float = 0.0

    def wrong(self):
        return [
            f"WRONG ANSWER in {self.name}, {case.name}: {side} {detail}"
            for case in self.cases
            for side, (kind, detail) in case.problems.items()
            if kind == WRONG and side not in _OTHER_RULES
        ]

    def as_json(self):
        members = ("name", "part", "note", "seconds", "turns", "problems", "figures")
        return vars(self) | {
            "cases": [{name: getattr(case, name) for name in members} for case in self.cases]
        }


def case_lines(case):
    seconds = case.seconds
    text = f"  {', '.join(filter(None, (case.part, case.name))):<34}"
    for side in sorted(seconds, key=lambda name: (name != NEW, name == OLD)):
        text += f"  {side} {seconds[side] * 1000:9.2f} ms"
        if side != NEW and NEW in seconds:
            text += f" {_speed(seconds[side] / seconds[NEW]):>6}"
    lines = [f"{text}  {case.note}".rstrip()]
    for side, figures in case.figures.items():
        lines.append(
            f"      {side}: " + "; ".join(f"{title} {value:,.5g}" for title, value in figures.items())
        )
    lines += [f"      {side} {kind}: {detail[:300]}" for side, (kind, detail) in case.problems.items()]
    return "\n".join(lines)


def table(outcomes, with_old):
    """Markdown, with a line for each part of a suite and each of its peers."""
    titles = ["row", "peer", "speed", "worst case", "cases counted"]
    rules = ["---", "---", "--:", "---", "---"]
    if with_old:
        titles += ["old commit's speed", "new over old", "worst case", "cases counted"]
        rules += ["--:", "--:", "---", "---"]
    lines = [titles, rules, *(line for outcome in outcomes for line in _lines(outcome, with_old))]
    return "\n".join(f"| {' | '.join(line + [''] * (len(titles) - len(line)))} |" for line in lines)


def _lines(outcome, with_old):
    if outcome.skipped or outcome.broken or not outcome.cases:
        why = (
            f"BROKE OFF: {outcome.broken}" if outcome.broken else f"skipped: {outcome.skipped or 'no cases'}"
        )
        yield [f"`{outcome.name}`", "", "", "", why]
    for part in dict.fromkeys(case.part for case in outcome.cases):
        cases = [case for case in outcome.cases if case.part == part]
        title = ", ".join(filter(None, (f"`{outcome.name}`", part)))
        sides = dict.fromkeys(side for case in cases for side in (*case.turns, *case.problems))
        for peer in [side for side in sides if side not in (NEW, OLD)] or [""]:
            line = [title, peer, *_summary(cases, NEW, peer)]
            yield line + [_summary(cases, OLD, peer)[0], *_summary(cases, NEW, OLD)] * with_old


def _summary(cases, side, other):
    """The geometric mean and the worst of the cases that both sides answered, and what became of the rest."""
    timed = {case.name: case.seconds for case in cases if {side, other} <= case.seconds.keys()}
    speeds = {name: seconds[other] / seconds[side] for name, seconds in timed.items()}
    problems = Counter(
        case.problems[each][0] + ("" if each == side else f" in {each}")
        for case in cases
        for each in (side, other)
        if each in case.problems
    )
    counted = "; ".join([f"{len(speeds)} of {len(cases)}", *(f"{n} {kind}" for kind, n in problems.items())])
    if not speeds:
        return ["", "", counted]
    worst = min(speeds, key=speeds.get)
    return [_speed(statistics.geometric_mean(speeds.values())), f"{_speed(speeds[worst])} ({worst})", counted]


def _speed(ratio):
    return f"{ratio:.{1 if ratio >= 2 else 2 if ratio >= 0.02 else 3}f}{TIMES}"
