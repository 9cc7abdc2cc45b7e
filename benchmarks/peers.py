"""Other engines to time on the same files. Each has a process of its own, which a query may take down."""

import multiprocessing
import os
import resource
import shutil
import statistics
import sys
import time
from importlib.metadata import PackageNotFoundError, version

from benchmarks.answers import arrow_rows, loose_difference, order_columns

_PATIENCE = 60  # seconds for one run of a query


class Hyper:
    """Its server listens on a socket file alone. It has no Arrow results, so fetching is not timed."""

    package = "tableauhyperapi"

    def __init__(self, folder, threads):
        import tableauhyperapi as api

        self._api = api
        parameters = {
            "log_config": "",
            "use_tcp_port": "off",
            "hard_concurrent_query_thread_limit": str(threads),
            "default_database_version": "4",
        }
        self._server = api.HyperProcess(
            api.Telemetry.DO_NOT_SEND_USAGE_DATA_TO_TABLEAU, parameters=parameters
        )
        path, mode = folder / "data.hyper", api.CreateMode.CREATE_IF_NOT_EXISTS
        self._connection = api.Connection(self._server.endpoint, path, mode)

    def load(self, files):
        for file in files:
            name, path = (
                self._api.escape_name(file.stem),
                self._api.escape_string_literal(str(file.resolve())),
            )
            self._connection.execute_command(f"CREATE TABLE {name} AS (SELECT * FROM external({path}))")

    def run(self, sql):
        self._connection.execute_command(sql)

    def rows(self, sql):
        return [
            tuple(value.to_date() if isinstance(value, self._api.Date) else value for value in row)
            for row in self._connection.execute_list_query(sql)
        ]

    def close(self):
        self._connection.close()
        self._server.close()


class Polars:
    """Its SQL, over uncompressed Arrow files: the tables of a large scale would not fit in memory."""

    package = "polars"

    def __init__(self, folder, threads):
        os.environ["POLARS_MAX_THREADS"] = str(threads)
        half = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
        resource.setrlimit(
            resource.RLIMIT_DATA, (half, half)
        )  # a cross product fails, and harms nothing else
        import polars

        self._polars, self._folder = polars, folder
        self._tables = polars.SQLContext(
            {file.stem: polars.scan_ipc(file) for file in folder.glob("*.arrow")}
        )

    def load(self, files):
        for file in files:
            copy = self._folder / f"{file.stem}.arrow"
            self._polars.scan_parquet(file).sink_ipc(copy, compression="uncompressed")

    def run(self, sql):
        return self._tables.execute(sql).collect()

    def rows(self, sql):
        return self.run(sql).rows()

    def close(self):
        pass


ENGINES = {"hyper": Hyper, "polars": Polars}


class Failure(Exception):
    pass


class Peer:
    def __init__(self, name, folder, threads):
        self.name, self._engine = name, ENGINES[name]
        try:
            self.version = version(self._engine.package)
        except PackageNotFoundError:
            sys.exit(f"--peers {name} needs {self._engine.package}: pip install --editable '.[bench]'")
        self._folder, self._threads = folder / name, threads
        self._process = self._pipe = None

    def load(self, files):
        """Unless an earlier call finished doing so."""
        if not (done := self._folder / "loaded").exists():
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder.mkdir(parents=True)
            try:
                self._ask("load", files, patience=None)
            except Failure as failure:
                sys.exit(f"{self.name} could not load the files: {failure}")
            self.close()
            done.touch()

    def time_query(self, sql, repeats, expected):
        """The median of the runs after the first, or why there is none. `expected` is DuckDB's answer."""
        try:
            _, rows = self._ask("rows", sql)
            if wrong := loose_difference(
                rows, arrow_rows(expected), order_columns(sql, expected.column_names)
            ):
                return {"problem": "wrong", "detail": wrong}
            return {"ms": statistics.median(self._ask("run", sql)[0] for _ in range(repeats))}
        except Failure as failure:
            return {"problem": "failed", "detail": str(failure)}

    def close(self):
        if self._process:
            self._pipe.close()
            self._process.join(10)
            self._process.kill()
            self._process = None

    def _ask(self, method, argument, patience=_PATIENCE):
        if not self._process:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            arguments = theirs, self._engine, self._folder, self._threads
            self._process = context.Process(target=_serve, args=arguments, daemon=True)
            self._process.start()
            theirs.close()
        try:
            self._pipe.send((method, argument))
            if not self._pipe.poll(patience):
                raise TimeoutError
            reply = self._pipe.recv()
        except (EOFError, OSError) as error:
            self._process.kill()
            self.close()
            late = isinstance(error, TimeoutError)
            raise Failure(f"no answer in {patience} s" if late else "its process ended") from None
        if isinstance(reply, str):
            raise Failure(reply)
        return reply


def _serve(pipe, kind, folder, threads):
    """Replies with milliseconds and any rows, or with an error's text."""
    engine = kind(folder, threads)
    while True:
        try:
            method, argument = pipe.recv()
        except EOFError:
            return engine.close()
        started = time.perf_counter()
        try:
            result = getattr(engine, method)(argument)
        except Exception as error:
            pipe.send(f"{type(error).__name__}: {error}".splitlines()[0])
        else:
            pipe.send(((time.perf_counter() - started) * 1000, result if method == "rows" else None))
