"""CSV files as one table."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from oncedb.errors import BindError, FileError, InvalidInputError
from oncedb.plan.keywords import KEYWORDS
from oncedb.plan.names import unique_names
from oncedb.plan.tables import Field
from oncedb.plan.types import VARCHAR, SqlType
from oncedb.sources.files import lacks_column
from oncedb.sources.options import Options
from oncedb.sources.source import position_of
from oncedb.sources.text.columns import Column, Spellings
from oncedb.sources.text.csv_layout import Layout, Wishes, find_layouts
from oncedb.sources.text.csv_reader import CsvReader, Rules
from oncedb.sources.text.source import Reader, TextSource
from oncedb.sources.text.spellings import Convention

_TOTAL = re.compile(rb"""[\s,;|"]*(grand )?(totals?|sum|summe|gesamt):?"?\s*[,;|\t]""", re.IGNORECASE)


class CsvSource(TextSource):
    """Each file has its own layout, encoding and spellings. Their columns are matched by name."""

    _readers: Sequence[CsvReader]

    def __init__(self, paths: object, options: Options) -> None:
        super().__init__(paths, options, "csv")
        nulls, footer = options.texts("nullstr", "null"), options.integer("skip_footer")
        wishes = _wishes(options)
        rules = Rules(
            nulls=[""] if nulls is None else nulls,
            quoted_nulls=options.flag("allow_quoted_nulls") is not False,
            never_null=[name.lower() for name in options.texts("force_not_null") or ()],
            trims=options.flag("trim") is not False,
            pads=wishes.pads,
            skips_empty=options.flag("skip_empty_rows") is not False,
            skips_bad=self._ignore_errors,
            footer=footer or 0,
        )
        naming = _Naming(options, wishes.fields, has_markers=nulls is None)
        options.without_effect(
            "max_line_size", "maximum_line_size", "new_line", "strict_mode", "files_to_sniff"
        )
        options.finish()
        layouts = find_layouts(self._texts, wishes)
        self._readers = [
            CsvReader(text, layout, naming.columns(layout), rules)
            for text, layout in zip(self._texts, layouts, strict=True)
        ]
        everything = [Field(c.name, c.type) for reader in self._readers for c in reader.columns.values()]
        if not everything:
            raise FileError(f'cannot read "{self._files[0].path}": it is empty')
        for name in rules.never_null:
            position_of(name, everything, "force_not_null")
        for reader in self._readers:
            _refuse_second_header(reader)
        naming.require_named(list(dict.fromkeys(everything)))
        self._survey_columns(lambda _, column: column.is_guessed or len(column.offered) > 1)
        for reader in self._readers:
            naming.drop_trailing(reader)
        self._match_columns()
        self._choose_conventions()
        fields = list(map(self._choose_type, self._keys))
        _choose_text_nulls(self._readers)
        if footer is None:
            for reader in self._readers:
                _refuse_totals(reader)
        self._describe(fields, [reader.rows for reader in self._readers], {})

    def _match_columns(self) -> None:
        owners = {key: reader for reader in reversed(self._readers) for key in reader.columns}
        self._keys = list(dict.fromkeys(key for reader in self._readers for key in reader.columns))
        for reader in self._readers:
            for key in self._keys if reader.columns and not self._union_by_name else ():
                if key not in reader.columns:
                    raise lacks_column(reader.text.file, owners[key].columns[key].name, owners[key].text.file)


def _wishes(options: Options) -> Wishes:
    def encoded(text: str | None) -> bytes | None:
        return None if text is None else text.encode()

    delimiter, quote, comment = options.delimiter(), options.character("quote"), options.character("comment")
    escape, skip, header = options.character("escape"), options.integer("skip"), options.flag("header")
    columns = options.named_types("columns")
    if options.flag("auto_detect") is False:
        if columns is None:
            raise BindError('with auto_detect = false, read_csv needs the option "columns"')
        delimiter, escape, skip, header = delimiter or ",", escape or "", skip or 0, bool(header)
    marks = [mark for mark in ('"' if quote is None else quote, comment) if mark]
    if len(set(marks)) < len(marks) or any(mark in (delimiter or "") for mark in (*marks, escape) if mark):
        raise InvalidInputError("the delimiter, the quote and the start of a comment must all differ")
    fields = columns and [Field(name, type) for name, type in columns.items()]
    pads = bool(options.flag("null_padding"))
    start = (comment or "").encode()
    if header_rows := options.integer("header_rows", least=1):
        header = True
    return Wishes(
        encoded(delimiter),
        encoded(quote),
        encoded(escape),
        start,
        skip,
        header,
        fields or None,
        pads,
        header_rows,
    )


class _Naming:
    """The options that give columns their names and types."""

    def __init__(self, options: Options, fields: Sequence[Field] | None, *, has_markers: bool) -> None:
        self._names = options.texts("names", "column_names") or []
        self._types: Mapping[str | int, SqlType] = options.types("types", "dtypes", "column_types") or {}
        if fields:
            if self._names or self._types:
                raise BindError('the option "columns" cannot be given with "names" or "types"')
            self._names, self._types = [f.name for f in fields], dict(enumerate(f.type for f in fields))
        self._default = VARCHAR if options.flag("all_varchar") else None
        self._normalizes = options.flag("normalize_names")
        self._has_markers = has_markers
        point, group = options.choice("decimal_separator", among=(".", ",")), options.text("thousands")
        if group and (len(group) > 1 or group.isalnum() or group == point):
            raise options.invalid("thousands", group, "one character, other than the decimal separator")
        point = point or ("," if group == "." else "." if group else None)
        self._spellings = Spellings(options, [Convention(mark) for mark in point or ".,"], group)

    def columns(self, layout: Layout) -> list[Column]:
        width = len(layout.header)
        if width and max(len(self._names), len(self._types)) > width:
            raise BindError(f"the options name more columns than the {width} that there are")
        names = [*self._names, *layout.header[len(self._names) :]][:width]
        if self._normalizes:
            names = list(map(_normalized, names))
        digits = len(str(width - 1))
        names = unique_names(name or f"column{position:0{digits}}" for position, name in enumerate(names))
        types = {key.lower() if isinstance(key, str) else key: type for key, type in self._types.items()}
        columns = []
        for position, name in enumerate(names):
            type = types.get(position) or types.get(name.lower()) or self._default
            spellings = self._spellings.of(type) if type else self._spellings.guesses
            columns.append(Column(name, spellings, type=type, has_markers=self._has_markers))
        return columns

    def require_named(self, fields: Sequence[Field]) -> None:
        for name in self._types:
            if isinstance(name, str):
                position_of(name, fields, "types")

    def drop_trailing(self, reader: CsvReader) -> None:
        """A delimiter at the end of every line makes no column."""
        for position, (key, column) in reversed(list(enumerate(reader.columns.items()))):
            is_empty = column.is_guessed and not column.found.values and column.found.markers <= {""}
            if not is_empty or position < max(len(self._names), 1) or reader.layout.header[position]:
                return
            del reader.columns[key]


def _normalized(name: str) -> str:
    """`Unit Price (€)` becomes `unit_price`."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    plain = "_".join(re.sub(r"[^\w\s]", "", plain).split())
    return f"_{plain}" if plain[:1].isdigit() or plain in KEYWORDS else plain


def _choose_text_nulls(readers: Sequence[Reader]) -> None:
    """In text, a marker is NULL if the table's other columns show that it means missing.

    NA is so also where nothing else marks a missing value, but never among codes: it is Namibia's.
    """
    columns = [column for reader in readers for column in reader.columns.values()]
    shown = {marker for column in columns if column.spellings for marker in column.found.markers}
    for key in {key for reader in readers for key in reader.columns}:
        parts = [reader.columns[key] for reader in readers if key in reader.columns]
        if parts[0].is_guessed and parts[0].type == VARCHAR:
            values, codes = sum(c.found.values for c in parts), sum(c.found.codes for c in parts)
            own = {marker for column in parts for marker in column.found.markers}
            nulls = shown | {"NA"} if values and "" not in own | shown else shown
            nulls = nulls & own - {"", "NA" if codes and 2 * codes >= values else ""}
            for column in parts:
                column.nulls = sorted(nulls)


def _refuse_second_header(reader: CsvReader) -> None:
    """A row of units or names, taken for data, would turn the columns below it into text."""
    if not any(column.is_guessed for column in reader.columns.values()):
        return
    if (rival := reader.layout.rival) is not None:
        lines = reader.text.line_at(rival) - 1
        raise InvalidInputError(
            f"{reader.text.place(rival)}: this row looks like a header, but is not the table's first",
            hint=f"Add skip = {lines} if the table starts here, or header_rows = 1 if this row is data.",
        )
    if reader.layout.has_subheader:
        raise InvalidInputError(
            f"{reader.text.place(reader.layout.start)}: this row has words where the rows below have values",
            hint="Add header_rows = 2 if it is units, skip = 1 if names, or header_rows = 1 if data.",
        )


def _refuse_totals(reader: CsvReader) -> None:
    """A last row that is called a total, and is one, would double every sum."""
    keys = [key for key, column in reader.columns.items() if column.type.is_numeric]
    if not keys or reader.rows < 3 or not _TOTAL.match(reader.last_line):
        return
    sums, last = dict.fromkeys(keys, 0.0), {}
    for block in reader.blocks():
        columns, rows = reader.cells(block, keys)
        for key, cells in zip(keys, columns, strict=True):
            values = reader.columns[key].read(cells)[0].cast(pa.float64(), safe=False)
            sums[key] += pc.sum(values).as_py() or 0
            last[key] = values[-1].as_py() if rows else None
    for key, value in last.items():
        if value and math.isclose(sums[key], 2 * value, rel_tol=1e-6, abs_tol=0.005):
            name = reader.columns[key].name
            raise InvalidInputError(
                f'{reader.place(block, rows - 1)}: this row holds the total of column "{name}"',
                hint="Leave it out with the option skip_footer = 1, or keep it with skip_footer = 0.",
            )
