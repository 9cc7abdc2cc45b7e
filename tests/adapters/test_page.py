"""The examples of docs/tools.md. Those of dbt are the project of test_dbt.py."""

from importlib.util import find_spec

from examples import Reader


def test_examples(documented):
    reader = Reader(None)
    assert [example.language for example in documented["dbt"]] == ["yaml", "jinja"]
    for heading, examples in documented.items():
        assert examples
        for example in examples if heading != "dbt" else ():
            reader.follow(example)


def test_no_tool_can_have_used_duckdb():
    assert find_spec("duckdb") is None
