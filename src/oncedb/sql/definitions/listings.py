"""The catalog as DuckDB's table functions show it: `duckdb_tables()`, `pragma_table_info` and their kin."""

from __future__ import annotations

import platform
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from sqlglot import exp
from xxhash import xxh3_64_intdigest

from oncedb.columns.datum import show
from oncedb.columns.nested_datum import pack
from oncedb.datatypes.definitions import Macro, NumberSequence
from oncedb.datatypes.type_names import parse_type
from oncedb.errors import BindError
from oncedb.functions.aggregates.basic import AGGREGATES
from oncedb.functions.families import all_functions
from oncedb.functions.windows import WINDOW_FUNCTIONS
from oncedb.plan.nodes import Query
from oncedb.sql.context import Environment
from oncedb.sql.definitions import spelling
from oncedb.sql.definitions.macros import parsed_macro
from oncedb.sql.expressions.calls import DUCKDB_VERSION
from oncedb.sql.grammar.scripts import BUILT_IN_EXTENSIONS
from oncedb.sql.information_schema import columns_of_entry, constant_rows, numeric_precision, sorted_entries
from oncedb.sql.lookup import find_entry, named_in, unknown_table
from oncedb.sql.names import MAIN, TEMPORARY, Entry, Name, Schema, View
from oncedb.sql.queries.table_functions import python_value
from oncedb.version import __version__

Rows = Iterator[Mapping[str, Any]]  # a column that a row lacks is NULL, and a list is a Python one


class _Listing(NamedTuple):
    columns: str  # each is VARCHAR, unless a colon and another type follow
    rows: Callable[..., Rows]
    takes_table: bool = False


LISTINGS: dict[str, _Listing] = {}
_SYSTEM = Schema("system", MAIN)  # of what is built in
_AS_DUCKDB_SPELLS = {"timezone": "TimeZone", "calendar": "Calendar"}
_IN_SCHEMA = "database_name database_oid:BIGINT schema_name schema_oid:BIGINT"
_IN_TABLE = f"{_IN_SCHEMA} table_name table_oid:BIGINT"
_TAGS = "tags:MAP(VARCHAR,VARCHAR)"
_FLAGS = f"comment {_TAGS} internal:BOOLEAN temporary:BOOLEAN"


def _listing(
    names: str, columns: str, takes_table: bool = False
) -> Callable[[Callable[..., Rows]], Callable[..., Rows]]:
    def declare(rows: Callable[..., Rows]) -> Callable[..., Rows]:
        LISTINGS.update(dict.fromkeys(names.split(), _Listing(columns, rows, takes_table)))
        return rows

    return declare


def bind_listing(call: exp.Anonymous, environment: Environment) -> Query:
    listing, arguments = LISTINGS[call.name.lower()], []
    if len(call.expressions) != listing.takes_table:
        raise BindError(
            f"{call.name} takes {'the name of a table' if listing.takes_table else 'no arguments'}"
        )
    for node in call.expressions:
        table = named_in(str(python_value(node, f"the arguments of {call.name}", environment)))
        if not (entry := find_entry(table, environment)):
            raise unknown_table(table, environment)
        arguments.append(entry)
    declared = (column.partition(":") for column in listing.columns.split())
    columns = {name: parse_type(type or "VARCHAR") for name, _, type in declared}
    rows = [
        [pack(row.get(name, ()), type) if type.is_nested else row.get(name) for name, type in columns.items()]
        for row in listing.rows(environment, *arguments)
    ]
    return constant_rows(columns, rows)


def _oid(*path: str) -> int:
    """A number that follows from the name, so that the listings can be joined on it."""
    return xxh3_64_intdigest(repr([part.lower() for part in path]).encode(errors="replace")) >> 12


def _in(schema: Schema) -> dict[str, object]:
    place = {"database_name": schema.catalog, "schema_name": schema.name, "temporary": schema == TEMPORARY}
    return place | {"database_oid": _oid(schema.catalog), "schema_oid": _oid(*schema), "internal": False}


def _named(kind: str, name: Name) -> dict[str, object]:
    number = _oid(*name.schema, name.name, "table" if kind == "view" else kind)
    return _in(name.schema) | {f"{kind}_name": name.name, f"{kind}_oid": number}


def _is_view(entry: Entry) -> bool:
    return isinstance(entry.content, View) or entry.content.source == "registered"


