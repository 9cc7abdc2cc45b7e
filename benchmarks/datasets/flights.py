"""nycflights13: every flight that left New York in 2013."""

import importlib.metadata
import zipfile

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.harness.bench import Unavailable
from benchmarks.harness.databases import loaded, parquet_files

_TABLES = ("flights", "airlines", "airports", "planes", "weather")
_JITTER = {"distance": 20, "arr_time": 0.1, "dep_time": 0.1, "dep_delay": 2, "arr_delay": 2, "air_time": 3}


def _read(table):
    try:
        folder = importlib.metadata.distribution("nycflights13").locate_file("nycflights13/data")
    except importlib.metadata.PackageNotFoundError:
        raise Unavailable("the package nycflights13 is not installed") from None
    options = csv.ConvertOptions(null_values=["NA"], strings_can_be_null=True)
    if table != "flights":
        return csv.read_csv(folder / f"{table}.csv", convert_options=options)
    with zipfile.ZipFile(folder / "flights.csv.zip") as archive:
        return csv.read_csv(archive.open("flights.csv"), convert_options=options)


def real_tables(bench):
    def make(folder):
        folder.mkdir()
        for table in _TABLES:
            parquet.write_table(_read(table), folder / f"{table}.parquet")

    return loaded(bench, "nycflights13", parquet_files(bench.kept("nycflights13/parquet", make)))


def jittered(bench, rows):
    """A table `flights` of the six charts' columns: the real flights, repeated with some jitter."""

    def make(file):
        real, random, columns = (
            _read("flights").select(list(_JITTER)).drop_null(),
            np.random.default_rng(1),
            {},
        )
        for name, jitter in _JITTER.items():
            values = np.resize(real[name].to_numpy(), rows)
            if name in ("arr_time", "dep_time"):
                hours = values // 100 + values % 100 / 60
                columns[name] = (hours + random.uniform(-jitter, jitter, rows)).round(3) % 24
            else:
                columns[name] = (values + random.integers(-jitter, jitter + 1, rows)).astype(np.int32)
        parquet.write_table(pa.table(columns), file)

    return loaded(bench, f"flights-{rows}", [bench.kept(f"flights-{rows}/flights.parquet", make)])
