"""Workloads: named queries and Prometheus rules, evaluated once, over a stretch of time, or as data arrives.

`reading` turns a file into tasks, `stages` says which of them can run together, and `evaluating` runs them.
`live` does so whenever `following` finds that steps are due.
"""

from oncedb.workloads.evaluation import Evaluation
from oncedb.workloads.workload import Workload

__all__ = ["Evaluation", "Workload"]
