"""The tables that Ibis's suite reads. Its package lacks the large ones, so those are made up here."""

import ibis
from ibis.backends.conftest import TEST_TABLES
from ibis.backends.tests import data

ALL_TYPES = """
    SELECT i AS id, i % 2 = 0 AS bool_col, (i % 10)::TINYINT AS tinyint_col,
        (i % 10)::SMALLINT AS smallint_col, (i % 10)::INTEGER AS int_col,
        i % 10 * 10 AS bigint_col, (i % 10 * 1.1)::FLOAT AS float_col,
        i % 10 * 10.1::DOUBLE AS double_col, strftime(day, '%m/%d/%y') AS date_string_col,
        (i % 10)::VARCHAR AS string_col,
        day + to_minutes(i % 310) + to_milliseconds(i % 310 * 450) AS timestamp_col,
        year(day) AS year, month(day) AS month
    FROM (SELECT i, DATE '2009-01-01' + (i // 10)::INTEGER AS day FROM range(7300) r(i))
    ORDER BY i * 37 % 7300
"""
# Columns whose values the tests name. The others are filled by their type.
CHOSEN = {
    "playerID": "'player' || i % 700",
    "yearID": "2009 + i % 7",
    "lgID": "['AL', 'NL', 'ML'][1 + i % 3]",
    "cut": "['Ideal', 'Premium', 'Good', 'Very Good', 'Fair'][1 + i % 5]",
    "color": "chr((68 + i % 7)::INTEGER)",
}
MAPS = """
    CREATE TABLE map AS FROM (
        VALUES (1::BIGINT, MAP {'a': 1::BIGINT, 'b': 2, 'c': 3}), (2, MAP {'d': 4, 'e': 5, 'f': 6})
    ) t(idx, kv)
"""
SMALL = {
    "array_types": (
        data.array_types,
        {
            "x": "array<int64>",
            "y": "array<string>",
            "z": "array<float64>",
            "grouper": "string",
            "scalar_column": "float64",
            "multi_dim": "array<array<int64>>",
        },
    ),
    "struct": (data.struct_types, {"abc": "struct<a: float64, b: string, c: int64>"}),
    "json_t": (data.json_types.reset_index(names="rowid"), {"rowid": "int64", "js": "json"}),
    "win": (data.win, {"g": "string", "x": "!int64", "y": "int64"}),
    "topk": (data.topk, {"x": "int64"}),
}


def _filled(schema):
    def value(place, name, type):
        number = f"(i * {2 * place + 7} + i // {place + 3}) % 101"
        plain = f"'{name}' || {number} % 9" if type.is_string() else f"1 + {number}"
        return CHOSEN.get(name, f"({plain}) / 8" if type.is_floating() else plain)

    items = (f'{value(place, *column)} AS "{column[0]}"' for place, column in enumerate(schema.items()))
    return f"SELECT {', '.join(items)} FROM range(2000) r(i)"


def load(backend, folder):
    """Some tests read the large tables from files in the folder."""
    for name, schema in TEST_TABLES.items():
        query = ALL_TYPES if name == "functional_alltypes" else _filled(schema)
        backend.create_table(name, backend.sql(query), schema=schema)
        for kind in ("csv", "parquet"):
            (folder / kind).mkdir(exist_ok=True)
            backend.raw_sql(f"COPY {name} TO '{folder / kind / name}.{kind}'")
    for name, (rows, schema) in SMALL.items():
        backend.create_table(name, ibis.memtable(rows, schema=schema), schema=schema)
    backend.raw_sql(MAPS)
