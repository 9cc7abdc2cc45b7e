"""`information_schema` with MySQL's tables, columns and names of types, which its drivers read."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from oncedb.columns.tables import Field
from oncedb.datatypes.keywords import KEYWORDS, RESERVED
from oncedb.datatypes.types import BIGINT, VARCHAR, Datum, Kind, SqlType
from oncedb.plan.nodes import Query
from oncedb.sql.context import Environment
from oncedb.sql.information_schema import columns_of_entry, constant_rows, sorted_entries, table_named
from oncedb.sql.mysql.catalog import COLLATION, database_name, descriptions, foreign_key_name, keys
from oncedb.sql.names import TEMPORARY, Entry, Name, View

Rows = Iterator[Mapping[str, Datum]]  # a column that a row lacks is NULL

_LONGEST = 2**32 - 1
_TEXT = {"character_set_name": "utf8mb4", "collation_name": COLLATION}


def _place(entry: Entry) -> dict[str, Datum]:
    catalog, database = entry.name.schema.catalog, database_name(entry.name.schema)
    return {
        **{f"{of}_catalog": catalog for of in ("table", "constraint", "unique_constraint")},
        **{f"{of}_schema": database for of in ("table", "constraint", "index")},
        "table_name": entry.name.name,
    }


def _fields(entry: Entry, environment: Environment) -> Sequence[Field]:
    return [field for field, _ in columns_of_entry(entry, environment)]


def _schemata(environment: Environment) -> Rows:
    for schema in sorted(environment.context.names.schemas()):
        names = {"catalog_name": schema.catalog, "schema_name": database_name(schema)}
        if schema != TEMPORARY:
            yield names | {f"default_{name}": value for name, value in _TEXT.items()}


def _tables(environment: Environment) -> Rows:
    for entry in sorted_entries(environment):
        if isinstance(entry.content, View) or entry.content.source == "registered":
            yield _place(entry) | {"table_type": "VIEW", "table_comment": ""}
        else:
            kind = "TEMPORARY" if entry.name.schema == TEMPORARY else "BASE TABLE"
            storage = {"engine": "OnceDB", "table_collation": COLLATION, "create_options": ""}
            yield _place(entry) | storage | {"table_type": kind, "table_comment": ""}


def _views(environment: Environment) -> Rows:
    for entry in sorted_entries(environment):
        if isinstance(entry.content, View):
            ways = {"check_option": "NONE", "is_updatable": "NO"}
            yield _place(entry) | ways | {"view_definition": entry.content.sql}


def _columns(environment: Environment) -> Rows:
    for entry in sorted_entries(environment):
        fields = _fields(entry, environment)
        for position, (field, column) in enumerate(zip(fields, descriptions(entry, fields), strict=True), 1):
            yield {
                **_place(entry),
                "column_name": column.name,
                "ordinal_position": position,
                "column_default": column.default,
                "is_nullable": column.nullable,
                "data_type": re.split("[ (]", column.type)[0],
                **_sizes(field.type, column.type),
                "column_type": column.type,
                "column_key": column.key,
                "privileges": "select",
                **dict.fromkeys(("extra", "column_comment", "generation_expression"), ""),
            }


def _sizes(type: SqlType, name: str) -> Mapping[str, Datum]:
    if name in ("longtext", "longblob"):
        lengths = dict.fromkeys(("character_maximum_length", "character_octet_length"), _LONGEST)
        return {**lengths, **(_TEXT if name == "longtext" else {})}
    if type.kind in (Kind.FLOAT, Kind.DOUBLE):
        return {"numeric_precision": 12 if type.kind is Kind.FLOAT else 22}
    if type.is_numeric or type.kind is Kind.BOOLEAN:
        digits = 3 if type.kind is Kind.BOOLEAN else len(str(type.bounds[1]))
        return {"numeric_precision": digits, "numeric_scale": type.scale}
    return {"datetime_precision": 6} if name.endswith("(6)") else {}


def _key_columns(environment: Environment) -> Rows:
    """Of primary and unique keys, and of indexes."""
    for entry in sorted_entries(environment):
        fields = () if isinstance(entry.content, View) else _fields(entry, environment)
        columns = list(descriptions(entry, fields))
        for key in keys(entry, fields):
            for position, field in enumerate(key.fields, 1):
                yield {
                    **_place(entry),
                    **dict.fromkeys(("index_name", "constraint_name"), key.name),
                    **dict.fromkeys(("seq_in_index", "ordinal_position"), position),
                    **dict.fromkeys(("is_visible", "enforced"), "YES"),
                    **dict.fromkeys(("comment", "index_comment"), ""),
                    "constraint_type": key.kind.replace("UNIQUE KEY", "UNIQUE"),
                    "non_unique": int(key.kind == "KEY"),
                    "column_name": fields[field].name,
                    "nullable": columns[field].nullable.replace("NO", ""),
                    "index_type": "HASH",
                }


def _foreign_key_columns(environment: Environment) -> Rows:
    for entry in sorted_entries(environment):
        for number, reference in enumerate(entry.foreign_keys):
            name = Name.of_stored(entry.name.schema.catalog, reference.parent)
            parent = environment.context.names.find(name)
            assert parent
            own, theirs = _fields(entry, environment), _fields(parent, environment)
            targets = (
                key.name for key in keys(parent, theirs) if {*key.fields} == {*reference.parent_fields}
            )
            shared = {
                **_place(entry),
                **dict.fromkeys(
                    ("referenced_table_schema", "unique_constraint_schema"), database_name(name.schema)
                ),
                **dict.fromkeys(("update_rule", "delete_rule"), "NO ACTION"),
                "constraint_name": foreign_key_name(entry, number),
                "constraint_type": "FOREIGN KEY",
                "enforced": "YES" if reference.enforced else "NO",
                "referenced_table_name": parent.name.name,
                "unique_constraint_name": next(targets, None),
                "match_option": "NONE",
            }
            pairs = zip(reference.fields, reference.parent_fields, strict=True)
            for position, (field, target) in enumerate(pairs, 1):
                yield {
                    **shared,
                    **dict.fromkeys(("ordinal_position", "position_in_unique_constraint"), position),
                    "column_name": own[field].name,
                    "referenced_column_name": theirs[target].name,
                }


def _constraint_columns(environment: Environment) -> Rows:
    yield from (row for row in _key_columns(environment) if not row["non_unique"])
    yield from _foreign_key_columns(environment)


def _first_columns(rows: Callable[[Environment], Rows]) -> Callable[[Environment], Rows]:
    return lambda environment: (row for row in rows(environment) if row["ordinal_position"] == 1)


def _keywords(environment: Environment) -> Rows:
    return ({"word": word.upper(), "reserved": int(word in RESERVED)} for word in sorted(KEYWORDS))


_TABLE = "table_catalog table_schema table_name"
_CONSTRAINT = "constraint_catalog constraint_schema constraint_name"
# A column marked `#` holds integers, and any other text.
_TABLES: dict[str, tuple[str, Callable[[Environment], Rows]]] = {
    "schemata": ("catalog_name schema_name default_character_set_name default_collation_name", _schemata),
    "tables": (
        f"{_TABLE} table_type engine row_format #table_rows #avg_row_length #data_length #index_length "
        "#auto_increment create_time update_time table_collation create_options table_comment",
        _tables,
    ),
    "views": (f"{_TABLE} view_definition check_option is_updatable", _views),
    "columns": (
        f"{_TABLE} column_name #ordinal_position column_default is_nullable data_type "
        "#character_maximum_length #character_octet_length #numeric_precision #numeric_scale "
        "#datetime_precision character_set_name collation_name column_type column_key extra privileges "
        "column_comment generation_expression",
        _columns,
    ),
    "statistics": (
        f"{_TABLE} #non_unique index_schema index_name #seq_in_index column_name collation #cardinality "
        "#sub_part packed nullable index_type comment index_comment is_visible expression",
        _key_columns,
    ),
    "key_column_usage": (
        f"{_CONSTRAINT} {_TABLE} column_name #ordinal_position #position_in_unique_constraint "
        "referenced_table_schema referenced_table_name referenced_column_name",
        _constraint_columns,
    ),
    "table_constraints": (
        f"{_CONSTRAINT} table_schema table_name constraint_type enforced",
        _first_columns(_constraint_columns),
    ),
    "referential_constraints": (
        f"{_CONSTRAINT} unique_constraint_catalog unique_constraint_schema unique_constraint_name "
        "match_option update_rule delete_rule table_name referenced_table_name",
        _first_columns(_foreign_key_columns),
    ),
    "routines": (
        "specific_name routine_catalog routine_schema routine_name routine_type routine_comment",
        lambda _: iter(()),
    ),
    "keywords": ("word #reserved", _keywords),
}


def bind_information_schema(name: str, environment: Environment) -> Query:
    listed, rows = table_named(name, _TABLES)
    columns = {word.lstrip("#"): BIGINT if word.startswith("#") else VARCHAR for word in listed.split()}
    return constant_rows(columns, (list(map(row.get, columns)) for row in rows(environment)))
