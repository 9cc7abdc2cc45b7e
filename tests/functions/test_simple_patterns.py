"""Regular expressions that LIKE stands for."""

import pytest


@pytest.mark.parametrize(
    "pattern",
    ["ab", "^ab", "ab$", "^ab$", "a.*b", "^a.*b$", ".*", "^.*$", "^.*b", "a.*$", "a.*.*b", "a_", "a%", ""],
)
def test_they_match_as_duckdb_s_do(both, pattern):
    texts = ["", "ab", "xaby", "aéb", "a\nb", "ab\n", "\nab", "a\nab", "a\rb", "ba", "a_", "a%", "\n", None]
    both.execute("CREATE TABLE t AS SELECT unnest(?) AS s", [texts])
    both.check(f"SELECT s, regexp_matches(s, '{pattern}'), NOT regexp_matches(s, '{pattern}') FROM t")
