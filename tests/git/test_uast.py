"""Syntax trees."""

import pytest
from git_scanning import applied, compute

import oncedb
from oncedb.git import workers
from oncedb.git.syntax.grammars import GRAMMARS, TYPES

_SCRIPT = """import a from 'm/a'; import "b"; // note
function f() { return [true, `two`, () => x.y] }"""
_C = """#include <m/a.h>
#include "b.h"
/* note */
char *f(int x) { return true ? L"two" : 0; }"""

# The source, its strings, and its imports. Each has a comment "note", a function f, an x and a true.
SAMPLES = {
    "PHP": (
        """<?php use A\\B as C; use D\\{E, F}; require_once('a.php'); include "$x.php"; # note
function f($x) { echo TRUE, <<<X
here $x
X, <<<'Y'
now
Y, <<<Z
Z; }""",
        ["a.php", "$x.php", "here $x", "now", ""],
        ["A\\B", "D\\E", "D\\F", "a.php"],
    ),
    "Python": (
        'import a.b as c, d\nfrom .e import g\n# note\ndef f(x): return rb"one", """t"w"o""", "", True',
        ["one", 't"w"o', ""],
        ["a.b", "d", ".e"],
    ),
    "Go": ('package p\nimport ("a"; b `m/b`)\n// note\nfunc f() { x = true }\n', ["a", "m/b"], ["a", "m/b"]),
    "JavaScript": (_SCRIPT, ["m/a", "b", "two"], ["m/a", "b"]),
    "TypeScript": (
        f"{_SCRIPT}\nimport c = require('c'); let s: string",
        ["m/a", "b", "two", "c"],
        ["m/a", "b", "c"],
    ),
    "TSX": (f"{_SCRIPT}\nlet e = <a/>", ["m/a", "b", "two"], ["m/a", "b"]),
    "Java": (
        'import a.b.*; import static c.d; /** note */ class A { void f() { x = true ? "o\\n" : ""; } }',
        ["o\\n", ""],
        ["a.b.*", "c.d"],
    ),
    "C": (_C, ["b.h", "two"], ["m/a.h", "b.h"]),
    "C++": (f'{_C}\nauto s = R"q(raw)q";', ["b.h", "two", "raw"], ["m/a.h", "b.h"]),
    "Rust": (
        "use a::{self, b::{c as d, e::*}}; extern crate q;\n"
        '/// note\nfn f(x: u8) { ("one", r#"t"wo"#, true); }',
        ["one", 't"wo'],
        ["a", "a::b::c", "a::b::e::*", "q"],
    ),
    "Ruby": (
        "require 'a'\nrequire_relative(\"b\")\ny.load 'c'\n# note\n"
        "def f(x) = puts(true, %q(d))\nz = <<E\nhere\nE\n",
        ["a", "b", "c", "d", "here\n"],
        ["a", "b"],
    ),
}


def extract(source, language, xpath, key):
    """Fused with `uast`, and from its stored result: the two must agree."""
    fused = compute("uast_extract", applied("uast", source, language, xpath), key)
    assert fused == compute("uast_extract", compute("uast", source, language, xpath), key)
    return fused


@pytest.mark.parametrize("language", [grammar.name for grammar in GRAMMARS])
def test_each_language(language):
    source, strings, imports = SAMPLES[language]
    assert extract(source, language, "//uast:String", "Value") == strings
    assert extract(source, language, "//uast:Comment", "Value") == ["note"]
    assert extract(source, language, "//uast:Function", "Name") == ["f"]
    assert extract(source, language, "//uast:Bool", "Value") == ["true"]
    assert {"f", "x"} <= set(extract(source, language, "//uast:Identifier", "Name"))
    assert compute("uast_imports", applied("uast", source, language)) == [imports]
    per_statement = compute("uast_imports", compute("uast", source, language, "//uast:Import"))
    assert [path for paths in per_statement for path in paths] == imports


@pytest.mark.parametrize("language", SAMPLES)
@pytest.mark.parametrize("type", TYPES)
def test_a_query_finds_what_xpath_finds(language, type):
    source = SAMPLES[language][0]
    queried = compute("uast", source, language, f"//uast:{type}")
    assert queried and queried == compute("uast", source, language, f"(//uast:{type})")
    again = [compute("uast_xpath", queried, xpath) for xpath in (f"//uast:{type}", f"(//uast:{type})")]
    assert again[0] == again[1]


@pytest.mark.parametrize("language", SAMPLES)
def test_every_node_is_found_again(language):
    for key in ("@type", "@pos", "@token"):
        assert len(extract(SAMPLES[language][0], language, "//*", key)) > 10


def test_positions_are_in_bytes():
    position = '{"end":{"offset":%d,"line":%d,"col":%d},"start":{"offset":%d,"line":%d,"col":%d}}'
    assert extract("<?php echo 'hi';", "PHP", "//uast:String", "@pos") == [position % (15, 1, 16, 11, 1, 12)]
    assert extract("#é\né = 'é'", "Python", "//uast:String", "@pos") == [position % (13, 2, 10, 9, 2, 6)]
    far = "\n" * 1000 + " " * 1000 + "'a'"
    assert extract(far, "js", "//uast:String", "@pos") == [position % (2003, 1001, 1004, 2000, 1001, 1001)]


