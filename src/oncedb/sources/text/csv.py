"""CSV files as one table."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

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
from oncedb.sources.text.columns import Column
from oncedb.sources.text.csv_layout import find_layouts
from oncedb.sources.text.csv_options import CsvOptions
from oncedb.sources.text.csv_reader import CsvReader
from oncedb.sources.text.source import TextSource
from oncedb.sources.text.spellings import MISSING
from oncedb.sources.text.totals import refuse_totals


class CsvSource(TextSource[CsvReader]):
    """Each file has its own layout, encoding and spellings. Their columns are matched by name."""

    def __init__(self, paths: object, options: FileOptions) -> None:
        super().__init__(paths, options, "csv")
        given = CsvOptions(options, skips_bad=self._ignore_errors)
        self._readers = [
            CsvReader(text, layout, _columns(layout.header, given), given)
            for text, layout in find_layouts(self._texts, given)
        ]
        found = [Field(c.name, c.type) for reader in self._readers for c in reader.columns.values()]
        if not found:
            raise FileError(f'cannot read "{self._files[0].path}": it is empty')
        for name in (*given.never_null, *given.types):
            if isinstance(name, str):
                position_of(
                    name, list(dict.fromkeys(found)), "types" if name in given.types else "force_not_null"
                )
        self._survey_columns(lambda _, column: column.is_guessed or len(column.offered) > 1)
        self._match_columns(len(given.names))
        fields = self._choose_types()
        self._choose_text_nulls()
        for reader in self._readers if given.footer is None else ():
            refuse_totals(reader)
        self._describe(fields, [reader.rows for reader in self._readers], {})

    def _match_columns(self, named: int) -> None:
        """A delimiter at the end of every line makes no column."""
        for reader in self._readers:
            for at, (key, column) in reversed(list(enumerate(reader.columns.items()))):
                if at < max(named, 1) or reader.layout.header[at] or column.found or not column.is_guessed:
                    break
                del reader.columns[key]
        self.written_names = self._readers[0].layout.header
        self._keys = list(dict.fromkeys(key for reader in self._readers for key in reader.columns))
        for reader in self._readers:
            for key in self._keys if reader.columns and not self._union_by_name else ():
                if key not in reader.columns:
                    owner = next(other for other in self._readers if key in other.columns)
                    raise lacks_column(reader.text.file, owner.columns[key].name, owner.text.file)

    def _choose_text_nulls(self) -> None:
        """A marker is NULL if a column that is not text uses it too. But NA among codes is Namibia's."""
        shown = {sign for r in self._readers for c in r.columns.values() if c.spellings for sign in c.found}
        for parts in map(self._parts, self._keys):
            found = sum((column.found for column in parts), Counter[str]())
            spared = "NA" if 0 < found["values"] <= 2 * found["capitals"] else ""
            for column in parts if parts[0].is_guessed and parts[0].type == VARCHAR else ():
                column.nulls = [each for each in MISSING if each in shown and found[each] and each != spared]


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
