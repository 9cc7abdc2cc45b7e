"""The command line."""

import argparse
import math
import os
from pathlib import Path

from benchmarks import rows, suites
from benchmarks.harness.sides import PROJECT

_USUAL = {"size": 1, "repeats": 7, "budget": math.inf, "trials": 3}
_QUICK = {"size": 1, "repeats": 5, "budget": 0.4, "trials": 1}
_TINY = {"size": 0.001, "repeats": 1, "budget": math.inf, "trials": 1, "sample": 0.02, "limit": 60}
_PEERS = ("hyper", "polars")


def parse_options(arguments=None):
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Times OnceDB beside its peers, and compares their answers. See docs/performance.md.",
        epilog=f"The scoreboard's rows: {', '.join(rows.NAMES)}. Further suites: {', '.join(suites.NAMES)}.",
    )
    add = parser.add_argument
    add("--suite", type=_words, default=["tpch"], metavar="NAMES", help="with commas; `all` is every row")
    add("--against", metavar="REV_OR_FOLDER", help="also run that commit or checkout, in turn with this one")
    add("--prepare", action="store_true", help="only make the data and the databases")
    add("--json", type=_path, metavar="FILE", help="for the figures (default: in the data folder's results)")
    add("--threads", type=_positive(int), default=2, help="for every engine (default: 2)")
    add("--peers", type=_words, default=[], metavar="NAMES", help="more for tpch and tpcds: hyper,polars")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="for OnceDB, such as links=false")

    add = parser.add_argument_group("places").add_argument
    add("--data", type=_path, default=PROJECT / "data", metavar="DIR", help="what is kept (default: data)")
    add("--corpora", type=_path, default=PROJECT.parent / "shared/corpora", metavar="DIR", help="the queries")
    programs = Path(os.environ.get("ONCEDB_TEST_PROGRAMS", PROJECT / ".programs"), "usr/bin")
    add("--programs", type=_path, default=programs, metavar="DIR", help="has prometheus and promtool")

    group = parser.add_argument_group("bounding the time")
    add = group.add_mutually_exclusive_group().add_argument
    add("--quick", action="store_true", help="the same data, with fewer runs and samples of the long rows")
    add("--tiny", action="store_true", help="a smoke test: a thousandth of the data, and a few cases")
    add = group.add_argument
    add("--size", type=_positive(float), metavar="FACTOR", help="for the data's size (default: 1)")
    add("--repeats", type=_positive(int), metavar="N", help="runs of a repeated case (default: 7)")
    add("--budget", type=_positive(float), metavar="SECONDS", help="stop repeating once they took so long")
    add("--trials", type=_positive(int), metavar="N", help="of work that is timed once (default: 3)")
    add("--limit", type=_positive(float), metavar="SECONDS", help="for one run (default: 120; micro 25)")
    add("--sample", type=_positive(float), metavar="SHARE", help="of a row's cases, or of a trace; up to 1")
    add("--seed", type=int, default=0, help="of that sample, and of literals (default: 0)")
    add("--only", type=_words, metavar="WORDS", help="the cases whose names hold one, such as q01,q09")

    options = parser.parse_args(arguments)
    for name, value in (_TINY if options.tiny else _QUICK if options.quick else _USUAL).items():
        setattr(options, name, getattr(options, name) or value)
    options.suite = [name for word in options.suite for name in (rows.NAMES if word == "all" else [word])]
    options.set = dict(text.partition("=")[::2] for text in options.set)
    for given, known in ((options.suite, rows.NAMES + suites.NAMES), (options.peers, _PEERS)):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"there is no {unknown[0]}, only {', '.join(known)}")
    if "threads" in options.set:
        parser.error("use --threads, which holds for every engine")
    if (options.sample or 1) > 1:
        parser.error("--sample is a share, so at most 1")
    return options


def _words(text):
    return text.split(",")


def _path(text):
    return Path(text).resolve()


def _positive(kind):
    def positive_number(text):
        if not (number := kind(text)) > 0:
            raise ValueError(text)
        return number

    return positive_number
