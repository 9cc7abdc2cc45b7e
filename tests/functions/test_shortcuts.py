"""Each shortcut against the batch function that it stands in for."""

import datetime as dt
import json
import math
import os
import random
import uuid
from contextlib import contextmanager, suppress

import pyarrow as pa
import pytest
import shortcut_samples as samples
from shortcut_samples import (
    broken_document,
    document,
    double,
    formatted,
    integer,
    micros,
    moment_text,
    number_text,
    word,
)

import oncedb
from oncedb import functions
from oncedb.columns.zones import find_zone
from oncedb.execution.kernels import batch_calls, shortcut_calls
from oncedb.functions.shortcuts import SHORTCUTS, NoShortcut
from oncedb.functions.shortcuts.pattern_syntax import Pattern

SEED = int(os.environ.get("ONCEDB_SHORTCUT_SEED", "0"))


def each(template, options, **columns):
    return [(template.replace("@", option), columns) for option in options.split("|")]


def read_as(*formats):
    return [(f"try_strptime(s, '{format}')", {"s": formatted(format)}) for format in formats]


def list_of(element):
    return lambda rng: [None if rng.random() < 0.1 else element(rng) for _ in range(rng.randint(0, 6))]


def often_equal(rng):
    return rng.choice([rng.randint(-2, 2), rng.randint(-2, 2), integer(rng)])


def small(rng):
    return rng.randint(0, 33)


