"""What the two commands share: where the corpora are, and how outcomes are listed."""

from collections import defaultdict
from pathlib import Path

CORPORA = Path(__file__).resolve().parents[2] / "shared" / "corpora"


def print_reasons(verdict, outcomes, examples):
    groups = defaultdict(list)
    for outcome in outcomes:
        if outcome.verdict is verdict:
            groups[outcome.reason].append(outcome)
    for reason, group in sorted(groups.items(), key=lambda item: -len(item[1])):
        print(f"{verdict.value} {len(group)}: {reason}")
        for outcome in group[:examples]:
            print(f"    {outcome}")
