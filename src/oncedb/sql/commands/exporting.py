"""EXPORT DATABASE, IMPORT DATABASE and COPY FROM DATABASE. Each stands for a script of other statements."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from oncedb.datatypes.definitions import MACRO, SEQUENCE, TABLE_MACRO, NumberSequence
from oncedb.datatypes.names import quoted_if_needed, unique_names
from oncedb.errors import BindError, CatalogError, InvalidInputError, UnsupportedError
from oncedb.functions.text.collations import collation_named
from oncedb.sql.commands.assignments import given_fields
from oncedb.sql.commands.copy_attach import option_values, path_value
from oncedb.sql.commands.defaults import parse_expression
from oncedb.sql.context import Environment
from oncedb.sql.definitions import spelling
from oncedb.sql.definitions.spelling import name_sql, text_sql
from oncedb.sql.grammar.statements import TypeSyntax
from oncedb.sql.information_schema import columns_of_entry
from oncedb.sql.names import MAIN, Entry, Name, Schema, View
from oncedb.sql.parsing import ParsedStatement, parse
from oncedb.sql.statements import CopyDatabase, Export, Import
from oncedb.sql.syntax import is_query, span_of, unsupported

SCRIPTS = "schema.sql", "load.sql"
_DEFAULT_OPTIONS: Mapping[str, Mapping[str, object]] = {
    "csv": {"header": True, "delimiter": ",", "quote": '"'},
    "parquet": {},
}
_DEFINING = exp.Create, exp.Alter, TypeSyntax


class _Contents:
    """One database, as the statements that make it again."""

    def __init__(self, catalog: str, environment: Environment) -> None:
        self._catalog, self._environment = catalog, environment
        self._names = names = environment.context.names
        inventory = names.inventory()
        self._types = [each for each in inventory.types if each[0].schema.catalog == catalog]
        self._definitions = [each for each in inventory.definitions if each[0].schema.catalog == catalog]
        self._entries = [entry for entry in names.entries() if entry.name.schema.catalog == catalog]
        self.tables = [entry for entry in self._entries if not isinstance(entry.content, View)]
        for table in self.tables:  # a stranger's text must stay in its place within the script
            for _, sql in (*table.defaults, *table.rules.generated):
                parse_expression(sql)
            for _, collation in table.rules.collations:
                collation_named(collation)

    def columns(self, table: Entry) -> str:
        fields = spelling.fields_of(table, self._names)
        return spelling.columns_sql(fields, given_fields([], table, fields))

    def query(self, table: Entry) -> str:
        return f"SELECT {self.columns(table)} FROM {_full_name(table.name)}"

    def _split_keys(self, table: Entry) -> tuple[Entry, list[str]]:
        """A foreign key to a table that is not filled before its own is added once all are."""
        earlier = {each.name.stored for each in self.tables[: self.tables.index(table)]}
        late = [
            spelling.foreign_key(table, key, self._names)
            for key in table.foreign_keys
            if key.parent not in earlier
        ]
        early = tuple(key for key in table.foreign_keys if key.parent in earlier)
        return replace(table, foreign_keys=early), [
            f"ALTER TABLE {name_sql(table.name)} ADD {key.sql};" for key in late
        ]

    def before_rows(self) -> Iterator[str]:
        for schema in self._names.schemas():
            if schema.catalog == self._catalog and schema.name != MAIN:
                yield f"CREATE SCHEMA IF NOT EXISTS {quoted_if_needed(schema.name)};"
        yield from (f"CREATE TYPE {name_sql(name)} AS {type};" for name, type in self._types)
        made = [
            (name, spelling.definition_sql(name, it))
            for name, it in sorted(self._definitions, key=lambda each: each[1].kind != SEQUENCE)
        ]
        made += [(it.name, spelling.entry_sql(self._split_keys(it)[0], self._names)) for it in self.tables]
        for entry in self._entries:
            if isinstance(entry.content, View):
                if entry.content.dialect != "duckdb":
                    raise UnsupportedError(
                        f'copying view "{entry.name.name}", which is in the MySQL dialect, is not supported'
                    )
                made.append((entry.name, spelling.entry_sql(entry, self._names)))
        yield from _each_after_those_it_names(made)
        yield from (spelling.index_sql(it, index, self._names) for it in self.tables for index in it.indexes)
        yield from self._comments()

    def after_rows(self) -> Iterator[str]:
        yield from (sql for table in self.tables for sql in self._split_keys(table)[1])
        for name, it in self._definitions:
            # It was made at its last number.
            if isinstance(it, NumberSequence) and it.number(it.drawn) is None:
                yield f"SELECT nextval({text_sql(name_sql(name))});"

    def _comments(self) -> Iterator[str]:
        for name, it in self._definitions:
            if it.comment is not None:
                kind = {MACRO: "MACRO", TABLE_MACRO: "MACRO TABLE", SEQUENCE: "SEQUENCE"}[it.kind]
                yield f"COMMENT ON {kind} {name_sql(name)} IS {text_sql(it.comment)};"
        for entry in self._entries:
            owner, said = name_sql(entry.name), dict(entry.remarks.columns)
            if entry.remarks.whole is not None:
                kind = "VIEW" if isinstance(entry.content, View) else "TABLE"
                yield f"COMMENT ON {kind} {owner} IS {text_sql(entry.remarks.whole)};"
            for at, (field, _) in enumerate(columns_of_entry(entry, self._environment) if said else ()):
                if at in said:
                    yield f"COMMENT ON COLUMN {owner}.{quoted_if_needed(field.name)} IS {text_sql(said[at])};"


def _each_after_those_it_names(made: Sequence[tuple[Name, str]]) -> list[str]:
    """A view that was replaced may read one that is newer than it."""
    by_name: dict[str, list[tuple[Name, str]]] = {}
    for name, sql in made:
        by_name.setdefault(name.name.lower(), []).append((name, sql))
    seen, ordered = set[str](), list[str]()

    def place(owner: Name, sql: str) -> None:
        if sql in seen:
            return
        seen.add(sql)
        parsed, *more = parse(sql)
        if more:
            raise BindError(f'the stored definition of "{owner.name}" is more than one statement')
        for node in parsed.tree.find_all(exp.Table, exp.Anonymous):
            named = by_name.get(node.name.lower(), [])
            schema = (node.text("db") or owner.schema.name).lower()
            for each in [each for each in named if each[0].schema.name.lower() == schema] or named:
                place(*each)
        ordered.append(sql)

    for each in made:
        place(*each)
    return ordered


def catalog_named(node: exp.Expr | None, environment: Environment) -> str:
    """Of a database. By default, the one in use."""
    names = environment.context.names
    catalogs = {catalog.lower(): catalog for catalog in names.inventory().places}
    if node is None:
        return catalogs.get(names.current_schema().catalog.lower()) or names.schemas()[0].catalog
    if node.name.lower() not in catalogs:
        raise CatalogError(f'database "{node.name}" does not exist', span=span_of(node))
    return catalogs[node.name.lower()]


def _folder(node: exp.Expr, environment: Environment) -> str:
    statement = f"{node.args['verb'].upper()} DATABASE"
    if "://" in (folder := path_value(node.expression, statement, environment)):
        raise unsupported(node, f"{statement} with a URL")
    if "\0" in folder:
        raise BindError("a path cannot have a NUL character in it")
    return folder


def _options_sql(options: Mapping[str, object]) -> str:
    def value_sql(value: object) -> str:
        if isinstance(value, list):
            return f"({', '.join(map(value_sql, value))})"
        return str(value).lower() if isinstance(value, int | float) else text_sql(str(value))

    return ", ".join(f"{name} {value_sql(value)}" for name, value in options.items())


def bind_export(node: exp.Expr, environment: Environment) -> Export:
    folder, catalog = _folder(node, environment), catalog_named(node.this, environment)
    given = option_values(node.expressions, "EXPORT DATABASE", environment)
    if (format := str(given.pop("format", "csv")).lower()) not in _DEFAULT_OPTIONS:
        raise unsupported(node, f"EXPORT DATABASE in the format {format}")
    if "partition_by" in given:
        raise unsupported(node, "PARTITION_BY in EXPORT DATABASE")
    given = {"delimiter" if name in ("delim", "sep") else name: value for name, value in given.items()}
    writing = {"format": format, **_DEFAULT_OPTIONS[format], **given}
    reading: dict[str, object] = {"format": format}
    if format == "csv":
        reading = {name: it for name, it in writing.items() if name != "force_quote"} | {
            "allow_quoted_nulls": False
        }
    contents, copies, loads = _Contents(catalog, environment), [], []
    stems = unique_names(re.sub(r"[^a-z0-9]", "_", it.name.stored.lower())[:200] for it in contents.tables)
    for table, stem in zip(contents.tables, stems, strict=True):
        name, path = name_sql(table.name), text_sql(os.path.join(folder, f"{stem}.{format}"))
        copies.append(f"COPY ({contents.query(table)}) TO {path} ({_options_sql(writing)})")
        loads.append(f"COPY {name} FROM {path} ({_options_sql(reading)});")
    texts = (
        "".join(f"{sql}\n" for sql in part)
        for part in (contents.before_rows(), [*loads, *contents.after_rows()])
    )
    return Export(folder, tuple(copies), tuple(zip(SCRIPTS, texts, strict=True)))


def _full_name(name: Name) -> str:
    return ".".join(map(quoted_if_needed, (*name.schema, name.name)))


def bind_import(node: exp.Expr, environment: Environment) -> Import:
    return Import(_folder(node, environment))


def imported(text: str, folder: str) -> Iterator[ParsedStatement]:
    """The statements of one of the `SCRIPTS`. Its files are in `folder`, wherever they were written."""
    for parsed in parse(text):
        tree = parsed.tree
        if isinstance(tree, exp.Copy) and tree.args["kind"] and tree.args["files"][0].is_string:
            file = re.split(r"[/\\]", tree.args["files"][0].name)[-1]
            tree = tree.copy()
            tree.set("files", [exp.Literal.string(os.path.join(folder, file))])
            options = tree.args["params"]
            if any(each.name == "format" and each.expression.name.lower() == "parquet" for each in options):
                # The rest were for writing.
                tree.set("params", [each for each in options if each.name == "format"])
            yield parsed.with_tree(tree)
        elif is_query(tree) or tree.args.get("verb") in ("create", "comment") or isinstance(tree, _DEFINING):
            yield parsed
        else:
            error = InvalidInputError(
                "an export holds only definitions, and COPY FROM its own files", span=span_of(tree)
            )
            error.sql = parsed.text
            raise error


def bind_copy_database(node: exp.Expr, environment: Environment) -> CopyDatabase:
    source, target = (catalog_named(each, environment) for each in (node.this, node.expression))
    if source == target:
        raise BindError("a database cannot be copied into itself", span=span_of(node))
    contents, part = _Contents(source, environment), node.text("kind")
    rows = [
        f"INSERT INTO {_full_name(Name(Schema(target, it.name.schema.name), it.name.name))} "
        f"({contents.columns(it)}) {contents.query(it)}"
        for it in contents.tables
        if part != "schema"
    ]
    script = rows if part == "data" else [*contents.before_rows(), *rows, *contents.after_rows()]
    return CopyDatabase(Schema(target, MAIN), tuple(script))