# The first of each list is in the quick suite.
CASES = [
    each("try_cast(s AS @)", "BIGINT|TINYINT|INTEGER|UTINYINT|UBIGINT|HUGEINT", s=number_text),
    each("try_cast(s AS DECIMAL(@))", "18,2|4,0|3,3|38,10|38,19", s=number_text),
    each("try_cast(s AS @)", "DOUBLE|FLOAT", s=number_text),
    each("try_cast(s AS @)", "TIMESTAMPTZ|TIMESTAMP|DATE|TIME", s=moment_text),
    each(
        "(@)::VARCHAR",
        "try_cast(n / 1000 AS DECIMAL(18,3))|n|n > 0|(n % 100)::TINYINT|try_cast(n AS UBIGINT)|n::HUGEINT * 2"
        "|n::HUGEINT * n|try_cast(n::HUGEINT * n // 7 AS DECIMAL(38,0)) * 0.001"
        "|-170141183460469231731687303715884105728 + abs(n // 2)"
        "|(to_months(n % 50) + to_days(n // 50 % 3) + to_microseconds(n * (i % 2)))"
        "|(n % 999 / 1000)::DECIMAL(3,3)|(n % 9 / 1e22)::DECIMAL(38,30)|n::DECIMAL(38,0)",
        n=integer,
    ),
    each("x::VARCHAR", "", x=double),
    each("make_timestamp(n)@::VARCHAR", "|::DATE|::TIME|::TIMESTAMPTZ", n=micros),
    each(
        "strftime(make_timestamp(n)@)",
        ", '%d/%b/%Y %-H:%M é'|, '%G %y %j %u %w %U %W %V %I %S %g %f %n'|::DATE, '%a %A %h %B %p %c%%'"
        "|::TIMESTAMPTZ, '%z%Z %-d %-m %-y %-I %-M %-S %-j'",
        n=micros,
    ),
    each("age(make_timestamp(n), make_timestamp(m))::VARCHAR", "", n=micros, m=micros),
    read_as(
        "%Y-%m-%d %H:%M:%S",
        "%d/%b/%Y:%T %z",
        "%y%m%d%H%M",
        "%A, %B %-d  %Y %I.%M%p",
        "%a %H %p %S.%f",
        "%m0%d",
    ),
    each(
        "format('@', n, x, s, n > 0)",
        "{} and {:.2f} {:>8} {}|{{{1}}} {0:,} {3:^7} {2:*<5}é|{:+08d} {: 012.3f} {:^9s}|{:-5}{:+25}"
        "|{1:,.0f} {1:f}"
        "|{1:.15f} {0:0>30,d}",
        n=integer,
        x=double,
        s=word,
    ),
    each(
        "printf('@', n, x, s, n > 0)",
        "%d %.2f %s%%|%05i %+9.1f %-6s %6s|%2$.f %1$,d %3$05s|% lld %-12f",
        n=integer,
        x=double,
        s=word,
    ),
    each("@(s)", "md5|sha1|sha256|md5_number_upper|md5_number_lower", s=word),
    each(
        "@(s, t)", "levenshtein|damerau_levenshtein|jaro_similarity|jaro_winkler_similarity", s=word, t=word
    ),
    each(
        "@",
        "hamming(rpad(s, 40, 'a'), rpad(t, 40, 'b'))|jaccard(concat(s, 'a'), concat(t, 'Z'))"
        "|jaro_similarity(s, t, 0.6)",
        s=word,
        t=word,
    ),
    each(
        "@",
        "gcd(n // 2, m // 2)|lcm(n % 99999, m % 99999)|lcm(n::HUGEINT, m)|factorial(k::INT)"
        "|assert_true(i >= 0, 'x') IS NULL"
        "|nextafter(n / 3, m / 3)"
        "|binom((abs(n % 70))::INT, k::INT)",
        n=integer,
        m=integer,
        k=small,
    ),
    each(
        "@",
        "lower(s)|s GLOB 'a*b*'|s GLOB '*é*a'|s GLOB 'ab'"
        "|upper(s)|reverse(s)|nfc_normalize(s)|strip_accents(s)|decode(encode(s))|length_grapheme(s)"
        "|left_grapheme(s, k - 9)|right_grapheme(s, k - 9)|substring_grapheme(s, k - 9)"
        "|substring_grapheme(s, k - 9, n % 9)|translate(s, left(t, 5), right(t, 3))|ascii(s)|unicode(s)"
        "|chr((abs(n % 50000) + k % 2 * 1000000)::INT)|regexp_escape(s)|hex(s)|hex(n)|bin(s)|bin(n)"
        "|unhex(lower(hex(n)))|unbin(bin(n))|to_base64(encode(s))|from_base64(to_base64(encode(s)))"
        "|url_encode(s)"
        "|url_decode(concat(url_encode(s), left(t, 1)))|to_base(abs(n // 2), k::INT + 2, (k * 7 % 65)::INT)"
        "|format_bytes(n)"
        "|formatreadabledecimalsize(n)|bar(n % 1000, -50, 700)|bar(k, 3, 30, k / 3 + 1)"
        "|string_split(s, left(t, 2))",
        s=word,
        t=word,
        n=integer,
        k=small,
    ),
    each(
        "@",
        "json_extract_string(j, '$.a')|json_extract(j, '$.a[1]')|json_extract(j, 'b')"
        "|json_value(j, '$.a.b')|json(j)"
        "|json_exists(j, '$.b.c')|json_array_length(j, '$.a')|json_keys(j)|json_type(j, '$.a')"
        "|json_extract(j, '$[0]')|j->'a'->>-1|j::JSON|to_json([j::JSON])|try_cast(j->'a' AS INT)",
        j=document,
    ),
    each(
        "@",
        """json_transform(j, '{"a": ["INT"], "b": {"a": "TEXT"}, "z": "JSON"}')"""
        """|json_transform_strict(j, '{"a": ["DOUBLE"]}')|j::JSON::STRUCT(a INT[], b JSON)""",
        j=lambda rng: json.dumps({"a": [small(rng), None, str(small(rng))], "b": {"a": word(rng)}}),
    ),
    each(
        "@",
        "json_extract(j, ['$.a[1]', 'b', '$.z'])|j->>'$.*[*]'|json_extract(j, '$.*')|j->'$.a[*]'"
        "|json_value(j, '$.*.a')|json_extract_string(j, ['$', '$.b.a', '$.a'])|json_extract(j, [0, -1])"
        "|[j->>'a', j->>'b', json_array(j)->>0, j->'b'->>'a']",
        j=document,
    ),
    each(
        "@",
        "{'a b': l, 's': s, 't': [{'x': n / 7, 'y': n > 0}]}::VARCHAR|[s, NULL]::VARCHAR|row(s)::VARCHAR"
        "|row(make_timestamp(n // 99), make_timestamp(n // 99)::DATE, to_days(n % 3), [l])::VARCHAR"
        "|try_cast({'a': n, 'b': l, 'c': s} AS STRUCT(c TEXT, B DOUBLE[], z INT, a INT))"
        "|[{'a': l, 'b': NULL}, NULL]::STRUCT(a TEXT, b INT)[]|try_cast([l::VARCHAR] AS BIGINT[][])",
        l=list_of(often_equal),
        s=word,
        n=integer,
    ),
    each(
        "@",
        r"regexp_replace(s, '^a?(?:b )?([^-]+)-.*$', '<\1>')|regexp_matches(s, '.*b\d')"
        r"|regexp_full_match(s, '\w+', 'i')"
        r"|regexp_extract(s, '(a+)(b)?', 2)|regexp_extract_all(s, '[ab]{2}')|string_split_regex(s, '\s+')",
        s=samples.line,
    ),
    each("@", "json_valid(j)|if(json_valid(j), json(j), NULL)", j=broken_document),
    each(
        "@",
        "to_json({'é': [n, NULL], 'b': {'s': s, 'x': x, 'yes': n > 0}})"
        "|to_json(DATE '2000-01-01' + (n % 9999)::INT)"
        "|to_json((n % 9999)::DECIMAL(30,2))|(n % 9999 * 0.25)::DECIMAL(9,2)::JSON"
        "|to_json(n)::BIGINT|to_json(x::VARCHAR)::DOUBLE|to_json(n > 0)::BOOLEAN"
        "|json_array(n, s, NULL)|json_object('a', x, 'b', s)|row(n, s, x, n > 0, n::HUGEINT * 9, [s], NULL)",
        n=integer,
        s=word,
        x=double,
    ),
    each(
        "@",
        "list_sort(l)|list_sort(l, 'DESC')|list_sort(l, 'ASC', 'NULLS FIRST')"
        "|list_sort(w, 'DESC', 'NULLS FIRST')"
        "|length(w)|array_length(l)|list_count(l)|list_extract(l, k % 9 - 4)|w[k % 9 - 4]"
        "|list_value(w, NULL)[k % 3]"
        "|struct_extract_at(row(w, k, l), 3)|struct_extract_at(row(l, w[1]), 2)"
        "|list_slice(w, k % 9 - 4, i % 9 - 4)"
        "|list_slice(l, k % 9 - 4, i % 9 - 4, i % 4 * 2 - 3)|list_select(w, [i % 5 - 1, 1])"
        "|list_where(w, [i % 2 = 0, true, i % 3 = 0])|flatten([l, NULL, m])|list_zip(l, w)"
        "|list_zip(w, l, k > 9)"
        "|list_resize(w, k % 7)|list_resize(l, k % 7, i)|list_position(l, m[1])|list_contains(l, m[1])"
        "|list_contains(w, 'a')|list_has_any(l, m)|list_has_all(l, m)|list_distinct(w)|list_unique(l)"
        "|list_intersect(l, m)|range(k, i % 40, i % 7 - 3)|generate_series(k, i % 40, i % 7 - 3)"
        "|list_string_agg(w, '--')|array_to_string(l, w[1])|list_sum(l)|list_sum(x)|list_product(x)"
        "|list_var_samp(x)"
        "|list_var_pop(l)|list_stddev_samp(l)|list_stddev_pop(x)|try_cast(l AS TINYINT[])|l::VARCHAR"
        "|x::VARCHAR|try_cast(l AS DOUBLE[2])|map(list_distinct(w), list_resize(l, list_unique(w)::INT))"
        "|to_json(MAP {'a': w, concat('b', i): NULL})"
        "|try_cast(l::VARCHAR[] AS DECIMAL(20,2)[])"
        "|list_inner_product(list_distinct(x), list_sort(list_distinct(x)))"
        "|list_distance([i, 2], [1 / 3, i / 7])"
        "|list_cosine_similarity(list_distinct(x), list_sort(list_distinct(x)))",
        l=list_of(often_equal),
        m=list_of(often_equal),
        w=list_of(lambda rng: word(rng)[: rng.choice([1, 2, 50])]),
        x=list_of(double),
        k=small,
    ),
]


