"""A plan to a better plan. `driver` orders the rules, which ask `facts` and `estimates` what they need."""

from oncedb.optimizer.driver import OPTIONAL_RULES, optimize, optimize_traced

__all__ = ["OPTIONAL_RULES", "optimize", "optimize_traced"]
