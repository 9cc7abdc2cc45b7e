"""The shared-producer rule.

1. Group readers by kind, and by what must be equal.
2. Offer a producer at each group's covering need.
3. Give each reader its derivation as one more way, beside the way that it was written.

Selection by cost then decides.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from oncedb.columns.tables import Catalog
from oncedb.optimizer.estimates import Estimates
from oncedb.optimizer.facts import Facts
from oncedb.plan.nodes import Plan, Scan, Series, Together
from oncedb.plan.traversal import nodes
from oncedb.sharing import kinds
from oncedb.sharing.costs import Costs
from oncedb.sharing.explaining import Explainer
from oncedb.sharing.memo import Memo
from oncedb.sharing.normal_form import NormalForms
from oncedb.sharing.report import SharingReport
from oncedb.sharing.rewriting import Rewriter, comparable_parts
from oncedb.sharing.selection import Selection

_MOST_READINGS = 100  # of one source by one query; choosing among more takes longer than running them


def may_share(plan: Plan) -> bool:
    """A quick test: nothing is shared unless some source is read twice."""
    sources = (
        n.table if isinstance(n, Scan) else Series for n in nodes(plan) if isinstance(n, Scan | Series)
    )
    most = max(Counter(sources).values(), default=0)
    return most > 1 and (most <= _MOST_READINGS or isinstance(plan, Together))


def share(plan: Plan, catalog: Catalog, explained: Sequence[str] = ()) -> tuple[Plan, SharingReport]:
    """The same plan if nothing shares. Under a Together, so is each query that shares nothing.

    The plan is tidied, and not yet optimized. The report is empty unless each query is given a name.
    """
    facts = Facts(catalog)
    facts.survey(plan)
    estimates, forms = Estimates(catalog, facts), NormalForms(plan, facts)
    queries = plan.inputs if isinstance(plan, Together) else (plan,)
    parts = [list(comparable_parts(query, forms, facts)) for query in queries]
    memo, costs = Memo(kinds.KINDS, forms, facts, estimates), Costs(catalog, facts, estimates, forms.shares)
    selection = Selection([part for query in parts for part in query], memo, costs, estimates)
    selection.choose()
    rewriting = Rewriter(forms, facts, selection)
    shared = rewriting.rewritten(plan)
    if not explained:
        return shared, SharingReport()
    named = list(zip(explained, parts, (forms.of(query) is not None for query in queries), strict=True))
    return shared, Explainer(memo, selection, rewriting.producers).report(named)
