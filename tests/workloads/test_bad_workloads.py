"""A bad workload names its file, its query and the cause. Templates are read and expanded as Go's."""

import re

import pytest

import oncedb
from oncedb.workloads.templates import Template


def query(fields):
    return f"queries:\n- {{name: fine, promql: up}}\n- {{name: q, {fields}}}"


def rule(fields, group=""):
    return f"groups:\n- {{name: g, {group} rules: [{{record: fine, expr: 1}},\n  {{{fields}}}]}}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", " is empty"),
        ("a: [", ", line 1: invalid YAML"),
        ("a: \x00", ": invalid YAML"),
        ("- " * 1000, ": invalid YAML: it is nested too deeply"),
        ("&a {<<: *a}", ", line 1: a mapping is merged into itself"),
        ("- 1", ", line 1: a workload must be a mapping"),
        ("querys: []", ', line 1: a workload has no field "querys"\nDid you mean "queries"?'),
        ("queries: [{sql: SELECT 1}]", ", line 1: a query needs a name"),
        ("queries: [{name: q, promql: a}, {name: q, promql: b}]", ', line 1, query "q": another query'),
        (rule("record: q, expr: 1") + "\n" + query("promql: up"), ', line 5, query "fine": a rule has that'),
        (query("every: 1m"), ', line 3, query "q": a query has either "sql" or "promql"'),
        (query("promql: up, promql: a"), ', line 3: "promql" is given twice'),
        (query("promql: up, evry: 1m"), ', line 3, query "q": a query has no field "evry"'),
        (query("promql: up, every: 0s"), ', line 3, query "q": every must be'),
        (query("promql: up, error: 1"), ', line 3, query "q": error must be'),
        (query("promql: up, error: .nan"), ', line 3, query "q": error must be'),
        (query("promql: {a: b}"), ', line 3, query "q": promql must be text'),
        (query("promql: sum("), ', line 3, query "q": invalid PromQL'),
        (query("sql: SELEC 1"), ', line 3, query "q": '),
        (query("sql: SELECT x FROM nowhere"), ', line 3, query "q": table "nowhere" does not exist'),
        (query("sql: CREATE TABLE t (x INT)"), ', line 3, query "q": it must be a query'),
        (query("sql: SELECT 1; SELECT 2"), ', line 3, query "q": it must be one query'),
        (query("sql: SELECT $now"), ', line 3, query "q": the only parameter that it can have is $time'),
        (rule("expr: up"), ', line 3, group "g": a rule has either "record" or "alert"'),
        (rule("record: r"), ', line 3, group "g", rule "r": it has no "expr"'),
        (rule("record: r, expr: 'up[5m]'"), ', line 3, group "g", rule "r": a rule must give an instant'),
        (
            rule("record: r, expr: up, for: 1m"),
            ', line 3, group "g", rule "r": a recording rule has no field',
        ),
        (rule("record: r, expr: up, labels: {__name__: x}"), ', line 3, group "g", rule "r": "__name__"'),
        (rule("alert: A, expr: up, for: soon"), ', line 3, group "g", alert "A": for must be'),
        (rule("alert: A, expr: up", "limit: -1,"), ', line 2, group "g": limit must be'),
        (
            rule("alert: A, expr: up, annotations: {a: '{{ nope }}'}"),
            ', line 3, group "g", alert "A": the annotation "a": nope is neither',
        ),
        (
            rule("alert: A, expr: up, labels: {a: '{{ query \"up\" }}'}"),
            ', line 3, group "g", alert "A": the label "a": the function "query" is not supported',
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_workload_says_where_and_why(db, tmp_path, text, message):
    (path := tmp_path / "w.yml").write_text(text)
    with pytest.raises(oncedb.Error, match=re.escape(f'"{path}"{message}')):
        db.workload(path)
    assert db.sql("SHOW TABLES").fetchall() == []


def test_a_missing_file(db):
    with pytest.raises(oncedb.FileError, match=r'cannot read "nowhere\.yml"'):
        db.workload("nowhere.yml")


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("{{ $labels.host }} {{.Labels.none}}{{ .Value }}", 3.0, "a:80 3"),
        ("{{ $value }}", 1234567.0, "1.234567e+06"),
        ("{{ $value }}", 100000.0, "100000"),
        ('{{ $value }} {{ $value | printf "%.2f" }}', float("inf"), "+Inf +Inf"),
        ('{{ printf "%5.1f%% of %s}}" $value $labels.host }}', 2.25, "  2.2% of a:80}}"),
        ('{{ printf "%d" $value }}', 2.0, "%!d(float64=2)"),
        ("{{ humanize $value }} {{ humanize1024 $value }}", 1048576.0, "1.049M 1Mi"),
        ("{{ $value | humanize }} {{ $value | humanizePercentage }}", 0.01234, "12.34m 1.234%"),
        ("{{ humanizeDuration $value }}, {{ humanizeDuration 0.5 }}", 3661.0, "1h 1m 1s, 500ms"),
        ("{{ humanizeTimestamp $value }}", 1435065584.128, "2015-06-23 13:19:44.128 +0000 UTC"),
        ('{{ index $labels "host" | stripPort | title }}', 0.0, "A"),
        ('{{ reReplaceAll "(.*):.*" "<$1>" $labels.host }}', 0.0, "<a>"),
        ("a {{- /* note */ -}} b {{- $x := toUpper $labels.host }} {{ $x }}", 0.0, "ab A:80"),
        (
            '{{ if gt $value 5.0 }}high{{ else if (eq $labels.host "a:80") }}a{{ else }}low{{ end }}!',
            1.0,
            "a!",
        ),
        (
            '{{ match "^[[:alpha:]]:[[:digit:]]+$" $labels.host }} {{ match `^\\d$` "1\\n" }}',
            0.0,
            "true false",
        ),
        (r"{{ reReplaceAll `(?P<h>\pL):([[:digit:]]+)` `$2\${h}$$$x` $labels.host }}", 0.0, r"80\a$"),
        ('{{ reReplaceAll "x*" "-" "axb" }}', 0.0, "-a-b-"),
        ('{{ printf "%[2]s %[1]s %s|%[1]q|%[3]s" "a" "b" }}', 0.0, 'b a b|"a"|%!s(BADINDEX)'),
        (
            '{{ printf "%.2[1]f %8.3[1]v %+08.1[1]f %[2]*[1]g" $value 9 }}',
            3.14159,
            "3.14     3.14 +00003.1   3.14159",
        ),
        (
            '{{ printf "%-4s|%.1s|%x|%03d|%t%" "a" "éa" "é" 7 true 1.5 }}',
            0.0,
            "a   |é|c3a9|007|true%!(NOVERB)%!(EXTRA float64=1.5)",
        ),
        ('{{ toUpper "straße é" }}', 0.0, "STRAßE É"),
        ("{{ $labels }}", 0.0, "map[host:a:80]"),
        (
            "{{ humanize $labels.host }}",
            0.0,
            "<error expanding template: could not convert string to float: 'a:80'>",
        ),
        ('{{ range query "up" }}x{{ end }}', 0.0, '{{ range query "up" }}x{{ end }}'),
    ],
)
def test_templates(text, value, expected):
    assert Template(text, lenient=True).expand({"host": "a:80"}, value) == expected


@pytest.mark.parametrize(
    "text",
    ["{{ $value", "{{ }}", "{{ $x }}", "{{ if 1 }}", "{{ end }}", "{{ (1 }}", "{{ 1 2 }}", "{{ title }}"],
)
def test_bad_templates(text):
    with pytest.raises(oncedb.ParseError):
        Template(text, lenient=True)