def _tables_only(environment: Environment) -> list[Entry]:
    return [entry for entry in sorted_entries(environment) if not _is_view(entry)]


@_listing(
    "duckdb_tables",
    f"{_IN_TABLE} {_FLAGS} has_primary_key:BOOLEAN estimated_size:BIGINT column_count:BIGINT "
    "index_count:BIGINT check_constraint_count:BIGINT sql",
)
def _tables(environment: Environment) -> Rows:
    names = environment.context.names
    for entry in _tables_only(environment):
        assert not isinstance(entry.content, View)
        table = names.table(entry.content)
        keys = bool(entry.primary_key) + len(entry.unique_keys) + len(entry.foreign_keys)
        yield _named("table", entry.name) | {
            "comment": entry.remarks.whole,
            "has_primary_key": bool(entry.primary_key),
            "estimated_size": table.rows - getattr(table, "deleted", 0),
            "column_count": len(table.fields),
            "index_count": keys + len(entry.indexes),
            "check_constraint_count": len(entry.rules.checks),
            "sql": spelling.entry_sql(entry, names),
        }


@_listing(
    "duckdb_views",
    f"{_IN_SCHEMA} view_name view_oid:BIGINT {_FLAGS} column_count:BIGINT sql is_bound:BOOLEAN",
)
def _views(environment: Environment) -> Rows:
    for entry in filter(_is_view, sorted_entries(environment)):
        count = len(columns_of_entry(entry, environment))
        sql = spelling.entry_sql(entry, environment.context.names) if isinstance(entry.content, View) else ""
        yield _named("view", entry.name) | {
            "comment": entry.remarks.whole,
            "column_count": count,
            "sql": sql,
            "is_bound": count > 0,
        }


@_listing(
    "duckdb_columns",
    f"{_IN_TABLE} column_name column_index:INTEGER comment internal:BOOLEAN column_default "
    "is_nullable:BOOLEAN data_type data_type_id:BIGINT character_maximum_length:INTEGER "
    f"numeric_precision:INTEGER numeric_precision_radix:INTEGER numeric_scale:INTEGER {_TAGS} "
    "is_generated:BOOLEAN generation_expression",
)
def _columns(environment: Environment) -> Rows:
    digits = "numeric_precision", "numeric_precision_radix", "numeric_scale"
    for entry in sorted_entries(environment):
        generated, said = dict(entry.rules.generated), dict(entry.remarks.columns)
        for at, (field, declared) in enumerate(columns_of_entry(entry, environment)):
            yield (
                _named("table", entry.name)
                | dict(zip(digits, numeric_precision(field.type), strict=True))
                | {
                    "column_name": field.name,
                    "column_index": at + 1,
                    "comment": said.get(at),
                    "column_default": generated.get(at, declared.default),
                    "is_nullable": declared.nullable,
                    "data_type": str(field.type),
                    "is_generated": at in generated,
                    "generation_expression": generated.get(at),
                }
            )


@_listing(
    "duckdb_constraints",
    f"{_IN_TABLE} constraint_index:BIGINT constraint_type constraint_text expression "
    "constraint_column_indexes:BIGINT[] constraint_column_names:VARCHAR[] constraint_name referenced_table "
    "referenced_column_names:VARCHAR[]",
)
def _constraints(environment: Environment) -> Rows:
    names, count = environment.context.names, 0
    endings = {
        "PRIMARY KEY": "pkey",
        "UNIQUE": "key",
        "CHECK": "check",
        "FOREIGN KEY": "fkey",
        "NOT NULL": "not_null",
    }
    for entry in _tables_only(environment):
        fields = spelling.fields_of(entry, names)
        not_null = (spelling.Constraint("NOT NULL", [at], "NOT NULL") for at in sorted(entry.not_null))
        for it in (*spelling.constraints(entry, names), *not_null):
            columns = [fields[at].name for at in it.fields]
            yield _named("table", entry.name) | {
                "constraint_index": count,
                "constraint_type": it.kind,
                "constraint_text": it.sql,
                "expression": it.expression,
                "constraint_column_indexes": it.fields,
                "constraint_column_names": columns,
                "constraint_name": "_".join(
                    [entry.name.name, *map(str.lower, (*columns, *it.parent_columns)), endings[it.kind]]
                ),
                "referenced_table": it.parent,
                "referenced_column_names": it.parent_columns,
            }
            count += 1


