"""What `read_csv` was told."""

from __future__ import annotations

from oncedb.datatypes.types import VARCHAR, SqlType
from oncedb.errors import BindError, InvalidInputError, UnsupportedError
from oncedb.sources.options import FileOptions
from oncedb.sources.text.columns import Spellings
from oncedb.sources.text.spellings import Convention


class CsvOptions:
    """None is for us to find out."""

    def __init__(self, options: FileOptions, *, skips_bad: bool) -> None:
        self.delimiter, self.quote = options.delimiter(), options.character("quote")
        self.escape, self.comment = options.character("escape"), options.character("comment") or ""
        self.skip, self.footer = options.integer("skip"), options.integer("skip_footer")
        self.header_rows = options.integer("header_rows", least=1)
        self.header = options.flag("header")
        self.columns = options.named_types("columns") or {}
        if options.flag("auto_detect") is False:
            if not self.columns:
                raise BindError('with auto_detect = false, read_csv needs the option "columns"')
            self.delimiter, self.escape = self.delimiter or ",", self.escape or ""
            self.skip, self.header = self.skip or 0, bool(self.header)
        self.header = True if self.header_rows else self.header
        self.seeks_titles = self.skip is None and self.header is not False
        self.seeks_header = self.seeks_titles and not (self.header_rows or self.comment)
        quote, taken = '"' if self.quote is None else self.quote, set(self.delimiter or "")
        if taken & {quote, self.escape, self.comment} or self.comment == quote != "":
            raise InvalidInputError("the delimiter, the quote and the start of a comment must all differ")

        self.pads, self.skips_bad = options.flag("null_padding"), skips_bad
        self.skips_empty = options.flag("skip_empty_rows") is not False
        self.longest_row = options.integer("max_line_size", "maximum_line_size", least=1)
        self.line_end, self.is_strict = options.line_end(), options.flag("strict_mode")
        if self.is_strict is False:
            hint = "Say what to allow, with null_padding = true, ignore_errors = true or quote = ''."
            raise UnsupportedError("the option strict_mode = false is not supported", hint=hint)

        nulls = options.texts("nullstr", "null")
        self.nulls, self.has_markers = [""] if nulls is None else nulls, nulls is None
        self.quoted_nulls = options.flag("allow_quoted_nulls")
        self.never_null = [name.lower() for name in options.texts("force_not_null") or ()]
        self.trims = options.flag("trim") is not False
        self.unescapes = options.flag("escape_formulas") is not False
        point, group = options.choice("decimal_separator", among=(".", ",")), options.text("thousands")
        if group and (len(group) > 1 or group.isalnum() or group == point):
            raise options.invalid("thousands", group, "one character, other than the decimal separator")
        point = point or ("," if group == "." else "." if group else None)
        self.spellings = Spellings(options, [Convention(mark) for mark in point or ".,"], group)

        names = options.texts("names", "column_names")
        types = options.types("types", "dtypes", "column_types")
        if self.columns and (names or types):
            raise BindError('the option "columns" cannot be given with "names" or "types"')
        self.names, self.normalizes = names or list(self.columns), options.flag("normalize_names")
        self.types: dict[str | int, SqlType] = {**(types or {}), **dict(enumerate(self.columns.values()))}
        self.default_type = VARCHAR if options.flag("all_varchar") else None
        options.without_effect("files_to_sniff")
        options.finish()
