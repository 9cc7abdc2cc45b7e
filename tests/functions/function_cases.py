"""Reads cases.txt and values.toml, and compares one case on two databases."""

import itertools
import math
import random
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

import oncedb

HERE = Path(__file__).parent
POOLS = tomllib.loads((HERE / "values.toml").read_text(encoding="utf-8"))
MOST_ROWS = 250
PLACEHOLDER = r"(?<!\{)\{([\w(),\[\]]+)\}"
RAISES = "an error"


@dataclass(frozen=True)
class Case:
    template: str

    def __str__(self):
        return self.template

    @property
    def pools(self):
        return re.findall(PLACEHOLDER, self.template)

    @property
    def types(self):
        return [POOLS["types"].get(pool, "VARCHAR" if pool.islower() else pool) for pool in self.pools]

    def rows(self):
        rows = list(itertools.product(*([*POOLS["values"][pool], None] for pool in self.pools)))
        return random.Random(0).sample(rows, MOST_ROWS) if len(rows) > MOST_ROWS else rows

    def sql(self, operands):
        operands = iter(operands)
        filled = re.sub(PLACEHOLDER, lambda _: next(operands), self.template.replace("{{", "\1"))
        return filled.replace("\1", "{").replace("}}", "}")

    def on_columns(self):
        return self.sql(f"c{position}" for position in itertools.count())

    def on_constants(self, row):
        return self.sql(f"CAST({quoted(text)} AS {type})" for text, type in zip(row, self.types, strict=True))


def quoted(text):
    return "NULL" if text is None else "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def members(family):
    return [
        each
        for name in POOLS["families"][family]
        for each in (members(name) if name.islower() and name in POOLS["families"] else [name])
    ]


def expanded(line):
    if choice := re.search("«(.*?)»", line):
        options = [option.replace(r"\|", "|") for option in re.split(r"(?<!\\)\|", choice[1])]
        lines = [line[: choice.start()] + option + line[choice.end() :] for option in options]
    elif family := next((name for name in re.findall(PLACEHOLDER, line) if name in POOLS["families"]), None):
        lines = [line.replace(f"{{{family}}}", f"{{{member}}}") for member in members(family)]
    else:
        return [Case(line)]
    return [case for line in lines for case in expanded(line)]


def cases_by_line():
    lines = (HERE / "cases.txt").read_text(encoding="utf-8").splitlines()
    return {line: expanded(line) for line in lines if line and not line.startswith("#")}


def load(connection, case, rows):
    """Makes the table t: the rows' numbers, and a column for each placeholder."""
    texts = {f"c{n}": pa.array(column, pa.string()) for n, column in enumerate(zip(*rows, strict=True))}
    connection.register("texts", pa.table({"i": range(len(rows)), **texts}))
    columns = ", ".join(f"CAST(c{n} AS {type}) AS c{n}" for n, type in enumerate(case.types))
    connection.execute(f"CREATE OR REPLACE TABLE t AS SELECT i, {columns} FROM texts")


def answers(connection, expression, source=""):
    """The type and text of each result, or None if the query raises."""
    try:
        rows = connection.execute(
            f"SELECT typeof({expression}), CAST({expression} AS VARCHAR) {source}"
        ).fetchall()
    except (oncedb.InternalError, oncedb.UnsupportedError, duckdb.InternalException, duckdb.ParserException):
        raise
    except (oncedb.Error, duckdb.Error):
        return None
    return [(type, text and text.replace("-nan", "nan")) for type, text in rows]


def expected_answers(duck, case, count):
    """For each row what DuckDB gives, or RAISES."""

    def between(start, end):
        found = answers(duck, case.on_columns(), f"FROM t WHERE i >= {start} AND i < {end} ORDER BY i")
        if found or end - start == 1:
            return found or [RAISES]
        return between(start, (start + end) // 2) + between((start + end) // 2, end)

    return between(0, count)


def same(ours, theirs):
    if ours == theirs or RAISES in (ours, theirs):
        return ours == theirs
    if ours[0] == theirs[0] == "DOUBLE" and ours[1] and theirs[1]:  # C libraries differ in the last digit
        return ours[1] != "0.0" != theirs[1] and math.isclose(float(ours[1]), float(theirs[1]), rel_tol=1e-14)
    if ours[0] == theirs[0] == "FLOAT" and ours[1] and theirs[1]:  # DuckDB's digits are not always the fewest
        return np.float32(ours[1]).tobytes() == np.float32(theirs[1]).tobytes()
    return False


def differences(db, duck, case, samples):
    """Every row that DuckDB accepts, as columns; and `samples` each of those that raise and as constants."""
    rows, rng, expression = case.rows(), random.Random(1), case.on_columns()
    load(duck, case, rows)
    load(db, case, rows)
    expected = expected_answers(duck, case, len(rows))
    good, bad = (
        [n for n, answer in enumerate(expected) if (answer == RAISES) == raises] for raises in (False, True)
    )
    found = (
        answers(db, expression, f"FROM t WHERE i IN ({', '.join(map(str, good))}) ORDER BY i") if good else []
    )
    ours = dict(zip(good, found, strict=True)) if found is not None else {}
    for n in [n for n in good if n not in ours] + rng.sample(bad, min(samples, len(bad))):
        ours[n] = (answers(db, expression, f"FROM t WHERE i = {n}") or [RAISES])[0]
    for n, answer in ours.items():
        # Beside a NULL argument, it is open whether a wrong one is noticed.
        moot = None in rows[n] and all(each == RAISES or each[1] is None for each in (answer, expected[n]))
        if not same(answer, expected[n]) and not (moot and RAISES in (answer, expected[n])):
            yield f"on columns, {case.on_constants(rows[n])} gives {answer}, not {expected[n]}"
    solid = [n for n in good if None not in rows[n]]
    for n in rng.sample(solid, min(samples, len(solid))):
        constant = case.on_constants(rows[n])
        answer, wanted = ((answers(side, constant) or [RAISES])[0] for side in (db, duck))
        if not same(answer, wanted):
            yield f"{constant} gives {answer}, not {wanted}"