@contextmanager
def connection(table, *, shortcuts):
    """Also a list that gets the number of rows of each call to Python."""
    compute, calls = functions.compute_batch, []

    def counted(call, args, rows):
        calls.append((call.name, rows))
        return compute(call, args, rows)

    with pytest.MonkeyPatch.context() as patch, oncedb.connect(threads=1) as db:
        patch.setattr(batch_calls, "SHORTCUT_ROWS", 0 if shortcuts else math.inf)
        patch.setattr(functions, "compute_batch", counted)
        db.register("t", table)
        yield db, calls


def compare(expression, columns, rows):
    """Returns the share of Python's rows that the shortcuts left to it."""
    table, answers, slow_rows = samples.table(rows, SEED, **columns), [], []
    for shortcuts in (False, True):
        with connection(table, shortcuts=shortcuts) as (db, calls):
            result = db.sql(f"SELECT {expression} FROM t").to_arrow().column(0)
            result = result.cast("int64") if str(result.type).startswith("time") else result
            result = result.cast("int32") if str(result.type).startswith("date") else result
            answers.append(list(map(repr, result.to_pylist())))
            slow_rows.append(sum(count for _, count in calls))
    wrong = [row for row, (a, b) in enumerate(zip(*answers, strict=True)) if a != b][:5]
    assert [(table.slice(row, 1).to_pylist(), answers[0][row], answers[1][row]) for row in wrong] == []
    return slow_rows[1] / max(slow_rows[0], 1)


