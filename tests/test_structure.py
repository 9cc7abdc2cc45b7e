"""Limits that keep the source readable: how many files import each other in a circle, and fill a folder."""

from collections import Counter
from pathlib import Path

import grimp

import oncedb

LONGEST_CIRCLE = 6
FULLEST_FOLDER = 25

SOURCE = Path(oncedb.__file__).parent


def circles(graph):
    """Each largest set of modules that all reach each other by imports, wherever in a file those stand."""
    reached = {module: {module, *graph.find_upstream_modules(module)} for module in graph.modules}
    return {frozenset(other for other in reached[module] if module in reached[other]) for module in reached}


def test_no_long_circle_of_imports():
    long = [
        sorted(circle)
        for circle in circles(grimp.build_graph("oncedb", cache_dir=None))
        if len(circle) > LONGEST_CIRCLE
    ]
    assert long == []


def test_no_crowded_folder():
    files = Counter(path.parent.relative_to(SOURCE).as_posix() for path in SOURCE.rglob("*.py"))
    crowded = {folder: count for folder, count in files.items() if count > FULLEST_FOLDER}
    assert crowded == {}


def test_a_circle_is_counted_whole():
    graph = grimp.ImportGraph()
    for importer, imported in ("ab", "bc", "ca", "cd"):
        graph.add_import(importer=importer, imported=imported)
    assert circles(graph) == {frozenset("abc"), frozenset("d")}
