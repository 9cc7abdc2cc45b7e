"""H2O's group-bys and joins on ten million rows, with results as Arrow."""

import numpy as np
import pyarrow as pa
from pyarrow import compute, parquet

from benchmarks.harness.cases import repeated_queries
from benchmarks.harness.databases import loaded, parquet_files

OFF = ("summaries",)


def prepare(bench):
    rows = bench.sized(10_000_000, least=20_000)
    files = parquet_files(bench.kept(f"h2o-{rows}/parquet", lambda folder: generate(folder, rows)))
    joins = (sql for name, sql in bench.queries("h2o").items() if name.startswith("join"))
    return loaded(bench, f"h2o-{rows}", files, joins)


def run(bench, database):
    with bench.workers(database) as workers:
        yield from repeated_queries(bench, workers, bench.chosen(bench.queries("h2o")))


def generate(folder, rows):
    random = np.random.default_rng(2)

    def numbers(most):
        return random.integers(1, most + 1, rows, dtype=np.int32)

    def doubles(count):
        return random.uniform(0, 100, count).round(6)

    def texts(keys, digits=0):
        padded = compute.utf8_lpad(pa.array(keys).cast(pa.string()), digits, "0")
        return compute.binary_join_element_wise("id", padded, "")

    def joined(count, key_sets, value):
        """Each key is there, and as often as any other."""
        keys = [random.permutation(np.resize(each, count)) for each in key_sets]
        columns = {f"id{at}": each for at, each in enumerate(keys, 1)}
        return columns | {f"id{at}": texts(each) for at, each in enumerate(keys, 4)} | {value: doubles(count)}

    def tables():
        many = rows // 100
        keys = {"id1": texts(numbers(100), 3), "id2": texts(numbers(100), 3), "id3": texts(numbers(many), 10)}
        keys |= {"id4": numbers(100), "id5": numbers(100), "id6": numbers(many)}
        yield "x_group", keys | {"v1": numbers(5), "v2": numbers(15), "v3": doubles(rows)}
        sizes = {"small": 10, "medium": rows // 1000, "big": rows}
        pools = {size: random.permutation(size + size // 10).astype(np.int32) + 1 for size in sizes.values()}
        yield "x", joined(rows, [pool[:size] for size, pool in pools.items()], "v1")
        right = [pool[-size:] for size, pool in pools.items()]  # nine in ten are on the left too
        for count, (name, size) in enumerate(sizes.items(), 1):
            yield name, joined(size, right[:count], "v2")

    folder.mkdir()
    for name, columns in tables():
        parquet.write_table(pa.table(columns), folder / f"{name}.parquet")
