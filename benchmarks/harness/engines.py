"""Each engine behind the same few methods. This runs in a worker, and uses public interfaces only."""

import os
import re
import resource
import time
from pathlib import Path

from benchmarks.harness.results import Answer


def quoted(text):
    return "'{}'".format(str(text).replace("'", "''"))


def timed(work, *arguments):
    """The seconds that it took, and what it returned."""
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


class Engine:
    """By itself it is no engine, for a peer that is plain Python."""

    package = "none"
    db = path = None

    def __init__(self, side):
        self.side = side

    def connect(self, path=None, read_only=False):
        self.close()
        self.db, self.path = self._connect(path, read_only), path

    def _connect(self, path, read_only):
        return None

    def close(self):
        if self.db is not None:
            self.db.close()
            self.db = None

    def load(self, files):
        """Makes a table of each Parquet file, with no keys declared."""
        for file in files:
            self.execute(f'CREATE TABLE "{file.stem}" AS SELECT * FROM read_parquet({quoted(file)})')

    def execute(self, *statements):
        for sql in statements:
            self.db.execute(sql)

    def run(self, queries, digest=True):
        """The seconds until all the results are Arrow tables, and their answers."""
        seconds, tables = timed(lambda: [self.arrow(sql) for sql in queries])
        return seconds, [Answer.of(sql, table, digest) for sql, table in zip(queries, tables, strict=True)]

    def fetch(self, *statements):
        """The seconds of some statements, each with its parameters, and the rows of the last as tuples."""
        return timed(lambda: [self.db.execute(*each).fetchall() for each in statements][-1])

    def refuses(self, error):
        """Whether the error is a refusal, and not a fault."""
        return type(error).__module__.lstrip("_").startswith(self.package) and (
            "Internal" not in type(error).__name__
        )


class OnceDB(Engine):
    package = "oncedb"

    def __init__(self, side):
        super().__init__(side)
        import pyarrow  # noqa: F401  # as for DuckDB

        import oncedb

        if not Path(oncedb.__file__).is_relative_to(side.source):
            raise ImportError(f"oncedb came from {oncedb.__file__}, and not from {side.source}")
        self._oncedb = oncedb

    def has_setting(self, name):
        try:
            self._oncedb.connect(**{name: False}).close()
        except self._oncedb.CatalogError:
            return False
        return True

    def _connect(self, path, read_only):
        settings = {"threads": self.side.threads} | self.side.settings
        return self._oncedb.connect(path, read_only=read_only, **settings)

    def arrow(self, sql):
        return self.db.sql(sql).to_arrow()


class DuckDB(Engine):
    package = "duckdb"

    def _connect(self, path, read_only):
        import duckdb
        import pyarrow  # noqa: F401  # or DuckDB would import it while it is timed

        config = {"threads": self.side.threads, "autoinstall_known_extensions": False} | self.side.settings
        db = duckdb.connect(path or ":memory:", read_only=read_only, config=config)
        db.execute("SET enable_progress_bar = false")
        return db

    def arrow(self, sql):
        is_change = re.match(r"(?i)\s*(insert|update|delete|create|copy)\b", sql)
        return (self.db.execute if is_change else self.db.sql)(sql).to_arrow_table()


class Hyper(Engine):
    """Its server listens on a socket file alone. It has no Arrow results, so fetching is not timed."""

    package = "tableauhyperapi"

    def _connect(self, path, read_only):
        import tableauhyperapi as api

        parameters = {
            "log_config": "",
            "use_tcp_port": "off",
            "hard_concurrent_query_thread_limit": str(self.side.threads),
            "default_database_version": "4",
        }
        self._date = api.Date
        self._server = api.HyperProcess(
            api.Telemetry.DO_NOT_SEND_USAGE_DATA_TO_TABLEAU, parameters=parameters
        )
        return api.Connection(self._server.endpoint, path, api.CreateMode.CREATE_IF_NOT_EXISTS)

    def close(self):
        if self.db is not None:
            super().close()
            self._server.close()

    def load(self, files):
        self.execute(*(f'CREATE TABLE "{f.stem}" AS (SELECT * FROM external({quoted(f)}))' for f in files))

    def execute(self, *statements):
        for sql in statements:
            self.db.execute_command(sql)

    def run(self, queries, digest=True):
        seconds, _ = timed(self.execute, *queries)
        return seconds, [Answer.of(sql, self.arrow(sql), digest) for sql in queries] if digest else None

    def arrow(self, sql):
        import pyarrow as pa

        with self.db.execute_query(sql) as result:
            names = [column.name.unescaped for column in result.schema.columns]
            rows = [[v.to_date() if isinstance(v, self._date) else v for v in row] for row in result]
        return pa.table([[row[at] for row in rows] for at in range(len(names))], names)


class Polars(Engine):
    """Its SQL, over uncompressed Arrow files: the tables of a large scale would not fit in memory."""

    package = "polars"

    def _connect(self, path, read_only):
        half = machine_memory() // 2
        resource.setrlimit(resource.RLIMIT_DATA, (half, half))  # a cross product fails, and harms no other
        import polars

        self._polars, self._folder = polars, path
        return polars.SQLContext({file.stem: polars.scan_ipc(file) for file in path.glob("*.arrow")})

    def close(self):
        pass

    def load(self, files):
        self._folder.mkdir()
        for file in files:
            copy = self._folder / f"{file.stem}.arrow"
            self._polars.scan_parquet(file).sink_ipc(copy, compression="uncompressed")

    def arrow(self, sql):
        return self.db.execute(sql).collect().to_arrow()


ENGINES = {"oncedb": OnceDB, "duckdb": DuckDB, "hyper": Hyper, "polars": Polars, "none": Engine}


def machine_memory():
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
