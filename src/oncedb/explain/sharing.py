"""What a plan shares and why: as lines of text, and as a picture for the HTML page."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from oncedb.sharing.report import ProducerReport, SharingReport


def sharing_lines(report: SharingReport) -> Iterator[str]:
    for producer in report.producers:
        yield f"{producer.name}: {producer.kind}"
        yield f"  covers: {producer.cover}"
        yield f"  cost: {producer.cost_with:,.0f} with it, {producer.cost_without:,.0f} without"
        for reader in producer.readers:
            yield f"  reader {reader.name} needs {reader.need}"
            yield f"    derivation: {reader.derivation}"
    for lone in report.alone:
        yield f"alone: {lone.name} ({lone.reason})"


def sharing_picture(report: SharingReport, text: Callable[[str], str]) -> Iterator[str]:
    """`text` escapes."""
    if report.producers or report.alone:
        yield '<h2>Sharing</h2><p class="note">Each producer on the left runs once for all its readers.</p>'
    for producer in report.producers:
        yield f'<div class="fan">{_producer_card(producer, text)}<div class="readers">'
        for reader in producer.readers:
            yield (
                f'<div class="reader"><div class="card"><b>{text(reader.name)}</b>'
                f'<p><span class="name">needs</span> {text(reader.need)}</p>'
                f'<p><span class="name">derivation</span> <code>{text(reader.derivation)}</code></p>'
                "</div></div>"
            )
        yield "</div></div>"
    for lone in report.alone:
        yield (
            f'<div class="card lone"><b>{text(lone.name)}</b>'
            f'<p><span class="name">stays alone</span> {text(lone.reason)}</p></div>'
        )


def _producer_card(producer: ProducerReport, text: Callable[[str], str]) -> str:
    costs = {"with it": producer.cost_with, "without": producer.cost_without}
    most = max(*costs.values(), 1.0)
    bars = "".join(
        f'<p><span class="name">cost {name}</span> {cost:,.0f}</p>'
        f'<div class="bar" style="width:{100 * cost / most:.1f}%"></div>'
        for name, cost in costs.items()
    )
    sources = text(", ".join(producer.sources))
    return (
        f'<div class="card producer"><b>{text(producer.name)}</b> {text(producer.kind)}'
        + (sources and f'<p><span class="name">of</span> {sources}</p>')
        + f'<p><span class="name">covers</span> {text(producer.cover)}</p>{bars}</div>'
    )
