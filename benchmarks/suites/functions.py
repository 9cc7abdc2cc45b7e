"""Every scalar function of the reference, and the casts of text, on a million distinct values."""

import re

from benchmarks.harness.cases import Case, repeated
from benchmarks.harness.comparing import shape_difference, sql_difference
from benchmarks.harness.databases import stored
from benchmarks.harness.engines import Engine
from benchmarks.harness.sides import NEW
from oncedb.functions.reference import documented

OFF = ("summaries",)
CLIFF = 0.3

TABLE = """CREATE TABLE t AS SELECT
    i, i * 7919 + 1 AS n, (i % 7 + 1)::INTEGER AS k, i % 3 = 0 AS b,
    (i + 1) / ({rows} + 2) AS x, i / 7 + 1 AS y, (i / 100)::DECIMAL(15, 2) AS m,
    'Item ' || i * 7919 || ' of a/b' AS s, 'item ' || i * 31 AS r,
    DATE '1000-01-01' + i::INTEGER AS d, TIMESTAMP '2000-01-01' + to_seconds(i * 613) AS ts,
    TIME '00:00:00' + to_microseconds(i * 86011) AS tm, to_seconds(i) AS iv,
    [i, i % 7, 3] AS l, [i % 5, i] AS l2,
    {{'a': i, 'b': i % 7}} AS st, '{{"a":' || i || ',"b":["x",2],"c":"y' || i || '"}}' AS j,
    ['Europe/Oslo', 'Asia/Tokyo', 'UTC'][i % 3 + 1] AS zone, encode(s) AS bytes,
    n::VARCHAR AS n_text, y::VARCHAR AS y_text, d::VARCHAR AS d_text, ts::VARCHAR AS ts_text,
    hex(s) AS hex_text, bin(n) AS bin_text, to_base64(bytes) AS base64_text, url_encode(s) AS url_text
FROM range({rows}) r(i)"""

