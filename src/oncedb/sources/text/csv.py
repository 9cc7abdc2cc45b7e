"""CSV files as one table."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from oncedb.columns.tables import Field
from oncedb.datatypes.keywords import KEYWORDS
from oncedb.datatypes.names import unique_names
from oncedb.datatypes.types import VARCHAR
from oncedb.errors import BindError, FileError
from oncedb.sources.arrays import array_of
from oncedb.sources.files import lacks_column
from oncedb.sources.formulas import unescaped
from oncedb.sources.options import FileOptions
from oncedb.sources.source import position_of
from oncedb.sources.text.choosing import Columns, Readings, Unsettled, choose
from oncedb.sources.text.columns import Column, Finding, Reading
from oncedb.sources.text.csv_layout import find_layouts
from oncedb.sources.text.csv_options import CsvOptions
from oncedb.sources.text.csv_reader import CsvReader
from oncedb.sources.text.decoding import Block
from oncedb.sources.text.source import TextSource
from oncedb.sources.text.spellings import MISSING
from oncedb.sources.text.totals import refuse_totals


class CsvSource(TextSource[CsvReader, Mapping[str, Finding]]):
    """Each file has its own layout, encoding and spellings. Their columns are matched by name."""

    _readers: list[CsvReader]

    def __init__(self, paths: object, options: FileOptions) -> None:
        super().__init__(paths, options, "csv")
        self._given = given = CsvOptions(options, skips_bad=self._ignore_errors)
        known = {(file, each): it.leads[1] for file, it in self._inherited.items() for each in it.leads}
        self._readers, before = [], None
        for text, lead in zip(self._texts, find_layouts(self._texts, given, known), strict=True):
            reader, layout = self._inherited_reader(text.file), lead.layout
            if reader is None or reader.layout != layout:
                reader = CsvReader(text, layout, _columns(layout.header, given), given, self._compiles)
            reader.leads, before = (before, lead), lead
            self._readers.append(reader)
        found = [Field(c.name, c.type) for reader in self._readers for c in reader.columns.values()]
        if not found:
            raise FileError(f'cannot read "{self._files[0].path}": it is empty')
        for name in (*given.never_null, *given.types):
            if isinstance(name, str):
                position_of(
                    name, list(dict.fromkeys(found)), "types" if name in given.types else "force_not_null"
                )
        self.written_names = self._readers[0].layout.header
        self._open()

    def _manner(self, number: int) -> object:
        return super()._manner(number), self._readers[number].layout

    def _look(self, reader: CsvReader, block: Block) -> tuple[Mapping[str, Finding], int]:
        return reader.look(
            block, [k for k, c in reader.columns.items() if c.is_guessed or len(c.offered) > 1]
        )

    def _add(self, reader: CsvReader, found: Mapping[str, Finding]) -> bool:
        return all([reader.columns[key].add(it, reader.readings.get(key)) for key, it in found.items()])

    def _choose(self, *, is_final: bool) -> Readings:
        columns: Columns = {reader: self._real_columns(reader) for reader in self._readers}
        owners = {key: reader for reader in reversed(self._readers) for key in columns[reader]}
        for reader, own in columns.items() if not self._union_by_name else ():
            if own and (lacked := next((key for key in owners if key not in own), None)):
                if not is_final:
                    raise Unsettled
                owner = owners[lacked]
                raise lacks_column(reader.text.file, owner.columns[lacked].name, owner.text.file)
        readings = choose(columns, is_final=is_final)
        _add_text_nulls(readings, owners)
        for reader in self._readers if is_final and self._given.footer is None else ():
            refuse_totals(reader, readings[reader])
        return readings

    def _real_columns(self, reader: CsvReader) -> dict[str, Column]:
        """A delimiter at the end of every line makes no column."""
        columns, named = dict(reader.columns), max(len(self._given.names), 1)
        for at, (key, column) in reversed(list(enumerate(columns.items()))):
            if at < named or reader.layout.header[at] or column.found or not column.is_guessed:
                break
            del columns[key]
        return columns


def _add_text_nulls(readings: Readings, keys: Iterable[str]) -> None:
    """A marker is NULL if a column that is not text uses it too. But NA among codes is Namibia's."""
    typed = (r.columns[key] for r, own in readings.items() for key, it in own.items() if it.spelling)
    shown = {sign for column in typed for sign in column.found}
    for key in keys if not shown.isdisjoint(MISSING) else ():
        parts = {reader.columns[key]: own for reader, own in readings.items() if key in own}
        found = sum((column.found for column in parts), Counter[str]())
        spared = "NA" if 0 < found["values"] <= 2 * found["capitals"] else ""
        nulls = tuple(each for each in MISSING if each in shown and each != spared)
        for column, own in parts.items():
            if column.is_guessed and own[key].type == VARCHAR:
                own[key] = Reading(VARCHAR, nulls=nulls)


def _columns(header: Sequence[str], given: CsvOptions) -> list[Column]:
    width = len(header)
    if width and max(len(given.names), len(given.types)) > width:
        raise BindError(f"the options name more columns than the {width} that there are")
    header = unescaped(array_of(header)).to_pylist() if given.unescapes else header
    names = [*given.names, *header[len(given.names) :]][:width]
    names = list(map(_normalized, names)) if given.normalizes else names
    names = unique_names(name or f"column{at:0{len(str(width - 1))}}" for at, name in enumerate(names))
    types = {key.lower() if isinstance(key, str) else key: type for key, type in given.types.items()}
    columns = []
    for at, name in enumerate(names):
        type = types.get(at) or types.get(name.lower()) or given.default_type
        columns.append(Column(name, given.spellings.of(type), type, has_markers=given.has_markers))
    return columns


def _normalized(name: str) -> str:
    """`Unit Price (€)` becomes `unit_price`."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    plain = "_".join(re.sub(r"[^\w\s]", "", plain).split())
    return f"_{plain}" if plain[:1].isdigit() or plain in KEYWORDS else plain
