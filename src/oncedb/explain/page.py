"""A plan's report as one HTML page, with no scripts and nothing to fetch.

Rows flow upward. A node's first input lies straight below it, and its other inputs branch to the right,
so a chain of joins makes the page longer, not wider.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files

from oncedb.explain.report import PipelineReport, PlanReport, ReportNode
from oncedb.explain.sharing import sharing_picture

DOCTYPE = "<!DOCTYPE html>"

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_LONGEST_OPEN_DETAIL = 160  # characters; a longer one is folded
_HEADING = re.compile(r"(.*?)(?: (?=[\[(])(.*))?", re.DOTALL)


def report_page(report: PlanReport, sql: str = "") -> str:
    title = "Query plan, as it ran" if report.pipelines or report.times else "Query plan"
    style = files("oncedb.explain").joinpath("page.css").read_text(encoding="utf-8")
    parts = [
        DOCTYPE,
        '<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{title}</title><style>\n{style}</style></head><body><h1>{title}</h1>",
        *_times(report.times),
        *_statement(sql.strip()),
        *sharing_picture(report.sharing, _text),
        '<h2>Plan</h2><p class="note">Rows flow upward, and in from the right. '
        'A <span class="sample">green</span> join follows a stored link.</p>',
        *_plans(report.root, report.sharing.queries),
        *_pipelines(report.pipelines),
        "</body></html>",
    ]
    # In ASCII, the page reads the same whichever encoding it is saved in.
    return "\n".join(parts).encode("ascii", "xmlcharrefreplace").decode()


def joined_pages(title: str, pages: Mapping[str, str]) -> str:
    """One page from several of `report_page`, each under its heading."""
    head = next(iter(pages.values())).partition("<body>")[0]
    parts = [re.sub("<title>.*?</title>", lambda _: f"<title>{_text(title)}</title>", head), "<body>"]
    for heading, page in pages.items():
        parts += f"<h1>{_text(heading)}</h1>", page.partition("</h1>")[2].removesuffix("</body></html>")
    return "".join([*parts, "</body></html>"])


def _text(text: str) -> str:
    """Escaped for HTML, and for the terminal that the page may be printed on."""
    return escape(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text))


def _milliseconds(value: float) -> str:
    return f"{value:,.{2 if value < 100 else 0}f} ms"


def _times(times: Sequence[tuple[str, float]]) -> Iterator[str]:
    if times:
        yield '<dl class="times">'
        for name, value in times:
            yield f"<div><dt>{_text(name)}</dt><dd>{_milliseconds(value)}</dd></div>"
        yield "</dl>"


def _statement(sql: str) -> Iterator[str]:
    if sql:
        body = _text("\n".join(sql.splitlines()))
        is_short = body.count("\n") < 8
        yield f"<details{' open' * is_short}><summary>Statement</summary><pre>{body}</pre></details>"


def _plans(root: ReportNode, names: Sequence[str]) -> Iterator[str]:
    """Queries that are planned together are drawn one after another, each under its name."""
    is_batch = root.text.startswith("together ") and len(names) == len(root.inputs)
    for name, top in zip(names, root.inputs, strict=True) if is_batch else [("", root)]:
        heading = name and f"<h3>{_text(name)}</h3>"
        yield f'{heading}<div class="plan" style="--columns:{_columns(top)}">'
        yield from _drawing(top)
        yield "</div>"


def _trunk(top: ReportNode) -> list[ReportNode]:
    """A node and the first inputs below it."""
    nodes = [top]
    while nodes[-1].inputs:
        nodes.append(nodes[-1].inputs[0])
    return nodes


def _columns(top: ReportNode) -> int:
    """How many cards wide its drawing is."""
    return 1 + max((_columns(branch) for node in _trunk(top) for branch in node.inputs[1:]), default=0)


def _drawing(top: ReportNode) -> Iterator[str]:
    """Steps from the top down. Each has a stretch of the trunk, and one branch to the right of its top."""
    stretches: list[list[ReportNode]] = []
    for node in _trunk(top):
        if len(node.inputs) > 1 or not stretches:
            stretches.append([])
        stretches[-1].append(node)
    for first, *rest in stretches:
        branches = first.inputs[1:]
        for number in range(max(len(branches), 1)):
            yield f'<div class="step{" further" * (number > 0)}"><div class="trunk">'
            yield _stem(first) if number else _card(first) + _stem(first)
            if number + 1 >= len(branches):
                yield from (_card(node) + _stem(node) for node in rest)
            yield "</div>"
            if branches:
                link, width = " link" * _follows_link(first), _edge_width(branches[number])
                yield f'<div class="arm{link}" style="--width:{width}px"></div><div class="branch">'
                yield from _drawing(branches[number])
                yield "</div>"
            yield "</div>"


def _stem(node: ReportNode) -> str:
    return f'<div class="stem" style="--width:{_edge_width(node.inputs[0])}px"></div>' if node.inputs else ""


def _card(node: ReportNode) -> str:
    match = _HEADING.fullmatch(re.sub(r"\(as above\)$", "(drawn elsewhere)", node.text))
    assert match
    kind, _, subject = match[1].partition(" ")
    style = "link" if _follows_link(node) else kind if kind in ("join", "scan", "filter") else "other"
    heading = f"<span><b>{_text(kind)}</b> {_text(subject)}</span>"
    if (rows := _rows(node)) is not None:
        heading += f'<span class="rows">{rows:,} row{"s" * (rows != 1)}</span>'
    tags = "".join(
        f'<span class="tag {name}">{"filter: " * (name == "filter")}{_text(value)}</span>'
        for name, value in node.facts
        if name in ("method", "filter")
    )
    facts = [(name, value) for name, value in node.facts if name not in ("method", "filter")]
    notes = "".join(
        f'<p><span class="name">{_text(name)}</span> {_text(value)}</p>'
        for name, value in facts
        if not value.isdecimal()
    )
    counts = "".join(
        f'<span><span class="name">{_text(name)}</span> {int(value):,}</span>'
        for name, value in facts
        if value.isdecimal() and name != "rows"
    )
    return (
        f'<div class="card {style}"><div class="heading">{heading}</div>{_detail(match[2] or "")}'
        + (tags and f'<div class="tags">{tags}</div>')
        + notes
        + (counts and f'<p class="counts">{counts}</p>')
        + "</div>"
    )


def _detail(text: str) -> str:
    if len(text) <= _LONGEST_OPEN_DETAIL:
        return text and f"<code>{_text(text)}</code>"
    start = _text(text[: _LONGEST_OPEN_DETAIL // 2])
    return f"<details><summary><code>{start}…</code></summary><code>{_text(text)}</code></details>"


def _follows_link(node: ReportNode) -> bool:
    return dict(node.facts).get("method", "").startswith("link")


def _rows(node: ReportNode) -> int | None:
    digits = dict(node.facts).get("rows", "")
    return int(digits) if digits.isdecimal() else None


def _edge_width(source: ReportNode) -> int:
    """About a pixel for each digit of the number of rows."""
    rows = _rows(source)
    return 2 if rows is None else 1 + round(math.log10(rows + 1))


def _pipelines(pipelines: Sequence[PipelineReport]) -> Iterator[str]:
    if not pipelines:
        return
    longest = max(pipeline.run_ms for pipeline in pipelines) or 1
    yield '<h2>Pipelines</h2><div class="wide"><table><tr><th>pipeline</th><th>rows</th><th>compiling</th>'
    yield "<th>running</th><th></th></tr>"
    for pipeline in pipelines:
        yield (
            f"<tr><td>{_text(pipeline.text.replace(' -> ', ' → '))}</td><td>{pipeline.rows:,}</td>"
            f"<td>{_milliseconds(pipeline.compile_ms)}</td><td>{_milliseconds(pipeline.run_ms)}</td>"
            f'<td><div class="bar" style="width:{100 * pipeline.run_ms / longest:.1f}%"></div></td></tr>'
        )
    yield "</table></div>"