@_listing(
    "duckdb_indexes",
    f"{_IN_SCHEMA} index_name index_oid:BIGINT table_name table_oid:BIGINT comment {_TAGS} "
    "is_unique:BOOLEAN is_primary:BOOLEAN expressions sql",
)
def _indexes(environment: Environment) -> Rows:
    names = environment.context.names
    for entry in _tables_only(environment):
        for index in entry.indexes:
            columns = spelling.columns_sql(spelling.fields_of(entry, names), index.fields)
            yield (
                _named("table", entry.name)
                | _named("index", entry.name._replace(name=index.name))
                | {
                    "is_unique": index.unique,
                    "is_primary": False,
                    "expressions": f"[{columns}]",
                    "sql": spelling.index_sql(entry, index, names),
                }
            )


@_listing(
    "duckdb_schemas",
    f"oid:BIGINT database_name database_oid:BIGINT schema_name comment {_TAGS} internal:BOOLEAN sql "
    "parent_schema parent_schema_oid:BIGINT",
)
def _schemas(environment: Environment) -> Rows:
    for schema in sorted([*environment.context.names.schemas(), _SYSTEM]):
        yield _in(schema) | {"oid": _oid(*schema), "internal": schema.name == MAIN}


@_listing(
    "duckdb_databases",
    f"database_name database_oid:BIGINT path comment {_TAGS} internal:BOOLEAN type readonly:BOOLEAN "
    "encrypted:BOOLEAN cipher options:MAP(VARCHAR,VARCHAR)",
)
def _databases(environment: Environment) -> Rows:
    names = environment.context.names
    places = names.inventory().places
    for catalog in sorted({schema.catalog for schema in (*names.schemas(), _SYSTEM)}):
        is_internal = catalog in (TEMPORARY.catalog, _SYSTEM.catalog)
        is_git = catalog not in places and not is_internal
        path, read_only = places.get(catalog, (None, is_git))
        yield {
            "database_name": catalog,
            "database_oid": _oid(catalog),
            "path": path,
            "internal": is_internal,
            "type": "git" if is_git else "oncedb",
            "readonly": read_only,
            "encrypted": False,
        }


@_listing(
    "duckdb_sequences",
    f"{_IN_SCHEMA} sequence_name sequence_oid:BIGINT comment {_TAGS} temporary:BOOLEAN start_value:BIGINT "
    "min_value:BIGINT max_value:BIGINT increment_by:BIGINT cycle:BOOLEAN last_value:BIGINT sql",
)
def _sequences(environment: Environment) -> Rows:
    for name, it in sorted(environment.context.names.inventory().definitions, key=lambda each: each[0]):
        if isinstance(it, NumberSequence):
            yield _named("sequence", name) | {
                "comment": it.comment,
                "start_value": it.start,
                "min_value": it.least,
                "max_value": it.greatest,
                "increment_by": it.step,
                "cycle": it.cycles,
                "last_value": it.number(it.drawn - 1) if it.drawn else None,
                "sql": spelling.definition_sql(name, it),
            }


@_listing(
    "duckdb_functions",
    "database_name database_oid schema_name function_name alias_of function_type description comment "
    f"{_TAGS} return_type parameters:VARCHAR[] parameter_types:VARCHAR[] varargs macro_definition "
    "has_side_effects:BOOLEAN internal:BOOLEAN extension_name function_oid:BIGINT examples:VARCHAR[] "
    "stability categories:VARCHAR[]",
)
def _functions(environment: Environment) -> Rows:
    """A row for each form of a macro, and for each signature of a built-in function."""
    for name, it in sorted(environment.context.names.inventory().definitions, key=lambda each: each[0]):
        for form in parsed_macro(it.sql).tree.expressions if isinstance(it, Macro) else ():
            yield _function(name) | {
                "function_type": it.kind.replace(" ", "_"),
                "comment": it.comment,
                "parameters": [each.name for each in form.expressions],
                "macro_definition": form.meta["sql"],
            }
    tables: dict[str, Mapping[str, Any]] = {
        "scalar": all_functions(),
        "aggregate": AGGREGATES,
        "window": WINDOW_FUNCTIONS,
    }
    for kind, table in tables.items():
        for function, declared in sorted(table.items()):
            row = _function(Name(_SYSTEM, function)) | {"function_type": kind, "internal": True}
            row |= {
                "description": declared.about,
                "alias_of": None if function == declared.name else declared.name,
            }
            for signature in getattr(declared, "signatures", ["->"]) if declared.about else ():
                takes, _, gives = (part.strip() for part in signature.partition("->"))
                yield row | {
                    "parameter_types": takes.split(", ") if takes else [],
                    "return_type": gives or None,
                }


