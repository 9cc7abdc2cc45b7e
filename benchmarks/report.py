"""The benchmark's figures as text."""

import statistics

_TITLES = {"first": "first run", "repeat": "repeat", "unseen": "unseen values"}


def heading(kinds, memory):
    titles = "".join(f"{_TITLES[kind] + ', ms':>28}" for kind in kinds)
    columns = f"{'OnceDB':>12}{'DuckDB':>9}{'speed':>7}" * len(kinds)
    return f"{'':<8}{titles}\n{'query':<8}{columns}" + f"{'memory, MB':>12}" * memory


def line(name, result):
    text = f"{name:<8}"
    for times in (result[kind] for kind in _TITLES if kind in result):
        ours, theirs = times["oncedb_ms"], times["duckdb_ms"]
        text += f"{ours:>12.2f}{theirs:>9.2f}{theirs / ours:>6.1f}x"
    if "memory_bytes" in result:
        text += f"{result['memory_bytes'] / 1e6:>12.0f}"
    return text + (f"  WRONG: {result['wrong']}" if result.get("wrong") else "")


def geometric_means(results, kinds):
    return {
        kind: {
            engine: statistics.geometric_mean(result[kind][engine] for result in results)
            for engine in ("oncedb_ms", "duckdb_ms")
        }
        for kind in kinds
    }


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
