"""The same samples for OnceDB and for Prometheus."""

import subprocess
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import compute

from benchmarks.harness.databases import stored

END = 1_767_225_600  # 2026-01-01
INTERVAL = 15
_BLOCK = 2 * 3600 // INTERVAL  # the scrapes in one of Prometheus's blocks


@dataclass(frozen=True)
class Samples:
    """Scrapes up to END."""

    labels: list[dict]
    values: np.ndarray  # a row for each series

    def blocks(self):
        """For each block of time: each sample's series, time and value."""
        count, scrapes = self.values.shape
        times = END + 7 + np.arange(-scrapes, 0) * INTERVAL
        for last in reversed(range(scrapes, 0, -_BLOCK)):
            part = slice(max(last - _BLOCK, 0), last)
            owners = np.arange(count, dtype=np.int32).repeat(len(times[part]))
            yield owners, np.tile(times[part], count), self.values[:, part].ravel()

    def tables(self):
        names = dict.fromkeys(name for labels in self.labels for name in labels)
        columns = {name: pa.array([labels.get(name, "") for labels in self.labels]) for name in names}
        for owners, times, values in self.blocks():
            table = {name: pa.DictionaryArray.from_arrays(owners, each) for name, each in columns.items()}
            yield pa.table(table | {"timestamp": times, "value": values})

    def texts(self):
        """OpenMetrics, without its last line."""
        series = pa.array(map(_selector, self.labels))
        for owners, times, values in self.blocks():
            numbers = (pa.array(each).cast(pa.string()) for each in (values, times))
            lines = compute.binary_join_element_wise(series.take(owners), *numbers, " ")
            yield ("\n".join(lines.to_pylist()) + "\n").encode()


def _selector(labels):
    pairs = ",".join(f'{name}="{value}"' for name, value in labels.items() if name != "__name__")
    return f"{labels['__name__']}{{{pairs}}}"


def metric_databases(bench, name, generate, *arguments):
    """Of the Samples that `generate(*arguments)` gives. Both stores get them a block at a time."""

    def backfill(folder):
        for text in generate(*arguments).texts():
            (file := bench.scratch / "block.om").write_bytes(text + b"# EOF\n")
            command = [promtool, "tsdb", "create-blocks-from", "openmetrics", file, folder]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    promtool = bench.program("promtool")
    bench.kept(f"{name}/prometheus", backfill)
    return stored(bench, name, (_load, generate, *arguments), sides=bench.ours)


def _load(engine, generate, *arguments):
    for table in generate(*arguments).tables():
        engine.db.load_metrics(table)