def _function(name: Name) -> dict[str, object]:
    return _named("function", name) | {"database_oid": str(_oid(name.schema.catalog))}


@_listing(
    "duckdb_types",
    f"{_IN_SCHEMA} type_oid:BIGINT type_name logical_type comment {_TAGS} internal:BOOLEAN labels:VARCHAR[]",
)
def _types(environment: Environment) -> Rows:
    """Only those of CREATE TYPE."""
    for name, type in sorted(environment.context.names.inventory().types, key=lambda each: each[0]):
        yield _named("type", name) | {"logical_type": type.named_kind.value, "labels": type.labels}


@_listing("duckdb_settings", "name value description input_type scope aliases:VARCHAR[]")
def _settings(environment: Environment) -> Rows:
    for name, it in sorted(environment.context.names.inventory().settings.items()):
        yield {
            "name": _AS_DUCKDB_SPELLS.get(name, name),
            "scope": "LOCAL",
            "value": None if it.value is None else show(it.value, it.type),
            "input_type": str(it.type),
        }


@_listing("duckdb_variables", "name value type")
def _variables(environment: Environment) -> Rows:
    for name, it in environment.context.names.inventory().variables.items():
        yield {"name": name, "value": show(it.value, it.type), "type": str(it.type)}


@_listing(
    "duckdb_extensions",
    "extension_name loaded:BOOLEAN installed:BOOLEAN install_path description aliases:VARCHAR[] "
    "extension_version install_mode installed_from signature_key_fingerprint",
)
def _extensions(_: Environment) -> Rows:
    for name in BUILT_IN_EXTENSIONS:
        yield {"extension_name": name, "loaded": True, "installed": True, "install_path": "(BUILT-IN)"}


@_listing("sqlite_master sqlite_schema", "type name tbl_name rootpage:INTEGER sql")
def _sqlite_master(environment: Environment) -> Rows:
    for kind, rows in (("table", _tables), ("view", _views), ("index", _indexes)):
        for row in rows(environment):
            name = row[f"{kind}_name"]
            yield {
                "type": kind,
                "name": name,
                "tbl_name": row.get("table_name", name),
                "rootpage": 0,
                "sql": row["sql"],
            }


@_listing(
    "pragma_table_info", "cid:INTEGER name type notnull:BOOLEAN dflt_value pk:BOOLEAN", takes_table=True
)
def _table_info(environment: Environment, entry: Entry) -> Rows:
    for at, (field, declared) in enumerate(columns_of_entry(entry, environment)):
        default = dict(entry.rules.generated).get(at, declared.default)
        yield {
            "cid": at,
            "name": field.name,
            "type": str(field.type),
            "notnull": not declared.nullable,
            "dflt_value": default,
            "pk": declared.key == "PRI",
        }


@_listing("pragma_show", "column_name column_type null key default extra", takes_table=True)
def _show(environment: Environment, entry: Entry) -> Rows:
    for field, declared in columns_of_entry(entry, environment):
        null = "YES" if declared.nullable else "NO"
        yield {
            "column_name": field.name,
            "column_type": str(field.type),
            "null": null,
            "key": declared.key,
            "default": declared.default,
        }


@_listing("pragma_database_list", "seq:BIGINT name file")
def _database_list(environment: Environment) -> Rows:
    for catalog, place in environment.context.names.inventory().places.items():
        yield {"seq": _oid(catalog), "name": catalog, "file": place.path}


@_listing("pragma_version", "library_version source_id codename")
def _version(_: Environment) -> Rows:
    yield {"library_version": DUCKDB_VERSION, "source_id": __version__, "codename": "OnceDB"}


@_listing("pragma_platform", "platform")
def _platform(_: Environment) -> Rows:
    machine = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    yield {"platform": f"{platform.system().lower().replace('darwin', 'osx')}_{machine}"}


# Those that can be named without parentheses.
VIEWS = {
    *(f"duckdb_{each}" for each in ("tables", "views", "columns", "constraints", "indexes", "types")),
    *("sqlite_master", "sqlite_schema", "pragma_database_list"),
}
