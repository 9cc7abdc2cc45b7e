"""How few values an expression has where its columns have many, as the year of a date does."""

from __future__ import annotations

from collections.abc import Callable
from math import inf, prod, sqrt

from oncedb.datatypes.types import BOOLEAN, DATE, Form
from oncedb.functions.dates.units import MICROS, MONTHS
from oncedb.optimizer.selectivity import Domain
from oncedb.plan.expressions import Call, Column, Expr, Literal
from oncedb.plan.patterns import case_results

_CYCLES = {"quarter": 4, "month": 12, "week": 53, "day": 31, "dayofweek": 7, "isodow": 7, "dayofyear": 366}
_CYCLES |= {"hour": 24, "minute": 60, "second": 60}
_LENGTHS = {unit: months * 30.4 * MICROS["day"] for unit, months in MONTHS.items()} | MICROS


def most_values(expr: Expr, domain: Callable[[Column], Domain]) -> float:
    if isinstance(expr, Column):
        return domain(expr).most
    if not isinstance(expr, Call):
        return 1.0
    match expr:
        case Call(type=type) if type == BOOLEAN:
            most = 2.0
        case Call("case"):
            return sum(most_values(result, domain) for result in case_results(expr))
        case Call("date_part", (Literal(str(unit)), _)) if unit in _CYCLES:
            most = _CYCLES[unit]
        case Call("date_part" | "date_trunc", (Literal(str(unit)), moment)) if unit in _LENGTHS:
            most = _span(moment, domain) * (MICROS["day"] if moment.type == DATE else 1) / _LENGTHS[unit] + 1
        case Call("%", (_, Literal(int(divisor)))) if divisor:
            most = abs(divisor)
        case Call("//", (number, Literal(int(divisor)))) if divisor:
            most = _span(number, domain) / abs(divisor) + 1
        case Call("floor" | "ceil" | "round" | "trunc", (number, *_)) if number.type.form is Form.FLOAT:
            # Their range is not known, but rounding is meant to merge.
            most = sqrt(most_values(number, domain))
        case _:
            most = inf
    return min(most, prod(most_values(arg, domain) for arg in expr.args))


def _span(expr: Expr, domain: Callable[[Column], Domain]) -> float:
    bounds = domain(expr).bounds if isinstance(expr, Column) else None
    return bounds[1] - bounds[0] if bounds else inf
