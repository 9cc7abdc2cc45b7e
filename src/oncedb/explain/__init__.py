"""What EXPLAIN shows: a plan with each node's method, its program, and what a profiled run measured."""

from oncedb.explain.plans import plan_report, plan_text
from oncedb.explain.profile import Profile
from oncedb.explain.programs import program_text

__all__ = ["Profile", "plan_report", "plan_text", "program_text"]
