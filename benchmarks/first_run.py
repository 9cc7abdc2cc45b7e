"""A query's first run in a new process. Imports and opening the database are not timed."""

import json
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path


def first_run(engine, path, settings, sql, code_cache="off"):
    """Milliseconds, and the answer as Arrow."""
    # An installed package has its bytecode.
    environment = os.environ | {"ONCEDB_CODE_CACHE": str(code_cache), "PYTHONDONTWRITEBYTECODE": ""}
    request = json.dumps([engine, str(path), settings, sql]).encode()
    command = [sys.executable, "-P", Path(__file__)]
    return pickle.loads(subprocess.check_output(command, input=request, env=environment))


def _open(engine, path, settings):
    """A connection, and how its results become Arrow."""
    if engine == "oncedb":
        import oncedb

        return oncedb.connect(path, **settings), lambda result: result.to_arrow()
    import duckdb
    import pyarrow  # noqa: F401  # or DuckDB would import it while it is timed

    return duckdb.connect(path, read_only=True, config=settings), lambda result: result.to_arrow_table()


def main():
    engine, path, settings, sql = json.load(sys.stdin)
    connection, to_arrow = _open(engine, path, settings)
    with connection:
        started = time.perf_counter()
        answer = to_arrow(connection.sql(sql))
        milliseconds = (time.perf_counter() - started) * 1000
    pickle.dump((milliseconds, answer), sys.stdout.buffer)


if __name__ == "__main__":
    main()
