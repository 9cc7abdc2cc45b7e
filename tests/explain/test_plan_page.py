"""The HTML page, drawn from made-up reports. test_explain_html.py draws real ones."""

from oncedb.explain.page import report_page
from oncedb.explain.report import PipelineReport, PlanReport, ReportNode
from surface.pages import Page

MARKUP = "</style><script>x</script><img src=x onerror='y'>\"&amp;"


def test_every_node_fact_and_time_is_shown():
    scans = tuple(ReportNode(f"scan t{n} [a{n}]", (("rows", "6001215"),)) for n in range(3))
    union = ReportNode("union all [a]", (("rows", "about 5"),), scans)
    facts = ("method", "link"), ("filter", "full"), ("rows", "1"), ("keys", "25")
    root = ReportNode("join inner (a = b)", facts, (union, ReportNode("scan parent [b]")))
    report = PlanReport(root, (PipelineReport("scan t0 → result", 1200, 1.5, 250.4),), (("planning", 0.25),))
    page = Page(report_page(report, "SELECT 1"))
    assert page.classes.count("card scan") == 4
    assert page.classes.count("card link") == page.classes.count("arm link") == 1
    shown = "(a = b)|filter: full|1 row|keys|25|about 5|[a2]|6,001,215 rows|"
    shown += "scan t0 → result|1,200|1.50 ms|250 ms"
    assert {*shown.split("|"), "planning", "0.25 ms", "SELECT 1"} <= set(page.texts)


def test_markup_stays_text_in_every_place():
    facts = tuple((name, MARKUP) for name in ("method", "filter", "rows", MARKUP))
    inputs = ReportNode(MARKUP), ReportNode(f"filter ({MARKUP * 9})")
    root = ReportNode(f"scan {MARKUP} [{MARKUP}]", facts, inputs)
    report = PlanReport(root, (PipelineReport(MARKUP, 0, 0, 0),), ((MARKUP, 0),))
    html = report_page(report, f"{MARKUP} \x1b[2J é")
    page = Page(html)
    assert not {"script", "img"} & set(page.tags)
    assert page.attributes <= {"lang", "charset", "name", "content", "http-equiv", "class", "style", "open"}
    assert f"{MARKUP} \\x1b[2J é" in page.texts
    assert html.isascii()


def test_a_long_chain_neither_recurses_nor_nests():
    node = ReportNode("scan t")
    for _ in range(3000):
        node = ReportNode("filter (a)", (), (node,))
    page = Page(report_page(PlanReport(node)))
    assert page.classes.count("card filter") == 3000
    assert page.deepest < 12