def named(cases):
    return pytest.mark.parametrize(("expression", "columns"), cases, ids=[case[0] for case in cases])


@named([cases[0] for cases in CASES])
def test_a_shortcut_gives_what_the_batch_function_gives(expression, columns):
    assert compare(expression, columns, 300) < 0.96


@pytest.mark.slow
@named([case for cases in CASES for case in cases])
def test_every_shortcut_on_many_values(expression, columns):
    assert compare(expression, columns, 3000) < 0.96


@pytest.mark.slow
@pytest.mark.parametrize("number", range(int(os.environ.get("ONCEDB_SHORTCUT_PATTERNS", "60"))))
def test_a_random_pattern_matches_as_in_re2(number):
    rng = random.Random(f"{SEED} {number}")
    while True:
        with suppress(NoShortcut):
            groups = Pattern(pattern := samples.pattern(rng), ignores_case=False).groups
            break
    group, case = rng.randint(min(groups, 1), min(groups, 7)), rng.choice(["", "", "", "i"])
    calls = [
        f"regexp_matches(s, '{pattern}', '{case}')",
        f"regexp_full_match(s, '{pattern}', '{case}')",
        f"regexp_extract(s, '{pattern}', {group}, '{case}')",
        f"regexp_extract_all(s, '{pattern}', {group}, '{case}')",
        f"string_split_regex(s, '{pattern}', '{case}')",
        *(rf"regexp_replace(s, '{pattern}', '<\0|\{group}>', '{case}{every}')" for every in ("", "g")),
    ]
    for call in rng.sample(calls, 2):
        compare(call, {"s": samples.line}, 200)


