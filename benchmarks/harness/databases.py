"""Loading the same files into each engine, and letting OnceDB learn its links."""

import shutil
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from benchmarks.harness.engines import Engine, OnceDB

# A link is built the second time it is wanted; so is its backward index, which is wanted only after that.
LEARNING_RUNS = 4


def stored(bench, name, *calls, sides=None):
    """The database `name` in the data folder, which a worker of each engine fills by making the calls.

    Where there are two commits the old one makes it, and both read it.
    """

    def make(side, path):
        with bench.worker(replace(side, settings={}), (Engine.connect, path)) as worker:
            for call in calls:
                worker.call(*call)

    for side in sides or bench.sides:
        bench.kept(f"{name}/{side.engine}", lambda path, side=side: make(side, path))
    return bench.options.data / name


def loaded(bench, name, files, learning=(), sides=None):
    """A database with a table for each Parquet file, and the links that the queries `learning` want."""
    return stored(bench, name, (Engine.load, files), (learn_links, list(learning)), sides=sides)


def learn_links(engine, queries):
    if isinstance(engine, OnceDB):
        engine.execute(*queries * LEARNING_RUNS)


def parquet_files(folder):
    return sorted(folder.glob("*.parquet"))


@contextmanager
def copied(bench, database, side):
    """A copy of a side's database, to be written to."""
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        source = database / side.engine
        yield Path((shutil.copytree if source.is_dir() else shutil.copy)(source, Path(folder, source.name)))


def size_on_disk(path):
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())


def read_into_page_cache(*paths):
    """So that no side pays for the disk on another's behalf."""
    for file in (file for path in paths for file in (path, *path.rglob("*")) if file.is_file()):
        with file.open("rb") as stream:
            while stream.read(1 << 24):
                pass
