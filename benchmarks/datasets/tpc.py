"""TPC-H and TPC-DS: their data from `tpcgen-cli`, and databases of it."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.datasets.tpch_parameters import at_scale
from benchmarks.harness.databases import loaded, parquet_files

_SMALLEST = 0.01


def generate(scale, folder, benchmark="tpch"):
    """Makes a Parquet file per table in `folder`."""
    tool = shutil.which("tpcgen-cli", path=Path(sys.executable).parent) or "tpcgen-cli"
    subprocess.run([tool, benchmark, "parquet", "-s", f"{scale:g}", "-o", folder], check=True)
    return folder


@dataclass(frozen=True)
class Tpc:
    bench: object
    benchmark: str
    full_scale: float

    @property
    def scale(self):
        return max(self.full_scale * self.bench.options.size, _SMALLEST)

    @property
    def name(self):
        return f"{self.benchmark}-{self.scale:g}"

    def files(self, *tables):
        """Of those tables, or of all."""
        folder = self.bench.kept(f"{self.name}/parquet", lambda at: generate(self.scale, at, self.benchmark))
        return [file for file in parquet_files(folder) if file.stem in tables or not tables]

    def queries(self):
        texts = self.bench.queries(self.benchmark)
        return {name: at_scale(name, sql, self.scale) for name, sql in texts.items()}

    def sides(self):
        return (*self.bench.sides, *(self.bench.peer(name.title()) for name in self.bench.options.peers))

    def database(self):
        """With the links that its queries want."""
        return loaded(self.bench, self.name, self.files(), self.queries().values(), self.sides())