@pytest.mark.parametrize(
    "pattern", ["a**", "(a", "a)", "[b-a]", "[a", "a{2,1}", "(a{50}){50}", "\\", r"\y", "(?=a)", "a*"]
)
def test_a_wrong_or_unusual_pattern_has_no_shortcut(pattern):
    with pytest.raises(NoShortcut):
        Pattern(pattern, ignores_case=False)


@pytest.mark.slow
def test_a_pattern_that_backtracks_without_end_goes_to_re2():
    assert compare("regexp_matches(s, '^(a+a+)+b')", {"s": lambda rng: "a" * 80}, 100) > 0.9


def test_every_shortcut_has_a_case():
    expressions = " ".join(expression for cases in CASES for expression, _ in cases)
    assert {name for name in SHORTCUTS if f"{name}(" not in expressions} <= {
        "random",
        "timezone",
        "glob",
        "uuid",
        "table.json_each",  # in test_json_type.py
    }


@pytest.mark.parametrize(
    "expression",
    [
        "s::INTEGER",
        "strptime(s, '%d')",
        *(
            pytest.param(expression, marks=pytest.mark.slow)
            for expression in (
                "s::DATE",
                "format('{:d}', s)",
                "printf('%d %d', i)",
                "hamming(s, '12')",
                "factorial(i::INT)",
            )
        ),
    ],
)
def test_the_error_is_the_batch_function_s(expression):
    table, messages = samples.table(300, SEED, s=lambda rng: samples.mutated(rng, "12")), []
    for shortcuts in (False, True):
        with connection(table, shortcuts=shortcuts) as (db, _), pytest.raises(oncedb.Error) as error:
            db.sql(f"SELECT {expression} FROM t").fetchall()
        messages.append((error.type, str(error.value)))
    assert messages[0] == messages[1]


def test_zones_that_vary_give_python_s_own_offsets():
    names = ["Europe/Oslo", "UTC", "Africa/Abidjan", "Zulu", "Australia/Lord_Howe", "asia/tokyo", "UTC-03:30"]
    table = samples.table(
        3000, SEED, z=lambda rng: rng.choice(names), n=lambda rng: 1_711_300_000 + rng.randrange(1_500_000)
    )
    expected = [
        None if None in (z, n) else n + dt.datetime.fromtimestamp(n, find_zone(z)).utcoffset().total_seconds()
        for _, z, n in zip(*table.to_pydict().values(), strict=True)
    ]
    with connection(table, shortcuts=True) as (db, calls):
        for _ in range(2):  # the second run finds the days that the first looked up
            calls.clear()
            found = db.sql("SELECT epoch(timezone(z, to_timestamp(n))) FROM t").fetchall()
            assert [value for (value,) in found] == expected
        assert sum(rows for _, rows in calls) < 1200
        assert db.sql("SELECT count(timezone(z || '?', if(i < 0, now(), NULL))) FROM t").fetchall() == [(0,)]
        with pytest.raises(oncedb.InvalidInputError, match="is not a time zone"):
            db.sql("SELECT timezone(z || '?', to_timestamp(n)) FROM t").fetchall()


@pytest.mark.parametrize(
    "zone", ["America/St_Johns", *(pytest.param(z, marks=pytest.mark.slow) for z in ("Europe/Paris", "UTC"))]
)
def test_moments_are_spelled_in_a_zone_and_with_five_digit_years(duck, zone):
    """From the times of local mean time, through changes of the clocks, to the last year of the shortcuts."""
    seconds = [-3_000_000_000, 1_710_030_000, 1_711_830_000, 253_402_280_000, 3_093_527_950_000]
    table = pa.table({"n": [start + 997 * step for start in seconds for step in range(60)]})
    sql = "SELECT t::TEXT, strftime(t, '%Y %G %d %H:%M%z %Z') FROM (SELECT to_timestamp(n) AS t FROM t)"
    duck.register("t", table)
    answers = []
    for shortcuts in (False, True):
        with connection(table, shortcuts=shortcuts) as (db, calls):
            db.sql(f"SET TimeZone = '{zone}'")
            answers.append(db.sql(sql).fetchall())
    assert answers[0] == answers[1] and sum(rows for _, rows in calls) < 120
    duck.execute(f"SET TimeZone = '{zone}'")
    assert answers[1][60:180] == duck.sql(sql).fetchall()[60:180]


