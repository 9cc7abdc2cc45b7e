"""Putting arguments that are given by name, as in `round(x, precision := 2)`, in their places."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from oncedb.errors import BindError
from oncedb.functions.aggregates.basic import AGGREGATES
from oncedb.functions.families import find_function
from oncedb.functions.windows import shifts
from oncedb.sql.expressions.parameter_names import PARAMETERS
from oncedb.sql.syntax import did_you_mean, named_argument, span_of, unsupported


def by_position(name: str, arguments: Sequence[exp.Expr]) -> list[exp.Expr]:
    declared = AGGREGATES.get(name) or find_function(name)
    if (parameters := PARAMETERS.get(declared.name if declared else name)) is None:
        if declared:
            raise unsupported(next(filter(named_argument, arguments)), f"a named argument of {name}")
        return [(named_argument(argument) or ("", argument))[1] for argument in arguments]  # it is unknown
    positions = {word: at for at, words in enumerate(parameters) for word in words}
    given: dict[int, exp.Expr] = {}
    for at, argument in enumerate(arguments):
        word, value = named_argument(argument) or ("", argument)
        if not word and any(map(named_argument, arguments[:at])):
            raise BindError("an argument without a name cannot follow one with a name", span=span_of(value))
        if word and word.lower() not in positions:
            hint = did_you_mean(word, positions) or f"Its parameters are {', '.join(positions)}."
            raise BindError(f'{name} has no parameter "{word}"', span=span_of(argument), hint=hint)
        if given.setdefault(positions[word.lower()] if word else at, value) is not value:
            raise BindError(f'the argument "{word}" of {name} is given twice', span=span_of(argument))
    if shifts(name):
        given.setdefault(1, exp.Literal.number(1))
    if lacking := [at for at in range(max(given)) if at not in given]:
        raise BindError(f'{name} also needs its argument "{parameters[lacking[0]][0]}"')
    return [given[at] for at in range(len(given))]
