"""A plan to a better plan. `driver` orders the rules, which ask `facts` and `estimates` what they need."""

from oncedb.optimizer.advice import Advice
from oncedb.optimizer.driver import OPTIONAL_RULES, Driver, optimize

__all__ = ["OPTIONAL_RULES", "Advice", "Driver", "optimize"]
