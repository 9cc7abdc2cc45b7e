"""Loading the same files into both engines, and letting OnceDB learn its links."""

import json
import shutil
import time
from contextlib import closing

import duckdb

import oncedb
from oncedb.session import IfExists, Session

# A link is built the second time it is wanted; so is its backward index, which is wanted only after that.
LEARNING_RUNS = 4


class Databases:
    """A OnceDB folder and a DuckDB file, with a record of what it cost to make them."""

    def __init__(self, folder, threads, settings):
        self.oncedb_path, self.duckdb_path = folder / "data.oncedb", folder / "data.duckdb"
        self.settings = {"threads": threads} | settings
        self.duckdb_settings = {"threads": threads}
        self._record = folder / "costs.json"
        self.costs = json.loads(self._record.read_text()) if self._record.exists() else {}
        folder.mkdir(parents=True, exist_ok=True)

    def open_oncedb(self):
        return oncedb.connect(self.oncedb_path, **self.settings)

    def open_duckdb(self, read_only=True):
        return duckdb.connect(self.duckdb_path, read_only=read_only, config=self.duckdb_settings)

    def load(self, files):
        """Loads each database that is missing. No keys are declared in either."""
        self.load_oncedb(files)
        self._load_duckdb(files)

    def load_oncedb(self, files):
        if "oncedb_load_s" not in self.costs or not self.oncedb_path.exists():
            shutil.rmtree(self.oncedb_path, ignore_errors=True)
            _read_into_page_cache(files)
            started = time.perf_counter()
            with closing(Session(self.oncedb_path, settings=self.settings)) as session:
                session.load([str(file) for file in files], IfExists.FAIL)
            seconds = time.perf_counter() - started
            self._note(oncedb_load_s=seconds, link_s=0.0, oncedb_table_bytes=_size(self.oncedb_path))

    def _load_duckdb(self, files):
        if "duckdb_load_s" not in self.costs or not self.duckdb_path.exists():
            self.duckdb_path.unlink(missing_ok=True)
            _read_into_page_cache(files)
            started = time.perf_counter()
            with self.open_duckdb(read_only=False) as duck:
                for file in files:
                    duck.execute(f'CREATE TABLE "{file.stem}" AS FROM read_parquet(?)', [str(file)])
            self._note(duckdb_load_s=time.perf_counter() - started, duckdb_bytes=_size(self.duckdb_path))

    def learn_links(self, queries):
        session = Session(self.oncedb_path, settings=self.settings)
        with oncedb.Connection(session) as db:
            for sql in queries * LEARNING_RUNS:
                db.sql(sql)
            links = len(db.sql("SELECT * FROM oncedb_links()"))
            seconds = session.link_seconds
        self._note(
            link_s=self.costs["link_s"] + seconds,
            links=links,
            oncedb_bytes=_size(self.oncedb_path),
        )

    def _note(self, **costs):
        self.costs |= costs
        self._record.write_text(json.dumps(self.costs))


def _read_into_page_cache(files):
    """So that neither engine pays for the disk on the other's behalf."""
    for file in files:
        with file.open("rb") as stream:
            while stream.read(1 << 24):
                pass


def _size(path):
    return sum(
        file.stat().st_size for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file()
    )