_ENUM = "['a', 'b'][i % 2 + 1]::ENUM('a', 'b')"
_UUID = "printf('%08x-0000-7000-8000-000000000000', i)::UUID"
# The first and the later arguments of each type, for a function that is called by its first signature.
_ARGUMENTS = {
    "VARCHAR string": ("s", "r"),
    "BIGINT HUGEINT integer signed unsigned ANY": ("n", "k"),
    "INTEGER": ("i::INTEGER", "k"),
    "DOUBLE float": ("x", "y"),
    "DECIMAL": ("m", "m"),
    "DATE": ("d", "d"),
    "timestamp moment": ("ts", "TIMESTAMP '2010-02-03'"),
    "INTERVAL": ("iv", "iv"),
    "TIMESTAMP_NS": ("ts::TIMESTAMP_NS", "ts::TIMESTAMP_NS"),
    "BLOB": ("bytes", "bytes"),
    "LIST": ("l", "l2"),
    "STRUCT": ("st", "st"),
    "ARRAY": ("array_value(x, y, 1)", "array_value(y, 2, x)"),
    "MAP": ("MAP {i: n, -1: i}", "MAP {n: i}"),
    "JSON": ("j::JSON", """'{"d":1}'::JSON"""),
    "ENUM": (_ENUM, _ENUM),
    "UUID": (_UUID, _UUID),
}
# Where those would not do: the functions, and a call with `@` for the name.
_CALLS = {
    "% & * + - / // < << <= <> = > >= >> |": "n @ k",
    "~": "~n",
    "||": "s || r",
    "<@": "l2 @ l",
    "and or": "b @ k > 3",
    "not": "NOT b",
    "negate": "-n",
    "case": "CASE WHEN b THEN n ELSE i END",
    "in": "k IN (1, 5, i)",
    "is_null": "nullif(k, 3) IS NULL",
    "is_not_null": "nullif(k, 3) IS NOT NULL",
    "is_not_distinct": "i IS NOT DISTINCT FROM k",
    "like ilike": "s @ '%tem 1%9 of%'",
    "not_like_escape not_ilike_escape": "@(s, '%tem 1%', '$')",
    "glob": "s GLOB '*tem 1*'",
    "if": "if(b, n, i)",
    "coalesce greatest least concat list_value row json_array": "@(n, i)",
    "concat_ws": "@('-', s, r)",
    "acosh": "@(y)",
    "factorial": "@(k)",
    "binom": "@(i::INTEGER, 2)",
    "chr": "@((i % 50000 + 1)::INTEGER)",
    "bar": "@(x, 0, 1, 20)",
    "round trunc round_even": "@(y, 2)",
    "to_base": "@(n, 36)",
    "hamming": "@(ts_text, '2010-01-01 00:00:00')",
    "format": "@('{} and {:.2f}', n, y)",
    "printf": "@('%d %s %.2f', n, s, y)",
    "length": "@(s)",
    "contains starts_with ends_with string_split string_split_regex ltrim rtrim trim": "@(s, ' ')",
    "lpad rpad": "@(s, 30, '*')",
    "repeat": "@(s, 2)",
    "replace translate": "@(s, 'of', 'in')",
    "split_part": "@(s, ' ', 2)",
    "position": "position(' ' IN s)",
    "overlay": "overlay(s, 'ab', 3)",
    "constant_or_null": "@(1, n)",
    "regexp_extract regexp_extract_all regexp_full_match regexp_matches": "@(s, '[0-9]+9')",
    "regexp_replace": "@(s, '[0-9]+9', 'x')",
    "unhex": "@(hex_text)",
    "unbin": "@(bin_text)",
    "from_base64": "@(base64_text)",
    "url_decode": "@(url_text)",
    "strftime": "@(ts, '%d/%m/%Y %H:%M')",
    "strptime try_strptime": "@(ts_text, '%Y-%m-%d %H:%M:%S')",
    "date_add": "@(ts, iv)",
    "date_diff date_sub": "@('month', TIMESTAMP '1990-02-03', ts)",
    "date_part date_trunc": "@('month', ts)",
    "time_bucket": "@(INTERVAL 5 MINUTE, ts)",
    "timezone": "@(zone, ts)",
    "make_date": "@(i % 9000 + 1, k, i % 28 + 1)",
    "make_time": "@(k, i % 60, x)",
    "make_timestamp": "@(i % 9000 + 1, k, i % 28 + 1, k, i % 60, x)",
    "to_centuries to_decades to_millennia to_years to_quarters to_months": "@(k)",
    "to_weeks to_days to_hours to_minutes": "@(k)",
    "range generate_series": "@(i, i + 3)",
    "array_to_string": "@(l, ',')",
    "list_aggregate": "@(l, 'sum')",
    "list_bool_and list_bool_or": "@([b, k > 2])",
    "list_cosine_distance list_cosine_similarity list_distance list_inner_product": "@([x, y], [y, 2])",
    "list_concat list_zip": "@(l, l2)",
    "list_distinct": "list_sort(@(l))",
    "list_intersect": "list_sort(@(l, l2))",
    "list_extract": "@(l, k)",
    "list_prepend": "@(n, l)",
    "list_select": "@(l, [k, 1])",
    "list_where": "@(l, [b, true, false])",
    "flatten": "@([l, l2])",
    "struct_concat": "@(st, {'c': n})",
    "struct_insert struct_update": "@(st, c := n)",
    "bitstring": "@(bin_text, 64)::VARCHAR",
    "get_bit": "@(n::BIT, k)",
    "set_bit": "@(n::BIT, k, 1)::VARCHAR",
    "bit_position": "@('101'::BIT, n::BIT)",
    "union_value": "@(a := n)",
    "union_tag": "@(n::UNION(a BIGINT, b VARCHAR))",
    "union_extract": "@(n::UNION(a BIGINT, b VARCHAR), 'a')",
    "struct_extract": "@(st, 'a')",
    "struct_extract_at": "@(st, 1)",
    "struct_pack": "@(a := n, b := s)",
    "list_filter": "@(l, lambda e: e > 3)",
    "list_transform": "@(l, lambda e: e + k)",
    "list_reduce": "@(l, lambda sum, e: sum + e)",
    "map_from_entries": "@([(i, n)])",
    "json_transform json_transform_strict": """@(j, '{"a": "BIGINT"}')""",
    "json_insert json_replace json_set": "@(j, '$.a', to_json(n))",
    "json_remove": "@(j, '$.a')",
    "json json_structure json_keys json_type json_valid": "@(j)",
    "json_array_length": "@(j, '$.b')",
    "json_exists json_extract json_extract_string json_value": "@(j, '$.c')",
    "json_object": "@('a', n, 'b', s)",
    "to_json": "@(st)",
    "assert_true": "@(n > i)",
    "error": "CASE WHEN n < i THEN @(s) ELSE s END",
}
_CASTS = {"BIGINT": "n", "DOUBLE": "y", "DECIMAL(18, 2)": "n", "DATE": "d", "TIMESTAMP": "ts"}
_NO_ONE_ANSWER = ("random", "uuid", "uuidv7")


def _by_name(table):
    return {name: entry for names, entry in table.items() for name in names.split()}


def calls():
    spelled, arguments, found = _by_name(_CALLS), _by_name(_ARGUMENTS), {}
    for function in documented():
        if function.name in spelled:
            found[function.name] = spelled[function.name].replace("@", function.name)
        else:
            types = re.findall(r"\w+", function.signatures[0].split("->")[0])
            given = (arguments[type][position > 0] for position, type in enumerate(types))
            found[function.name] = f"{function.name}({', '.join(given)})"
    found |= {f"cast text to {type}": f"{column}_text::{type}" for type, column in _CASTS.items()}
    return found | {
        f"cast {column} to text": f"{column}::VARCHAR" for column in ("n", "y", "m", "d", "ts", "iv", "l")
    }


def prepare(bench):
    rows = bench.sized(1_000_000)
    return stored(bench, f"functions-{rows}", (Engine.execute, TABLE.format(rows=rows)))


def run(bench, database):
    speeds = {}
    with bench.workers(database) as workers:
        for name, call in bench.chosen(calls()).items():
            case = Case(name, differ=shape_difference if name in _NO_ONE_ANSWER else sql_difference)
            query = f"SELECT min(v), max(v), count(v) FROM (SELECT {call} AS v FROM t)"
            yield repeated(bench, workers, case, [query])
            if {NEW, "DuckDB"} <= case.seconds.keys():
                speeds[name] = case.seconds["DuckDB"] / case.seconds[NEW]
    cliffs = (f"{name} {speeds[name]:.2f}" for name in sorted(speeds, key=speeds.get) if speeds[name] < CLIFF)
    print(f"Under {CLIFF} of DuckDB's speed: {', '.join(cliffs) or 'none'}")
