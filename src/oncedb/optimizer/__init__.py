"""A plan to a better plan. `driver` orders the rules, which ask `facts` and `estimates` what they need."""

from oncedb.optimizer.advice import Advice
from oncedb.optimizer.driver import OPTIONAL_RULES, optimize, optimize_traced, tidy, with_links

__all__ = ["OPTIONAL_RULES", "Advice", "optimize", "optimize_traced", "tidy", "with_links"]
