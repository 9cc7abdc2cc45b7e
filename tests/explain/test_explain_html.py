"""EXPLAIN (FORMAT html) of real queries."""

import html

from surface.commands import output
from surface.pages import Page

TABLES = """
CREATE TABLE "<b>" (id INTEGER PRIMARY KEY, "<i>" VARCHAR);
CREATE TABLE child (id INTEGER REFERENCES "<b>" (id));
INSERT INTO "<b>" SELECT i, 'n' || i FROM range(100) r(i);
INSERT INTO child SELECT i % 100 FROM range(12345) r(i)
"""
QUERY = """SELECT max("<i>") FROM child JOIN "<b>" USING (id) WHERE "<i>" <> '<script>'"""


def test_a_plan_shows_its_link_and_keeps_names_as_text(tmp_path):
    output("query", "--db", tmp_path, TABLES)
    page = Page(output("query", "--db", tmp_path, f"EXPLAIN (FORMAT html) {QUERY}"))
    assert "card link" in page.classes
    assert not {"script", "i", "table"} & set(page.tags)
    assert any("'<script>'" in text for text in page.texts)


def test_an_analyzed_plan_adds_rows_and_times(db):
    db.sql(TABLES)
    result = db.sql(f"EXPLAIN (ANALYZE, FORMAT html) {QUERY}")
    text = result.fetchone()[-1]
    assert {"12,345", "planning", "Pipelines"} <= set(Page(text).texts)
    assert str(result) == text
    assert html.escape(text) in result._repr_html_()
    assert Page(result._repr_html_()).tags == ["iframe"]
