"""Times a folder of queries on OnceDB and on DuckDB reading its own file, and compares their answers."""

import argparse
import hashlib
import json
import platform
import random
import sys
import tempfile
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path

import duckdb

import oncedb
from benchmarks import report, timing, tpch
from benchmarks.databases import Databases
from benchmarks.peers import ENGINES, Peer
from oncedb.session.settings import Settings, default_threads


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--queries", type=Path, default=Path("../shared/corpora/tpch"), help="a folder of .sql files")
    add("--suite", choices=("tpch", "tpcds"), default="tpch", help="whose data to generate (default: tpch)")
    add("--scale", type=float, default=1, help="the scale factor; give it with --data too (default: 1)")
    add("--data", type=Path, help="a folder with a Parquet file per table (default: generate them)")
    add("--cache", type=Path, default=tpch.cache_folder(), help="for data and databases (%(default)s)")
    add("--keep", action="store_true", help="keep the databases in the cache, and use any kept earlier")
    add("--only", type=lambda text: text.split(","), metavar="NAMES", help="such as q01,q09 or 1,9")
    add("--threads", type=int, default=default_threads(), help="for both engines")
    add("--repeats", type=int, default=7, help="runs after the first; the median is shown (default: 7)")
    add("--first-runs", type=int, default=1, metavar="N", help="in new processes; 0 for none (default: 1)")
    add("--peers", type=lambda text: text.split(","), default=[], metavar="NAMES", help=",".join(ENGINES))
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="for OnceDB, such as links=false")
    add("--unseen", type=int, nargs="?", const=3, default=0, metavar="N", help="also time N TPC-H variants")
    add("--memory", action="store_true", help="also measure each query's peak working memory")
    add("--memory-limit", metavar="SIZE", help="OnceDB's, such as 500MB; fails if any step's peak passes it")
    add("--json", type=Path, metavar="FILE", help="also write the figures to a file")
    arguments = parser.parse_args()
    if arguments.repeats < 1 or arguments.scale <= 0:
        parser.error("--repeats and --scale must be positive")
    if arguments.first_runs < 0:
        parser.error("--first-runs must not be negative")
    if unknown := set(arguments.peers) - set(ENGINES):
        parser.error(f"no such peers: {', '.join(sorted(unknown))}; there are {', '.join(ENGINES)}")
    if arguments.unseen and arguments.suite != "tpch":
        parser.error("--unseen is for TPC-H")
    if arguments.memory_limit:
        arguments.memory = True
        arguments.set.append(f"memory_limit={arguments.memory_limit}")
    return arguments


def chosen_queries(arguments):
    queries = tpch.read_queries(arguments.queries)
    if not queries:
        sys.exit(f"There are no .sql files in {arguments.queries}. Name a folder: make bench QUERIES=...")
    numbered = {int(digits): name for name in queries if (digits := name.removeprefix("q")).isdigit()}
    names = [numbered.get(int(name), name) if name.isdigit() else name for name in arguments.only or queries]
    if unknown := set(names) - set(queries):
        sys.exit(f"No such queries in {arguments.queries}: {', '.join(sorted(unknown))}")
    return {name: queries[name] for name in names}


def unseen_texts(name, sql, count, scale):
    """Up to `count` texts that differ from each other and from `sql` in their literals."""
    rng = random.Random(name)
    texts = dict.fromkeys(tpch.substitute(name, sql, rng, scale) for _ in range(count * 10))
    return [text for text in texts if text != tpch.at_scale(name, sql, scale)][:count]


def database_folder(arguments, data):
    arguments.cache.mkdir(parents=True, exist_ok=True)
    if arguments.keep:
        digest = hashlib.sha256(bytes(data.resolve())).hexdigest()[:8]
        return nullcontext(arguments.cache / f"databases-{data.name}-{digest}")
    return tempfile.TemporaryDirectory(dir=arguments.cache)


def main():
    arguments = parse_arguments()
    queries, scale = chosen_queries(arguments), arguments.scale
    settings = dict(text.partition("=")[::2] for text in arguments.set)
    if "threads" in settings:
        sys.exit("Use --threads, which holds for both engines.")
    links_on = Settings().changed("links", settings.get("links", True)).links
    suite = arguments.suite
    data = arguments.data or tpch.generate(scale, arguments.cache / f"{suite}-sf{scale:g}", suite)
    if not (files := sorted(data.glob("*.parquet"))):
        sys.exit(f"There are no Parquet files in {data}.")
    kinds = [
        *["first", "cached"] * bool(arguments.first_runs),
        "repeat",
        *["unseen"] * bool(arguments.unseen),
    ]
    texts = {name: tpch.at_scale(name, sql, scale) for name, sql in queries.items()}
    setup = f"OnceDB {oncedb.__version__}, DuckDB {duckdb.__version__}, {platform.machine()}"
    print(f"{setup}, {arguments.threads} threads, {data}", *arguments.set, sep=", ")

    results, peaks = {}, {}
    with database_folder(arguments, data) as folder, ExitStack() as stack:
        peers = [
            stack.enter_context(closing(Peer(name, Path(folder), arguments.threads)))
            for name in arguments.peers
        ]
        databases = Databases(Path(folder), arguments.threads, settings)
        print("Loading and warming up.\n", flush=True)
        learned = list(texts.values()) if links_on else []
        if arguments.memory_limit:
            peaks["loading"] = timing.memory_of(databases.load_oncedb, files)
            databases = Databases(Path(folder), arguments.threads, settings)
            peaks["learning links"] = timing.memory_of(databases.learn_links, learned)
            databases = Databases(Path(folder), arguments.threads, settings)
        databases.load(files)
        for peer in peers:
            peer.load(files)
        databases.learn_links([] if peaks else learned)
        print(report.heading(kinds, arguments.peers, arguments.memory))
        for name, sql in texts.items():
            unseen = unseen_texts(name, queries[name], arguments.unseen, scale)
            results[name] = timing.time_query(
                databases, sql, arguments.repeats, arguments.first_runs, unseen, peers
            )
            if arguments.memory:
                results[name]["memory_bytes"] = timing.working_memory(databases, sql)
            print(report.line(name, results[name]), flush=True)

    means = report.geometric_means(results.values(), kinds, arguments.peers)
    print(report.line("geomean", means), report.costs(databases.costs, links_on), sep="\n\n")
    for peer in peers:
        print(report.left_out(results, peer))
    if peaks:
        peaks |= {name: result["memory_bytes"] for name, result in results.items()}
        print(report.peaks(peaks))
    if arguments.json:
        figures = {
            "setup": setup,
            "peers": {peer.name: peer.version for peer in peers},
            "scale": scale,
            "settings": databases.settings,
            "links_already_built": links_on,
            "costs": databases.costs,
            "queries": results,
            **({"peak_memory_bytes": peaks} if peaks else {}),
            "geometric_mean": means,
        }
        arguments.json.write_text(json.dumps(figures, indent=2) + "\n")
    if wrong := [name for name, result in results.items() if result["wrong"]]:
        sys.exit(f"Answers differ from DuckDB's: {', '.join(wrong)}")
    limit = Settings().changed("memory_limit", arguments.memory_limit).memory_limit if peaks else None
    if over := [name for name, peak in peaks.items() if peak > limit]:
        sys.exit(f"These took more than the memory limit: {', '.join(over)}")


if __name__ == "__main__":
    try:
        main()
    except oncedb.Error as error:
        sys.exit(f"{type(error).__name__}: {error}")
