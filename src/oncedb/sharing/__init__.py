"""Many plans to one plan with shared producers. `rule` has the rule, and `kinds` what it can share.

normal_form.py   makes equal computations one object
memo.py          groups readers, and holds a producer for each covering need
costs.py         what a node costs
selection.py     who shares; subgroups.py finds the covers that leave demanding readers out
rewriting.py     puts that choice into the plan
explaining.py    says what was chosen, and why
"""

from oncedb.sharing.rule import may_share, share

__all__ = ["may_share", "share"]
