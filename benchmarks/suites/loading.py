"""What TPC-H 10 and TPC-DS 1 cost: loading, learning links, and room on disk."""

import tempfile
from pathlib import Path

from benchmarks.datasets.tpc import Tpc
from benchmarks.harness.cases import Case
from benchmarks.harness.comparing import plain_difference
from benchmarks.harness.databases import LEARNING_RUNS, learn_links, read_into_page_cache, size_on_disk
from benchmarks.harness.engines import timed

OFF = ("summaries",)


def prepare(bench):
    return {tpc: tpc.files() for tpc in (Tpc(bench, "tpch", 10), Tpc(bench, "tpcds", 1))}


def run(bench, data):
    for tpc, files in data.items():
        case = Case(tpc.name, differ=lambda ours, theirs: plain_difference(ours.answer, theirs.answer))
        read_into_page_cache(*files)
        with bench.workers() as workers, tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
            paths = {worker: Path(folder, worker.side.name) for worker in workers}
            case.turn(workers, lambda worker, at=paths, files=files: worker.call(load, at[worker], files))
            for worker, path in paths.items():
                if not worker.side.is_peer:
                    queries = list(bench.chosen(tpc.queries()).values())
                    case.figures[worker.side.name] |= case.attempt(worker, worker.call, learn, queries) or {}
                case.figures[worker.side.name]["MB on disk"] = size_on_disk(path) / 1e6
        yield case


def load(engine, path, files):
    """The seconds until the database has been closed, and the rows of each table."""
    engine.connect(path)
    seconds, _ = timed(lambda: (engine.load(files), engine.close()))
    engine.connect(path)
    return seconds, [engine.db.sql(f'SELECT count(*) FROM "{file.stem}"').fetchall() for file in files]


def learn(engine, queries):
    """Learning is the time by which the first runs, compiling included, pass as many later ones."""
    first, later = timed(learn_links, engine, queries)[0], timed(engine.execute, *queries)[0]
    count, size = engine.db.sql(
        "SELECT count(*), coalesce(sum(size_bytes), 0) FROM oncedb_links()"
    ).fetchone()
    return {"links": count, "seconds of learning": first - later * LEARNING_RUNS, "MB of links": size / 1e6}
