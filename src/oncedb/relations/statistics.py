"""What `Relation.describe` computes."""

from __future__ import annotations

from collections.abc import Sequence

from oncedb.columns.tables import Field
from oncedb.relations.query import Query
from oncedb.relations.spelling import name_of

_OF_ANY_TYPE = "count", "min", "max"
_FIGURES = "count", "mean", "stddev", "min", "max", "median"


def described(query: Query, fields: Sequence[Field]) -> Query:
    """One pass makes a list of figures for each column, and the lists are then unnested side by side."""
    lists, columns = [], [f"unnest({list(_FIGURES)}) AS aggr"]
    for number, field in enumerate(fields):
        name, type = name_of(field.name), "DOUBLE" if field.type.is_numeric else "VARCHAR"
        figures = (
            f"CAST({function}({name}) AS {type})" if type == "DOUBLE" or function in _OF_ANY_TYPE else "NULL"
            for function in _FIGURES
        )
        lists.append(f"[{', '.join(figures)}] AS figures_{number}")
        columns.append(f"unnest(figures_{number}) AS {name}")
    return query.selected(", ".join(lists)).selected(", ".join(columns))