def test_xpath_reads_properties():
    source = b"def f(): return 'a\x01\xff'\ndef g(): return 'b'\n"
    assert extract(source, "python", "//uast:Function[@Name='g']//uast:String", "@token") == ["'b'"]
    assert extract(source, "python", "//*[starts-with(@Value, 'a')]", "Value") == ["a\x01\\xff"]
    assert extract(source, "python", "/module/*[last()]/parameters", "@token") == ["()"]
    assert extract(source, "python", "//*[@*='@role uast:X']", "@token") is None


def test_modes_and_children():
    for mode, types in (
        ("semantic", ["uast:Comment", "uast:Function"]),
        ("native", ["comment", "function_definition"]),
    ):
        root = compute("uast_mode", mode, "# a\ndef f(): pass", "Python")
        assert compute("uast_extract", applied("uast_children", root), "@type") == types
        assert bool(compute("uast_xpath", root, "//uast:Comment")) == (mode == "semantic")
    assert compute("uast_children", applied("uast", "x", "Python", "//uast:Identifier")) is None


@pytest.mark.parametrize(
    "arguments",
    [
        ("", "PHP"),
        ("<?php echo '", "PHP"),
        ("a", None),
        (None, "Go"),
        ("a", "Python", "//b"),
        (b"\0", "PHP"),
    ],
)
def test_null(arguments):
    assert compute("uast", *arguments) is None
    assert compute("uast_extract", applied("uast", *arguments), "@type") is None


def test_a_language_without_a_grammar_is_named(db):
    for call in ("uast('a', 'Kotlin')", "uast_mode('native', 'a', 'Kotlin')", "uast('a', $1, '//b')"):
        with pytest.raises(oncedb.UnsupportedError, match=r'(?s)no grammar for "Kotlin".*Java, JavaScript'):
            db.sql(f"SELECT {call}", ["Kotlin"] * ("$" in call))
    of_files = "SELECT uast('a', language(path)) IS NULL FROM (VALUES ('a.py'), ('a.kt')) t(path)"
    with pytest.warns(UserWarning, match='no grammar for "Kotlin"'):
        assert db.sql(of_files).fetchall() == [(False,), (True,)]
    with pytest.warns(UserWarning, match='no grammar for "Shell"'):
        assert compute("uast", "#!/bin/sh\nls") is None


@pytest.mark.parametrize("language", ["PHP", "Python", "Go", "Java", "Rust", "C"])
def test_the_language_is_guessed(language):
    source = SAMPLES[language][0]
    assert compute("uast", source) == compute("uast", source, language)


def test_deep_and_long_source():
    source = "x = " + "[" * 3000 + "'a'" + "]" * 3000 + " " * 1_000_000
    assert extract(source, "JavaScript", "//array/uast:String", "Value") == ["a"]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("uast_mode", "annotated", "x", "Go"), oncedb.UnsupportedError, "annotated"),
        (("uast_mode", "other", "x", "Go"), oncedb.InvalidInputError, '"other" is not a mode'),
        (("uast", "x", "Python", "//["), oncedb.InvalidInputError, "not valid XPath"),
        (("uast", "x", "Python", "//a\0"), oncedb.InvalidInputError, "not valid XPath"),
        (("uast", "x", "Python", "count(//*)"), oncedb.InvalidInputError, "must select nodes"),
        (("uast", "x", "Python", "//uast:Alias"), oncedb.UnsupportedError, "uast:Alias"),
        (("uast", "x", "Python", "//*[@role='Call']"), oncedb.UnsupportedError, "@role"),
        (("uast_extract", applied("uast", "x", "Python"), "@role"), oncedb.InvalidInputError, "no property"),
        (
            ("uast_children", b"<?php echo 'a file, and not its nodes';"),
            oncedb.InvalidInputError,
            "not a list of",
        ),
        (("uast_children", b""), oncedb.InvalidInputError, "not a list of"),
    ],
)
def test_errors(arguments, error, message):
    with pytest.raises(error, match=message):
        compute(*arguments)


def test_files_parsed_in_a_worker_give_the_same_answers_and_errors(db, monkeypatch):
    sql = "SELECT uast_extract(uast(?, 'Python', ?), 'Value')"
    source = SAMPLES["Python"][0]
    here = db.sql(sql, [source, "//uast:String"]).fetchall()
    monkeypatch.setattr("oncedb.functions.git.syntax._WORTH_A_WORKER", 0)
    workers.stop_workers()
    assert db.sql(sql, [f"{source} ", "//uast:String"]).fetchall() == here != [(None,)]
    assert len(workers._idle) == 1
    with pytest.raises(oncedb.InvalidInputError, match="XPath"):
        db.sql(sql, [source, "//["])
    workers.stop_workers()
