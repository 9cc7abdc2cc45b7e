"""Chooses each column's type and spelling, from what has been found in it in every file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from oncedb.columns.arrow import from_arrow
from oncedb.columns.datum import show, to_datums
from oncedb.datatypes.types import VARCHAR, SqlType, decimal
from oncedb.errors import InvalidInputError
from oncedb.sources.parallel import in_order
from oncedb.sources.text.columns import Column, Reading
from oncedb.sources.text.conventions import presumed, shown_by
from oncedb.sources.text.decoding import Block
from oncedb.sources.text.reader import Reader
from oncedb.sources.text.spellings import EXACT, Convention, Spelling

Columns = Mapping[Reader, Mapping[str, Column]]
Readings = dict[Reader, dict[str, Reading]]


class Unsettled(Exception):
    """The blocks that have been surveyed leave a choice open."""


def choose(columns: Columns, *, is_final: bool) -> Readings:
    """Where two conventions fit, the file's other columns decide, or else the other files."""
    shown = {reader: shown_by(own.values(), reader.delimiter) for reader, own in columns.items()}
    everywhere = set[Convention]().union(*shown.values())
    options: dict[str, dict[Reader, list[Spelling]]] = {}
    for reader, own in columns.items():
        for key, column in own.items():
            left = column.spellings
            if not column.found["values"]:
                left = sorted(left, key=lambda s: s.convention not in (None, *everywhere))
            elif left and left[0].convention:
                left = presumed(column, shown[reader], everywhere, reader.delimiter)
                rivals = list({s.convention: s for s in reversed(left) if s.convention}.values())[::-1]
                if len(rivals) > 1:
                    if not is_final:
                        raise Unsettled
                    _require_agreement(reader, key, rivals)
                left = [s for s in left if s.convention in (None, left[0].convention)]
            options.setdefault(key, {})[reader] = left
    chosen = {key: _readings(key, spellings, is_final) for key, spellings in options.items()}
    return {reader: {key: chosen[key][reader] for key in own} for reader, own in columns.items()}


def _readings(key: str, options: Mapping[Reader, list[Spelling]], is_final: bool) -> dict[Reader, Reading]:
    """By the first type that fits the column in every file."""
    first = next(iter(options)).columns[key]
    wanted, filled = first.type, [reader for reader in options if reader.columns[key].found["values"]]
    if first.is_guessed and filled:
        shared = set.intersection(*({spelling.type for spelling in options[reader]} for reader in filled))
        signs = set[str]().union(*(reader.columns[key].found for reader in filled))
        if "code" in signs and not signs & {".", ","}:
            shared = set()
        wanted = next((s.type for s in options[filled[0]] if s.type in shared), VARCHAR)
    chosen = {
        reader: next((s for s in left if s.type in (wanted, wanted.in_zone(""))), None)
        for reader, left in options.items()
    }
    if not first.is_guessed or wanted != EXACT:
        return {reader: Reading(wanted, spelling) for reader, spelling in chosen.items()}
    if not is_final:
        raise Unsettled
    type = _measure(key, chosen)
    return {
        reader: Reading(type, replace(spelling, type=type) if spelling and type != VARCHAR else None)
        for reader, spelling in chosen.items()
    }


def _measure(key: str, spellings: Mapping[Reader, Spelling | None]) -> SqlType:
    """The DECIMAL that holds every value of a column, if there is one."""

    def digits(reader: Reader, block: Block, spelling: Spelling) -> tuple[int, int]:
        return reader.columns[key].digits(reader.cells(block, [key])[0][0], spelling)

    tasks = (partial(digits, r, block, s) for r, s in spellings.items() if s for block in r.surveyed_blocks())
    whole, scale = map(max, zip(*in_order(tasks), strict=True))
    return decimal(EXACT.precision, scale) if whole + scale <= EXACT.precision else VARCHAR


def _require_agreement(reader: Reader, key: str, rivals: Sequence[Spelling]) -> None:
    """Raises at the first value that the spellings read differently."""
    column = reader.columns[key]
    for block in reader.blocks():
        (cells,), _ = reader.cells(block, [key])
        readings = [column.read_as(cells.values, spelling)[0] for spelling in rivals]
        if all(reading.equals(readings[0]) for reading in readings):
            continue
        shown = [_shown(reading, s.type) for reading, s in zip(readings, rivals, strict=True)]
        for row, meanings in enumerate(zip(*shown, strict=True)):
            if len(set(meanings)) > 1 and "NULL" not in meanings:
                value = cells.values[row].as_py()
                raise InvalidInputError(
                    f'{reader.place(block, row)}: {value!r} in column "{column.name}" '
                    f"is ambiguous: it could be {' or '.join(dict.fromkeys(meanings))}",
                    hint=f"Say which with the option {' or '.join(s.option for s in rivals)}.",
                )


def _shown(values: pa.Array, type: SqlType) -> list[str]:
    return [show(datum, type).removesuffix(".0") for datum in to_datums(from_arrow(values, type))]
