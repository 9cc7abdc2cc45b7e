"""JSON files as one table: a column for each key that any record has."""

from __future__ import annotations

import pyarrow as pa

from oncedb.columns.arrow import sql_type
from oncedb.datatypes.types import HUGEINT, Form, SqlType
from oncedb.errors import BindError, FileError
from oncedb.sources.options import FileOptions
from oncedb.sources.source import field_names
from oncedb.sources.text import json_shapes as shapes
from oncedb.sources.text.columns import Cells, Column, Finding, Spellings
from oncedb.sources.text.decoding import Block
from oncedb.sources.text.json_reader import JsonReader
from oncedb.sources.text.json_shapes import Shape
from oncedb.sources.text.source import TextSource

_LAYOUTS = {"auto": None, "array": True, "newline_delimited": False, "nd": False, "unstructured": False}


class JsonSource(TextSource[JsonReader]):
    """Strings may be dates and times. Among numbers or booleans, they may also be those, or `NA`."""

    def __init__(self, paths: object, options: FileOptions) -> None:
        super().__init__(paths, options, "json")
        is_array = _LAYOUTS[options.choice("format", among=_LAYOUTS) or "auto"]
        records = options.flag_or_text("records")
        given = FileOptions("read_json", {} if records in (None, "auto") else {"records": records})
        are_records = given.flag("records")
        declared = options.named_types("columns")
        self._spellings = Spellings(options, [None], None)
        if options.flag("auto_detect") is False and not declared:
            raise BindError('with auto_detect = false, read_json needs the option "columns"')
        options.without_effect("maximum_object_size", "maximum_sample_files")
        options.finish()
        self._readers = [JsonReader(text, is_array, are_records, self._ignore_errors) for text in self._texts]
        try:
            found = self._find_shapes()
        except RecursionError:
            raise FileError(f'cannot read "{self._files[0].path}": it is nested too deeply') from None
        if not found and not declared:
            raise FileError(f'cannot read "{self._files[0].path}": it is empty, or its records have no keys')
        if declared:
            spelled = {key.lower(): key for key in reversed(found)}
            self._keys = [name if name in found else spelled.get(name.lower(), name) for name in declared]
        else:
            self._keys = self.written_names = list(found)
        unseen = set()
        for key, name in zip(self._keys, field_names(declared or found), strict=True):
            type = declared[name] if declared else None
            if self._set_column(key, name, found.get(key, shapes.NULL), type):
                unseen.add(key)
        for reader in self._readers:
            reader.columns = {key: reader.columns[key] for key in self._keys if key in reader.columns}
        if unseen:
            self._survey_columns(lambda key, _: key in unseen)
        self._describe(self._choose_types(), [reader.rows for reader in self._readers], {})

    def _find_shapes(self) -> dict[str, Shape]:
        """On the way, each file gets a column for every key that has strings, and that looks at them."""

        def look(reader: JsonReader, block: Block) -> tuple[tuple[dict[str, Shape], dict[str, Finding]], int]:
            seen, strings, rows = reader.survey(block)
            findings = {}
            for key, values in strings.items():
                column = reader.columns.setdefault(key, Column(key, self._spellings.moments))
                findings[key] = column.look(Cells(values))
            return (seen, findings), rows

        found: dict[str, Shape] = {}
        for reader, (seen, findings) in self._survey(look):
            found = shapes.merged_fields([*found.items(), *seen.items()])
            for key, finding in findings.items():
                reader.columns[key].add(finding)
            reader.strings = [key for key, shape in found.items() if shape == shapes.TEXT]
        return found

    def _set_column(self, key: str, name: str, shape: Shape, declared: SqlType | None) -> bool:
        """In every file. True if its values are to be read from text that has yet to be looked at."""
        arrow = shapes.arrow_for(shape)
        is_guessed = declared is None and shape in (shapes.TEXT, shapes.MIXED)
        natural = HUGEINT if pa.types.is_decimal(arrow) else sql_type(arrow)
        type = None if is_guessed else declared or natural
        spellings = self._spellings.of(None) if shape == shapes.MIXED else self._spellings.moments
        if type is not None:
            is_typed = type.is_nested == pa.types.is_nested(arrow) and arrow != shapes.TEXT
            is_typed &= not declared or type.is_nested or type == sql_type(arrow) or type.form is Form.FLOAT
            spellings = [] if is_typed else self._spellings.of(type)
            if not is_typed and (arrow == shapes.FLOAT or pa.types.is_nested(arrow)):
                arrow = shapes.TEXT  # as they were written
        for reader in self._readers:
            reader.types[key] = arrow
            if is_guessed and shape == shapes.TEXT and key in reader.columns:
                reader.columns[key].name = name
            else:
                reader.columns[key] = Column(name, spellings, type)
        return shape == shapes.MIXED if is_guessed else len(spellings) > 1
