"""The benchmark's figures as text."""

import statistics

_TITLES = {
    "first": "first run",
    "cached": "first, code cached",
    "repeat": "repeat",
    "unseen": "unseen values",
}


def heading(kinds, peers, memory):
    titles = "".join(f"{_TITLES[kind] + ', ms':>28}" for kind in kinds)
    columns = f"{'OnceDB':>12}{'DuckDB':>9}{'speed':>7}" * len(kinds)
    titles += "".join(f"{peer.title() + ', ms':>19}" for peer in peers)
    columns += f"{'repeat':>12}{'speed':>7}" * len(peers)
    return f"{'':<8}{titles}\n{'query':<8}{columns}" + f"{'memory, MB':>12}" * memory


def line(name, result):
    text = f"{name:<8}"
    for times in (result[kind] for kind in _TITLES if kind in result):
        ours, theirs = times["oncedb_ms"], times["duckdb_ms"]
        text += f"{ours:>12.2f}{theirs:>9.2f}{theirs / ours:>6.1f}x"
    for peer in result["peers"].values():
        if "ms" in peer:
            ours = peer.get("oncedb_ms", result["repeat"]["oncedb_ms"])
            text += f"{peer['ms']:>12.2f}{peer['ms'] / ours:>6.1f}x"
        else:
            text += f"{peer['problem']:>12}{'':>7}"
    if "memory_bytes" in result:
        text += f"{result['memory_bytes'] / 1e6:>12.0f}"
    return text + (f"  WRONG: {result['wrong']}" if result.get("wrong") else "")


def geometric_means(results, kinds, peers):
    return {"peers": {peer: _peer_mean(results, peer) for peer in peers}} | {
        kind: {
            engine: statistics.geometric_mean(result[kind][engine] for result in results)
            for engine in ("oncedb_ms", "duckdb_ms")
        }
        for kind in kinds
    }


def _peer_mean(results, peer):
    """The peer's mean and OnceDB's, both over the queries that the peer answered rightly."""
    if not (answered := [result for result in results if "ms" in result["peers"][peer]]):
        return {"problem": "none", "queries": 0}
    return {
        "ms": statistics.geometric_mean(result["peers"][peer]["ms"] for result in answered),
        "oncedb_ms": statistics.geometric_mean(result["repeat"]["oncedb_ms"] for result in answered),
        "queries": len(answered),
    }


def left_out(results, peer):
    outcomes = {name: result["peers"][peer.name] for name, result in results.items()}
    lines = [
        f"  {name} {o['problem']}: {o['detail'][:160]}" for name, o in outcomes.items() if "problem" in o
    ]
    answered = f"{len(results) - len(lines)} of {len(results)}"
    return "\n".join([f"{peer.name.title()} {peer.version}: its mean is over {answered} queries.", *lines])


def peaks(by_step):
    loading, linking, *queries = (size / 1e6 for size in by_step.values())
    return (
        f"Most anonymous memory added to a new process: loading {loading:,.0f} MB, "
        f"learning links {linking:,.0f} MB, any query {max(queries):,.0f} MB."
    )


def costs(figures, links_on):
    ours, theirs = figures["oncedb_load_s"], figures["duckdb_load_s"]
    tables, total = figures["oncedb_table_bytes"], figures["oncedb_bytes"]
    if links_on:
        links = (
            f"All OnceDB times are with links already built: {figures['links']} links, learned in warm-up "
            f"runs, which took {figures['link_s']:.2f} s to build."
        )
    else:
        links = "Links were switched off."
    return (
        f"{links}\n"
        f"Loading: OnceDB {ours:.2f} s, DuckDB {theirs:.2f} s ({theirs / ours:.1f}x).\n"
        f"On disk: OnceDB {total / 1e6:,.0f} MB, of which links {(total - tables) / 1e6:,.0f} MB; "
        f"DuckDB {figures['duckdb_bytes'] / 1e6:,.0f} MB."
    )