def test_nested_and_guarded_calls_and_those_of_a_join_need_no_python():
    query = """SELECT count(j), sum(CASE WHEN i % 2 = 0 THEN (i::VARCHAR || '0')::BIGINT END)
               FROM t LEFT JOIN range(5) r(j) ON i % 5 = j AND (i + j)::VARCHAR LIKE '%2'"""
    with connection(samples.table(3000, SEED), shortcuts=True) as (db, calls):
        assert db.sql(query).fetchall() == [(300, 10 * sum(range(0, 3000, 2)))]
        assert calls == []


@pytest.mark.slow
def test_calls_on_one_value_share_its_tokens_past_nulls_bad_texts_and_a_full_room():
    def text(rng):
        return rng.choice([document, document, broken_document, lambda rng: str([small(rng)] * 900)])(rng)

    paths = "[j->>'a', j->>-1, json_array(i)->>0, j->>'b', if(i % 2 = 0, j->>0, NULL)]"
    assert compare(f"CASE WHEN json_valid(j) THEN {paths} END", {"j": text}, 2200) < 0.96


def test_a_batch_s_texts_past_its_room_are_left_to_python(monkeypatch):
    monkeypatch.setattr(shortcut_calls, "_MOST_ROOM", 40_000)
    assert 0.5 < compare("upper(s)", {"s": lambda rng: rng.choice("ab") * 100}, 3000) < 0.7
    assert compare("json(j)", {"j": lambda rng: "[1, 2, 3, 4, 5, 6, 7, 8]"}, 3000) == 0


@pytest.mark.parametrize("function", ["list_has_any", "list_intersect"])
def test_a_long_list_is_not_searched_for_each_element_of_another(function):
    columns = {"l": lambda rng: [*range(-100, 1)], "m": lambda rng: [*range(1000)]}
    assert compare(f"{function}(l, m), {function}(m, l)", columns, 20) > 0.8


def test_another_format_is_not_served_by_the_same_code():
    with connection(samples.table(100, SEED), shortcuts=True) as (db, _):
        for template, expected in (("a{}", "a99"), ("b{:4}", "b  99"), ("{:x}", "f"), (None, None)):
            assert db.execute("SELECT max(format(?, i)) FROM t", [template]).fetchall() == [(expected,)]


def test_random_numbers_are_uniform_and_new_in_each_run():
    query = "SELECT min(x), max(x), avg(x), count(DISTINCT x) FROM (SELECT random() AS x FROM range(50000))"
    with oncedb.connect() as db:
        runs = [db.sql(query).fetchall()[0] for _ in range(2)]
    for least, greatest, mean, distinct in runs:
        assert 0 <= least < 0.001 and 0.999 < greatest < 1 and abs(mean - 0.5) < 0.02 and distinct > 49_990
    assert runs[0] != runs[1]


@pytest.mark.parametrize("shortcuts", [False, True])
def test_uuids_are_distinct_and_of_version_4(shortcuts):
    with connection(samples.table(2500, SEED), shortcuts=shortcuts) as (db, _):
        texts = {text for (text,) in db.sql("SELECT uuid()::VARCHAR FROM t").fetchall()}
    assert len(texts) == 2500 and all(str(uuid.UUID(text, version=4)) == text for text in texts)


def test_few_rows_compile_no_shortcut(monkeypatch):
    monkeypatch.setitem(SHORTCUTS, "md5", None)
    with oncedb.connect() as db:
        assert db.sql("SELECT count(md5(i::VARCHAR)) FROM range(1000) r(i)").fetchall() == [(1000,)]
