"""Tells the statements that any thread's stack can run, so that those need no other thread."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from oncedb.columns.tables import Catalog
from oncedb.datatypes.types import Kind
from oncedb.functions import implementation, traits_of
from oncedb.plan.expressions import Call, Expr, walk
from oncedb.plan.nodes import Plan, Scan
from oncedb.plan.traversal import expressions, nodes
from oncedb.session.planning.stages import Planned
from oncedb.sql.statements import Delete, Insert, Select, Statement, Update

_PLAIN_SOURCES = "stored", "blocks", "temporary", "registered", "summary"
_MOST_NODES = 32
_MOST_TERMS = 100

_known: WeakKeyDictionary[Planned, bool] = WeakKeyDictionary()


def is_shallow(planned: Planned, catalog: Catalog) -> bool:
    """Never at its first run, which generates the code, and is too slow to notice another thread."""
    if (shallow := _known.get(planned)) is None:
        _known[planned] = _is_plain(planned.statement, catalog) and _is_small(planned)
    return bool(shallow)


def _is_plain(statement: Statement, catalog: Catalog) -> bool:
    if isinstance(statement, Update | Delete):  # whose query need not read all that they touch
        fields = catalog.table(statement.table).fields
        return not statement.returning and not any(field.type.is_nested for field in fields)
    return isinstance(statement, Select) or (isinstance(statement, Insert) and not statement.conflict)


def _is_small(planned: Planned) -> bool:
    if not planned.executable:
        return False
    plan = list(nodes(planned.executable.query.plan))
    if any(map(_meets_nested_data, plan)):
        return False
    # A node's expressions may be put within those of the next, so the longest of each add up.
    longest = (max((sum(1 for _ in walk(e)) for e in expressions(node)), default=0) for node in plan)
    return len(plan) <= _MOST_NODES and sum(longest) <= _MOST_TERMS


def _meets_nested_data(node: Plan) -> bool:
    """Its depth then decides, which may differ from run to run: in JSON, say, or a regular expression."""
    if isinstance(node, Scan) and node.table.source not in _PLAIN_SOURCES:
        return True
    terms = (term for expr in expressions(node) for term in walk(expr))
    return any(column.type.is_nested for column in node.columns) or any(map(_is_nested_or_parsed, terms))


def _is_nested_or_parsed(term: Expr) -> bool:
    if term.type.is_nested:
        return True
    if not isinstance(term, Call) or all(arg.type.kind is not Kind.VARCHAR for arg in term.args):
        return False
    return not traits_of(term).lazy and implementation(term).emit is None
