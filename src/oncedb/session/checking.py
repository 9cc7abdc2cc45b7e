"""Finds what is wrong with a workload's query without running it."""

from __future__ import annotations

from datetime import datetime
from functools import lru_cache

from oncedb.errors import Error, InvalidInputError
from oncedb.metrics.schema import SAMPLES, SERIES
from oncedb.metrics.times import period
from oncedb.promql.lowering import lower
from oncedb.promql.syntax import Node, parse
from oncedb.promql.timing import nestings, timing
from oncedb.session.dispatch import Dispatcher
from oncedb.session.parameters import parameter_literals
from oncedb.session.planning.cache import CACHED_PLANS
from oncedb.sql.statements import Select

_NO_METRICS_YET = [f'table "{table.name}" does not exist' for table in (SERIES, SAMPLES)]


def check_sql(dispatcher: Dispatcher, text: str) -> bool:
    """Returns whether it has the parameter `$time`, which is the only one that it may have."""
    if len(statements := dispatcher.planner.parse(text)) != 1:
        raise InvalidInputError(f"it must be one query, not {len(statements)} statements")
    [parsed] = statements
    if any(str(name).lower() != "time" for name in parsed.parameters):
        raise InvalidInputError("the only parameter that it can have is $time")
    parameters = parameter_literals(
        parsed.parameters, {"time": datetime.now()} if parsed.parameters else None
    )
    try:
        statement = dispatcher.planner.prepare(parsed, parameters, dispatcher.database.snapshot()).statement
    except Error as error:
        if error.message.lower() in _NO_METRICS_YET:  # a rule or a load may make them before it runs
            return bool(parameters)
        error.sql = error.sql or parsed.text
        raise
    if not isinstance(statement, Select):
        raise InvalidInputError("it must be a query, such as a SELECT")
    return bool(parameters)


@lru_cache(CACHED_PLANS)
def check_promql(text: str) -> Node:
    tree = parse(text)
    lower(tree, timing(period(None, None, None, None), list(nestings(tree)))[0], has_tables=False)
    return tree
