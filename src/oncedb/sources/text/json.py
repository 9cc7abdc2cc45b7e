"""JSON files as one table: a column for each key that any record has."""

from __future__ import annotations

from collections.abc import Mapping

import pyarrow as pa

from oncedb.columns.arrow import sql_type
from oncedb.datatypes.types import HUGEINT, JSON, Form, Kind, SqlType
from oncedb.errors import BindError, FileError
from oncedb.sources.options import FileOptions
from oncedb.sources.source import field_names
from oncedb.sources.text import json_shapes as shapes
from oncedb.sources.text.choosing import Readings, Unsettled, choose
from oncedb.sources.text.columns import Column, Finding, Spellings
from oncedb.sources.text.decoding import Block
from oncedb.sources.text.json_reader import VALUE_COLUMN, JsonReader
from oncedb.sources.text.json_shapes import Shape
from oncedb.sources.text.source import TextSource, looked_at
from oncedb.sources.text.spellings import Document

_LAYOUTS = {"auto": None, "array": True, "newline_delimited": False, "nd": False, "unstructured": False}

_Found = tuple[Mapping[str, Shape], Mapping[str, Finding]]  # the second of the keys that hold strings


class JsonSource(TextSource[JsonReader, _Found]):
    """Strings may be dates and times. Among numbers or booleans, they may also be those, or `NA`."""

    def __init__(self, paths: object, options: FileOptions, *, as_written: bool = False) -> None:
        """If `as_written`, there is one column, which has each value as JSON."""
        super().__init__(paths, options, "json")
        is_array = _LAYOUTS[options.choice("format", among=_LAYOUTS) or "auto"]
        records = False if as_written else options.flag_or_text("records")
        given = FileOptions("read_json", {} if records in (None, "auto") else {"records": records})
        are_records = given.flag("records")
        self._declared = {VALUE_COLUMN: JSON} if as_written else options.named_types("columns") or {}
        self._spellings = Spellings(options, [None], None)
        if options.flag("auto_detect") is False and not self._declared:
            raise BindError('with auto_detect = false, read_json needs the option "columns"')
        options.without_effect("maximum_object_size", "maximum_sample_files")
        options.finish()
        moments = [spelling for spelling in self._spellings.moments if not spelling.convention]
        self._readers = [
            self._inherited_reader(text.file)
            or JsonReader(
                text,
                is_array,
                are_records,
                self._ignore_errors,
                self._compiles,
                moments=moments,
                as_written=as_written,
            )
            for text in self._texts
        ]
        self._shapes: dict[str, Shape] = {}
        self._outline: object = None  # of the shapes that the readers have their columns for
        try:
            self._open()
        except RecursionError:
            raise FileError(f'cannot read "{self._files[0].path}": it is nested too deeply') from None

    def _look(self, reader: JsonReader, block: Block) -> tuple[_Found, int]:
        """On the way, each file gets a column for every key that has strings, and that looks at them."""
        seen, strings, rows = reader.survey(block)
        findings = {}
        for key in (key for key, shape in seen.items() if shape == shapes.TEXT):
            column = reader.strings.setdefault(key, Column(key, self._spellings.moments))
            if column.spellings:
                findings[key] = column.look(strings(key), reader.readings.get(key))
        return (seen, findings), rows

    def _add(self, reader: JsonReader, found: _Found) -> bool:
        seen, findings = found
        reader.shapes = shapes.merged_fields([*reader.shapes.items(), *seen.items()])
        before, self._shapes = self._shapes, shapes.merged_fields([*self._shapes.items(), *seen.items()])
        readings = {} if self._declared else reader.readings
        holds = all([reader.strings[key].add(it, readings.get(key)) for key, it in findings.items()])
        return holds and (before == self._shapes or _outline(before) == _outline(self._shapes))

    def _choose(self, *, is_final: bool) -> Readings:
        if self._outline is None:  # in the order of the files, of which some may be inherited
            self._shapes = shapes.merged_fields(
                pair for each in self._readers for pair in each.shapes.items()
            )
        if self._outline != (outline := _outline(self._shapes)):
            if unseen := self._set_columns(is_final):
                blocks = ((reader, block) for reader in self._readers for block in reader.surveyed_blocks())
                for reader, _, (findings, _) in looked_at(blocks, lambda r, block: r.look(block, unseen)):
                    for key, finding in findings.items():
                        reader.columns[key].add(finding)
            self._outline = outline
        return choose({reader: reader.columns for reader in self._readers}, is_final=is_final)

    def _set_columns(self, is_final: bool) -> list[str]:
        """Returns the keys whose values are to be read from text that has yet to be looked at."""
        found, declared = self._shapes, self._declared
        if declared:
            spelled = {key.lower(): key for key in reversed(found)}
            keys = [name if name in found else spelled.get(name.lower(), name) for name in declared]
        else:
            keys = self.written_names = list(found)
        for reader in self._readers:
            reader.columns, reader.types = {}, {}
        named = zip(keys, field_names(declared or found), strict=True)
        unseen = [
            k for k, name in named if self._set_column(k, name, found.get(k, shapes.NULL), declared.get(name))
        ]
        if not is_final and (unseen or not keys):
            raise Unsettled
        if not keys:
            raise FileError(f'cannot read "{self._files[0].path}": it is empty, or its records have no keys')
        return unseen

    def _set_column(self, key: str, name: str, shape: Shape, declared: SqlType | None) -> bool:
        """In every file. True if its values are to be read from text that has yet to be looked at."""
        arrow = shapes.arrow_for(shape)
        is_guessed = declared is None and shape in (shapes.TEXT, shapes.MIXED)
        natural = HUGEINT if pa.types.is_decimal(arrow) else shapes.type_for(shape)
        type = None if is_guessed else declared or natural
        spellings = self._spellings.of(None) if shape == shapes.MIXED else self._spellings.moments
        if type == JSON:
            arrow, spellings = shapes.AS_JSON, []
        elif type is not None and type.includes(Kind.MAP):  # whose keys are no part of a shape
            arrow, spellings = shapes.AS_JSON, [Document(type)]
        elif type is not None:
            is_typed = type.is_nested == pa.types.is_nested(arrow) and arrow != shapes.TEXT
            is_typed &= not declared or type.is_nested or type == sql_type(arrow) or type.form is Form.FLOAT
            spellings = [] if is_typed else self._spellings.of(type)
            if not is_typed and (arrow == shapes.FLOAT or pa.types.is_nested(arrow)):
                arrow = shapes.TEXT  # as they were written
            arrow = shapes.with_json(arrow, type)
        for reader in self._readers:
            reader.types[key] = arrow
            if is_guessed and shape == shapes.TEXT:
                reader.columns[key] = reader.strings.setdefault(key, Column(key, spellings))
                reader.columns[key].name = name
            else:
                reader.columns[key] = Column(name, spellings, type)
        return shape == shapes.MIXED if is_guessed else len(spellings) > 1


def _outline(found: Mapping[str, Shape]) -> object:
    """All that the columns depend on."""
    return [(key, s if s in (shapes.NULL, shapes.MIXED) else shapes.type_for(s)) for key, s in found.items()]
